"""The Tool type: one typed function gives the prompt's line, the JSON schema and validation."""

import copy
import inspect
import json
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import takewhile
from types import EllipsisType
from typing import Any, overload

from react_agent.errors import ReactAgentError, ToolError
from react_agent.events import Approval as Approval
from react_agent.events import Denial, Source
from react_agent.retrieval.excerpts import Excerpt
from react_agent.schema import SchemaValidator, Validator
from react_agent.tools.arguments import (
    SignatureValidator,
    collect_bound_arguments,
    get_open_parameters,
    iter_layers,
    list_fixed_keywords,
    read_signature,
    unwrap_partials,
)
from react_agent.tools.spec import ToolSpec
from react_agent.utils.text import shorten_text

DEFAULT_TIMEOUT = 60.0
_NO_ARGUMENTS = {"type": "object", "properties": {}}


class Sourced(str):
    """A tool's result text, with its sources. `passages` maps a source's URL to its own part."""

    sources: tuple[Source, ...]
    excerpts: tuple[Excerpt, ...]
    passages: dict[str, str]

    def __new__(
        cls,
        text: str,
        *sources: Source,
        excerpts: tuple[Excerpt, ...] = (),
        passages: dict[str, str] | None = None,
    ) -> Sourced:
        result = super().__new__(cls, text)
        result.sources, result.excerpts, result.passages = sources, excerpts, passages or {}
        return result


type _Confirm = Callable[..., Approval | Denial | None]


@dataclass(frozen=True)
class _DefaultOptions:
    name: str = ""
    description: str = ""
    schema: dict[str, Any] | None = None
    multiline: Collection[str] = ()
    read_only: bool = False
    timeout: float = DEFAULT_TIMEOUT
    confirm: bool | _Confirm | None = None
    cancel: Callable[[], None] | None = None
    writes_locally: bool = False
    is_calculator: bool = False


def describe_arguments(arguments: dict[str, Any]) -> str:
    return json.dumps(arguments, indent=2, ensure_ascii=False, default=str)


class Tool(ToolSpec):
    """A function that a model may call. It stays callable.

    `schema` replaces the annotations: an OpenAI function schema, or only its parameters.
    `read_only` lets calls run in parallel. `confirm` is True to ask before every call, or a
    function of the same arguments that returns the Approval to ask for, if any.
    `cancel` is called when a call times out or is cancelled. `writes_locally` means that its input
    only goes into the user's files, so a masked secret is restored without approval.

    If `function` is a partial of a Tool, or a decorator over one, that Tool gives the defaults.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        schema: dict[str, Any] | None = None,
        multiline: Collection[str] | None = None,
        read_only: bool | None = None,
        timeout: float | EllipsisType = ...,
        confirm: bool | _Confirm | None = None,
        cancel: Callable[[], None] | None = None,
        writes_locally: bool | None = None,
        is_calculator: bool = False,
    ) -> None:
        if not (callable(function) or isinstance(function, classmethod)):
            raise ReactAgentError(
                f"A tool must be callable, and {shorten_text(repr(function), 60)} is not. "
                "Pass a function, or Tool(function, schema=...)."
            )
        definition = _parse_function_schema(schema or {})
        source, inherited = unwrap_partials(function), _inherit_options(function)
        self.function = self.__wrapped__ = function  # `inspect` follows __wrapped__
        default_name = getattr(source, "__name__", type(source).__name__)
        self.name: str = name or definition.get("name") or inherited.name or default_name
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise ReactAgentError(
                f"{self.name!r} cannot name a tool. "
                "Pass name=, with up to 64 ASCII letters, digits, _ or -."
            )
        self.__doc__ = _get_docstring(source)
        summary = re.split(r"\n\s*(?:Args:|Arguments:|Parameters\n|:param )", self.__doc__)[0]
        description = description or definition.get("description") or inherited.description
        self.description = " ".join((description or summary).split())
        self._explicit_schema: dict[str, Any] | None = (
            inherited.schema if schema is None else definition.get("parameters") or _NO_ARGUMENTS
        )
        self.multiline = inherited.multiline if multiline is None else multiline
        self.read_only: bool = inherited.read_only if read_only is None else read_only
        self.timeout: float = inherited.timeout if isinstance(timeout, EllipsisType) else timeout
        confirm = inherited.confirm if confirm is None else confirm
        self.confirm: _Confirm | None = (
            self.build_default_approval if confirm is True else confirm or None
        )
        self.cancel: Callable[[], None] | None = cancel or inherited.cancel
        self.writes_locally: bool = (
            inherited.writes_locally if writes_locally is None else writes_locally
        )
        self.is_calculator = is_calculator or inherited.is_calculator
        self._needs_instance = False

    def require_usable(self) -> None:
        """Raise ReactAgentError for an invalid definition, before any run uses it."""
        self.validator  # noqa: B018
        if isinstance(self.multiline, str) or not set(self.multiline) <= self.parameters.keys():
            option, expected = "multiline", f"a list of parameters ({', '.join(self.parameters)})"
        elif not (isinstance(self.timeout, int | float) and self.timeout > 0):
            option, expected = "timeout", "a number of seconds above 0, or math.inf"
        elif self.confirm and not callable(self.confirm):
            option, expected = "confirm", "True or a function"
        else:
            return
        actual = getattr(self, option)
        raise ReactAgentError(f"Tool {self.name}: {option} must be {expected}, got {actual!r}.")

    def __set_name__(self, owner: type, name: str) -> None:
        owner_name = getattr(self.function, "__qualname__", "").rpartition(".")[0]
        self._needs_instance |= owner_name == owner.__qualname__ and hasattr(
            self.function, "__get__"
        )

    def __get__(self, instance: object, owner: type) -> Tool:
        """On a method, `instance.method` is a Tool bound to that instance."""
        if not self._needs_instance:
            return self
        function = self.function.__get__(instance, owner)
        if instance is None and function is self.function:
            return self
        bound = copy.copy(self)
        bound.function = bound.__wrapped__ = function
        bound._needs_instance = False
        return bound

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        # An explicit schema may allow extra fields, which would override a partial's keywords.
        hidden = list_fixed_keywords(self.__wrapped__) - self.parameters.keys()
        if fixed := arguments.keys() & hidden:
            raise ToolError(f"{', '.join(sorted(fixed))}: Extra inputs are not permitted")
        return super().validate(arguments)

    def call(self, arguments: dict[str, Any]) -> Any:
        keywords = {
            key: value for key, value in arguments.items() if key not in self._positional_names
        }
        return self.function(*(arguments[key] for key in self._positional_names), **keywords)

    @cached_property
    def _positional_names(self) -> list[str]:
        parameters = {} if self._explicit_schema else get_open_parameters(self.function)
        return [name for name, p in parameters.items() if p.kind is p.POSITIONAL_ONLY]

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The default values in the function's signature, by parameter name."""
        parameters = read_signature(self.function).parameters.values()
        return {p.name: p.default for p in parameters if p.default is not p.empty}

    def complete_arguments(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return `arguments` with the function's defaults and the values that a partial binds."""
        return self.defaults | collect_bound_arguments(iter_layers(self.__wrapped__)) | arguments

    @cached_property
    def is_async(self) -> bool:
        if isinstance(source := unwrap_partials(self.function), Tool):
            return source.is_async
        return any(
            inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
            for function in (source, type(source).__call__)
        )

    def build_default_approval(self, /, **arguments: Any) -> Approval:
        return Approval(f"Call {self.name}?", describe_arguments(arguments))

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"

    @cached_property
    def schema(self) -> dict[str, Any]:  # type: ignore[override]
        """The JSON schema of the arguments."""
        return self._explicit_schema or self.validator.schema

    @cached_property
    def validator(self) -> Validator:
        """Built lazily, so that annotations may name types defined later in the module."""
        if self._needs_instance:
            raise ReactAgentError(
                f"The tool {self.name} is a method. Pass it from an instance of its class."
            )
        if not self._explicit_schema:
            return SignatureValidator(self.name, self.function, self.__doc__ or "")
        validator = SchemaValidator(self._explicit_schema)
        try:
            read_signature(self.function).bind(**dict.fromkeys(self.parameters))
        except TypeError as error:
            raise ReactAgentError(
                f"The schema of the tool {self.name} does not fit its function ({error}). "
                "Give them the same arguments."
            ) from None
        return validator


def _inherit_options(function: Callable[..., Any]) -> _DefaultOptions:
    """Return the options of the Tool inside `function`'s partials and decorators, if any."""
    inner = next((layer for layer in iter_layers(function) if isinstance(layer, Tool)), None)
    if inner is None:
        return _DefaultOptions()
    outer_layers = takewhile(lambda layer: layer is not inner, iter_layers(function))
    fixed = collect_bound_arguments(outer_layers)
    confirm: bool | _Confirm | None = inner.confirm
    if getattr(confirm, "__func__", None) is Tool.build_default_approval:
        confirm = True  # so that the question has the outer tool's name
    elif callable(confirm):
        confirm = partial(confirm, **fixed)
    return _DefaultOptions(
        inner.name,
        inner.description,
        inner._explicit_schema and _remove_parameters(inner, fixed),
        [name for name in inner.multiline if name not in fixed],
        inner.read_only,
        inner.timeout,
        confirm,
        inner.cancel,
        inner.writes_locally,
        inner.is_calculator,
    )


def _remove_parameters(inner: Tool, names: Collection[str]) -> dict[str, Any]:
    """Return the schema of `inner` with the parameters `names` removed."""
    if not names:
        return inner.schema
    schema = inner.schema | {
        "properties": {
            k: v for k, v in inner.schema.get("properties", {}).items() if k not in names
        },
        "required": [name for name in inner.schema.get("required", []) if name not in names],
    }
    variants = ToolSpec(inner.name, "", schema).variants
    if any(
        n in names for v in variants for n in [*v.get("properties", ()), *v.get("required", ())]
    ):
        raise ReactAgentError(
            f"The schema of the tool {inner.name} uses {', '.join(names)} in a $ref or a union, "
            "so a partial cannot fix it. Wrap the tool in a typed function."
        )
    return schema


def _parse_function_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """Return the name, description and parameters of an OpenAI tool, function or JSON schema."""
    if isinstance(schema.get("function"), dict):
        return dict(schema["function"])
    return schema if "name" in schema or "parameters" in schema else {"parameters": schema}


def _get_docstring(source: Any) -> str:
    """A callable object may be described on its __call__ or on its class."""
    call = type(source).__call__
    return (inspect.isfunction(call) and call.__doc__ and inspect.getdoc(call)) or (
        inspect.getdoc(source) or ""
    )


@overload
def tool(function: Callable[..., Any], /, **options: Any) -> Tool: ...
@overload
def tool(**options: Any) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make a Tool from a typed function: `@tool`, or `@tool(read_only=True)`."""
    return partial(Tool, **options) if function is None else Tool(function, **options)
