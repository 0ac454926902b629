import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_slstm as ks
from tests.helpers import assert_close, randomize

TEXTS = ["(2 (1 a) (2 (2 fine) (1 film)))", "(0 (1 a) (0 (0 dull) (1 film)))", "(1 film)"]
TREES = [ks.Tree.from_brackets(text) for text in TEXTS]
WORDS = ["a", "fine", "dull", "film"]


def classifier(cell=None, words=WORDS, **options):
    options = {"embedding_dim": 8, "dropout": 0.0, "word_dropout": 0.0, **options}
    model = ks.TreeClassifier(words, 3, cell or ks.SLSTMCell(8, inner_inputs=False), **options)
    model.compile(ks.LazyAdam(0.05))
    return model


@pytest.mark.parametrize(
    ("labels", "expected", "on_nodes"),
    [
        ({"labels": "both"}, [2, 0, 1], True),
        ({"labels": "nodes"}, [2, 0, 1], True),
        ({"labels": "root"}, [2, 0, 1], False),
        ({"targets": [1, 2, 0]}, [1, 2, 0], False),
    ],
)
@pytest.mark.cases(1)
def test_it_learns_from_any_kind_of_labels(labels, expected, on_nodes):
    keras.utils.set_random_seed(0)
    model, dataset = classifier(), ks.tree_dataset(TREES, **labels)
    logs = model.fit(dataset.repeat(40), shuffle=False, verbose=0).history
    assert ("nodes_accuracy" in logs) == on_nodes
    assert model.classify([TREES[0], *TEXTS[1:]]).tolist() == expected
    scores = model.evaluate(dataset, return_dict=True, verbose=0)
    assert scores["root_accuracy"] == scores.get("nodes_accuracy", 1) == 1


def test_respelling_ignores_case_and_is_kept_in_the_config():
    shouted = [TEXTS[0].upper(), "(1 Film)"]
    model = randomize(classifier(respell=True))
    copy = ks.TreeClassifier.from_config(model.get_config())
    plain = classifier()
    for other in (copy, plain):
        other.set_weights(model.get_weights())
    assert_close(copy.probabilities(shouted), plain.probabilities(TEXTS[::2]))
    assert not np.allclose(plain.probabilities(shouted), plain.probabilities(TEXTS[::2]))


def test_classify_agrees_with_predict_in_any_batches_and_follows_training():
    trees = ks.listops_trees(7, seed=0)
    model = ks.TreeClassifier(ks.LISTOPS_VOCABULARY, 10, ks.SLSTMCell(8), 8)
    for seed, batch_size in enumerate([1, 3, 7, 8]):
        logits = randomize(model, seed).predict(ks.tree_dataset(trees), verbose=0)["root"]
        assert model.classify(trees, batch_size).tolist() == logits.argmax(axis=1).tolist()
    with pytest.raises(ValueError, match="`batch_size`"):
        model.classify(trees, 0)


@pytest.mark.long
def test_it_reloads_with_its_vocabulary_goes_on_training_and_exports(tmp_path):
    words = [*WORDS, "", "[UNK]", "a", "日本\u00a0語", "two\nlines"]
    options = {"num_layers": 2, "bidirectional": True, "class_names": ["no", "so-so", "yes"]}
    model = classifier(ks.NaryTreeLSTMCell(4, inner_inputs=False), words, **options)
    trees = [*TREES, ks.Tree(["two\nlines"], [[]], [0]), ks.Tree(["日本\u00a0語"], [[]], [2])]
    dataset, inputs = ks.tree_dataset(trees, labels="both"), ks.tree_tensors(trees)
    model.fit(dataset, shuffle=False, verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert (loaded.vocabulary, loaded.class_names) == (model.vocabulary, ("no", "so-so", "yes"))
    for each in (model, loaded):
        each.fit(dataset, shuffle=False, verbose=0)
    assert_close(loaded(inputs)["nodes"].values, model(inputs)["nodes"].values)

    model.export(tmp_path / "export", verbose=False)
    padded = {"tokens": inputs["tokens"].to_tensor(), "children": inputs["children"].to_tensor(-1)}
    exported = tf.saved_model.load(tmp_path / "export")
    assert_close(exported.serve(padded)["root"], model(inputs)["root"])


@pytest.mark.thorough
def test_word_dropout_trains_the_vector_of_unknown_words():
    def root_of_unknown(model):
        return model(ks.tree_tensors([ks.Tree(["unheard-of"], [[]])]))["root"]

    for rate in (0.0, 0.5):
        model = classifier(word_dropout=rate)
        for layer in model.layers:
            layer.trainable = layer.name == "embedding"
        before = root_of_unknown(model)
        model.fit(ks.tree_dataset(TREES).repeat(5), shuffle=False, verbose=0)
        assert np.array_equal(root_of_unknown(model), before) == (rate == 0)


def test_a_word_that_the_cell_would_not_read_is_refused():
    dependencies = ks.Tree.from_parents([1, -1], ["fine", "film"])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"tree 1, node 1 .*film.* not read"):
        classifier().classify([TREES[0], dependencies])
    assert classifier(ks.ChildSumTreeLSTMCell(4)).classify([dependencies]).shape == (1,)


def test_the_cell_is_only_a_template():
    cell = ks.RecursiveCell(4)
    model = classifier(cell, num_layers=2)
    assert not cell.built
    first, second = (model.get_layer(f"tree_{n}").cell.recurrent_kernel for n in range(2))
    assert not np.allclose(first, second)


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="list of tokens"):
        ks.TreeClassifier("words.txt", 3)
    with pytest.raises(TypeError, match="must be a TreeCell"):
        ks.TreeClassifier(WORDS, 3, ks.BasicLSTMCell(4))
    with pytest.raises(ValueError, match="Expected a list of 3 distinct `class_names`"):
        ks.TreeClassifier(WORDS, 3, class_names=["no", "yes"])
    with pytest.raises(TypeError, match=r"pass `\[tree\]`"):
        classifier().classify(TEXTS[0])
