import numpy as np
import pytest
from keras import ops

from keras_slstm.decoding import choose_tokens, sample
from tests.decoding.toy import START, log_probabilities, random_table, toy_step

SHARES = np.array([0.05, 0.4, 0.1, 0.3, 0.15])
ROWS = 40_000


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, SHARES),
        ({"temperature": 0.5}, SHARES**2),
        ({"temperature": 0.0}, [0, 1, 0, 0, 0]),
        ({"temperature": 0.0, "top_p": 0.9}, [0, 1, 0, 0, 0]),
        ({"top_k": 2}, SHARES * [0, 1, 0, 1, 0]),
        ({"top_k": 99}, SHARES),
        ({"top_p": 0.8}, SHARES * [0, 1, 0, 1, 1]),
        ({"top_p": 1e-9}, [0, 1, 0, 0, 0]),
        ({"top_p": 0.8, "top_k": 3}, SHARES * [0, 1, 0, 1, 0]),
        ({"top_p": 0.8, "temperature": 0.5}, SHARES**2 * [0, 1, 0, 1, 0]),
    ],
)
@pytest.mark.parametrize("ids", [[0, 1, 2, 3, 4], [3, 63, 64, 65, 200]])
@pytest.mark.cases(10)
def test_tokens_are_drawn_with_the_stated_probabilities(options, weights, ids):
    logits, expected = np.full((ROWS, ids[-1] + 1), -np.inf, "float32"), np.zeros(ids[-1] + 1)
    logits[:, ids], expected[ids] = np.log(SHARES), weights
    drawn = ops.convert_to_numpy(choose_tokens(logits, [1, 2], **options))
    seen = np.bincount(drawn, minlength=len(expected)) / ROWS
    np.testing.assert_allclose(seen, expected / expected.sum(), atol=0.01)
    np.testing.assert_array_equal(seen > 0, expected > 0)


def draw(states, length, seed=0, step=None, **options):
    step, states = step or toy_step(random_table(0)), ops.array(np.array(states, np.int32))
    return ops.convert_to_numpy(sample(step, states * 0 + START, states, length, seed, **options))


def test_greedy_decoding_follows_the_model():
    for state, tokens in zip([3, 4], draw([3, 4], 8, temperature=0.0), strict=True):
        for index, token in enumerate(tokens):
            assert token == log_probabilities(random_table(0), state, tokens[:index]).argmax()


def test_a_seed_repeats_and_rows_and_steps_differ():
    def uniform(ids, states):
        return ops.zeros([len(ids), 50]), states

    first = draw([0, 0], 10, seed=5, step=uniform)
    assert (first == draw([0, 0], 10, seed=5, step=uniform)).all()
    assert (first != draw([0, 0], 10, seed=6, step=uniform)).any()
    assert (first[0] != first[1]).any()
    assert len(set(first[0])) > 1


@pytest.mark.parametrize("options", [{}, {"top_k": 5}, {"temperature": 1e6}])
def test_banned_ids_are_never_drawn(options):
    assert set(draw(range(200), 3, banned=[0, 2], **options).ravel()) == {1, 3, 4}


def test_each_token_costs_one_step_on_one_id():
    shapes = []

    def step(ids, states):
        shapes.append(tuple(ids.shape))
        return toy_step(random_table(0))(ids, states)

    draw([1, 2], 7, step=step)
    assert shapes == [(2,)] * 7


def test_nothing_to_draw():
    assert draw([1, 2], 0).shape == (2, 0)
    assert draw([], 3).shape == (0, 3)
