"""Dropout with one mask for each tree."""

from collections.abc import Callable

import keras
from keras import ops

from keras_slstm._engine.nodes import Nodes
from keras_slstm._engine.rows import count_rows, indices, take
from keras_slstm._typing import Tensor
from keras_slstm.cells.base import Cell


class TreeMasks:
    """A cell's input and recurrent masks for one call."""

    def __init__(self, cell: Cell, nodes: Nodes, input_dim: int, training: bool):
        def draw(rate: float, width: int) -> Tensor | None:
            if not (training and rate):
                return None
            ones = ops.ones((count_rows(nodes.counts), width), cell.compute_dtype)
            return keras.random.dropout(ones, rate, seed=cell.seed_generator)

        self._input = draw(cell.dropout, input_dim)
        self._recurrent = draw(cell.recurrent_dropout, cell.units)

    def dropped(self, rows: Tensor, trees: Callable[[], Tensor]) -> Tensor:
        """Rows of features from these `trees()`, after input dropout."""
        return rows if self._input is None else rows * take(self._input, trees())

    def recurrent(self, trees: Tensor) -> list[Tensor]:
        """The recurrent mask of each of `trees`, in a list that is empty if there is no dropout."""
        return [] if self._recurrent is None else [take(self._recurrent, trees)]


def mask_for(masks: list[Tensor], owners: Tensor | None = None) -> Callable | None:
    """What `make_linear` takes, from a turn's masks for its nodes, and each edge's node."""
    if not masks:
        return None
    mask = ops.stop_gradient(masks[0])
    if owners is None:
        return lambda _: mask

    def for_nodes_or_edges(operand: Tensor) -> Tensor:
        # Where nodes and edges are equally many, they are in the same order.
        nodes, rows = count_rows(mask), count_rows(operand)
        first = ops.where(ops.equal(rows, nodes), 0, nodes)
        return take(mask, take(ops.concatenate([indices(nodes), owners]), indices(rows) + first))

    return for_nodes_or_edges
