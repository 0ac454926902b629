"""The buffered loop under XLA, and op by op."""

from collections.abc import Callable

import tensorflow as tf

from keras_slstm._backend.buffers import Buffers, Rows
from keras_slstm._typing import Shape, Tensor

# Up to this many numbers in a kernel, a second thread costs one row's product more than it saves.
_SMALL = 1 << 20


class Compiled(Buffers):
    def function(self, loop: Callable) -> Callable:
        return tf.function(loop, jit_compile=True, autograph=False)

    def read(self, buffer: Tensor, at: Rows) -> Tensor:
        # `tf.slice` is compiled for each start. `keras.ops.slice_update` uses this module too.
        from tensorflow.compiler.tf2xla.python import xla

        (_, start, size), rest = at, buffer.shape[1:]
        rows = xla.dynamic_slice(buffer, tf.stack([start, *[0] * len(rest)]), [size, *rest])
        rows.set_shape([size if isinstance(size, int) else None, *rest])
        return rows


class InPlace(Buffers):
    """Ops that change their input, since `tf.tensor_scatter_nd_update` copies the whole of it."""

    run_op_by_op = True

    def function(self, loop: Callable) -> Callable:
        return loop

    def own(self, values: Tensor) -> Tensor:
        # The op is stateful, so the graph optimizer neither merges two nor makes one a constant.
        return tf.raw_ops.DeepCopy(x=values)

    def around(self, rows: Tensor, before: int, after: Tensor) -> Tensor:
        # This op is stateful too.
        above, below = (
            tf.raw_ops.Empty(shape=[count, rows.shape[1]], dtype=rows.dtype, init=True)
            for count in (before, after)
        )
        return tf.concat([above, rows, below], 0)

    def product(self, x: Tensor, kernel: Tensor) -> Tensor:
        if x.dtype != tf.float32 or kernel.shape.num_elements() > _SMALL or _has_accelerator():
            return super().product(x, kernel)
        # `tf.matmul` shares a single row out among threads, and so takes several times as long.
        # Without its flags, the first op is a dense product too.
        return tf.cond(
            tf.shape(x)[0] == 1,
            lambda: tf.raw_ops.SparseMatMul(a=x, b=kernel),
            lambda: tf.matmul(x, kernel),
        )

    def read(self, buffer: Tensor, at: Rows) -> Tensor:
        rest = buffer.shape[1:]
        return tf.slice(buffer, [at.start, *[0] * len(rest)], [at.size, *rest])

    def written(self, buffer: Tensor, at: Rows, rows: Tensor) -> Tensor:
        return tf.raw_ops.InplaceUpdate(x=buffer, i=tf.range(at.start, at.start + at.size), v=rows)

    def added(self, buffer: Tensor, places: Tensor, rows: Tensor) -> Tensor:
        places, rows = tf.reshape(places, [-1]), tf.reshape(rows, [-1, buffer.shape[1]])
        # A CPU adds one row after another. Elsewhere, repeated places would overwrite each other.
        if _has_accelerator():
            places, ids = tf.unique(places)
            rows = tf.math.unsorted_segment_sum(rows, ids, tf.size(places))
        return tf.raw_ops.InplaceAdd(x=buffer, i=places, v=rows)

    def log(self, turns: Tensor, shape: Shape, dtype: str) -> tf.TensorArray:
        """It holds each turn's tensor itself, without a copy."""
        return tf.TensorArray(dtype, turns, element_shape=[None, *shape[1:]], infer_shape=False)

    def logged(self, log: tf.TensorArray, at: Rows, rows: Tensor) -> tf.TensorArray:
        return log.write(at.turn, rows)

    def recalled(self, log: tf.TensorArray, at: Rows) -> Tensor:
        return log.read(at.turn)

    def joined(self, log: tf.TensorArray) -> Tensor:
        return log.concat()


def _has_accelerator() -> bool:
    return any(device.device_type != "CPU" for device in tf.config.list_logical_devices())
