"""On TensorFlow the loop over trees changes its buffers in place. Nothing else may see that."""

import numpy as np
import pytest
import tensorflow as tf

import keras_slstm as ks
from keras_slstm._backend.tensorflow import buffers
from tests.helpers import assert_close, randomize
from tests.tree_cells.forests import built, on_rows, random_batch


def gradients_of(call, *sources):
    def step():
        with tf.GradientTape() as tape:
            tape.watch(sources)
            outputs = call()
            total = tf.reduce_sum(outputs)
        return outputs, list(map(tf.convert_to_tensor, tape.gradient(total, sources)))

    return step


def traced(step):
    function = tf.function(step, autograph=False).get_concrete_function()
    assert "InplaceAdd" in str(function.graph.as_graph_def())
    return function


@pytest.mark.parametrize(
    ("make", "sizes"),
    [
        (ks.ChildSumTreeLSTMCell, [30, 1, 12]),
        (ks.SLSTMCell, [30, 1, 12]),
        (ks.ChildSumTreeLSTMCell, [1, 1]),
        (ks.SLSTMCell, [7]),
    ],
)
def test_a_graph_of_constants_gives_the_plain_loops_answer_every_time(make, sizes):
    # At 16 units a slice is aligned, and so shares its buffer's memory.
    layer = built(ks.TreeRNN(make(16), return_nodes=True, direction="both"))
    call, rows = on_rows(layer, random_batch(layer.cell.arity, sizes))
    step = gradients_of(lambda: call(rows), rows, *(weight.value for weight in layer.weights))
    expected, function = step(), traced(step)
    for _ in range(5):
        assert_close(function(), expected, 1e-4)


@pytest.mark.parametrize("in_parallel", [False, True])
def test_a_shared_subtree_gets_the_gradient_of_all_its_places(in_parallel, monkeypatch):
    monkeypatch.setattr(buffers, "_has_accelerator", lambda: in_parallel)
    twins = "(0 (0 (0 a) (0 a)) (0 (0 a) (0 a)))"
    batch = ks.tree_tensors([ks.Tree.from_brackets(twins)] * 40)
    model = randomize(ks.TreeClassifier(["a"], 2, ks.SLSTMCell(16), 4))
    weights = [weight.value for weight in model.trainable_weights]
    step = gradients_of(lambda: tf.sin(model(batch)["root"]), *weights)
    expected = step()
    assert all(np.any(gradient) for gradient in expected[1])
    assert_close(traced(step)(), expected, 1e-3)
