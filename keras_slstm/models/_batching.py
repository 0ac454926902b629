"""Batches of texts of like length, so that little work goes to padding."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from keras_slstm._arguments import require_whole
from keras_slstm.datasets.batches import as_dataset
from keras_slstm.datasets.order import Order

# Bounds a batch's padded size, so that one long text does not make many rows long.
_MAX_BATCH_TOKENS = 1 << 15
# A further batch must spare this much padding. Its rows are one of a few numbers, as each compiles.
_WORTH_A_BATCH, _CUTS = 1 << 10, (16, 32, 64, 128)


def batched_dataset(
    columns: Any,
    lengths: np.ndarray,
    batch_size: int,
    shuffle: bool,
    seed: int | None,
) -> Any:
    """Batches of the rows of `columns`: in order, or shuffled with like `lengths` together."""
    if not len(lengths):
        raise ValueError("There is no text to make a dataset of.")
    return as_dataset(columns, Order(len(lengths), batch_size, shuffle, seed, lengths))


def like_lengths(lengths: np.ndarray, batch_size: int) -> Iterator[np.ndarray]:
    """The rows of each batch for inference, longest first."""
    require_whole(1, batch_size=batch_size)
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        rows = int(np.clip(_MAX_BATCH_TOKENS // max(lengths[order[0]], 1), 1, batch_size))
        rows = _before_much_shorter(lengths[order[:rows]])
        yield order[:rows]
        order = order[rows:]


def _before_much_shorter(lengths: np.ndarray) -> int:
    """How many of these falling lengths to pad together."""
    cuts = [cut for cut in _CUTS if cut < len(lengths)]
    spared = {cut: (lengths[0] - lengths[cut]) * (len(lengths) - cut) for cut in cuts}
    worth = max(_WORTH_A_BATCH, lengths[0] * len(lengths) // 4)
    return max(
        (cut for cut in cuts if spared[cut] >= worth), key=spared.__getitem__, default=len(lengths)
    )
