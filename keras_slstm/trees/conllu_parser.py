"""CoNLL-U, CoNLL-X and CoNLL-2009 to trees, with one node a word."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from keras_slstm.trees.conll_columns import Columns, columns_of
from keras_slstm.trees.structure import (
    MAX_NODES,
    TOO_LARGE,
    StructureError,
    children_from_parents,
    find_root,
)
from keras_slstm.trees.tree import Tree, trusted_tree

_COLUMNS_COMMENT = "# global.columns ="
_COLUMNS_HINT = (
    "; if the heads are in another column, name the columns in a first line such as "
    f"'{_COLUMNS_COMMENT} ID FORM UPOS HEAD'"
)


def parse(
    lines: Iterable[str], name: str, label_column: str | None, join_roots: bool
) -> Iterator[Tree]:
    from conllu.exceptions import ParseException

    label_column = label_column and label_column.lower()
    columns = None
    words: list[tuple[int, Any]] = []
    for number, line in enumerate(lines, start=1):
        line = line.strip()
        if line.startswith(_COLUMNS_COMMENT):
            columns = Columns(line.removeprefix(_COLUMNS_COMMENT).lower().split())
        elif not line and words:
            yield _tree(words, name, label_column, join_roots)
            words = []
        elif line and not line.startswith("#"):
            try:
                columns = columns or columns_of(line)
                word = columns.read(line)
                # Multiword ranges and empty nodes have a tuple for an ID.
                if not isinstance(word.get("id"), tuple):
                    _check_word(word, len(words) + 1, label_column)
                    words.append((number, word))
            except (ParseException, ValueError) as cause:
                hint = _COLUMNS_HINT if not words and re.search(r"\bhead\b", str(cause)) else ""
                raise ValueError(f"{name}, line {number}: {str(cause).rstrip('.')}{hint}") from None
    if words:
        yield _tree(words, name, label_column, join_roots)


def _check_word(word: Any, position: int, label_column: str | None) -> None:
    if position > MAX_NODES:
        raise ValueError(TOO_LARGE)
    for column in ("id", "form", "head", label_column):
        if column is not None and column not in word:
            raise ValueError(f"there is no column {column!r}, only {', '.join(word)}")
    if word["id"] != position:
        hint = "; a blank line must end each sentence" if word["id"] == 1 else ""
        raise ValueError(f"expected word {position}, but the ID is {word['id']}{hint}")
    if not word["form"]:
        raise ValueError(f"word {position} is empty")
    if word["head"] is None:
        raise ValueError(f"word {position} has no head, so the sentence is not parsed")


def _tree(
    words: list[tuple[int, Any]], name: str, label_column: str | None, join_roots: bool
) -> Tree:
    tokens = [word["form"] for _, word in words]
    labels = [word.get(label_column) for _, word in words]
    relations = [word.get("deprel") for _, word in words]
    parents = [word["head"] - 1 for _, word in words]
    roots = [node for node, parent in enumerate(parents) if parent == -1]
    try:
        for node, (_, word) in enumerate(words):
            if not 0 <= word["head"] <= len(words):
                raise StructureError(
                    f"head {word['head']} is out of range for a sentence of {len(words)} words",
                    node,
                )
        children = children_from_parents(parents)
        if len(roots) > 1:
            if not join_roots:
                raise StructureError(
                    f"the sentence has several roots: word {roots[0] + 1} and word {roots[1] + 1} "
                    "have head 0, as CoNLL-X allows; pass join_roots=True to put them under an "
                    "added node",
                    roots[1],
                )
            tokens.append("")
            labels.append(None)
            relations.append(None)
            children.append(roots)
        root = find_root(children, "word", first=1)
    except StructureError as cause:
        raise ValueError(f"{name}, line {words[cause.node][0]}: {cause}") from None
    return trusted_tree(
        tokens,
        map(tuple, children),
        [None if label in ("_", "") else label for label in labels],
        root,
        [None if relation in ("_", "") else relation for relation in relations],
    )
