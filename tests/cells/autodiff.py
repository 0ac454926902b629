"""Gradients on whichever back end Keras runs on, and finite differences to check them."""

import keras
import numpy as np
from keras import ops


def score(results):
    """A number that depends on every entry of `results`, each in its own way."""
    total = 0
    for index, result in enumerate(keras.tree.flatten(results)):
        factors = _factors(index, result)
        if isinstance(result, np.ndarray):
            total += (result * factors).sum()
        else:
            total += ops.sum(result * ops.cast(factors, result.dtype))
    return total


def _factors(seed, like):
    def draw(shape):
        return np.random.default_rng(seed).normal(size=tuple(shape))

    if None not in tuple(like.shape):
        return draw(like.shape)
    import tensorflow as tf

    return tf.ensure_shape(tf.numpy_function(draw, [tf.shape(like)], tf.float64), like.shape)


def results_and_gradients(layer, call, *inputs, traced=True):
    """`call(*inputs)`, and the gradients of its score: the inputs', then the weights'.

    On TensorFlow the engine takes its buffered loop only in a trace.
    """
    inputs = [ops.convert_to_tensor(value) for value in inputs]
    weights = layer.trainable_weights
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        def both(inputs):
            with tf.GradientTape() as tape:
                tape.watch(inputs)
                results = call(*inputs)
                total = score(results)
            sources = inputs + [weight.value for weight in weights]
            return results, tape.gradient(total, sources, unconnected_gradients="zero")

        return (tf.function(both, autograph=False) if traced else both)(inputs)
    if keras.backend.backend() == "torch":
        import torch

        inputs = [value.detach().requires_grad_() for value in inputs]
        results = call(*inputs)
        sources = inputs + [weight.value for weight in weights]
        return results, torch.autograd.grad(score(results), sources, materialize_grads=True)
    import jax

    def scored(values):
        with keras.StatelessScope(list(zip(weights, values[len(inputs) :], strict=True))):
            results = call(*values[: len(inputs)])
        return score(results), results

    both = jax.grad(scored, has_aux=True)
    gradients, results = (jax.jit(both) if traced else both)(inputs + [w.value for w in weights])
    return results, gradients


def finite_differences(function, arrays, step=1e-6):
    """The gradient of `function()` for each of `arrays`, which it reads."""
    gradients = [np.zeros_like(array) for array in arrays]
    for array, gradient in zip(arrays, gradients, strict=True):
        for index in np.ndindex(array.shape):
            value = array[index]
            array[index] = value + step
            above = function()
            array[index] = value - step
            gradient[index] = (above - function()) / (2 * step)
            array[index] = value
    return gradients
