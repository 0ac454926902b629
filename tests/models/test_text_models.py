"""What every text model must do."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_slstm as ks
from tests.helpers import assert_close, randomize, run_python
from tests.models.text_models import IN_GRAPH, TEXTS, answers, nats_of, small_dataset, small_model

every_kind = pytest.mark.parametrize("kind", IN_GRAPH, ids=lambda kind: kind.__name__)


@pytest.fixture(scope="module", params=IN_GRAPH, ids=lambda kind: kind.__name__)
def model(request):
    return randomize(small_model(request.param), scale=0.7)


@pytest.mark.cases(2)
def test_the_graph_method_takes_any_batch_and_keeps_rows_apart(model):
    name, options = IN_GRAPH[type(model)]
    traced = tf.function(
        lambda texts: (getattr(model, name)(texts, **options), model.count_tokens(texts))
    ).get_concrete_function(tf.TensorSpec([None], tf.string))
    texts = [*TEXTS, b"\xff\xfe a", " ", "a " * 2000]
    together, counts = traced(tf.constant(texts))
    assert counts.numpy().tolist() == [len(text.split()) for text in texts]
    for text, expected in zip(texts, together.numpy(), strict=True):
        assert traced(tf.constant([text]))[0].numpy()[0] == pytest.approx(expected, abs=1e-5)
    assert len(traced(tf.constant([], tf.string))[0]) == 0


def test_unknown_words_are_all_alike_and_no_texts_give_no_answers(model):
    first, second = answers(model, ["a xx", "a yy"])
    assert str(first).replace("xx", "yy") == str(second)
    assert answers(model, []) == []
    with pytest.raises(TypeError, match=r"\[1\]` must be a string"):
        answers(model, ["a", float("nan")])


@pytest.mark.cases(2)
def test_keras_exports_it_with_named_string_inputs(model, tmp_path):
    inputs, _ = next(iter(small_dataset(model)))
    named = {k: v.to_tensor() for k, v in inputs.items()} if isinstance(inputs, dict) else None
    expected = model(named or inputs)
    named = named or {"texts" if inputs.shape.rank == 1 else "tokens": inputs}
    model.export(tmp_path, verbose=False)
    loaded = tf.saved_model.load(tmp_path)
    assert_close(loaded.signatures["serving_default"](**named), expected)
    assert b"_XlaMustCompile" not in (tmp_path / "saved_model.pb").read_bytes()


RELOAD = """
import json, sys, warnings
import keras, keras_slstm
from tests.models.text_models import TEXTS, answers, small_dataset
warnings.simplefilter("error", UserWarning)
for path in sys.argv[1:]:
    model = keras.saving.load_model(path)
    said = answers(model, TEXTS)
    model.fit(small_dataset(model), shuffle=False, verbose=0)
    print(json.dumps([said, [weight.tolist() for weight in model.get_weights()]]))
"""


@pytest.mark.slow
@pytest.mark.long
def test_models_reload_in_a_new_process_and_go_on_training_as_if_never_stopped(tmp_path):
    models = [randomize(small_model(kind)) for kind in IN_GRAPH]
    paths = [tmp_path / f"{model.name}.keras" for model in models]
    for model, path in zip(models, paths, strict=True):
        model.compile(ks.LazyAdam(0.05))
        model.fit(small_dataset(model), epochs=2, shuffle=False, verbose=0)
        model.save(path)
    for model, line in zip(models, run_python("-c", RELOAD, *paths).splitlines(), strict=True):
        said, weights = json.loads(line)
        assert said == answers(model, TEXTS)
        model.fit(small_dataset(model), shuffle=False, verbose=0)
        for ours, theirs in zip(model.get_weights(), weights, strict=True):
            assert_close(ours, np.array(theirs))


@every_kind
@pytest.mark.cases(2)
def test_precision_and_optimizer_survive_saving(kind, tmp_path):
    model = randomize(small_model(kind, dtype="mixed_bfloat16", clip_norm=2.0))
    model.compile("adam")
    model.optimizer.build(model.trainable_variables)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.get_config() == model.get_config()
    assert loaded.layers[-1].compute_dtype == "bfloat16"
    assert loaded.clip_norm == 2.0
    assert answers(loaded, TEXTS) == answers(model, TEXTS)


@pytest.mark.parametrize(
    ("optimizer", "length"),
    [
        (lambda: keras.optimizers.SGD(1.0), 0.01),
        (lambda: keras.optimizers.SGD(1.0, loss_scale_factor=8), 0.01),
        (lambda: keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(1.0)), 0.01),
        (lambda: keras.optimizers.SGD(1.0, global_clipnorm=0.05), 0.05),
    ],
)
@pytest.mark.cases(2)
def test_a_step_is_no_longer_than_the_clip_norm_or_the_optimizers_own(optimizer, length):
    model = randomize(small_model(ks.LanguageModel, clip_norm=0.01, tie_embeddings=True))
    before = model.get_weights()
    model.compile(optimizer())
    model.fit(small_dataset(model), shuffle=False, verbose=0)
    moves = [(a - b).ravel() for a, b in zip(model.get_weights(), before, strict=True)]
    assert np.linalg.norm(np.concatenate(moves)) == pytest.approx(length, rel=0.02)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"cell": keras.layers.LSTM(4)}, TypeError, "must be a SequenceCell"),
        ({"split": "word"}, ValueError, "`split` must be"),
        ({"num_layers": 0}, ValueError, "`num_layers` must be"),
        ({"clip_norm": 0}, ValueError, "`clip_norm` must be"),
        ({"word_dropout": 1.0}, ValueError, "`word_dropout` must be"),
    ],
)
@pytest.mark.parametrize("kind", [ks.SequenceClassifier, ks.LanguageModel, ks.Seq2Seq])
def test_bad_arguments_are_named(kind, options, error, message):
    with pytest.raises(error, match=message):
        small_model(kind, **options)


def test_a_vocabulary_must_suit_the_split():
    with pytest.raises(ValueError, match="' ', which is not one token"):
        ks.LanguageModel(sorted(set("some text")))
    with pytest.raises(ValueError, match="'some', which is not one token"):
        ks.LanguageModel(["some"], split="character")


def test_build_vocabulary():
    texts = ["b a\tb\n", "8\xa01/2 c b a"]
    assert ks.build_vocabulary(texts, "whitespace") == ["b", "a", "8\xa01/2", "c"]
    assert ks.build_vocabulary(texts) == ["b", "a", "1/2", "8", "c"]
    assert ks.build_vocabulary(texts, min_count=2) == ["b", "a"]
    assert ks.build_vocabulary("日本 日", "character", max_size=2) == ["日", " "]


def test_label_smoothing_and_its_gradient_match_keras():
    logits = tf.constant(np.random.default_rng(0).normal(0, 30, (4, 6)), tf.float32)
    labels = np.array([1, -1, 5, 0])
    loss = ks.SmoothedCrossentropy.from_config(ks.SmoothedCrossentropy(0.2).get_config())
    stock = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.2)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(logits)
        ours = loss(labels, logits)
        theirs = stock(np.eye(6)[labels[labels >= 0]], logits[labels >= 0])
    assert_close(ours, theirs)
    expected = tf.convert_to_tensor(tape.gradient(theirs, logits))
    assert_close(tape.gradient(ours, logits), expected)


def test_nats_weigh_every_token_alike():
    logits, labels = np.random.default_rng(0).normal(size=(4, 6)), np.array([1, -1, 5, 0])
    metric = ks.NatsPerToken()
    metric.update_state(labels[:2], logits[:2])
    metric.update_state(labels[2:], logits[2:])
    assert_close(metric.result(), nats_of(logits, labels)[labels >= 0].mean())
