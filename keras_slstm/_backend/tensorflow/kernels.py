"""Operations for which TensorFlow's usual CPU kernel is a poor choice."""

from collections.abc import Callable
from functools import partial

import tensorflow as tf

from keras_slstm._backend.tensorflow.custom_gradients import custom_gradient
from keras_slstm._typing import Tensor


def batched_product(a: Tensor, b: Tensor, transpose_b: bool) -> Tensor:
    """A batched product. `tf.matmul` is faster, but on a CPU keeps 600 kB for each new shape."""
    if a.dtype == tf.float16:  # The op below has no such kernel on a CPU.
        return tf.matmul(a, b, transpose_b=transpose_b)
    product = partial(tf.raw_ops.BatchMatMulV3, Tout=a.dtype)

    # TensorFlow's own gradient of that op goes back to `tf.matmul`.
    @custom_gradient
    def multiply(a: Tensor, b: Tensor) -> tuple[list[Tensor], Callable]:
        def gradient(d: Tensor) -> tuple[Tensor, Tensor]:
            left, right = (d, a) if transpose_b else (a, d)
            return product(x=d, y=b, adj_y=not transpose_b), product(x=left, y=right, adj_x=True)

        return [product(x=a, y=b, adj_y=transpose_b)], gradient

    return multiply(a, b)[0]


def take_once(values: Tensor, indices: Tensor) -> Tensor:
    """Its gradient is a gather too. The usual sum of segments runs on one thread."""

    @custom_gradient
    def take(values: Tensor) -> tuple[list[Tensor], Callable]:
        count, width = tf.shape(values)[0], values.shape[1]

        def gradient(d: Tensor) -> Tensor:
            ids = tf.reshape(indices, [-1])
            first = tf.math.unsorted_segment_min(tf.range(tf.size(ids)), ids, count)
            rows = tf.concat([tf.reshape(d, [-1, width]), tf.zeros((1, width), d.dtype)], 0)
            d_values = tf.gather(rows, tf.minimum(first, tf.size(ids)))
            d_values.set_shape(values.shape)
            return d_values

        return [tf.gather(values, indices)], gradient

    return take(values)[0]


def smoothed_crossentropy(labels: Tensor, logits: Tensor, smoothing: float) -> Tensor:
    """Twice as fast as TensorFlow's own op over a large vocabulary."""

    @custom_gradient
    def crossentropy(logits: Tensor) -> tuple[list[Tensor], Callable]:
        shares, classes = tf.nn.softmax(logits), tf.shape(logits)[1]
        log_total = tf.reduce_max(logits, 1) - tf.math.log(tf.reduce_max(shares, 1))
        on_label = tf.gather(logits, labels, batch_dims=1)
        expected = (1 - smoothing) * on_label + smoothing * tf.reduce_mean(logits, 1)
        spread = smoothing / tf.cast(classes, logits.dtype)
        targets = tf.one_hot(labels, classes, 1 - smoothing + spread, spread)
        return [log_total - expected], lambda d: (shares - targets) * d[:, None]

    return crossentropy(logits)[0]
