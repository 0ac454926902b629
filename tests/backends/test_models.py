"""The built-in models, and a user's own on ids, as programs that run on any back end."""

import keras
import numpy as np
import pytest

import keras_slstm as ks
from tests.helpers import BACKEND, Refused, as_numpy, assert_close, randomize, weights_of
from tests.models.text_models import TEXTS, WORDS, nats_of, small_dataset, small_model
from tests.tree_cells.reference import node_states

BRACKETS = ["(2 (1 a) (0 (2 b) (1 c)))", "(0 é)", "(1 (0 b) (0 zz))"]
TREES = [ks.Tree.from_brackets(text) for text in BRACKETS]
QUIET = {"shuffle": False, "verbose": 0}
START = "[TEXT START]"


def classifier(cell=None, **options):
    return ks.TreeClassifier(WORDS, 3, cell or ks.SLSTMCell(4), 5, 0.0, 0.0, **options)


def reference_logits(model, tree):
    table, *_, kernel, bias = map(as_numpy, model.weights)
    ids = [WORDS.index(t) + 2 if t in WORDS else int(bool(t)) for t in tree.tokens]
    return (
        node_states(model.get_layer("tree_0").cell, table[ids], tree.children)[:, 0] @ kernel + bias
    )


def rows_of(nodes, trees):
    return [as_numpy(nodes[index])[: len(tree)] for index, tree in enumerate(trees)]


@pytest.mark.parametrize("options", [{}, {"vocabulary": WORDS, "padded": True}])
@pytest.mark.cases(1)
def test_a_tree_classifier_follows_the_equations(options):
    model = randomize(classifier())
    expected = [reference_logits(model, tree) for tree in TREES]
    roots = np.array([rows[tree.root] for rows, tree in zip(expected, TREES, strict=True)])
    data, tensors = ks.tree_dataset(TREES, 2, **options), ks.tree_tensors(TREES, **options)
    for outputs in (model.predict(data, verbose=0), model(tensors)):
        assert_close([rows_of(outputs["nodes"], TREES), outputs["root"]], [expected, roots])
    assert model.classify(BRACKETS, 2).tolist() == roots.argmax(1).tolist()


def test_a_list_of_trees_trains_as_their_dataset_does():
    model, names = randomize(classifier(class_names=[*"xyz"])), ["z", "x", "y"]
    model.compile(keras.optimizers.SGD(0.0))
    roots = np.array([reference_logits(model, tree)[tree.root] for tree in TREES])
    loss = model.fit(TREES, names, verbose=0).history["loss"][0]
    assert_close(loss, nats_of(roots, [2, 0, 1]).mean())
    assert_close(model(TREES)["root"], roots)


def test_a_node_with_5000_children_beside_small_trees():
    wide = ks.Tree.from_parents([-1] + [0] * 5000, np.resize(WORDS, 5001).tolist())
    trees, model = [TREES[0], wide, *TREES], randomize(classifier(ks.ChildSumTreeLSTMCell(4)))
    outputs = model.predict_on_batch(ks.tree_tensors(trees))["nodes"]
    assert_close(rows_of(outputs, trees), [reference_logits(model, t) for t in trees], 1e-3)


@pytest.mark.parametrize("labels", ["nodes", "both", "root"])
@pytest.mark.cases(1)
def test_logged_losses_and_class_weights_count_every_node_alike(labels):
    model = randomize(classifier(), scale=1)
    model.compile(keras.optimizers.SGD(0.0))
    ids = [np.array(tree.labels, int) for tree in TREES]
    nats = [nats_of(reference_logits(model, t), y) for t, y in zip(TREES, ids, strict=True)]

    def expected(weights):
        rows = [x * weights[y] for x, y in zip(nats, ids, strict=True)]
        root = np.mean([x[tree.root] for x, tree in zip(rows, TREES, strict=True)])
        return root + (labels != "root") * np.concatenate(rows).mean()

    data = ks.tree_dataset(TREES, 2, labels)
    logs = model.fit(data, validation_data=data, class_weight={0: 3, 1: 0.5}, **QUIET).history
    assert_close(logs["loss"][0], expected(np.array([3, 0.5, 1])))
    assert_close(logs["val_loss"][0], expected(np.ones(3)))
    assert ("nodes_accuracy" in logs) == (labels != "root")


def test_weights_for_each_tree_and_features_for_each_node():
    model = randomize(classifier(feature_dim=2), scale=1)
    model.compile()
    features = [np.ones((len(tree), 2)) * index for index, tree in enumerate(TREES)]
    [(x, y)] = ks.tree_dataset(TREES, features={"features": features})
    outputs, weights = model.predict_on_batch(x), np.array([2.0, 0.0, 1.0], "float32")
    pairs = zip(rows_of(outputs["nodes"], TREES), TREES, weights, strict=True)
    nats = [nats_of(z, np.array(tree.labels, int)) * weight for z, tree, weight in pairs]
    logs = model.test_on_batch(x, y, weights, return_dict=True)
    assert_close(logs["nodes_loss"], np.concatenate(nats).mean())
    assert model.classify(TREES, features=features).tolist() == outputs["root"].argmax(1).tolist()


@pytest.mark.parametrize("optimizer", [keras.optimizers.Adam, ks.LazyAdam])
@pytest.mark.cases(1)
def test_a_bad_label_is_named_and_moves_no_weight(optimizer):
    model = classifier()
    model.compile(optimizer())
    before = model.get_weights()
    with pytest.raises(Refused, match="Label 7 is out of range"):
        model.fit(ks.tree_dataset(TREES, targets=[0, 7, 1]), **QUIET)
    assert_close(model.get_weights(), before, 0)


def own_model(encode):
    tokens = keras.Input((None,), dtype="int32", name="tokens")
    children = keras.Input((None, None), dtype="int32", name="children")
    logits = keras.layers.Dense(3)(encode(tokens, children))
    return keras.Model({"tokens": tokens, "children": children}, logits)


def test_a_users_model_on_ids_learns_and_predicts_over_batches():
    keras.utils.set_random_seed(0)
    embedding, tree = keras.layers.Embedding(len(WORDS) + 2, 8), ks.TreeLSTM(8, return_nodes=True)
    model = own_model(lambda tokens, children: tree(embedding(tokens), children))
    model.compile(ks.LazyAdam(0.1), ks.NodeCrossentropy(), metrics=[ks.NodeAccuracy()])
    trees, options = TREES[:2], {"vocabulary": WORDS, "padded": True}
    model.fit(ks.tree_dataset(trees * 60, 4, shuffle=True, **options), **QUIET)
    chain = ks.Tree.from_parents(range(-1, 19), ["a"] * 20)
    logits = model.predict(ks.tree_dataset([*trees, chain], 2, None, **options), verbose=0)
    found = [rows.argmax(1).tolist() for rows in rows_of(logits, trees)]
    assert found == [list(map(int, tree.labels)) for tree in trees]


def test_a_tree_encoder_on_ids_is_the_classifier_less_its_head(tmp_path):
    vectors = ks.WordVectors(["a", "É"], np.eye(2, dtype="float32"))
    whole = randomize(classifier(vectors=vectors, num_layers=2))
    model = own_model(ks.TreeEncoder.from_config(whole.tree_encoder.get_config()))
    model.set_weights(whole.get_weights())
    model.save(tmp_path / "model.keras")
    inputs = ks.tree_tensors(TREES, WORDS, padded=True)
    found = keras.saving.load_model(tmp_path / "model.keras").predict_on_batch(inputs)
    expected = whole.predict_on_batch(ks.tree_tensors(TREES))["nodes"]
    assert_close(rows_of(found, TREES), rows_of(expected, TREES))
    with pytest.raises(Refused, match="token id 99 is out of range"):
        model({name: np.maximum(x, 99 if name == "tokens" else -1) for name, x in inputs.items()})


def test_a_sequence_classifier_matches_stock_layers_on_each_text_alone():
    model = randomize(
        small_model(ks.SequenceClassifier, cell=ks.BasicLSTMCell(4), bidirectional=True)
    )
    table, *recurrent, kernel, bias = model.get_weights()
    stock = keras.Sequential([keras.Input((None, 5))])
    stock.add(keras.layers.Bidirectional(keras.layers.LSTM(4)))
    stock.set_weights(recurrent)
    rows = zip(TEXTS, model.predict(TEXTS, 2, verbose=0), model.probabilities(TEXTS), strict=True)
    for text, logits, shares in rows:
        ids = [WORDS.index(word) + 2 if word in WORDS else 1 for word in text.split()]
        summary = as_numpy(stock(table[None, ids]))[0] if ids else np.zeros(8)
        assert_close(logits, summary @ kernel + bias)
        assert_close(shares, np.exp(logits) / np.exp(logits).sum())


def test_fit_takes_texts_with_the_names_of_their_classes():
    keras.utils.set_random_seed(0)
    model = small_model(ks.SequenceClassifier, class_names=[-1, 0, 1])
    model.compile(ks.LazyAdam(0.1))
    options = {"sample_weight": [1, 2] * 20, "validation_split": 0.2, "epochs": 8, "verbose": 0}
    logs = model.fit(["a", "b"] * 20, [1, -1] * 20, **options).history
    assert (model.classify(["a", "b"]).tolist(), logs["val_accuracy"][-1]) == ([2, 0], 1)


def whole_pass_nats(model, tokens):
    ids = [model.output_tokens.index(token) for token in tokens]
    return nats_of(model.predict_on_batch([[START, *tokens[:-1]]])[0], ids)


def test_a_language_model_carries_states_past_a_validation():
    tokens = np.random.default_rng(0).choice(WORDS, 23).tolist()
    model = randomize(small_model(ks.LanguageModel, cell=ks.BasicLSTMCell(6)), scale=0.8)
    model.compile(keras.optimizers.SGD(0.0))
    train, dev = (model.make_dataset(" ".join(tokens), 6, rows) for rows in (1, 2))
    logs = model.fit(train.repeat(), validation_data=dev, epochs=4, steps_per_epoch=2, **QUIET)
    nats = whole_pass_nats(model, tokens)
    assert_close(logs.history["nats"], [nats[:12].mean(), nats[12:].mean()] * 2)
    halves = np.concatenate([whole_pass_nats(model, x) for x in (tokens[:11], tokens[11:])])
    assert_close(logs.history["val_nats"], [halves.mean()] * 4)


@pytest.mark.parametrize("kind", [ks.LanguageModel, ks.FeedForwardLanguageModel])
@pytest.mark.cases(1)
def test_generation_takes_the_likeliest_word_and_repeats_with_a_seed(kind):
    model, prompts = randomize(small_model(kind), scale=0.8), ["", "c zz b"]
    for text in model.generate(prompts, 5, temperature=0):
        logits = model.predict_on_batch([[START, *text.split()]])[0, -6:-1, -len(WORDS) :]
        assert text.split()[-5:] == [WORDS[index] for index in logits.argmax(1)]
    first, again, other = (model.generate("a", 30, 9.0, top_k=3, seed=seed) for seed in (1, 1, 2))
    assert first == again != other


def test_a_translator_scores_each_pair_as_if_alone_and_finds_the_best_translation():
    model = randomize(small_model(ks.Seq2Seq, cell=ks.BasicLSTMCell(6)), scale=0.7)
    model.compile()
    every = [[], *([a] for a in WORDS), *([a, b] for a in WORDS for b in WORDS)]
    logits = model.predict_on_batch({"source": [["c", "a"]] * len(every), "target": every})
    labels = [[*map(model.output_tokens.index, row), 3] for row in every]
    nats = [nats_of(as_numpy(logits[i])[: len(y)], y) for i, y in enumerate(labels)]
    best = " ".join(every[np.argmin([row.sum() / len(row) ** 2 for row in nats])])
    assert model.translate(["c a", ""], len(every), 2.0, max_length=2) == [best, ""]
    data = model.make_dataset(["c a"] * len(every), map(" ".join, every), 8)
    assert_close(model.evaluate(data, verbose=0)[0], np.concatenate(nats).mean())


@pytest.mark.parametrize(("options", "length"), [({}, 0.01), ({"global_clipnorm": 0.05}, 0.05)])
def test_a_step_is_no_longer_than_the_clip_norm_or_the_optimizers_own(options, length):
    model = randomize(small_model(ks.FeedForwardLanguageModel, clip_norm=0.01))
    before, optimizer = model.get_weights(), keras.optimizers.SGD(1.0, **options)
    model.compile(optimizer)
    model.fit(small_dataset(model), **QUIET)
    moves = [(a - b).ravel() for a, b in zip(model.get_weights(), before, strict=True)]
    assert np.linalg.norm(np.concatenate(moves)) == pytest.approx(length, rel=0.02)
    assert optimizer.global_clipnorm == options.get("global_clipnorm")


@pytest.mark.parametrize(
    ("lazy", "stock"),
    [(ks.LazyAdagrad, keras.optimizers.Adagrad), (ks.LazyAdam, keras.optimizers.Adam)],
)
def test_a_lazy_optimizer_moves_the_rows_in_use_as_keras_does_and_no_others(lazy, stock):
    outcomes = []
    for kind in (lazy, stock):
        layers = [keras.Input((2,), dtype="int32"), keras.layers.Embedding(5, 3)]
        model = randomize(keras.Sequential([*layers, keras.layers.Dense(1)]))
        model.compile(kind(0.1, weight_decay=0.2), "mse")
        tables = [weights_of(model)["embeddings"]]
        for ids in ([[1, 2]], [[2, 1]], [[1, 3]]):
            model.train_on_batch(np.array(ids), np.ones((1, 2, 1), "float32"))
            tables.append(weights_of(model)["embeddings"])
        outcomes.append(np.array(tables))
    ours, theirs = outcomes
    assert_close([ours[2, 1:3], ours[3, 1]], [theirs[2, 1:3], theirs[3, 1]], 1e-4)
    assert_close([ours[3, 2], ours[3, [0, 4]]], [ours[2, 2], ours[0, [0, 4]]], 0)


@pytest.mark.parametrize("is_penalised", [False, True])
@pytest.mark.cases(1)
def test_a_lazy_optimizer_clips_and_trains_a_built_in_model_as_keras_does(
    is_penalised, monkeypatch
):
    sizes, rule = [], ks.LazyAdagrad.rule
    monkeypatch.setattr(ks.LazyAdagrad, "rule", lambda *x: sizes.append(x[1].shape[0]) or rule(*x))
    words, outcomes = [*WORDS, *map(str, range(200))], []
    for kind in (ks.LazyAdagrad, keras.optimizers.Adagrad):
        model = randomize(ks.TreeClassifier(words, 3, ks.RecursiveCell(2), 2, 0.0, 0.0))
        if is_penalised or kind is not ks.LazyAdagrad:
            # Any penalty makes the gradient dense. Keras would square a repeated row's apart.
            model.weights[0].regularizer = keras.regularizers.L2(0.01 * is_penalised)
        model.compile(kind(0.5, global_clipnorm=0.1))
        model.fit(ks.tree_dataset(TREES), epochs=2, **QUIET)
        outcomes.append(model.get_weights())
    assert_close(*outcomes, 1e-4)
    assert is_penalised or len(words) + 2 not in sizes


def test_label_smoothing_matches_keras():
    logits, labels = np.random.default_rng(0).normal(0, 3, (4, 6)), np.array([1, -1, 5, 0])
    stock = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.2)
    expected = stock(np.eye(6)[labels[labels >= 0]], logits[labels >= 0])
    assert_close(ks.SmoothedCrossentropy(0.2)(labels, logits), expected)


@pytest.mark.skipif(BACKEND == "tensorflow", reason="is about the other back ends")
def test_what_needs_tensorflow_says_so(tmp_path):
    with pytest.raises(RuntimeError, match="needs the TensorFlow back end"):
        ks.export_for_serving(classifier(), tmp_path)
    with pytest.raises(RuntimeError, match="needs the TensorFlow back end"):
        small_model(ks.Seq2Seq).translate_in_graph(["a"])
    model = own_model(ks.TreeEncoder(WORDS, ks.SLSTMCell(2), 2))
    with pytest.raises(TypeError, match=r"need the TensorFlow back end.*padded=True"):
        model.predict(ks.tree_dataset(TREES), verbose=0)
