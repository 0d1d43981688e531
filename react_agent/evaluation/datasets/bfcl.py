"""Convert rows of the Berkeley Function Calling Leaderboard to cases."""

from collections.abc import Callable, Mapping
from typing import Any

from react_agent.evaluation.cases import Case
from react_agent.evaluation.scorers import patterns
from react_agent.evaluation.scorers.calls import ANY_CALL

_JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}
_UNSUPPORTED = "only BFCL's single-turn Python sets can be scored. Use one of those."


def is_row(row: dict[str, Any]) -> bool:
    turns = row.get("question")
    return "id" in row and isinstance(turns, list) and bool(turns) and isinstance(turns[0], list)


def read_row(row: dict[str, Any], possible_answers: Callable[[], Mapping[str, Any]]) -> Case:
    """Raise ValueError for a row that cannot be scored."""
    name = str(row["id"])
    category = str(row.get("set") or name.rpartition("_")[0])
    if len(row["question"]) > 1 or "function" not in row or "java" in category:
        raise ValueError(_UNSUPPORTED)
    try:
        *history, last = [
            {key: str(m[key]) for key in ("role", "content")} for m in row["question"][0]
        ]
        functions = {_sanitize_name(function["name"]): function for function in row["function"]}
        tools = [_convert_tool(tool, function) for tool, function in functions.items()]
        if "irrelevance" in category:
            calls = []
        elif "relevance" in category:
            calls = ANY_CALL
        else:
            ground_truth = (
                row["ground_truth"] if "ground_truth" in row else possible_answers()[name]
            )
            calls = [
                _convert_call(k, v, functions) for call in ground_truth for k, v in call.items()
            ]
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"this BFCL row is incomplete ({error!r}). Download it again.") from None
    return Case(name, last["content"], "", (), category, calls, tools, history, rules="bfcl")


def _sanitize_name(name: str) -> str:
    """OpenAI allows no dot in a name, so BFCL sends an underscore."""
    return name.replace(".", "_")


def _convert_tool(name: str, function: dict[str, Any]) -> dict[str, Any]:
    definition = {"name": name, "description": function.get("description", "")}
    parameters = _convert_schema(function["parameters"])
    return {"type": "function", "function": definition | {"parameters": parameters}}


def _convert_schema(schema: dict[str, Any]) -> dict[str, Any]:
    converted = {}
    if "type" in schema:
        converted["type"] = _JSON_TYPES.get(schema["type"], schema["type"])
    if "items" in schema:
        converted["items"] = _convert_schema(schema["items"])
    if "properties" in schema:
        converted["properties"] = {k: _convert_schema(v) for k, v in schema["properties"].items()}
    return schema | converted


def _convert_call(
    name: str, ground_truth: dict[str, Any], functions: dict[str, Any]
) -> dict[str, Any]:
    required = functions[_sanitize_name(name)]["parameters"].get("required", ())
    arguments = {
        key: _build_pattern(options, key in required) for key, options in ground_truth.items()
    }
    return {"tool": _sanitize_name(name), "arguments": arguments}


def _build_pattern(options: list[Any], is_required: bool = False) -> Any:
    """Convert a list of accepted values, in which "" marks the argument as optional."""
    may_omit = "" in options and not is_required
    values = [_convert_nested(option) for option in options if option != "" or not may_omit]
    pattern = values[0] if len(values) == 1 else {patterns.ONE_OF: values}
    return {patterns.OPTIONAL: pattern} if may_omit else pattern


def _convert_nested(option: Any) -> Any:
    if isinstance(option, dict):
        return {k: _build_pattern(v) if isinstance(v, list) else v for k, v in option.items()}
    return list(map(_convert_nested, option)) if isinstance(option, list) else option
