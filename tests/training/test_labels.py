"""Labels and weights mean what users meant, or are refused."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_slstm as ks
from tests.helpers import Refused, assert_close, randomize
from tests.models.text_models import nats_of

TREES = [
    ks.Tree.from_brackets(t) for t in ["(1 (0 a) (2 (1 b) (0 a)))", "(0 a)", "(2 (1 b) (1 b))"]
]
LOGITS = np.random.default_rng(0).normal(size=(4, 3)).astype("float32")
LOSSES = [ks.NodeCrossentropy, ks.SmoothedCrossentropy, ks.NatsPerToken]


def classifier(optimizer="sgd"):
    model = ks.TreeClassifier(["a", "b"], 3, ks.RecursiveCell(3), 3, 0.0, 0.0)
    model.compile(optimizer)
    return randomize(model)


@pytest.mark.parametrize("measure", [*LOSSES, ks.NodeAccuracy])
@pytest.mark.parametrize(
    ("label", "message"),
    [
        (0.9, "0.9 is not a class id"),
        (np.nan, "nan is not a class id"),
        (-1.0, "-1.0 is not a class id"),
        (2**32, "out of range"),
    ],
)
def test_what_is_no_class_id_is_refused(measure, label, message):
    with pytest.raises(Refused, match=message):
        measure()(np.array([0, label, 1, 2]), LOGITS)


@pytest.mark.parametrize("targets", [[0.1, 0.9, 0.5], [-1.0, 1.0, 1.0]])
@pytest.mark.cases(1)
def test_a_classifier_refuses_numbers_to_predict_and_keeps_its_weights(targets):
    model = classifier()
    before = model.get_weights()
    with pytest.raises(Refused, match="is not a class id"):
        model.fit(ks.tree_dataset(TREES, targets=targets), shuffle=False, verbose=0)
    assert_close(model.get_weights(), before, 0)


def test_whole_floats_are_class_ids():
    model, data = classifier(), ks.tree_dataset([*TREES, ks.Tree(["a"], [[]], [None])])
    as_floats = data.map(lambda x, y: (x, tf.cast(y, tf.float32)))
    assert_close(*(model.evaluate(d, verbose=0) for d in (data, as_floats)))


def ids_for(labels, num_classes, names):
    model = ks.SequenceClassifier(["a"], num_classes, ks.ElmanCell(2), 2, class_names=names)
    [(_, ids)] = model.make_dataset(["a"] * len(labels), labels, shuffle=False)
    return ids.numpy().tolist()


@pytest.mark.parametrize(
    ("labels", "names", "ids"),
    [
        ([1, -1], [-1, 1], [1, 0]),
        ([1.0, -1.0], ["+1", "-1"], [0, 1]),
        ([0, 1], [-1, 1], [0, 1]),
        ([0, 1, -1, None], [-1, 0, 1], [1, 2, 0, -1]),
        ([0, 1, -1], ["no", "yes"], [0, 1, -1]),
        ([None, 1], ["no", "yes"], [-1, 1]),
    ],
)
def test_minus_one_is_a_class_where_it_is_named(labels, names, ids):
    assert ids_for(labels, len(names), names) == ids


@pytest.mark.parametrize(
    ("labels", "num_classes", "names", "message"),
    [
        ([1, -1], 2, None, "look like classes"),
        ([1, 0, -1], 3, None, "look like classes"),
        ([1, 0], 3, [-1, 0, 1], "could be class ids or `class_names`"),
    ],
)
def test_signed_labels_are_never_dropped_unseen(labels, num_classes, names, message):
    with pytest.raises(ValueError, match=message):
        ids_for(labels, num_classes, names)


def test_signed_labels_are_refused_in_arrays_too():
    with pytest.raises(ValueError, match="look like classes"):
        classifier().fit(ks.tree_tensors(TREES), np.array([1, -1, 1]), verbose=0)


@pytest.mark.parametrize("measure", LOSSES)
def test_a_softmax_is_not_applied_twice(measure):
    labels = np.array([0, 2, 1, 2])
    probabilities = keras.layers.Softmax()(LOGITS)
    assert_close(measure()(labels, probabilities), measure()(labels, LOGITS))
    with pytest.raises(Refused, match="predictions are probabilities"):
        measure()(labels, probabilities.numpy())


@pytest.mark.parametrize("ragged", [True, False])
@pytest.mark.cases(1)
def test_a_softmax_is_seen_through_node_wise_and_tree_root(ragged):
    def loss(activation):
        ids = keras.Input((None,), dtype="int32", ragged=ragged)
        children = keras.Input((None, None), dtype="int32", ragged=ragged)
        h = ks.TreeLSTM(3, return_nodes=True)(keras.layers.Embedding(1, 2)(ids), children)
        nodes = ks.NodeWise(keras.layers.Dense(3, activation))(h)
        model = randomize(keras.Model([ids, children], [nodes, ks.TreeRoot()(nodes, children)]))
        model.compile("sgd", [ks.NodeCrossentropy(), ks.NodeCrossentropy()])
        [(x, y)] = ks.tree_dataset(TREES, labels="both")
        x = [tf.zeros_like(y["nodes"]), x["children"]]
        x = x if ragged else [x[0].to_tensor(), x[1].to_tensor(-1)]
        return model.test_on_batch(x, [y["nodes"], y["root"]])

    assert_close(loss("softmax"), loss(None))


def weighted_losses(model, weight_of):
    """The nodes' and the roots' mean loss, with a weight for each label."""
    [(x, y)] = ks.tree_dataset(TREES, labels="both")
    logits = model(x)
    pairs = [(logits["nodes"].values, y["nodes"].values), (logits["root"], y["root"])]
    return [np.mean(nats_of(z, ids.numpy()) * weight_of(ids.numpy())) for z, ids in pairs]


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.cases(1)
def test_a_tree_classifier_takes_a_weight_for_each_node(padded):
    def with_weights(x, y):
        weights = tf.cast(y + 1, tf.float32)
        return x, y, weights.to_tensor() if padded else weights

    model = classifier()
    logs = model.evaluate(ks.tree_dataset(TREES).map(with_weights), return_dict=True, verbose=0)
    assert_close([logs["nodes_loss"], logs["root_loss"]], weighted_losses(model, lambda y: y + 1))


@pytest.mark.parametrize("labels", ["nodes", "both", "root"])
@pytest.mark.long
def test_class_weight_counts_in_training_alone(labels):
    model, data = classifier(keras.optimizers.SGD(0.0)), ks.tree_dataset(TREES, labels=labels)
    options = {"validation_data": data, "shuffle": False, "verbose": 0}
    weighted = model.fit(data, class_weight={0: 3.0, 1: 0.5}, **options).history
    plain = model.fit(data, **options).history
    expected = weighted_losses(model, lambda y: np.array([3, 0.5, 1])[y])
    assert_close(weighted["loss"][0], sum(expected[labels == "root" :]))
    assert_close(weighted["val_loss"] * 2, plain["val_loss"] + plain["loss"])


def test_class_weight_on_padded_tokens():
    model = randomize(ks.FeedForwardLanguageModel(["a", "b"], 2, 3, 2, 0.0, 0.0))
    model.compile(keras.optimizers.SGD(0.0))
    [(x, y)] = model.make_dataset("a b b a b", 3, shuffle=False)
    ids, logits = y[y >= 0].numpy(), model(x)[y >= 0]
    loss = model.train_on_batch(x, y, class_weight={4: 5.0})[0]
    assert_close(loss, np.mean(nats_of(logits, ids) * np.where(ids == 4, 5, 1)))
