"""The listening socket and the uvicorn configuration."""

import gc
import socket
import sys
from collections.abc import Sequence

import uvicorn

from react_agent.errors import ReactAgentError
from react_agent.serve.access import Access
from react_agent.serve.app import App

_SHUTDOWN_TIMEOUT_SECONDS = 5  # for open requests, after Ctrl-C or SIGTERM


def listen(
    host: str, port: int, key: str, origins: Sequence[str] = ()
) -> tuple[socket.socket, Access]:
    """Return a listening socket and its access policy, which is validated before binding."""
    try:
        addresses = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        # Prefer IPv4 if `host` resolves to both families: more clients try it.
        family, *_, address = min(addresses, key=lambda entry: entry[0] != socket.AF_INET)
        access = Access(str(address[0]), key, origins)
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise ReactAgentError(
            f"Cannot listen on {host}, port {port}: {cause}. Use another --host or --port."
        ) from None
    # Otherwise the second write of a response waits 40 ms for the first to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener, access


def get_base_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}/v1" if ":" in host else f"http://{host}:{port}/v1"


def tune_interpreter() -> None:
    """Shorten the event loop's pauses. This affects the whole process."""
    # While a thread parses a large request, the loop waits this long after each system call.
    sys.setswitchinterval(0.0005)
    gc.freeze()  # collections skip the imported modules
    gc.set_threshold(50_000)  # most objects of a request are freed before a collection is due


def create_server(app: App) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than the 60 s idle timeout of load balancers
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    return uvicorn.Server(config)
