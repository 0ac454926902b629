"""KerasHub's encoders and tokenizers."""

import keras
import numpy as np
import pytest

import keras_slstm as ks
from tests.helpers import BACKEND, as_numpy, assert_close, randomize
from tests.snippets import run_page

keras_hub = pytest.importorskip("keras_hub")
pytestmark = pytest.mark.hub
PIECES = [
    "[PAD]",
    "[UNK]",
    "[CLS]",
    "[SEP]",
    "[MASK]",
    "a",
    "film",
    "un",
    "##fun",
    "##ny",
    "(",
    "!",
]
TREES = [
    ks.Tree.from_brackets("(1 (0 -LRB-) (1 (0 a) (1 unfunny)))"),
    ks.Tree.from_parents([-1, 0], ["film", "a"], [0, 1]),
]
RAGGED = BACKEND == "tensorflow"


def tokenizer():
    return keras_hub.models.BertTokenizer(vocabulary=PIECES)


def small_encoder(**options):
    backbone = keras_hub.models.BertBackbone(len(PIECES), 2, 2, 4, 8, max_sequence_length=8)
    return ks.PretrainedEncoder((randomize(backbone), tokenizer()), **options)


def test_a_node_gets_the_mean_of_its_words_pieces():
    encoder, ids = small_encoder(), np.array([[2, 10, 5, 7, 8, 9, 3]])
    inputs = {"token_ids": ids, "padding_mask": 0 * ids + 1, "segment_ids": 0 * ids}
    states = as_numpy(encoder.backbone(inputs)["sequence_output"])[0]
    expected = np.stack([states[1], states[2], states[3:6].mean(0), *np.zeros((2, 4))])
    assert_close(encoder.features(TREES)[0], expected)
    for padded in {True, not RAGGED}:
        x = ks.tree_tensors(TREES, ["a"], padded, pieces=encoder)
        found = encoder(x["pieces"], x["children"], training=True)
        assert_close([found[0][:5], found[1][:2]], encoder.features(TREES, batch_size=1))
    with pytest.raises(ValueError, match="Tree 1 has 9 word pieces"):
        ks.tree_dataset([TREES[0], ks.Tree.from_parents(range(-1, 6), ["a"] * 7)], pieces=encoder)


def test_a_shuffled_batch_holds_sentences_of_like_length():
    options = {"vocabulary": ["a"], "padded": True, "pieces": small_encoder()}
    batches = ks.tree_dataset(TREES * 128, 4, None, shuffle=True, seed=0, **options)
    lengths = [np.count_nonzero(x["pieces"][..., 1], axis=1) for x in batches.take(len(batches))]
    assert sorted(np.concatenate(lengths)) == [4] * 128 + [7] * 128
    # Each of eight pools may have one mixed batch.
    assert sum(len(set(own)) > 1 for own in lengths) <= 8


@pytest.mark.parametrize(("trainable", "layers"), [(False, None), (True, [1, 2])])
def test_it_trains_only_if_asked_and_reloads_with_its_tokenizer(trainable, layers, tmp_path):
    encoder = small_encoder(trainable=trainable, layers=layers, name="encoder")
    shapes = {"pieces": (None, 2), "children": (None, None), "tokens": (None,)}
    x = {name: keras.Input(shape, dtype="int32", ragged=RAGGED) for name, shape in shapes.items()}
    roots = ks.TreeLSTM(3)(encoder(x["pieces"], x["children"]), x["children"])
    model, before = keras.Model(x, keras.layers.Dense(2)(roots)), encoder.features(TREES)[0]
    model.compile("adam", ks.NodeCrossentropy())
    data = ks.tree_dataset(TREES, 2, "root", vocabulary=["a"], padded=not RAGGED, pieces=encoder)
    model.fit(data, shuffle=False, verbose=0)
    assert np.array_equal(encoder.features(TREES)[0], before) != trainable
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert_close(loaded.predict(data, verbose=0), model.predict(data, verbose=0))
    assert_close(loaded.get_layer("encoder").features(TREES), encoder.features(TREES))
    assert len(loaded.trainable_weights) == len(model.trainable_weights)


@pytest.mark.skipif(not RAGGED, reason="exports need TensorFlow")
def test_a_served_tree_has_all_its_pieces_read(tmp_path):
    from tests.serving.server import Server

    encoder, shapes = small_encoder(), {"pieces": (None, 2), "children": (None, None)}
    x = {name: keras.Input(shape, dtype="int32") for name, shape in shapes.items()}
    model = keras.Model(x, ks.TreeLSTM(3)(encoder(x["pieces"], x["children"]), x["children"]))
    given = ks.tree_tensors(TREES, ["a"], True, pieces=encoder)
    server = Server(ks.export_for_serving(model, tmp_path))
    request = server.parse(ks.request_body(TREES, tokens=False, pieces=encoder))
    (answer,) = server.run([request]).answers
    assert_close(answer["outputs"], model({name: given[name] for name in shapes}))


def test_a_tokenizer_cuts_sub_words_for_the_text_models(tmp_path):
    texts = ["a unfunny film!", "unfun"]
    pieces = ks.build_vocabulary(texts, tokenizer())
    assert set(pieces) == {"a", "un", "##fun", "##ny", "film", "!"}
    model = ks.SequenceClassifier(pieces, 2, ks.ElmanCell(3), 3, split=tokenizer())
    model.compile("adam")
    model.fit(model.make_dataset(texts, [0, 1]), shuffle=False, verbose=0)
    expected = model.probabilities(texts)
    assert_close(keras.ops.softmax(model.predict(texts, verbose=0)), expected)
    model.save(tmp_path / "model.keras")
    assert_close(keras.saving.load_model(tmp_path / "model.keras").probabilities(texts), expected)
    writer = ks.Seq2Seq(pieces, pieces, ks.BasicLSTMCell(16), embedding_dim=16, split=tokenizer())
    writer.compile(ks.LazyAdam(0.02))
    writer.fit(writer.make_dataset(texts, texts[::-1]).repeat(100), shuffle=False, verbose=0)
    assert writer.translate(texts) == ["unfun", "a unfunny film !"]
    if RAGGED:
        import tensorflow as tf

        loaded = tf.saved_model.load(ks.export_for_serving(writer, tmp_path / "served"))
        found = loaded.signatures["serving_default"](texts=tf.constant(texts))["translations"]
        assert found.numpy().tolist() == [b"unfun", b"a unfunny film !"]


def test_minilm_by_its_name():
    encoder = ks.PretrainedEncoder("hf://sentence-transformers/all-MiniLM-L6-v2")
    sentences = ["A man plays the guitar", "Someone is making music", "Stocks fell sharply today"]
    trees = [ks.Tree.from_parents([-1, *[0] * text.count(" ")], text.split()) for text in sentences]
    means = np.stack(
        [rows.mean(0) / np.linalg.norm(rows.mean(0)) for rows in encoder.features(trees)]
    )
    assert means[0] @ means[1] > means[0] @ means[2] + 0.2
    assert encoder.pieces_of_words(["Guitar"]) == {"Guitar": [2858]}


def test_the_recipes_run_with_the_one_that_needs_a_download():
    assert run_page("docs/tasks.md", "python|py")["encoder"].trainable
