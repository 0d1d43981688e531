import asyncio
import runpy
import subprocess
import sys
from contextlib import asynccontextmanager

import httpx
import pytest

from tests.support import ROOT
from tests.support.mock_server import make_call

pytest.importorskip("uvicorn")

MANAGER = {"Authorization": "Bearer manager-key"}
REFUND = make_call("refund", order_id=1042, dollars=49.9)


def repeat_last_result(request):
    return request["messages"][-1]["content"].removeprefix("Observation: ").splitlines()[0]


@pytest.fixture(autouse=True)
def configure_shop(monkeypatch, model):
    monkeypatch.setenv("REACT_AGENT_BASE_URL", model.base_url)
    monkeypatch.setenv("REACT_AGENT_MODEL", "m")
    monkeypatch.setenv("SHOP_MANAGER_KEY", "manager-key")
    model.script = [REFUND, repeat_last_result]


class Shop:
    """A new instance of the example, on the working directory's database."""

    def __init__(self):
        self._module = runpy.run_path(ROOT / "examples" / "service.py")
        self.execute_sql = self._module["execute_sql"]

    @asynccontextmanager
    async def open_client(self):
        transport = httpx.ASGITransport(self._module["app"])
        client = httpx.AsyncClient(transport=transport, base_url="http://shop/customers/bo")
        async with self._module["create_tables"](None), client:
            yield client

    def post_json(self, action, body, headers=MANAGER):
        async def send_request():
            async with self.open_client() as client:
                return await client.post(action, json=body, headers=headers)

        return asyncio.run(send_request())

    def request_refund(self):
        (call,) = self.post_json("ask", {"question": "Refund it."}).json()["pending"]
        return call["call_id"]

    def list_refunds(self):
        return self.execute_sql("SELECT * FROM refunds")


def test_concurrent_approvals_in_two_restarted_processes_refund_once(model):
    command = [sys.executable, ROOT / "benchmarks" / "shop.py"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Answer: Refunded $49.90 for order 1042." in result.stdout
    assert len(model.requests) == 2


def test_rejected_requests_leave_refund_pending(monkeypatch, mode):
    monkeypatch.setenv("REACT_AGENT_MODE", mode)
    shop = Shop()
    call_id = shop.request_refund()
    assert shop.post_json("approve", {call_id: True}, headers={}).status_code == 401
    for action, body, status_code in [
        ("ask", [], 400),
        ("ask", {"question": 7}, 400),
        ("ask", {"question": "Well?"}, 409),
        ("approve", {"other": True}, 409),
        ("approve", {call_id: 1}, 409),
    ]:
        assert shop.post_json(action, body).status_code == status_code
    assert shop.list_refunds() == []
    status_codes = [Shop().post_json("approve", {call_id: True}).status_code for _ in range(2)]
    assert (status_codes, shop.list_refunds()) == ([200, 409], [(1042, 4990)])


def test_denial_reason_reaches_customer():
    shop = Shop()
    outcome = shop.post_json("approve", {shop.request_refund(): "Over 30 days old."}).json()
    assert "Over 30 days old." in outcome["answer"]
    assert (len(outcome["caveats"]), shop.list_refunds()) == (1, [])


@pytest.mark.parametrize(
    ("order_id", "dollars"),
    [(1042, 49.91), (1042, -5), (1042, 0), (1042, 1.005), (1043, 201), (1044, 5), (10**30, 5)],
)
def test_tool_enforces_limits_despite_approval(model, order_id, dollars):
    model.script = [make_call("refund", order_id=order_id, dollars=dollars), "Refunded."]
    shop = Shop()
    outcome = shop.post_json("approve", {shop.request_refund(): True}).json()
    assert outcome["caveats"] == [f"A call to refund (order_id={order_id}) failed."]
    assert shop.list_refunds() == []


def test_retry_after_crash_between_refund_and_save_refunds_once():
    shop = Shop()
    call_id = shop.request_refund()
    shop.execute_sql("INSERT INTO refunds VALUES (1042, 4990)")
    shop.execute_sql("UPDATE conversations SET locked_until = 1")  # an expired lease
    outcome = shop.post_json("approve", {call_id: True}).json()
    assert "already has its refund, of $49.90" in outcome["answer"]
    assert shop.list_refunds() == [(1042, 4990)]
