"""Targets, weights and relations, from trees to a trained and reloaded model."""

import keras
import numpy as np
import pytest
from keras import layers

import keras_slstm as ks
from tests.helpers import BACKEND, as_numpy, assert_close, randomize

TREES = [
    ks.Tree.from_parents([1, -1, 1], ["a", "b", "c"], relations=["left", None, "odd"]),
    ks.Tree.from_parents([-1], ["b"]),
    ks.Tree.from_parents([-1, 0], ["c", "a"], relations=[None, "right"]),
]
NAMES = {"vocabulary": ["a", "b", "c"], "relations": ["left", "right"]}
TARGETS = [[[1, 2], [np.nan, 3], [np.nan, np.nan]], [[0.5, -1]], [[4, 0.1], [2, 2]]]
FLAT = np.concatenate(TARGETS)
PREDICTED = np.random.default_rng(0).normal(size=(6, 2)).astype("float32")
each_layout = pytest.mark.parametrize("padded", [True, False][: 1 + (BACKEND == "tensorflow")])


def batch_of(padded, **options):
    return next(iter(ks.tree_dataset(TREES, padded=padded, **NAMES, **options)))


def laid_out(rows, padded):
    features = {"x": np.split(rows, [3, 4])}
    return ks.tree_tensors(TREES, NAMES["vocabulary"], padded, features)["x"]


def test_relations_targets_and_weights_are_padded_to_count_for_nothing():
    weights = [[1, 2, 3], [4], [5, 6]]
    x, y, w = batch_of(True, node_targets=TARGETS, targets=[1.0, 2, 3], sample_weight=weights)
    assert as_numpy(x["relations"])[:, :3].tolist() == [[2, 0, 1], [0, 0, 0], [0, 3, 0]]
    np.testing.assert_equal(as_numpy(y["nodes"])[1, :2], [[0.5, -1], [np.nan] * 2])
    assert as_numpy(w["nodes"])[:, :3].tolist() == [[1, 2, 3], [4, 0, 0], [5, 6, 0]]
    assert as_numpy(w["root"]).tolist() == [2, 4, 5]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"node_targets": [[1], [1], [1, 2]]}, r"shape \(1,\) for tree 0, which needs \(3,\)"),
        ({"node_targets": [[1, 2, 3], [np.inf], [1, 2]]}, "in tree 1, a target is infinite"),
        ({"targets": [0, 1, 0], "sample_weight": [1, 2]}, "2 sample weights for 3 trees"),
        ({"targets": [0, 1, 0], "sample_weight": [1, 2, np.nan]}, "in tree 2, a sample weight"),
        ({"targets": [0, 1, 0], "sample_weight": [[1] * 3, [1], [1, 1]]}, "only for each tree"),
        ({"labels": None, "sample_weight": [1, 2, 3]}, "needs labels"),
        ({"labels": None, "relations": ["a", "a"]}, "`relations` must list each"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        ks.tree_dataset(TREES, **options)


@each_layout
def test_a_missing_target_counts_for_nothing(padded):
    _, y, w = batch_of(padded, node_targets=TARGETS, sample_weight=[1, 2, 3])
    y_pred, errors = laid_out(PREDICTED, padded), PREDICTED - FLAT
    assert_close(ks.NodeLoss("mse")(y, y_pred), np.nanmean(errors**2))
    weighted = errors**2 * np.repeat([1, 2, 3], [3, 1, 2])[:, None]
    assert_close(ks.NodeLoss(keras.losses.MeanSquaredError())(y, y_pred, w), np.nanmean(weighted))
    a, b = FLAT[[0, 3, 4, 5]], PREDICTED[[0, 3, 4, 5]]
    cosines = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    assert_close(ks.NodeLoss("cosine_similarity")(y, y_pred), -cosines.mean())
    for metric, expected in {
        "mae": np.nanmean(abs(errors)),
        keras.metrics.RootMeanSquaredError(): np.nanmean(errors**2) ** 0.5,
        keras.metrics.CosineSimilarity(): cosines.mean(),
    }.items():
        assert_close(ks.NodeMetric(metric)(y, y_pred), expected)


@each_layout
def test_class_ids_suit_kerass_own_loss_and_accuracy(padded):
    labels = [[0, None, 1], [1], [0, 0]]
    trees = list(map(ks.Tree.with_labels, TREES, labels))
    _, y = next(iter(ks.tree_dataset(trees, padded=padded, **NAMES)))
    y_pred, loss = laid_out(PREDICTED, padded), keras.losses.SparseCategoricalCrossentropy(True)
    assert_close(ks.NodeLoss(loss)(y, y_pred), ks.NodeCrossentropy()(y, y_pred))
    assert_close(ks.NodeMetric("accuracy")(y, y_pred), ks.NodeAccuracy()(y, y_pred))


@each_layout
@pytest.mark.cases(1)
def test_a_model_of_every_new_part_trains_and_reloads(padded, tmp_path):
    keras.utils.set_random_seed(0)
    shapes = {"tokens": (None,), "relations": (None,), "children": (None, None)}
    x = {
        name: keras.Input(shape, dtype="int32", ragged=not padded) for name, shape in shapes.items()
    }
    edges = ks.NodeWise(layers.Embedding(4, 3))(x["relations"])
    encoder = ks.TreeEncoder(
        NAMES["vocabulary"], ks.ChildSumTreeLSTMCell(4), 4, 0.0, 0.0, edge_dim=3
    )
    nodes = encoder(x["tokens"], x["children"], edge_features=edges)
    nodes = ks.NodeWise(layers.Concatenate())([nodes, edges])
    nodes = ks.TreeRNN(ks.ChildSumTreeLSTMCell(8), True)(nodes, x["children"], edges)
    root = layers.Dense(1, name="root")(ks.TreePool("attention")(nodes, x["children"]))
    outputs = {"nodes": ks.NodeWise(layers.Dense(2), name="nodes")(nodes), "root": root}
    model = keras.Model(x, outputs)
    losses = {"nodes": ks.NodeLoss(keras.losses.Huber(0.5)), "root": ks.NodeLoss("mse")}
    metrics = {"nodes": [ks.NodeMetric("mae"), ks.NodeMetric(keras.metrics.RootMeanSquaredError())]}
    model.compile(keras.optimizers.Adam(0.03), losses, metrics=metrics)
    options = {"node_targets": TARGETS, "targets": [1.0, 2, -1], "sample_weight": [1, 2, 1]}
    data = ks.tree_dataset(TREES, padded=padded, **NAMES, **options).repeat(50)
    history = model.fit(data, epochs=4, shuffle=False, verbose=0).history
    assert history["nodes_mae"][-1] < 0.2 < history["nodes_mae"][0]
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert_close(*(m.evaluate(data.take(1), verbose=0, return_dict=True) for m in (loaded, model)))


VECTORS = ks.WordVectors(("a", "fine", "poor"), np.array([[1, 0], [0, 1], [0, -1]], "float32"))


@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize("kind", [ks.TreeClassifier, ks.SequenceClassifier])
@pytest.mark.cases(2)
def test_pretrained_vectors_train_only_if_asked(kind, trains, tmp_path):
    cell = ks.RecursiveCell(3) if kind is ks.TreeClassifier else keras.layers.GRUCell(3)
    model = kind(["a", "b"], 2, cell, 3, 0.0, 0.0, vectors=VECTORS, train_vectors=trains)
    model.trainable = True
    (table,) = [weight for weight in model.weights if weight.shape == (5, 2)]
    before, texts = as_numpy(table), ["Fine", "poor", "zzzq", "a b"]
    if kind is ks.TreeClassifier:
        texts = [f"(0 {text})" for text in texts]
        data = ks.tree_dataset(list(map(ks.Tree.from_brackets, texts)), targets=[0, 1, 0, 1])
    else:
        data = model.make_dataset(texts, [0, 1, 0, 1])
    model.compile(ks.LazyAdam(0.1))
    model.fit(data, shuffle=False, verbose=0)
    assert (as_numpy(table) != before)[2:].any(axis=1).tolist() == [trains] * 3
    # Words that only the vectors have are told apart.
    assert len(set(model.probabilities(texts)[:, 0])) == 4
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert_close(loaded.probabilities(texts), model.probabilities(texts))


@pytest.mark.parametrize("kind", [ks.LanguageModel, ks.FeedForwardLanguageModel, ks.Seq2Seq])
@pytest.mark.cases(1)
def test_models_that_write_read_pretrained_vectors(kind):
    second = {ks.Seq2Seq: [["a"]], ks.FeedForwardLanguageModel: [2]}.get(kind, [])
    model = randomize(kind(["a", "b"], *second, embedding_dim=3, vectors=VECTORS))
    x = {"source": [["a"]], "target": [["a"]]} if kind is ks.Seq2Seq else [["a"]]
    before = model.predict_on_batch(x)
    copy = kind.from_config(model.get_config())
    copy.set_weights([0 * w if w.shape == (5, 2) else w for w in model.get_weights()])
    assert not np.allclose(copy.predict_on_batch(x)[0], before[0])


@pytest.mark.parametrize("kind", [layers.LSTMCell, layers.GRUCell, layers.SimpleRNNCell])
def test_one_of_kerass_cells_becomes_ours_with_its_options(kind):
    model = ks.SequenceClassifier(["a"], 2, kind(5, activation="relu", dropout=0.25), 3)
    cell = model.get_layer("network").encoder.rnns[0].cell
    assert (cell.units, cell.activation, cell.dropout) == (5, keras.activations.relu, 0.25)
    assert getattr(cell, "reset_after", None) == getattr(kind(5), "reset_after", None)
    assert cell.state_size == kind(5).state_size
