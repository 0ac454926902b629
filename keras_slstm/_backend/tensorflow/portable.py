"""The graph for ONNX and LiteRT, which have few ops and cannot raise our errors.

A fault is noted and becomes NaN in the results. Until then, every index is kept in range.
"""

import inspect
import math

import keras
import tensorflow as tf

from keras_slstm._backend.base import Body
from keras_slstm._typing import Tensor

_EXPORT = inspect.unwrap(keras.Model.export).__code__


def runtime() -> str | None:
    """`"onnx"` or `"litert"` while `keras.Model.export` traces for one. Keras tells no layer."""
    frame = None if tf.executing_eagerly() else inspect.currentframe()
    while frame is not None and frame.f_code is not _EXPORT:
        frame = frame.f_back
    found = frame and frame.f_locals["format"]
    return found if found in ("onnx", "litert") else None


def note(faults: Tensor) -> None:
    graph = tf.compat.v1.get_default_graph()
    count = tf.reduce_sum(tf.cast(faults, tf.int32))
    graph._keras_slstm_faults = getattr(graph, "_keras_slstm_faults", 0) + count


def unless_broken(values: Tensor) -> Tensor:
    faults = getattr(tf.compat.v1.get_default_graph(), "_keras_slstm_faults", 0)
    return values + tf.cast(tf.where(faults > 0, math.nan, 0.0), values.dtype)


def take(values: Tensor, indices: Tensor) -> Tensor:
    # With one more row, even an empty tensor has one to point to.
    spare = tf.pad(values, [[0, 1], *[[0, 0]] * (values.shape.rank - 1)])
    return tf.gather(spare, _within(indices, tf.shape(spare)[0]))


def segment_sum(values: Tensor, ids: Tensor, count: Tensor) -> Tensor:
    # One more row of zeros, as neither runtime sums no rows.
    values = tf.pad(values, [[0, 1], *[[0, 0]] * (values.shape.rank - 1)])
    ids = tf.concat([_within(ids, count), [count]], 0)
    if runtime() == "onnx" and values.dtype.is_integer:
        return _sums_by_sorting(values, ids, count + 1)[:-1]
    sums = tf.math.unsorted_segment_sum(values, ids, count + 1)[:-1]
    return tf.reshape(sums, [count, *values.shape[1:]])


def _sums_by_sorting(values: Tensor, ids: Tensor, count: Tensor) -> Tensor:
    """ONNX's converter would pad every segment to the longest, which is that of the padding."""
    order = argsort(ids)
    ids, totals = tf.gather(ids, order), tf.cumsum(tf.gather(values, order))
    ends = tf.where(tf.not_equal(ids, tf.concat([ids[1:], [-1]], 0)))[:, 0]
    totals = tf.gather(totals, ends)
    sums = totals - tf.pad(totals, [[1, 0]])[:-1]
    return tf.scatter_nd(tf.gather(ids, ends)[:, None], sums, [count])


def argsort(keys: Tensor) -> Tensor:
    return tf.math.top_k(-keys, tf.shape(keys)[0]).indices


def before_transposing(values: Tensor) -> Tensor:
    """LiteRT's converter fails when it joins two transpositions of open sizes, so part them."""
    if values.shape[:2].as_list() == [None, None] and runtime() == "litert":
        return take(values, tf.range(tf.shape(values)[0]))
    return values


def needs_own_scan(states: list[Tensor], lengths: list[Tensor] | None) -> bool:
    """Neither runtime splits a list of tensors, and LiteRT makes one only for a fixed shape."""
    if lengths:
        return runtime() is not None
    return runtime() == "litert" and not states[0].shape.is_fully_defined()


def scan(
    body: Body,
    states: list[Tensor],
    inputs: list[Tensor],
    lengths: list[Tensor] | None,
    outputs: bool,
) -> tuple[list[Tensor], Tensor | None]:
    """`Backend.scan` without lists of tensors. Each turn copies the outputs."""
    splits = [tf.pad(tf.cumsum(own), [[1, 0]]) for own in lengths or ()]

    def pieces(t: Tensor) -> list[Tensor]:
        if not lengths:
            return [tf.gather(x, t) for x in inputs]
        rows = (tf.range(tf.gather(own, t), tf.gather(own, t + 1)) for own in splits)
        return list(map(take, inputs, rows))

    def turn(t: Tensor, states: list[Tensor], joined: list[Tensor]) -> tuple:
        states = list(body(states, pieces(t)))
        return t + 1, states, [tf.concat([earlier, states[0]], 0) for earlier in joined]

    start = 0, states, states[:1] if outputs else []
    open_rows = [tf.TensorShape([None, *x.shape[1:]]) for x in states]
    shapes = tf.TensorShape([]), open_rows, open_rows[:1] if outputs else []
    turns, rows = tf.shape((lengths or inputs)[0])[0], tf.shape(states[0])[0]
    _, last, joined = tf.while_loop(lambda t, *_: t < turns, turn, start, shapes)
    if not outputs:
        return last, None
    flat = joined[0][rows:]
    return last, flat if lengths else tf.reshape(flat, [turns, rows, flat.shape[1]])


def _within(indices: Tensor, count: Tensor) -> Tensor:
    """Not a clip, which up to 6 would become a Relu6 that LiteRT lacks for integers."""
    indices = tf.cast(indices, tf.int32)
    return indices * tf.cast((indices >= 0) & (indices < count), tf.int32)
