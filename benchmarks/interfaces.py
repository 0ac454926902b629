"""Times the models and layers through each interface, on whichever back end Keras runs on.

KERAS_BACKEND=jax python -m benchmarks.interfaces --conllu FILE
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple

import keras
import numpy as np

import keras_slstm as ks

SIZES, STEPS, WORDS, UNITS, WRITTEN = (1, 256), 4, 4000, 128, 20
QUIET = {"verbose": 0}


class Case(NamedTuple):
    model: keras.Model
    #: From trees and a batch size, to what `fit` takes.
    dataset: Callable[[list[ks.Tree], int], Any]
    #: The model's own methods, on a batch of trees or of their texts.
    methods: dict[str, Callable[[list[ks.Tree]], Any]]
    #: The default signature's input, for a batch.
    request: Callable[[list[ks.Tree]], dict[str, list[str]]] | None = None
    #: For a model of the user's own, its name and its loss.
    name: str | None = None
    loss: Any = None


def milliseconds(function: Callable, repeats: int = 5) -> float:
    """The median, after a first call that may compile."""
    function()
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - start)
    return 1e3 * statistics.median(seconds)


def texts(trees: list[ks.Tree]) -> list[str]:
    return [" ".join(tree.tokens) for tree in trees]


@cache
def brackets(tree: ks.Tree, node: int | None = None) -> str:
    """Brackets hold words on leaves only, so a head's word is its first child."""
    node = tree.root if node is None else node
    word = tree.tokens[node].replace("(", "-LRB-").replace(")", "-RRB-")
    below = "".join(brackets(tree, child) for child in tree.children[node])
    return f"(0 (0 {word}){below})" if below else f"(0 {word})"


def flat_parses(trees: list[ks.Tree]) -> list[ks.Tree]:
    return [ks.Tree.from_brackets("(0 " + "(0 a) " * len(tree) + ")") for tree in trees]


def cases(words: list[str]) -> Iterator[Case]:
    cell, wide = ks.BasicLSTMCell(UNITS), {"embedding_dim": UNITS}
    tree = ks.TreeClassifier(words, 2, ks.ChildSumTreeLSTMCell(UNITS), **wide)
    yield Case(
        tree,
        ks.tree_dataset,
        {"classify": tree.classify, "explain": tree.explain},
        lambda trees: {"trees": list(map(brackets, trees))},
    )
    flat = ks.SequenceClassifier(words, 2, cell, **wide)
    yield Case(
        flat,
        lambda trees, size: flat.make_dataset(texts(trees), [0] * len(trees), size, shuffle=False),
        {"classify": lambda trees: flat.classify(texts(trees))},
        lambda trees: {"texts": texts(trees)},
    )
    parser = ks.TreeParser(words)
    yield Case(
        parser,
        lambda trees, size: parser.make_dataset(flat_parses(trees), size, shuffle=False),
        {"parse": lambda trees: parser.parse(texts(trees))},
    )
    for writer in ks.LanguageModel(words, cell, **wide), ks.FeedForwardLanguageModel(words, 3):
        yield Case(
            writer,
            lambda trees, size, model=writer: model.make_dataset(" ".join(texts(trees)), 20, size),
            {"generate": lambda trees, model=writer: model.generate(texts(trees), WRITTEN, seed=0)},
            lambda trees: {"prompts": texts(trees)},
        )
    pairs = ks.Seq2Seq(words, words, cell, **wide)
    yield Case(
        pairs,
        lambda trees, size: pairs.make_dataset(texts(trees), texts(trees), size, shuffle=False),
        {"translate": lambda trees: pairs.translate(texts(trees), max_length=WRITTEN)},
        lambda trees: {"texts": texts(trees)},
    )


def layer_cases(words: list[str]) -> Iterator[Case]:
    """Models on padded ids, as users write them for any back end."""
    tokens = keras.Input((None,), dtype="int32", name="tokens")
    children = keras.Input((None, None), dtype="int32", name="children")
    x, cell = keras.layers.Embedding(len(words) + 2, UNITS)(tokens), ks.ChildSumTreeLSTMCell
    nodes = ks.TreeRNN(cell(UNITS), return_nodes=True, direction="both")(x, children)
    encoded = ks.TreeEncoder(words, cell(UNITS), UNITS)(tokens, children)
    padded = {"vocabulary": words, "padded": True}
    for name, rows in {
        "FastRNN": ks.FastRNN(ks.BasicLSTMCell(UNITS))(x),
        "TreeRNN, TreePool": ks.TreePool()(nodes, children),
        "TreeEncoder, TreeRoot": ks.TreeRoot()(encoded, children),
    }.items():
        model = keras.Model({"tokens": tokens, "children": children}, keras.layers.Dense(2)(rows))
        yield Case(
            model,
            partial(ks.tree_dataset, labels="root", **padded),
            {"direct": lambda trees, model=model: model(ks.tree_tensors(trees, **padded))},
            name=name,
            loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        )


def served(case: Case) -> Callable[[list[ks.Tree]], Any]:
    import tensorflow as tf

    with tempfile.TemporaryDirectory() as folder:
        limits = ks.ServingLimits(max_length=WRITTEN)
        loaded = tf.saved_model.load(ks.export_for_serving(case.model, folder, limits))

    def answer(trees: list[ks.Tree]) -> Any:
        request = {name: tf.constant(rows) for name, rows in case.request(trees).items()}
        return loaded.signatures["serving_default"](**request)

    return answer


def times(case: Case, trees: list[ks.Tree]) -> dict[str, list[float]]:
    """For each interface, milliseconds a batch at each size."""
    model, methods = case.model, dict(case.methods)
    model.compile(ks.LazyAdam(1e-5), case.loss)
    if case.request and keras.config.backend() == "tensorflow":
        methods["export"] = served(case)
    found: dict[str, list[float]] = {}
    for size in SIZES:
        # Each batch is the same, and small ones are many, so that a call's own cost is spread.
        batches = case.dataset(trees[:size] * (STEPS if size > 1 else 25 * STEPS), size)
        for name, loop in {
            "fit": partial(model.fit, shuffle=False),
            "evaluate": model.evaluate,
            "predict": model.predict,
        }.items():
            total = milliseconds(partial(loop, batches, **QUIET), 1)
            found.setdefault(name, []).append(total / len(batches))
        for name, method in methods.items():
            found.setdefault(name, []).append(milliseconds(partial(method, trees[:size])))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conllu", required=True, help="256 or more dependency trees")
    parser.add_argument("--only", nargs="+", default=[""], help="models with this in their name")
    options = parser.parse_args()
    trees = [tree.with_labels([0] * len(tree)) for tree in ks.read_trees(options.conllu)]
    words = ks.build_vocabulary(texts(trees), "whitespace")[:WORDS]
    trees = [trees[index] for index in np.random.default_rng(0).permutation(len(trees))]
    # The batch of one is a sentence of usual length.
    trees.insert(0, next(tree for tree in trees if len(tree) == 20))
    print(f"ms for a batch of {' and of '.join(map(str, SIZES))}, on {keras.config.backend()}")
    for case in chain(cases(words), layer_cases(words)):
        if any(part in (name := case.name or type(case.model).__name__) for part in options.only):
            for interface, found in times(case, trees).items():
                print(f"{name:26}{interface:10}", *(f"{ms:8.1f}" for ms in found), flush=True)


if __name__ == "__main__":
    main()
