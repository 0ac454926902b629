"""Equal subtrees are computed once, leaves come from a table, and neither changes a result."""

from functools import partial, wraps

import keras
import numpy as np
import pytest
from keras import ops

import keras_slstm as ks
from keras_slstm._engine import features, sharing
from keras_slstm._engine.forest import read_forest
from keras_slstm._engine.rows import take
from tests.cells.autodiff import results_and_gradients
from tests.helpers import BACKEND, as_numpy, assert_close, randomize
from tests.tree_cells.forests import Batch, random_batch
from tests.tree_cells.reference import node_states

WORDS = ["a", "b"]


def random_forest(arity, seed, inner_words=True):
    """Many small trees over two words, with empty slots and shuffled nodes: ids and children."""
    rng = np.random.default_rng(seed)
    batch = random_batch(arity, rng.integers(1, 12, 40), seed)
    ids = np.zeros(batch.padded()[1].shape[:2], "int32")
    for tree, rows in enumerate(batch.children):
        for node, row in enumerate(rows):
            ids[tree, node] = rng.integers(2, 4) if inner_words or not row else 0
    return ids, batch


def subtrees(ids, batch):
    """A nested tuple for each node."""

    def nested(tree, node):
        below = (None if k < 0 else nested(tree, k) for k in batch.children[tree][node])
        return ids[tree, node], *below

    return [nested(t, node) for t, rows in enumerate(batch.children) for node in range(len(rows))]


@pytest.mark.parametrize("all_collide", [False, True])
@pytest.mark.parametrize(("arity", "seed"), [(1, 0), (2, 1), (2, 2), (None, 3)])
@pytest.mark.cases(4)
def test_twins_are_equal_subtrees_even_when_hashes_collide(arity, seed, all_collide, monkeypatch):
    if all_collide:
        monkeypatch.setattr(sharing, "_BUCKETS_PER_ROW", 0)
        monkeypatch.setattr(sharing, "_ONE_IN", 1000)
    ids, batch = random_forest(arity, seed)
    forest, expected = read_forest(batch.padded()[1]), subtrees(ids, batch)
    keys = take(*forest.nodes.flat(ops.convert_to_tensor(ids)))
    twins = as_numpy(sharing.twins_of(forest, [keys]))[: len(expected)].astype(int)
    assert [expected[twin] for twin in twins] == expected
    assert (twins[twins] == twins).all()
    assert all_collide or len(set(twins)) < 1.15 * len(set(expected))


def node_by_node(encoder, ids, children):
    """The encoder's layers on a vector for each node, where nothing can be shared."""
    x = ops.take(encoder.reader.trained.embeddings, ids, axis=0)
    for tree in encoder.parts[1::2]:
        x = tree(x, children)
    return x


@pytest.mark.parametrize("traced", [True, False] if BACKEND == "tensorflow" else [True])
@pytest.mark.parametrize(
    ("make", "options"),
    [
        (partial(ks.SLSTMCell, inner_inputs=False), {}),
        (ks.ChildSumTreeLSTMCell, {"num_layers": 2}),
        (ks.RecursiveCell, {"num_layers": 2, "bidirectional": True}),
    ],
)
@pytest.mark.cases(2)
def test_sharing_changes_no_output_or_gradient(make, options, traced, monkeypatch):
    cell, searches = make(3), []
    monkeypatch.setattr(features, "twins_of", lambda *x: searches.append(x) or sharing.twins_of(*x))
    encoder = randomize(ks.TreeEncoder(WORDS, cell, 3, 0.0, 0.0, **options))
    ids, batch = random_forest(cell.arity, 4, cell.inner_inputs)
    ids, children = map(ops.convert_to_tensor, (ids, batch.padded()[1]))
    shared = results_and_gradients(encoder, partial(encoder, ids, children), traced=traced)
    apart = partial(node_by_node, encoder, ids, children)
    expected = results_and_gradients(encoder, apart, traced=BACKEND == "jax")
    assert len(searches) == 1
    assert_close(*(keras.tree.map_structure(dense, x) for x in (shared, expected)), 2e-4)


def dense(values):
    if BACKEND != "tensorflow":
        return values
    import tensorflow as tf

    return tf.convert_to_tensor(values)


def test_few_subtrees_with_many_edges_follow_the_equations_after_the_weights_change():
    model = ks.TreeClassifier(WORDS, 2, ks.ChildSumTreeLSTMCell(3), 3)
    rng = np.random.default_rng(0)
    leaves = (" ".join(f"(0 {word})" for word in rng.choice(WORDS, 20)) for _ in range(30))
    trees = [ks.Tree.from_brackets(f"(0 (0 {row}) (0 a))") for row in leaves]
    for seed in range(2):
        table, *_, kernel, bias = map(as_numpy, randomize(model, seed).weights)
        cell, expected = model.get_layer("tree_0").cell, []
        for tree in trees:
            ids = [WORDS.index(token) + 2 if token else 0 for token in tree.tokens]
            expected.append(node_states(cell, table[ids], tree.children)[tree.root, 0])
        logits = model.predict_on_batch(ks.tree_tensors(trees))["root"]
        assert_close(logits, np.array(expected) @ kernel + bias, 1e-4)


@pytest.mark.parametrize(
    "cell", [ks.SLSTMCell(3, inner_inputs=False), ks.ChildSumTreeLSTMCell(3)], ids=["slstm", "sum"]
)
@pytest.mark.cases(1)
def test_a_table_of_leaves_follows_every_change_of_the_weights(cell, monkeypatch):
    model, tables = ks.TreeClassifier(WORDS, 2, cell, 3), []
    leaves = type(model.tree_encoder)._leaves_by_word
    counted = wraps(leaves)(lambda encoder: tables.append(encoder) or leaves(encoder))
    monkeypatch.setattr(type(model.tree_encoder), "_leaves_by_word", counted)
    rng = np.random.default_rng(0)
    rows = rng.choice([*WORDS, "unknown"], (12, 3))
    trees = [ks.Tree.from_brackets("(0 (1 {}) (1 (0 {}) (1 {})))".format(*row)) for row in rows]
    model.compile(keras.optimizers.SGD(1.0))
    cell = model.get_layer("tree_0").cell
    for change in [
        lambda: randomize(model),
        lambda: model.weights[0].assign(-model.weights[0].value),
        lambda: [weight.assign(2 * weight.value) for weight in cell.weights],
        lambda: model.fit(ks.tree_dataset(trees), shuffle=False, verbose=0),
    ]:
        change()
        table, *_, kernel, bias = map(as_numpy, model.weights)
        ids = [[["", "unknown", *WORDS].index(token) for token in x.tokens] for x in trees]
        roots = [node_states(cell, table[own], trees[0].children)[-1, 0] for own in ids]
        assert_close(model.probabilities(trees), ops.softmax(roots @ kernel + bias), 1e-4)
    assert len(tables) == (BACKEND == "jax")


def test_a_keras_optimizer_takes_the_same_step_with_and_without_sharing(monkeypatch):
    trees, outcomes = ks.listops_trees(12, seed=0), []
    for fewest in (0, 10**6):
        monkeypatch.setattr(sharing, "_FEWEST_ROWS", fewest)
        model = ks.TreeClassifier(ks.LISTOPS_VOCABULARY, 10, ks.RecursiveCell(2), 2, 0.0, 0.0)
        randomize(model).compile(keras.optimizers.Adagrad(1.0, 1e-4))
        model.fit(ks.tree_dataset(trees), shuffle=False, verbose=0)
        outcomes.append(model.get_weights())
    assert_close(*outcomes, 1e-4)


class Noisy(ks.RecursiveCell):
    def __init__(self, units, **options):
        super().__init__(units, **options)
        self.noise = keras.layers.GaussianNoise(0.5, seed=0)

    def leaf(self, x):
        return super().leaf(self.noise(x))


@pytest.mark.parametrize(
    ("cell", "options", "is_for_each_tree"),
    [
        (ks.RecursiveCell(8, dropout=0.5), {}, True),
        (ks.RecursiveCell(8, recurrent_dropout=0.5), {}, True),
        (ks.RecursiveCell(8), {"word_dropout": 0.5}, False),
        (ks.RecursiveCell(8), {"dropout": 0.3, "num_layers": 2}, False),
        (Noisy(8), {}, False),
    ],
)
@pytest.mark.cases(2)
def test_equal_subtrees_draw_their_own_noise(cell, options, is_for_each_tree):
    keras.utils.set_random_seed(0)
    options = {"dropout": 0.0, "word_dropout": 0.0, **options}
    encoder = randomize(ks.TreeEncoder(WORDS, cell, 8, **options))
    encoder.parts[-1].layer.rate = 0.0
    # Nodes 2 and 5 of each tree are equal.
    rows = [[], [], [0, 1], [], [], [3, 4], [2, 5]]
    children = Batch([np.zeros((7, 3))] * 40, [rows] * 40).padded()[1]
    ids = np.tile(np.array([2, 3, 0, 2, 3, 0, 0], "int32"), (40, 1))
    outputs = as_numpy(encoder(ids, children, training=True))
    assert len(np.unique(outputs[:, 6].round(4), axis=0)) > 8
    assert np.allclose(outputs[:, 2], outputs[:, 5], atol=1e-5) == is_for_each_tree
