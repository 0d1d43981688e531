"""The `tools` and `prompt` commands, which show what a model would be sent."""

import datetime
import json

import click

from react_agent.cli import options as shared
from react_agent.cli.config import RunConfig, build_agent, build_tools, pass_config
from react_agent.display import console


@click.command("tools")
@shared.tool_options
@shared.json_option
@pass_config
def tools_command(config: RunConfig, as_json: bool) -> None:
    """List the tools that are on, and those that -T can add."""
    from react_agent.protocols.signature import format_signature
    from react_agent.tools import OPTIONAL

    tools = build_tools(config)
    if as_json:
        specs = (
            {"name": tool.name, "description": tool.description, "parameters": tool.schema}
            for tool in tools
        )
        return shared.print_json(list(specs))
    for tool in tools:
        suffix = " Asks first." if tool.confirm else ""
        print(
            console.sanitize_text(
                f"{tool.name} {format_signature(tool)}\n    {tool.description}{suffix}"
            )
        )
    if disabled := [name for name in OPTIONAL if name not in {tool.name for tool in tools}]:
        print(f"\nAdd with -T NAME: {', '.join(disabled)}")
    return None


@click.command("prompt")
@click.argument("question", required=False)
@click.option("-m", "--model", help=shared.MODEL_HELP)
@shared.mode_option
@shared.server_options
@shared.tool_options
@shared.prompt_options
@shared.json_option
@pass_config
def prompt_command(question: str | None, config: RunConfig, as_json: bool) -> None:
    """Print exactly what the model is sent, up to QUESTION, and which profile selects it."""
    from react_agent.agent.sync import run_sync
    from react_agent.display.trace import format_message

    agent = build_agent(config, build_tools(config))
    model = agent.model
    run_sync(lambda: model.resolve(load=False))
    context = f"{model.context_tokens:,} tokens" if model.context_tokens else "unknown"
    console.print_message(f"Profile: {model.profile_reason}. Context: {context}.", dim=True)
    protocol = agent.protocol
    question_messages = (
        [protocol.ask(question.strip(), str(datetime.date.today()))] if question else []
    )
    messages = [*protocol.preamble, *question_messages]
    tools = list(protocol.opening.tools)
    if as_json:
        return shared.print_json({"messages": messages} | ({"tools": tools} if tools else {}))
    blocks = [f"[tools]\n{json.dumps(tools, indent=2)}"] if tools else []
    blocks += [f"[{message['role']}]\n{format_message(message)}" for message in messages]
    return print(console.sanitize_text("\n\n".join(blocks)))
