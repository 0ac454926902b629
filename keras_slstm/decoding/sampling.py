"""Greedy and sampled decoding."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from keras import ops

from keras_slstm._backend import backend
from keras_slstm._engine.rows import as_rows, count_rows, indices, take
from keras_slstm._engine.sizes import divided_up
from keras_slstm._typing import Tensor
from keras_slstm.decoding.steps import NEVER, Step, without

_TINY, _GROUP = 1e-30, 64


def sample(
    step: Step,
    last_ids: Tensor,
    states: Any,
    length: Tensor,
    seed: Tensor,
    temperature: Tensor = 1.0,
    top_k: Tensor = 0,
    top_p: Tensor = 1.0,
    banned: Sequence[int] = (),
) -> Tensor:
    """Draws `length` tokens for each row, with one call of `step` for each token.

    Args:
        step: The model.
        last_ids: int32 `[batch]`, which the first step reads.
        states: The states that the first step reads.
        length: How many tokens to draw.
        seed: An integer. The same seed and batch give the same tokens.
        temperature, top_k, top_p: As for `choose_tokens`.
        banned: Ids that are never drawn.

    Returns:
        int32 `[batch, length]`.
    """

    def body(t: Tensor, ids: Tensor, states: Any, drawn: Tensor) -> tuple:
        logits, states = step(ids, states)
        logits = without(ops.cast(logits, "float32"), banned)
        ids = choose_tokens(logits, (seed, t), temperature, top_k, top_p)
        return t + 1, ids, states, backend.put_row(drawn, t, ids)

    # With a spare row, because a loop is traced even for no turns.
    drawn = ops.zeros((length + 1, count_rows(last_ids)), "int32")
    start = ops.zeros((), "int32"), last_ids, states, drawn
    turns = ops.where(count_rows(last_ids) > 0, length, 0)
    *_, drawn = backend.while_loop(lambda t, *_: t < turns, body, start)
    return ops.transpose(drawn[:-1])


def choose_tokens(
    logits: Tensor, key: Tensor, temperature: Tensor = 1.0, top_k: Tensor = 0, top_p: Tensor = 1.0
) -> Tensor:
    """Draws an id from each row of float32 `[batch, vocabulary]` logits.

    Args:
        key: Two integers that decide the draw.
        temperature: Divides the logits. Zero takes the likeliest token.
        top_k: Keeps that many of the likeliest tokens. Zero keeps all.
        top_p: Of those, keeps the fewest whose probability reaches this share.
    """
    logits, size = ops.convert_to_tensor(logits), ops.shape(logits)[1]
    temperature, top_p = ops.cast(temperature, "float32"), ops.cast(top_p, "float32")
    draw = partial(_drawn, key=key, temperature=ops.maximum(temperature, _TINY))

    def draw_from_likeliest() -> Tensor:
        if isinstance(top_k, int) and isinstance(size, int):
            count = min(top_k or size, size)
        else:
            count = ops.cast(ops.where(top_k > 0, ops.minimum(top_k, size), size), "int32")
        best, ids = ops.top_k(logits, count)
        shares = ops.exp(ops.log_softmax((best - best[:, :1]) / ops.maximum(temperature, _TINY)))
        # The likeliest is always kept.
        kept = (ops.cumsum(shares, axis=1) - shares < top_p) | (indices(count) < 1)
        chosen = draw(ops.where(kept, best, NEVER))
        return ops.cast(ops.take_along_axis(ids, chosen[:, None], 1)[:, 0], "int32")

    def draw_any() -> Tensor:
        return backend.cond((top_p < 1) | (top_k > 0), draw_from_likeliest, lambda: draw(logits))

    return backend.cond(temperature > 0, draw_any, lambda: backend.argmax(logits, 1))


def _drawn(logits: Tensor, key: Tensor, temperature: Tensor) -> Tensor:
    """The Gumbel-max trick, for a group of ids and then within it, which needs far less noise."""
    rows, size = ops.shape(logits)
    groups = divided_up(size, _GROUP)
    logits = (logits - ops.max(logits, axis=1, keepdims=True)) / temperature
    logits = ops.pad(logits, [[0, 0], [0, groups * _GROUP - size]], constant_values=NEVER)
    logits = ops.reshape(logits, (rows, groups, _GROUP))
    uniform = backend.uniform((rows, _GROUP + groups), *key)
    noise = -ops.log(-ops.log(ops.maximum(uniform, _TINY)))
    group = backend.argmax(ops.log(ops.sum(ops.exp(logits), axis=2)) + noise[:, _GROUP:], 1)
    within = take(as_rows(logits), indices(rows) * groups + group)
    return group * _GROUP + backend.argmax(within + noise[:, :_GROUP], 1)
