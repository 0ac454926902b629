"""Cells that users write, on the fast engine."""

from functools import partial

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops

import keras_slstm as ks
from tests.cells.autodiff import finite_differences, results_and_gradients, score
from tests.cells.own import AwkwardSequenceCell, AwkwardTreeCell
from tests.helpers import as_numpy, assert_close, randomize
from tests.snippets import run_page
from tests.tree_cells import plain
from tests.tree_cells.forests import built, on_rows, random_batch

X = np.random.default_rng(0).normal(size=(3, 6, 3)).astype("float32")


@pytest.fixture(scope="module")
def documented():
    return run_page("docs/custom-cells.md")


def assert_same_in_both_loops(cell, x=X):
    fast, stock = (rnn(cell, return_sequences=True) for rnn in (ks.FastRNN, keras.layers.RNN))
    fast.build(X.shape)
    stock.build(X.shape)
    randomize(fast)
    assert_close(*(results_and_gradients(cell, layer, x) for layer in (fast, stock)), 1e-4)


def assert_same_as_plain_autodiff(cell):
    layer, batch = built(ks.TreeRNN(cell, return_nodes=True)), random_batch(cell.arity)
    call, rows = on_rows(layer, batch)
    expected = results_and_gradients(
        cell, lambda x: plain.batch_outputs(cell, x, batch), rows, traced=False
    )
    assert_close(results_and_gradients(cell, call, rows), expected, 1e-10)


def test_the_documented_cells(documented):
    assert_same_in_both_loops(documented["MinimalGatedCell"](4))
    assert_same_as_plain_autodiff(documented["TreeGRUCell"](4, dtype="float64"))


@pytest.mark.parametrize("kind", ["sequence", "tree"])
def test_a_dropout_sub_layer_is_differentiated_with_the_masks_that_it_drew(kind):
    if kind == "tree":
        layer = built(ks.TreeRNN(AwkwardTreeCell(2, rate=0.3, dtype="float64"), return_nodes=True))
        call, x = on_rows(layer, random_batch(None, [8]), training=True)
    else:
        layer = built(
            ks.FastRNN(AwkwardSequenceCell(2, rate=0.3, dtype="float64"), dtype="float64")
        )
        call, x = lambda x: layer(x, training=True), X[:2, :4]
    x, seed = as_numpy(x), layer.cell.noise.seed_generator.state
    start = seed.numpy()

    # Traced and under a tape, as the gradient was: XLA draws other numbers from a seed.
    @tf.function(autograph=False)
    def total(x):
        with tf.GradientTape():
            return score(call(x))

    def from_the_same_seed():
        seed.assign(start)
        return float(total(tf.constant(x)))

    first, gradients = results_and_gradients(layer, call, x)
    assert not np.allclose(call(tf.constant(x)), first)
    assert_close(gradients[0], finite_differences(from_the_same_seed, [x]), 1e-6)


def test_layers_build_inside_the_first_traced_step_of_a_subclassed_model():
    class Both(keras.Model):
        def __init__(self):
            super().__init__()
            self.chain = ks.FastRNN(AwkwardSequenceCell(3), return_sequences=True)
            self.tree = ks.TreeRNN(AwkwardTreeCell(2))

        def build(self, shapes):
            """Leaves the layers to build themselves when they are first called."""

        def call(self, inputs):
            return self.tree(self.chain(inputs[0]), inputs[1])

    keras.utils.set_random_seed(0)
    model, inputs = Both(), random_batch(None).ragged()
    model.compile(keras.optimizers.SGD(0.01), "mse")
    losses = [model.train_on_batch(inputs, np.ones((5, 2))) for _ in range(5)]
    assert losses[-1] < losses[0]
    assert_close(model.predict_on_batch(inputs), model(inputs))


def test_a_step_that_returns_the_wrong_states_is_named():
    class Wrong(ks.SequenceCell):
        num_states = 2

        def step(self, x, states, linear):
            return [x]

    with pytest.raises(ValueError, match="Wrong must return num_states=2 states"):
        ks.FastRNN(Wrong(3))(X)


def test_a_cell_that_xla_cannot_compile_can_say_so():
    class InPython(ks.ElmanCell):
        def step(self, x, states, linear):
            one = tf.strings.to_number(tf.strings.as_string(tf.stop_gradient(x) * 0 + 1))
            return super().step(x * one, states, linear)

    cell = InPython(3)
    cell.supports_jit = False
    assert_same_in_both_loops(cell)


@pytest.mark.parametrize("supports_jit", [True, False])
def test_padding_does_not_spoil_a_projection_that_normalizes(supports_jit):
    class UnitInputs(ks.ElmanCell):
        def project(self, x):
            return super().project(x / ops.norm(x, axis=1, keepdims=True))

    cell = UnitInputs(3)
    cell.supports_jit = supports_jit
    assert_same_in_both_loops(cell, np.concatenate([X] * 7)[:19])


def test_a_tree_cell_whose_inner_nodes_ignore_their_features():
    class Deaf(ks.RecursiveCell):
        def step(self, x, children, linear):
            return super().step(0.0, children, linear)

    layer, batch = built(ks.TreeRNN(Deaf(3), return_nodes=True)), random_batch(2)
    call, rows = on_rows(layer, batch)
    functions = (call, lambda x: plain.batch_outputs(layer.cell, x, batch))
    assert_close(*(results_and_gradients(layer, function, rows) for function in functions))


def branch(h):
    return ops.cond(ops.sum(h) > 0, lambda: ops.tanh(h) * h, lambda: ops.sin(h))


def branch_for_any_rows(h):
    """Unlike `branch`, this does not mix rows, so it stays on the engine."""
    return ops.cond(ops.sum(h * h) >= 0, lambda: ops.tanh(h) * h, lambda: ops.sin(h))


def loop(h):
    return ops.fori_loop(0, 3, lambda _, h: ops.tanh(h), h)


def reshapes(h):
    pairs = ops.reshape(ops.tanh(h), (ops.shape(h)[0], 2, 2))
    pairs = ops.softmax(pairs, 1) * ops.mean(pairs, 2, keepdims=True) + ops.max(pairs, 1, True)
    return ops.concatenate([pairs[:, 0], ops.take(pairs, 1, 1) * ops.ones_like(pairs[:, 0])], 1)


@pytest.mark.parametrize("activation", [branch, branch_for_any_rows, loop, reshapes])
def test_a_step_with_control_flow_or_shapes_that_xla_must_see(activation):
    assert_same_in_both_loops(ks.ElmanCell(4, activation))


@pytest.mark.parametrize("supports_jit", [True, False])
def test_the_gradient_sees_the_noise_that_the_step_drew(supports_jit):
    class Noisy(ks.SequenceCell):
        def project(self, x):
            return x

        def step(self, x, states, linear):
            return [x * tf.random.uniform(tf.shape(x))]

    cell, x = Noisy(3), tf.constant(X)
    cell.supports_jit = supports_jit
    with tf.GradientTape() as tape:
        tape.watch(x)
        outputs = ks.FastRNN(cell, return_sequences=True)(x)
    noise = outputs / x
    assert len(np.unique(noise)) > X.size / 2
    assert_close(tape.gradient(outputs, x), noise)


def test_an_assertion_in_a_step_holds_in_training():
    class Careful(ks.RecursiveCell):
        def step(self, x, children, linear):
            tf.debugging.assert_less(tf.shape(x)[0], 2, "too many rows")
            return super().step(x, children, linear)

    layer = built(ks.TreeRNN(Careful(3)))
    with pytest.raises(tf.errors.InvalidArgumentError, match="too many rows"):
        results_and_gradients(layer, lambda: layer(*random_batch(2).ragged()))


def test_a_tensor_kept_on_the_cell_is_never_taken_for_a_constant():
    class WithMemory(ks.ElmanCell):
        memory = 0.0

        def step(self, x, states, linear):
            return super().step(x + self.memory, states, linear)

    def with_memory(layer, memory):
        layer.cell.memory = memory
        return layer(X)

    cell = WithMemory(3)
    fast, stock = (partial(with_memory, rnn(cell)) for rnn in (ks.FastRNN, keras.layers.RNN))
    fast(0.0)
    for memory in (X[:, 0], X[:, 1]):
        assert_close(*(results_and_gradients(cell, call, memory) for call in (fast, stock)))


def test_the_gradient_sees_the_noise_that_a_tree_cell_drew():
    class Noisy(ks.TreeCell):
        def project(self, x):
            return x

        def step(self, x, children, linear):
            return [x * tf.random.uniform(tf.shape(x))]

    layer = built(ks.TreeRNN(Noisy(3), return_nodes=True))
    call, rows = on_rows(layer, random_batch(None))

    @tf.function
    def both():
        with tf.GradientTape() as tape:
            tape.watch(rows)
            outputs = call(rows)
        return outputs / rows, tape.gradient(outputs, rows)

    assert_close(*both())
