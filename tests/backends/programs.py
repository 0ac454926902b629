"""What `test_other_processes.py` runs: `python -m tests.backends.programs FUNCTION ARGUMENTS`."""

import json
import sys
from pathlib import Path

import keras
import numpy as np

import keras_slstm as ks
from tests.models.text_models import IN_GRAPH, TEXTS, WORDS, answers, small_dataset, small_model

BRACKETS = ["(2 (1 a) (0 (2 B) (1 unheard-of)))", "(0 É)", "(1 (0 b) (0 zz))"]
TREES = [ks.Tree.from_brackets(text) for text in BRACKETS]


def models():
    vectors = ks.WordVectors(["b", "zz"], np.eye(2, dtype="float32"))
    options = {"vectors": vectors, "subword_buckets": 11, "bidirectional": True}
    tree = ks.TreeClassifier(WORDS, 3, ks.ChildSumTreeLSTMCell(4), 5, 0.0, 0.0, **options)
    return [tree, *map(small_model, IN_GRAPH)]


def dataset(model):
    is_tree = isinstance(model, ks.TreeClassifier)
    return ks.tree_dataset(TREES) if is_tree else small_dataset(model)


def outcome(model):
    """What a model says, and its weights after one more epoch of its optimizer."""
    said = model.classify(TREES) if isinstance(model, ks.TreeClassifier) else answers(model, TEXTS)
    loss = model.fit(dataset(model), shuffle=False, verbose=0).history["loss"]
    return [
        np.array(said).tolist(),
        loss + [x for w in model.get_weights() for x in w.ravel().tolist()],
    ]


def started(model):
    rng = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(rng.normal(0, 0.7, weight.shape))
    model.compile(ks.LazyAdagrad(0.05))
    model.fit(dataset(model), shuffle=False, verbose=0)
    return model


def save(folder):
    for model in map(started, models()):
        model.save(Path(folder, f"{keras.config.backend()}-{type(model).__name__}.keras"))


def load(folder):
    return {
        path.stem: outcome(keras.saving.load_model(path)) for path in Path(folder).glob("*.keras")
    }


def on_devices(count):
    """Each model's weights after batches that two devices cannot share evenly."""
    if int(count) > 1:
        keras.distribution.set_distribution(keras.distribution.DataParallel())
    assert len(keras.distribution.list_devices()) == int(count)
    found = {type(model).__name__: outcome(started(model)) for model in models()}
    inputs = {"tokens": keras.Input((None,), dtype="int32", name="tokens")}
    inputs["children"] = keras.Input((None, None), dtype="int32", name="children")
    keras.utils.set_random_seed(0)
    x = keras.layers.Embedding(len(WORDS) + 2, 3)(inputs["tokens"])
    own = keras.Model(inputs, ks.TreeLSTM(3, return_nodes=True)(x, inputs["children"]))
    own.compile(ks.LazyAdam(0.05), ks.NodeCrossentropy())
    own.fit(ks.tree_dataset(TREES * 4, 4, vocabulary=WORDS, padded=True), shuffle=False, verbose=0)
    return {**found, "own": [[], [x for w in own.get_weights() for x in w.ravel().tolist()]]}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
