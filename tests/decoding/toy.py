"""A toy model whose logits depend on a row's whole history, in `keras.ops` and in NumPy."""

import numpy as np
from keras import ops

SIZE, START, END, STATES = 5, 0, 1, 997


def random_table(seed):
    return np.random.default_rng(seed).normal(0, 1.5, (STATES, SIZE)).astype("float32")


def next_state(state, token):
    return (state * 31 + token + 1) % STATES


def toy_step(table):
    def step(ids, states):
        states = next_state(states, ids)
        return ops.take(table, states, axis=0), states

    return step


def log_probabilities(table, state, tokens):
    """Those of each token after `tokens`."""
    for token in (START, *tokens):
        state = next_state(state, token)
    return table[state] - np.log(np.exp(table[state].astype("float64")).sum())
