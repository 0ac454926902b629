"""Loops in the graph, for tensors whose sizes are known only when it runs."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from keras_slstm._backend.base import Body
from keras_slstm._backend.tensorflow import portable
from keras_slstm._typing import Tensor


def while_loop(going: Callable, body: Callable, values: Sequence[Any], **options: Any) -> Any:
    values = tf.nest.map_structure(_as_tensor, tuple(values))

    def keeping_shapes(*before: Any) -> Any:
        after = tuple(body(*before))
        for old, new in zip(tf.nest.flatten(before), tf.nest.flatten(after), strict=True):
            if isinstance(new, tf.Tensor) and not tf.executing_eagerly():
                new.set_shape(old.shape)
        return after

    return tf.while_loop(going, keeping_shapes, values, **options)


def scan(
    body: Body,
    states: list[Tensor],
    inputs: list[Tensor],
    lengths: list[Tensor] | None,
    return_outputs: bool,
) -> tuple[list[Tensor], Tensor | None]:
    turns = tf.shape((lengths or inputs)[0])[0]

    def array(like: Tensor, shape: Sequence[int | None]) -> tf.TensorArray:
        return tf.TensorArray(
            like.dtype, turns, element_shape=shape, infer_shape=False, clear_after_read=False
        )

    def any_rows(values: Tensor) -> list[int | None]:
        return [None, *values.shape[1:]]

    if lengths:
        cuts = [array(x, any_rows(x)).split(x, n) for x, n in zip(inputs, lengths, strict=True)]
        states = [tf.compat.v1.placeholder_with_default(x, any_rows(x)) for x in states]
    else:
        cuts = [array(x, x.shape[1:]).unstack(x) for x in inputs]

    def turn(t: Tensor, states: list[Tensor], outputs: list[tf.TensorArray]) -> tuple:
        states = list(body(states, [cut.read(t) for cut in cuts]))
        return t + 1, states, [output.write(t, states[0]) for output in outputs]

    shape = states[0].shape
    start = 0, states, [array(states[0], shape)] if return_outputs else []
    # XLA needs the limit, to make room for what a gradient reads. ONNX's converter mistypes it.
    limit = None if lengths or portable.runtime() else turns
    _, states, outputs = while_loop(lambda t, *_: t < turns, turn, start, maximum_iterations=limit)
    if not return_outputs:
        return states, None
    joined = outputs[0].concat() if lengths else outputs[0].stack()
    joined.set_shape(shape if lengths else [inputs[0].shape[0], *shape])
    return states, joined


def _as_tensor(value: Any) -> Any:
    return value if isinstance(value, tf.TensorArray) else tf.convert_to_tensor(value)
