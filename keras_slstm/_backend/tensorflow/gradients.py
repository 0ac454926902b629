"""Sparse gradients, and clipping them as the sum that the weights will see."""

from collections.abc import Callable
from typing import NamedTuple

import keras
import tensorflow as tf

from keras_slstm._backend.base import RowsUsed
from keras_slstm._backend.tensorflow.purpose import is_under_xla
from keras_slstm._typing import Tensor


class Limits(NamedTuple):
    """The three ways in which a Keras optimizer clips. At most one is set."""

    global_clipnorm: float | None = None
    clipnorm: float | None = None
    clipvalue: float | None = None

    @classmethod
    def of(cls, optimizer: keras.Optimizer) -> Limits:
        inner = getattr(optimizer, "inner_optimizer", optimizer)
        return cls(*(getattr(inner, name) for name in cls._fields))


class SparseRows(RowsUsed):
    """The rows that a sparse gradient names, or all. Under replicas, a variable is one copy's."""

    def __init__(self, gradient: Tensor):
        gradient = summed(gradient)
        self._rows = gradient.indices if is_sparse(gradient) else None
        super().__init__(gradient if self._rows is None else gradient.values)

    def read(self, variable: Tensor) -> Tensor:
        values = _own(variable)
        return tf.convert_to_tensor(values) if self._rows is None else tf.gather(values, self._rows)

    def write(self, variable: Tensor, rows: Tensor) -> None:
        if self._rows is None:
            _own(variable).assign(rows)
        else:
            _own(variable).scatter_update(tf.IndexedSlices(rows, self._rows))

    def subtract(self, variable: Tensor, change: Tensor) -> None:
        variable = _own(variable)
        if self._rows is None:
            variable.assign_sub(change)
            return
        variable.scatter_sub(tf.IndexedSlices(change, self._rows))
        if "CPU" in variable.device and not is_under_xla():
            # After a scatter TensorFlow copies a variable on each read, and Keras's `Embedding`
            # reads its whole table in order to gather from it.
            tf.raw_ops.DisableCopyOnRead(resource=variable.handle)


def _own(variable: Tensor) -> tf.Variable:
    return variable.value if isinstance(variable, keras.Variable) else variable


class _DivisibleRows(tf.IndexedSlices):
    def __truediv__(self, divisor: float) -> tf.IndexedSlices:
        return tf.IndexedSlices(self.values / divisor, self.indices, self.dense_shape)


def divisible(g: Tensor) -> Tensor:
    """Keras undoes a `loss_scale_factor` with `/`, which sparse gradients lack."""
    return _DivisibleRows(g.values, g.indices, g.dense_shape) if is_sparse(g) else g


def count_replicas() -> int:
    replica = tf.distribute.get_replica_context()
    return 1 if replica is None else replica.num_replicas_in_sync


def is_sparse(gradient: Tensor) -> bool:
    return isinstance(gradient, tf.IndexedSlices)


def summed(gradient: Tensor) -> Tensor:
    """The same gradient, naming each row once if it is sparse."""
    if not is_sparse(gradient):
        return gradient
    rows, positions = tf.unique(gradient.indices)
    values = tf.math.unsorted_segment_sum(gradient.values, positions, tf.size(rows))
    return tf.IndexedSlices(values, rows, gradient.dense_shape)


def clipped(gradients: list[Tensor], limits: Limits, loss_scale: Tensor = 1.0) -> list[Tensor]:
    """Keras would measure repeated rows apart, or make the gradients dense."""
    if not any(limits):
        return gradients
    gradients = list(map(summed, gradients))
    size = next(filter(None, limits))
    limit = size * tf.cast(loss_scale, gradients[0].dtype)
    if limits.global_clipnorm:
        return tf.clip_by_global_norm(gradients, limit)[0]
    if limits.clipnorm:
        return [tf.clip_by_norm(gradient, limit) for gradient in gradients]
    # An overflow must stay visible, so that loss scaling skips the step.
    return _each(gradients, lambda g: tf.clip_by_value(g, -limit, limit) + 0 * g)


def clipped_for(
    optimizer: keras.Optimizer, gradients: list[Tensor], clip_norm: float | None
) -> list[Tensor]:
    """What to hand `optimizer` for one clipped step: by its own limits, or else by `clip_norm`."""
    own, loss_scale = Limits.of(optimizer), optimizer.scale_loss(1.0)
    limits = own if any(own) else Limits(clip_norm)
    if not gradients or not (any(limits) or any(map(is_sparse, gradients))):
        return gradients
    if count_replicas() == 1:
        return gradients if any(own) else clipped(gradients, limits, loss_scale)
    # Keras clips each replica's gradient, and squares its rows apart. Here the first brings all.
    replica = tf.distribute.get_replica_context()
    whole = clipped(list(map(summed, replica.all_reduce("SUM", gradients))), limits, loss_scale)
    is_first = tf.equal(replica.replica_id_in_sync_group, 0)
    return _each(whole, lambda g: g * tf.cast(is_first, g.dtype))


def _each(gradients: list[Tensor], change: Callable[[Tensor], Tensor]) -> list[Tensor]:
    return [
        tf.IndexedSlices(change(g.values), g.indices, g.dense_shape) if is_sparse(g) else change(g)
        for g in gradients
    ]
