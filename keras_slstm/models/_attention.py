"""Multiplicative attention (Luong et al. 2015)."""

from collections.abc import Callable
from functools import partial

import tensorflow as tf

from keras_slstm._typing import Tensor

_IGNORED_SCORE = -1e30


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, real: Tensor, dtype: str, product: Callable
) -> tuple[Tensor, Tensor]:
    """A mean of the `real` values for each of `[batch, n]` queries, and its weights in `dtype`.

    `product` is `tf.matmul` where the same shapes come many times, else `product_for_new_shapes`.
    """
    scores = tf.cast(product(queries, keys, transpose_b=True), dtype)
    weights = tf.nn.softmax(tf.where(real[:, None], scores, _IGNORED_SCORE))
    # An empty source would otherwise attend to its padding.
    weights *= tf.cast(real[:, None], dtype)
    return product(tf.cast(weights, values.dtype), values), weights


def product_for_new_shapes(a: Tensor, b: Tensor, transpose_b: bool = False) -> Tensor:
    """A batched product. `tf.matmul` is faster, but on a CPU keeps 600 kB for each new shape."""
    if a.dtype == tf.float16:  # The op below has no such kernel on a CPU.
        return tf.matmul(a, b, transpose_b=transpose_b)
    product = partial(tf.raw_ops.BatchMatMulV3, Tout=a.dtype)

    # TensorFlow's own gradient of that op goes back to `tf.matmul`.
    @tf.custom_gradient
    def multiply(a: Tensor, b: Tensor) -> tuple[Tensor, Callable]:
        def gradient(d: Tensor) -> tuple[Tensor, Tensor]:
            left, right = (d, a) if transpose_b else (a, d)
            return product(x=d, y=b, adj_y=not transpose_b), product(x=left, y=right, adj_x=True)

        return product(x=a, y=b, adj_y=transpose_b), gradient

    return multiply(a, b)
