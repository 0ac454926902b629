"""Trees as the body of a REST request to a padded signature."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from keras_slstm.datasets.tensors import checked_trees
from keras_slstm.trees import Tree


def request_body(
    trees: Iterable[Tree] | Mapping[str, Iterable[Tree]],
    features: Mapping[str, Any] | None = None,
    tokens: bool = True,
    signature_name: str = "padded",
    pieces: Any = None,
) -> str:
    """The JSON that asks TensorFlow Serving to predict for `trees`.

    Args:
        trees: A list of trees, or for pairs a dict of lists, as for `tree_dataset`.
        features: Further inputs by name, each with an array `[nodes, ...]` for every tree. For
            pairs, such a dict under each key of `trees` that has any.
        tokens: Whether the model has a `"tokens"` input.
        signature_name: The signature to ask.
        pieces: The `PretrainedEncoder` of a model that has one.

    Returns:
        The body of a request to the REST API.

    Examples:
        >>> body = ks.request_body([ks.Tree.from_parents([-1, 0], ["a", "b"])])
        >>> json.loads(body)["inputs"]["children"]
        [[[1], [-1]]]
    """
    features = features or {}
    if isinstance(trees, Mapping):
        inputs = {
            f"{side}_{name}": column
            for side, group in trees.items()
            for name, column in _columns(group, features.get(side, {}), tokens, pieces).items()
        }
    else:
        inputs = _columns(trees, features, tokens, pieces)
    return json.dumps({"signature_name": signature_name, "inputs": inputs})


def _columns(
    trees: Iterable[Tree], features: Mapping[str, Any], tokens: bool, pieces: Any
) -> dict[str, list]:
    batch = list(checked_trees(trees))
    if not batch:
        raise ValueError("A request needs at least one tree.")
    sizes = [len(tree) for tree in batch]
    # JSON cannot carry the shape of an empty axis, so there is always one slot.
    slots = max(1, *(len(row) for tree in batch for row in tree.children))

    def padded(values: list, width: int, blank: Any) -> list:
        return values + [blank] * (width - len(values))

    def column(per_tree: Iterable[list], blank: Any) -> list:
        return [padded(values, max(sizes), blank) for values in per_tree]

    children = ([padded(list(row), slots, -1) for row in tree.children] for tree in batch)
    columns = {
        "children": column(children, [-1] * slots),
        "num_nodes": sizes,
        "num_slots": [slots] * len(batch),
    }
    if tokens:
        columns["tokens"] = column((list(tree.tokens) for tree in batch), "")
    if pieces is not None:
        rows = [row.tolist() for row in pieces.pieces_of(batch)]
        columns["pieces_length"] = lengths = list(map(len, rows))
        columns["pieces"] = [padded(row, max(lengths), [0, 0]) for row in rows]
    for name, per_tree in features.items():
        arrays = [np.asarray(values) for values in per_tree]
        if (lengths := [len(array) for array in arrays]) != sizes:
            raise ValueError(f"Feature '{name}' has {lengths} rows for trees of {sizes} nodes.")
        columns[name] = column(
            (a.tolist() for a in arrays), np.zeros_like(arrays[0][:1])[0].tolist()
        )
    return columns
