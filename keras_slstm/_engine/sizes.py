"""Rounding changing sizes up, so that they share few compiled loops and kernels."""

from typing import Any

import tensorflow as tf

from keras_slstm._typing import Tensor
from keras_slstm.cells.sequence_cell import SequenceCell


def divided_up(count: Tensor, divisor: Tensor) -> Tensor:
    return (count + divisor - 1) // divisor


def rounded_up(size: Tensor) -> Tensor:
    """The next positive size with four significant bits: one of eight in each doubling."""
    grains = tf.constant([2**power for power in range(27)])
    grain = tf.reduce_max(tf.where(8 * grains <= size, grains, 1))
    return tf.maximum(divided_up(size, grain) * grain, 1)


def padded(values: Tensor, *sizes: Tensor) -> Tensor:
    """`values`, with their first axes filled up to `sizes`."""
    after = [size - tf.shape(values)[axis] for axis, size in enumerate(sizes)]
    after += [0] * (values.shape.rank - len(sizes))
    # Ones, because a cell that divides by a row's norm would turn zeros into NaN gradients.
    filler = tf.ones([], values.dtype)
    return tf.pad(values, [[0, count] for count in after], constant_values=filler)


def project_padded(cell: SequenceCell, rows: Tensor) -> Any:
    """`cell.project(rows)`, without a new kernel for each row count. See `plus_bias`."""
    count = tf.shape(rows)[0]
    projected = cell.project(padded(rows, rounded_up(count)))
    return tf.nest.map_structure(lambda part: part[:count], projected)
