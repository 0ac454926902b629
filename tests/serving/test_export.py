"""Exports of users' own models, and the folder of versions."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_slstm as ks
from keras_slstm.tensorflow.serving import export
from tests.cells.reference import EQUATIONS as SEQUENCE_CELLS
from tests.helpers import assert_close, randomize
from tests.serving.server import Server, batched
from tests.tree_cells.forests import DIM, random_batch
from tests.tree_cells.reference import EQUATIONS as TREE_CELLS

TREES = [
    ks.Tree.from_parents([-1, 0], ["a", "b"]),
    ks.Tree.from_parents([3, 3, 3, -1, 2], list("abcab")),
    ks.Tree(["c"], [[]]),
]


def test_keras_export_of_every_cell_runs_without_xla_after_training_with_it(tmp_path):
    features, children = (
        keras.Input((None, DIM), name="x"),
        keras.Input((None, 2), dtype="int32", name="c"),
    )
    outputs = [ks.FastRNN(cell(2))(features) for cell in SEQUENCE_CELLS]
    outputs += [ks.TreeRNN(cell(2))(features, children) for cell in TREE_CELLS]
    outputs.append(keras.layers.RNN(ks.FullGRUCell(2, dropout=0.1))(features))
    # A layer that is fixed to training, as for sampling dropout, must export cleanly too.
    trained = ks.FastRNN(ks.SimpleGRUCell(2))(features, training=True)
    both = ks.TreeLSTM(2, return_nodes=True, direction="both")(features, children)
    outputs += [trained, ks.TreeRoot()(both, children)]
    model = keras.Model({"x": features, "c": children}, keras.ops.concatenate(outputs, axis=1))
    inputs = dict(zip("xc", random_batch(2).padded(), strict=True))
    part = keras.Model(features, trained)
    part.compile("sgd", "mse")
    part.train_on_batch(inputs["x"], np.ones((5, 2)))

    model.export(tmp_path, verbose=False)
    server = Server(tmp_path)
    assert server.unservable_ops() == []
    assert_close(list(server.ask(inputs)[0].values()), model.predict(inputs, verbose=0))


def test_the_checks_can_fail(tmp_path):
    def exported(name, function):
        module = tf.Module()
        module.f = tf.function(function, input_signature=[tf.TensorSpec([None], name="x")])
        tf.saved_model.save(module, tmp_path / name, signatures=module.f)
        return Server(tmp_path / name)

    compiled = tf.function(lambda x: x + 1, jit_compile=True)
    with_xla = exported("xla", lambda x: compiled(x))
    assert "_XlaMustCompile" in with_xla.unservable_ops()
    assert "XLA" in with_xla.ask({"x": [1.0]})[0]
    assert exported("python", lambda x: tf.py_function(abs, [x], tf.float32)).unservable_ops()


def tree_inputs(ragged, prefix=""):
    return {
        "tokens": keras.Input((None,), dtype="string", ragged=ragged, name=f"{prefix}tokens"),
        "children": keras.Input(
            (None, None if ragged else 3), dtype="int32", ragged=ragged, name=f"{prefix}children"
        ),
    }


def encoder(**options):
    lookup, embedding = (
        keras.layers.StringLookup(vocabulary=list("abc")),
        keras.layers.Embedding(4, 3),
    )
    layer = ks.TreeRNN(ks.ChildSumTreeLSTMCell(2), **options)
    return lambda inputs: layer(embedding(lookup(inputs["tokens"])), inputs["children"])


@pytest.mark.parametrize("ragged", [True, False])
@pytest.mark.cases(1)
def test_a_padded_signature_ignores_the_batchers_padding_and_names_faults(ragged, tmp_path):
    inputs = tree_inputs(ragged)
    model = randomize(keras.Model(inputs, encoder(return_nodes=True)(inputs)))
    server = Server(ks.export_for_serving(model, tmp_path, ks.ServingLimits(max_nodes=5)))
    alone = [server.parse(ks.request_body([tree]))[1] for tree in TREES]
    chain = ks.Tree.from_parents([-1, 0, 1, 2, 3, 4])
    faults = {
        "node 0 is part of a cycle": {**alone[2], "children": [[[0]]]},
        "num_nodes is 3.* has room for 2": {**alone[0], "num_nodes": [3]},
        "num_slots is -1": {**alone[0], "num_slots": [-1]},
        "the tree is empty": {**alone[0], "num_nodes": [0]},
        "num_nodes is 6.*max_nodes=5": json.loads(ks.request_body([chain]))["inputs"],
    }
    *errors, together, whole = server.ask(
        *faults.values(), batched(alone), server.parse(ks.request_body(TREES))[1]
    )
    for cause, error in zip(faults, errors, strict=True):
        assert re.search(f"(?s)^invalid argument.*{cause}", error)
    trees = ks.tree_tensors(TREES)
    expected = model(
        {"tokens": trees["tokens"].to_tensor(), "children": trees["children"].to_tensor(-1)}
    )
    assert_close([together["outputs"], whole["outputs"]], [expected, expected])
    assert server.unservable_ops() == []


@pytest.mark.long
def test_pairs_of_trees_with_features(tmp_path):
    inputs = {side: tree_inputs(True, side) for side in ("left", "right")}
    inputs["left"]["size"] = keras.Input((None, 2), ragged=True)
    encode, children = encoder(), inputs["left"]["children"]
    score = encode(inputs["left"]) * encode(inputs["right"]) + ks.TreeRoot()(
        inputs["left"]["size"], children
    )
    model = randomize(keras.Model(inputs, {"score": score}))
    pairs = {"left": TREES, "right": TREES[::-1]}
    features = {"left": {"size": [np.full((len(tree), 2), 0.5) * len(tree) for tree in TREES]}}
    server = Server(ks.export_for_serving(model, tmp_path))
    (answer,) = server.run([server.parse(ks.request_body(pairs, features))]).answers
    assert_close(
        answer, model.predict(ks.tree_dataset(pairs, labels=None, features=features), verbose=0)
    )


def sequence_model():
    layers = [keras.layers.Embedding(5, 3, mask_zero=True), ks.FastRNN(ks.SimpleGRUCell(2))]
    return keras.Sequential([keras.Input((None,), dtype="int32", name="ids"), *layers])


def test_a_sequence_model_gets_a_length_too(tmp_path):
    model = sequence_model()
    requests = [{"ids": [row], "ids_length": [len(row)]} for row in ([3], [1, 2, 4])]
    (answer,) = Server(ks.export_for_serving(model, tmp_path)).ask(batched(requests))
    assert_close(answer["outputs"], model(np.array([[3, 0, 0], [1, 2, 4]])))


def test_versions_count_up_and_a_failed_export_leaves_nothing(tmp_path, monkeypatch):
    model = sequence_model()
    (tmp_path / "9").mkdir()
    (tmp_path / "9" / "saved_model.pb").write_text("an older version")
    assert ks.export_for_serving(model, tmp_path) == tmp_path / "10"

    def full_disk(*_):
        assert sorted(path.name for path in tmp_path.glob("[0-9]*")) == ["10", "9"]
        raise OSError("No space left on device")

    monkeypatch.setattr(export, "write_warm_up", full_disk)
    with pytest.raises(OSError, match="No space"):
        ks.export_for_serving(model, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["10", "9"]
    assert (tmp_path / "9" / "saved_model.pb").read_text() == "an older version"
    with pytest.raises(ValueError, match="is itself an export"):
        ks.export_for_serving(model, tmp_path / "10")


def test_exports_at_the_same_moment_get_a_number_each(tmp_path):
    drafts = [tmp_path / f"draft-{index}" for index in range(40)]
    for draft in drafts:
        draft.mkdir()
        (draft / "name").write_text(draft.name)
    with ThreadPoolExecutor(8) as pool:
        versions = list(pool.map(lambda draft: export._publish(draft, tmp_path), drafts))
    assert [(version / "name").read_text() for version in versions] == [d.name for d in drafts]


def test_models_that_cannot_be_described_are_refused(tmp_path):
    class Subclassed(keras.Model):
        def call(self, x):
            return x

    with pytest.raises(ValueError, match="functional or Sequential"):
        ks.export_for_serving(Subclassed(), tmp_path)
    inputs = [keras.Input((None, 2)), keras.Input((None, 2), dtype="int32", name="kids")]
    with pytest.raises(ValueError, match='must be named "children"'):
        ks.export_for_serving(keras.Model(inputs, ks.TreeLSTM(2)(*inputs)), tmp_path)
