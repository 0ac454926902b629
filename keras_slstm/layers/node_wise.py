"""Applying a layer to every node."""

from typing import Any

import keras
import tensorflow as tf

from keras_slstm._registry import serializable
from keras_slstm._typing import Shape, Tensor
from keras_slstm.layers._building import freeze_with
from keras_slstm.layers._dense import call_on_rows


@serializable
class NodeWise(keras.layers.Wrapper):
    """Applies a Keras layer to each node of a ragged or padded batch.

    `layer` sees one `[nodes, ...]` tensor, so layers that refuse ragged input work too.

    Example:
        >>> logits = NodeWise(keras.layers.Dense(5))(node_outputs)
    """

    def __init__(self, layer: keras.Layer, **kwargs: Any):
        super().__init__(layer, **{"dtype": getattr(layer, "dtype_policy", None), **kwargs})
        freeze_with(self, layer)
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        super().build((None, *input_shape[2:]))

    def call(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        if isinstance(inputs, tf.RaggedTensor):
            return inputs.with_values(call_on_rows(self, self.layer, inputs.values))
        batch, nodes, *rest = keras.ops.shape(inputs)
        rows = keras.ops.reshape(inputs, (batch * nodes, *rest))
        if mask is not None and self.layer.supports_masking:
            # Keeps padding out of statistics, such as batch normalization's.
            rows._keras_mask = keras.ops.reshape(mask, (-1,))
        outputs = call_on_rows(self, self.layer, rows)
        return keras.ops.reshape(outputs, (batch, nodes, *keras.ops.shape(outputs)[1:]))

    def compute_output_spec(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        rows = self.layer(keras.KerasTensor((None, *inputs.shape[2:]), inputs.dtype))
        return keras.KerasTensor((*inputs.shape[:2], *rows.shape[1:]), rows.dtype)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:2], *self.layer.compute_output_shape((None, *input_shape[2:]))[1:])
