import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_slstm as ks
from tests.helpers import assert_close, randomize

PAIRS = [(ks.LazyAdagrad, keras.optimizers.Adagrad), (ks.LazyAdam, keras.optimizers.Adam)]
both = pytest.mark.parametrize(("lazy", "stock"), PAIRS)
START = np.random.default_rng(0).normal(size=(6, 3)).astype("float32")


def trained(optimizer, steps, dense=False):
    """A table and a vector, after gradients that name the rows in each of `steps`."""
    table, vector = keras.Variable(START, name="table"), keras.Variable(START[0], name="vector")
    rng = np.random.default_rng(1)
    for rows in steps:
        values = tf.constant(rng.normal(size=(len(rows), 3)), "float32")
        gradient = tf.IndexedSlices(values, tf.constant(rows, tf.int32), tf.constant([6, 3]))
        gradient = tf.convert_to_tensor(gradient) if dense else gradient
        optimizer.apply([gradient, tf.reduce_sum(values, 0)], [table, vector])
    return table.numpy(), vector.numpy()


@both
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"clipnorm": 0.7},
        {"global_clipnorm": 0.7},
        {"clipvalue": 0.4},
        {"weight_decay": 0.3},
        {"loss_scale_factor": 8.0},
        {"gradient_accumulation_steps": 2},
    ],
    ids=str,
)
def test_rows_in_use_move_as_under_keras_even_when_repeated(lazy, stock, options):
    steps = [[4, 1, 4, 4], [1, 1, 4], [4, 1], [1, 4, 1]]
    table, vector = trained(lazy(0.1, **options), steps)
    expected_table, expected_vector = trained(stock(0.1, **options), steps, dense=True)
    assert_close([table[[1, 4]], vector], [expected_table[[1, 4]], expected_vector])
    assert_close(table[[0, 2, 3, 5]], START[[0, 2, 3, 5]], 0)


@both
def test_a_row_rests_in_steps_that_do_not_use_it(lazy, stock):
    once, _ = trained(lazy(0.1, weight_decay=0.1), [[0, 1]])
    later, _ = trained(lazy(0.1, weight_decay=0.1), [[0, 1], [1], [], [2]])
    assert_close(later[0], once[0], 0)
    assert not np.allclose(later[1], once[1])


@both
def test_exclusion_from_weight_decay_and_schedules(lazy, stock):
    outcomes = []
    for kind in (lazy, stock):
        optimizer = kind(keras.optimizers.schedules.CosineDecay(0.1, 4), weight_decay=0.5)
        optimizer.exclude_from_weight_decay(var_names=["table"])
        outcomes.append(trained(optimizer, [range(6)] * 3, dense=kind is stock))
    assert_close(*outcomes)


@both
@pytest.mark.parametrize("policy", ["float32", "mixed_float16"])
@pytest.mark.cases(2)
def test_training_resumes_exactly_from_a_saved_model(lazy, stock, policy, tmp_path):
    layers = [keras.layers.Embedding(6, 3, dtype=policy), keras.layers.Dense(1)]
    model = randomize(keras.Sequential([keras.Input((2,), dtype="int32"), *layers]))
    model.compile(lazy(0.1, epsilon=1e-3, clipnorm=1.0), "mse")
    x, y = np.array([[0, 1], [1, 1], [3, 5]]), np.ones((3, 2, 1))
    model.train_on_batch(x, y)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.optimizer.get_config() == model.optimizer.get_config()
    for each in (model, loaded):
        each.train_on_batch(x[:2], y[:2])
    assert_close(loaded.get_weights(), model.get_weights(), 0)
