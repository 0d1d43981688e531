"""A model server that begins a reply and then blocks until its client disconnects."""

import asyncio
from contextlib import suppress

from tests.support.mock_server import format_chunk


class StalledModel:
    async def __aenter__(self):
        self.has_begun, self.was_hung_up_on = asyncio.Event(), asyncio.Event()
        self._server = await asyncio.start_server(self._respond, "127.0.0.1", 0)
        self.base_url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/v1"
        return self

    async def __aexit__(self, *exc_info):
        self._server.close()

    async def _respond(self, reader, writer):
        if (await reader.readuntil(b"\r\n\r\n")).startswith(b"GET"):  # the provider probe
            writer.write(b"HTTP/1.1 404 Not Found\r\nConnection: close\r\n\r\n")
            writer.close()
            return
        start = format_chunk({"content": "Answer: Once upon a time"})
        writer.write(f"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n{start}".encode())
        self.has_begun.set()
        with suppress(ConnectionError):
            await reader.read()
        self.was_hung_up_on.set()
        writer.close()
