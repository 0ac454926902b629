"""Every sequence cell, in Keras's loop and in ours, on any back end."""

from itertools import pairwise

import keras
import numpy as np
import pytest
from keras import ops

import keras_slstm as ks
from tests.cells import reference
from tests.cells.autodiff import finite_differences, results_and_gradients, score
from tests.helpers import as_numpy, assert_close, randomize, weights_of

X = np.random.default_rng(0).normal(size=(5, 4, 2)).astype("float32")
# Padding on the left, on the right, in holes, nowhere and everywhere.
MASK = np.array([[0, 0, 1, 1], [1, 1, 0, 0], [1, 0, 1, 0], [1, 1, 1, 1], [0, 0, 0, 0]], bool)
EVERYTHING = {"return_sequences": True, "return_state": True}
LOOPS = (keras.layers.RNN, ks.FastRNN)


def built(layer):
    layer.build(X.shape)
    return randomize(layer)


def some_states(cell):
    return list(np.random.default_rng(1).normal(size=(cell.num_states, 5, 3)).astype("float32"))


def model_of(*layers):
    return keras.Sequential([keras.Input(X.shape[1:]), *layers])


def test_every_exported_cell_is_covered():
    exported = [getattr(ks, name) for name in ks.__all__]
    cells = {c for c in exported if isinstance(c, type) and issubclass(c, ks.SequenceCell)}
    assert cells - {ks.SequenceCell} == set(reference.EQUATIONS)


def test_results_and_gradients_follow_the_equations(make_cell, rnn):
    layer = built(rnn(make_cell(), **EVERYTHING))
    cell, start = layer.cell, some_states(layer.cell)
    results, gradients = results_and_gradients(
        layer, lambda x, *s: layer(x, initial_state=list(s), mask=ops.array(MASK)), X, *start
    )
    w, x, start = weights_of(cell), as_numpy(X), [as_numpy(state) for state in start]
    assert_close(results, reference.run(cell, w, x, MASK, start))
    expected = finite_differences(
        lambda: score(reference.run(cell, w, x, MASK, start)), [x, *start, *w.values()]
    )
    assert_close(gradients, expected, 2e-4)


@pytest.mark.parametrize(
    ("options", "mask"),
    [
        ({}, None),
        ({"go_backwards": True}, MASK),
        ({"go_backwards": True, "unroll": True, **EVERYTHING}, None),
        ({"unroll": True, "return_state": True}, MASK),
    ],
    ids=["last", "backwards", "unroll", "unroll-masked"],
)
@pytest.mark.cases(4)
def test_options_agree_with_the_equations_and_between_loops(make_cell, options, mask):
    cell, outcomes = make_cell(), []
    for loop in LOOPS:
        layer = built(loop(cell, **options))
        given = None if mask is None else ops.array(mask)
        outcomes.append(results_and_gradients(layer, lambda x: layer(x, mask=given), X))  # noqa: B023
    order = slice(None, None, -1 if options.get("go_backwards") else 1)
    outputs, *states = reference.run(
        cell, weights_of(cell), X[:, order], None if mask is None else mask[:, order]
    )
    expected = [outputs if options.get("return_sequences") else outputs[:, -1]]
    assert_close(outcomes[0][0], expected + states * options.get("return_state", False))
    assert_close(*outcomes, 1e-4)


@pytest.mark.cases(1)
def test_stateful_layers_carry_on_until_reset(make_cell):
    cell, outcomes = make_cell(), []
    for loop in LOOPS:
        layer = built(loop(cell, stateful=True))
        first = layer(X[:, :2])
        outcomes.append(results_and_gradients(layer, layer, X[:, 2:]))
        layer.reset_state()
        assert_close(layer(X[:, :2]), first)
    assert_close(outcomes[0][0], reference.run(cell, weights_of(cell), X)[0][:, -1])
    assert_close(*outcomes, 1e-4)


@pytest.mark.cases(1)
def test_padding_changes_nothing_through_stacked_bidirectional_layers(make_cell):
    tokens = np.array([[0, 3, 0, 1, 2, 0], [4, 4, 1, 0, 0, 0]])
    outcomes = []
    for loop in LOOPS:
        layers = [
            keras.layers.Embedding(5, 2, mask_zero=True),
            keras.layers.Bidirectional(loop(make_cell(), return_sequences=True)),
            loop(make_cell(), return_sequences=True),
            loop(make_cell()),
        ]
        model = randomize(keras.Sequential([keras.Input((None,), dtype="int32"), *layers]))
        padded, gradients = results_and_gradients(model, lambda: model(tokens))  # noqa: B023
        assert_close(padded, model(np.array([[3, 1, 2], [4, 4, 1]])))
        outcomes.append([padded, [ops.add(g, 0) for g in gradients[1:]]])
    assert_close(*outcomes, 1e-4)


@pytest.mark.cases(1)
def test_a_stack_of_cells_equals_one_cell_after_another(make_cell):
    cells, outcomes = [make_cell(4), make_cell(3)], []
    for loop in LOOPS:
        layer = built(loop(cells, return_sequences=True))
        outcomes.append(results_and_gradients(layer, layer, X))
    expected = X
    for cell in cells:
        expected = reference.run(cell, weights_of(cell), expected)[0]
    assert_close(outcomes[0][0], expected)
    assert_close(*outcomes, 1e-4)


@pytest.mark.cases(2)
def test_regularizers_and_constraints_reach_the_weights(make_cell, rnn):
    rates = {"kernel": 1.0, "recurrent": 10.0, "bias": 100.0}
    options = {f"{kind}_regularizer": keras.regularizers.L1(rate) for kind, rate in rates.items()}
    options |= {f"{kind}_constraint": "non_neg" for kind in rates}
    layer = built(rnn(make_cell(**options)))
    weights = [weight for weight in layer.weights if not weight.name.endswith("gain")]

    def kind(name):
        return "kernel" if name == "kernel" else "bias" if "bias" in name else "recurrent"

    expected = sum(rates[kind(w.name)] * np.abs(as_numpy(w)).sum() for w in weights)
    assert_close(sum(layer.losses), expected)
    keras.optimizers.SGD().apply([ops.zeros(w.shape) for w in weights], weights)
    assert all(as_numpy(weight).min() >= 0 for weight in weights)


@pytest.mark.cases(2)
def test_a_frozen_layer_stays_put_and_passes_gradients_on(make_cell, rnn):
    model = randomize(model_of(keras.layers.Dense(2), rnn(make_cell())))
    model.layers[1].trainable = False
    before = model.get_weights()
    model.compile("sgd", "mse")
    model.train_on_batch(X, np.ones((5, 3)))
    moved = [not np.array_equal(*pair) for pair in zip(before, model.get_weights(), strict=True)]
    assert moved == [True, True] + [False] * (len(moved) - 2)


@pytest.mark.parametrize(
    ("policy", "tolerance"), [("float64", 1e-9), ("mixed_bfloat16", 0.2), ("mixed_float16", 0.03)]
)
@pytest.mark.cases(3)
def test_precisions(make_cell, policy, tolerance):
    if policy == "float64" and keras.backend.backend() != "tensorflow":
        pytest.skip("keras.ops narrows float64 to float32 on the other back ends")
    cell, outcomes = make_cell(dtype=policy), []
    for loop in LOOPS:
        layer = built(loop(cell, return_sequences=True, stateful=True, dtype=policy))
        outputs, gradients = results_and_gradients(layer, layer, X.astype(cell.variable_dtype))
        assert keras.backend.standardize_dtype(outputs.dtype) == cell.compute_dtype
        assert {keras.backend.standardize_dtype(g.dtype) for g in gradients} == {
            cell.variable_dtype
        }
        assert_close(outputs, reference.run(cell, weights_of(cell), X)[0], tolerance)
        outcomes.append([as_numpy(gradient) for gradient in gradients])
    # Rounding errors scale with the largest entry, not with each.
    for ours, theirs in zip(*outcomes, strict=True):
        assert np.abs(ours - theirs).max() <= tolerance * np.abs(theirs).max()


@pytest.mark.cases(1)
def test_jit_compile_trains_and_predicts_the_same(make_cell):
    outcomes = []
    for loop, jit in [(keras.layers.RNN, False), (keras.layers.RNN, True), (ks.FastRNN, True)]:
        model = randomize(model_of(keras.layers.Masking(), loop(make_cell())))
        model.compile("sgd", "mse", jit_compile=jit)
        assert model.jit_compile == jit
        model.train_on_batch(X * MASK[..., None], np.ones((5, 3), "float32"))
        outcomes.append([model.predict_on_batch(X), model.get_weights()])
    for pair in pairwise(outcomes):
        assert_close(*pair)


@pytest.mark.cases(9)
def test_config_keeps_every_option(make_cell, rnn):
    options = {"activation": "relu", "use_bias": False, "dropout": 0.25, "seed": 7}
    for name, value in {"recurrent_activation": "hard_sigmoid", "unit_forget_bias": False}.items():
        options |= {name: value} if hasattr(make_cell(), name) else {}
    layer = rnn(make_cell(recurrent_regularizer="l2", **options), go_backwards=True)
    again = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(layer))
    assert again.get_config() == layer.get_config()
    assert options.items() <= again.cell.get_config().items()
    assert_close(built(again)(X), built(layer)(X))
    assert not [weight for weight in again.weights if "bias" in weight.name]


@pytest.mark.cases(9)
def test_saved_models_and_weights_reload(make_cell, rnn, tmp_path):
    model = randomize(model_of(rnn(make_cell())))
    model.save(tmp_path / "model.keras")
    model.save_weights(tmp_path / "model.weights.h5")
    fresh = model_of(rnn(make_cell()))
    fresh.load_weights(tmp_path / "model.weights.h5")
    for loaded in (keras.saving.load_model(tmp_path / "model.keras"), fresh):
        assert_close(loaded(X), model(X), 0)


def test_unit_forget_bias_starts_by_keeping_the_memory(make_cell):
    kept = []
    for options in ({}, {"unit_forget_bias": False}):
        if not hasattr(make_cell(), "unit_forget_bias"):
            pytest.skip("has no forget gate")
        cell = make_cell(recurrent_initializer="zeros", **options)
        kept.append(cell(ops.zeros((1, 2)), [ops.zeros((1, 3)), ops.ones((1, 3))])[1][1])
    assert_close(kept, [np.full((1, 3), reference.sigma(bias)) for bias in (1, 0)])
