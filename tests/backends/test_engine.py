"""Which loop runs, and what it does with cells and trees that are out of the ordinary."""

import gc
import weakref
from functools import partial

import keras
import numpy as np
import pytest
from keras import ops

import keras_slstm as ks
from keras_slstm._backend import backend
from keras_slstm._engine import adjoint, forest
from tests.cells.autodiff import results_and_gradients
from tests.cells.own import AwkwardSequenceCell, AwkwardTreeCell
from tests.helpers import BACKEND, ROUNDING, WIDE, as_numpy, assert_close, randomize
from tests.tree_cells import plain
from tests.tree_cells.forests import DIM, Batch, built, on_rows, random_batch

X = np.random.default_rng(0).normal(size=(3, 6, DIM)).astype("float32")
TREES = ks.listops_trees(6, seed=0)


def calls_of(monkeypatch, owner, name):
    calls, method = [], getattr(owner, name)

    def noting(*arguments, **options):
        calls.append(options)
        return method(*arguments, **options)

    monkeypatch.setattr(owner, name, noting)
    return calls


@pytest.mark.skipif(BACKEND == "torch", reason="PyTorch runs the plain loop")
@pytest.mark.parametrize("kind", ["tree", "sequence"])
def test_every_interface_takes_the_buffered_loop(kind, monkeypatch):
    if kind == "tree":
        model = ks.TreeClassifier(ks.LISTOPS_VOCABULARY, 10, ks.SLSTMCell(2, dropout=0.1), 2)
        rows, data = TREES, ks.tree_dataset(TREES)
    else:
        model, rows = ks.SequenceClassifier(["a"], 2, ks.FullGRUCell(2), 2), ["a a", "a"]
        data = model.make_dataset(rows, [0, 1])
    model.compile("sgd")
    forward = calls_of(monkeypatch, adjoint._Passes, "forward")
    backward = calls_of(monkeypatch, adjoint._Passes, "_backward_loop")
    compiled = calls_of(monkeypatch, type(backend.compiled), "function")
    model.fit(data, shuffle=False, verbose=0)
    assert bool(compiled) == (kind == "sequence" or BACKEND == "jax")
    assert {"record": True} in forward
    assert backward
    for run in (partial(model.predict, data, verbose=0), partial(model.classify, rows)):
        forward.clear()
        run()
        assert forward == [{"record": False}]


def test_a_models_layers_share_one_reading_of_the_trees(monkeypatch):
    model = ks.TreeClassifier(ks.LISTOPS_VOCABULARY, 10, ks.SLSTMCell(2), 2, num_layers=2)
    readings = calls_of(monkeypatch, forest.Forest, "__init__")
    model.predict_on_batch(ks.tree_tensors(TREES))
    assert len(readings) == 1


class MeanOfChildren(ks.TreeCell):
    """Divides by zero in any row that has no children."""

    def leaf(self, x):
        return [ops.tanh(self.project(x))]

    def step(self, x, children, linear):
        (h,) = children.states
        mean = children.sum(h) / children.sum(ops.ones_like(h))
        unit = mean / ops.sqrt(ops.sum(mean * mean, axis=1, keepdims=True))
        return [ops.tanh(x + linear(unit, self.recurrent_kernel) * self.bias)]


@pytest.mark.parametrize(
    "make",
    [
        MeanOfChildren,
        AwkwardTreeCell,
        partial(AwkwardTreeCell, arity=2),
        partial(AwkwardTreeCell, inner_inputs=False),
    ],
)
@pytest.mark.cases(2)
def test_a_users_tree_cell_equals_one_node_at_a_time(make):
    cell = make(4, dtype=WIDE)
    layer, batch = built(ks.TreeRNN(cell, return_nodes=True)), random_batch(cell.arity)
    call, rows = on_rows(layer, batch)
    expected = results_and_gradients(
        cell, lambda x: plain.batch_outputs(cell, x, batch), rows, traced=False
    )
    assert_close(results_and_gradients(cell, call, rows), expected, 100 * ROUNDING)


def test_a_users_sequence_cell_equals_keras_loop():
    cell = AwkwardSequenceCell(4)
    loops = [built(rnn(cell, return_sequences=True)) for rnn in (ks.FastRNN, keras.layers.RNN)]
    assert_close(*(results_and_gradients(cell, layer, X) for layer in loops), 1e-4)


@pytest.mark.parametrize("use_bias", [True, False])
@pytest.mark.parametrize("make", [ks.BasicLSTMCell, partial(ks.FullGRUCell, reset_after=True)])
def test_a_fused_kernel_equals_keras_loop(make, use_bias, monkeypatch):
    if BACKEND != "torch":
        pytest.skip("only PyTorch has fused kernels")
    cell, fused = make(4, use_bias=use_bias), calls_of(monkeypatch, type(backend), "fused")

    def outcome(rnn):
        layer = built(rnn(cell, return_sequences=True, return_state=True, go_backwards=True))
        states = np.random.default_rng(1).normal(size=(cell.num_states, 3, 4)).astype("float32")
        return results_and_gradients(cell, lambda x, *start: layer(x, list(start)), X, *states)

    assert_close(outcome(ks.FastRNN), outcome(keras.layers.RNN), 1e-4)
    assert len(fused) == 1


@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.cases(1)
def test_blocks_that_do_not_divide_the_steps_equal_keras_loop(is_masked):
    rng, cell = np.random.default_rng(0), ks.PeepholeLSTMCell(2)
    x = rng.normal(size=(128, 19, DIM)).astype("float32")
    mask = ops.convert_to_tensor(rng.random(x.shape[:2]) < 0.7) if is_masked else None

    def outcome(rnn):
        layer = built(rnn(cell, True, True, zero_output_for_mask=True))
        return results_and_gradients(cell, partial(layer, mask=mask), x)

    assert_close(outcome(ks.FastRNN), outcome(keras.layers.RNN), 1e-4)


@pytest.mark.skipif(BACKEND != "tensorflow", reason="only TensorFlow has graphs")
def test_a_step_is_traced_once_and_its_graph_goes_with_the_model(monkeypatch):
    import tensorflow as tf

    graphs, make = [], forest.Forest.__init__

    def noting(*arguments):
        graphs.append(weakref.ref(tf.compat.v1.get_default_graph()))
        make(*arguments)

    model = ks.TreeClassifier(ks.LISTOPS_VOCABULARY, 10, ks.SLSTMCell(2), 2)
    model.compile(ks.LazyAdam())
    monkeypatch.setattr(forest.Forest, "__init__", noting)
    model.fit(ks.tree_dataset(TREES), shuffle=False, verbose=0)
    assert len(graphs) == 1
    del model
    for _ in range(3):
        gc.collect()
    assert graphs[0]() is None


@pytest.mark.parametrize("base", [ks.ElmanCell, ks.RecursiveCell])
@pytest.mark.cases(1)
def test_what_a_step_reads_from_outside_gets_its_gradient(base):
    variable, held = keras.Variable(1.3), {"memory": 0.0}

    class Cell(base):
        def step(self, x, *rest):
            return super().step(x * variable + held["memory"], *rest)

    cell, owner, batch = Cell(4), keras.Layer(), random_batch(2)
    owner.parts = [cell, variable]
    if base is ks.ElmanCell:
        (ours, theirs), x = (built(rnn(cell)) for rnn in (ks.FastRNN, keras.layers.RNN)), X
    else:
        ours, x = on_rows(built(ks.TreeRNN(cell, return_nodes=True)), batch)
        theirs = partial(plain.batch_outputs, cell, batch=batch)

    def outcome(function, traced):
        def call(x, memory):
            held["memory"] = memory
            return function(x)

        return results_and_gradients(owner, call, x, np.ones(4, "float32") / 3, traced=traced)

    assert_close(outcome(ours, traced=True), outcome(theirs, traced=False), 1e-4)


@pytest.mark.parametrize("base", [ks.SequenceCell, ks.TreeCell])
@pytest.mark.cases(1)
def test_the_gradient_sees_the_masks_that_a_dropout_sub_layer_drew(base):
    class Cell(base):
        def __init__(self, units):
            super().__init__(units)
            self.noise = keras.layers.Dropout(0.5, seed=0)

        def project(self, x):
            return x

        def step(self, x, *_):
            return [self.noise(x)]

    cell = Cell(DIM)
    if base is ks.SequenceCell:
        call, x = partial(built(ks.FastRNN(cell, return_sequences=True)), training=True), X
    else:
        layer = built(ks.TreeRNN(cell, return_nodes=True))
        call, x = on_rows(layer, random_batch(None, [40, 30]), training=True)
    outputs, (gradient, *_) = results_and_gradients(cell, call, x)
    kept = as_numpy(outputs) != 0
    assert 0.3 < kept.mean() < 0.7
    assert len(np.unique(kept.reshape(-1, DIM), axis=0)) > DIM + 1
    np.testing.assert_array_equal(as_numpy(gradient) != 0, kept)


def test_a_tree_cell_that_mixes_rows_is_refused():
    class Centred(ks.RecursiveCell):
        def step(self, x, *rest):
            return super().step(x - ops.mean(x, axis=0), *rest)

    layer = built(ks.TreeRNN(Centred(4), return_nodes=True))
    with pytest.raises(ValueError, match="Centred mixes the rows"):
        results_and_gradients(layer, *on_rows(layer, random_batch(2)))


def test_a_loss_in_a_leaf_counts_each_leaf_once_or_is_refused():
    class Counting(keras.Layer):
        def call(self, x):
            self.add_loss(ops.sum(x * x))
            return x

    class Cell(ks.RecursiveCell):
        def __init__(self, units):
            super().__init__(units)
            self.counting = Counting()

        def leaf(self, x):
            return super().leaf(self.counting(x))

    batch = random_batch(2, [40, 30, 9])
    inputs = [keras.Input((None, DIM)), keras.Input((None, None), dtype="int32")]
    model = keras.Model(inputs, ks.TreeRNN(Cell(2))(*inputs))
    model.compile(loss=lambda _, y: 0 * y)
    evaluate = partial(model.evaluate, list(batch.padded()), np.zeros((3, 2)), verbose=0)
    if BACKEND == "jax":
        with pytest.raises(ValueError, match="cannot add losses"):
            evaluate()
        return
    leaves = [
        x for tree in zip(*batch, strict=True) for x, row in zip(*tree, strict=True) if not row
    ]
    assert_close(evaluate(), np.square(leaves).sum())


def test_a_cell_can_ask_for_the_plain_loop(monkeypatch):
    layer, batch = built(ks.TreeLSTM(2, return_nodes=True, direction="both")), random_batch(2, [4])
    expected = results_and_gradients(layer, *on_rows(layer, batch))
    layer.cell.supports_jit, compiled = False, calls_of(monkeypatch, adjoint._Passes, "forward")
    assert_close(results_and_gradients(layer, *on_rows(layer, batch), traced=False), expected)
    assert not compiled


def test_a_users_layer_around_a_tree_layer_builds_symbolically():
    class Around(keras.Layer):
        def build(self, *_):
            self.tree = built(ks.TreeLSTM(4))

        def call(self, features, children):
            return self.tree(features, children)

    inputs = [keras.Input((None, DIM)), keras.Input((None, None), dtype="int32")]
    layer = Around()
    model, batch = keras.Model(inputs, layer(*inputs)), random_batch(2).padded()
    assert model.output.shape == (None, 4)
    assert_close(model.predict_on_batch(batch), layer.tree(*batch))


def test_padded_outputs_are_masked_by_the_structure():
    inputs = [keras.Input((None, DIM)), keras.Input((None, None), dtype="int32")]
    nodes = ks.NodeWise(keras.layers.Dense(2))(ks.TreeLSTM(4, return_nodes=True)(*inputs))
    model = randomize(keras.Model(inputs, [nodes, keras.layers.GlobalAveragePooling1D()(nodes)]))
    nodes, pooled = model.predict_on_batch(random_batch(2, [5, 2]).padded(1))
    assert_close(pooled, np.array([nodes[0, :5].mean(0), nodes[1, :2].mean(0)]))


@pytest.mark.long
def test_a_20000_node_chain_equals_a_sequence_lstm():
    layer = built(ks.TreeRNN(ks.NaryTreeLSTMCell(4, arity=1, dtype=WIDE), return_nodes=True))
    w, size = {weight.name: as_numpy(weight) for weight in layer.weights}, 20_000
    x = np.random.default_rng(0).normal(size=(size, DIM))
    lstm = keras.layers.RNN(keras.layers.LSTMCell(4, dtype=WIDE), return_sequences=True, dtype=WIDE)
    lstm.build((None, None, DIM))
    fused = [
        np.hstack([w["kernel"], w["forget_kernel"]]),
        w["recurrent_kernel"],
        np.hstack([w["bias"], w["forget_bias"]]),
    ]
    lstm.set_weights([np.hstack([np.split(v, 4, -1)[i] for i in (0, 3, 2, 1)]) for v in fused])
    call, rows = on_rows(layer, Batch([x], [[[node - 1] for node in range(size)]]))
    ours = results_and_gradients(layer, call, rows)
    theirs = results_and_gradients(lstm, lambda x: lstm(x[None])[0], rows)
    assert_close([ours[0], ours[1][0]], [theirs[0], theirs[1][0]], max(1e-9, ROUNDING))


@pytest.mark.skipif(BACKEND != "torch", reason="only its gradient is quadratic in an op's results")
def test_a_long_loop_cuts_its_inputs_a_few_hundred_pieces_at_a_time():
    x = ops.arange(2000, dtype="float32").reshape(1000, 2).requires_grad_()
    for pieces in backend.unstack(x), backend.split(x, [0, 2] * 500):
        assert len(pieces) == 1000
        assert ops.concatenate([piece.flatten() for piece in pieces]).tolist() == [*range(2000)]
        assert max(piece.output_nr for piece in pieces) < 256
