"""Between the batches that layers take, and one row for each node, tree after tree."""

from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._engine.rows import (
    as_rows,
    count_rows,
    indices,
    row_lengths,
    run_ids,
    take,
    with_last,
    within,
)
from keras_slstm._typing import Tensor

_DIFFER = "In tree {}, the node counts differ from node {} on: children has {} rows, and "


def is_packed(children: Any) -> bool:
    """Whether this is the structure of a packed batch. See `datasets.packing`."""
    return isinstance(children, Mapping)


class Nodes:
    """Where a batch's nodes are. With static shapes, filler rows follow the last of them.

    Attributes:
        counts: The number of nodes in each tree.
        starts: The row at which each tree starts.
        size: The number of rows.
        most_of_a_kind, most_children: Bounds on the leaves or inner nodes, and on one's children.
        real: For each row, whether it is a node.
        trees: For each row, its tree.
        numbers: For each row, its index within that tree.
    """

    def __init__(self, children: Any, num_nodes: Tensor | None):
        self._is_packed, self._is_ragged = is_packed(children), backend.is_ragged(children)
        self._checked: tuple = None, None, None
        self.counts = _counts(children, num_nodes)
        self._room: Tensor = None if self._is_packed else row_lengths(children)
        ends = ops.cumsum(self.counts)
        self.starts, found = ends - self.counts, ops.sum(self.counts)
        if self._is_packed:
            self.size = count_rows(children["edges"])
            self.most_of_a_kind = self.most_children = self.size // 2
        elif backend.has_static_shapes:
            self.size = self.most_of_a_kind = children.shape[0] * children.shape[1]
            self.most_children = children.shape[2]
        else:
            self.size = self.most_of_a_kind = self.most_children = found
        rows = indices(self.size)
        self.real = rows < found
        # A filler row stands for the first node, so that it holds nothing unusual.
        self.trees = ops.where(self.real, run_ids(ends, self.size), 0)
        self.numbers = ops.where(self.real, rows - take(self.starts, self.trees), 0)

    def flat(self, values: Tensor, name: str = "the features") -> tuple[Tensor, Tensor]:
        """`values` with one axis for nodes, and each row's place on it, once their sizes agree."""
        if self._is_packed:
            return as_rows(values), ops.where(self.real, indices(self.size), 0)
        if not backend.is_ragged(values):
            numbers = self._agreed(values, name)
            return as_rows(values), self.trees * ops.shape(values)[1] + numbers
        # Layers pass the same splits on, and each check takes long to trace.
        splits, version = values.row_splits, backend.version(values.row_splits)
        if splits is not self._checked[0] or version != self._checked[1]:
            self._checked = (
                splits,
                version,
                take(self.starts, self.trees) + self._agreed(values, name),
            )
        return values.values, self._checked[2]

    def rows(self, values: Tensor) -> Tensor:
        return take(*self.flat(values))

    def batched(
        self, tables: list[tuple[Tensor, Tensor]], like: Tensor, are_shared: bool
    ) -> Tensor:
        """Row `places[n]` of each `(table, places)` for node `n`, side by side, laid out as `like`.

        Row 0 of a table is for padding. Unless rows `are_shared`, each other is for one node.
        """
        pick = take if are_shared else backend.take_once
        parts = [pick(table, self._laid_out(places, like)) for table, places in tables]
        values = parts[0] if len(parts) == 1 else ops.concatenate(parts, axis=-1)
        return like.with_values(values) if backend.is_ragged(like) else values

    def _laid_out(self, places: Tensor, like: Tensor) -> Tensor:
        if backend.is_ragged(like):
            return places
        shape = ops.shape(like)[:2]
        if self._is_packed:
            return ops.reshape(ops.where(self.real, places, 0), shape)
        rows = ops.where(self.mask(like), self.starts[:, None] + indices(shape[1]), self.size)
        return take(with_last(places, 0), rows)

    def mask(self, like: Tensor) -> Tensor:
        """Which places on the first two axes of a dense batch are nodes."""
        if self._is_packed:
            return ops.reshape(self.real, ops.shape(like)[:2])
        return within(self.counts, ops.shape(like)[1])

    def _agreed(self, values: Tensor, name: str) -> Tensor:
        ragged_values, ragged_children = backend.is_ragged(values), self._is_ragged
        given = _same_trees(row_lengths(values), name, self.counts)
        # Padded beside ragged, the padded input needs only to be long enough.
        expected = self.counts if ragged_values or ragged_children else self._room
        too_few_only = ragged_children and not ragged_values
        return backend.checked(
            self.numbers,
            given < expected if too_few_only else ops.not_equal(given, expected),
            _DIFFER + name + " have {}.",
            lambda tree: [tree, ops.minimum(expected, given)[tree], expected[tree], given[tree]],
        )


def _counts(children: Any, num_nodes: Tensor | None) -> Tensor:
    """The number of nodes in each tree."""
    if is_packed(children):
        counts = children["counts"]
    else:
        _require_indices("children", children, rank=3)
        if num_nodes is not None:
            counts = _stated_counts(children, num_nodes)
        else:
            counts = row_lengths(children) if backend.is_ragged(children) else rows_in_use(children)
    return backend.checked(
        counts, counts < 1, "In tree {}, node 0 is missing: the tree is empty.", lambda tree: [tree]
    )


def _stated_counts(children: Tensor, num_nodes: Tensor) -> Tensor:
    _require_indices("num_nodes", num_nodes)
    stated = _same_trees(ops.reshape(num_nodes, [-1]), "num_nodes", row_lengths(children))
    room = ops.cast(row_lengths(children), stated.dtype)
    return backend.checked(
        ops.cast(ops.minimum(ops.maximum(stated, 0), room), "int32"),
        ops.not_equal(stated, room) if backend.is_ragged(children) else stated > room,
        _DIFFER + "num_nodes is {}.",
        lambda tree: [tree, ops.minimum(room, stated)[tree], room[tree], stated[tree]],
    )


def rows_in_use(children: Tensor, xp: Any = ops) -> Tensor:
    """The rows of a padded batch up to the last one with a parent or a child, and at least one."""
    width = xp.shape(children)[1]
    if children.shape[2] == 0:
        children = xp.pad(children, [[0, 0], [0, 0], [0, 1]], constant_values=-1)
    positions = xp.arange(width, dtype="int32")[None, :, None]
    # An index out of range is reported later, against the whole width.
    last = xp.where(xp.equal(children, -1), 0, xp.maximum(children, positions))
    last = xp.minimum(xp.max(last, axis=(1, 2), initial=0), width - 1)
    return ops.cast(last + 1, "int32") if xp is ops else last + 1


def _require_indices(name: str, tensor: Tensor, rank: int | None = None) -> None:
    if (dtype := keras.backend.standardize_dtype(tensor.dtype)) not in ("int32", "int64"):
        raise TypeError(f"`{name}` must be int32 or int64. Received: {dtype}")
    if rank is not None and len(tensor.shape) != rank:
        raise ValueError(
            f"`{name}` must have the shape [batch, nodes, children of a node]. Received: "
            f"{tensor.shape}. If no node has a child, give tf.ragged.constant `ragged_rank=2`."
        )


def _same_trees(per_tree: Tensor, name: str, rows: Tensor) -> Tensor:
    sizes = [count_rows(rows), count_rows(per_tree)]
    message = "The inputs differ in batch size: {} trees in children, and {} in " + name + "."
    return backend.checked(per_tree, sizes[0] != sizes[1], message, lambda _: sizes)
