"""Which rows go into each batch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_slstm._engine.sizes import divided_up

# Rows are sorted within pools. A pool is a small share of the data, so that epochs differ.
_MIN_POOLS, _MAX_POOL_BATCHES = 8, 64


class Order(NamedTuple):
    """Which rows go together, in which epoch."""

    size: int
    batch_size: int
    shuffle: bool = False
    seed: int | None = None
    #: If given, a shuffled batch holds rows of like length.
    lengths: np.ndarray | None = None

    @property
    def num_batches(self) -> int:
        return divided_up(self.size, self.batch_size)

    def epoch(self, seed: int) -> Sequence[np.ndarray]:
        """The rows of each batch."""
        rng = np.random.default_rng(seed)
        rows = rng.permutation(self.size) if self.shuffle else np.arange(self.size)
        if not self.shuffle or self.lengths is None:
            return np.split(rows, range(self.batch_size, self.size, self.batch_size))
        pool = self.batch_size * np.clip(self.num_batches // _MIN_POOLS, 1, _MAX_POOL_BATCHES)
        rows = rows[np.lexsort([self.lengths[rows], np.arange(self.size) // pool])]
        batches = np.split(rows, range(self.batch_size, self.size, self.batch_size))
        return [batches[index] for index in rng.permutation(len(batches))]
