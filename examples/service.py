"""A shop's support assistant. Conversations are in SQLite, and a manager approves each refund.

pip install ".[serve]"
SHOP_MANAGER_KEY=change-me uvicorn examples.service:app
curl localhost:8000/customers/bo/ask --json '{"question": "Refund $49.90 for order 1042."}'
curl localhost:8000/customers/bo/approve --oauth2-bearer change-me --json '{"CALL_ID": true}'
curl localhost:8000/customers/bo

CALL_ID is in the `pending` list of the first response. To deny the call, send false or a reason.
The customer's name in the path stands in for your own login.
"""

import asyncio
import hmac
import json
import os
import sqlite3
import time
from contextlib import asynccontextmanager, closing
from decimal import Decimal
from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.routing import Route

from react_agent import Agent, Denial, ReactAgentError, ToolError, tool

DATABASE_PATH = os.environ.get("SHOP_DATABASE", "shop.db")
MANAGER_KEY = os.environ.get("SHOP_MANAGER_KEY", "")
MAX_REFUND_DOLLARS = 200
MAX_RUN_SECONDS = 600
LEASE_SECONDS = MAX_RUN_SECONDS + 60  # how long a killed process keeps a conversation locked

SCHEMA = """
    CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, customer, item, cents);
    CREATE TABLE IF NOT EXISTS refunds (order_id INTEGER PRIMARY KEY, cents);
    CREATE TABLE IF NOT EXISTS conversations (customer PRIMARY KEY, state, outcome, locked_until);
    INSERT OR IGNORE INTO orders VALUES
        (1042, 'bo', 'kettle', 4990), (1043, 'bo', 'oven', 64000), (1044, 'al', 'toaster', 2500);
"""


def connect_database():
    return closing(sqlite3.connect(DATABASE_PATH, timeout=30, autocommit=True))


def execute_sql(statement, *parameters):
    with connect_database() as database:
        return database.execute(statement, parameters).fetchall()


@tool(read_only=True)
def get_order(customer: str, order_id: int) -> dict:
    """Look up an order: its item, the dollars paid and the dollars refunded."""
    query = """
        SELECT item, orders.cents, coalesce(refunds.cents, 0) FROM orders
        LEFT JOIN refunds ON order_id = id WHERE CAST(id AS TEXT) = ? AND customer = ?
    """
    for item, paid, refunded in execute_sql(query, str(order_id), customer):
        return {"item": item, "paid": Decimal(paid) / 100, "refunded": Decimal(refunded) / 100}
    raise ToolError(f"This customer has no order {order_id}.")


@tool(confirm=True)
def refund(customer: str, order_id: int, dollars: Decimal) -> str:
    """Refund an amount in dollars for an order."""
    # The limits are enforced here: a model can be talked out of any instruction.
    limit = min(get_order(customer, order_id)["paid"], MAX_REFUND_DOLLARS)
    if not 0 < dollars <= limit or dollars != round(dollars, 2):
        raise ToolError(f"Not refunded: dollars must be whole cents from 0.01 to {limit:.2f}.")
    try:
        execute_sql("INSERT INTO refunds VALUES (?, ?)", order_id, int(dollars * 100))
    except sqlite3.IntegrityError:  # also stops a retry after a crash from refunding twice
        refunded = get_order(customer, order_id)["refunded"]
        raise ToolError(f"Order {order_id} already has its refund, of ${refunded:.2f}.") from None
    return f"Refunded ${dollars:.2f} for order {order_id}."


agent = Agent(
    tools=[],
    instructions="You are a shop's support assistant. Tell the customer what the tools report.",
    approve="defer",
    max_turns=6,
    max_seconds=MAX_RUN_SECONDS,
)


def restore_conversation(customer, state):
    tools = [partial(get_order, customer), partial(refund, customer)]  # the model cannot set it
    return agent.replace(tools=tools).conversation(after=state)


async def advance_conversation(customer, start_run):
    """Lock the conversation against every other request and process, run it, and save it."""
    lock = """
        INSERT INTO conversations (customer, locked_until) VALUES (?, ?) ON CONFLICT DO UPDATE
        SET locked_until = excluded.locked_until WHERE locked_until < ? RETURNING state, outcome
    """
    expiry = time.time() + LEASE_SECONDS
    if not (rows := await asyncio.to_thread(execute_sql, lock, customer, expiry, time.time())):
        raise HTTPException(409, "Another request is using this conversation.")
    state, outcome = rows[0]
    try:
        conversation = restore_conversation(customer, state)
        run = await start_run(conversation)
        state = conversation.to_json()
        outcome = json.dumps({"status": run.status, "answer": run.answer, "caveats": run.caveats})
    except ReactAgentError as error:  # such as a second click: nothing has run
        raise HTTPException(409, str(error)) from None
    finally:
        unlock = """
            UPDATE conversations SET state = ?, outcome = ?, locked_until = 0
            WHERE customer = ? AND locked_until = ?
        """
        await asyncio.to_thread(execute_sql, unlock, state, outcome, customer, expiry)
    return build_response(outcome, conversation)


def build_response(outcome, conversation):
    pending = [
        {"call_id": approval.call_id, "tool": approval.tool, "arguments": approval.arguments}
        for approval in conversation.pending
    ]
    body = json.dumps(json.loads(outcome) | {"pending": pending}, default=str)
    return Response(body, media_type="application/json")


async def read_json_object(request):
    try:
        return {**await request.json()}
    except ValueError, TypeError, RecursionError:
        raise HTTPException(400, "The body must be a JSON object.") from None


async def handle_ask(request):
    question = (await read_json_object(request)).get("question")
    if not (isinstance(question, str) and question.strip()):
        raise HTTPException(400, 'The body must be {"question": "..."}.')
    customer = request.path_params["customer"]
    return await advance_conversation(customer, lambda conversation: conversation.arun(question))


async def handle_approve(request):
    header = request.headers.get("authorization", "").encode()
    if not (MANAGER_KEY and hmac.compare_digest(header, f"Bearer {MANAGER_KEY}".encode())):
        raise HTTPException(401, "Send the server's SHOP_MANAGER_KEY as a bearer token.")
    decisions = {
        call_id: Denial(value) if isinstance(value, str) else value
        for call_id, value in (await read_json_object(request)).items()
    }
    customer = request.path_params["customer"]
    return await advance_conversation(
        customer, lambda conversation: conversation.aresume(decisions)
    )


def handle_get(request):
    customer = request.path_params["customer"]
    query = "SELECT state, outcome FROM conversations WHERE customer = ? AND state IS NOT NULL"
    for state, outcome in execute_sql(query, customer):
        return build_response(outcome, restore_conversation(customer, state))
    raise HTTPException(404, "This customer has no conversation.")


@asynccontextmanager
async def create_tables(app):
    with connect_database() as database:
        database.executescript(SCHEMA)
    yield


app = Starlette(
    routes=[
        Route("/customers/{customer}", handle_get),
        Route("/customers/{customer}/ask", handle_ask, methods=["POST"]),
        Route("/customers/{customer}/approve", handle_approve, methods=["POST"]),
    ],
    lifespan=create_tables,
)
