"""Applying a layer to every node."""

from typing import Any

import keras
from keras import ops
from keras.tree import flatten, is_nested, map_shape_structure, map_structure, pack_sequence_as

from keras_slstm._backend import backend
from keras_slstm._engine.rows import as_rows, indices, row_lengths, take
from keras_slstm._registry import serializable
from keras_slstm._typing import Shape, Tensor
from keras_slstm.layers._building import freeze_with, may_be_ragged
from keras_slstm.layers._dense import call_on_rows
from keras_slstm.layers._marks import rearranged


@serializable
class NodeWise(keras.layers.Wrapper):
    """Applies a Keras layer to each node of a ragged or padded batch.

    `layer` sees one `[nodes, ...]` tensor, with its mask, so layers that refuse ragged input work
    too. Given a list or a dict of inputs for the same nodes, it sees the same list or dict.

    Args:
        layer: The layer to apply.

    Call arguments:
        inputs: `[batch, nodes, ...]`, ragged or padded, or a list of such tensors.
        training: Passed on to `layer`.

    Returns:
        The layer's output for each node, laid out as the inputs are.

    Examples:
        >>> x = np.ones((2, 5, 3))
        >>> tuple(ks.NodeWise(keras.layers.Dense(4))(x).shape)
        (2, 5, 4)
        >>> tuple(ks.NodeWise(keras.layers.Concatenate())([x, x]).shape)
        (2, 5, 6)
    """

    def __init__(self, layer: keras.Layer, **kwargs: Any):
        super().__init__(layer, **{"dtype": getattr(layer, "dtype_policy", None), **kwargs})
        freeze_with(self, layer)
        self.supports_masking = True
        self.supports_jit = not may_be_ragged()

    def build(self, input_shape: Any) -> None:
        super().build(map_shape_structure(lambda shape: (None, *shape[2:]), input_shape))
        self.supports_jit |= not may_be_ragged(_first_shape(input_shape))

    def call(self, inputs: Any, mask: Any = None) -> Tensor:
        first, *others = flatten(inputs)
        masks = [None] * (1 + len(others)) if mask is None else flatten(mask)

        def batched(rows: Tensor) -> Tensor:
            if backend.is_ragged(first):
                return first.with_values(rows)
            return ops.reshape(rows, (*ops.shape(first)[:2], *ops.shape(rows)[1:]))

        rows = [_as_rows(first), *(_rows_like(first, values) for values in others)]
        for own, own_mask in zip(rows, masks, strict=True):
            # A mask of nodes keeps padding out of statistics, such as batch normalization's.
            if own_mask is not None and (self.layer.supports_masking or len(own_mask.shape) != 2):
                backend.set_mask(own, _widened(_as_rows(own_mask), own))
        if is_nested(inputs):
            outputs = self.layer(pack_sequence_as(inputs, rows))
        else:
            outputs = call_on_rows(self, self.layer, rows[0])
        outputs = rearranged(outputs, batched, with_mask=True)
        of_nodes = [mask for mask in masks if mask is not None and len(mask.shape) == 2]
        if of_nodes and (len(first.shape) > 3 or backend.mask_of(outputs) is None):
            backend.set_mask(outputs, of_nodes[0])
        return outputs

    def compute_mask(self, *_: Any) -> None:
        """Only the wrapped layer knows what becomes of a mask, so `call` attaches it."""
        return None

    def compute_output_spec(self, inputs: Any, mask: Any = None) -> Tensor:
        rows = self.layer(
            map_structure(lambda x: keras.KerasTensor((None, *x.shape[2:]), x.dtype), inputs)
        )
        return keras.KerasTensor((*flatten(inputs)[0].shape[:2], *rows.shape[1:]), rows.dtype)

    def compute_output_shape(self, input_shape: Any) -> Shape:
        of_rows = map_shape_structure(lambda shape: (None, *shape[2:]), input_shape)
        return (*_first_shape(input_shape)[:2], *self.layer.compute_output_shape(of_rows)[1:])


def _first_shape(shapes: Any) -> Shape:
    found: list[Shape] = []
    map_shape_structure(found.append, shapes)
    return found[0]


def _rows_like(first: Tensor, values: Tensor) -> Tensor:
    """The rows of a further input, once it is seen to have the same nodes."""
    if backend.is_ragged(first) != backend.is_ragged(values):
        raise ValueError("The inputs of NodeWise must be all ragged or all padded.")
    rows, counts, given = _as_rows(values), row_lengths(first), row_lengths(values)
    places = backend.checked(
        indices(ops.shape(rows)[0]),
        ops.not_equal(counts, given),
        "In tree {}, one input of NodeWise has {} nodes and another has {}.",
        lambda tree: [tree, counts[tree], given[tree]],
    )
    return take(rows, places) if backend.is_ragged(values) else rows


def _as_rows(values: Tensor) -> Tensor:
    """A new tensor with a row for each node, on which a mask can be set."""
    return ops.copy(values.values) if backend.is_ragged(values) else as_rows(values)


def _widened(mask: Tensor, rows: Tensor) -> Tensor:
    """Keras's layers take a mask of every axis but the last."""
    missing = len(rows.shape) - 1 - len(mask.shape)
    if missing <= 0:
        return mask
    return ops.broadcast_to(mask[(..., *[None] * missing)], ops.shape(rows)[:-1])
