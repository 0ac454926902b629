"""What a batch may hold beside tokens and children: relations, word pieces and features."""

from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import chain
from typing import Any

import numpy as np

from keras_slstm.datasets.ragged import Ragged
from keras_slstm.text.vocabulary import Vocabulary
from keras_slstm.trees import Tree

RELATIONS, PIECES = "relations", "pieces"


class Encoding:
    """The arguments of `tree_dataset` that turn strings into ids."""

    def __init__(self, vocabulary: Iterable[str] | None, relations: Any, pieces: Any):
        if pieces is not None and not hasattr(pieces, "pieces_of"):
            raise TypeError(f"`pieces` must be a PretrainedEncoder. Received: {pieces!r:.80}")
        if isinstance(relations, Set):
            relations = set(relations) - {None}
        self.words = None if vocabulary is None else Vocabulary.as_listed(vocabulary)
        self._relations = None if relations is None else Vocabulary.as_listed(relations, RELATIONS)
        self._encoder = pieces
        #: The names of the inputs that `further_inputs` gives.
        self.inputs = [RELATIONS] * (relations is not None) + [PIECES] * (pieces is not None)

    def further_inputs(self, trees: Sequence[Tree], first: int = 0) -> dict[str, Ragged]:
        """Errors count the trees from `first`."""
        inputs = {}
        if self._relations is not None:
            names = chain.from_iterable(tree.relations for tree in trees)
            ids = self._relations.ids(name or "" for name in names)
            inputs[RELATIONS] = Ragged.from_lengths(ids, list(map(len, trees)))
        if self._encoder is not None:
            rows = self._encoder.pieces_of(trees, first)
            flat = np.concatenate([np.zeros((0, 2), "int32"), *rows])
            inputs[PIECES] = Ragged.from_lengths(flat, list(map(len, rows)))
        return inputs


def add_features(inputs: dict[str, Ragged], features: Mapping[str, Iterable[Any]]) -> None:
    if not isinstance(features, Mapping):
        raise TypeError('`features` must be a dict, such as {"features": arrays}.')
    tokens = inputs["children"]
    for name, rows in features.items():
        if name in inputs:
            raise ValueError(f"the feature name {name!r} is taken by the trees themselves")
        inputs[name] = tokens.with_values(
            node_values(f"feature {name!r}", rows, tokens.row_lengths())
        )


def node_values(name: str, rows: Iterable[Any], sizes: Any) -> np.ndarray:
    """An array for each tree, end to end. Errors call them `name`."""
    arrays = [np.asarray(row) for row in rows]
    if len(arrays) != len(sizes):
        raise ValueError(f"{name} has {len(arrays)} arrays for {len(sizes)} trees")
    for index, (array, size) in enumerate(zip(arrays, sizes, strict=True)):
        if array.shape != (expected := (int(size), *arrays[0].shape[1:])):
            raise ValueError(
                f"{name} has shape {array.shape} for tree {index}, which needs "
                f"{expected}: one row a node, inner nodes included"
            )
    values = np.concatenate(arrays)
    if values.dtype.kind == "f":
        return values.astype(np.float32, copy=False)
    if values.dtype.kind in "iu" and np.array_equal(narrow := values.astype(np.int32), values):
        return narrow
    if values.dtype.kind in "OSU":
        values = values.astype(object)
        if not all(isinstance(value, str | bytes) for value in values.flat):
            raise ValueError(f"{name} must be all numbers or all strings")
    return values
