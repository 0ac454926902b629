"""Datasets of ids and padding."""

import keras
import numpy as np
import pytest

import keras_slstm as ks

TREES = [ks.Tree.from_brackets(t) for t in ["(2 (1 a) (0 (2 b) (1 zz)))", "(0 b)"]]
OPTIONS = {"vocabulary": ["b", "a"], "padded": True}


def lists(batch):
    return keras.tree.map_structure(lambda part: np.asarray(part).tolist(), batch)


def test_ids_and_padding():
    features = {"size": [np.arange(1.0, len(tree) + 1) for tree in TREES]}
    [(x, y)] = map(lists, ks.tree_dataset(TREES, labels="both", features=features, **OPTIONS))
    assert x["tokens"] == [[3, 2, 1, 0, 0, 0, 0, 0], [2, 0, 0, 0, 0, 0, 0, 0]]
    assert x["children"] == [[[-1, -1]] * 3 + [[1, 2], [0, 3]] + [[-1, -1]] * 3, [[-1, -1]] * 8]
    assert x["size"] == [[1, 2, 3, 4, 5, 0, 0, 0], [1, 0, 0, 0, 0, 0, 0, 0]]
    assert y == {"root": [2, 0], "nodes": [[1, 2, 1, 0, 2, -1, -1, -1], [0, *[-1] * 7]]}
    del x["size"]
    assert lists(ks.tree_tensors(TREES, **OPTIONS)) == x


def test_pairs_are_padded_too():
    [(x, y)] = ks.tree_dataset({"left": TREES, "right": TREES[::-1]}, targets=[0.5, 1.0], **OPTIONS)
    assert lists(x["left"]["tokens"]) == lists(x["right"]["tokens"])[::-1]
    assert lists(y) == [0.5, 1.0]


def test_shuffled_epochs_differ_hold_each_tree_once_and_have_few_shapes():
    trees = ks.listops_trees(400, seed=0)
    options = {"targets": range(400), "vocabulary": ks.LISTOPS_VOCABULARY, "padded": True}
    data, twin = (ks.tree_dataset(trees, 8, shuffle=True, seed=1, **options) for _ in range(2))
    first, second, again = ([int(i) for _, y in each for i in y] for each in (data, data, twin))
    assert sorted(first) == sorted(second) == list(range(400))
    assert again == first != second
    assert len({tuple(x["children"].shape) for x, _ in data}) <= 6
    assert (len(data), len(data.take(3)), len(data.skip(3)), len(data.repeat(2))) == (
        50,
        3,
        47,
        100,
    )


@pytest.mark.parametrize("words", [["a", "a"], ["", "a"], ["[UNK]", "a"]])
def test_a_vocabulary_whose_ids_would_shift_is_refused(words):
    with pytest.raises(ValueError, match="each word once"):
        ks.tree_dataset(TREES, vocabulary=words)
