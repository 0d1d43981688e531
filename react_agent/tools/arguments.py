"""Derive a validator and a JSON schema from a function's signature."""

import inspect
import sys
from annotationlib import Format
from collections.abc import Callable, Iterable, Iterator
from functools import Placeholder, cached_property, partial
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

from react_agent.errors import ReactAgentError
from react_agent.schema import Schema, SchemaError, build_coercion_schema
from react_agent.utils.text import shorten_text


def unwrap_partials(function: Callable[..., Any]) -> Any:
    """Return the callable inside any partials, which has the name and the docstring."""
    while isinstance(function, partial):
        function = function.func
    return function


def iter_layers(function: Any) -> Iterator[Any]:
    """Yield `function`, and then each callable inside its partials and decorators."""
    while function is not None:
        yield function
        is_partial = isinstance(function, partial)
        function = function.func if is_partial else getattr(function, "__wrapped__", None)


def list_fixed_keywords(function: Callable[..., Any]) -> set[str]:
    partials = (layer for layer in iter_layers(function) if isinstance(layer, partial))
    return {name for layer in partials for name in layer.keywords}


def collect_bound_arguments(layers: Iterable[Any]) -> dict[str, Any]:
    """Return the values that the partials among `layers` bind, by parameter name."""
    bound: dict[str, Any] = {}
    for layer in layers:
        if isinstance(layer, partial):
            positional = zip(read_signature(layer.func).parameters, layer.args, strict=False)
            bound = {k: v for k, v in positional if v is not Placeholder} | layer.keywords | bound
    return bound


def read_signature(function: Callable[..., Any]) -> inspect.Signature:
    """Annotations may name types that are imported only under TYPE_CHECKING."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def get_open_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Return the parameters that a model may set, which excludes those bound by a partial."""
    fixed = list_fixed_keywords(function)
    return {
        name: parameter
        for name, parameter in read_signature(function).parameters.items()
        if name not in fixed
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


class SignatureValidator:
    """Checks arguments, and converts them to the function's own types."""

    def __init__(self, tool_name: str, function: Callable[..., Any], docstring: str) -> None:
        from pydantic.fields import FieldInfo

        self._tool_name, self._function = tool_name, function
        self._descriptions = _parse_parameter_descriptions(docstring)
        try:
            parameters = get_open_parameters(function)
        except TypeError, ValueError:
            raise ReactAgentError(
                f"The tool {tool_name} has no signature to read. Wrap it in a typed function."
            ) from None
        # Python applies a plain default itself, but not a default inside a Field().
        self._names_with_plain_default = {
            name
            for name, parameter in parameters.items()
            if parameter.default is not parameter.empty
            and parameter.kind is not parameter.POSITIONAL_ONLY
            and not isinstance(parameter.default, FieldInfo)
        }
        fields = {name: self._build_field(parameter) for name, parameter in parameters.items()}
        try:
            self._model, self.schema = _build_model(tool_name, fields)
        except _get_schema_error_types() as error:
            raise self._build_definition_error(fields, error) from None
        # By default a pydantic model drops a key that it does not know, such as a misspelt one.
        nested_models = self.schema.get("$defs", {}).values()
        allows_extra = any(model.get("additionalProperties") for model in nested_models)
        self._extra = None if allows_extra else "forbid"

    @cached_property
    def coercion_schema(self) -> Schema:
        return build_coercion_schema(self._model.model_json_schema)

    def check(self, value: Any) -> dict[str, Any]:
        from pydantic import ValidationError

        try:
            instance = self._model.model_validate(value, extra=self._extra)
        except ValidationError as error:
            raise SchemaError.from_pydantic(error) from None
        return {
            name: getattr(instance, key)
            for key, field in self._model.model_fields.items()
            if (name := field.alias) not in self._names_with_plain_default
            or key in instance.model_fields_set
        }

    def _build_field(self, parameter: inspect.Parameter) -> tuple[Any, Any]:
        from pydantic import Field
        from pydantic.fields import FieldInfo

        annotation, options = (
            self._resolve_annotation(parameter),
            dict[str, Any](alias=parameter.name),
        )
        if isinstance(parameter.default, FieldInfo):
            annotation = Annotated[annotation, parameter.default]
        elif parameter.default is not parameter.empty:
            options["default"] = parameter.default
        if description := self._descriptions.get(parameter.name):
            options["description"] = description
        return annotation, Field(**options)

    def _resolve_annotation(self, parameter: inspect.Parameter) -> Any:
        """Resolve one at a time, since the return type may be imported under TYPE_CHECKING."""
        if parameter.annotation is parameter.empty:
            return Any
        *_, source = iter_layers(self._function)
        module = sys.modules.get(getattr(source, "__module__", ""))
        namespace = getattr(source, "__globals__", vars(module) if module else {})
        holder = SimpleNamespace(__annotations__={"value": parameter.annotation})
        try:
            return get_type_hints(holder, namespace, include_extras=True)["value"]
        except (NameError, AttributeError, SyntaxError, TypeError) as error:
            raise ReactAgentError(
                f"The type of {parameter.name} in the tool {self._tool_name} cannot be found "
                f"({error}). Import it at the top of its module, outside TYPE_CHECKING."
            ) from None

    def _build_definition_error(self, fields: dict[str, Any], error: Exception) -> ReactAgentError:
        for name, field in fields.items():
            try:
                _build_model(self._tool_name, {name: field})
            except _get_schema_error_types() as field_error:
                type_name = inspect.formatannotation(field[0])
                cause = shorten_text(str(field_error).partition(". ")[0].partition("\n")[0], 120)
                return ReactAgentError(
                    f"The tool {self._tool_name} takes {name}: {type_name}, with no JSON schema "
                    f"({cause}). Use str, int, float, bool, lists, dicts, enums or pydantic "
                    "models, or fix its value with functools.partial."
                )
        return ReactAgentError(
            f"The tool {self._tool_name} is not usable: {shorten_text(str(error))}"
        )


def _get_schema_error_types() -> tuple[type[Exception], ...]:
    from pydantic import PydanticUserError
    from pydantic_core import SchemaError

    return PydanticUserError, SchemaError, NameError, TypeError


def _build_model(tool_name: str, fields: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    from pydantic import ConfigDict, create_model

    # The prefix lets an argument be called "json" or "schema", which BaseModel reserves.
    prefixed = {f"argument_{name}": field for name, field in fields.items()}
    config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
    model = create_model(tool_name, __config__=config, **prefixed)
    schema = model.model_json_schema()
    for part in (schema, *schema["properties"].values()):
        part.pop("title", None)  # titles repeat the names, and cost tokens
    return model, schema


def _parse_parameter_descriptions(docstring: str) -> dict[str, str]:
    if "\n" not in docstring:
        return {}
    import docstring_parser

    parameters = docstring_parser.parse(docstring).params
    return {item.arg_name: " ".join((item.description or "").split()) for item in parameters}
