"""An exported model can be differentiated, as for saliency or to train it further."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_slstm as ks
from tests.helpers import assert_close, randomize
from tests.tree_cells.forests import DIM, random_batch

LAYERS = {
    "slots": lambda x, children: ks.TreeLSTM(2)(x, children),
    "edges": lambda x, children: ks.TreeRNN(
        ks.ChildSumTreeLSTMCell(2), return_nodes=True, direction="both"
    )(x, children),
    "sequence": lambda x, _: ks.FastRNN(ks.BasicLSTMCell(2), return_sequences=True)(x),
}


@pytest.mark.thorough
@pytest.mark.parametrize("kind", LAYERS)
def test_an_export_has_the_models_gradient(kind, tmp_path):
    inputs = [keras.Input((None, DIM)), keras.Input((None, None), dtype="int32")]
    model = randomize(keras.Model(inputs, LAYERS[kind](*inputs)))
    model.export(str(tmp_path), verbose=False)
    loaded = tf.saved_model.load(str(tmp_path))
    x, children = map(tf.constant, random_batch(2, [6, 1, 4]).padded())

    def gradient(call):
        with tf.GradientTape() as tape:
            tape.watch(x)
            total = tf.reduce_sum(tf.sin(call([x, children])))
        return tf.convert_to_tensor(tape.gradient(total, x))

    expected = gradient(model)
    assert np.any(expected)
    assert_close(gradient(loaded.serve), expected, 1e-4)
