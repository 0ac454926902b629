"""Beam search with a length penalty."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._engine.rows import as_rows, count_rows, indices, take
from keras_slstm._typing import Tensor
from keras_slstm.decoding.steps import NEVER, Step, without


class _Beams(NamedTuple):
    """Each field has `batch * width` rows."""

    ids: Tensor
    log_probabilities: Tensor
    finished: Tensor
    states: Any


class _Best(NamedTuple):
    """Each row's best finished sequence: its score, its length, and the beam that it ended in."""

    score: Tensor
    length: Tensor
    beam: Tensor


def beam_search(
    step: Step,
    start_ids: Tensor,
    states: Any,
    end_id: int,
    max_length: Tensor,
    beam_width: Tensor,
    length_penalty: Tensor = 0.0,
    banned: Sequence[int] = (),
    room: int | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Finds a likely sequence for each row. A width of one is greedy decoding.

    Each step keeps a row's `beam_width` likeliest sequences, finished or not, until all are
    finished. Of all that ever finished, the one with the highest
    `log probability / length ** length_penalty` wins. The end token counts in both.

    Args:
        step: The model. It sees `batch * beam_width` rows, with each row's beams together.
        start_ids: int32 `[batch]`, which the first step reads.
        states: The states that the first step reads, with `batch` rows.
        end_id: The id that finishes a sequence.
        max_length: The most tokens before the end token: one number, or one for each row.
        beam_width: How many sequences to keep for each row.
        length_penalty: Zero compares plain probabilities, and more favours longer sequences.
        banned: Ids that are never chosen.
        room: With static shapes, a bound on `max_length`.

    Returns:
        The padded int32 sequences without their end token, their lengths, and their scores.
    """
    batch, width = count_rows(start_ids), beam_width
    penalty, rows = ops.cast(length_penalty, "float32"), indices(batch * width)
    limits = take(ops.broadcast_to(ops.cast(max_length, "int32"), (batch,)), rows // width)
    first_beams = indices(batch) * width

    def body(t: Tensor, beams: _Beams, best: _Best, tokens: Tensor, parents: Tensor) -> tuple:
        logits, states = step(beams.ids, beams.states)
        size = ops.shape(logits)[1]
        totals = _extended(beams, logits, t >= limits, end_id, banned)
        totals, choices = ops.top_k(ops.reshape(totals, (batch, width * size)), width)
        choices = ops.cast(choices, "int32")
        parent, ids = as_rows(first_beams[:, None] + choices // size), as_rows(choices % size)
        totals, ended = as_rows(totals), ops.equal(ids, end_id)

        scores = totals / ops.cast(t + 1, "float32") ** penalty
        scores = ops.where(ended & ~take(beams.finished, parent), scores, NEVER)
        score, slot = ops.top_k(ops.reshape(scores, (batch, width)), 1)
        found = _Best(score[:, 0], t, first_beams + ops.cast(slot[:, 0], "int32"))
        better = found.score > best.score
        best = _Best(*(ops.where(better, *pair) for pair in zip(found, best, strict=True)))

        finished = ended | ~(totals > NEVER) | (t >= limits)
        beams = _Beams(ids, totals, finished, _rows(states, parent))
        tokens, parents = backend.put_row(tokens, t, ids), backend.put_row(parents, t, parent)
        return t + 1, beams, best, tokens, parents

    # All of a row's beams start alike, so only the first may grow.
    is_first = ops.equal(rows % width, 0)
    ids, states = _rows((start_ids, states), rows // width)
    beams = _Beams(ids, ops.where(is_first, 0.0, NEVER), ~is_first, states)
    best = _Best(ops.full((batch,), NEVER, "float32"), ops.zeros((batch,), "int32"), first_beams)
    steps = (ops.max(limits, initial=0) if room is None else room) + 1
    records = [ops.zeros((steps, batch * width), "int32") for _ in range(2)]
    _, _, best, tokens, parents = backend.while_loop(
        lambda _, beams, *__: ~ops.all(beams.finished),
        body,
        (ops.zeros((), "int32"), beams, best, *records),
    )
    return _traced_back(best, tokens, parents), best.length, best.score


def _rows(values: Any, rows: Tensor) -> Any:
    return keras.tree.map_structure(lambda part: take(part, rows), values)


def _extended(
    beams: _Beams, logits: Tensor, at_limit: Tensor, end_id: int, banned: Sequence[int]
) -> Tensor:
    """The log probability of each beam followed by each token."""
    gains = without(ops.log_softmax(ops.cast(logits, "float32")), banned)
    # A finished beam repeats the end token for free, and one at its limit must pay for it.
    ending = beams.log_probabilities + ops.where(beams.finished, 0.0, gains[:, end_id])
    going_on = ops.where(beams.finished | at_limit, NEVER, beams.log_probabilities)
    totals = going_on[:, None] + gains
    return ops.concatenate([totals[:, :end_id], ending[:, None], totals[:, end_id + 1 :]], axis=1)


def _traced_back(best: _Best, tokens: Tensor, parents: Tensor) -> Tensor:
    """Follows each winner from its end to its start, through `[steps, beams]` records."""

    def body(t: Tensor, beam: Tensor, found: Tensor) -> tuple:
        beam = ops.where(t < best.length, take(parents[t + 1], beam), beam)
        return t - 1, beam, backend.put_row(found, t, take(tokens[t], beam))

    found = ops.zeros((count_rows(tokens), count_rows(best.beam)), "int32")
    start = ops.max(best.length, initial=0) - 1, best.beam, found
    return ops.transpose(backend.while_loop(lambda t, *_: t >= 0, body, start)[2])
