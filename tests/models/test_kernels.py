"""On a CPU, some of TensorFlow's kernels keep 700 kB for each new size. Ragged work avoids them."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager import context

import keras_slstm as ks
from keras_slstm._backend import backend
from keras_slstm._engine.trial import is_built_in
from keras_slstm.models._attention import attend
from tests.helpers import assert_close
from tests.tree_cells.forests import DIM, built


def growing_kernels(model, batches, training=True):
    def step(inputs):
        if not training:
            return model(inputs)
        with tf.GradientTape() as tape:
            outputs = tf.nest.flatten(model(inputs, training=True), expand_composites=True)[0]
        return tape.gradient(outputs, model.trainable_weights)

    traced = tf.function(step, input_signature=[batches.element_spec[0]], autograph=False)
    inputs, _ = next(iter(batches))
    with context.collect_graphs(optimized=True) as graphs:
        traced(inputs)
    nodes = [node for graph in graphs for node in graph.node]
    return [node.name for node in nodes if "FusedMatMul" in node.op or node.op == "BatchMatMulV2"]


def test_a_built_in_cell_is_known_once_it_has_weights():
    cell = built(ks.TreeLSTM(2)).cell
    assert is_built_in(cell)
    cell.bias = tf.zeros_like(cell.bias)
    assert not is_built_in(cell)


def test_the_engine_gives_its_products_few_sizes():
    sizes = []

    class Noting(ks.RecursiveCell):
        def leaf(self, x):
            sizes.append(tf.shape(x)[0])
            return super().leaf(x)

    layer = built(ks.TreeRNN(Noting(2)))

    @tf.function(input_signature=[tf.TensorSpec([None, 1, DIM])], autograph=False)
    def rows(x):
        layer(x, tf.fill([tf.shape(x)[0], 1, 1], -1))
        return sizes[-1]

    assert len({int(rows(tf.ones([count, 1, DIM]))) for count in range(513, 1025, 4)}) == 8


TREES = ks.tree_dataset(ks.listops_trees(5, seed=0), 2)


@pytest.mark.parametrize("cell", [ks.SLSTMCell, ks.ChildSumTreeLSTMCell, ks.RecursiveCell])
@pytest.mark.cases(1)
def test_tree_models_use_none(cell):
    model = ks.TreeClassifier(ks.LISTOPS_VOCABULARY, 10, cell(4), 4)
    assert growing_kernels(model, TREES) == growing_kernels(model, TREES, training=False) == []


def test_another_layer_on_the_nodes_may():
    tokens = keras.Input((None,), dtype="string", ragged=True, name="tokens")
    children = keras.Input((None, None), dtype="int32", ragged=True, name="children")
    vectors = keras.layers.Embedding(16, 4)(
        keras.layers.StringLookup(vocabulary=ks.LISTOPS_VOCABULARY)(tokens)
    )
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
        ours = attend(*inputs, tf.ones([2, 5], tf.bool), "float64", backend.batched_product)[0] ** 2
        plain = (tf.nn.softmax(tf.matmul(queries, keys, transpose_b=True)) @ values) ** 2
    assert_close(
        [ours, *tape.gradient(ours, inputs)], [plain, *tape.gradient(plain, inputs)], 1e-10
    )
