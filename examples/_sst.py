"""Training one tree model on the Stanford Sentiment Treebank, for the two scripts that do."""

import hashlib
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import keras
import numpy as np

import keras_slstm as ks

Splits = dict[str, list[ks.Tree]]
CELLS = {"slstm": ks.SLSTMCell, "rvnn": ks.RecursiveCell, "rntn": ks.RNTNCell}
# Typed brackets find these only in capitals.
PENN_BRACKETS = ("-LRB-", "-RRB-")
# Of all steps, about this many of the last make up the average of the weights.
AVERAGED_SHARE = 0.27
#: For each kind of vectors from RoBERTa, the model and the layers that are averaged.
ROBERTA = {
    "static": ("roberta-base", ()),
    "contextual": ("roberta-base", range(7, 12)),
    "large": ("roberta-large", range(13, 24)),
}


@dataclass(frozen=True)
class Recipe:
    cell: str = "slstm"
    units: int = 100
    embedding_dim: int = 100
    subword_buckets: int = 0
    lower_case: bool = False
    input_dropout: float = 0.3
    weight_dropout: float = 0.0
    output_dropout: float = 0.3
    word_dropout: float = 0.05
    root_weight: float = 0.0
    #: Adagrad, or else Adam.
    adagrad: bool = True
    learning_rate: float = 0.05
    #: Whether the rate stays and the weights are averaged. Else it falls linearly to zero.
    averaged: bool = False
    weight_decay: float | None = None
    train_vectors: bool = False
    batch_size: int = 32
    epochs: int = 5


#: For each kind of pretrained vectors, the settings that did best on dev.
BEST = {
    None: Recipe(
        units=150,
        subword_buckets=50_000,
        input_dropout=0.4,
        weight_dropout=0.3,
        word_dropout=0.3,
        averaged=True,
        epochs=7,
    ),
    "static": Recipe(word_dropout=0.5, input_dropout=0.4, learning_rate=0.04, epochs=6),
    "file": Recipe(
        units=150,
        embedding_dim=32,
        input_dropout=0.4,
        output_dropout=0.2,
        word_dropout=0.5,
        root_weight=0.03,
        adagrad=False,
        learning_rate=0.002,
        averaged=True,
        weight_decay=0.2,
        train_vectors=True,
        epochs=6,
    ),
    "contextual": Recipe(
        embedding_dim=64,
        word_dropout=0.2,
        input_dropout=0.4,
        output_dropout=0.1,
        root_weight=0.03,
        adagrad=False,
        learning_rate=0.002,
        epochs=6,
    ),
}
BEST["large"] = BEST["contextual"]


@dataclass
class Pretrained:
    """What a model reads beside its own vectors. No label goes into either part."""

    vectors: ks.WordVectors | None = None
    #: For each split, an array for each tree.
    features: dict[str, list[np.ndarray]] | None = None


def is_contextual(kind: str | None) -> bool:
    return kind in ROBERTA and bool(ROBERTA[kind][1])


def load_pretrained(splits: Splits, kind: str | None, member: str | None = None) -> Pretrained:
    """`kind` is `None`, a key of `ROBERTA`, or the path of a file of vectors."""
    if kind in ROBERTA:
        return roberta(splits, *ROBERTA[kind])
    return Pretrained(kind and ks.read_word_vectors(kind, member=member))


def roberta(splits: Splits, model: str, layers: Sequence[int]) -> Pretrained:
    """RoBERTa's vectors for these trees. They take minutes, so they are kept in Keras's cache."""
    trees = [tree for split in splits.values() for tree in split]
    digest = hashlib.sha256(repr([(t.tokens, t.children) for t in trees]).encode()).hexdigest()
    folder = Path(
        os.environ.get("KERAS_HOME", Path.home() / ".keras"), "datasets", f"{model}-{digest[:16]}"
    )

    encoder = cache(lambda: ks.RobertaVectors(f"hf://FacebookAI/{model}"))

    def cached(name: str, compute: Callable) -> dict[str, np.ndarray]:
        if not (folder / name).exists():
            print(f"Computing {folder / name}")
            folder.mkdir(parents=True, exist_ok=True)
            np.savez(folder / "partial.npz", **compute(encoder()))
            (folder / "partial.npz").replace(folder / name)
        return np.load(folder / name)

    words = [word for tree in trees for word in tree.words]
    table = cached("static.npz", lambda encoder: encoder.static(words)._asdict())
    vectors = ks.WordVectors(tuple(table["words"].tolist()), table["vectors"])
    if not layers:
        return Pretrained(vectors)
    rows = cached(
        f"layers-{'-'.join(map(str, layers))}.npz",
        lambda encoder: {
            name: np.concatenate(encoder.contextual(splits[name], layers)) for name in splits
        },
    )
    ends = {
        name: np.cumsum([len(tree) for tree in split[:-1]], dtype=int)
        for name, split in splits.items()
    }
    return Pretrained(vectors, {name: np.split(rows[name], ends[name]) for name in splits})


def dataset(
    splits: Splits, name: str, pretrained: Pretrained, batch_size: int = 256, **options: Any
) -> Any:
    features = pretrained.features and {"features": pretrained.features[name]}
    return ks.tree_dataset(splits[name], batch_size, "both", features=features, **options)


def make_optimizer(recipe: Recipe, steps: int) -> keras.Optimizer:
    rate, options = recipe.learning_rate, {"weight_decay": recipe.weight_decay}
    if recipe.averaged:
        options |= {"use_ema": True, "ema_momentum": 1 - 1 / max(AVERAGED_SHARE * steps, 1)}
    else:
        rate = keras.optimizers.schedules.PolynomialDecay(rate, steps, end_learning_rate=0.0)
    if recipe.adagrad:
        return ks.LazyAdagrad(rate, 1e-6, **options)
    return ks.LazyAdam(rate, **options)


def train(
    recipe: Recipe, splits: Splits, pretrained: Pretrained, seed: int, verbose: int
) -> tuple[ks.TreeClassifier, dict[str, list[float]]]:
    """Returns the model as it was at its best epoch on dev roots, and each epoch's logs."""
    keras.utils.set_random_seed(seed)
    words = {word for tree in splits["train"] for word in tree.words}
    if recipe.lower_case:
        words = {word if word in PENN_BRACKETS else word.lower() for word in words}
    rates = {"dropout": recipe.input_dropout, "weight_dropout": recipe.weight_dropout}
    model = ks.TreeClassifier(
        words,
        num_classes=5,
        cell=CELLS[recipe.cell](recipe.units, inner_inputs=False, **rates),
        embedding_dim=recipe.embedding_dim,
        dropout=recipe.output_dropout,
        word_dropout=recipe.word_dropout,
        class_names=ks.SST_CLASS_NAMES,
        vectors=pretrained.vectors,
        train_vectors=recipe.train_vectors,
        feature_dim=pretrained.features["train"][0].shape[1] if pretrained.features else 0,
        subword_buckets=recipe.subword_buckets,
        respell=recipe.lower_case,
    )
    # The training file is sorted by sentiment, so it must be shuffled.
    batches = dataset(splits, "train", pretrained, recipe.batch_size, shuffle=True, seed=seed)
    optimizer = make_optimizer(recipe, steps=recipe.epochs * len(batches))
    model.compile(optimizer, loss_weights={"nodes": 1.0, "root": recipe.root_weight})

    start, seconds = time.perf_counter(), []
    clock = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: seconds.append(time.perf_counter() - start)
    )
    best = keras.callbacks.EarlyStopping(
        "val_root_accuracy", mode="max", patience=recipe.epochs, restore_best_weights=True
    )
    average = [keras.callbacks.SwapEMAWeights(swap_on_epoch=True)] * recipe.averaged
    history = model.fit(
        batches,
        validation_data=dataset(splits, "dev", pretrained),
        epochs=recipe.epochs,
        callbacks=[*average, clock, best],
        shuffle=False,
        verbose=verbose,
    ).history
    return model, {**history, "seconds": seconds}


def train_parser(trees: list[ks.Tree], vectors: ks.WordVectors | None, seed: int) -> ks.TreeParser:
    keras.utils.set_random_seed(seed)
    parser = ks.TreeParser({word for tree in trees for word in tree.words}, vectors=vectors)
    epochs = 5 if vectors else 18
    batches = parser.make_dataset(trees, seed=seed)
    rate = keras.optimizers.schedules.PolynomialDecay(0.007, epochs * len(batches), 0.0)
    parser.compile(ks.LazyAdam(rate, beta_2=0.99, weight_decay=0.15))
    parser.fit(batches, epochs=epochs, shuffle=False, verbose=2)
    return parser
