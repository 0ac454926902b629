"""Answering rows of equal or like length together, so that they have little or no padding."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from keras_slstm._typing import Tensor

Named = dict[str, Tensor]
# Rows up to this length count as alike. A batch has at most this many tokens, padding included.
_SHORT, _BATCH_TOKENS = 24, 1 << 13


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
        like.dtype,
        count,
        dynamic_size=True,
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


def in_like_lengths(answer: Callable[[Any], Any], rows: Any, cost: Tensor = 1) -> Any:
    """`answer(rows)`, a few rows of like length at a time.

    Time then follows the sum of the rows' own lengths, and memory that of a batch.

    Args:
        answer: Gives a tensor with a row for each of its rows, ragged along one axis at most.
        rows: A ragged tensor, or a nest that begins with one and has a row for each of its rows.
        cost: How many rows of that length the work on one row amounts to.
    """
    lengths = tf.cast(tf.nest.flatten(rows)[0].row_lengths(), tf.int32)
    order = tf.argsort(lengths, direction="DESCENDING", stable=True)
    lengths = tf.gather(tf.maximum(lengths, _SHORT), order)

    def answer_from(start: Tensor) -> tuple[Tensor, Any]:
        longest = tf.reduce_max(tf.concat([lengths[start : start + 1], [_SHORT]], 0))
        alike = tf.reduce_sum(tf.cast(2 * lengths[start:] > longest, tf.int32))
        end = start + tf.minimum(alike, tf.maximum(_BATCH_TOKENS // (longest * cost), 1))
        return end, answer(tf.nest.map_structure(lambda x: tf.gather(x, order[start:end]), rows))

    traced = tf.function(answer_from, autograph=False).get_concrete_function(
        tf.TensorSpec([], tf.int32)
    )
    like = traced.structured_outputs[1]
    is_ragged = isinstance(like, tf.RaggedTensor)

    def parts(found: Any) -> list[Tensor]:
        return [found.values, found.row_lengths()] if is_ragged else [found]

    def add_batch(start: Tensor, count: Tensor, arrays: list[tf.TensorArray]) -> tuple:
        end, found = traced(start)
        return (
            end,
            count + 1,
            [a.write(count, x) for a, x in zip(arrays, parts(found), strict=True)],
        )

    # Even no rows get one turn, which gives the results their shape.
    arrays = tf.while_loop(
        lambda start, count, _: (start < tf.size(order)) | tf.equal(count, 0),
        add_batch,
        (0, 0, [_array(x, 0) for x in ([like.values, like.row_splits] if is_ragged else [like])]),
        parallel_iterations=1,
    )[2]
    joined = [array.concat() for array in arrays]
    result = tf.RaggedTensor.from_row_lengths(*joined, validate=False) if is_ragged else joined[0]
    return tf.gather(result, tf.math.invert_permutation(order))
