"""Applying a layer to every node."""

from typing import Any

import keras
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._engine.rows import as_rows
from keras_slstm._registry import serializable
from keras_slstm._typing import Shape, Tensor
from keras_slstm.layers._building import freeze_with, may_be_ragged
from keras_slstm.layers._dense import call_on_rows
from keras_slstm.layers._marks import rearranged


@serializable
class NodeWise(keras.layers.Wrapper):
    """Applies a Keras layer to each node of a ragged or padded batch.

    `layer` sees one `[nodes, ...]` tensor, with its mask, so layers that refuse ragged input work
    too.

    Example:
        >>> logits = NodeWise(keras.layers.Dense(5))(node_outputs)
    """

    def __init__(self, layer: keras.Layer, **kwargs: Any):
        super().__init__(layer, **{"dtype": getattr(layer, "dtype_policy", None), **kwargs})
        freeze_with(self, layer)
        self.supports_masking = True
        self.supports_jit = not may_be_ragged()

    def build(self, input_shape: Shape) -> None:
        super().build((None, *input_shape[2:]))
        self.supports_jit |= not may_be_ragged(input_shape)

    def call(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        def batched(rows: Tensor) -> Tensor:
            if backend.is_ragged(inputs):
                return inputs.with_values(rows)
            return ops.reshape(rows, (*ops.shape(inputs)[:2], *ops.shape(rows)[1:]))

        rows = _as_rows(inputs)
        of_nodes = mask is not None and len(mask.shape) == 2
        # A mask of nodes keeps padding out of statistics, such as batch normalization's.
        if mask is not None and (self.layer.supports_masking or not of_nodes):
            backend.set_mask(rows, _widened(_as_rows(mask), rows))
        outputs = rearranged(call_on_rows(self, self.layer, rows), batched, with_mask=True)
        if of_nodes and (len(inputs.shape) > 3 or backend.mask_of(outputs) is None):
            backend.set_mask(outputs, mask)
        return outputs

    def compute_mask(self, *_: Any) -> None:
        """Only the wrapped layer knows what becomes of a mask, so `call` attaches it."""
        return None

    def compute_output_spec(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        rows = self.layer(keras.KerasTensor((None, *inputs.shape[2:]), inputs.dtype))
        return keras.KerasTensor((*inputs.shape[:2], *rows.shape[1:]), rows.dtype)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:2], *self.layer.compute_output_shape((None, *input_shape[2:]))[1:])


def _as_rows(values: Tensor) -> Tensor:
    """A new tensor with a row for each node, on which a mask can be set."""
    return ops.copy(values.values) if backend.is_ragged(values) else as_rows(values)


def _widened(mask: Tensor, rows: Tensor) -> Tensor:
    """Keras's layers take a mask of every axis but the last."""
    missing = len(rows.shape) - 1 - len(mask.shape)
    if missing <= 0:
        return mask
    return ops.broadcast_to(mask[(..., *[None] * missing)], ops.shape(rows)[:-1])
