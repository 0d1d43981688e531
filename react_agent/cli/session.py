"""What `ask` and `chat` share: a conversation that is shown and saved as it goes."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import click

from react_agent.cli import options as shared
from react_agent.cli.config import RunConfig, build_agent, build_tools
from react_agent.display import console
from react_agent.display.progress import show_progress
from react_agent.errors import ReactAgentError
from react_agent.utils.progress import report_progress
from react_agent.utils.text import read_text_file

if TYPE_CHECKING:
    from react_agent.agent.agent import Agent
    from react_agent.display.terminal import TerminalTrace
    from react_agent.documents import Attachment, Document

EXIT_CODES = {"answered": 0, "error": 1, "interrupted": 130}
EXIT_CODES |= dict.fromkeys(("max_turns", "budget", "unreadable", "pending"), 3)

conversation_options = shared.combine_options(
    click.option(
        "-f",
        "--file",
        "files",
        metavar="PATH|URL",
        multiple=True,
        help="A document or a table to ask about.",
    ),
    shared.model_option,
    shared.mode_option,
    shared.server_options,
    shared.loop_options,
    shared.budget_options,
    shared.tool_options,
    shared.prompt_options,
    click.option(
        "-c",
        "--continue",
        "resume",
        is_flag=True,
        help="Continue this directory's last conversation.",
    ),
    shared.save_option,
)


@dataclass(frozen=True)
class SessionOptions:
    """The flags of `ask` and `chat` that are not part of RunConfig."""

    files: tuple[str, ...] = ()
    resume: bool = False
    no_save: bool = False
    schema: str | None = None
    step: bool = False
    as_json: bool = False
    quiet: bool = False


class ChatSession:
    def __init__(
        self, config: RunConfig, options: SessionOptions, piped: Sequence[Document] = ()
    ) -> None:
        from react_agent.cli.resume import load_conversation, restore_config, serialize_setup
        from react_agent.store import RunStore, SavedConversation

        self._store, self._saved, previous_run = RunStore(), SavedConversation(), None
        if options.resume:
            self._saved, previous_run = load_conversation(self._store)
            config = restore_config(config, self._saved.setup, previous_run)
        self._options, self.previous_run = options, previous_run
        self._files = _load_documents(options.files, options.quiet)
        self._documents = [*self._files, *piped]
        self._unsent = self._documents  # attached to the next question
        with show_progress("Loading the tools", not options.quiet, can_redraw=False):
            self._agent = _build_session_agent(config, options)
        self.is_saved = self._agent.settings.save and not options.no_save
        self.conversation = self._agent.conversation(previous_run)
        paged_files = self._saved.setup.get("paged_files", ())
        self._saved.setup = serialize_setup(config, self._agent) if self.is_saved else {}
        self._restored: list[Document] = []  # what the tools read from previous commands
        if paged_files or self._saved.documents:
            self._restore_documents(paged_files)

    def ask(self, question: str) -> int:
        """Run `question`, display and save the run, and return its exit code."""
        options, trace = self._options, self._create_trace()
        if self._unsent:
            question = self._attach(question, self._unsent).question
        is_terminal = sys.stderr.isatty() or sys.stdout.isatty()
        stream = self.conversation.stream(question, partial=is_terminal)
        events = self._store.record(stream, self._saved) if self.is_saved else stream
        with shared.redirect_stray_output() as stdout:
            # Streamed text may be retracted, which only a terminal can do.
            is_streamed = stdout.isatty() and not (
                options.as_json or options.schema or options.step
            )
            run = trace.follow(events, stdout if is_streamed else None)
            if options.as_json:
                shared.print_json(run.to_dict(), stdout)
            trace.conclude(run, None if options.as_json else stdout, is_json=bool(options.schema))
        if run.history:
            self._unsent = []
        return EXIT_CODES[run.status]

    def reset(self) -> None:
        self.conversation.reset()
        self._store.end_conversation(self._saved)
        self._unsent, self._restored, self._saved.documents = self._documents, [], []
        self.conversation.agent = self._agent

    def _create_trace(self) -> TerminalTrace:
        if self._options.step:
            from react_agent.display.stepping import SteppingTrace

            return SteppingTrace()
        from react_agent.display.terminal import TerminalTrace

        return TerminalTrace(quiet=self._options.quiet)

    def _restore_documents(self, paged_files: Sequence[str]) -> None:
        """A file that is named again replaces its saved version."""
        from react_agent.documents import Document

        names = {document.name for document in self._files}
        saved = (fields for fields in self._saved.documents if fields["name"] not in names)
        self._restored = list(map(Document.from_dict, saved))
        documents = _load_format_2_documents(paged_files, self._options.files)
        self._restored = self._attach("", documents).indexed

    def _attach(self, question: str, documents: list[Document]) -> Attachment:
        """Return `question` with `documents`, and give the agent the tools that they need."""
        from react_agent.agent.sync import run_sync
        from react_agent.documents import build_attachment

        model = self._agent.model
        with show_progress("Waiting for the model", not self._options.quiet):
            run_sync(model.resolve)
            report_progress("Indexing the documents")
            budget = model.profile.lookup_budget
            attachment = build_attachment(
                question, documents, budget, self._restored, model.context_tokens
            )
        if attachment.tools:
            tools = [*self._agent.toolbox.tools.values(), *attachment.tools]
            self.conversation.agent = self._agent.replace(tools=tools)
        if self.is_saved:
            self._saved.documents = [asdict(document) for document in attachment.indexed]
        return attachment


def _build_session_agent(config: RunConfig, options: SessionOptions) -> Agent:
    overrides: dict[str, Any] = {}
    if options.schema:
        overrides["output_type"] = _read_schema(options.schema)
    if options.step:
        from react_agent.display.stepping import edit_observation

        overrides["edit"] = edit_observation
    if config.model == "human":
        from react_agent.display.human import Human

        overrides["model"] = Human(show_prompt=not options.step)
    return build_agent(config, build_tools(config), **overrides)


def _load_format_2_documents(sources: Sequence[str], excluded: Sequence[str]) -> list[Document]:
    """Format 2 saved only the paths of long documents. A missing one is reported and skipped."""
    documents = []
    for source in (source for source in sources if source not in excluded):
        try:
            documents += _load_documents([source])
        except ReactAgentError as error:
            console.print_labelled("Note", f"An earlier document is left out. {error}", "magenta")
    return documents


def _load_documents(sources: Sequence[str], quiet: bool = False) -> list[Document]:
    if not sources:
        return []
    from react_agent.documents import load

    with show_progress("Loading the documents", not quiet):
        return [load(source) for source in dict.fromkeys(sources)]


def _read_schema(file: str) -> dict[str, Any]:
    try:
        schema = json.loads(read_text_file(file))
    except (ValueError, RecursionError) as error:
        raise ReactAgentError(f"--schema {file} is not valid JSON: {error}.") from None
    if not isinstance(schema, dict):
        raise ReactAgentError(f'--schema {file} must be an object, such as {{"type": "integer"}}.')
    return schema
