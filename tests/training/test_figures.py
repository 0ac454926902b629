"""Figures do not depend on how the data is cut, nor on XLA."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_slstm as ks
from tests.helpers import assert_close, randomize
from tests.models.text_models import TEXTS, nats_of, small_model

TREES = ks.listops_trees(7, depths=[1, 4, 2], seed=0)


@pytest.mark.long
def test_logged_losses_are_means_over_all_nodes_at_any_batch_size():
    cell = ks.SLSTMCell(3, kernel_regularizer="l2")
    model = randomize(ks.TreeClassifier(ks.LISTOPS_VOCABULARY, 10, cell, 3, 0.0, 0.0), scale=1)
    model.compile(keras.optimizers.SGD(0.0), loss_weights={"nodes": 2.0, "root": 0.5})
    [(x, y)] = ks.tree_dataset(TREES, labels="both")
    logits, ids = model(x), y["nodes"].values.numpy()
    nodes = nats_of(logits["nodes"].values, ids)[ids >= 0].mean()
    root = nats_of(logits["root"], y["root"].numpy()).mean()
    expected = [2 * nodes + root / 2 + sum(model.losses), nodes, root]
    for batch_size in (1, 3, 7):
        data = ks.tree_dataset(TREES, batch_size)
        history = model.fit(data, shuffle=False, verbose=0).history
        assert_close([history[name][0] for name in ("loss", "nodes_loss", "root_loss")], expected)
        assert_close(model.evaluate(data, verbose=0)[:3], expected)


def test_a_translators_loss_is_its_nats_at_any_batch_size():
    model = randomize(small_model(ks.Seq2Seq), scale=1)
    model.compile()
    logs = [
        model.evaluate(model.make_dataset(TEXTS, TEXTS, size, shuffle=False), verbose=0)[:2]
        for size in (1, 2, 5)
    ]
    assert_close(logs, [logs[0][1]] * 6)


def test_a_language_model_scores_independent_rows_apart():
    model = randomize(small_model(ks.LanguageModel), scale=1)
    model.compile(keras.optimizers.SGD(0.0))
    tokens = tf.constant([[*"aba"], [*"aca"], [*"acb"], [*"aab"]])
    # Each row ends on the token with which the next begins.
    labels = np.array([[5, 6, 4]] * 4)
    expected = nats_of(np.reshape(model(tokens), (12, -1)), labels.ravel()).mean()
    for batch_size in (4, 4, 2, 1):
        assert_close(model.evaluate(tokens, labels, batch_size, verbose=0)[1], expected)
        assert_close(model.fit(tokens, labels, batch_size, verbose=0).history["nats"][0], expected)


def test_one_evaluation_leaves_nothing_to_the_next():
    model = randomize(small_model(ks.LanguageModel), scale=1)
    model.compile()
    data = model.make_dataset("a b c a c b", 3, 1)
    alone = model.evaluate(data.skip(1), verbose=0)
    model.evaluate(data.take(1), verbose=0)
    assert_close(model.evaluate(data.skip(1), verbose=0), alone)


IDS = tf.ragged.constant([[1, 2, 3], [4], [2, 2]])
LAYOUTS = {
    "roots": (IDS.to_tensor(), np.array([0, -1, 2]), False),
    "padded": (IDS.to_tensor(), (IDS % 3).to_tensor(-1), True),
    "ragged labels": (IDS.to_tensor(), IDS % 3, True),
    "ragged": (IDS, IDS % 3, True),
    "ragged, padded labels": (IDS, (IDS % 3).to_tensor(-1), True),
}


def tagger(x, every_step, loss, jit, recurrent=True):
    ragged = isinstance(x, tf.RaggedTensor)
    inputs = keras.Input((None if ragged else 3,), dtype="int32", ragged=ragged)
    h = keras.layers.Embedding(5, 3)(inputs)
    if recurrent:
        h = ks.FastRNN(ks.SimpleGRUCell(4), return_sequences=every_step)(h)
        h = (ks.NodeWise(keras.layers.Dense(3)) if every_step else keras.layers.Dense(3))(h)
    model = randomize(keras.Model(inputs, h))
    metrics = [ks.NodeAccuracy(), ks.NatsPerToken()]
    model.compile("sgd", loss(), weighted_metrics=metrics, jit_compile=jit)
    return model


@pytest.mark.filterwarnings("ignore:Model doesn't support `jit_compile=True`")
@pytest.mark.parametrize(
    ("layout", "loss", "recurrent"),
    [
        *((layout, ks.NodeCrossentropy, True) for layout in LAYOUTS),
        ("padded", ks.SmoothedCrossentropy, True),
        ("ragged", ks.NodeCrossentropy, False),
        ("ragged, padded labels", ks.NodeCrossentropy, False),
    ],
)
@pytest.mark.cases(2)
def test_jit_compile_changes_no_figure(layout, loss, recurrent):
    x, y, every_step = LAYOUTS[layout]
    outcomes = []
    for jit in (False, True):
        model = tagger(x, every_step, loss, jit, recurrent)
        assert model.jit_compile == (jit and not (x is IDS and recurrent))
        logs = model.train_on_batch(x, y, np.array([1.0, 2.0, 0.5]))
        outcomes.append([logs, model.get_weights()])
    assert_close(*outcomes)


def test_under_xla_a_bad_label_gives_nan_and_moves_no_weight():
    model = tagger(IDS.to_tensor(), False, ks.NodeCrossentropy, jit=True)
    before = model.get_weights()
    assert np.isnan(model.train_on_batch(IDS.to_tensor(), np.array([0, 7, 2]))).all()
    assert_close(model.get_weights(), before, 0)
