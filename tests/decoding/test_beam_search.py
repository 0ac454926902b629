from itertools import product

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import ops

from keras_slstm._backend import backend
from keras_slstm.decoding import beam_search
from tests.decoding.toy import END, SIZE, START, STATES, log_probabilities, random_table, toy_step

WORDS = range(END + 1, SIZE)
seeds = st.integers(0, 1000)
first_states = st.lists(st.integers(0, STATES - 1), min_size=1, max_size=4)
penalties = st.sampled_from([0.0, 0.6, 1.0, 2.0])


def searched(table, states, limit, width, penalty):
    starts = ops.zeros_like(states) + START
    return beam_search(toy_step(table), starts, states, END, limit, width, penalty, [START], 20)


compiled = backend.function(searched, keras.Layer())


def search(table, states, limit, width, penalty=0.0):
    # With spare rows, so that few shapes are compiled.
    rows = max(len(states), 4) if states else 0
    arrays = (np.resize(np.int32(values), rows) for values in (states, limit))
    ids, lengths, scores = compiled(table, *arrays, width, np.float32(penalty))
    found = [row[:length].tolist() for row, length in zip(ids, lengths, strict=True)]
    return found[: len(states)], scores[: len(states)]


def score_of(table, state, tokens, penalty):
    whole = [*tokens, END]
    total = sum(log_probabilities(table, state, whole[:i])[token] for i, token in enumerate(whole))
    return total / len(whole) ** penalty


@settings(max_examples=30)
@given(seeds, first_states, penalties)
def test_width_one_is_greedy(seed, states, penalty):
    table = random_table(seed)
    for state, found in zip(states, search(table, states, 6, 1, penalty)[0], strict=True):
        greedy = []
        while len(greedy) < 6:
            token = END + log_probabilities(table, state, greedy)[END:].argmax()
            if token == END:
                break
            greedy.append(token)
        assert found == greedy


@settings(max_examples=25)
@given(seeds, first_states, penalties, st.integers(0, 4))
def test_a_wide_beam_is_exhaustive(seed, states, penalty, limit):
    table = random_table(seed)
    every = [list(s) for n in range(limit + 1) for s in product(WORDS, repeat=n)]
    found, scores = search(table, states, limit, len(every), penalty)
    for state, tokens, score in zip(states, found, scores, strict=True):
        expected = [score_of(table, state, sequence, penalty) for sequence in every]
        assert tokens == every[np.argmax(expected)]
        assert score == pytest.approx(max(expected), abs=1e-4)


@settings(max_examples=30)
@given(seeds, first_states, penalties, st.integers(2, 8))
def test_finished_beams_stay_finished_and_rows_are_independent(seed, states, penalty, width):
    table = random_table(seed)
    limits = [2 + 5 * row for row in range(len(states))]
    found, scores = search(table, states, limits, width, penalty)
    for state, limit, tokens, score in zip(states, limits, found, scores, strict=True):
        assert set(tokens) <= set(WORDS)
        assert len(tokens) <= limit
        assert score == pytest.approx(score_of(table, state, tokens, penalty), abs=1e-4)
        assert search(table, [state], limit, width, penalty)[0] == [tokens]


def test_the_length_penalty_favours_longer_sequences():
    table, states = random_table(0), list(range(50))
    lengths = np.array([list(map(len, search(table, states, 8, 6, p)[0])) for p in (0.0, 1.0, 3.0)])
    assert (np.diff(lengths, axis=0) >= 0).all()
    assert (np.diff(lengths.sum(axis=1)) > 0).all()


def test_an_empty_batch():
    assert search(random_table(0), [], 5, 3)[0] == []


def test_the_search_ends_even_if_the_logits_are_not_numbers():
    assert search(np.full((STATES, SIZE), np.nan, "float32"), [1, 2], 5, 3)[0] == [[], []]
