"""Targets and sample weights that users give beside the trees."""

from collections.abc import Iterable, Mapping
from typing import Any

import keras
import numpy as np

from keras_slstm.datasets.corpus import Corpus
from keras_slstm.datasets.further_inputs import node_values
from keras_slstm.datasets.ragged import Ragged

Corpora = Corpus | Mapping[str, Corpus]


def checked_node_targets(targets: Iterable[Any], corpora: Corpora) -> Ragged:
    rows = _per_node("`node_targets`", targets, corpora)
    _refuse(np.isinf(rows.values), rows, "a target is infinite, or too large for float32")
    if np.isnan(rows.values).all():
        raise ValueError("all `node_targets` are NaN")
    return rows


def checked_weights(weights: Iterable[Any], labels: Any, corpora: Corpora) -> Any:
    """One array for all the labels, or for weights of nodes, a nest like `labels`."""
    items, size = list(weights), keras.tree.flatten(corpora)[0].size
    if len(items) != size:
        raise ValueError(f"there are {len(items)} sample weights for {size} trees")
    is_per_tree = not np.ndim(items[0])
    if is_per_tree:
        rows = Ragged(_floats("`sample_weight`", items), np.arange(size + 1))
    else:
        rows = _per_node("`sample_weight`", items, corpora)
    if rows.values.ndim != 1:
        raise ValueError("`sample_weight` needs one number for each tree, or for each node")
    _refuse(~np.isfinite(rows.values), rows, "a sample weight is not finite")
    if is_per_tree:
        return rows.values
    if not any(isinstance(part, Ragged) for part in keras.tree.flatten(labels)):
        raise ValueError("there is a sample weight for each node, but a label only for each tree")
    # A root has its node's weight.
    of_roots = rows.values[keras.tree.flatten(corpora)[0].roots]
    return keras.tree.map_structure(lambda x: rows if isinstance(x, Ragged) else of_roots, labels)


def _per_node(name: str, rows: Iterable[Any], corpora: Corpora) -> Ragged:
    if isinstance(corpora, Mapping):
        raise ValueError(f"{name} cannot hold a value for each node of pairs of trees")
    tokens = corpora.inputs["tokens"]
    arrays = (_floats(name, row) for row in rows)
    return tokens.with_values(node_values(name, arrays, tokens.row_lengths()))


def _floats(name: str, values: Any) -> np.ndarray:
    try:
        return np.asarray(values, "float32")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None


def _refuse(faults: np.ndarray, rows: Ragged, cause: str) -> None:
    for place, *_ in np.argwhere(faults):
        raise ValueError(f"in tree {np.searchsorted(rows.row_splits, place, 'right') - 1}, {cause}")
