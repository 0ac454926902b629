"""Python and TensorFlow's graph turn text into the same ids."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_slstm.tensorflow import strings
from keras_slstm.text.reading import FormReader
from keras_slstm.text.splitting import split_texts
from keras_slstm.text.tree_words import TreeWords
from keras_slstm.text.vocabulary import Vocabulary
from tests.text.typed import any_text, typed_text

texts = st.lists(st.text("aAb \t\n\x0b\x1c\x85\xa0\x00éÉİΣσς日😀") | any_text, min_size=1)
WORDS = TreeWords(Vocabulary(["a", "A", "é"]), Vocabulary(["b", "é", "σ"]), 1_000_003, False)


@pytest.mark.parametrize("split", ["whitespace", "character"])
@given(texts)
def test_texts_are_cut_alike(split, rows):
    found = strings.TokenIds(["a"], split).tokens(tf.constant(rows)).to_list()
    assert [[token.decode() for token in row] for row in found] == split_texts(rows, split)


@given(texts)
def test_words_and_their_groups_of_letters_get_the_same_ids(tokens):
    found = strings.TreeWordIds(WORDS)(tf.constant(tokens))
    np.testing.assert_equal({name: ids.numpy() for name, ids in found.items()}, WORDS(tokens))


def test_typed_text_gets_the_same_tokens_and_ids():
    reader = FormReader(Vocabulary(["a", "é", "bad", "sad", "mad", "-LRB-", "``", "--", "a.", "σ"]))
    layer = strings.in_the_graph(reader, False, "ids")

    @settings(max_examples=200)
    @given(st.lists(typed_text, min_size=5))
    def check(rows):
        found = layer.tokens(tf.constant(rows))
        assert [[token.decode() for token in row] for row in found.to_list()] == reader.tokens(rows)
        tokens = np.array([token for row in reader.tokens(rows) for token in row], object)
        np.testing.assert_array_equal(layer.ids(found.values), reader.ids(tokens))

    check()
