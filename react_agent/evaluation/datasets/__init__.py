"""Read a question file into cases, and validate every row before any model call."""

import ast
import json
import re
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from react_agent.agent.run import MAX_QUESTION_CHARACTERS
from react_agent.errors import ReactAgentError
from react_agent.evaluation.cases import Case
from react_agent.evaluation.datasets import bfcl
from react_agent.evaluation.datasets.rows import (
    COLUMNS,
    THOUSANDS_OR_DECIMALS,
    RowError,
    get_field,
    is_option_column,
    read_file_rows,
    suggest_field,
)
from react_agent.evaluation.scorers.calls import validate_expected_calls
from react_agent.utils.text import parse_expression, replace_surrogates, shorten_text

BUNDLED = Path(__file__).with_name("sample.jsonl")

_INVISIBLE = str.maketrans("\u00a0\u202f", "  ", "\0\u200b\ufeff")
_GROUPED_DIGITS = re.compile(r"-?\d{1,3}(?:[ '’]\d{3})+(?:[.,]\d+)?")
_DECIMAL_COMMA_NUMBER = re.compile(r"-?(?:\d+|\d{1,3}(?:\.\d{3})+),\d+|-?\d{1,3}(?:\.\d{3}){2,}")


def read_questions(file: str | Path, *, own_scorer: bool = False) -> list[Case]:
    """Read JSON Lines, JSON, CSV or TSV, including the files of HotpotQA, GSM8K and BFCL.

    For the user's `own_scorer`, a row needs no answer, and its other columns are kept in `extra`.
    """
    cases: dict[str, Case] = {}
    possible_answers = cache(partial(_read_possible_answers, Path(file)))
    checked_tools: set[str] = set()
    try:
        for line, row in read_file_rows(Path(file)):
            try:
                if not isinstance(row, dict):
                    raise ValueError('a row must look like {"question": ..., "answer": ...}.')
                if bfcl.is_row(row):
                    case = bfcl.read_row(_convert_decimals(row), possible_answers)
                else:
                    case = _build_case(row, str(len(cases) + 1), own_scorer)
                _validate_case(case, checked_tools)
                if cases.setdefault(case.id, case) is not case:
                    raise ValueError(f"the id {case.id!r} is used twice. Change one.")
            except ValueError as error:
                raise RowError(line, str(error)) from None
            except RecursionError:
                raise RowError(line, "the row is nested too deeply. Simplify it.") from None
    except RowError as error:
        raise ReactAgentError(f"{file}, {error}") from None
    if not cases:
        raise ReactAgentError(f"{file} has no questions. Each row needs a question and an answer.")
    return list(cases.values())


def _read_possible_answers(file: Path) -> dict[str, Any]:
    """Read BFCL's ground truth, from the file of the same name in possible_answer/."""
    path = file.parent / "possible_answer" / file.name
    if not path.is_file():
        raise ValueError(f"this BFCL row has no ground truth. Put BFCL's answers at {path}.")
    try:
        return {
            row["id"]: _convert_decimals(row["ground_truth"]) for _, row in read_file_rows(path)
        }
    except RowError as error:
        raise ReactAgentError(f"{path}, {error}") from None


def _build_case(row: dict[str, Any], default_id: str, own_scorer: bool) -> Case:
    values, extra_columns = _split_fields(row)
    is_plural = any(heading.strip().lower() == "answers" for heading in row)
    answers = list(map(_clean_text, _parse_answers(values.get("answer"), is_plural)))
    aliases = list(map(_clean_text, _parse_aliases(values.get("aliases"))))
    case = Case(
        _clean_text(values.get("id")) or default_id,
        _clean_text(values.get("question")),
        set=_clean_text(values.get("set")),
        expected_calls=_parse_json_list("expected_calls", values.get("expected_calls")),
        tools=_parse_json_list("tools", values.get("tools")),
        extra=_convert_decimals(extra_columns) if own_scorer else {},
    )
    if answers and answers[0]:
        # GSM8K gives a worked solution, and the result after "####".
        first, *rest = (
            _normalize_number(a.rpartition("####")[2].strip()) for a in answers + aliases if a
        )
        case = replace(case, answer=first, aliases=tuple(rest))
    needs_answer = any(aliases) or (case.expected_calls is None and not own_scorer)
    if case.question and needs_answer and not case.answer:
        raise ValueError("the answer is missing. Add it or expected_calls, or remove the row.")
    return case


def _split_fields(row: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the row's values by field name, and its other columns by heading."""
    values: dict[str, Any] = {}
    headings: dict[str, str] = {}
    extra_columns = {}
    for heading in sorted(row, key=lambda heading: heading.strip().lower() not in COLUMNS):
        name = get_field(heading)
        if name and name not in values:
            values[name], headings[name] = row[heading], heading
        elif name and name not in ("id", "set"):
            both = f"{headings[name]!r} and {heading!r}"
            raise ValueError(
                f"the columns {both} could both hold the {name}. Rename or remove one."
            )
        elif is_option_column(heading) and row[heading]:
            fix = "Write the options into the question, as A) ... B) ..., and remove the column."
            raise ValueError(f"the model would not be shown the column {heading!r}. {fix}")
        else:
            extra_columns[heading] = row[heading]
    if "#" in (heading := headings.get("question", "")):
        raise ValueError(f"the column {heading!r} holds numbers. Name the text column 'question'.")
    for heading in extra_columns:
        if (suggestion := suggest_field(heading)) and suggestion not in values:
            fix = f"Call it {suggestion!r}, or something less like that."
            raise ValueError(f"the column {shorten_text(heading, 40)!r} looks misspelt. {fix}")
    return values, extra_columns


def _validate_case(case: Case, checked_tools: set[str]) -> None:
    if not case.question.strip():
        raise ValueError("the question is missing. Add it, or remove the row.")
    if len(case.question) > MAX_QUESTION_CHARACTERS:
        raise ValueError(f"the question is over {MAX_QUESTION_CHARACTERS:,} characters.")
    if case.expected_calls and not case.rules:
        validate_expected_calls(case.expected_calls)
    if case.tools and (key := json.dumps(case.tools)) not in checked_tools:
        checked_tools.add(key)
        _validate_tools(case)


def _validate_tools(case: Case) -> None:
    names = set()
    for schema in case.tools or ():
        function = schema.get("function", schema) if isinstance(schema, dict) else None
        if not isinstance(function, dict) or not isinstance(function.get("parameters", {}), dict):
            raise ValueError("tools must be a list of OpenAI function schemas.")
        name = function.get("name")
        if not (isinstance(name, str) and re.fullmatch(r"[\w-]{1,64}", name, re.ASCII)):
            raise ValueError(f"{name!r} cannot name a tool. Use up to 64 letters, digits, _ or -.")
        if name in names:
            raise ValueError(f"two tools are called {name}. Rename one.")
        if not isinstance(function.get("description") or "", str):
            raise ValueError(f"the description of tool {name} must be a string.")
        names.add(name)
    for tool in case.build_tools():
        try:
            tool.validator  # noqa: B018 (Building it checks the schema.)
        except ReactAgentError as error:
            raise ValueError(f"in the tool {tool.name}: {error}") from None


def _parse_json_list(name: str, value: Any) -> list[Any] | None:
    """Parse a list, which in a table is a cell of JSON or, from pandas, a Python literal."""
    if isinstance(value, str):
        if not (cell := value.strip().strip("\u200b\ufeff")):
            return None
        try:
            value = json.loads(cell, strict=False)
        except ValueError as error:
            try:
                value = ast.literal_eval(parse_expression(cell))
            except SyntaxError, ValueError, TypeError:
                raise ValueError(f"{name} is not valid JSON ({error}). Fix the cell.") from None
    if value is None:
        return None
    if not isinstance(value, list | dict):
        raise ValueError(f"{name} must be a list, got {shorten_text(repr(value), 40)}.")
    return list(_convert_decimals([value] if isinstance(value, dict) else value))


def _convert_decimals(value: Any) -> Any:
    """Convert `value` to plain JSON types. Only answers keep their digits as a Decimal."""
    try:
        return json.loads(json.dumps(value, default=float))
    except TypeError:
        raise ValueError(f"{shorten_text(str(value), 40)} is not JSON. Fix it.") from None


def _parse_answers(value: Any, is_plural: bool) -> list[Any]:
    """A cell may hold a list. Under a singular heading, `[0, 1]` is one answer, an interval."""
    pattern = r"\[.*\]" if is_plural else r"""\[\s*['"].*['"],?\s*\]"""
    if isinstance(value, str) and re.fullmatch(pattern, value.strip(), re.DOTALL):
        return _parse_aliases(value)
    return value if isinstance(value, list) else [value]


def _parse_aliases(value: Any) -> list[Any]:
    from react_agent.protocols.tool_calls.literals import read_value

    if not isinstance(value, str):
        return value if isinstance(value, list) else [value]
    if not re.fullmatch(r"\[.*\]", cell := value.strip(), re.DOTALL):
        return re.split("[|;]", cell)
    try:
        return list(read_value(cell))
    except ValueError:
        raise ValueError(
            f'{shorten_text(cell, 40)} is not a valid list. Write ["a", "b"].'
        ) from None


def _clean_text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise ValueError(f"{shorten_text(str(value), 40)} should be text or a number.")
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = "" if value is None else replace_surrogates(str(value))
    return text.replace("\r\n", "\n").translate(_INVISIBLE).strip()


def _normalize_number(answer: str) -> str:
    """Rewrite an unambiguous number without grouping marks. Return other text unchanged."""
    if _GROUPED_DIGITS.fullmatch(answer):
        return re.sub(r"[^-\d.]", "", answer.replace(",", "."))
    if _DECIMAL_COMMA_NUMBER.fullmatch(answer) and not THOUSANDS_OR_DECIMALS.fullmatch(answer):
        return answer.replace(".", "").replace(",", ".")
    return answer
