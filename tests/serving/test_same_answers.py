"""An export gives each row the model's answer to that row alone."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops

import keras_slstm as ks
from keras_slstm.tensorflow.serving.padding_safety import ignores_padding
from tests.helpers import assert_close, randomize
from tests.serving.server import Server, batched
from tests.serving.test_export import TREES, encoder, tree_inputs

RNG = np.random.default_rng(0)
LENGTHS = (3, 7, 1, 3)


def gru(**options):
    return ks.FastRNN(ks.SimpleGRUCell(2), **options)


def masked():
    return layers.Embedding(5, 3, mask_zero=True)


#: Layers on ids or on numbers, and whether a whole batch may pass through them at once.
STACKS = {
    "last output": (lambda: [gru()], False),
    "backwards": (lambda: [gru(go_backwards=True, return_sequences=True)], False),
    "convolution": (lambda: [layers.Conv1D(2, 3, padding="same")], False),
    "unmasked ids": (lambda: [layers.Embedding(5, 3), layers.GlobalAveragePooling1D()], False),
    "ignored mask": (lambda: [masked(), layers.GlobalMaxPooling1D()], False),
    "zeroed output": (lambda: [masked(), gru(zero_output_for_mask=True)], False),
    "causal": (lambda: [gru(return_sequences=True), layers.Dense(2)], True),
    "masking": (lambda: [layers.Masking(), layers.LSTM(2)], True),
    "masked ids": (
        lambda: [masked(), layers.Bidirectional(gru(return_sequences=True)), gru()],
        True,
    ),
}


@pytest.mark.filterwarnings("ignore:.*destroy the mask")
@pytest.mark.parametrize("name", STACKS)
@pytest.mark.cases(4)
def test_a_dense_sequence_is_not_read_past_its_length(name, tmp_path):
    stack, at_once = STACKS[name][0](), STACKS[name][1]
    if isinstance(stack[0], layers.Embedding):
        inputs, rows = keras.Input((None,), dtype="int32", name="x"), RNG.integers(1, 5, (4, 7))
    else:
        inputs, rows = keras.Input((None, 3), name="x"), RNG.normal(size=(4, 7, 3))
    model = randomize(keras.Sequential([inputs, *stack]))
    assert ignores_padding(model, model.inputs) == at_once
    server = Server(ks.export_for_serving(model, tmp_path))
    (answer,) = server.ask({"x": rows.tolist(), "x_length": LENGTHS})
    for row, length, found in zip(rows, LENGTHS, answer["outputs"], strict=True):
        expected = model(row[None, :length])[0]
        assert_close(found[: len(expected)], expected)
    assert server.unservable_ops() == []


def test_two_sequences_have_a_length_each(tmp_path):
    inputs = {name: keras.Input((None, 1), name=name) for name in "ab"}
    model = randomize(keras.Model(inputs, gru()(inputs["a"]) * gru()(inputs["b"])))
    rows = [
        {"a": RNG.normal(size=(1, a, 1)), "b": RNG.normal(size=(1, b, 1))}
        for a, b in [(2, 3), (2, 1), (4, 3), (2, 3)]
    ]
    requests = [
        {**row, **{f"{name}_length": [x.shape[1]] for name, x in row.items()}} for row in rows
    ]
    (answer,) = Server(ks.export_for_serving(model, tmp_path)).ask(batched(requests))
    assert_close(answer["outputs"], np.concatenate([model(row) for row in rows]))


@pytest.mark.filterwarnings("ignore:.*destroy the mask")
@pytest.mark.parametrize("ragged", [True, False])
@pytest.mark.cases(1)
def test_pooling_over_nodes_takes_in_no_padding(ragged, tmp_path):
    inputs = tree_inputs(ragged)
    nodes = encoder(return_nodes=True)(inputs)
    pooled = {"max": layers.GlobalMaxPooling1D()(nodes), "mean": ops.mean(nodes, axis=1)}
    model = randomize(keras.Model(inputs, pooled))
    server = Server(ks.export_for_serving(model, tmp_path))
    request = server.parse(ks.request_body(TREES))[1]
    cycle = np.array(request["children"])
    cycle[2, 0, 0] = 0
    answer, error = server.ask(request, {**request, "children": cycle})
    assert "In tree 2, node 0 is part of a cycle" in error
    for index, tree in enumerate(TREES):
        alone = ks.tree_tensors([tree])
        if not ragged:
            children = tf.constant([[[*row, -1, -1, -1][:3] for row in tree.children]])
            alone = {"tokens": alone["tokens"].to_tensor(), "children": children}
        assert_close([answer[name][index] for name in pooled], [model(alone)[n][0] for n in pooled])


@pytest.mark.parametrize("steps", [2, None])
@pytest.mark.cases(1)
def test_callers_bring_their_own_states(steps, tmp_path):
    def model_of(batch, steps, stateful):
        first = ks.FastRNN(ks.BasicLSTMCell(3), return_sequences=True, stateful=stateful)
        stack = [first, layers.GRU(2, stateful=stateful), layers.Dense(1)]
        return randomize(keras.Sequential([keras.Input((steps, 1), batch, name="x"), *stack]))

    streaming, whole = model_of(1, steps, stateful=True), model_of(None, None, stateful=False)
    streaming(np.ones((1, 2, 1)))
    kept = streaming.layers[0].states[0].numpy()
    server, x = Server(ks.export_for_serving(streaming, tmp_path)), RNG.normal(size=(3, 4, 1))
    states = {f"state_{index}": np.zeros((3, width)) for index, width in enumerate([3, 3, 2])}
    for end in (2, 4):
        request = {"x": x[:, end - 2 : end], **states, **({} if steps else {"x_length": [2] * 3})}
        answer, again = server.ask(request, request)
        assert_close(answer, again, 0)
        assert_close(answer.pop("outputs"), whole(x[:, :end]))
        assert answer.keys() == states.keys()
        states = answer
    assert_close(streaming.layers[0].states[0], kept, 0)
    assert server.unservable_ops() == []


def test_a_streaming_model_that_samples_dropout_draws_anew(tmp_path):
    class Sampling(layers.Dropout):
        def call(self, x):
            return super().call(x, training=True)

    x = keras.Input((1, 64), 1, name="x")
    outputs = gru(stateful=True)(Sampling(0.5, seed=0)(x))
    version = ks.export_for_serving(randomize(keras.Model(x, outputs), scale=0.1), tmp_path)
    loaded = tf.saved_model.load(version)
    request = {"x": tf.ones((1, 1, 64)), "state_0": tf.zeros((1, 2))}
    first, second = (loaded.signatures["padded"](**request)["outputs"] for _ in range(2))
    assert not np.allclose(first, second)
