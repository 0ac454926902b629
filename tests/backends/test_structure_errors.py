"""Each way in which a batch can fail to be trees, on any back end, compiled or not."""

from functools import partial

import keras
import numpy as np
import pytest

import keras_slstm as ks
from tests.helpers import BACKEND, Refused, assert_close
from tests.tree_cells.faults import FAULTS, GOOD

each_fault = pytest.mark.parametrize(("tree", "message"), FAULTS.values(), ids=FAULTS)


def padded(tree):
    children = np.full((2, 4, 3), -1, "int32")
    for index, rows in enumerate([GOOD, tree]):
        for node, row in enumerate(rows):
            children[index, node, : len(row)] = row
    return [np.ones((2, 4, 2), "float32"), children, np.array([3, len(tree)], "int32")]


def made(kind):
    shapes = {(None, 2): "float32", (None, None): "int32", (): "int32"}
    inputs = [keras.Input(shape, dtype=dtype) for shape, dtype in shapes.items()]
    model = kind(inputs, ks.TreeLSTM(2)(*inputs))
    model.compile("adam", "mse")
    return model


@pytest.fixture(scope="module")
def model():
    return made(ks.DistributedModel)


@pytest.fixture(scope="module")
def plain_model():
    return made(keras.Model)


@pytest.fixture(scope="module")
def classifier():
    model = ks.TreeClassifier(["a"], 2, ks.SLSTMCell(2), 2)
    model.compile("adam")
    return model


@each_fault
def test_in_a_direct_call(model, tree, message):
    with pytest.raises(Refused, match=message):
        model(padded(tree))


@each_fault
def test_in_each_step_which_leaves_the_model_as_it_was(model, tree, message):
    y = np.ones((2, 2), "float32")
    model.fit(padded(GOOD), y, verbose=0)
    # On TensorFlow, Keras counts a step even if it fails.
    variables = model.weights + model.optimizer.variables[BACKEND == "tensorflow" :]
    before = list(map(keras.ops.convert_to_numpy, variables))
    fit = partial(model.fit, shuffle=False)
    for method, labels in [(fit, [y]), (model.evaluate, [y]), (model.predict, [])]:
        with pytest.raises(Refused, match=message):
            method(padded(tree), *labels, verbose=0)
    assert_close(variables, before, 0)


@each_fault
def test_in_a_plain_keras_model(plain_model, tree, message):
    values = list(map(keras.ops.convert_to_numpy, plain_model.variables))
    with pytest.raises(RuntimeError if BACKEND == "jax" else Refused, match=message):
        plain_model.predict_on_batch(padded(tree))
    # On JAX the step has taken the model's arrays with it.
    for variable, value in zip(plain_model.variables, values, strict=True):
        variable.assign(value)


@each_fault
def test_in_a_built_in_model(classifier, tree, message):
    inputs = {"tokens": [["a"] * 3, ["a"] * len(tree)], "children": [GOOD, tree]}
    before = classifier.get_weights()
    with pytest.raises(Refused, match=message):
        classifier.train_on_batch(inputs, np.array([0, 1]))
    assert_close(classifier.get_weights(), before, 0)


def test_a_fault_late_in_an_epoch_keeps_the_steps_before_it():
    good, wide = (ks.Tree.from_brackets(t) for t in ["(0 (1 a) (1 a))", "(0 (1 a) (1 a) (1 a))"])
    model = ks.TreeClassifier(["a"], 2, ks.SLSTMCell(2), 2, dropout=0.0, word_dropout=0.0)
    model.compile("sgd")
    start = model.get_weights()
    model.fit(ks.tree_dataset([good, good], 1), shuffle=False, verbose=0)
    expected = model.get_weights()
    model.set_weights(start)
    with pytest.raises(Refused, match="In tree 0, node 3 has more children"):
        model.fit(ks.tree_dataset([good, good, wide], 1), shuffle=False, verbose=0)
    assert_close(model.get_weights(), expected, 0)
    with pytest.raises(Refused, match="In tree 1, node 3 has more children"):
        model.classify([good, wide])
    assert model.classify([good]).shape == (1,)


def test_inputs_that_disagree(model):
    features, children, counts = padded(GOOD)
    with pytest.raises(Refused, match="In tree 0, the node counts differ from node 2 on"):
        model.predict_on_batch([features[:, :2], children, counts])
    with pytest.raises(Refused, match=r"In tree 1, the node counts differ .* num_nodes is 9"):
        model.predict_on_batch([features, children, np.array([3, 9], "int32")])
    with pytest.raises(Refused, match="2 trees in children, and 1 in the features"):
        model.layers[-1](features[:1], children)


def test_trees_that_change_in_place_are_read_again(model):
    features, children, _ = padded(GOOD)
    layer, tensor = model.layers[-1], keras.ops.convert_to_tensor(children)
    if BACKEND != "torch":
        pytest.skip("only PyTorch's tensors can change")
    layer(features, tensor)
    children[1, 2, 0] = tensor[1, 2, 0] = 7
    with pytest.raises(Refused, match="has child 7"):
        layer(features, tensor)
