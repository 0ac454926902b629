"""Text as people type it."""

import numpy as np
import pytest
from nltk.tokenize.treebank import TreebankWordDetokenizer

import keras_slstm as ks
from keras_slstm.text.penn import unescaped
from keras_slstm.text.reading import Reader
from keras_slstm.text.vocabulary import UNKNOWN_ID, Vocabulary
from keras_slstm.text.words import split_words


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("It isn't half bad.", "It is n't half bad ."),
        ("I’d say it’s DON'T, can't, cannot", "I 'd say it 's DO N'T , ca n't , can not"),
        ('"Wow!" (she said)', "“ Wow ! ” ( she said )"),
        ("Mr. Li paid $1,000.50 in the U.S.", "Mr. Li paid $ 1,000.50 in the U.S."),
        ("well-made…but—no", "well-made ... but — no"),
        ("good,bad.Ugly", "good , bad . Ugly"),
        ("a\xa0b\u3000c\r\nd\ufeff", "a b c d"),
        ("the kids' 'best' film", "the kids ' ‘ best ' film"),
        ("see https://a.org/b?c=1, fine👍🏽", "see https://a.org/b?c=1 , fine 👍🏽"),
        ("naïve नमस्ते", "naïve नमस्ते"),
    ],
)
def test_how_text_is_cut(text, tokens):
    assert split_words([text]) == [tokens.split(" ")]


def test_unknown_tokens_are_tried_in_other_spellings():
    reader = Reader(Vocabulary(["-LRB-", "``", "''", "us", "US", "fine", "--", "a.k.a"]), "words")
    (tokens,) = reader.tokens(['( "Fine" US Us — a.k.a zzzq'])
    found = reader.vocabulary.by_id[reader.ids(np.array(tokens, object))].tolist()
    assert found == ["-LRB-", "``", "fine", "''", "US", "us", "--", "a.k.a", "[UNK]"]


def test_the_default_vocabulary_suits_each_models_default():
    texts = ["Terrible!", "It isn't terrible."]
    model = ks.Seq2Seq(*[ks.build_vocabulary(texts)] * 2, ks.ElmanCell(2), embedding_dim=2)
    assert set(model.source_vocabulary) == {"Terrible", "!", "It", "is", "n't", "terrible", "."}
    assert set(model.target_vocabulary) == {"Terrible!", "It", "isn't", "terrible."}


def test_typed_treebank_sentences_get_their_own_ids_back(data_dir):
    splits = ks.load_sst(data_dir / "sst")
    reader = Reader(Vocabulary({w for tree in splits["train"] for w in tree.words}), "words")
    join, same = TreebankWordDetokenizer().detokenize, 0
    for tree in splits["dev"]:
        (tokens,) = reader.tokens([join(list(map(unescaped, tree.words)))])
        found, given = (reader.ids(np.array(words, object)) for words in (tokens, tree.words))
        same += np.array_equal(found[found != UNKNOWN_ID], given[given != UNKNOWN_ID])
    assert same / len(splits["dev"]) > 0.95
