"""`zoneout`, `weight_dropout` and `memory_clip`, in each loop, and `tensor_scale`."""

import h5py
import keras
import numpy as np
import pytest
from keras import ops

import keras_slstm as ks
from tests.cells import reference
from tests.cells.autodiff import finite_differences, results_and_gradients, score
from tests.helpers import as_numpy, assert_close, randomize, weights_of
from tests.tree_cells import reference as tree_reference
from tests.tree_cells.forests import DIM, random_batch

X = np.random.default_rng(0).normal(size=(6, 5, 2)).astype("float32")
MASK = np.random.default_rng(1).random((6, 5)) < 0.7
each_rnn = pytest.mark.parametrize("rnn", [keras.layers.RNN, ks.FastRNN])
LSTMS = [kind for kind in reference.EQUATIONS if kind.num_states == 2]


def built(rnn, cell, shape=X.shape, **options):
    layer = rnn(cell, return_sequences=True, **options)
    layer.build(shape)
    return randomize(layer)


def after_a_step(model, x):
    """The loss in one step of `fit` towards zeros, and the gradient of each weight."""
    before = [as_numpy(weight) for weight in model.trainable_weights]
    loss = keras.losses.MeanSquaredError(reduction="sum")
    model.compile(keras.optimizers.SGD(1.0), loss)
    value = model.train_on_batch(x, np.zeros(model.predict_on_batch(x).shape, "float32"))
    steps = [old - as_numpy(new) for old, new in zip(before, model.trainable_weights, strict=True)]
    for weight, old in zip(model.trainable_weights, before, strict=True):
        weight.assign(old)
    return value, steps


def assert_one_mask_for_a_call(model, cell, x):
    """Training gives the loss and gradients of a cell without dropout, on the masked kernels."""
    loss, gradients = after_a_step(model, x)
    cell.weight_dropout, scales = 0.0, []
    for weight, gradient in zip(model.trainable_weights, gradients, strict=True):
        kept = np.abs(gradient) > 0
        is_dropped = any(part in weight.name for part in ("recurrent", "candidate_kernel"))
        assert 0.25 < kept.mean() < 0.75 if is_dropped else kept.all(), weight.name
        scales.append(2 * kept if is_dropped else 1)
        weight.assign(as_numpy(weight) * scales[-1])
    expected, plain = after_a_step(model, x)
    assert_close([loss, gradients], [expected, list(map(np.multiply, plain, scales))], 2e-4)


@each_rnn
@pytest.mark.parametrize("kind", reference.EQUATIONS)
@pytest.mark.cases(2)
def test_inference_follows_the_equations(kind, rnn):
    options = {"zoneout": 0.3, "weight_dropout": 0.5}
    options |= {"memory_clip": 0.2} if kind in LSTMS else {}
    layer = built(rnn, kind.from_config(kind(3, **options).get_config()), return_state=True)
    found, gradients = results_and_gradients(layer, lambda x: layer(x, mask=ops.array(MASK)), X)
    w, x, cell = weights_of(layer.cell), as_numpy(X), kind(3, **options)
    assert_close(found, reference.run(cell, w, x, MASK))
    expected = finite_differences(lambda: score(reference.run(cell, w, x, MASK)), [x, *w.values()])
    assert_close(gradients, expected, 2e-4)


@each_rnn
@pytest.mark.parametrize("kind", [ks.BasicLSTMCell, ks.FullGRUCell])
@pytest.mark.cases(2)
def test_weight_dropout_in_a_sequence(kind, rnn):
    layer = built(rnn, kind(6, weight_dropout=0.5, seed=0))
    assert_one_mask_for_a_call(keras.Sequential([keras.Input(X.shape[1:]), layer]), layer.cell, X)


@pytest.mark.parametrize("kind", [ks.ChildSumTreeLSTMCell, ks.NaryTreeLSTMCell])
@pytest.mark.cases(1)
def test_weight_dropout_in_a_tree(kind):
    cell = kind(6, weight_dropout=0.5, seed=0)
    inputs = [keras.Input((None, DIM)), keras.Input((None, None), dtype="int32")]
    model = randomize(keras.Model(inputs, ks.TreeRNN(cell)(*inputs)))
    assert_one_mask_for_a_call(model, cell, list(random_batch(cell.arity).padded(0)))


@each_rnn
def test_zoneout_keeps_a_unit_or_updates_it_anew_at_each_step(rnn):
    x = np.random.default_rng(0).normal(size=(9, 150, 2)).astype("float32")
    layer = built(rnn, ks.SimpleGRUCell(4, zoneout=0.25, seed=0), x.shape)
    first, second = (as_numpy(layer(x, training=True)) for _ in range(2))
    before = np.pad(first, [[0, 0], [1, 0], [0, 0]])[:, :-1]
    rows = zip(x.reshape(-1, 2), before.reshape(-1, 4), strict=True)
    w = weights_of(layer.cell)
    following = np.reshape([reference.simple_gru(w, *row) for row in rows], first.shape)
    kept = first == before
    assert_close(first, np.where(kept, before, following))
    assert abs(kept.mean() - 0.25) < 0.03
    assert abs((kept[:, 1:] & kept[:, :-1]).mean() - 0.25**2) < 0.02
    assert not np.allclose(first, second)


@each_rnn
def test_zoneout_in_fit_has_the_gradient_of_its_own_masks(rnn):
    """With `h' = h + w`, the last output and its gradient both count the steps that update."""
    cell = ks.ElmanCell(1, None, False, zoneout=0.25, seed=0)
    model = keras.Sequential([keras.Input((None, 1)), keras.layers.Masking(), rnn(cell)])
    model.set_weights([np.ones((1, 1))] * 2)
    model.compile(keras.optimizers.SGD(1e-4), lambda _, y: y)
    x = np.pad(np.ones((7, 200, 1), "float32"), [[0, 0], [0, 33], [0, 0]])
    count = model.train_on_batch(x, x[:, 0])
    assert 140 < count < 160
    assert_close((1 - as_numpy(cell.kernel).item()) / 1e-4, count, 1e-3)


@pytest.mark.parametrize("kind", [k for k in tree_reference.EQUATIONS if k.num_states == 2])
@pytest.mark.cases(1)
def test_a_tree_cell_bounds_its_memory(kind):
    layer = ks.TreeRNN(kind(4, memory_clip=0.05), return_state=True)
    layer.build((None, None, DIM))
    for sizes in [(1, 1, 1), (5, 9)]:
        *_, c = randomize(layer)(*random_batch(layer.cell.arity, sizes).padded(0))
        assert np.abs(as_numpy(c)).max() == pytest.approx(0.05)


def test_a_memory_lstm_is_bounded_unless_it_was_stored_without_a_bound(tmp_path):
    def model():
        return keras.Sequential([keras.Input(X.shape[1:]), ks.FastRNN(ks.MemoryLSTMCell(3))])

    path, config = tmp_path / "model.weights.h5", ks.MemoryLSTMCell(3).get_config()
    assert config.pop("memory_clip") == 1
    assert ks.MemoryLSTMCell.from_config(config).memory_clip is None
    model().save_weights(path)
    for expected in (1, None):
        (loaded := model()).load_weights(path)
        assert loaded.layers[0].cell.memory_clip == expected
        loaded.save_weights(path)
        (again := model()).load_weights(path)
        assert again.layers[0].cell.memory_clip == expected
        with h5py.File(path, "r+") as file:
            file["layers/fast_rnn/cell/vars"].pop("knows_clipping", None)


@pytest.mark.parametrize("name", ["zoneout", "weight_dropout", "memory_clip"])
def test_a_cell_with_an_option_that_keras_lacks_is_not_converted(name):
    with pytest.raises(ValueError, match=name):
        built(ks.FastRNN, ks.BasicLSTMCell(3, **{name: 0.5})).cell.to_keras()
    with pytest.raises(ValueError, match=f"`{name}` must be"):
        ks.BasicLSTMCell(3, **{name: -1})


def test_an_rntn_keeps_its_answers_from_weights_under_any_scale(tmp_path):
    inputs = [
        np.random.default_rng(0).normal(size=(1, 3, 4)),
        np.array([[[-1, -1]] * 2 + [[0, 1]]]),
    ]

    def model(**options):
        features, children = keras.Input((3, 4)), keras.Input((3, 2), dtype="int32")
        layer = ks.TreeRNN(ks.RNTNCell(3, **options))
        return keras.Model([features, children], layer(features, children))

    path, config = tmp_path / "model.weights.h5", ks.RNTNCell(3).get_config()
    assert config.pop("tensor_scale") == 1 / 6
    assert ks.RNTNCell.from_config(config).tensor_scale == 1
    for scale in (None, 0.5, 1):
        (saved := randomize(model(tensor_scale=scale))).save_weights(path)
        if scale == 1:
            with h5py.File(path, "r+") as file:
                del file["layers/tree_rnn/cell/vars/tensor_scale"]
        (loaded := model()).load_weights(path)
        assert_close(loaded(inputs), saved(inputs))
