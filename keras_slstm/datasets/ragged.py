"""Rows of different lengths, in NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, NoReturn

import keras
import numpy as np


@dataclass(frozen=True, eq=False)
class Ragged:
    """Row `i` is `values[row_splits[i] : row_splits[i + 1]]`, as in a `tf.RaggedTensor`.

    On a back end without ragged tensors, the built-in models take these in their place.
    """

    values: Any
    row_splits: np.ndarray

    @classmethod
    def from_lengths(cls, values: Any, lengths: Sequence[int] | np.ndarray) -> Ragged:
        return cls(values, np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]))

    @classmethod
    def from_lists(cls, rows: Sequence, dtype: Any, ragged_rank: int = 1) -> Ragged:
        flat = list(chain.from_iterable(rows))
        inner = ragged_rank - 1
        values = cls.from_lists(flat, dtype, inner) if inner else np.array(flat, dtype)
        return cls.from_lengths(values, [len(row) for row in rows])

    @classmethod
    def from_padded(cls, padded: np.ndarray, lengths: np.ndarray) -> Ragged:
        return cls.from_lengths(padded[_within(lengths, padded.shape[1])], lengths)

    def __len__(self) -> int:
        return len(self.row_splits) - 1

    def __getitem__(self, rows: np.ndarray) -> Ragged:
        """The rows with these indices."""
        starts = self.row_splits[rows]
        lengths = self.row_splits[rows + 1] - starts
        splits = np.concatenate([[0], np.cumsum(lengths)])
        places = np.repeat(starts - splits[:-1], lengths) + np.arange(splits[-1])
        return Ragged(self.values[places], splits)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            "Ragged tensors need the TensorFlow back end, and only the built-in models do without. "
            "For your own, give `tree_dataset` or `tree_tensors` a `vocabulary` and `padded=True`."
        )

    def row_lengths(self) -> np.ndarray:
        return np.diff(self.row_splits)

    def with_values(self, values: Any) -> Ragged:
        return Ragged(values, self.row_splits)

    def to_list(self) -> list:
        flat = self.values.to_list() if isinstance(self.values, Ragged) else self.values.tolist()
        return [flat[start:end] for start, end in pairwise(self.row_splits)]

    def padded(self, blank: Any, *widths: int) -> np.ndarray:
        """A dense array, with a width for each ragged axis. By default, that of its longest row."""
        values = self.values
        if isinstance(values, Ragged):
            values = values.padded(blank, *widths[1:])
        width = widths[0] if widths else self.longest()
        dense = np.full((len(self), width, *values.shape[1:]), blank, values.dtype)
        dense[_within(self.row_lengths(), width)] = values
        return dense

    def longest(self) -> int:
        return int(self.row_lengths().max(initial=0))


@dataclass(frozen=True, eq=False)
class Coded:
    """The array `table[codes]`, which is worked out only for the rows that are asked for."""

    table: np.ndarray
    codes: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.table[self.codes[rows]]


def rows_of(columns: Any, rows: np.ndarray) -> Any:
    """Those rows of each array, `Ragged` or `Coded` in a nest."""
    return keras.tree.map_structure(lambda part: part if part is None else part[rows], columns)


def _within(lengths: np.ndarray, width: int) -> np.ndarray:
    return np.arange(width) < lengths[:, None]
