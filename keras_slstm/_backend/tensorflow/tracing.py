"""Functions traced once, for tensors of any size."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_slstm._backend.base import Spec, Traced
from keras_slstm._backend.tensorflow.custom_gradients import custom_gradient
from keras_slstm._backend.tensorflow.purpose import INFERENCE
from keras_slstm._typing import Tensor

_CONTROL_FLOW = ("StatelessIf", "StatelessWhile", "StatelessCase")
_FIRST_ORDER_ONLY = (
    "For a second derivative through FastRNN or a tree layer, open both gradient tapes inside the "
    "same tf.function, or both outside any."
)


def trace(function: Callable, specs: tuple) -> Traced:
    def tensor_spec(part: Any) -> tf.TensorSpec | None:
        return tf.TensorSpec(*part) if isinstance(part, Spec) else None

    traced = tf.function(function, autograph=False).get_concrete_function(
        *keras.tree.traverse(tensor_spec, specs)
    )
    # A gradient cannot reach what a trace has captured, a random op would draw anew, and XLA
    # cannot hold what a branch or a loop records.
    is_repeatable = not any(
        tensor.dtype == tf.resource or tensor.dtype.is_floating for tensor in traced.captured_inputs
    ) and not any(
        op.op_def.is_stateful or op.type in _CONTROL_FLOW for op in traced.graph.get_operations()
    )
    return Traced(lambda _, *arguments: traced(*arguments), [], is_repeatable)


def trace_pullback(function: Callable, specs: tuple) -> Traced:
    def pullback(sources: Any, *rest: Any) -> tuple:
        *others, upstream = rest
        flat = tf.nest.flatten(sources)
        floats = {index: x for index, x in enumerate(flat) if x.dtype.is_floating}
        with tf.GradientTape() as tape:
            tape.watch(floats)
            results, extras = function(sources, *others)
        found = tape.gradient(results, floats, upstream)
        dense = [_dense(found.get(index)) for index in range(len(flat))]
        gradients.append(tf.nest.pack_sequence_as(sources, dense))
        return [], gradients[0], extras

    gradients: list[Any] = []
    return trace(pullback, specs)._replace(gradients=gradients[0])


def with_gradient(forward: Callable, backward: Callable, arguments: Any) -> Any:
    structure = []

    @custom_gradient
    def run(*flat: Tensor) -> tuple[list[Tensor], Callable]:
        # Keeps a recording tape from differentiating the forward loop as well.
        stopped = tf.nest.pack_sequence_as(arguments, list(map(tf.stop_gradient, flat)))
        results, records = forward(stopped)
        structure.append(results)

        def gradient(*upstream: Tensor) -> list[Tensor]:
            dense = [
                tf.zeros_like(result) if d is None else _dense(d)
                for result, d in zip(tf.nest.flatten(results), upstream, strict=True)
            ]
            found = backward(stopped, records, tf.nest.pack_sequence_as(results, dense))
            return [
                d if d is None else tf.raw_ops.PreventGradient(input=d, message=_FIRST_ORDER_ONLY)
                for d in tf.nest.flatten(found)
            ]

        return tf.nest.flatten(results), gradient

    flat = run(*tf.nest.flatten(arguments))
    return tf.nest.pack_sequence_as(structure[0], tf.nest.flatten(flat))


def inference_function(function: Callable) -> Callable:
    def named(*arguments: Any) -> Any:
        return function(*arguments)

    named.__name__ = INFERENCE
    traces: list[Callable] = []

    def call(*arguments: Any) -> Any:
        tensors = tf.nest.map_structure(tf.convert_to_tensor, arguments)
        if not traces:
            specs = tf.nest.map_structure(_any_size, tensors)
            traces.append(tf.function(named, autograph=False).get_concrete_function(*specs))
        return tf.nest.map_structure(np.asarray, traces[0](*tensors))

    return call


def _any_size(tensor: Tensor) -> tf.TensorSpec:
    """The last axis of a matrix of floats is a width, which layers need to know."""
    known = int(tensor.dtype.is_floating and tensor.shape.rank > 1)
    unknown = tensor.shape.rank - known
    return tf.TensorSpec([*[None] * unknown, *tensor.shape[unknown:]], tensor.dtype)


def _dense(gradient: Tensor | None) -> Tensor | None:
    return None if gradient is None else tf.convert_to_tensor(gradient)
