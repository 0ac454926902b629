"""The fast path gives the plain loop's answer or refuses, whatever a cell holds and does."""

from functools import partial

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import ops

import keras_slstm as ks
from tests.cells import reference as sequence_reference
from tests.cells.autodiff import results_and_gradients
from tests.helpers import assert_close, randomize
from tests.tree_cells import plain
from tests.tree_cells import reference as tree_reference
from tests.tree_cells.forests import DIM, built, on_rows, random_batch

UNITS = 4
X = np.random.default_rng(0).normal(size=(5, 6, DIM)).astype("float32")
each_mode = pytest.mark.parametrize("traced", [False, True], ids=["eager", "traced"])


class Knobs(keras.Layer):
    """Reads all that a trace could freeze: `training`, a number, a tensor and a closure."""

    def __init__(self):
        super().__init__()
        self.gain, self.held, self.outside = 1.0, None, lambda: 1.0

    def call(self, x, training=False):
        x = x * self.gain * self.outside() * (0.5 if training else 1.0)
        return x if self.held is None else x + self.held


def with_sub_layer(base, make=Knobs, where="step"):
    class Cell(base):
        shift = 0.0

        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.inner = make()

        def project(self, x):
            return super().project(self.inner(x) if where == "project" else x)

        def step(self, *arguments):
            first, *rest = super().step(*arguments)
            return [(self.inner(first) if where == "step" else first) + self.shift, *rest]

    return Cell


class Calling(keras.Layer):
    """Hands `training` to the layers that `function` calls, as any layer does."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def call(self, x, training=False):
        return self.function(x)


def plain_tree(cell, batch, rows, training=False):
    return Calling(lambda x: plain.batch_outputs(cell, x, batch))(rows, training=training)


calls = st.fixed_dictionaries(
    {
        "traced": st.booleans(),
        "training": st.booleans(),
        "gain": st.sampled_from([1.0, 0.7]),
        "shift": st.sampled_from([0.0, 0.2]),
        "reads": st.sampled_from(["nothing", "nothing", "tensor", "variable"]),
        "every_output": st.booleans(),
        "seed": st.integers(0, 99),
    }
)


def outcome(cell, function, x, call, traced):
    """Sets the cell up as `call` says, and gives the results with every gradient."""
    variable = keras.Variable(1.3)
    watched = keras.Layer()
    watched.parts = [cell, variable]

    def run(x, held):
        if hasattr(cell, "inner"):
            cell.shift, cell.inner.gain = call["shift"], call["gain"]
            cell.inner.held = held if call["reads"] == "tensor" else None
            cell.inner.outside = lambda: variable if call["reads"] == "variable" else 1.0
        return function(x)

    held = np.random.default_rng(call["seed"]).normal(size=UNITS).astype("float32")
    return results_and_gradients(watched, run, x, held, traced=traced)


def cells_of(reference):
    kinds = st.sampled_from(list(reference.EQUATIONS))
    return st.one_of(kinds, kinds.map(with_sub_layer), kinds.map(with_sub_layer))


@settings(max_examples=20)
@given(
    cells_of(sequence_reference),
    st.fixed_dictionaries(
        dict.fromkeys(["go_backwards", "return_state", "stateful", "masked"], st.booleans())
    ),
    st.lists(calls, min_size=2, max_size=3),
)
@pytest.mark.long
def test_any_calls_of_any_sequence_cell_equal_keras_loop(kind, options, sequence):
    cell, masked = kind(UNITS), options.pop("masked")
    fast, stock = (rnn(cell, **options) for rnn in (ks.FastRNN, keras.layers.RNN))
    for layer in (fast, stock):
        layer.build((3, None, DIM))
    randomize(cell)
    for call in sequence:
        rng = np.random.default_rng(call["seed"])
        shape = (3 if options["stateful"] else rng.integers(1, 20), rng.integers(1, 6))
        x = rng.normal(size=(*shape, DIM)).astype("float32")
        mask = tf.constant(rng.random(shape) < 0.7) if masked else None
        fast.return_sequences = stock.return_sequences = call["every_output"]
        ours, theirs = (partial(f, mask=mask, training=call["training"]) for f in (fast, stock))
        assert_close(
            outcome(cell, ours, x, call, call["traced"]),
            outcome(cell, theirs, x, call, traced=False),
            2e-4,
        )


@settings(max_examples=20)
@given(cells_of(tree_reference), st.booleans(), st.lists(calls, min_size=2, max_size=3))
@pytest.mark.long
def test_any_calls_of_any_tree_cell_equal_one_node_at_a_time(kind, inner_inputs, sequence):
    layer = built(ks.TreeRNN(kind(UNITS, inner_inputs=inner_inputs)))

    def compare(call):
        sizes = np.random.default_rng(call["seed"]).integers(1, 7, 3)
        batch = random_batch(layer.cell.arity, sizes, call["seed"])
        features, children = batch.ragged()
        roots = np.add(np.cumsum([0, *sizes[:-1]]), [*map(tree_reference.root_of, batch.children)])
        layer.return_nodes = call["every_output"]

        def ours(rows):
            outputs = layer(features.with_values(rows), children, training=call["training"])
            return outputs.values if call["every_output"] else outputs

        def theirs(rows):
            outputs = plain_tree(layer.cell, batch, rows, call["training"])
            return outputs if call["every_output"] else tf.gather(outputs, roots)

        assert_close(
            outcome(layer.cell, ours, features.values, call, call["traced"]),
            outcome(layer.cell, theirs, features.values, call, traced=False),
            2e-4,
        )

    for call in sequence:
        compare(call)


@pytest.mark.parametrize("options", [{}, {"recurrent_dropout": 0.5, "dropout": 0.5}])
@pytest.mark.parametrize("own", [False, True])
@pytest.mark.cases(2)
def test_training_takes_the_engines_own_gradient(own, options):
    def engine_ops(layer, *inputs):
        def step():
            with tf.GradientTape() as tape:
                outputs = layer(*inputs, training=True)
            return tape.gradient(outputs, layer.trainable_weights)

        return str(tf.function(step).get_concrete_function().graph.as_graph_def())

    chain, tree = (
        (with_sub_layer(kind) if own else kind)(UNITS, **options)
        for kind in (ks.BasicLSTMCell, ks.SLSTMCell)
    )
    assert "PreventGradient" in engine_ops(built(ks.FastRNN(chain)), X)
    assert "PreventGradient" in engine_ops(built(ks.TreeRNN(tree)), *random_batch(2).ragged())


@pytest.mark.parametrize("flags", [(True, False), (False, True)])
def test_a_dropout_sub_layer_follows_each_calls_flag(flags):
    dropout = partial(keras.layers.Dropout, 0.5, seed=0)
    chain = ks.FastRNN(with_sub_layer(ks.ElmanCell, dropout)(32))
    tree = ks.TreeRNN(with_sub_layer(ks.RecursiveCell, dropout)(32))
    for layer, inputs in [(chain, [X]), (tree, random_batch(2).ragged())]:
        for training in flags:
            assert (np.mean(layer(*inputs, training=training) == 0) > 0.2) == training


@settings(max_examples=8)
@given(
    st.sampled_from([*sequence_reference.EQUATIONS, *tree_reference.EQUATIONS]),
    st.lists(
        st.sampled_from(["nothing", "activation", "closure", "weights", "outputs", "rate"]),
        min_size=3,
        max_size=5,
    ),
)
def test_eager_inference_follows_every_change(kind, changes):
    """Built-in cells keep a trace for it."""
    cell, batch, gain = kind(UNITS), random_batch(2), [1.0]
    if isinstance(cell, ks.TreeCell):
        layer, flag = built(ks.TreeRNN(cell)), "return_nodes"
        call = partial(layer, *batch.ragged())
    else:
        layer, flag = built(ks.FastRNN(cell)), "return_sequences"
        call = partial(layer, X)
    call()
    for index, change in enumerate(changes):
        gain[0] *= 0.9
        if change == "activation":
            cell.activation = keras.activations.get(["softsign", "sigmoid"][index % 2])
        elif change == "closure":
            cell.activation = lambda a: ops.tanh(gain[0] * a)
        elif change == "weights":
            randomize(cell, index + 1)
        elif change == "outputs":
            setattr(layer, flag, not getattr(layer, flag))
        elif change == "rate":
            cell.dropout = 0.5
            call(training=True)
        # Under a tape, nothing is traced.
        with tf.GradientTape():
            expected = call()
        assert_close(*(tf.nest.flatten(x, expand_composites=True) for x in (call(), expected)))


def test_a_tree_layer_follows_its_direction():
    layer, inputs = built(ks.TreeLSTM(4, return_nodes=True, direction="both")), random_batch(2)
    both = layer(*inputs.ragged()).values
    for layer.direction, half in [("up", both[:, :4]), ("down", both[:, 4:])]:
        assert_close(layer(*inputs.ragged()).values, half)


class Centred(keras.Layer):
    def call(self, x):
        return x - ops.stop_gradient(ops.mean(x, axis=0))


MIXERS = [keras.layers.BatchNormalization, Centred]


@each_mode
@pytest.mark.parametrize("where", ["step", "project"])
@pytest.mark.parametrize("mixer", MIXERS)
@pytest.mark.cases(3)
def test_a_sequence_cell_that_mixes_rows_sees_only_the_real_ones(mixer, where, traced):
    x, outcomes = np.concatenate([X] * 7)[:33], []
    for rnn in (ks.FastRNN, keras.layers.RNN):
        cell = with_sub_layer(ks.ElmanCell, mixer, where)(UNITS)
        layer = rnn(cell)
        layer(x)
        cell.set_weights([np.linspace(0.1, 1, w.size).reshape(w.shape) for w in cell.get_weights()])
        found = results_and_gradients(layer, partial(layer, training=True), x, traced=traced)
        outcomes.append([found, layer.get_weights()])
    assert_close(*outcomes, 1e-4)


@each_mode
@pytest.mark.parametrize("where", ["step", "project"])
@pytest.mark.parametrize("mixer", MIXERS)
@pytest.mark.cases(3)
def test_mixing_rows_is_refused_where_there_is_no_batch_to_mix(mixer, where, traced):
    chain = built(ks.FastRNN(with_sub_layer(ks.ElmanCell, mixer, where)(UNITS)))
    tree = ks.TreeRNN(with_sub_layer(ks.RecursiveCell, mixer, where)(UNITS))
    features, children = random_batch(2).ragged()
    for call in (partial(chain, features), partial(tree, features, children)):
        with pytest.raises(ValueError, match="Cell mixes the rows"):
            (tf.function(call) if traced else call)(training=True)


def test_mixing_rows_is_refused_beside_a_tensor_of_the_trace():
    stack = lambda: keras.Sequential([Knobs(), Centred()])  # noqa: E731
    layer = built(ks.TreeRNN(with_sub_layer(ks.RecursiveCell, stack)(UNITS)))

    @tf.function
    def call(held):
        layer.cell.inner.layers[0].held = held
        return layer(*random_batch(2).ragged())

    with pytest.raises(tf.errors.InvalidArgumentError, match="Cell mixes the rows"):
        call(tf.ones(UNITS))


def test_batch_normalization_in_a_tree_cell_works_at_inference():
    cell = with_sub_layer(ks.RecursiveCell, keras.layers.BatchNormalization)(UNITS)
    layer, batch = ks.TreeRNN(cell, return_nodes=True), random_batch(2)
    call, rows = on_rows(layer, batch)
    assert_close(call(rows), plain_tree(cell, batch, rows))


def test_a_loss_in_a_tree_cells_step_is_refused():
    regularized = partial(keras.layers.ActivityRegularization, l2=1.0)
    with pytest.raises(ValueError, match="cannot add losses"):
        ks.TreeRNN(with_sub_layer(ks.RecursiveCell, regularized)(UNITS))(*random_batch(2).ragged())


def test_a_cells_activity_regularizer_counts_as_in_keras_loop():
    cell, losses = ks.ElmanCell(UNITS, activity_regularizer="l2"), []
    for rnn in (ks.FastRNN, keras.layers.RNN):
        layer = rnn(cell)
        layer(X)
        losses.append(sum(layer.losses))
    assert losses[0] > 0
    assert_close(*losses)


def both_ways(kind):
    """A layer as a function of one tensor, the same by a plain loop, and a tensor for them."""
    if kind == "sequence":
        cell = built(ks.FastRNN(ks.BasicLSTMCell(2))).cell
        return ks.FastRNN(cell), keras.layers.RNN(cell, unroll=True), tf.constant(X[:2, :3])
    layer = built(ks.TreeRNN(kind(2), return_nodes=True))
    batch = random_batch(layer.cell.arity, (5, 1, 3))
    call, rows = on_rows(layer, batch)
    return call, lambda x: plain.batch_outputs(layer.cell, x, batch), rows


def jacobian(function, x, **options):
    with tf.GradientTape(persistent=bool(options)) as tape:
        tape.watch(x)
        outputs = function(x)
    return tape.jacobian(outputs, x, **options)


def forward_mode(function, x):
    with tf.autodiff.ForwardAccumulator(x, tf.cos(x)) as accumulator:
        outputs = function(x)
    return accumulator.jvp(outputs)


each_kind = pytest.mark.parametrize("kind", ["sequence", ks.SLSTMCell, ks.ChildSumTreeLSTMCell])


@each_kind
@pytest.mark.cases(1)
def test_jacobians(kind):
    ours, theirs, x = both_ways(kind)
    expected = jacobian(theirs, x)
    assert_close(jacobian(ours, x), expected)
    # TensorFlow cannot vectorize a traced loop over levels, and its error names this option.
    options = {} if kind == "sequence" else {"experimental_use_pfor": False}
    assert_close(tf.function(partial(jacobian, ours, **options))(x), expected)


@each_kind
@pytest.mark.cases(1)
def test_forward_mode(kind):
    ours, theirs, x = both_ways(kind)
    assert_close(forward_mode(ours, x), forward_mode(theirs, x))
    with pytest.raises(NotImplementedError, match="forward-mode gradients through a loop"):
        tf.function(partial(forward_mode, ours))(x)


def of_any_shape(layer):
    return tf.function(layer, input_signature=[tf.TensorSpec([None, None, DIM])])


@pytest.mark.parametrize("cell", [ks.ElmanCell, keras.layers.GRUCell])
def test_no_steps_are_refused_by_name(cell):
    layer = built(ks.FastRNN(cell(UNITS)))
    with pytest.raises(ValueError, match="needs at least one step"):
        layer(X[:, :0])
    with pytest.raises(tf.errors.InvalidArgumentError, match="needs at least one step"):
        of_any_shape(layer)(X[:, :0])


@pytest.mark.parametrize("rows", [1, 5, 7])
def test_a_stateful_layer_refuses_another_batch_size(rows):
    layer, x = ks.FastRNN(ks.ElmanCell(UNITS), stateful=True), np.concatenate([X, X])
    layer(x[:6])
    before = layer.states[0].numpy()

    @tf.function(input_signature=[tf.TensorSpec([None, None, DIM])])
    def training(x):
        with tf.GradientTape():
            return layer(x)

    for call in (layer, of_any_shape(layer), training):
        with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="keeps its batch"):
            call(x[:rows])
    assert_close(layer.states[0], before, 0)


@each_mode
def test_one_row_of_initial_state_serves_all_sequences(traced):
    layer, x = built(ks.FastRNN(ks.ElmanCell(UNITS))), tf.constant(X)
    shared = lambda state: layer(x, initial_state=[state])  # noqa: E731
    tiled = lambda state: shared(tf.tile(state, [5, 1]))  # noqa: E731
    state = np.ones((1, UNITS), "float32") / 2
    assert_close(*(results_and_gradients(layer, f, state, traced=traced) for f in (shared, tiled)))
    with pytest.raises(ValueError, match="2 rows of states for 5 sequences"):
        shared(tf.ones((2, UNITS)))


@pytest.mark.parametrize("ragged", [False, True])
@pytest.mark.parametrize("stacked", [False, True])
@pytest.mark.cases(2)
def test_node_wise_obeys_the_mask_within_each_node(stacked, ragged):
    letters = np.array([[[1, 2, 1], [3, 0, 0]]], "int32")
    layers = [
        keras.layers.Embedding(4, DIM, mask_zero=True),
        *[keras.layers.Dense(DIM), ks.FastRNN(ks.ElmanCell(2), return_sequences=True)] * stacked,
        ks.FastRNN(ks.BasicLSTMCell(2)),
    ]
    x = inputs = keras.Input((None, 3), dtype="int32", ragged=ragged)
    for layer in layers:
        x = layer(x) if layer is layers[0] and not stacked else ks.NodeWise(layer)(x)
    model = randomize(keras.Model(inputs, x))
    outputs = model.predict(tf.RaggedTensor.from_tensor(letters) if ragged else letters, verbose=0)
    assert_close(outputs[0][1], keras.Sequential(layers)(np.array([[3]]))[0])


def test_keras_keeps_the_mask_between_its_own_stacked_layers():
    """Fails on Keras 3.16.0, which `pyproject.toml` therefore excludes."""
    layers = [
        keras.layers.Embedding(5, DIM, mask_zero=True),
        keras.layers.Bidirectional(ks.FastRNN(ks.BasicLSTMCell(UNITS), return_sequences=True)),
        keras.layers.RNN(ks.SimpleGRUCell(UNITS), return_sequences=True),
        keras.layers.RNN(ks.ElmanCell(UNITS)),
    ]
    model = randomize(keras.Sequential([keras.Input((None,), dtype="int32"), *layers]))
    assert_close(model(np.array([[3, 1, 0, 0]])), model(np.array([[3, 1]])))
