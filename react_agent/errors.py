"""Exceptions, classified by who can fix them. Anything else is a bug and keeps its traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class ReactAgentError(Exception):
    """The user can fix this. The message is one line: the cause, then the fix."""


class ModelError(ReactAgentError):
    """The model gave no usable reply."""

    failure: Exception | None = None  # the failed request, if the server refused one


class OutageError(ModelError):
    """The server is down or its quota is exhausted, so a fallback endpoint may succeed."""


class ContextOverflowError(ModelError):
    """The messages do not fit the model's context."""


class ImageInputError(ModelError):
    """The request has an image, and the model accepts only text."""


class ToolError(Exception):
    """The model can fix this. The message goes back to it as an observation."""


class ToolUnavailableError(ToolError):
    """The service behind a tool is unreachable. The run also gets a caveat."""


@contextmanager
def require_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import of an optional dependency into its install command."""
    try:
        yield
    except ImportError as error:
        raise ReactAgentError(
            f"{purpose} needs the '{extra}' extra ({error.name} is missing). "
            f'In the project directory, run: pip install ".[{extra}]"'
        ) from error
