"""Trees packed end to end, for back ends without ragged tensors. Only their total is padded.

A packed batch has `rows` rows: the nodes, tree after tree, and then fillers. Values for each node
are `[shares, rows / shares, ...]`, with a share for each device. In place of `children` there are:

- `counts`, `[trees]`: the nodes in each tree;
- `edges`, `[rows, 3]`: a node's row, one of its slots, and the index in it, or −1 for a filler.

With static shapes, at most half of the rows are leaves, and at most half are inner nodes.
"""

from typing import Any

import numpy as np

from keras_slstm._backend import backend
from keras_slstm._engine.nodes import rows_in_use
from keras_slstm._engine.sizes import divided_up, rounded_up
from keras_slstm.datasets.ragged import Ragged

_INT32 = np.iinfo(np.int32)


class Packing:
    """Packs `children`, a `Ragged` or a padded array, and then anything else about its nodes.

    Each device needs equally many trees, so single nodes may be added after the last tree.
    """

    def __init__(self, children: Any, shares: int = 1):
        if not isinstance(children, Ragged):
            children = Ragged.from_padded(children, rows_in_use(children, np))
        lists = children.values
        if not isinstance(lists, Ragged):
            lists = Ragged.from_padded(lists, np.full(len(lists), lists.shape[1]))
        self.counts, self._shares = children.row_lengths(), shares
        counts = np.concatenate([self.counts, np.ones(-len(children) % shares, int)])
        owners = np.repeat(np.arange(len(lists)), lists.row_lengths())
        slots = np.arange(len(owners)) - lists.row_splits[owners]
        targets = np.clip(lists.values, _INT32.min, _INT32.max)
        edges = np.stack([owners, slots, targets], 1)[targets != -1]

        rows = int(counts.sum())
        if backend.has_static_shapes:
            inner = int(np.count_nonzero(np.bincount(edges[:, 0])))
            half = max(inner, rows - inner)
            # In a small batch, padding costs far less than compiling one more size.
            rows = 2 * rounded_up(half, min(max(half // 128, 1), 4), smallest=16)
        self.rows = divided_up(max(rows, 2 * shares), shares) * shares
        # A batch with more edges than rows has a fault among the first of them too.
        table = np.tile(np.array([0, 0, -1], np.int32), (self.rows, 1))
        table[: len(edges)] = edges[: self.rows]
        self.children = {"counts": counts.astype(np.int32), "edges": table}

    def flat(self, values: Any, name: str, padding: Any = None) -> np.ndarray:
        """A row for each node, from a `Ragged`, or an array that is filled up with `padding`."""
        if len(values) != len(self.counts):
            raise ValueError(
                f"The inputs differ in batch size: {len(self.counts)} trees in children, and "
                f"{len(values)} in the {name}."
            )
        if isinstance(values, Ragged):
            given = values.row_lengths()
        else:
            past = np.arange(values.shape[1]) >= self.counts[:, None]
            too_long = padding is not None and (past & (values != padding)).any(axis=1)
            given = np.where(too_long, values.shape[1], np.minimum(self.counts, values.shape[1]))
        for tree in np.flatnonzero(given != self.counts):
            raise ValueError(
                f"In tree {tree}, there are {given[tree]} {name} for {self.counts[tree]} nodes."
            )
        return (values if isinstance(values, Ragged) else Ragged.from_padded(values, given)).values

    def packed(self, rows: np.ndarray, blank: Any) -> np.ndarray:
        filled = np.full((self.rows, *rows.shape[1:]), blank, rows.dtype)
        filled[: len(rows)] = rows
        return filled.reshape(self._shares, -1, *rows.shape[1:])

    def places(self) -> np.ndarray:
        """`[trees, most nodes]`: each node's row, and for padding the number of rows."""
        return Ragged.from_lengths(np.arange(self.counts.sum()), self.counts).padded(self.rows)
