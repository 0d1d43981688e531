import asyncio
import os
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import click

from react_agent.cli import options as shared
from react_agent.cli.config import RunConfig, pass_config
from react_agent.display import console
from react_agent.display.progress import show_progress
from react_agent.errors import ReactAgentError, require_extra
from react_agent.settings import CommonConfig, load_settings

if TYPE_CHECKING:
    from react_agent.models import Model


@click.command("serve")
@click.option("--host", default="127.0.0.1", help="The address to listen on (127.0.0.1).")
@click.option("--port", type=click.IntRange(0, 65535), default=8800, help="The port (8800).")
@click.option(
    "--allow-origin",
    "origins",
    multiple=True,
    metavar="ORIGIN",
    help="A web origin that may send requests (repeatable).",
)
@click.option("-m", "--model", help=shared.MODEL_HELP)
@shared.server_options
@pass_config
def serve_command(host: str, port: int, origins: tuple[str, ...], config: RunConfig) -> None:
    """Give any app tool calling, through OpenAI's and Anthropic's APIs.

    If REACT_AGENT_SERVE_KEY is set, clients must send it as their API key. Any address other than
    loopback needs it.
    """
    with require_extra("serve", "react-agent serve"):
        from react_agent.serve.server import create_server, get_base_url, listen, tune_interpreter
    from react_agent.models import choose_model
    from react_agent.serve.access import KEY_VARIABLE
    from react_agent.serve.app import App

    model = choose_model(load_settings(**config.get_values(CommonConfig)))
    key = os.environ.get(KEY_VARIABLE, "").strip()
    listener, access = listen(host, port, key, origins)
    with listener:
        _reject_self_reference(model, listener.getsockname()[1])
        with show_progress("Starting the model"):
            asyncio.run(_prepare_model(model))
        console.write_stderr(
            console.sanitize_text(f"Serving {model.name} at {get_base_url(listener)}")
        )
        app = App(model, access, lambda line: console.print_error(line, "Note"))
        tune_interpreter()
        create_server(app).run([listener])


def _reject_self_reference(model: Model, port: int) -> None:
    """OPENAI_BASE_URL, set for a client of this server, would also select the upstream."""
    from react_agent.serve.access import is_loopback

    for upstream in map(urlsplit, model.endpoint.split(", ")):
        if is_loopback(upstream.hostname or "") and upstream.port == port:
            raise ReactAgentError(
                f"The model's server, {upstream.geturl()}, is this server itself. "
                "Unset OPENAI_BASE_URL here, or give --base-url."
            )


async def _prepare_model(model: Model) -> None:
    """Download, load or name the model now, so that no client waits for that."""
    from react_agent.models import Request

    async for notice in model.prepare(Request(())):
        console.print_message(notice.text, dim=True)
