"""This library on the tree jobs, used as its manual says."""

import os
from typing import Any

import keras
import numpy as np

import keras_slstm as ks
from benchmarks import jobs
from benchmarks.race import Entry


def _trees(job: jobs.TreeJob) -> list[ks.Tree]:
    return [ks.Tree(*tree) for tree in job.trees]


def _tree_layer(job: jobs.TreeJob) -> ks.TreeRNN:
    rates = {"dropout": job.dropout, "recurrent_dropout": job.dropout}
    if job.child_sum:
        cell = ks.ChildSumTreeLSTMCell(jobs.UNITS, **rates)
    else:
        cell = ks.NaryTreeLSTMCell(jobs.UNITS, inner_inputs=False, **rates)
    layer, weights = ks.TreeRNN(cell, return_nodes=True), job.weights()
    layer.build((None, None, jobs.EMBEDDING))
    layer.set_weights([weights[weight.name] for weight in layer.weights])
    return layer


def _entry(job: jobs.TreeJob, model: keras.Model, **options: Any) -> Entry:
    weights, trees = job.weights(), _trees(job)
    head = [weights["head_kernel"], weights["head_bias"]]
    model.set_weights([weights["embeddings"], *_tree_layer(job).get_weights(), *head])
    model.compile(ks.LazyAdagrad(jobs.LEARNING_RATE, jobs.ACCUMULATOR, jobs.EPSILON), **options)
    batches = [[trees[i] for i in batch] for batch in job.batches()]
    dataset = ks.tree_dataset(trees, job.batch_size)

    def classify(count: int | None = None) -> np.ndarray:
        return np.concatenate([model.classify(batch) for batch in batches[:count]])

    def fit(dataset: Any, epochs: int = 1) -> list[float]:
        return model.fit(dataset, epochs=epochs, shuffle=False, verbose=0).history["loss"]

    def first() -> Any:
        if job.mode == "train" and not job.dropout:
            return fit(dataset.take(1), epochs=3)
        return classify(jobs.COMPARED_BATCHES)

    return Entry(first, classify if job.mode == "classify" else lambda: fit(dataset))


def classifier(job: jobs.TreeJob) -> Entry:
    cell = _tree_layer(job).cell
    model = ks.TreeClassifier(job.words, job.num_classes, cell, jobs.EMBEDDING, 0.0, 0.0)
    return _entry(job, model, loss_weights={"nodes": 1.0, "root": 0.0}, metrics=[])


def on_each_core(job: jobs.TreeJob) -> Entry:
    """`classifier`, with a share of each batch for each core."""
    cores = os.process_cpu_count()
    if keras.config.backend() == "jax":
        import jax

        jax.config.update("jax_num_cpu_devices", cores)
        keras.distribution.set_distribution(keras.distribution.DataParallel())
        return classifier(job)
    import tensorflow as tf

    parts = [tf.config.LogicalDeviceConfiguration()] * cores
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], parts)
    with tf.distribute.MirroredStrategy(tf.config.list_logical_devices("CPU")).scope():
        return classifier(job)


def own_model(job: jobs.TreeJob) -> Entry:
    """Keras's `Embedding` under a `TreeRNN`, which shares nothing. It needs TensorFlow."""
    tokens = keras.Input((None,), dtype="string", ragged=True, name="tokens")
    children = keras.Input((None, None), dtype="int32", ragged=True, name="children")
    ids = keras.layers.StringLookup(vocabulary=job.words, mask_token="")(tokens)
    x = keras.layers.Embedding(len(job.words) + 2, jobs.EMBEDDING)(ids)
    logits = ks.NodeWise(keras.layers.Dense(job.num_classes))(_tree_layer(job)(x, children))
    model = keras.Model({"tokens": tokens, "children": children}, logits)
    return _entry(job, model, loss=ks.NodeCrossentropy())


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
