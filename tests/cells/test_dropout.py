import keras
import numpy as np
import pytest
from keras import ops

import keras_slstm as ks
from tests.cells.autodiff import results_and_gradients
from tests.helpers import as_numpy, assert_close, randomize

X = np.random.default_rng(0).normal(size=(6, 5, 8)).astype("float32")
RATES = ["dropout", "recurrent_dropout", "weight_dropout"]


def layer_of(rnn, cell):
    layer = rnn(cell, return_sequences=True)
    layer.build(X.shape)
    return randomize(layer)


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.cases(3)
def test_masks_are_seeded_new_for_each_call_and_off_at_inference(make_cell, rnn, rate):
    layer, twin, other = (layer_of(rnn, make_cell(8, seed=s, **{rate: 0.5})) for s in (1, 1, 2))
    first, second = (as_numpy(layer(X, training=True)) for _ in range(2))
    assert not np.allclose(first, second)
    assert_close(twin(X, training=True), first)
    assert not np.allclose(as_numpy(other(X, training=True)), first)
    assert layer(X[:2], training=True).shape == (2, 5, 8)
    assert_close(layer(X), layer_of(keras.layers.RNN, make_cell(8))(X))


@pytest.mark.cases(2)
def test_one_input_mask_lasts_a_whole_sequence(make_cell, rnn):
    layer = layer_of(rnn, make_cell(dropout=0.5, seed=0))
    _, (gradient, *_) = results_and_gradients(layer, lambda x: layer(x, training=True), X)
    dropped = as_numpy(gradient) == 0
    assert (dropped == dropped[:, :1]).all()
    assert 0.25 < dropped.mean() < 0.75


@pytest.mark.cases(2)
def test_one_recurrent_mask_lasts_a_whole_sequence_and_spares_the_carried_state(make_cell, rnn):
    layer = layer_of(rnn, make_cell(8, recurrent_dropout=0.5, seed=0))
    outputs, gradients = results_and_gradients(layer, lambda x: layer(x, training=True), X[:1])
    # A dropped unit's row of `U` gets no gradient. With no other effect, masking the state is
    # the same as scaling the rows.
    by_name = dict(zip([weight.name for weight in layer.weights], gradients[1:], strict=True))
    kept = as_numpy(by_name["recurrent_kernel"]).any(axis=1, keepdims=True)
    assert 0 < kept.sum() < 8
    for weight in layer.weights:
        if weight.name in ("recurrent_kernel", "candidate_kernel"):
            weight.assign(as_numpy(weight) * kept * 2)
    assert_close(layer(X[:1]), outputs)


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.cases(3)
def test_stacked_cells_draw_new_masks_too(make_cell, rate):
    outcomes = []
    for rnn in (keras.layers.RNN, ks.FastRNN):
        layer = layer_of(rnn, [make_cell(8), make_cell(4, seed=3, **{rate: 0.5})])
        outcomes.append([as_numpy(layer(x, training=True)) for x in (X, X, X[:2])])
    assert not np.allclose(*outcomes[0][:2])
    assert_close(*outcomes)


@pytest.mark.cases(2)
def test_a_cell_called_directly_does_not_keep_its_first_mask(make_cell):
    cell = make_cell(dropout=0.5, seed=0)
    first, second = (
        cell(ops.array(X[:, 0]), cell.get_initial_state(6), training=True) for _ in "ab"
    )
    assert not np.allclose(as_numpy(first[0]), as_numpy(second[0]))
    assert layer_of(keras.layers.RNN, cell)(X[:2], training=True).shape == (2, 5, 3)


@pytest.mark.parametrize("rate", [*RATES, "zoneout"])
def test_a_rate_out_of_range_is_refused(rate):
    with pytest.raises(ValueError, match=f"`{rate}` must be in"):
        ks.SimpleGRUCell(3, **{rate: 20})
