"""The tensor format of a batch of trees."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from keras_slstm._engine.sizes import rounded_up, width_for
from keras_slstm.datasets.batches import as_tensors
from keras_slstm.datasets.further_inputs import PIECES, Encoding, add_features
from keras_slstm.datasets.ragged import Ragged
from keras_slstm.trees import Tree


def tree_tensors(
    trees: Iterable[Tree],
    vocabulary: Iterable[str] | None = None,
    padded: bool = False,
    features: Mapping[str, Any] | None = None,
    relations: Iterable[str] | None = None,
    pieces: Any = None,
) -> dict[str, Any]:
    """Turns trees into one batch of model input.

    Args:
        trees: A list of trees.
        vocabulary, padded, features, relations, pieces: As for `tree_dataset`.

    Returns:
        `"tokens"`, ragged strings `[batch, (nodes)]`, and `"children"`, ragged int32
        `[batch, (nodes), (k)]`, with each tree's nodes in its own order.

    Examples:
        >>> tree = ks.Tree.from_brackets("(0 (1 not) (1 good))")
        >>> x = ks.tree_tensors([tree], vocabulary=["good"], padded=True)
        >>> np.asarray(x["tokens"])[0, :3].tolist()
        [1, 2, 0]
    """
    batch, encoding = list(checked_trees(trees)), Encoding(vocabulary, relations, pieces)
    inputs = ragged_inputs(batch) | encoding.further_inputs(batch)
    add_features(inputs, features or {})
    if encoding.words is not None:
        inputs["tokens"] = inputs["tokens"].with_values(encoding.words.ids(inputs["tokens"].values))
    width = node_room(inputs["tokens"])
    return as_tensors(padded_inputs(inputs, width, pieces is not None) if padded else inputs)


def ragged_inputs(trees: Sequence[Tree]) -> dict[str, Ragged]:
    tokens = Ragged.from_lists([tree.tokens for tree in trees], object)
    children = Ragged.from_lengths(*flat_children(trees))
    return {"tokens": tokens, "children": tokens.with_values(children)}


def node_room(per_node: Ragged) -> int:
    """The width of a padded batch, which is one of a few."""
    return rounded_up(per_node.longest(), 2, smallest=8)


def padded_inputs(inputs: dict[str, Ragged], width: int, has_pieces: bool) -> dict[str, np.ndarray]:
    def dense(name: str, rows: Ragged) -> np.ndarray:
        if name == "children":
            return rows.padded(-1, width, rounded_up(rows.values.longest(), 1, smallest=2))
        if name == PIECES and has_pieces:
            return rows.padded(0, width_for(rows.longest()))
        return rows.padded("" if rows.values.dtype.kind in "OSU" else 0, width)

    return {name: dense(name, rows) for name, rows in inputs.items()}


def checked_trees(trees: Iterable[Tree]) -> Iterator[Tree]:
    if isinstance(trees, Tree):
        raise TypeError("Expected a list of trees, but received one tree: pass `[tree]`.")
    if isinstance(trees, str | os.PathLike):
        raise TypeError(
            f"Expected a list of trees, but received {trees!r}: read a file with `read_trees`."
        )
    for index, tree in enumerate(trees):
        if not isinstance(tree, Tree):
            raise TypeError(
                f"Expected trees, but item {index} is a {type(tree).__name__}: convert it with "
                "`Tree.from_brackets`, `Tree.from_nltk` or `Tree.from_object`."
            )
        yield tree


def flat_children(trees: Sequence[Tree]) -> tuple[np.ndarray, np.ndarray]:
    """All child indices end to end, and how many each node has."""
    rows = list(chain.from_iterable(tree.children for tree in trees))
    return np.fromiter(chain.from_iterable(rows), np.int32), np.fromiter(map(len, rows), np.int32)
