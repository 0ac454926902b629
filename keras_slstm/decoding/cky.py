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
    # A spare line lets a turn take two widths.
    lasts = ops.minimum(indices(words + 1)[:, None] + places, words - 1)
    by_width = take(
        ops.reshape(ops.transpose(scores, [1, 2, 0]), (words * words, rows)), places * words + lasts
    )
    by_width = ops.reshape(by_width, (words + 1, words * rows))
    left_sizes = _left_sizes(by_width, rows, ops.max(lengths, initial=1))

    line, lengths = words * rows, ops.maximum(lengths, 1)[:, None]
    whole = (lengths - 1) * line + indices(rows)[:, None] + 0 * places
    is_split = (places > 0) & (places < lengths)
    spans = ops.where(is_split, _descended(whole, left_sizes, line, rows), whole)
    starts = spans % line // ops.maximum(rows, 1)
    return starts, starts + spans // line + 1


def _left_sizes(by_width: Tensor, rows: Tensor, longest: Tensor) -> Tensor:
    """For each span, flat, how many words the left part of its best bracketing has."""
    shape = ops.shape(by_width)
    spare, size = ops.zeros((rows,), by_width.dtype), shape[0] * shape[1]

    def following(rights: Tensor, best: Tensor) -> Tensor:
        """One word wider, each right part begins one word later, behind a left part one longer."""
        return ops.slice(ops.concatenate([best, rights, spare]), [rows], [size])

    def widen(width: Tensor, lefts: Tensor, rights: Tensor, sizes: Tensor) -> tuple:
        totals = lefts + ops.reshape(rights, shape)
        best = ops.max(totals, axis=0) + take(by_width, width)
        sizes = backend.put_row(sizes, width, backend.argmax(totals, 0))
        return width + 1, backend.put_row(lefts, width, best), following(rights, best), sizes

    lefts = ops.zeros(shape, by_width.dtype)
    rights = following(ops.full((size,), _NEVER, by_width.dtype), lefts[0])
    start = ops.convert_to_tensor(1, "int32"), lefts, rights, ops.zeros(shape, "int32")
    # In an export, a turn costs as much as the work for one width.
    *_, sizes = backend.while_loop(
        lambda width, *_: width < longest, lambda *now: widen(*widen(*now)), start
    )
    return ops.reshape(sizes, [-1]) + 1


def _descended(spans: Tensor, left_sizes: Tensor, line: Tensor, rows: Tensor) -> Tensor:
    """Each place of each row walks down from its span in `spans`, to the one that splits there."""
    own = indices(ops.shape(left_sizes)[0])
    is_word = own < line
    splits = own % line // ops.maximum(rows, 1) + left_sizes
    parts = own % line + (left_sizes - 1) * line, own, own + left_sizes * (rows - line)
    # For each span: its left part, itself, and its right part.
    onward = ops.reshape(ops.where(is_word[:, None], own[:, None], ops.stack(parts, 1)), [-1])
    places = indices(ops.shape(spans)[1])

    def lower(spans: Tensor) -> Tensor:
        return take(onward, 3 * spans + 1 + ops.sign(places - take(splits, spans)))

    def two_lower(_: Tensor, spans: Tensor) -> tuple[Tensor, Tensor]:
        return (between := lower(spans)), lower(between)

    return backend.while_loop(
        lambda before, now: ops.any(ops.not_equal(before, now)), two_lower, (spans - 1, spans)
    )[1]
