"""Embedding gradients and updates that touch only the rows that a step uses.

JAX's gradients are dense. So each dense array is noted beside the rows that it is made of. Whoever
is handed that very array may use the rows instead, and XLA then drops what nobody read.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import jax
import jax.numpy as jnp
import keras

from keras_slstm._backend.base import RowsUsed, is_embedding
from keras_slstm._typing import Tensor


class _Note(NamedTuple):
    """`dense` is `base` with new `rows` at `ids`. An id past the end stands for no row."""

    dense: Tensor
    base: Tensor
    ids: Tensor
    rows: Tensor


_notes: ContextVar[dict[int, _Note] | None] = ContextVar("notes", default=None)


@contextmanager
def noting() -> Iterator[None]:
    """Around the trace of a training step."""
    token = _notes.set({})
    try:
        yield
    finally:
        _notes.reset(token)


def look_up(table: Tensor, ids: Tensor) -> Tensor:
    def plainly(table: Tensor, ids: Tensor) -> Tensor:
        return jnp.take(table, ids, axis=0, mode="clip")

    def gradient(ids: Tensor, d: Tensor) -> tuple[Tensor, None]:
        ids = jnp.clip(ids.ravel(), 0, shape[0] - 1)
        last = jnp.zeros(shape[0], "int32").at[ids].max(jnp.arange(len(ids), dtype="int32"))[ids]
        rows = jax.ops.segment_sum(d.reshape(-1, shape[1]), last, len(ids))
        return _with_rows(
            jnp.zeros(shape, d.dtype), jnp.where(_moves(rows), ids, shape[0]), rows
        ), None

    if _notes.get() is None:
        return plainly(table, ids)
    shape, function = table.shape, jax.custom_vjp(plainly)
    function.defvjp(lambda table, ids: (plainly(table, ids), ids), gradient)
    return function(table, ids)


def rows_used(gradient: Tensor, variable: keras.Variable) -> RowsUsed:
    if note := _note_on(gradient):
        return _PickedRows(note.ids, note.rows)
    return _MaskedRows(gradient) if is_embedding(variable) else RowsUsed(gradient)


def clipped(gradients: list[Tensor], clip: Callable) -> list[Tensor]:
    notes = list(map(_note_on, gradients))
    shorter = clip([note.rows if note else g for note, g in zip(notes, gradients, strict=True)])
    return [
        _with_rows(note.base, note.ids, g) if note else g
        for note, g in zip(notes, shorter, strict=True)
    ]


def unless(failed: Tensor, old: Tensor, new: Tensor) -> Tensor:
    """`new`, or else `old`, without a pass over rows that did not change."""
    if (note := _note_on(new)) and note.base is old:
        return _with_rows(old, jnp.where(failed, len(old), note.ids), note.rows)
    return jnp.where(failed, old, new)


class _PickedRows(RowsUsed):
    def __init__(self, ids: Tensor, rows: Tensor):
        super().__init__(rows)
        self._ids = ids

    def read(self, variable: keras.Variable) -> Tensor:
        return jnp.take(variable.value, self._ids, axis=0, mode="clip")

    def write(self, variable: keras.Variable, rows: Tensor) -> None:
        variable.assign(_with_rows(variable.value, self._ids, rows))


class _MaskedRows(RowsUsed):
    def write(self, variable: keras.Variable, rows: Tensor) -> None:
        variable.assign(jnp.where(_moves(self.gradient)[:, None], rows, variable.value))


def _moves(gradient: Tensor) -> Tensor:
    return jnp.any(gradient != 0, axis=1)


def _with_rows(base: Tensor, ids: Tensor, rows: Tensor) -> Tensor:
    dense = base.at[ids].set(rows, mode="drop")
    if (notes := _notes.get()) is not None:
        notes[id(dense)] = _Note(dense, base, ids, rows)
    return dense


def _note_on(dense: Tensor) -> _Note | None:
    return (_notes.get() or {}).get(id(dense))
