"""A tree as Penn-style brackets that read back to the same shape."""

import re
from typing import TYPE_CHECKING

from keras_slstm.trees.bracket_parser import SPACE
from keras_slstm.trees.structure import EMPTY_SLOT, present

if TYPE_CHECKING:
    from keras_slstm.trees.tree import Tree

_BREAKS_WORD = re.compile(f"[(){SPACE}]")
_BREAKS_LABEL = re.compile(r"[()\s]|\A\Z")
_ESCAPES = str.maketrans({"(": "-LRB-", ")": "-RRB-"} | dict.fromkeys(SPACE, "\N{NO-BREAK SPACE}"))


def write(tree: Tree, missing_label: str | None, escape: bool) -> str:
    parts = []
    # Text to copy, or a node and whether it would be understood as a bare word.
    pending: list[str | tuple[int, bool]] = [(tree.root, False)]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            parts.append(item)
            continue
        node, may_be_bare = item
        word, label = _word_and_label(tree, node, missing_label, escape)
        children = present(tree.children[node])
        if children:
            _check_inner_node(tree, node, len(children))
            parts.append(f"({label}")
            pending.append(")")
            for position in reversed(range(len(children))):
                after_label = bool(label) or position > 0
                pending += (children[position], len(children) > 1 and after_label), " "
        elif label:
            parts.append(f"({label} {word})" if word else f"({label})")
        elif may_be_bare and word.strip():
            parts.append(word)
        else:
            raise ValueError(
                f"node {node} ({word!r}) has no label, and its place in brackets needs one: "
                'pass a label to write, such as missing_label="_"'
            )
    text = "".join(parts)
    # Readers drop one unlabelled bracket around an only child, so such a root gets a spare.
    needs_spare = parts[0] == "(" and len(present(tree.children[tree.root])) == 1
    return f"( {text})" if needs_spare else text


def _word_and_label(
    tree: Tree, node: int, missing_label: str | None, escape: bool
) -> tuple[str, str]:
    word = tree.tokens[node].translate(_ESCAPES) if escape else tree.tokens[node]
    if _BREAKS_WORD.search(word):
        raise ValueError(
            f"node {node} has the word {word!r}, whose bracket or space would change the tree's "
            "shape: pass escape=True"
        )
    label = missing_label if tree.labels[node] is None else str(tree.labels[node])
    if label is None:
        return word, ""
    if _BREAKS_LABEL.search(written := label.translate(_ESCAPES) if escape else label):
        raise ValueError(
            f"node {node} has the label {label!r}, which would change the tree's shape: a label "
            "cannot be empty or hold a space, and holds brackets only with escape=True"
        )
    return word, written


def _check_inner_node(tree: Tree, node: int, child_count: int) -> None:
    if tree.tokens[node]:
        raise ValueError(
            f"node {node} has both children and the word {tree.tokens[node]!r}, but brackets "
            "hold words on leaves only"
        )
    if EMPTY_SLOT in tree.children[node][:child_count]:
        raise ValueError(
            f"node {node} has an empty slot before a child, which brackets cannot show"
        )
