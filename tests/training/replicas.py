"""A script that trains some models under a strategy, and saves their weights and scores."""

import pickle
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import keras_slstm as ks
from tests.helpers import randomize


def make_strategy(kind):
    if kind == "workers":
        return tf.distribute.MultiWorkerMirroredStrategy()
    if kind == "one":
        return tf.distribute.get_strategy()
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


strategy = make_strategy(sys.argv[1])
WORDS = list(ks.LISTOPS_VOCABULARY)
# In batches of four, the replicas' shares are uneven in size, and the last leaves one with none.
TREES = ks.listops_trees(9, depths=[1, 1, 4, 3, 2], seed=0)
TEXTS = [" ".join(tree.words[:12]) for tree in TREES]
PLAIN = {"embedding_dim": 3, "dropout": 0.0, "word_dropout": 0.0}
# Low enough to shorten every step.
TEXT = {**PLAIN, "clip_norm": 0.05}


def own_model():
    tokens = keras.Input((None,), dtype="string", ragged=True, name="tokens")
    children = keras.Input((None, None), dtype="int32", ragged=True, name="children")
    x = keras.layers.Embedding(16, 3)(keras.layers.StringLookup(vocabulary=WORDS)(tokens))
    h = ks.TreeRNN(ks.ChildSumTreeLSTMCell(4), return_nodes=True)(x, children)
    outputs = {
        "nodes": ks.NodeWise(keras.layers.Dense(10), name="nodes")(h),
        "root": keras.layers.Dense(1, kernel_regularizer="l2", name="root")(
            ks.TreeRoot()(h, children)
        ),
    }
    model = ks.DistributedModel({"tokens": tokens, "children": children}, outputs)
    losses = {"nodes": ks.NodeCrossentropy(), "root": "mse"}
    model.compile(
        ks.LazyAdagrad(0.1, clipvalue=0.1), losses, metrics={"nodes": [ks.NodeAccuracy("accuracy")]}
    )
    return model, ks.tree_dataset(TREES, 4, labels="both")


def tree_classifier(labels, **clipping):
    model = ks.TreeClassifier(WORDS, 10, ks.SLSTMCell(4, inner_inputs=False), **PLAIN)
    model.compile(ks.LazyAdam(0.05, epsilon=1e-3, **clipping))
    return model, ks.tree_dataset(TREES, 4, labels=labels)


def text_model(model, *data, **options):
    model.compile(ks.LazyAdagrad(0.1))
    return model, model.make_dataset(*data, batch_size=4, **options)


CELL = ks.SimpleGRUCell(3)
MODELS = {
    "own": own_model,
    "trees": lambda: tree_classifier("both"),
    "roots": lambda: tree_classifier("root", clipnorm=0.01),
    "texts": lambda: text_model(
        ks.SequenceClassifier(WORDS, 3, CELL, **TEXT), TEXTS, [0, 1, 2] * 3, shuffle=False
    ),
    "translate": lambda: text_model(
        ks.Seq2Seq(WORDS, WORDS, CELL, **TEXT), TEXTS, TEXTS[::-1], shuffle=False
    ),
    "window": lambda: text_model(
        ks.FeedForwardLanguageModel(WORDS, 2, **TEXT), " ".join(TEXTS), 8, shuffle=False
    ),
    "generate": lambda: text_model(ks.LanguageModel(WORDS, CELL, **TEXT), " ".join(TEXTS), 8),
}

results = {}
for name in sys.argv[3:] or MODELS:
    with strategy.scope():
        model, dataset = MODELS[name]()
    start = randomize(model).get_weights()
    history = model.fit(dataset, epochs=2, shuffle=False, verbose=0).history
    assert not any(np.array_equal(*pair) for pair in zip(start, model.get_weights(), strict=True))
    logs = model.evaluate(dataset, return_dict=True, verbose=0)
    results[name] = [model.get_weights(), logs, history]
    model.save(Path(sys.argv[2]).with_suffix(f".{name}.keras"))
Path(sys.argv[2]).write_bytes(pickle.dumps(results))
