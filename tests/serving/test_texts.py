"""The `texts` signature cuts, parses and classifies as Python does."""

import re

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings

import keras_slstm as ks
from keras_slstm.tensorflow.strings import TokenIds
from keras_slstm.text.words import split_words
from tests.helpers import assert_close, randomize
from tests.serving.server import Server
from tests.snippets import blocks_of
from tests.text.typed import typed_text

WORDS = ["a", "is", "n't", "bad", "sad", "mad", "-LRB-", "``", ".", "é", "U.S."]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    vectors = ks.WordVectors(("film", "half", "bad", "("), np.eye(4, dtype="float32"))
    parser = ks.TreeParser(WORDS, ks.FullGRUCell(4), 4, num_layers=1, max_words=6, vectors=vectors)
    model = randomize(ks.TreeClassifier(WORDS, 3, ks.SLSTMCell(4), 4, subword_buckets=9), scale=1.0)
    model, limits = (
        model.with_parser(randomize(parser)),
        ks.ServingLimits(max_bytes=999, max_tokens=200),
    )
    server = Server(ks.export_for_serving(model, tmp_path_factory.mktemp("texts"), limits))
    assert server.unservable_ops() == []
    return model, server


def test_any_text_gets_pythons_tree_and_classes(served):
    model, server = served
    texts = ["It isn't (half) bad. Is it? “A sad U.S. film” a a a a a a a a"]

    @settings(max_examples=300)
    @given(typed_text.filter(lambda text: split_words([text])[0]))
    def collect(text):
        texts.append(text)

    collect()
    (answer,) = server.ask({"texts": texts}, signature="texts")
    trees = model.explain(texts)
    assert not any(answer["error"])
    assert [tree.decode() for tree in answer["trees"]] == [
        x.to_brackets(escape=True) for x in trees
    ]
    assert_close(answer["probabilities"], model.probabilities(trees))


def test_a_bad_text_spares_the_others(served):
    model, server = served
    bad = {b"": "no words", b" \n": "no words", b"a!" * 101: "max_tokens=200", b"\xff": "not UTF-8"}
    bad[b"a" * 1000] = "max_bytes=999"
    requests = {"texts": [*bad, b"a bad."]}, {"texts": [*bad]}
    for answer in server.ask(*requests, signature="texts"):
        errors = [error.decode() for error in answer["error"]]
        assert all(cause in error for cause, error in zip(bad.values(), errors, strict=False))
        assert errors[len(bad) :] in ([], [""])
        good = model.classify_texts(["a bad."] * len(errors[len(bad) :]))
        np.testing.assert_array_equal(answer["classes"], [*[-1] * len(bad), *good])


@pytest.mark.parametrize("split", ["words", "whitespace"])
def test_stopping_early_changes_no_text_within_the_limit(split):
    reader = TokenIds(["a"], split)
    texts = tf.constant([unit * count for unit in ("a ", " !", "!", "a! ") for count in range(8)])
    for whole, cut in zip(*(reader.tokens(texts, n).to_list() for n in (None, 4)), strict=True):
        assert cut == whole if len(whole) <= 4 else len(cut) > 4


def test_the_request_in_the_manual_fits_the_signature(served):
    server = served[1]
    (body,) = re.findall(r"-d '(.*?)'", "".join(blocks_of("docs/text.md", "sh")), re.DOTALL)
    assert server.run([server.parse(body)]).answers[0]["error"].tolist() == [b""]
