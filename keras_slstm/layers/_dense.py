"""Calling a sub-layer on a number of rows that changes with every batch."""

import keras
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._typing import Tensor
from keras_slstm.cells.base import plus_bias


def call_on_rows(owner: keras.Layer, layer: keras.Layer, rows: Tensor) -> Tensor:
    """`layer(rows)`. A plain `Dense` goes through `plus_bias`, so that new sizes cost nothing."""
    is_plain_dense = (
        None in tuple(rows.shape)
        and type(layer) is keras.layers.Dense
        and layer.built
        and layer.activity_regularizer is None
        and layer.quantization_mode is None
        and layer.dtype_policy == owner.dtype_policy
        and (len(rows.shape) == 2 or backend.mask_of(rows) is None)
        and rows.dtype == layer.compute_dtype
        and rows.shape[-1] == layer.kernel.shape[0]
    )
    if is_plain_dense:
        return layer.activation(plus_bias(ops.matmul(rows, layer.kernel), layer.bias))
    return layer(rows)
