"""From typed text to a tree, and to an explained class."""

import functools
from itertools import product

import keras
import numpy as np
import pytest
from keras import ops

import keras_slstm as ks
from keras_slstm.decoding.cky import best_spans
from keras_slstm.trees.spans import spans_of
from tests.helpers import as_numpy, assert_close, randomize

NOUNS, VERBS = ["cat", "dog", "plot"], ["sees", "likes"]
PHRASES = [text for noun in NOUNS for text in (f"( the {noun} )", f"( the ( big {noun} ) )", noun)]
TREES = [
    ks.Tree.from_brackets(f"( ( {a} ( {verb} {b} ) ) . )", labelled=False)
    for a, verb, b in product(PHRASES, VERBS, PHRASES)
]
WORDS = sorted({word for tree in TREES for word in tree.words})


@pytest.fixture(scope="module")
def parser():
    keras.utils.set_random_seed(0)
    parser = ks.TreeParser(WORDS, ks.BasicLSTMCell(16), 16, 0.0, 0.0, num_layers=1, max_words=8)
    parser.compile(ks.LazyAdam(0.02))
    parser.fit(
        parser.make_dataset(TREES[::2], 27, shuffle=False), epochs=30, shuffle=False, verbose=0
    )
    return parser


@pytest.fixture(scope="module")
def model(parser):
    names = ["bad", "plain", "good"]
    plain = randomize(ks.TreeClassifier(WORDS, 3, ks.SLSTMCell(4), 4, class_names=names), scale=1.0)
    return plain.with_parser(parser)


def test_cky_finds_the_best_of_all_bracketings():
    scores = np.random.default_rng(0).normal(size=(6, 7, 7)).astype("float32")
    lengths = np.array([7, 1, 2, 5, 7, 3], "int32")

    @functools.cache
    def bracketings(start, end):
        halves = ((bracketings(start, at), bracketings(at, end)) for at in range(start + 1, end))
        return [{(start, end)} | a | b for pair in halves for a, b in product(*pair)] or [set()]

    starts, ends = map(as_numpy, best_spans(*map(ops.convert_to_tensor, (scores, lengths))))
    for row, length in enumerate(lengths):
        totals = [sum(scores[row, a, b - 1] for a, b in own) for own in bracketings(0, length)]
        found = set(zip(starts[row, 1:length], ends[row, 1:length], strict=True))
        assert found == bracketings(0, length)[np.argmax(totals)]


def test_it_learns_a_grammar_and_parses_typed_text(parser):
    assert parser.bracket_f1(TREES[1::2]) == 1
    expected = ks.Tree.from_brackets("( ( ( The ( BIG cat ) ) ( likes dog ) ) . )", labelled=False)
    assert parser.parse(["The\xa0BIG cat likes dog."]) == [expected]
    assert parser.parse([]) == []


def test_pretrained_vectors_place_words_that_it_never_saw(tmp_path):
    # The words differ in nothing else that it reads.
    vectors = ks.WordVectors(("xaxxx", "xbxxx", "xcxxx", "xdxxx"), np.tile(np.eye(2), (2, 1)))

    def trees(left, right):
        lines = [f"( ( a {left} ) b )", f"( a ( {right} b ) )"]
        return [ks.Tree.from_brackets(line, labelled=False) for line in lines]

    keras.utils.set_random_seed(0)
    parser = ks.TreeParser(["a", "b"], ks.ElmanCell(8), 8, 0.0, 0.0, 1, 4, vectors=vectors)
    parser.compile(ks.LazyAdam(0.02))
    batches = parser.make_dataset(trees("xaxxx", "xbxxx") * 100, 4, shuffle=False)
    parser.fit(batches, shuffle=False, verbose=0)
    parser.save(tmp_path / "parser.keras")
    loaded = keras.saving.load_model(tmp_path / "parser.keras")
    assert loaded.parse(["a xcxxx b", "a xdxxx b"]) == trees("xcxxx", "xdxxx")


def test_f1_leaves_out_words_and_whole_sentences(parser):
    # It finds "the cat", "sees dog" and all but the stop. Of these, two are given, and one other.
    given = ks.Tree.from_brackets("(S (X (A the cat) (B (C sees))) (Y dog .))")
    assert parser.bracket_f1([given]) == pytest.approx(2 * 1 / (3 + 3))
    flat = ks.Tree.from_brackets("(S (A the cat) sees dog .)")
    assert parser.bracket_f1([flat]) == pytest.approx(2 * 1 / (3 + 1))


def test_any_text_gets_a_binary_tree_over_all_its_tokens(parser):
    sentence = "the cat sees the big dog . "
    texts = ["dog", "zz " * 21, sentence * 3, sentence]
    trees = parser.parse(texts, batch_size=3)
    for text, tree in zip(texts, trees, strict=True):
        assert tree == ks.Tree(tree.tokens, tree.children)
        assert list(tree.words) == text.split()
        assert {len(row) for row in tree.children} <= {0, 2}
    # A long text is parsed a sentence at a time.
    assert {(a + 14, b + 14) for a, b in spans_of(trees[3])} < spans_of(trees[2])


def test_bad_input_is_named(parser, model):
    with pytest.raises(ValueError, match=r"`texts\[1\]` holds no words"):
        model.classify_texts(["a", " \u200b"])
    with pytest.raises(ValueError, match=r"tree 0: .*dependency tree"):
        parser.make_dataset([ks.Tree.from_parents([1, -1], ["a", "b"])])
    with pytest.raises(ValueError, match="use `classify_texts`"):
        model.probabilities(["the cat sees dog"])
    with pytest.raises(ValueError, match="needs a parser"):
        ks.TreeClassifier(WORDS, 2, ks.SLSTMCell(2), 2).explain("cat")


def test_an_explanation_holds_each_nodes_class_and_probability(parser, model):
    texts = ["The Cat sees dog.", "plot"]
    parses = parser.parse([text.lower() for text in texts])
    logits = model.predict(ks.tree_dataset(parses, labels=None), verbose=0)
    assert_close(model.probabilities(parses), ops.softmax(logits["root"]))
    assert model.classify_texts(texts).tolist() == logits["root"].argmax(1).tolist()
    tree, shares = model.explain(texts[0]), as_numpy(ops.softmax(logits["nodes"][0]))
    assert tree.words == ("The", "Cat", "sees", "dog", ".")
    assert list(tree.labels) == shares.argmax(1).tolist()
    assert_close(np.array([label.confidence for label in tree.labels]), shares.max(1))
    assert tree.labels[0].name == model.class_names[tree.labels[0]]
    assert model.explain(texts)[0] == tree


def test_the_parser_stays_frozen_and_is_saved(parser, model, tmp_path):
    model = model.with_parser(parser)
    model.trainable = True
    model.compile(keras.optimizers.AdamW(0.1, weight_decay=0.5))
    model.fit(ks.tree_dataset(TREES[:4], targets=[0, 1, 2, 0]), shuffle=False, verbose=0)
    assert_close(model.parser.get_weights(), parser.get_weights(), 0)
    assert parser.trainable
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert_close(loaded.get_weights(), model.get_weights(), 0)
    assert loaded.explain("The cat sees dog.") == model.explain("The cat sees dog.")
    assert len(loaded.trainable_weights) == len(model.trainable_weights)
