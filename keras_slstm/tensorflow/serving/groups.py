"""Answering rows in groups, so that padding is little and memory is that of one group."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from keras_slstm._typing import Tensor

Named = dict[str, Tensor]


def in_groups(
    answer: Callable[[Named], Named],
    request: Named,
    keys: list[Tensor],
    before_several: Callable[[], list[Tensor]] = list,
) -> Named:
    """`answer` for each group of rows that agree in all `keys`, padded with zeros and joined.

    `before_several` gives checks to wait for, if there is more than one group.
    """
    specs = {name: tf.TensorSpec([None, *x.shape[1:]], x.dtype) for name, x in request.items()}
    traced = tf.function(answer, autograph=False).get_concrete_function(specs)
    table = tf.stack([tf.cast(key, tf.int64) for key in keys], 1)

    def several() -> Named:
        with tf.control_dependencies(before_several()):
            groups = tf.raw_ops.UniqueV2(x=tf.identity(table), axis=[0]).idx
        return _one_by_one(traced, request, groups)

    return tf.cond(tf.reduce_all(tf.equal(table, table[:1])), lambda: traced(request), several)


def _one_by_one(traced: Any, request: Named, groups: Tensor) -> Named:
    count, like = tf.reduce_max(groups) + 1, traced.structured_outputs

    def answer_group(group: Tensor, arrays: Named, shapes: Named) -> tuple:
        rows = tf.where(tf.equal(groups, group))[:, 0]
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
        parallel_iterations=1,
    )
    places = tf.math.invert_permutation(tf.argsort(groups, stable=True))
    return {
        name: tf.gather(_joined(arrays[name], values, count, shapes[name]), places)
        for name, values in like.items()
    }


def _array(like: Tensor, count: Tensor) -> tf.TensorArray:
    return tf.TensorArray(
        like.dtype,
        count,
        infer_shape=False,
        element_shape=[None, *like.shape[1:]],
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


def shares_of(sizes: Tensor, most: int) -> Tensor:
    """A key for each row. Rows with the same one add up to `most`, and to one row more."""
    return tf.cumsum(tf.cast(sizes, tf.int64), exclusive=True) // most


def like_sizes(sizes: Tensor, short: int, most: int) -> list[Tensor]:
    """Keys for such shares, in which sizes differ by a factor of two at most, or are `short`."""
    sizes = tf.maximum(sizes, short)
    order = tf.argsort(sizes, stable=True)
    shares = tf.gather(shares_of(tf.gather(sizes, order), most), tf.math.invert_permutation(order))
    return [shares, tf.searchsorted([short << n for n in range(31 - short.bit_length())], sizes)]
