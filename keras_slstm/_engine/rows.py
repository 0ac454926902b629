"""Small operations on rows that the engine and the layers share."""

from keras import ops

from keras_slstm._backend import backend
from keras_slstm._typing import Tensor

take = backend.take


def count_rows(values: Tensor) -> Tensor:
    return ops.shape(values)[0]


def indices(count: Tensor) -> Tensor:
    return ops.arange(count, dtype="int32")


def total(values: Tensor) -> Tensor:
    return ops.sum(ops.cast(values, "int32"))


def count_each(ids: Tensor, size: Tensor) -> Tensor:
    """How often each of `0…size − 1` is among `ids`."""
    return backend.segment_sum(ops.ones_like(ids), ids, size)


def starts_of(lengths: Tensor) -> Tensor:
    """Where each of some consecutive runs starts."""
    return ops.cumsum(lengths) - lengths


def run_ids(ends: Tensor, size: Tensor) -> Tensor:
    """For each of `size` rows, its run, given where the runs end. Past the last, their number."""
    return ops.cumsum(count_each(ends, size + 1))[:-1]


def inverse(order: Tensor) -> Tensor:
    """The place of each index in a permutation."""
    size = count_rows(order)
    return backend.segment_sum(indices(size), order, size)


def with_last(values: Tensor, last: Tensor) -> Tensor:
    """Integers with one more at their end, which a root's parent or a filler row can point to."""
    return ops.concatenate([values, ops.reshape(ops.cast(last, "int32"), [1])])


def filled_up(values: Tensor, *sizes: Tensor, filler: int = 1) -> Tensor:
    """`values`, with their first axes filled up to `sizes`."""
    after = [size - had for size, had in zip(sizes, ops.shape(values), strict=False)]
    after += [0] * (len(values.shape) - len(sizes))
    # Ones by default: a cell that divides by a row's norm would turn zeros into NaN gradients.
    value = bool(filler) if "bool" in str(values.dtype) else filler
    return ops.pad(values, [[0, count] for count in after], constant_values=value)


def row_lengths(tensor: Tensor) -> Tensor:
    """The length of the second axis in each row of a ragged or dense batch."""
    if backend.is_ragged(tensor):
        return ops.cast(tensor.row_lengths(), "int32")
    rows, length = ops.shape(tensor)[:2]
    return ops.zeros((rows,), "int32") + length


def within(lengths: Tensor, width: Tensor) -> Tensor:
    """`[rows, width]` flags for each row's first `lengths` places."""
    return indices(width)[None] < lengths[:, None]


def as_rows(padded: Tensor) -> Tensor:
    """A dense tensor with its first two axes joined."""
    rows, length, *rest = ops.shape(padded)
    return ops.reshape(padded, (rows * length, *rest))


def padded_in_front(padded: Tensor, lengths: Tensor) -> Tensor:
    """Moves each row's padding from its end to its start."""
    rows, width = ops.shape(padded)[:2]
    columns = (indices(width)[None] + ops.cast(lengths, "int32")[:, None]) % width
    return take(as_rows(padded), indices(rows)[:, None] * width + columns)
