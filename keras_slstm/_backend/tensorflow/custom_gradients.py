"""Functions with a gradient of their own, which is freed with their graph."""

import weakref
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from keras_slstm._typing import Tensor


def custom_gradient(function: Callable) -> Callable:
    """`tf.custom_gradient`, for a `function` whose results are a list.

    By itself, that keeps each gradient function for good, and with it a whole graph.
    """

    def call(*arguments: Tensor) -> Any:
        if tf.executing_eagerly():
            return tf.custom_gradient(function)(*arguments)
        results: list[Tensor] = []

        def weakly(*arguments: Tensor) -> tuple[list[Tensor], Callable]:
            results[:], gradient = function(*arguments)
            # The graph holds its tensors.
            results[0]._own_gradient = gradient
            reference: Callable = weakref.ref(gradient)
            return results, lambda *upstream: reference()(*upstream)

        outputs = tf.custom_gradient(weakly)(*arguments)
        # Before 2.22, TensorFlow keeps this list too, though it needs only its length.
        results[:] = [None] * len(results)
        return outputs

    return call
