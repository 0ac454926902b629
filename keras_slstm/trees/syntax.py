"""Python code as nested objects."""

import ast
import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple


class Part(NamedTuple):
    """A node, and the field of its parent that holds it."""

    node: ast.AST
    field: str | None = None


def top_part(source: Any) -> Part:
    if isinstance(source, ast.AST):
        return Part(source)
    if not isinstance(source, str):
        raise TypeError(f"Expected Python code or an `ast` node. Received: {type(source).__name__}")
    # The source of a method is indented.
    return Part(ast.parse(textwrap.dedent(source.removeprefix("\ufeff").replace("\r\n", "\n"))))


def parts_below(part: Part) -> Iterator[Part]:
    for field, value in ast.iter_fields(part.node):
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, ast.AST):
                yield Part(item, field)
