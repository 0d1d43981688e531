"""A message's content: a string or, if it has images, a list of OpenAI content parts."""

from collections.abc import Sequence
from typing import Any

type Content = str | list[dict[str, Any]]


def build_content(text: str, images: Sequence[str]) -> Content:
    if not images:
        return text
    image_parts = ({"type": "image_url", "image_url": {"url": url}} for url in images)
    return [*_list_parts(text), *image_parts]


def join_contents(separator: str, contents: Sequence[Content]) -> Content:
    if len(texts := [content for content in contents if isinstance(content, str)]) == len(contents):
        return separator.join(texts)
    parts = _list_parts(contents[0])
    for content in contents[1:]:
        for part in (*_list_parts(separator), *_list_parts(content)):
            # Adjacent texts are merged, since a server may put a separator between two parts.
            if parts and parts[-1]["type"] == part["type"] == "text":
                parts[-1:] = _list_parts(parts[-1]["text"] + part["text"])
            else:
                parts.append(part)
    return parts


def _list_parts(content: Content) -> list[dict[str, Any]]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return list(content)
