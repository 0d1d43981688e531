"""JSON Schema: validation, and the only code that resolves references.

Other modules call `normalize_schema` once, and read the result through the functions below it.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import count, islice
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import unquote, urljoin

from react_agent.errors import ReactAgentError
from react_agent.utils.text import shorten_text

if TYPE_CHECKING:
    from jsonschema_rs import Validator as CompiledSchema
    from pydantic import ValidationError

type Schema = dict[str, Any]
type _Scope = tuple[Any, ...]  # the nodes from the root down to a subschema

_MAX_REPORTED_ERRORS = 5
_MAX_DEPTH = 64
_MAX_VARIANTS = 1000  # nested unions multiply
_DEFINITIONS = ("$defs", "definitions")
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_ANCHORS = ("$anchor", "$dynamicAnchor")
_COMBINATORS = {"$ref", "allOf", "anyOf", "oneOf"}
# Keywords whose value maps names to subschemas.
_MAP_KEYWORDS = {"properties", "patternProperties", "dependentSchemas", "dependencies"}
# Keywords whose value is a subschema, or a list of them.
_SUBSCHEMA_KEYWORDS = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
}
_ASSERTION_KEYWORDS = {
    *("type", "enum", "const", "format", "pattern", "minLength", "maxLength", "multipleOf"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("minItems", "maxItems", "uniqueItems"),
    *("required", "dependentRequired", "minProperties", "maxProperties"),
}
_VALIDATION_KEYWORDS = {*_REFERENCES, *_MAP_KEYWORDS, *_SUBSCHEMA_KEYWORDS, *_ASSERTION_KEYWORDS}
# Keywords that let an object have fields which `properties` does not list.
EXTRA_FIELD_KEYWORDS = {"patternProperties", "dependentSchemas", "dependencies", "then", "else"}


class SchemaError(Exception):
    """The message names the path and error of each invalid part of the value."""

    def __init__(self, errors: Iterable[tuple[Iterable[Any], str]]) -> None:
        located = (
            (".".join(map(str, path)), error)
            for path, error in islice(errors, _MAX_REPORTED_ERRORS)
        )
        super().__init__(
            "; ".join(f"{location}: {error}" if location else error for location, error in located)
        )

    @classmethod
    def from_pydantic(cls, error: ValidationError) -> SchemaError:
        return cls((error["loc"], error["msg"]) for error in error.errors())


class Validator(Protocol):
    schema: dict[str, Any]

    @property
    def coercion_schema(self) -> Schema:
        """The normalized schema by which a model's values are converted before `check`."""

    def check(self, value: Any) -> Any:
        """Return the validated value, or raise SchemaError."""


class SchemaValidator:
    """Raises ReactAgentError if `schema` is malformed, or has a $ref with no target."""

    def __init__(self, schema: Schema, checks_formats: bool = False) -> None:
        import jsonschema_rs

        self.schema, self._checks_formats = schema, checks_formats
        try:
            self.coercion_schema = normalize_schema(schema)
            try:
                jsonschema_rs.validator_cls_for(self.coercion_schema)
            except jsonschema_rs.ReferencingError:  # an unknown dialect is read as 2020-12
                del self.coercion_schema["$schema"]
            self._validator = self._compile_validator(self.coercion_schema)
        except jsonschema_rs.ValidationError as error:
            if error.kind.name == "$ref":
                raise ReactAgentError(
                    f"The JSON schema has a $ref that leads nowhere "
                    f"({shorten_text(error.message)}). "
                    "Put its target under $defs."
                ) from None
            location = ".".join(map(str, ["$", *error.instance_path]))
            raise _build_schema_error(f"{location}: {error.message}") from None
        except (ValueError, RecursionError) as error:  # not JSON, too deep, or a malformed URI
            raise _build_schema_error(str(error)) from None

    def check(self, value: Any) -> Any:
        try:
            if self._validator.is_valid(value):
                return value
            errors = list(islice(self._error_validator.iter_errors(value), _MAX_REPORTED_ERRORS))
        except ValueError as error:  # such as a lone surrogate
            raise SchemaError([((), shorten_text(str(error)))]) from None
        raise SchemaError((error.instance_path, _describe_error(error)) for error in errors)

    @cached_property
    def _error_validator(self) -> CompiledSchema:
        return self._compile_validator(_guard_unions(self.coercion_schema))

    def _compile_validator(self, schema: Schema) -> CompiledSchema:
        from jsonschema_rs import validator_for

        # `offline` keeps a $ref from reading a URL or a file.
        return validator_for(schema, validate_formats=self._checks_formats, offline=True)


def _build_schema_error(cause: str) -> ReactAgentError:
    return ReactAgentError(f"The JSON schema is not valid ({shorten_text(cause)}). Fix it.")


def _guard_unions(schema: Any) -> Any:
    """Return an equivalent schema in which a failed union is a single error.

    The validator otherwise collects the errors of every branch, in time exponential in the depth.
    """
    if not isinstance(schema, dict):
        return schema
    guarded = map_subschemas(schema, _guard_unions)
    for keyword in ("anyOf", "oneOf"):
        if keyword in guarded:
            guard = {"not": {"not": {keyword: guarded.pop(keyword)}}}
            guarded["allOf"] = [*guarded.get("allOf", ()), guard]
    return guarded


def _describe_error(error: Any) -> str:
    negated = error.kind.schema if error.kind.name == "not" else None
    match negated:
        case {"not": {"anyOf": _}}:
            problem = "is not valid under any of the given schemas"
        case {"not": {"oneOf": _}}:
            problem = "is not valid under exactly one of the given schemas"
        case _:
            return shorten_text(error.message)
    return f"{shorten_text(json.dumps(error.instance, ensure_ascii=False, default=str))} {problem}"


class TypeValidator:
    def __init__(self, output_type: Any) -> None:
        from pydantic import TypeAdapter

        self._adapter = TypeAdapter(output_type)
        self.schema = self._adapter.json_schema()

    @cached_property
    def coercion_schema(self) -> Schema:
        return build_coercion_schema(self._adapter.json_schema)

    def check(self, value: Any) -> Any:
        from pydantic import ValidationError

        try:
            # As JSON, so that a strict model still takes a date or an enum written as text.
            return self._adapter.validate_json(json.dumps(value))
        except ValidationError as error:
            raise SchemaError.from_pydantic(error) from None


def build_coercion_schema(generate_schema: Callable[..., Schema]) -> Schema:
    """Return a pydantic type's schema with Decimal marked, which otherwise equals `float | str`."""
    from pydantic.json_schema import GenerateJsonSchema

    class DecimalMarkingGenerator(GenerateJsonSchema):
        def decimal_schema(self, schema: Any) -> Schema:
            return {"type": ["integer", "string"], "format": "decimal"}

    return normalize_schema(generate_schema(schema_generator=DecimalMarkingGenerator))


def build_validator(output_type: Any) -> Validator:
    """Build a Validator from a JSON schema or a Python type, or raise ReactAgentError."""
    if isinstance(output_type, dict):
        validator = SchemaValidator(output_type, checks_formats=True)
        # Such as an example value, or a provider's response_format wrapper.
        if output_type and not output_type.keys() & _VALIDATION_KEYWORDS:
            raise ReactAgentError(
                f"The JSON schema allows anything: "
                f"it has only {shorten_text(', '.join(output_type), 80)}. "
                'Write one like {"type": "object", "properties": {...}}.'
            )
        return validator
    from pydantic import PydanticUserError

    try:
        return TypeValidator(output_type)
    except PydanticUserError, NameError, TypeError:
        raise ReactAgentError(
            f"JSON cannot carry the output type {shorten_text(repr(output_type), 80)}. "
            "Use a pydantic model, a dataclass, a type such as list[int], or a JSON schema."
        ) from None


def map_subschemas(schema: Mapping[str, Any], transform: Callable[[Any], Any]) -> Schema:
    """Return a copy with `transform` applied to each direct subschema, and never to data."""

    def map_value(keyword: str, value: Any) -> Any:
        if keyword in _SUBSCHEMA_KEYWORDS:
            return [*map(transform, value)] if isinstance(value, list) else transform(value)
        if (keyword in _MAP_KEYWORDS or keyword in _DEFINITIONS) and isinstance(value, dict):
            # In `dependencies`, a list holds property names.
            return {k: v if isinstance(v, list) else transform(v) for k, v in value.items()}
        return value

    return {keyword: map_value(keyword, value) for keyword, value in schema.items()}


def normalize_schema(schema: Mapping[str, Any]) -> Schema:
    """Return an equivalent schema in which each of these has one canonical form.

    - A reference into the schema is `#/$defs/NAME`, and only the root has `$defs`.
    - OpenAPI's `nullable` is a union with null.
    - `additionalProperties: {}` is `true`.
    """
    return _Normalizer(dict(schema)).normalize_root()


class _Normalizer:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self._scopes_by_uri: dict[str, _Scope] = {"#": (root,)}
        self._names: dict[int | str, str] = {}  # by the target's id, or by a dangling reference
        self._targets: dict[str, _Scope] = {}
        self._pending: list[str] = []
        self._containers: set[str] = set()  # keys of the root such as OpenAPI's `components`
        self._index_identifiers((root,))

    def normalize_root(self) -> Schema:
        root, definitions = self._normalize_node((self._root,)), {}
        for name in self._pending:  # grows during the loop
            definitions[name] = self._normalize_node(self._targets[name])
        root = {key: value for key, value in root.items() if key not in self._containers}
        dialect = {"$schema": self._root["$schema"]} if "$schema" in self._root else {}
        return dialect | root | ({"$defs": definitions} if definitions else {})

    def _index_identifiers(self, scope: _Scope) -> None:
        if not isinstance(node := scope[-1], dict):
            return
        if len(scope) > _MAX_DEPTH:
            raise ValueError(f"it is nested more than {_MAX_DEPTH} deep")
        fragments = [node[keyword] for keyword in _ANCHORS if keyword in node]
        if isinstance(node.get("$id"), str):
            fragments.append(node["$id"].partition("#")[2])
        for fragment in fragments:
            self._scopes_by_uri[f"{_get_base_uri(scope)}#{fragment}"] = scope
        map_subschemas(node, lambda child: self._index_identifiers((*scope, child)))

    def _normalize_node(self, scope: _Scope) -> Any:
        if not isinstance(node := scope[-1], dict):
            return node
        omitted = ("$schema", "$id", *_ANCHORS, *_DEFINITIONS)
        result = map_subschemas(
            {keyword: value for keyword, value in node.items() if keyword not in omitted},
            lambda child: self._normalize_node((*scope, child)),
        )
        for keyword in _REFERENCES:
            if isinstance(result.get(keyword), str):
                result["$ref"] = self._rewrite_reference(result.pop(keyword), scope)
        if result.get("additionalProperties") == {}:
            result["additionalProperties"] = True
        return _allow_null(result) if result.pop("nullable", None) is True else result

    def _rewrite_reference(self, reference: str, scope: _Scope) -> str:
        target = self._find_target(reference, scope)
        if not target and not reference.startswith("#"):
            return reference  # the validator knows the meta-schemas, and rejects any other URI
        key = id(target[-1]) if target else reference
        if key not in self._names:
            stem = unquote(reference).rpartition("/")[2].strip("#") or "arguments"
            stem = "".join(c if c.isalnum() or c in "-." else "_" for c in stem)
            candidates = (f"{stem}{number if number > 1 else ''}" for number in count(1))
            name = self._names[key] = next(n for n in candidates if n not in self._targets)
            self._targets[name] = target
            if target:
                self._pending.append(name)
        return f"#/$defs/{self._names[key]}"

    def _find_target(self, reference: str, scope: _Scope) -> _Scope:
        """Return the scope of the subschema that `reference` names, or () if there is none."""
        uri, _, fragment = reference.partition("#")
        base_uri = urljoin(_get_base_uri(scope), uri) if uri else _get_base_uri(scope)
        if not (fragment := unquote(fragment)).startswith("/"):
            return self._scopes_by_uri.get(f"{base_uri}#{fragment}", ())
        keys = [key.replace("~1", "/").replace("~0", "~") for key in fragment.split("/")[1:]]
        origins = [self._scopes_by_uri.get(f"{base_uri}#", ())]
        if not uri and keys[0] in _DEFINITIONS:
            # An embedded schema without an $id still refers to its own definitions.
            origins += [scope[:length] for length in range(len(scope), 0, -1)]
        for target in origins:
            with suppress(LookupError, TypeError, ValueError):
                for key in keys:
                    node = target[-1]
                    target = (*target, node[int(key) if isinstance(node, list) else key])
                if isinstance(target[-1], dict | bool):
                    self._containers |= {keys[0]} - _VALIDATION_KEYWORDS
                    return target
        return ()


def _get_base_uri(scope: _Scope) -> str:
    base_uri = ""
    for node in scope:
        identifier = node.get("$id") if isinstance(node, dict) else None
        if isinstance(identifier, str) and (uri := identifier.partition("#")[0]):
            base_uri = urljoin(base_uri, uri)
    return base_uri


def _allow_null(schema: Schema) -> Schema:
    if isinstance(schema.get("type"), str) and not schema.keys() & {"enum", "const", *_COMBINATORS}:
        return schema | {"type": list(dict.fromkeys([schema["type"], "null"]))}
    rules = {keyword: value for keyword, value in schema.items() if keyword in _VALIDATION_KEYWORDS}
    annotations = {keyword: value for keyword, value in schema.items() if keyword not in rules}
    return annotations | {"anyOf": [rules, {"type": "null"}]}


def follow_reference(reference: str, root: Schema) -> Any:
    """Return the target of a $ref in the normalized schema `root`, or None if it has none."""
    return root.get("$defs", {}).get(reference.removeprefix("#/$defs/"))


def list_variants(schema: Any, root: Schema) -> list[Schema]:
    """Return the alternatives of `schema`, with $ref, allOf, anyOf and oneOf merged away.

    Every valid value matches one of them. The converse does not hold: only validation is exact.
    """
    if isinstance(schema, dict) and _COMBINATORS.isdisjoint(schema):
        return [schema]
    variants_by_reference: dict[str, list[Schema]] = {}

    def expand_reference(reference: str) -> list[Schema]:
        if reference not in variants_by_reference:
            variants_by_reference[reference] = [{}]  # ends a cycle
            variants_by_reference[reference] = expand_node(follow_reference(reference, root))
        return variants_by_reference[reference]

    def expand_node(node: Any) -> list[Schema]:
        if not isinstance(node, dict):
            return [{}]
        factors = [expand_reference(node["$ref"])] if "$ref" in node else []
        factors += map(expand_node, node.get("allOf", ()))
        for branches in filter(None, (node.get("anyOf"), node.get("oneOf"))):
            factors.append([variant for branch in branches for variant in expand_node(branch)])
        variants = [{key: value for key, value in node.items() if key not in _COMBINATORS}]
        for factor in factors:
            if len(variants) * len(factor) > _MAX_VARIANTS:
                factor = [{"additionalProperties": True}]
            merged = (merge_schemas(first, second) for first in variants for second in factor)
            variants = [variant for variant in merged if variant.get("type") != []]
        return variants or [{}]

    return expand_node(schema)


def merge_schemas(first: Schema, second: Schema) -> Schema:
    """Combine the fields, items and types of two schemas. For other keywords, `second` wins."""

    def intersect_subschemas(left: Any, right: Any) -> Any:
        return left if left == right else {"allOf": [left, right]}

    merged = first | second
    for keyword in first.keys() & second.keys():
        left, right = first[keyword], second[keyword]
        if keyword == "properties":
            shared = left.keys() & right.keys()
            merged[keyword] = left | right
            merged[keyword] |= {n: intersect_subschemas(left[n], right[n]) for n in shared}
        elif keyword == "required":
            merged[keyword] = list(dict.fromkeys([*left, *right]))
        elif keyword == "items" and isinstance(left, dict) and isinstance(right, dict):
            merged[keyword] = intersect_subschemas(left, right)
        elif keyword == "type" and left != right:
            left, right = list_types(first), list_types(second)
            merged[keyword] = [name for name in left if name in right]
            if "number" not in merged[keyword] and all(
                {"integer", "number"}.intersection(names) for names in (left, right)
            ):
                merged[keyword] = list(dict.fromkeys([*merged[keyword], "integer"]))
    return merged


def list_types(schema: Mapping[str, Any]) -> list[str]:
    """Return the types that `schema` declares, or that its fields or items imply. [] is any."""
    if declared := schema.get("type"):
        return declared if isinstance(declared, list) else [declared]
    is_object = "properties" in schema or bool(schema.get("required"))
    is_array = "items" in schema or "prefixItems" in schema
    return ["object"] * is_object + ["array"] * is_array


def list_choices(schema: Mapping[str, Any]) -> list[Any]:
    """Return the values that `const` or `enum` allows. [] is any."""
    return [schema["const"]] if "const" in schema else schema.get("enum", [])


def get_item_schemas(schema: Mapping[str, Any]) -> tuple[list[Any], Any]:
    """Return the schemas of an array's leading items, and the schema of the remaining ones."""
    if isinstance(schema.get("items"), list):  # before draft 2020-12
        return schema["items"], schema.get("additionalItems")
    return schema.get("prefixItems", []), schema.get("items")
