"""Multiplicative attention (Luong et al. 2015)."""

from collections.abc import Callable

from keras import ops

from keras_slstm._typing import Tensor

_IGNORED_SCORE = -1e30


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, real: Tensor, dtype: str, product: Callable
) -> tuple[Tensor, Tensor]:
    """A mean of the `real` values for each of `[batch, n]` queries, and its weights in `dtype`.

    `product` is `usual_product` where the same shapes come many times, else the back end's.
    """
    scores = ops.cast(product(queries, keys, transpose_b=True), dtype)
    # `ops.softmax` would warn of a source with one token.
    weights = ops.exp(ops.log_softmax(ops.where(real[:, None], scores, _IGNORED_SCORE)))
    # An empty source would otherwise attend to its padding.
    weights = weights * ops.cast(real[:, None], dtype)
    return product(ops.cast(weights, values.dtype), values), weights


def usual_product(a: Tensor, b: Tensor, transpose_b: bool = False) -> Tensor:
    return ops.einsum("bik,bjk->bij", a, b) if transpose_b else ops.matmul(a, b)
