"""Each way in which a batch can fail to be trees, in ragged tensors and in an export."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_slstm as ks
from tests.tree_cells.faults import FAULTS, GOOD


def ragged(tree, counts=None):
    children = tf.ragged.constant([GOOD, tree], tf.int32, ragged_rank=2)
    counts = counts or [3, len(tree)]
    return tf.RaggedTensor.from_row_lengths(tf.ones([sum(counts), 2]), counts), children


def padded(tree):
    features, children = ragged(tree)
    return features.to_tensor(), children.to_tensor(-1), tf.constant([3, len(tree)])


def refused(message):
    return pytest.raises(tf.errors.InvalidArgumentError, match=message)


@pytest.fixture(scope="module")
def layer():
    return ks.TreeLSTM(2)


@pytest.fixture(scope="module")
def model():
    inputs = [
        keras.Input((None, 2), ragged=True),
        keras.Input((None, None), dtype="int32", ragged=True),
    ]
    model = keras.Model(inputs, ks.TreeLSTM(2)(*inputs))
    model.compile("sgd", "mse")
    return model


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    inputs = [
        keras.Input((None, 2)),
        keras.Input((None, None), dtype="int32"),
        keras.Input((), dtype="int32"),
    ]
    folder = tmp_path_factory.mktemp("export")
    keras.Model(inputs, ks.TreeLSTM(2)(*inputs)).export(folder, verbose=False)
    return tf.saved_model.load(folder)


@pytest.mark.parametrize(("tree", "message"), FAULTS.values(), ids=FAULTS)
class TestEachFault:
    def test_eagerly(self, layer, tree, message):
        for inputs in (ragged(tree), padded(tree)):
            with refused(message):
                layer(*inputs)

    def test_under_fit_which_leaves_the_weights_alone(self, model, tree, message):
        before = model.get_weights()
        with refused(message):
            model.fit(
                tf.data.Dataset.from_tensors((ragged(tree), tf.ones([2, 2]))),
                shuffle=False,
                verbose=0,
            )
        np.testing.assert_equal(model.get_weights(), before)

    def test_when_served(self, served, tree, message):
        with refused(message):
            served.serve(list(padded(tree)))
        assert served.serve(list(padded(GOOD))).shape == (2, 2)


def test_node_counts_that_differ(layer, model, served):
    # The totals agree, so only a check of each tree can tell.
    for run in (layer, lambda *inputs: model.train_on_batch(inputs, np.ones((2, 2)))):
        with refused("In tree 0, the node counts differ from node 2 on: .* 3 rows.* have 2"):
            run(*ragged(GOOD, counts=[2, 4]))
    features, children, _ = padded(GOOD)
    with refused("In tree 0, the node counts differ from node 2 on"):
        served.serve([features[:, :2], children, tf.constant([3, 3])])
    with refused("In tree 1, the node counts differ from node 3 on: .* num_nodes is 9"):
        layer(features, children, tf.constant([3, 9]))
    with refused("differ in batch size: 2 trees in children, and 1 in the features"):
        layer(features[:1], children)


def test_an_index_past_int32_does_not_wrap_round(layer):
    with refused("node 1 has child 4294967296, which is out of range"):
        layer(tf.ones([1, 2, 2]), tf.constant([[[-1], [2**32]]], tf.int64))


def test_a_child_in_the_padding_is_out_of_range(layer):
    with refused("In tree 0, node 0 has child 2, which is out of range: the tree has 2 nodes"):
        layer(tf.ones([1, 3, 2]), tf.constant([[[1, 2], [-1, -1], [-1, -1]]]), tf.constant([2]))


def test_tree_root_checks_too():
    with refused(FAULTS["several roots"][1]):
        ks.TreeRoot()(*ragged(FAULTS["several roots"][0]))


def test_wrong_kinds_of_input_are_named(layer):
    features, children = ragged(GOOD)
    with pytest.raises(ValueError, match="ragged_rank=1"):
        ks.TreeLSTM(2)(tf.ragged.constant(features.to_list()), children)
    with pytest.raises(TypeError, match="`children` must be int32 or int64"):
        layer(features, tf.cast(children, tf.float32))
    with pytest.raises(ValueError, match=r"`children` must have the shape"):
        layer(features, tf.ragged.constant([[2, 2, -1], [2, 2, -1]]))
    with pytest.raises(ValueError, match="needs return_nodes=True"):
        ks.TreeLSTM(2, direction="both")
    with pytest.raises(TypeError, match="must be a TreeCell"):
        ks.TreeRNN(ks.BasicLSTMCell(2))


def test_xla_around_a_tree_layer_is_refused(layer):
    with pytest.raises(ValueError, match="XLA would skip the checks"):
        tf.function(layer, jit_compile=True)(*padded(GOOD))
