"""The built-in models do what any Keras model does."""

import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_slstm as ks
from tests.helpers import assert_close, randomize
from tests.models import text_models
from tests.models.text_models import IN_GRAPH, TEXTS, WORDS, answers
from tests.test_saved_models import FOLDER

TREES = [
    ks.Tree.from_brackets(t) for t in ["(2 (1 a) (0 (2 b) (1 c)))", "(0 é)", "(1 (0 b) (0 a))"]
]
every_kind = pytest.mark.parametrize(
    "kind", [ks.TreeClassifier, *IN_GRAPH], ids=lambda kind: kind.__name__
)
pytestmark = pytest.mark.filterwarnings("ignore:.*does not have a `quantize`")


def small_model(kind, **options):
    if kind is not ks.TreeClassifier:
        return text_models.small_model(kind, **options)
    vectors = ks.WordVectors(["a", "zz"], np.eye(2, dtype="float32"))
    cell = ks.SLSTMCell(4, inner_inputs=False)
    options = {"vectors": vectors, "subword_buckets": 7, "dropout": 0.0, **options}
    return kind(WORDS, 3, cell, 5, word_dropout=0.0, **options)


def small_dataset(model, batch_size=5):
    if isinstance(model, ks.TreeClassifier):
        return ks.tree_dataset(TREES, batch_size)
    return text_models.small_dataset(model, batch_size)


def outputs(model, like=None):
    found = model(next(iter(small_dataset(like or model)))[0])
    return tf.nest.flatten(found, expand_composites=True)


def reloaded(model, folder):
    model.save(folder / "model.keras")
    return keras.saving.load_model(folder / "model.keras")


def embedding_of(model):
    if isinstance(model, ks.TreeClassifier):
        return model.get_layer("embedding")
    network = model.get_layer("network")
    return network.embedding if isinstance(model, ks.SequenceClassifier) else network.words


def trainable_shapes(model):
    return [tuple(weight.shape) for weight in model.trainable_weights]


@every_kind
@pytest.mark.parametrize("others_train", [True, False])
@pytest.mark.cases(2)
def test_frozen_layers_and_the_optimizers_state_survive_saving(kind, others_train, tmp_path):
    model = randomize(small_model(kind))
    for layer in model.layers:
        layer.trainable = others_train
    embedding_of(model).trainable = not others_train
    model.compile(ks.LazyAdam(0.05))
    model.fit(small_dataset(model), shuffle=False, verbose=0)
    loaded = reloaded(model, tmp_path)
    assert trainable_shapes(loaded) == trainable_shapes(model)
    assert int(loaded.optimizer.iterations) > 0
    assert_close(loaded.optimizer.variables, model.optimizer.variables, 0)


@every_kind
@pytest.mark.cases(2)
def test_a_new_model_quantizes_and_reloads(kind, tmp_path):
    # Only with tied embeddings has a language model a `Dense` to quantize.
    options = {"tie_embeddings": True} if kind is ks.LanguageModel else {}
    model = randomize(small_model(kind, **options))
    model.quantize("int8")
    assert "int8" in {weight.dtype for weight in model.weights}
    assert_close(outputs(reloaded(model, tmp_path)), outputs(model), 0)


def test_a_models_own_methods_follow_quantizing():
    model = randomize(small_model(ks.SequenceClassifier))
    before = model.probabilities(TEXTS)
    model.quantize("int8")
    assert not np.array_equal(model.probabilities(TEXTS), before)
    assert_close(model.probabilities(TEXTS), tf.nn.softmax(model(tf.constant(TEXTS))))


def test_lora_survives_saving(tmp_path):
    model = small_model(ks.TreeClassifier)
    model.get_layer("nodes").layer.enable_lora(2)
    loaded = reloaded(randomize(model), tmp_path)
    assert trainable_shapes(loaded) == trainable_shapes(model)
    assert_close(outputs(loaded), outputs(model))


@every_kind
@pytest.mark.cases(2)
def test_a_clone_has_new_weights_in_the_same_layers(kind, tmp_path):
    model = randomize(small_model(kind))
    embedding_of(model).trainable = False
    model.compile("sgd")
    clone = keras.models.clone_model(model)
    assert not {*map(id, clone.weights)} & {*map(id, model.weights)}
    assert trainable_shapes(clone) == trainable_shapes(model)
    clone.set_weights(model.get_weights())
    assert_close(outputs(reloaded(clone, tmp_path), model), outputs(model), 0)


def with_changed(config, name, change):
    return {**config, name: change(config[name])}


@every_kind
@pytest.mark.parametrize("file", ["model.keras", "model.weights.h5"])
@pytest.mark.cases(3)
def test_weights_for_another_word_order_are_refused_and_change_nothing(kind, file, tmp_path):
    model, path = randomize(small_model(kind)), tmp_path / file
    (model.save if path.suffix == ".keras" else model.save_weights)(path)
    config = model.get_config()
    same = kind.from_config(config)
    same.load_weights(path)
    assert_close(outputs(same), outputs(model), 0)

    others = [with_changed(config, n, lambda w: w[::-1]) for n in config if "vocabulary" in n]
    if config["vectors"]:
        others.append(with_changed(config, "vectors", lambda v: (v[0][::-1], v[1])))
    for other in map(kind.from_config, others):
        before = other.get_weights()
        with pytest.raises(ValueError, match="saved for other words"):
            other.load_weights(path)
        assert_close(other.get_weights(), before, 0)


@pytest.mark.parametrize("kind", [ks.TreeClassifier, ks.SequenceClassifier])
@pytest.mark.parametrize("file", ["model.keras", "model.weights.h5"])
def test_classes_may_be_renamed_but_not_reordered(kind, file, tmp_path):
    model, path = small_model(kind, class_names=[*"xyz"]), tmp_path / file
    (model.save if path.suffix == ".keras" else model.save_weights)(path)
    small_model(kind, class_names=[*"pqr"]).load_weights(path)
    with pytest.raises(ValueError, match="another order of `class_names`"):
        small_model(kind, class_names=[*"zyx"]).load_weights(path)


@pytest.mark.parametrize("name", ["tree_classifier", "sequence_classifier", "seq2seq"])
def test_the_weights_of_the_first_release_load_for_their_own_words(name, tmp_path):
    path = FOLDER / "0.1.0" / f"{name}.keras"
    model = keras.saving.load_model(path, compile=False)
    with zipfile.ZipFile(path) as archive:
        bare = archive.extract("model.weights.h5", tmp_path)
    config = model.get_config()
    for source in (path, bare):
        fresh = type(model).from_config(config)
        fresh.load_weights(source)
        assert_close(fresh.get_weights(), model.get_weights(), 0)
    words = "target_vocabulary" if name == "seq2seq" else "vocabulary"
    other = type(model).from_config(with_changed(config, words, lambda w: w[::-1]))
    with pytest.raises(ValueError, match="saved for other words"):
        other.load_weights(path)


@every_kind
def test_compile_leaves_the_callers_optimizer_as_it_was(kind):
    optimizer = keras.optimizers.Adam()
    before = optimizer.get_config()
    small_model(kind).compile(optimizer)
    assert optimizer.get_config() == before


@pytest.mark.parametrize("dtype", ["mixed_bfloat16", "mixed_float16", "float64"])
@pytest.mark.cases(1)
def test_a_tree_classifier_takes_a_dtype(dtype, tmp_path):
    model, policy = small_model(ks.TreeClassifier, dtype=dtype), keras.DTypePolicy(dtype)
    model.compile(ks.LazyAdam())
    model.fit(small_dataset(model), shuffle=False, verbose=0)
    assert hasattr(model.optimizer, "inner_optimizer") == (dtype == "mixed_float16")
    loaded = reloaded(model, tmp_path)
    for layer in (loaded.get_layer("embedding"), loaded.get_layer("tree_0").cell):
        assert layer.dtype_policy == policy
    assert outputs(loaded)[0].dtype == policy.variable_dtype
    assert_close(outputs(loaded), outputs(model), 0)


def test_callbacks_know_the_direction_of_each_log():
    model = randomize(small_model(ks.TreeClassifier), seed=1)
    model.compile(ks.LazyAdam(0.05))
    names = ["val_root_accuracy", "nodes_accuracy", "val_root_loss", "nodes_loss", "val_loss"]
    stoppers = [keras.callbacks.EarlyStopping(name, patience=9) for name in names]
    data = small_dataset(model)
    options = {"epochs": 8, "validation_data": data, "shuffle": False, "verbose": 0}
    history = model.fit(data, callbacks=stoppers, **options).history
    for name, stopper in zip(names, stoppers, strict=True):
        assert min(history[name]) < max(history[name])
        assert stopper.best == (max if "accuracy" in name else min)(history[name])


@every_kind
@pytest.mark.parametrize("arrays", [False, True], ids=["lists", "arrays"])
@pytest.mark.cases(2)
def test_lists_and_arrays_of_strings_work_as_tensors_do(kind, arrays):
    def plain(tensor):
        if isinstance(tensor, tf.RaggedTensor) and not arrays:
            return keras.tree.map_structure(decoded, tensor.to_list())
        blank = "" if tensor.dtype == tf.string else -1
        values = (tensor.to_tensor(blank) if hasattr(tensor, "to_tensor") else tensor).numpy()
        values = np.vectorize(decoded)(values)
        return values if arrays else values.tolist()

    def decoded(value):
        return value.decode() if isinstance(value, bytes) else value

    model = randomize(small_model(kind))
    model.compile(keras.optimizers.SGD(0.0))
    batch = next(iter(small_dataset(model)))
    x, y = keras.tree.map_structure(plain, batch)
    loss = model.test_on_batch(*batch)[0]
    history = model.fit(x, y, validation_data=(x, y), shuffle=False, verbose=0).history
    others = [
        model.evaluate(x, y, verbose=0),
        model.test_on_batch(x, y),
        model.train_on_batch(x, y),
    ]
    for found in [history["loss"], history["val_loss"], *others]:
        assert_close(found[0], loss)
    expected = tf.nest.flatten(model(x), expand_composites=True)
    for found in (model.predict(x, verbose=0), model.predict_on_batch(x)):
        assert_close(tf.nest.flatten(found, expand_composites=True), expected)


def test_whole_texts_are_not_taken_for_tokens():
    with pytest.raises(TypeError, match="a list of tokens for each row"):
        small_model(ks.LanguageModel).predict(["a b"])


@pytest.mark.parametrize("loss", [None, keras.losses.SparseCategoricalCrossentropy(True)])
@pytest.mark.cases(1)
def test_fit_takes_texts_with_the_names_of_their_classes(loss):
    keras.utils.set_random_seed(0)
    model = small_model(ks.SequenceClassifier, class_names=[*"xyz"])
    model.compile(ks.LazyAdam(0.1), loss)
    options = {"sample_weight": [1, 2] * 20, "validation_split": 0.2, "epochs": 8, "verbose": 0}
    model.fit(["a", "b"] * 20, ["z", "x"] * 20, **options)
    assert np.argmax(answers(model, ["a", "b"]), axis=1).tolist() == [2, 0]


@keras.saving.register_keras_serializable("tests")
class CellWithADense(ks.ElmanCell):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self._mix = keras.layers.Dense(self.units)

    def step(self, x, states, linear):
        return super().step(self._mix(x), states, linear)


def test_a_layer_inside_a_users_cell_stays_frozen_and_quantized(tmp_path):
    model = randomize(small_model(ks.SequenceClassifier, cell=CellWithADense(4)))
    model.get_layer("network").encoder.rnns[0].cell._mix.trainable = False
    model.quantize("int8")
    loaded = reloaded(model, tmp_path)
    assert trainable_shapes(loaded) == trainable_shapes(model)
    assert_close(outputs(loaded), outputs(model), 0)
