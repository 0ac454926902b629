"""Errors that are raised inside the graph, so that they hold under `fit` and when served."""

from collections.abc import Sequence
from itertools import chain

import tensorflow as tf

from keras_slstm._backend.base import Details
from keras_slstm._typing import Tensor


def checked(value: Tensor, faults: Tensor, message: str, details: Details) -> Tensor:
    def fail() -> Tensor:
        first = tf.argmax(tf.reshape(faults, [-1]), output_type=tf.int32)
        text = tf.strings.format(message, details(first))
        with tf.control_dependencies([tf.raw_ops.Assert(condition=False, data=[text])]):
            return tf.identity(value)

    return tf.cond(tf.reduce_any(faults), fail, lambda: value)


def asserted(value: Tensor, holds: Tensor, message: str, numbers: Sequence[Tensor]) -> Tensor:
    """XLA and converters to other runtimes pass over this, whereas they would refuse `checked`."""
    first, *later = message.split("{}")
    data = [first, *chain.from_iterable(zip(numbers, later, strict=True))]
    with tf.control_dependencies([tf.raw_ops.Assert(condition=holds, data=data)]):
        return tf.identity(value)
