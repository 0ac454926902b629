"""Rounding sizes up, so that batches share a few compiled loops and kernels."""

from typing import Any

import numpy as np
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._typing import Tensor


def divided_up(count: Tensor, divisor: Tensor) -> Tensor:
    return (count + divisor - 1) // divisor


def rounded_up(size: Tensor, per_doubling: int = 8, smallest: int = 1) -> Tensor:
    """The next of the sizes that have `per_doubling` even steps from one power of 2 to the next."""
    xp, grains = library_for(size), 2 ** np.arange(27, dtype="int32")
    grain = xp.max(xp.where(xp.less_equal(grains, size // per_doubling), grains, 1))
    return as_size(xp.maximum(divided_up(size, grain) * grain, smallest))


def width_for(length: int) -> int:
    """The columns for rows of at most this length. With static shapes, one of a few numbers."""
    return rounded_up(length, 2, smallest=8) if backend.has_static_shapes else max(length, 1)


def library_for(*sizes: Tensor) -> Any:
    """NumPy for sizes that are known, which `keras.ops` would turn into tensors."""
    return ops if any(map(ops.is_tensor, sizes)) else np


def as_size(size: Tensor) -> Tensor:
    return size if ops.is_tensor(size) else int(size)
