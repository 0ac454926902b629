"""Functions with a gradient of their own, which is freed with their graph."""

import weakref
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from keras_slstm._typing import Tensor


def custom_gradient(function: Callable) -> Callable:
    """`tf.custom_gradient`, which by itself keeps each gradient, and so its graph, for good."""

    def weakly(*arguments: Tensor) -> tuple[Any, Callable]:
        results, gradient = function(*arguments)
        if tf.executing_eagerly():
            return results, gradient
        # The graph holds its tensors.
        tf.nest.flatten(results)[0]._own_gradient = gradient
        reference: Callable = weakref.ref(gradient)
        return results, lambda *upstream: reference()(*upstream)

    return tf.custom_gradient(weakly)
