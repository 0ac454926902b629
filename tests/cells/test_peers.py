"""The cells against other people's implementations, with the same weights."""

import keras
import numpy as np
import pytest

import keras_slstm as ks
from tests.helpers import assert_close, randomize

X = np.random.default_rng(0).normal(size=(3, 7, 5)).astype("float32")


def built(cell):
    cell.build((None, 5))
    return randomize(cell)


def run(cell, rnn=keras.layers.RNN):
    return rnn(cell, return_sequences=True, return_state=True)(X)


@pytest.mark.parametrize("use_bias", [True, False])
@pytest.mark.parametrize(
    ("ours", "theirs", "options"),
    [
        (ks.FullGRUCell, keras.layers.GRUCell, {"reset_after": True}),
        (ks.FullGRUCell, keras.layers.GRUCell, {"reset_after": False}),
        (ks.FullGRUCell, keras.layers.GRUCell, {"recurrent_activation": "hard_sigmoid"}),
        (ks.BasicLSTMCell, keras.layers.LSTMCell, {"activation": "softsign"}),
        (ks.BasicLSTMCell, keras.layers.LSTMCell, {}),
    ],
)
@pytest.mark.cases(5)
def test_conversion_both_ways(ours, theirs, options, use_bias):
    original = built(theirs(4, use_bias=use_bias, **options))
    before = original.get_weights()
    assert_close(run(ours.from_keras(original), ks.FastRNN), run(original))
    assert_close(original.get_weights(), before, 0)
    cell = built(ours(4, use_bias=use_bias, **options))
    assert type(cell.to_keras()) is theirs
    assert_close(run(cell.to_keras()), run(cell))


def test_cells_that_cannot_be_matched_are_refused():
    with pytest.raises(ValueError, match="not symmetric"):
        ks.FullGRUCell.from_keras(built(keras.layers.GRUCell(4, recurrent_activation="relu")))
    with pytest.raises(ValueError, match="not symmetric"):
        built(ks.FullGRUCell(4, recurrent_activation="tanh")).to_keras()
    with pytest.raises(ValueError, match="Build it first"):
        ks.BasicLSTMCell.from_keras(keras.layers.LSTMCell(4))
    with pytest.raises(TypeError, match="Expected a LSTMCell"):
        ks.BasicLSTMCell.from_keras(built(keras.layers.GRUCell(4)))


def test_a_layer_in_place_of_its_cell_is_explained():
    with pytest.raises(TypeError, match="pass the layer's `cell`"):
        ks.FullGRUCell.from_keras(keras.layers.GRU(4))


def test_elman_is_keras_simple_rnn():
    assert_close(run(built(ks.ElmanCell(4))), run(built(keras.layers.SimpleRNNCell(4))))


@pytest.mark.peer
def test_lstm_is_pytorch_lstm(rnn):
    torch = pytest.importorskip("torch", reason="needs the `peers` extra")
    cell, peer = built(ks.BasicLSTMCell(4)), torch.nn.LSTM(5, 4, batch_first=True)
    kernel, recurrent, bias = cell.get_weights()
    values = [torch.tensor(value) for value in (kernel.T, recurrent.T, bias, 0 * bias)]
    peer.load_state_dict(dict(zip(peer.state_dict(), values, strict=True)))
    with torch.no_grad():
        outputs, (h, c) = peer(torch.tensor(X))
    assert_close(run(cell, rnn), [outputs.numpy(), h[0].numpy(), c[0].numpy()])
