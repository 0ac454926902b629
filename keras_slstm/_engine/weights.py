"""A cell's weights as one call reads them."""

from collections.abc import Callable

import keras
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._typing import Tensor
from keras_slstm.cells.base import Cell, KernelMasks


class Weights:
    """The cell's `variables`, and under their `id`s, the kernels that weight dropout `masked`."""

    def __init__(self, cell: Cell, masks: KernelMasks):
        self.variables: list[keras.Variable] = cell.variables
        self.masked = {
            id(x): backend.value_of(x) * masks[id(x)] for x in self.variables if id(x) in masks
        }

    @classmethod
    def drawn(cls, cell: Cell, training: bool) -> Weights:
        return cls(cell, cell._draw_kernel_masks() if training else {})

    def read_once(self) -> Callable[[Tensor, Tensor], Tensor]:
        """A product that reads and casts each kernel before the loop, and not in every turn."""
        values = {id(x): backend.value_of(x) for x in self.variables if len(x.shape) == 2}
        values |= self.masked
        return lambda x, kernel: ops.matmul(x, values.get(id(kernel), kernel))
