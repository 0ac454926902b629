"""This library on the tree jobs, used as its manual says."""

from typing import Any

import keras
import numpy as np

import keras_slstm as ks
from benchmarks import jobs
from benchmarks.race import Entry


def _trees(job: jobs.TreeJob) -> list[ks.Tree]:
    return [ks.Tree(*tree) for tree in job.trees]


def _tree_layer(job: jobs.TreeJob) -> ks.TreeRNN:
    if job.child_sum:
        cell = ks.ChildSumTreeLSTMCell(jobs.UNITS)
    else:
        cell = ks.NaryTreeLSTMCell(jobs.UNITS, inner_inputs=False)
    layer, weights = ks.TreeRNN(cell, return_nodes=True), job.weights()
    layer.build((None, None, jobs.EMBEDDING))
    layer.set_weights([weights[weight.name] for weight in layer.weights])
    return layer


def _own_model(job: jobs.TreeJob) -> keras.Model:
    tokens = keras.Input((None,), dtype="string", ragged=True, name="tokens")
    children = keras.Input((None, None), dtype="int32", ragged=True, name="children")
    ids = keras.layers.StringLookup(vocabulary=job.words, mask_token="")(tokens)
    x = keras.layers.Embedding(len(job.words) + 2, jobs.EMBEDDING)(ids)
    logits = ks.NodeWise(keras.layers.Dense(job.num_classes))(_tree_layer(job)(x, children))
    return keras.Model({"tokens": tokens, "children": children}, logits)


def model(job: jobs.TreeJob) -> Entry:
    """On TensorFlow a model of layers on ragged strings, and elsewhere the built-in one."""
    weights, trees, layer = job.weights(), _trees(job), _tree_layer(job)
    optimizer = ks.LazyAdagrad(jobs.LEARNING_RATE, jobs.ACCUMULATOR, jobs.EPSILON)
    if keras.config.backend() == "tensorflow":
        model = _own_model(job)
        model.compile(optimizer, ks.NodeCrossentropy())
    else:
        model = ks.TreeClassifier(job.words, job.num_classes, layer.cell, jobs.EMBEDDING, 0.0, 0.0)
        model.compile(optimizer, loss_weights={"nodes": 1.0, "root": 0.0}, metrics=[])
    head = [weights["head_kernel"], weights["head_bias"]]
    model.set_weights([weights["embeddings"], *layer.get_weights(), *head])

    def first_logits() -> np.ndarray:
        outputs = model.predict(in_order.take(1), verbose=0)
        rows = outputs["nodes"] if isinstance(outputs, dict) else outputs.numpy()
        return np.concatenate([x[: len(tree)] for x, tree in zip(rows, trees, strict=False)])

    in_order = ks.tree_dataset(trees, job.batch_size)
    if job.mode == "infer":
        return Entry(first_logits, lambda: model.predict(in_order, verbose=0))

    def fit(dataset: Any, epochs: int = 1) -> list[float]:
        return model.fit(dataset, epochs=epochs, shuffle=False, verbose=0).history["loss"]

    shuffled = ks.tree_dataset(trees, job.batch_size, shuffle=True, seed=0)
    return Entry(lambda: fit(in_order.take(1), epochs=3), lambda: fit(shuffled))


def engine(job: jobs.TreeJob, plain_autodiff: bool = False) -> Entry:
    import tensorflow as tf

    layer = _tree_layer(job)
    batches = ks.tree_dataset(_trees(job), job.batch_size, labels=None)
    features = tf.constant(job.weights()["embeddings"])

    @tf.function(input_signature=[batches.element_spec["children"]])
    def step(children: tf.RaggedTensor) -> list[tf.Tensor]:
        rows = features[: children.row_splits[-1]]
        # Under a persistent tape, the plain loop runs: a tf.while_loop over the levels.
        with tf.GradientTape(persistent=plain_autodiff) as tape:
            tape.watch(rows)
            outputs = layer(
                tf.RaggedTensor.from_row_splits(rows, children.row_splits, False), children
            )
            total = tf.reduce_sum(tf.square(outputs.values))
        return [total, *tape.gradient(total, [rows, *layer.trainable_weights])]

    inputs = [batch["children"] for batch in batches]

    def first() -> list[float]:
        total, d_rows, *_ = step(inputs[0])
        return [total, np.abs(d_rows).sum()]

    return Entry(first, lambda: [step(children)[0] for children in inputs])


def plain_loop(job: jobs.TreeJob) -> Entry:
    return engine(job, plain_autodiff=True)
