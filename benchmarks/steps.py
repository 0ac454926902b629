"""A layer's passes on whichever back end Keras runs on, compiled where it can be."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops


def two_passes(layer: keras.Layer, x: Any) -> Callable[[], list]:
    """A step that gives the sum of the squared outputs, and its gradients, with `x`'s first."""
    x, weights = ops.convert_to_tensor(x), layer.trainable_weights

    def total(x: Any) -> Any:
        return ops.sum(ops.square(layer(x, training=True)))

    if keras.config.backend() == "tensorflow":
        import tensorflow as tf

        @tf.function(autograph=False)
        def taped(x: Any) -> list:
            with tf.GradientTape() as tape:
                tape.watch(x)
                value = total(x)
            return [value, *tape.gradient(value, [x, *weights])]

        return lambda: taped(x)
    if keras.config.backend() == "jax":
        import jax

        def of_values(values: list) -> Any:
            with keras.StatelessScope(list(zip(weights, values[1:], strict=True))):
                return total(values[0])

        both, values = jax.jit(jax.value_and_grad(of_values)), [x, *(w.value for w in weights)]
        return lambda: jax.tree.leaves(both(values))
    import torch

    def step() -> list:
        value = total(x.requires_grad_())
        return [value, *torch.autograd.grad(value, [x, *(w.value for w in weights)])]

    return step


def one_pass(layer: keras.Layer, x: Any) -> Callable[[], list]:
    """A step that gives the outputs, from NumPy to NumPy."""
    model = keras.Sequential([keras.Input(x.shape[1:]), layer])
    return lambda: [model.predict_on_batch(x)]
