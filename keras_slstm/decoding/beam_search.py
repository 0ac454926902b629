"""Beam search with a length penalty."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from keras_slstm._typing import Tensor
from keras_slstm.decoding.steps import Step, id_array, loop, without

_NEVER = -float("inf")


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
) -> tuple[tf.RaggedTensor, Tensor]:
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

    Returns:
        The int32 `[batch, (length)]` sequences without their end token, and their scores.
    """
    batch, width = tf.shape(start_ids)[0], tf.cast(beam_width, tf.int32)
    penalty = tf.cast(length_penalty, tf.float32)
    limits = tf.repeat(tf.broadcast_to(tf.cast(max_length, tf.int32), [batch]), width)
    first_beams = tf.range(batch) * width

    def body(t: Tensor, beams: _Beams, best: _Best, tokens: Any, parents: Any) -> tuple:
        logits, states = step(beams.ids, beams.states)
        size = tf.shape(logits)[1]
        totals = _extended(beams, logits, t >= limits, end_id, banned)
        totals, choices = tf.math.top_k(tf.reshape(totals, [batch, width * size]), width)
        parent = tf.reshape(first_beams[:, None] + choices // size, [-1])
        ids, totals = tf.reshape(choices % size, [-1]), tf.reshape(totals, [-1])
        ended = tf.equal(ids, end_id)

        scores = totals / tf.cast(t + 1, tf.float32) ** penalty
        scores = tf.where(ended & ~tf.gather(beams.finished, parent), scores, _NEVER)
        score, slot = tf.math.top_k(tf.reshape(scores, [batch, width]), 1)
        found = _Best(score[:, 0], t, first_beams + slot[:, 0])
        better = found.score > best.score
        best = _Best(*(tf.where(better, *pair) for pair in zip(found, best, strict=True)))

        states = tf.nest.map_structure(lambda state: tf.gather(state, parent), states)
        beams = _Beams(ids, totals, ended | ~(totals > _NEVER) | (t >= limits), states)
        return t + 1, beams, best, tokens.write(t + 1, ids), parents.write(t + 1, parent)

    # All of a row's beams start alike, so only the first may grow.
    is_first = tf.equal(tf.range(batch * width) % width, 0)
    beams = _Beams(
        tf.repeat(start_ids, width),
        tf.where(is_first, 0.0, _NEVER),
        ~is_first,
        tf.nest.map_structure(lambda state: tf.repeat(state, width, axis=0), states),
    )
    best = _Best(tf.fill([batch], _NEVER), tf.zeros([batch], tf.int32), first_beams)
    records = [id_array(1).write(0, beams.ids) for _ in range(2)]
    _, _, best, tokens, parents = loop(
        lambda _, beams, *__: ~tf.reduce_all(beams.finished),
        body,
        (tf.constant(0), beams, best, *records),
    )
    return _traced_back(best, tokens.stack()[1:], parents.stack()[1:]), best.score


def _extended(
    beams: _Beams, logits: Tensor, at_limit: Tensor, end_id: int, banned: Sequence[int]
) -> Tensor:
    """The log probability of each beam followed by each token."""
    gains = without(tf.nn.log_softmax(tf.cast(logits, tf.float32)), banned)
    # A finished beam repeats the end token for free, and one at its limit must pay for it.
    ending = beams.log_probabilities + tf.where(beams.finished, 0.0, gains[:, end_id])
    going_on = tf.where(beams.finished | at_limit, _NEVER, beams.log_probabilities)
    rows = tf.range(tf.size(ending))
    ends = tf.stack([rows, tf.fill(tf.shape(rows), end_id)], axis=1)
    return tf.tensor_scatter_nd_update(going_on[:, None] + gains, ends, ending)


def _traced_back(best: _Best, tokens: Tensor, parents: Tensor) -> tf.RaggedTensor:
    """Follows each winner from its end to its start, through `[steps, beams]` records."""

    def body(t: Tensor, beam: Tensor, found: tf.TensorArray) -> tuple:
        beam = tf.where(t < best.length, tf.gather(parents[t + 1], beam), beam)
        return t - 1, beam, found.write(found.size(), tf.gather(tokens[t], beam))

    start = (tf.shape(tokens)[0] - 2, best.beam, id_array(1).write(0, best.beam))
    *_, found = loop(lambda t, *_: t >= 0, body, start)
    return tf.RaggedTensor.from_tensor(tf.transpose(found.stack()[:0:-1]), best.length)
