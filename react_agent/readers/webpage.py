"""Convert HTML to compact Markdown.

html-to-markdown does the conversion. What it would lose is first rewritten in the DOM.
"""

import re
from contextlib import suppress

from html_to_markdown import ConversionOptions, PreprocessingOptions, convert
from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from react_agent.readers.document import Document
from react_agent.readers.notation import (
    MAX_REPEATED_LENGTH,
    TextStyle,
    apply_style,
    describe_pictures,
    format_formula,
    format_list_number,
    join_fractions,
)
from react_agent.readers.tables import read_rows
from react_agent.readers.tables.columns import is_number
from react_agent.utils.text import shorten_text

_OPTIONS = ConversionOptions(
    compact_tables=True,
    extract_metadata=False,
    preprocessing=PreprocessingOptions(enabled=False),  # it would drop forms and navigation
    strip_tags=["a", "b", "strong", "i", "em", "code"],
)
_CSS_COMMENT_OR_AT_RULE = re.compile(
    r"/\*.*?(?:\*/|\Z)|@[^{;]*+(?:;|\{(?:[^{}]++|\{[^{}]*+\})*+\}|)", re.DOTALL
)
_CSS_DECLARATION = re.compile(
    r"(?<![\w-])(display|visibility|opacity|font-size|text-decoration|vertical-align|list-style)"
    r"(?:-line|-type)?\s*:\s*([^;!]*)"
)
_ZERO = re.compile(r"[0.]+(?:[a-z]+|%)?")
_STYLES: dict[str, TextStyle] = {  # by tag or CSS value
    **dict.fromkeys(["sup", "super"], "superscript"),
    **dict.fromkeys(["del", "s", "strike", "line-through"], "strikethrough"),
    "sub": "subscript",
}
_LIST_TYPES = {"lower-alpha": "a", "upper-alpha": "A", "lower-roman": "i", "upper-roman": "I"}
_LIST_TYPES |= {"lower-latin": "a", "upper-latin": "A"}
_FORMULA_TAGS = ("mfrac", "msup", "msub", "msubsup", "munderover", "mroot", "msqrt")
_PICTURE_TAGS = ("img", "canvas", "video", "audio", "iframe", "embed", "object")
_UNRENDERED_TAGS = ["script", "style", "template", "noscript", "datalist"]
_UNRENDERED_TAGS += ["annotation", "annotation-xml"]
_MAX_COLUMNS = 100  # in which a cell can span rows
_SOURCE_LINE_BREAK = re.compile(r"(<pre\b.*?</pre>)|\n", re.DOTALL)
# Markdown syntax that only costs tokens: escapes, delimiter rows, blank lines. Code is verbatim.
_MARKDOWN_OVERHEAD = re.compile(
    r"(^(`{3,}).*?^\2$)|\\([!-/:-@\[-`{}~])|^\|(?: --- \|)+\n|^\n|^ (?=\S)|  $",
    re.DOTALL | re.MULTILINE,
)

type _Declarations = dict[str, str]


def read_html(name: str, html: str | bytes, is_spreadsheet: bool = False) -> Document:
    """If `html` is bytes, it is decoded with the encoding that it declares.

    If it `is_spreadsheet`, as a bank's .xls export may be, its rows also become SQL tables.
    """
    tree = LexborHTMLParser(html, encoding=True)
    styles = _compute_styles(tree)
    tree.strip_tags(_UNRENDERED_TAGS)
    title, body = tree.css_first("head > title"), tree.body
    if body is None:  # a frameset
        return Document(name, "")
    for node in reversed(body.css("*")):
        if _is_hidden(node, declarations := styles.get(node.mem_id, {})):
            if node.tag in ("td", "th") and declarations.get("visibility") == "hidden":
                node.insert_before(tree.create_node("td"))  # it still occupies its column
            node.decompose(recursive=False)
    picture_count = len(body.css(",".join(_PICTURE_TAGS)))
    for node in reversed(body.css("*")):  # children before their parent
        _rewrite_element(node, styles.get(node.mem_id, {}))
    for section in reversed(body.css("thead, tbody, tfoot")):
        _expand_spans(section, repeat_numbers=not is_spreadsheet)
    html = _SOURCE_LINE_BREAK.sub(lambda match: match[1] or " ", body.html or "")
    markdown = convert(html, _OPTIONS).content or ""
    text = _MARKDOWN_OVERHEAD.sub(lambda match: match[1] or match[3] or "", markdown).strip()
    text = join_fractions(text)
    if text and title and (heading := title.text().strip()) not in text[:200]:
        text = f"{heading}\n{text}"
    tables = read_rows(name, text) if is_spreadsheet else ()
    return Document(name, text, describe_pictures(picture_count), tables=tables)


def _compute_styles(tree: LexborHTMLParser) -> dict[int, _Declarations]:
    """Return the relevant CSS declarations by node id. Conditional rules are ignored."""
    sheets = tree.css("style:not([media]), style[media*=screen], style[media=all]")
    css = "".join(sheet.text() for sheet in sheets).replace("<!--", "").replace("-->", "")
    rules = [rule.partition("{") for rule in _CSS_COMMENT_OR_AT_RULE.sub("", css).split("}")]
    styles: dict[int, _Declarations] = {}
    for selector, _, block in sorted(rules, key=lambda rule: _estimate_specificity(rule[0])):
        if declarations := _parse_declarations(block):
            with suppress(SelectolaxError):  # browsers also skip an invalid selector
                for node in tree.css(selector.strip()):
                    styles.setdefault(node.mem_id, {}).update(declarations)
    for node in tree.css("[style]"):
        styles.setdefault(node.mem_id, {}).update(_parse_declarations(node.attrs["style"] or ""))
        del node.attrs["style"]
    return styles


def _estimate_specificity(selectors: str) -> tuple[int, int]:
    return min((part.count("#"), part.count(".")) for part in selectors.split(","))


def _parse_declarations(block: str) -> _Declarations:
    return {key: value.strip() for key, value in _CSS_DECLARATION.findall(block.lower())}


def _is_hidden(node: LexborNode, declarations: _Declarations) -> bool:
    return bool(
        "hidden" in node.attributes
        or (node.tag == "dialog" and "open" not in node.attributes)
        or declarations.get("display") == "none"
        or declarations.get("visibility") in ("hidden", "collapse")
        or _ZERO.fullmatch(declarations.get("opacity", ""))
        # Layouts set it on a container, and a real size on the children.
        or (_ZERO.fullmatch(declarations.get("font-size", "")) and not any(node.iter()))
    )


def _rewrite_element(node: LexborNode, declarations: _Declarations) -> None:
    tag, attributes = node.tag or "", node.attributes
    for keyword in [tag, *" ".join(declarations.values()).split()]:
        if style := _STYLES.get(keyword):
            _apply_style(node, style)
            break
    if (display := declarations.get("display", "inline")) not in ("inline", "inline-block"):
        # Figures in adjacent boxes must not join into one.
        for box in [node, *(node.iter() if display.endswith(("flex", "grid")) else ())]:
            box.insert_before(" ")
            box.insert_after(" ")
    if tag in _STYLES or tag == "a":  # a table of links would be converted as a list
        node.unwrap()
    elif tag in _FORMULA_TAGS:
        node.replace_with(format_formula(tag, _get_operands(node)))
    elif tag in _PICTURE_TAGS:
        node.replace_with(f" [image: {alt}] " if (alt := attributes.get("alt")) else " ")
    elif tag in ("svg", "math"):
        node.replace_with(node.text(separator=" " * (tag == "svg")))
    elif tag == "input" and attributes.get("type") in ("checkbox", "radio"):
        node.replace_with(" [x] " if "checked" in attributes else " [ ] ")
    elif tag == "input" and attributes.get("type") not in ("hidden", "password"):
        node.replace_with(f" {attributes.get('value') or ''} ")
    elif tag == "select" and (selected := node.css("option[selected]")):
        node.replace_with(f" {', '.join(option.text() for option in selected)} ")
    elif tag in ("mtable", "mtr", "mfenced"):
        node.replace_with(f"({', '.join(_get_operands(node))})")
    elif tag == "table" and _is_beside_other_cells(node):  # Markdown has no nested tables
        rows = ("; ".join(cell.text().strip() for cell in row.iter()) for row in node.css("tr"))
        node.replace_with("".join(f" [{row}] " for row in rows))
    elif tag == "table" and "border" in attributes:
        del node.attrs["border"]  # with border=0 and a colspan, it would be converted as a list
    elif tag == "ol":
        _number_items(node, _LIST_TYPES.get(declarations.get("list-style", "")))


def _get_operands(node: LexborNode) -> list[str]:
    """Return the text of each child. A nested formula is already a text node."""
    children = node.iter(include_text=True)
    return [child.text() for child in children if child.is_element_node or child.text().strip()]


def _is_beside_other_cells(node: LexborNode) -> bool:
    cell = node.parent
    return bool(cell and cell.tag == "td" and cell.parent and len(list(cell.parent.iter())) > 1)


def _apply_style(node: LexborNode, style: TextStyle) -> None:
    if style != "strikethrough" and node.tag not in _STYLES and node.css_first("td, div, p"):
        return  # vertical-align on a container is layout
    if style != "strikethrough":
        node.insert_child(marked := apply_style(node.text(), style))
        for child in list(node.iter(include_text=True))[: -1 if marked else None]:
            child.decompose(recursive=False)
        return
    for child in list(node.traverse(include_text=True)):  # it may span cells or paragraphs
        if child.is_text_node and "~~" not in (text := child.text_content or ""):
            child.replace_with(apply_style(text, style))


def _expand_spans(section: LexborNode, repeat_numbers: bool) -> None:
    """Give each row its own cells. One that spans rows is repeated, so that each row is whole."""
    if not section.css_first("[rowspan]"):
        return
    empty = section.parser.create_node("td")
    spans: dict[int, tuple[int, LexborNode]] = {}  # by column: the end row's index, and the cell
    rows = [row for row in section.iter() if row.tag == "tr"]
    for index, row in enumerate(rows):
        spans = {column: span for column, span in spans.items() if span[0] > index}
        cells = [cell for cell in row.iter() if cell.tag in ("td", "th")][::-1]
        column = 0
        while cells or column <= max(spans, default=-1):
            if column in spans or not cells:
                row.insert_child(spans.get(column, (0, empty))[1])  # appends a copy
            else:
                cell = cells.pop()
                end = index + (_get_integer(cell, "rowspan", 1) or len(rows))
                stop = min(column + _get_integer(cell, "colspan", 1), _MAX_COLUMNS)
                for attribute in {"rowspan", "colspan"}.intersection(cell.attributes):
                    del cell.attrs[attribute]
                row.insert_child(cell)
                cell.decompose(recursive=False)
                spans |= dict.fromkeys(range(column, stop), (end, empty))
                if len(text := cell.text().strip()) > MAX_REPEATED_LENGTH:
                    cell = section.parser.create_node("td")
                    cell.insert_child(shorten_text(text, MAX_REPEATED_LENGTH))
                if column < stop and (repeat_numbers or not is_number(text)):
                    spans[column] = end, cell
            column += 1


def _number_items(node: LexborNode, list_type: str | None) -> None:
    """Write each label as text: Markdown has only consecutive decimal ones, and none in cells."""
    items = [child for child in node.iter() if child.tag == "li"]
    step = -1 if "reversed" in node.attributes else 1
    number = _get_integer(node, "start", len(items) if step < 0 else 1)
    for item in items:
        number = _get_integer(item, "value", number)
        label = format_list_number(number, list_type or node.attributes.get("type") or "1")
        texts = (child for child in item.traverse(include_text=True) if child.is_text_node)
        if first := next((text for text in texts if (text.text_content or "").strip()), None):
            first.insert_before(f"{label}. ")
        item.insert_before(node.parser.create_node("p"))
        item.insert_after(node.parser.create_node("p"))
        item.unwrap()
        number += step
    node.unwrap()


def _get_integer(node: LexborNode, attribute: str, default: int) -> int:
    value = node.attributes.get(attribute) or ""
    return int(value) if re.fullmatch(r"-?[0-9]{1,9}", value) else default
