"""The best binary bracketing of each row, by the CKY algorithm."""

from keras import ops

from keras_slstm._backend import backend
from keras_slstm._engine.rows import indices, take
from keras_slstm._typing import Tensor

_NEVER = -1e9


def best_spans(scores: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """The bracketing with the highest sum of `scores[row, first word, last word]`.

    Returns:
        `[rows, words]` starts and ends of the span that splits before each word. For a row's first
        word and for padding, that is the whole row.
    """
    rows, words = ops.shape(scores)[:2]
    places = indices(words)
    # From here on, a table has a line for each width, which lists spans by start and then by row.
    line = words * rows
    lasts = ops.minimum(places[:, None] + places, words - 1)
    by_width = take(
        ops.reshape(ops.transpose(scores, [1, 2, 0]), (words * words, rows)), places * words + lasts
    )
    by_width = ops.reshape(by_width, (words, line))
    left_sizes = _left_sizes(by_width, rows, ops.max(lengths, initial=1))

    row, splits = indices(rows)[:, None], ops.broadcast_to(places, (rows, words))
    is_split = (splits > 0) & (splits < lengths[:, None])

    def split_of(starts: Tensor, ends: Tensor) -> Tensor:
        found = starts + take(left_sizes, (ends - starts - 1) * line + starts * rows + row)
        return ops.where(is_split, found, splits)

    def descend(starts: Tensor, ends: Tensor, found: Tensor) -> tuple:
        starts, ends = (
            ops.where(found < splits, found, starts),
            ops.where(found > splits, found, ends),
        )
        return starts, ends, split_of(starts, ends)

    # Every place walks down from the root, to the span that splits there.
    whole = (
        ops.zeros_like(splits),
        ops.broadcast_to(ops.maximum(lengths, 1)[:, None], (rows, words)),
    )
    starts, ends, _ = backend.while_loop(
        lambda *now: ops.any(ops.not_equal(now[2], splits)), descend, (*whole, split_of(*whole))
    )
    return starts, ends


def _left_sizes(by_width: Tensor, rows: Tensor, longest: Tensor) -> Tensor:
    """For each span, flat, how many words the left part of its best bracketing has."""
    shape = ops.shape(by_width)
    spare = ops.zeros((rows,), by_width.dtype)

    def following(rights: Tensor, best: Tensor) -> Tensor:
        """One word wider, each right part begins one word later, behind a left part one longer."""
        flat = ops.concatenate([best, ops.reshape(rights, [-1]), spare])
        return ops.reshape(ops.slice(flat, [rows], [shape[0] * shape[1]]), shape)

    def widen(width: Tensor, lefts: Tensor, rights: Tensor, sizes: Tensor) -> tuple:
        totals = lefts + rights
        best = ops.max(totals, axis=0) + take(by_width, width)
        sizes = backend.put_row(sizes, width, ops.argmax(totals, axis=0))
        return width + 1, backend.put_row(lefts, width, best), following(rights, best), sizes

    lefts = ops.zeros(shape, by_width.dtype)
    rights = following(lefts + _NEVER, lefts[0])
    start = ops.convert_to_tensor(1, "int32"), lefts, rights, ops.zeros(shape, "int32")
    sizes = backend.while_loop(lambda width, *_: width < longest, widen, start)[-1]
    return ops.reshape(sizes, [-1]) + 1
