"""The functions in a folder of Python code, each with its own name hidden."""

import ast
import re
import zlib
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

import keras_slstm as ks

WORDS_OF_A_NAME, MOST_NODES = 3, 128
_LEFT_OUT = {"test", "tests", "idle_test", "site-packages"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


class Function(NamedTuple):
    tree: ks.Tree
    #: `[nodes, WORDS_OF_A_NAME]`: the first words of each node's identifier, or "".
    words: np.ndarray
    first_word: str


def read_functions(folder: str, classes: int) -> dict[str, list[Function]]:
    """Those with the commonest first words. A module or package lies within one split."""
    splits: dict[str, list[Function]] = {"train": [], "dev": [], "test": []}
    for path in sorted(Path(folder).rglob("*.py")):
        parts = path.relative_to(folder).parts
        if _LEFT_OUT.isdisjoint(parts):
            split = {0: "dev", 1: "test"}.get(zlib.crc32(parts[0].encode()) % 6, "train")
            splits[split] += _functions_in(path)
    # Copied code would be on both sides of a split.
    seen: set[tuple] = set()
    for name, functions in splits.items():
        distinct = {(x.tree, *x.words.flat): x for x in functions}
        splits[name] = [function for key, function in distinct.items() if key not in seen]
        seen |= distinct.keys()
    common = dict(Counter(x.first_word for x in splits["train"]).most_common(classes))
    splits = {name: [x for x in own if x.first_word in common] for name, own in splits.items()}
    if not all(splits.values()) or len(common) < 2:
        raise ValueError(f"{folder} holds too few modules and functions to split three ways.")
    return splits


def _functions_in(path: Path) -> list[Function]:
    try:
        module = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError) as error:
        print(f"warning: {path} is left out: {error}")
        return []
    found = []
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and _words(node.name):
            tree, nodes = ks.Tree.from_ast(node, return_nodes=True)
            if len(tree) <= MOST_NODES:
                names = (_identifier(part, hidden=node.name) for part in nodes)
                words = [
                    (_words(name) + [""] * WORDS_OF_A_NAME)[:WORDS_OF_A_NAME] for name in names
                ]
                found.append(Function(tree, np.array(words, object), _words(node.name)[0]))
    return found


def _identifier(node: ast.AST, hidden: str) -> str:
    names = (getattr(node, field, None) for field in ("id", "attr", "arg", "name"))
    return next((name for name in names if isinstance(name, str) and name != hidden), "")


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def flattened(function: Function) -> Function:
    """Each node comes before those below it, as in the source, and is the next one's only child."""
    tree, parents, order = function.tree, [-1] * len(function.tree), []
    pending = [tree.root]
    while pending:
        order.append(pending.pop())
        pending += reversed(tree.children[order[-1]])
    for node, following in pairwise(order):
        parents[node] = following
    return function._replace(tree=ks.Tree.from_parents(parents, tree.tokens, None, tree.relations))
