"""Python and TensorFlow's graph turn text into the same ids."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from keras_slstm.tensorflow import strings
from keras_slstm.text.splitting import split_texts
from keras_slstm.text.tree_words import TreeWords
from keras_slstm.text.vocabulary import Vocabulary

# TensorFlow may know letters that are newer than Python's tables.
any_text = st.text(st.characters(exclude_categories=["Cs", "Cn"]))
texts = st.lists(st.text("aAb \t\n\x0b\x1c\x85\xa0\x00éÉİΣσς日😀") | any_text, min_size=1)
WORDS = TreeWords(Vocabulary(["a", "A", "é"]), Vocabulary(["b", "é", "σ"]), 1_000_003)


@pytest.mark.parametrize("split", ["whitespace", "character"])
@given(texts)
def test_texts_are_cut_alike(split, rows):
    found = strings.split_texts(tf.constant(rows), split).to_list()
    assert [[token.decode() for token in row] for row in found] == split_texts(rows, split)


@given(texts)
def test_words_and_their_groups_of_letters_get_the_same_ids(tokens):
    found = strings.TreeWordIds(WORDS)(tf.constant(tokens))
    np.testing.assert_equal({name: ids.numpy() for name, ids in found.items()}, WORDS(tokens))
