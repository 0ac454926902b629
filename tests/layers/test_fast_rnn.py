"""What `FastRNN` does beyond the conformance suite: blocks, ragged input and fallbacks."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_slstm as ks
from tests.cells.autodiff import results_and_gradients
from tests.helpers import assert_close, randomize

RNG = np.random.default_rng(0)
ROWS = [RNG.normal(size=(length, 3)).astype("float32") for length in (4, 1, 0, 6)]
RAGGED = tf.RaggedTensor.from_row_lengths(np.concatenate(ROWS), [len(row) for row in ROWS])


def both_loops(cell, **options):
    layers = [rnn(cell, **options) for rnn in (ks.FastRNN, keras.layers.RNN)]
    for layer in layers:
        layer.build((None, None, 3))
    randomize(layers[0])
    return layers


@pytest.mark.parametrize("options", [{"return_sequences": True}, {"zero_output_for_mask": True}])
@pytest.mark.cases(1)
def test_any_length_and_batch_size_on_one_trace(options):
    fast, stock = both_loops(ks.BasicLSTMCell(4), return_state=True, **options)

    def training_step(layer):
        @tf.function(
            input_signature=[tf.TensorSpec([None, None, 3]), tf.TensorSpec([None] * 2, bool)]
        )
        def step(x, mask):
            with tf.GradientTape() as tape:
                tape.watch(x)
                results = layer(x, mask=mask)
                total = sum(tf.reduce_sum(tf.sin(3 * result)) for result in results)
            return results, tape.gradient(total, [x, *layer.trainable_weights])

        return step

    ours, theirs = training_step(fast), training_step(stock)
    # One step, a part of a block, several blocks, and a batch that is padded to its bucket.
    for shape in [(2, 1), (2, 300), (67, 3), (67, 29)]:
        x, mask = RNG.normal(size=(*shape, 3)).astype("float32"), RNG.random(shape) < 0.8
        assert_close(ours(x, mask), theirs(x, mask), 2e-4)


def test_a_tape_around_a_traced_call_and_a_persistent_tape():
    fast, stock = both_loops(ks.FullGRUCell(4), return_sequences=True)
    x = tf.constant(ROWS[3][None])
    expected = results_and_gradients(stock, stock, x)
    assert_close(results_and_gradients(fast, tf.function(fast), x, traced=False), expected)
    with tf.GradientTape(persistent=True) as tape:
        outputs = [layer(x) for layer in (fast, stock)]
    for _ in range(2):
        assert_close(*(tape.gradient(output, fast.trainable_weights) for output in outputs))


def test_second_derivatives():
    fast, stock = both_loops(ks.SimpleGRUCell(4))
    x = tf.constant(ROWS[0][None])

    def penalty(layer):
        with tf.GradientTape() as inner:
            inner.watch(x)
            outputs = layer(x)
        return tf.reduce_sum(inner.gradient(outputs, x) ** 2)

    def penalty_gradient(layer, penalty=penalty):
        with tf.GradientTape() as outer:
            total = penalty(layer)
        return outer.gradient(total, layer.trainable_weights)

    expected = penalty_gradient(stock)
    assert_close(penalty_gradient(fast), expected)
    assert_close(tf.function(penalty_gradient)(fast), expected)
    # The inner trace cannot know of the outer tape, so it must refuse rather than be wrong.
    traced = tf.function(lambda: penalty(fast)).get_concrete_function()
    with pytest.raises(LookupError, match="open both gradient tapes"):
        penalty_gradient(fast, lambda _: traced())


@pytest.mark.parametrize("go_backwards", [False, True])
@pytest.mark.parametrize("cell", [ks.BasicLSTMCell, keras.layers.LSTMCell])
def test_each_ragged_row_is_as_if_alone(cell, go_backwards):
    options = {"return_sequences": True, "return_state": True, "go_backwards": go_backwards}
    fast, stock = both_loops(cell(4), **options)
    outputs, h, c = fast(RAGGED)
    for index, row in enumerate(ROWS):
        expected = stock(row[None]) if len(row) else [np.zeros((1, 0, 4)), *np.zeros((2, 1, 4))]
        assert_close([outputs[index], h[index], c[index]], [value[0] for value in expected])


def test_a_ragged_bidirectional_model_trains_as_on_padded_input():
    ragged = tf.ragged.constant([[1, 2, 3], [4], [2, 2]])
    outcomes = []
    for tokens in (ragged, ragged.to_tensor()):
        both = keras.layers.Bidirectional(ks.FastRNN(ks.SimpleGRUCell(4), return_sequences=True))
        inputs = keras.Input((None,), dtype="int32", ragged=tokens is ragged)
        embedded = keras.layers.Embedding(5, 3, mask_zero=True)(inputs)
        model = randomize(keras.Model(inputs, ks.FastRNN(ks.ElmanCell(2))(both(embedded))))
        model.compile("sgd", "mse")
        model.train_on_batch(tokens, np.ones((3, 2)))
        outcomes.append([model.predict_on_batch(tokens), model.get_weights()])
    assert_close(*outcomes)


def test_ragged_rows_have_no_masked_steps_to_zero():
    fast, stock = both_loops(ks.ElmanCell(2), zero_output_for_mask=True)
    assert_close(fast(RAGGED)[1], stock(ROWS[1][None])[0])


def test_rows_that_are_all_empty_give_zeros():
    assert_close(ks.FastRNN(ks.ElmanCell(2))(RAGGED[2:3]), np.zeros((1, 2)))


def test_an_incoming_mask_holds_beside_an_initial_state_and_when_reversed():
    embedding = keras.layers.Embedding(5, 3, mask_zero=True)
    first = ks.FastRNN(ks.SimpleGRUCell(4), return_sequences=True, go_backwards=True)
    second = ks.FastRNN(ks.ElmanCell(2))
    padded, bare = (
        second(first(embedding(np.array([tokens])), initial_state=[tf.ones((1, 4))]))
        for tokens in ([3, 1, 0, 0, 0], [3, 1])
    )
    assert_close(padded, bare)


def test_cells_that_the_engine_does_not_know_run_in_keras_loop():
    class Doubled(ks.ElmanCell):
        def call(self, inputs, states, training=False):
            return super().call(2 * inputs, states, training)

    for cell in (keras.layers.GRUCell(4), Doubled(4), [ks.ElmanCell(2), keras.layers.GRUCell(4)]):
        fast, stock = both_loops(cell)
        assert_close(fast(ROWS[0][None]), stock(ROWS[0][None]))


def test_a_stack_of_one_cell_with_two_states():
    cell = ks.BasicLSTMCell(4)
    assert_close(ks.FastRNN([cell])(ROWS[0][None]), keras.layers.RNN(cell)(ROWS[0][None]))


def test_weights_move_between_the_two_layers(tmp_path):
    stock, fast = (
        keras.Sequential([keras.Input((None, 3)), rnn(ks.FullGRUCell(4))])
        for rnn in (keras.layers.RNN, ks.FastRNN)
    )
    fast.set_weights(stock.get_weights())
    assert_close(fast(ROWS[0][None]), stock(ROWS[0][None]))


def test_a_cell_keeps_its_own_precision():
    fast, stock = both_loops(ks.SimpleGRUCell(4, dtype="mixed_float16"))
    assert fast(ROWS[0][None]).dtype == "float32"
    assert_close(fast(ROWS[0][None]), stock(ROWS[0][None]), 1e-2)


def test_a_stateless_call_uses_the_values_that_it_is_given():
    fast, stock = both_loops(ks.ElmanCell(4))
    x = tf.constant(ROWS[0][None])
    fast(x)
    for factor in (2, 3):
        values = [factor * weight.value for weight in fast.trainable_variables]
        ours, theirs = (
            layer.stateless_call(values, layer.non_trainable_variables, x)[0]
            for layer in (fast, stock)
        )
        assert_close(ours, theirs)


def test_trainable_false_freezes_the_cell():
    model = keras.Sequential([keras.Input((2, 3)), ks.FastRNN(ks.ElmanCell(2), trainable=False)])
    assert not model.trainable_weights


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="ragged_rank=1"):
        ks.FastRNN(ks.ElmanCell(2))(tf.ragged.constant([[[1.0], [2.0]], [[3.0]]]))
    with pytest.raises(ValueError, match=r"must be given num_states=2 states of shape \(rows, 2\)"):
        ks.FastRNN(ks.BasicLSTMCell(2))(ROWS[0][None], initial_state=[tf.zeros((1, 2))])
    with pytest.raises(TypeError, match="is a tree cell"):
        ks.FastRNN(ks.RecursiveCell(2))(ROWS[0][None])


def test_a_whole_model_under_xla_with_several_blocks_and_a_lazy_optimizer():
    tokens, outcomes = RNG.integers(0, 5, (70, 20)), []
    for rnn, jit in [(keras.layers.RNN, False), (ks.FastRNN, True)]:
        layers = [keras.layers.Embedding(5, 3), rnn(ks.FullGRUCell(2), return_sequences=True)]
        model = randomize(keras.Sequential([keras.Input((20,), dtype="int32"), *layers]))
        model.compile(ks.LazyAdagrad(0.1), "mse", jit_compile=jit)
        assert model.jit_compile == jit
        model.fit(tokens, np.ones((70, 20, 2)), batch_size=67, shuffle=False, verbose=0)
        outcomes.append(model.get_weights())
    assert_close(*outcomes)
