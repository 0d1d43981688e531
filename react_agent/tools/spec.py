"""A tool's name, description and schema, which is all that a protocol needs."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from react_agent.errors import ToolError
from react_agent.schema import (
    SchemaError,
    SchemaValidator,
    Validator,
    list_variants,
    normalize_schema,
)


@dataclass(eq=False)
class ToolSpec:
    """`schema` is the JSON schema of the arguments.

    `multiline` names the parameters that take many lines, such as a program or a file's text.
    While a tool `is_calculator`, the model may not do arithmetic by itself.
    """

    name: str
    description: str
    schema: dict[str, Any]
    multiline: Collection[str] = ()
    read_only: bool = False
    is_calculator: bool = False

    @cached_property
    def normalized_schema(self) -> dict[str, Any]:
        return normalize_schema(self.schema)

    @cached_property
    def variants(self) -> list[dict[str, Any]]:
        """The alternative schemas of the arguments. Most tools have one."""
        return list_variants(self.normalized_schema, self.normalized_schema)

    @cached_property
    def parameters(self) -> dict[str, dict[str, Any]]:
        """Each parameter's schema, from any variant. `true`, which allows anything, is {}."""
        return {
            name: part if isinstance(part, dict) else {}
            for variant in self.variants
            for name, part in variant.get("properties", {}).items()
        }

    @cached_property
    def required(self) -> list[str]:
        """The parameters that every variant requires."""
        first, *others = (variant.get("required", []) for variant in self.variants)
        return [name for name in first if all(name in names for names in others)]

    @cached_property
    def validator(self) -> Validator:
        return SchemaValidator(self.schema)

    def validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return the converted arguments, or raise a ToolError that names the invalid ones."""
        try:
            return dict(self.validator.check(arguments))
        except SchemaError as error:
            raise ToolError(str(error)) from None


def build_string_schema(parameter: str) -> dict[str, Any]:
    """Return the schema that pydantic derives for one required `str` parameter.

    The default tools use it because importing pydantic is a sixth of a cold start.
    """
    return {
        "additionalProperties": False,
        "properties": {parameter: {"type": "string"}},
        "required": [parameter],
        "type": "object",
    }
