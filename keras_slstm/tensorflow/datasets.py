"""NumPy batches as tensors and as a `tf.data.Dataset`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_slstm.datasets.order import Order
from keras_slstm.datasets.ragged import Coded, Ragged, rows_of

_PREFETCHED_BATCHES = 4
_as_written = tf.autograph.experimental.do_not_convert


def tf_tensors(batch: Any) -> Any:
    return _rebuilt(batch, (tf.constant(x, _dtype(x)) for x in _arrays(batch)))


def tf_dataset(columns: Any, order: Order, pad: Callable | None) -> tf.data.Dataset:
    # Python beside the training step costs it about a millisecond, so it is the exception.
    if pad is None and not any(isinstance(x, np.memmap) for x in _arrays(columns)):
        gathers = keras.tree.map_structure(_in_the_graph, columns)

        def batch(rows: tf.Tensor) -> Any:
            return keras.tree.map_structure(lambda gather: gather(rows), gathers)
    else:
        batch = _in_python(columns, pad)
    options = tf.data.Options()
    # An epoch cannot end until the tuner's thread wakes, and it sleeps twice as long each time.
    options.autotune.enabled = False
    # There are no files to share out among workers, which TensorFlow would otherwise try first.
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
    return _rows(order).map(_as_written(batch)).prefetch(_PREFETCHED_BATCHES).with_options(options)


def _in_the_graph(column: Any) -> Callable:
    """`column[rows]` for a tensor of rows."""
    if isinstance(column, Coded):
        table, codes = _in_the_graph(column.table), _in_the_graph(column.codes)
        return lambda rows: table(codes(rows))
    if not isinstance(column, Ragged):
        return partial(tf.gather, tf.constant(column, _dtype(column)))
    values, splits = _in_the_graph(column.values), _in_the_graph(column.row_splits)

    def gather(rows: tf.Tensor) -> tf.RaggedTensor:
        places = tf.ragged.range(splits(rows), splits(rows + 1))
        return places.with_values(values(places.values))

    return gather


def _in_python(columns: Any, pad: Callable | None) -> Any:
    example = rows_of(columns, np.arange(1))
    if pad is None:
        like, shapes = example, [(None, *x.shape[1:]) for x in _arrays(example)]
    else:
        like, shapes = pad(example), list(map(_shape, keras.tree.flatten(example)))
    dtypes = list(map(_dtype, _arrays(like)))

    def arrays_of(rows: np.ndarray) -> list[np.ndarray]:
        return _arrays(rows_of(columns, rows) if pad is None else pad(rows_of(columns, rows)))

    def batch(rows: tf.Tensor) -> Any:
        arrays = tf.nest.flatten(tf.numpy_function(arrays_of, [rows], dtypes, stateful=False))
        for array, shape in zip(arrays, shapes, strict=True):
            array.set_shape(shape)
        return _rebuilt(like, iter(arrays))

    return batch


def _rows(order: Order) -> tf.data.Dataset:
    if not order.shuffle:
        return tf.data.Dataset.range(order.size).batch(order.batch_size)

    def rows_and_sizes(seed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        batches = order.epoch(int(seed))
        return np.concatenate(batches), np.fromiter(map(len, batches), np.int64)

    def epoch(seed: tf.Tensor) -> tf.data.Dataset:
        rows, sizes = tf.numpy_function(rows_and_sizes, [seed], [tf.int64] * 2, stateful=False)
        rows, sizes = (tf.ensure_shape(values, [None]) for values in (rows, sizes))
        ends = tf.data.Dataset.from_tensor_slices((tf.cumsum(sizes), sizes))
        return ends.map(_as_written(lambda end, size: rows[end - size : end]))

    seeds = tf.data.Dataset.random(order.seed, rerandomize_each_iteration=True).take(1)
    batches = seeds.flat_map(_as_written(epoch))
    return batches.apply(tf.data.experimental.assert_cardinality(order.num_batches))


def _arrays(batch: Any) -> list[np.ndarray]:
    def of(part: Any) -> list[np.ndarray]:
        if isinstance(part, Coded):
            return [part.codes]
        return [*of(part.values), part.row_splits] if isinstance(part, Ragged) else [part]

    return [array for part in keras.tree.flatten(batch) for array in of(part)]


def _rebuilt(like: Any, tensors: Iterator[tf.Tensor]) -> Any:
    """The opposite of `_arrays`."""

    def of(part: Any) -> Any:
        if not isinstance(part, Ragged):
            return next(tensors)
        return tf.RaggedTensor.from_row_splits(of(part.values), next(tensors), validate=False)

    return keras.tree.pack_sequence_as(like, [of(part) for part in keras.tree.flatten(like)])


def _shape(part: Any) -> tuple:
    return (None, *(_shape(part.values) if isinstance(part, Ragged) else part.shape[1:]))


def _dtype(array: np.ndarray) -> tf.DType:
    return tf.string if array.dtype.kind in "OSU" else tf.as_dtype(array.dtype)
