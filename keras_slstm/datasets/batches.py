"""A source of batches, as the kind of dataset that the back end's `fit` takes best."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count as counting
from typing import Any

import keras
import numpy as np

from keras_slstm._arguments import require_whole
from keras_slstm._backend import backend
from keras_slstm.datasets.order import Order
from keras_slstm.datasets.ragged import rows_of


def as_dataset(columns: Any, order: Order, pad: Callable | None = None) -> Any:
    """A `tf.data.Dataset` on TensorFlow, and elsewhere a `keras.utils.PyDataset`.

    Args:
        columns: A nest of arrays, `Ragged`s and `Coded`s. A batch has some rows of each.
        pad: Turns each `Ragged` of a batch into an array.
    """
    require_whole(1, batch_size=order.batch_size)
    if backend.has_ragged:
        from keras_slstm.tensorflow.datasets import tf_dataset

        return tf_dataset(columns, order, pad)
    gather = partial(rows_of, columns)
    return Batches.of_rows(gather if pad is None else lambda rows: pad(gather(rows)), order)


def as_tensors(batch: Any) -> Any:
    """A nest of arrays and `Ragged`s, as tensors on TensorFlow, and elsewhere as it is."""
    if not backend.has_ragged:
        return batch
    from keras_slstm.tensorflow.datasets import tf_tensors

    return tf_tensors(batch)


class Batches(keras.utils.PyDataset):
    """`get(index)` for each of `count` batches, with `tf.data`'s `take`, `skip` and `repeat`."""

    def __init__(self, get: Callable[[int], Any], count: int | None, reshuffle: Callable[[], None]):
        super().__init__()
        self._get, self._count, self._reshuffle = get, count, reshuffle

    @classmethod
    def of_rows(cls, gather: Callable[[np.ndarray], Any], order: Order) -> Batches:
        # Without a seed, `keras.utils.set_random_seed` decides.
        is_open = order.shuffle and order.seed is None
        seeds = np.random.default_rng(np.random.randint(2**31) if is_open else order.seed)
        rows: list[np.ndarray] = []

        def reshuffle() -> None:
            rows[:] = order.epoch(int(seeds.integers(2**31)))

        reshuffle()
        return cls(lambda index: gather(rows[index]), order.num_batches, reshuffle)

    @property
    def num_batches(self) -> int | None:
        return self._count

    def __len__(self) -> int:
        if self._count is None:
            raise TypeError("The dataset is infinite.")
        return self._count

    def __getitem__(self, index: int) -> Any:
        return self._get(index)

    def __iter__(self) -> Iterator[Any]:
        yield from map(self._get, counting() if self._count is None else range(self._count))
        self._reshuffle()

    def on_epoch_end(self) -> None:
        self._reshuffle()

    def take(self, count: int) -> Batches:
        kept = count if self._count is None else min(count, self._count)
        return Batches(self._get, kept, self._reshuffle)

    def skip(self, count: int) -> Batches:
        left = None if self._count is None else max(self._count - count, 0)
        return Batches(lambda index: self._get(index + count), left, self._reshuffle)

    def repeat(self, count: int | None = None) -> Batches:
        size = len(self)

        def get(index: int) -> Any:
            if index and not index % size:
                self._reshuffle()
            return self._get(index % size)

        return Batches(get, count and count * size, lambda: None)
