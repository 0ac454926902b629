import gzip
import sys

import keras
import numpy as np
import pytest

import keras_slstm as ks
from tests.helpers import assert_close

GLOVE = "the 0.5 -1 2e-1\n( 1 2 3\n. . . 4 5 6\nand/or 7 8 9\n8\u00a01/2 0 0 1\n"
WORDS = ("the", "(", ". . .", "and/or", "8\u00a01/2")
VECTORS = np.array([[0.5, -1, 0.2], [1, 2, 3], [4, 5, 6], [7, 8, 9], [0, 0, 1]])
FORMS = {
    "glove": GLOVE,
    "word2vec": "5 3\n" + GLOVE.replace("\n", " \n"),
    "windows": "\ufeff" + GLOVE.replace("\n", "\r\n\r\n").rstrip(),
    "tabs": GLOVE.replace(" ", "\t"),
}


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_files_as_they_are_written(text, tmp_path):
    (tmp_path / "v.txt").write_bytes(text.encode())
    (tmp_path / "v.txt.gz").write_bytes(gzip.compress(text.encode()))
    for name in ("v.txt", "v.txt.gz"):
        words, vectors = ks.read_word_vectors(tmp_path / name)
        assert words == WORDS
        assert_close(vectors, VECTORS)
    assert ks.read_word_vectors(tmp_path / "v.txt", limit=2).words == WORDS[:2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a 1 2\nb 1\n", "line 2: expected a word and 2 finite numbers"),
        (b"a 0.1 0.2\nb 0.1 0.2 0.3\n", "line 2: expected a word and 2"),
        (b"a 1 nan\n", "line 1: expected"),
        (b"a,1,2\n", "line 1: expected a word and some finite numbers"),
        (b"3 2\na 1 2\n", "promises 3 words, but there are 1"),
        (b"1 2\n\xe9 1 2\n", "line 2: .* not UTF-8"),
        (b"\n", "holds no word vectors"),
    ],
)
def test_bad_files_are_named(content, message, tmp_path):
    (tmp_path / "v.txt").write_bytes(content)
    with pytest.raises(ValueError, match=f"v.txt.*{message}"):
        ks.read_word_vectors(tmp_path / "v.txt")


def test_a_classifier_keeps_the_vectors_of_words_that_it_never_trained_on(tmp_path):
    vectors = ks.WordVectors(WORDS, VECTORS)
    model = ks.TreeClassifier(["the"], 2, ks.SLSTMCell(3), embedding_dim=2, vectors=vectors)
    model.compile(ks.LazyAdam(0.1, weight_decay=0.1))
    trees = [ks.Tree.from_brackets("(1 (0 the) (1 -LRB-))")]
    model.fit(ks.tree_dataset(trees), shuffle=False, verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")

    tokens = keras.ops.array([["The", "-LRB-", "and\\/or", "and/or", "missing", ""]], "string")
    expected = np.vstack([VECTORS[[0, 1, 3, 3]], np.zeros((2, 3))])
    for each in (model, loaded):
        assert_close(each.get_layer("embedding")(tokens)[0, :, 2:], expected)


def test_features_reach_the_classifier_and_survive_saving(tmp_path):
    keras.utils.set_random_seed(0)
    trees = [ks.Tree.from_brackets(f"({label} (0 a) (0 a))") for label in (0, 1)]
    features = [np.full((3, 2), value, "float32") for value in (-1, 1)]
    model = ks.TreeClassifier(
        ["a"], 2, ks.SLSTMCell(4), 2, dropout=0, feature_dim=2, subword_buckets=7
    )
    model.compile(ks.LazyAdam(0.1))
    model.fit(
        ks.tree_dataset(trees, features={"features": features}).repeat(30), shuffle=False, verbose=0
    )
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.classify(trees, features=features[::-1]).tolist() == [1, 0]


def test_subwords_tell_unknown_words_apart_whatever_their_case():
    model = ks.TreeClassifier(["a"], 2, ks.SLSTMCell(4), 8, subword_buckets=999)
    trees = [ks.Tree([word], [[]]) for word in ("splendid", "SPLENDID", "dreary")]
    first, same, other = model(ks.tree_tensors(trees))["root"]
    assert_close(first, same, 0)
    assert not np.allclose(first, other)


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "keras_hub", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[pretrained\]"'):
        ks.RobertaVectors()


@pytest.mark.slow
@pytest.mark.hub
@pytest.mark.long
def test_roberta_vectors_follow_the_words():
    keras_hub = pytest.importorskip("keras_hub", reason="needs the `pretrained` extra")
    encoder, preset = ks.RobertaVectors(), "hf://FacebookAI/roberta-base"
    backbone = keras_hub.models.RobertaBackbone.from_preset(preset)
    # RoBERTa's ids for "<s>", " hello", " (", "</s>".
    ids = np.array([[0, 20760, 36, 2]])
    static = dict(zip(*encoder.static(["-LRB-", "unflinchingly"]), strict=True))
    assert_close(np.array([static["hello"], static["("]]), backbone.token_embedding(ids)[0, 1:3])
    assert "unflinchingly" in static

    tree = ks.Tree.from_brackets("(1 (1 hello) (1 -LRB-))")
    longer = ks.Tree.from_brackets("(1 an unflinchingly long sentence)")
    _, features = encoder.contextual([longer, tree], layers=[12])
    expected = backbone({"token_ids": ids, "padding_mask": np.ones_like(ids)})[0, 1:3]
    assert_close(features, np.vstack([expected, np.zeros(768)]), 1e-4)
