"""What the present trace is for. Any that might be exported must stay free of XLA.

Keras does not tell a layer that it is being exported, so the buffered loop needs a sign of the
opposite: a step of Keras or of a built-in model, or a gradient tape. Without one the loop is plain.
"""

from contextlib import suppress
from typing import Any

import keras
import tensorflow as tf

from keras_slstm._backend.base import Loop

#: The name of the traces behind `classify` and the like.
INFERENCE = "keras_slstm_inference"
_NEVER_EXPORTED = ("one_step_on_data", INFERENCE)


def loop_for(tensors: Any, layer: keras.Layer, training: bool) -> Loop:
    if tf.executing_eagerly():
        return Loop.PLAIN
    flat = [*tf.nest.flatten(tensors), *layer.weights]
    order = _order_of_derivative([tf.convert_to_tensor(x) for x in flat if x is not None])
    if order == 1:
        return Loop.BUFFERED
    return Loop.BUFFERED_FORWARD if order == 0 and not training and _is_a_step() else Loop.PLAIN


def is_under_xla() -> bool:
    return tf.__internal__.get_enclosing_xla_context() is not None


def _is_a_step() -> bool:
    graph = tf.compat.v1.get_default_graph()
    while graph.building_function:
        if graph.name.startswith(_NEVER_EXPORTED):
            return True
        graph = graph.outer_graph
    return False


def _order_of_derivative(sources: list[tf.Tensor]) -> int:
    """0 for no tape, 1 for one ordinary tape, and 2 for any more, or if TensorFlow cannot say."""
    # There is no public way to ask either question.
    with suppress(ImportError, AttributeError):
        from tensorflow.python.eager import forwardprop_util
        from tensorflow.python.ops import gradients_util

        if forwardprop_util.pack_tangents(sources).tangents:
            raise NotImplementedError(
                "TensorFlow cannot take forward-mode gradients through a loop inside tf.function. "
                "Open the ForwardAccumulator and call the layer eagerly."
            )
        return int(gradients_util.PossibleTapeGradientTypes(sources))
    return 2
