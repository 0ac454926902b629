import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_slstm as ks
from tests.helpers import assert_close, randomize
from tests.models.text_models import TEXTS, WORDS, small_model


def classifier(**options):
    return small_model(ks.SequenceClassifier, **options)


@pytest.mark.parametrize("pooling", ["last", "max"])
@pytest.mark.cases(1)
def test_a_padded_batch_matches_stock_layers_on_each_text_alone(pooling):
    cell = ks.BasicLSTMCell(4)
    model = randomize(classifier(cell=cell, num_layers=2, bidirectional=True, pooling=pooling))
    table, *recurrent, kernel, bias = model.get_weights()
    stock = keras.Sequential([keras.Input((None, 5))])
    for sequences in (True, pooling == "max"):
        stock.add(keras.layers.Bidirectional(keras.layers.LSTM(4, return_sequences=sequences)))
    stock.set_weights(recurrent)
    for text, logits in zip(TEXTS, model(tf.constant(TEXTS)), strict=True):
        ids = [WORDS.index(word) + 2 if word in WORDS else 1 for word in text.split()]
        summary = np.reshape(stock(table[None, ids]), (-1, 8)).max(axis=0) if ids else np.zeros(8)
        assert_close(logits, summary @ kernel + bias)


def test_it_learns_word_order_from_named_labels():
    keras.utils.set_random_seed(0)
    texts, labels = ["a b", "b a", "c a b", "b c a"], ["x", "y", "x", "y"]
    model = classifier(class_names=["y", "x", "z"])
    model.compile(ks.LazyAdam(0.05))
    model.fit(model.make_dataset(texts * 60, labels * 60, 4), shuffle=False, verbose=0)
    assert [model.class_names[index] for index in model.classify(texts)] == labels


def test_shuffled_batches_hold_each_text_once_with_little_padding_and_differ_by_epoch():
    lengths = np.random.default_rng(0).integers(0, 40, 1001)
    texts = [f"{row}" + " a" * length for row, length in enumerate(lengths)]
    dataset = classifier().make_dataset(texts, np.arange(1001) % 3, batch_size=8, seed=0)
    epochs = []
    for _ in range(2):
        batches = []
        for strings, labels in dataset.as_numpy_iterator():
            batches.append([int(text.split()[0]) for text in strings])
            assert labels.tolist() == [row % 3 for row in batches[-1]]
        assert len(batches) == len(dataset)
        assert sorted(np.concatenate(batches)) == list(range(1001))
        assert sum(lengths[rows].max() * len(rows) for rows in batches) < 1.1 * lengths.sum()
        epochs.append(set(map(frozenset, batches)))
    assert len(epochs[0] & epochs[1]) < 5


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        (["a"], [3], "Label 0 is 3"),
        (["a"], ["good"], "Label 0 is 'good'"),
        (["a"], [0.5], "Label 0 is 0.5"),
        (["a"], [0, 1], "2 labels for 1 texts"),
        ([], [], "no text"),
    ],
)
def test_bad_data_are_named(texts, labels, message):
    with pytest.raises(ValueError, match=message):
        classifier().make_dataset(texts, labels)


def test_one_string_is_not_taken_for_a_list():
    with pytest.raises(TypeError, match=r"pass `\[text\]`"):
        classifier().classify("a b")


def test_each_layer_and_direction_has_weights_of_its_own():
    template = ks.ElmanCell(5)
    model = classifier(cell=template, num_layers=2, bidirectional=True)
    kernels = [w.numpy().tobytes() for w in model.weights if w.name == "recurrent_kernel"]
    assert len(set(kernels)) == 4
    assert not template.built


def test_a_few_long_texts_do_not_pad_the_rest_or_change_their_answers(monkeypatch):
    model, shapes = randomize(small_model(ks.SequenceClassifier)), []
    texts = [" ".join(WORDS[n % 2 :] * (40 if n % 50 == 7 else 1)) for n in range(200)]
    expected, run = model.probabilities(texts, batch_size=1), model._run
    monkeypatch.setattr(model, "_run", lambda f, ids: shapes.append(ids.shape) or run(f, ids))
    assert_close(model.probabilities(texts), expected)
    assert shapes == [(16, 40 * len(WORDS[1:])), (184, len(WORDS))]
