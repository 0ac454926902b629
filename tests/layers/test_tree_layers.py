"""`TreeRNN`, `TreeLSTM`, `NodeWise` and `TreeRoot` in users' models."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_slstm as ks
from tests.cells.autodiff import results_and_gradients
from tests.helpers import assert_close, randomize, run_python
from tests.tree_cells.forests import DIM, Batch, built, on_rows, random_batch
from tests.tree_cells.reference import node_states, root_of

BATCH = random_batch(2)
TREEBANK = "(3 (2 a) (4 (3 fine) (2 film)))\n(1 (2 a) (0 (1 dull) (2 film)))\n(2 film)\n"


@pytest.mark.slow
def test_the_first_model_trains_reloads_in_a_new_process_and_exports(tmp_path):
    (tmp_path / "train.txt").write_text(TREEBANK)
    words = ["a", "fine", "dull", "film"]
    tokens = keras.Input((None,), dtype="string", ragged=True, name="tokens")
    children = keras.Input((None, None), dtype="int32", ragged=True, name="children")
    x = keras.layers.Embedding(len(words) + 1, 300)(
        keras.layers.StringLookup(vocabulary=words)(tokens)
    )
    h = ks.TreeLSTM(150, return_nodes=True)(x, children)
    logits = ks.NodeWise(keras.layers.Dense(5))(h)
    model = keras.Model({"tokens": tokens, "children": children}, logits)
    model.compile("adam", ks.NodeCrossentropy(), metrics=[ks.NodeAccuracy()])
    trees = ks.read_trees(tmp_path / "train.txt")
    model.fit(ks.tree_dataset(trees * 300, batch_size=32, shuffle=True), epochs=2, verbose=0)
    assert model.evaluate(ks.tree_dataset(trees), verbose=0)[1] == 1

    expected = model.predict(ks.tree_dataset(trees, batch_size=2), verbose=0)
    model.save(tmp_path / "model.keras")
    script = """
import keras, keras_slstm as ks
model = keras.saving.load_model("model.keras")
trees = ks.tree_dataset(ks.read_trees("train.txt"))
print(model.predict(trees, verbose=0).values.numpy().tolist())
"""
    assert_close(np.array(json.loads(run_python("-c", script, cwd=tmp_path))), expected.values)

    model.export(tmp_path / "export", verbose=False)
    inputs = ks.tree_tensors(trees)
    dense = {"tokens": inputs["tokens"].to_tensor(), "children": inputs["children"].to_tensor(-1)}
    exported = tf.saved_model.load(tmp_path / "export")
    served = exported.serve(dense)
    assert_close(
        tf.RaggedTensor.from_tensor(served, expected.row_lengths()).values, expected.values
    )


@pytest.mark.parametrize("cell", [ks.SLSTMCell, ks.ChildSumTreeLSTMCell])
@pytest.mark.cases(1)
def test_one_trace_serves_every_batch(cell):
    layer = built(ks.TreeRNN(cell(4), return_nodes=True, direction="both"))

    @tf.function(reduce_retracing=False)
    def step(features, children):
        with tf.GradientTape() as tape:
            total = tf.reduce_sum(layer(features, children).values)
        return total, tape.gradient(total, layer.trainable_weights)

    specs = (
        tf.RaggedTensorSpec([None, None, DIM], ragged_rank=1),
        tf.RaggedTensorSpec([None] * 3, tf.int32),
    )
    traced = step.get_concrete_function(*specs)
    for sizes in [(1,), (1, 1), (30, 2), (3,) * 9]:
        inputs = random_batch(layer.cell.arity, sizes).ragged()
        assert_close(traced(*inputs), step.python_function(*inputs), 1e-4)
    # A replica may be handed no trees at all.
    total, gradients = traced(*(value[:0] for value in inputs))
    assert not any(np.any(value) for value in [total, *gradients])


def test_every_form_of_input_gives_the_same_roots():
    layer = built(ks.TreeLSTM(4))
    features, children = BATCH.ragged()
    dense_features, dense_children = BATCH.padded()
    uniform = tf.RaggedTensor.from_tensor(dense_children, children.row_lengths())
    expected = layer(features, children)
    for inputs in [
        (features, uniform),
        (features.with_row_splits_dtype(tf.int32), tf.cast(children, tf.int64)),
        (features, children.with_row_splits_dtype(tf.int32), children.row_lengths()),
        (features, dense_children),
        (dense_features, children),
        (dense_features, dense_children.astype("int64")),
    ]:
        assert_close(layer(*inputs), expected)


def test_gradients_of_roots_and_states_equal_those_through_all_nodes():
    roots_only = built(ks.TreeLSTM(4, return_state=True))
    every_node = ks.TreeRNN(roots_only.cell, return_nodes=True, return_state=True)
    features, children = BATCH.ragged()

    def picked(rows):
        nodes, *states = every_node(features.with_values(rows), children)
        return ks.TreeRoot()(nodes, children), *states

    direct = lambda rows: roots_only(features.with_values(rows), children)  # noqa: E731
    outcomes = [results_and_gradients(roots_only, f, features.values) for f in (direct, picked)]
    assert_close(*outcomes)


def test_down_is_the_second_half_of_both():
    down, both = (built(ks.TreeLSTM(4, return_nodes=True, direction=d)) for d in ("down", "both"))
    inputs = BATCH.ragged()
    assert_close(down(*inputs).values, both(*inputs).values[:, 4:])


def test_padded_output_is_masked_by_the_structure_and_not_by_the_embedding():
    ids = np.array([[1, 2, 0, 0], [3, 0, 0, 0]])
    children = np.array([[[-1, -1], [-1, -1], [0, 1], [-1, -1]], [[-1, -1]] * 4])
    inputs = [keras.Input((None,), dtype="int32"), keras.Input((None, 2), dtype="int32")]
    embedded = keras.layers.Embedding(4, DIM, mask_zero=True)(inputs[0])
    nodes = ks.NodeWise(keras.layers.Dense(2))(
        ks.TreeLSTM(4, return_nodes=True)(embedded, inputs[1])
    )
    model = randomize(keras.Model(inputs, [nodes, keras.layers.GlobalAveragePooling1D()(nodes)]))
    nodes, pooled = model.predict_on_batch([ids, children])
    assert_close(pooled, np.array([nodes[0, :3].mean(0), nodes[1, 0]]))


def test_tree_root_picks_the_node_without_a_parent():
    expected = np.array([rows[root_of(tree)] for rows, tree in zip(*BATCH, strict=True)])
    for inputs in (BATCH.ragged(), BATCH.padded(2)):
        assert_close(ks.TreeRoot()(*inputs), expected, 0)


def test_node_wise_passes_on_training_and_keeps_padding_out_of_statistics():
    features, children = BATCH.ragged()
    dropout = ks.NodeWise(keras.layers.Dropout(0.5, seed=0))
    assert 0.3 < np.mean(dropout(features, training=True).values == 0) < 0.7
    assert_close(dropout(features).values, features.values, 0)

    tree, norm = (
        built(ks.TreeLSTM(4, return_nodes=True)),
        ks.NodeWise(keras.layers.BatchNormalization()),
    )
    padded = norm(tree(*BATCH.padded(3)), training=True)
    real = tf.RaggedTensor.from_tensor(padded, features.row_lengths())
    assert_close(real.values, norm(tree(features, children), training=True).values)


def test_tree_lstm_config_holds_the_cells_options():
    layer = ks.TreeLSTM(4, arity=3, peephole=None, return_state=True, dtype="float64", name="tree")
    again = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(layer))
    assert again.get_config() == layer.get_config()
    assert (again.name, again.cell.arity, again.cell.peephole) == ("tree", 3, None)
    assert again.compute_dtype == again.cell.compute_dtype == "float64"


@pytest.mark.long
def test_a_node_with_5000_children_beside_small_trees():
    layer, small = built(ks.TreeRNN(ks.ChildSumTreeLSTMCell(4), True)), random_batch(None)
    features = np.random.default_rng(0).normal(size=(5001, DIM)).astype("float32")
    wide = [list(range(1, 5001)), *[[]] * 5000]
    call, rows = on_rows(layer, Batch([features, *small.features], [wide, *small.children]))
    outputs, (d_rows, *_) = results_and_gradients(layer, lambda x: call(x)[::-1], rows)
    assert_close(outputs[-1], node_states(layer.cell, features, wide)[0, 0], 1e-4)
    call, rows = on_rows(layer, small)
    alone, (d_alone, *_) = results_and_gradients(layer, lambda x: call(x)[::-1], rows)
    assert_close([outputs[:-5001], d_rows[5001:]], [alone, d_alone])
