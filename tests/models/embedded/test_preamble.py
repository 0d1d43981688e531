"""Computing and saving the preamble's state, against a mock of the engine's server."""

import asyncio
from types import SimpleNamespace

import pytest

from react_agent import Agent
from react_agent.models import Request
from react_agent.models.embedded.model import _load_preamble
from react_agent.utils.progress import progress_listener
from tests.support.mock_server import MockResponse, build_error_response, format_chunk


@pytest.mark.parametrize("is_accepted", [True, False])
def test_preamble_reports_progress_and_is_saved_only_once_read(serve, tmp_path, is_accepted):
    def respond(request):
        if request.path.startswith("/slots"):
            (tmp_path / request.body["filename"]).touch()
            return MockResponse({})
        if not is_accepted:
            return build_error_response(400, "Too long")
        assert request.body["return_progress"]
        progress = format_chunk(prompt_progress={"total": 900, "processed": 512})
        return MockResponse(iter([progress, format_chunk({"content": "T"}, "length")]))

    async def load_preamble():
        engine = SimpleNamespace(fingerprint=[], loaded_preamble="", preamble_directory=tmp_path)
        request = Request([{"role": "system", "content": "Be brief."}], preamble=1)
        return [n async for n in _load_preamble(engine, Agent("m", server.url).model, request)]

    server = serve(respond)
    with progress_listener.set((reports := []).append):
        asyncio.run(load_preamble())
    assert (("Reading the prompt", 512, 900, "tokens") in reports) == is_accepted
    assert len([*tmp_path.glob("*.bin")]) == is_accepted
