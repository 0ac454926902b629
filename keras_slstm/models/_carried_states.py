"""The states that truncated back-propagation hands from one batch to the next."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._typing import Tensor
from keras_slstm.text.vocabulary import START_ID

# After the label −1, any token may come.
_ANY, _NO_STREAM = -1, -2
_in_use: ContextVar[Carrying | None] = ContextVar("carried_states", default=None)


class CarriedStates:
    """Holds `count` states of any batch size, apart for each replica.

    Keras's `stateful=True` would fix the batch size and carry through `predict` too. This is a
    plain object, so that the states are neither saved nor exported.
    """

    def __init__(self, count: int, units: int, dtype: str):
        self.stored = backend.kept(lambda: ops.zeros((count, 0, units), dtype))
        #: For each row, the id with which its stream goes on.
        self.awaited = backend.kept(lambda: ops.zeros((0,), "int32"))

    @staticmethod
    def current() -> Carrying | None:
        return _in_use.get()

    @contextmanager
    def in_use(self, labels: Tensor) -> Iterator[None]:
        token = _in_use.set(Carrying(self, labels))
        try:
            yield
        finally:
            _in_use.reset(token)

    def reset(self) -> None:
        rows = self.awaited.read().shape[0] if backend.has_static_shapes else 0
        self.awaited.assign(ops.full((rows,), _NO_STREAM, "int32"))


class Carrying:
    """One step's use of the states."""

    def __init__(self, states: CarriedStates, labels: Tensor):
        self._states, self._labels = states, labels

    def read(self, first_ids: Tensor) -> list[Tensor]:
        """The stored states for rows that go on with their streams, and zeros for the others."""
        rows, stored = ops.shape(first_ids)[0], self._states.stored.read()
        awaited = self._states.awaited.read()
        # States left by a batch of another size belong to other streams.
        same_size = ops.equal(rows, ops.shape(awaited)[0])
        awaited = ops.pad(awaited, [[0, rows]])[:rows]
        starts = ops.equal(first_ids, START_ID)
        goes_on = same_size & ~starts & (ops.equal(awaited, first_ids) | ops.equal(awaited, _ANY))
        self._in_stream = starts | goes_on
        resized = ops.pad(stored, [[0, 0], [0, rows], [0, 0]])[:, :rows]
        states = ops.where(goes_on[:, None], resized, 0)
        return list(ops.unstack(ops.reshape(states, (stored.shape[0], rows, stored.shape[2]))))

    def write(self, states: list[Tensor]) -> None:
        labels = self._labels
        are_ids = ops.is_tensor(labels) or isinstance(labels, np.ndarray)
        are_ids = are_ids and not backend.is_ragged(labels) and len(labels.shape) == 2
        last = ops.cast(labels[:, -1], "int32") if are_ids else _ANY
        self._states.awaited.assign(ops.cast(ops.where(self._in_stream, last, _NO_STREAM), "int32"))
        self._states.stored.assign(ops.stop_gradient(ops.stack(states)))
