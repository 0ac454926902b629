"""On a CPU, some of TensorFlow's kernels keep 700 kB for each new size. Ragged work avoids them."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager import context

import keras_slstm as ks
from keras_slstm.models._attention import attend, product_for_new_shapes
from keras_slstm.models.token_embedding import TokenEmbedding
from tests.helpers import assert_close


def growing_kernels(model, batches):
    def step(inputs):
        with tf.GradientTape() as tape:
            outputs = tf.nest.flatten(model(inputs, training=True), expand_composites=True)[0]
        return tape.gradient(outputs, model.trainable_weights)

    traced = tf.function(step, input_signature=[batches.element_spec[0]], autograph=False)
    inputs, _ = next(iter(batches))
    with context.collect_graphs(optimized=True) as graphs:
        traced(inputs)
    nodes = [node for graph in graphs for node in graph.node]
    return [node.name for node in nodes if "FusedMatMul" in node.op or node.op == "BatchMatMulV2"]


TREES = ks.tree_dataset(ks.listops_trees(5, seed=0), 2)


@pytest.mark.parametrize("cell", [ks.SLSTMCell, ks.ChildSumTreeLSTMCell, ks.RecursiveCell])
def test_tree_models_use_none(cell):
    model = ks.TreeClassifier(ks.LISTOPS_VOCABULARY, 10, cell(4), 4)
    assert growing_kernels(model, TREES) == []


def test_another_layer_on_the_nodes_may():
    tokens = keras.Input((None,), dtype="string", ragged=True, name="tokens")
    children = keras.Input((None, None), dtype="int32", ragged=True, name="children")
    vectors = ks.NodeWise(TokenEmbedding(ks.LISTOPS_VOCABULARY, 4))(tokens)
    nodes = ks.TreeLSTM(4, return_nodes=True)(vectors, children)
    outputs = ks.NodeWise(keras.Sequential([keras.layers.Dense(3)]))(nodes)
    model = keras.Model({"tokens": tokens, "children": children}, outputs)
    assert len(growing_kernels(model, TREES)) == 1


def test_seq2seq_uses_none_where_lengths_matter():
    texts = ["a b", "b", "a a b"]
    model = ks.Seq2Seq(["a", "b"], ["a", "b"], ks.ElmanCell(4), embedding_dim=4)
    found = growing_kernels(model, model.make_dataset(texts, texts, 2))
    # These have one row for each text, or a block's fixed number.
    assert [name for name in found if "bridge" not in name and "while" not in name] == []


def test_attention_has_the_gradients_of_plain_products():
    rng = np.random.default_rng(0)
    inputs = [tf.constant(rng.normal(size=shape)) for shape in [(2, 3, 4), (2, 5, 4), (2, 5, 6)]]
    queries, keys, values = inputs
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(inputs)
        ours = attend(*inputs, tf.ones([2, 5], tf.bool), "float64", product_for_new_shapes)[0] ** 2
        plain = (tf.nn.softmax(tf.matmul(queries, keys, transpose_b=True)) @ values) ** 2
    assert_close(
        [ours, *tape.gradient(ours, inputs)], [plain, *tape.gradient(plain, inputs)], 1e-10
    )
