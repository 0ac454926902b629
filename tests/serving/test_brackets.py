"""The parser in the graph against the one in Python."""

import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import keras_slstm as ks
from keras_slstm.tensorflow.serving.brackets import Brackets

WORDS = st.sampled_from(["a", "2", "NP", "é", "8\u00a01/2", "\u3000", "-LRB-", "\\0"])
SPACES = st.sampled_from(["", "", "", " ", "\n", "\t ", "\r\n  "])
TREES = st.recursive(
    WORDS,
    lambda inner: st.builds(
        lambda before, parts, after: f"({before}{' '.join(parts)}{after})",
        SPACES,
        st.lists(inner, min_size=1, max_size=4),
        SPACES,
    ),
    max_leaves=12,
)
SOUP = st.lists(st.sampled_from("(()) a\n\u00a0"), max_size=12).map("".join)


@tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
def parse(texts):
    brackets = Brackets(texts)
    return brackets.trees(), tf.reduce_any(list(brackets.faults().values()), axis=0)


def assert_parsers_agree(texts):
    trees, refused = parse(tf.constant(texts, tf.string))
    rows = zip(
        texts, trees["tokens"].to_list(), trees["children"].to_list(), refused.numpy(), strict=True
    )
    for text, tokens, children, is_refused in rows:
        try:
            tree = ks.Tree.from_brackets(text)
        except ValueError:
            assert is_refused, text
        else:
            assert not is_refused, text
            assert [token.decode() for token in tokens] == list(tree.tokens), text
            assert children == [list(row) for row in tree.children], text


@settings(max_examples=300)
@given(st.lists(TREES | SOUP | st.tuples(TREES, SOUP).map("".join), max_size=8))
def test_both_parsers_read_and_refuse_the_same_in_any_batch(texts):
    assert_parsers_agree(texts)


def test_a_deep_tree():
    assert_parsers_agree(["(1 " * 50_000 + "a" + ")" * 50_000, "(1 a)"])


def test_real_trees(data_dir):
    sst = (data_dir / "sst" / "train.txt").read_text("utf-8").split("\n")[4000:6000]
    penn = (data_dir / "brackets" / "GUM_news_nasa.ptb").read_text("utf-8").split("\n\n")
    assert_parsers_agree(sst + penn)
