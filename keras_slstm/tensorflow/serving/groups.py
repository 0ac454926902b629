"""Answering rows of equal length together, so that none of them has padding."""

from collections.abc import Callable

import tensorflow as tf

from keras_slstm._typing import Tensor

Named = dict[str, Tensor]


def in_groups(answer: Callable[[Named], Named], request: Named, lengths: list[Tensor]) -> Named:
    """`answer` for each group of rows that agree in all `lengths`, padded with zeros and joined."""
    groups = tf.zeros_like(lengths[0], tf.int64)
    for length in lengths:
        _, groups = tf.unique(groups * 2**31 + tf.cast(length, tf.int64), tf.int64)
    count = tf.cast(tf.maximum(tf.reduce_max(groups), 0) + 1, tf.int32)
    specs = {name: tf.TensorSpec([None, *x.shape[1:]], x.dtype) for name, x in request.items()}
    traced = tf.function(answer, autograph=False).get_concrete_function(specs)
    like = traced.structured_outputs

    def answer_group(group: Tensor, arrays: Named, shapes: Named) -> tuple:
        rows = tf.where(tf.equal(groups, tf.cast(group, tf.int64)))[:, 0]
        found = traced({name: tf.gather(values, rows) for name, values in request.items()})
        return (
            group + 1,
            {name: arrays[name].write(group, values) for name, values in found.items()},
            {name: tf.maximum(shapes[name], tf.shape(values)) for name, values in found.items()},
        )

    _, arrays, shapes = tf.while_loop(
        lambda group, *_: group < count,
        answer_group,
        (
            0,
            {name: _array(values, count) for name, values in like.items()},
            {name: tf.zeros([values.shape.rank], tf.int32) for name, values in like.items()},
        ),
    )
    places = tf.math.invert_permutation(tf.argsort(groups, stable=True))
    return {
        name: tf.gather(_joined(arrays[name], values, count, shapes[name]), places)
        for name, values in like.items()
    }


def _array(like: Tensor, count: Tensor) -> tf.TensorArray:
    return tf.TensorArray(
        like.dtype, count, infer_shape=False, element_shape=[None, *like.shape[1:]]
    )


def _joined(parts: tf.TensorArray, like: Tensor, count: Tensor, largest: Tensor) -> Tensor:
    def widen(index: Tensor, wide: tf.TensorArray) -> tuple:
        part = parts.read(index)
        after = tf.concat([[0], (largest - tf.shape(part))[1:]], 0)
        blank = tf.zeros([], part.dtype)
        padded = tf.pad(part, tf.stack([0 * after, after], 1), constant_values=blank)
        return index + 1, wide.write(index, padded)

    _, wide = tf.while_loop(lambda index, _: index < count, widen, (0, _array(like, count)))
    return tf.ensure_shape(wide.concat(), [None, *like.shape[1:]])
