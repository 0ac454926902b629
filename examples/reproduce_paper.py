"""Reruns both tables of the S-LSTM paper (Zhu, Sobhani and Guo 2015), and our best recipes.

Each result is saved as it ends, so the same command goes on after an interruption.
"""

import argparse
import json
import time
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path

import _bag_of_words
import _sst
import keras
import numpy as np
from _files import fingerprint, write_json
from _flags import plain_errors
from _sst import Recipe
from matplotlib.figure import Figure

import keras_slstm as ks

PLAIN = Recipe(lower_case=True, weight_dropout=0.3, word_dropout=0.2, averaged=True, epochs=6)
AS_PUBLISHED = Recipe(learning_rate=0.1, batch_size=10)
# With few labels, dev accuracy peaks by the third epoch.
BRIEF = Recipe(learning_rate=0.03, epochs=3)
RVNN = Recipe("rvnn", 50, embedding_dim=50, input_dropout=0.1, output_dropout=0.1)
RNTN = Recipe("rntn", 25, input_dropout=0.2, output_dropout=0.1)
TALLEST = 13


@dataclass(frozen=True)
class Row:
    name: str
    #: The published accuracy on roots and on phrases, or the figure to beat.
    published: tuple[float, float | None]
    #: A recipe, or the name of a bag-of-words model.
    model: Recipe | str
    seeds: int = 3
    labels: str | None = None
    chain: str | None = None
    pretrained: str | None = None


def with_few_labels(
    name: str, published: tuple[float, float], recipe: Recipe, chain: str | None = None
) -> list[Row]:
    # The few roots would be lost among the leaves without a weight of their own.
    recipe = replace(recipe, root_weight=1.0)
    return [
        Row(f"{name}, {labels} labels", (figure, None), recipe, labels=labels, chain=chain)
        for labels, figure in zip(("root", "root+leaves"), published, strict=True)
    ]


ROWS = [
    Row("Naive Bayes", (41.0, 67.2), "bayes", seeds=1),
    Row("SVM", (40.7, 64.3), "svm", seeds=1),
    Row("RvNN", (43.2, 79.0), RVNN),
    Row("RNTN", (45.7, 80.7), RNTN),
    Row("S-LSTM", (48.0, 81.9), PLAIN, seeds=5),
    Row("S-LSTM, the paper's batches and rate", (48.0, 81.9), AS_PUBLISHED, seeds=5),
    *with_few_labels("RNTN", (29.1, 34.9), RNTN),
    *with_few_labels("S-LSTM", (43.5, 44.1), BRIEF),
    *with_few_labels("Left chain", (40.2, 43.1), BRIEF, "left"),
    *with_few_labels("Right chain", (40.3, 44.2), BRIEF, "right"),
    Row("Best, no pretraining", (48.0, 81.9), _sst.BEST[None], seeds=5),
    Row("Best, static vectors", (51.9, None), _sst.BEST["static"], 5, pretrained="static"),
    Row(
        "Best, contextual vectors",
        (None, None),
        _sst.BEST["contextual"],
        5,
        pretrained="contextual",
    ),
    Row("Best, a large encoder", (None, None), _sst.BEST["large"], 5, pretrained="large"),
]


def heights(tree: ks.Tree) -> list[int]:
    result: list[int] = []
    for children in tree.children:  # In post-order, children come first.
        result.append(1 + max((result[child] for child in children), default=-1))
    return result


def run(row: Row, seed: int, splits: _sst.Splits, pretrained: _sst.Pretrained) -> dict:
    """Trains once, and scores the test set once."""
    start, history = time.perf_counter(), {}
    if row.chain:
        as_chain = getattr(ks.Tree, f"{row.chain}_branching")
        splits = {name: list(map(as_chain, trees)) for name, trees in splits.items()}
    if row.labels:
        splits = {**splits, "train": [tree.keep_labels(row.labels) for tree in splits["train"]]}
    if isinstance(row.model, str):
        predicted = _bag_of_words.predict_test(row.model, splits)
    else:
        model, history = _sst.train(row.model, splits, pretrained, seed, verbose=0)
        logits = model.predict(_sst.dataset(splits, "test", pretrained), verbose=0)["nodes"]
        rows = logits if isinstance(logits, np.ndarray) else logits.numpy()
        pairs = zip(rows, splits["test"], strict=True)
        predicted = np.concatenate([x[: len(tree)].argmax(axis=1) for x, tree in pairs])
        keras.backend.clear_session()

    test = splits["test"]
    right = predicted == [-1 if label is None else int(label) for t in test for label in t.labels]
    roots = np.cumsum([0, *map(len, test[:-1])]) + [tree.root for tree in test]
    result = {"roots": 100 * right[roots].mean(), "seconds": time.perf_counter() - start}
    if not row.labels:
        levels = np.minimum([height for tree in test for height in heights(tree)], TALLEST)
        result["phrases"] = 100 * right.mean()
        result["by_height"] = (100 * np.bincount(levels, right) / np.bincount(levels)).tolist()
    return {**result, "dev": history.get("val_root_accuracy"), "clock": history.get("seconds")}


def table_line(row: Row, results: list[dict]) -> str:
    def ours(key: str) -> str:
        values = [result[key] for result in results if key in result]
        spread = f" ± {np.std(values, ddof=1):.1f}" if len(values) > 1 else ""
        return f"{np.mean(values):.1f}{spread}" if values else ""

    roots, phrases = (str(figure or "") for figure in row.published)
    seeds = " ".join(f"{result['roots']:.1f}" for result in results)
    seconds = f"{np.mean([result['seconds'] for result in results]):.0f}"
    cells = [row.name, ours("roots"), roots, ours("phrases"), phrases, seeds, seconds]
    return f"| {' | '.join(cells)} |"


def plot(results: dict[str, list[dict]], path: Path) -> None:
    def mean(name: str, key: str) -> np.ndarray:
        return np.mean([result[key] for result in results[name]], axis=0)

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    for name, colour in {"S-LSTM": "C0", "RNTN": "C1"}.items():
        left.plot(mean(name, "clock"), 100 * mean(name, "dev"), "o-", color=colour, label=name)
    for name, colour in {"S-LSTM": "C0", "RvNN": "C2"}.items():
        right.plot(mean(name, "by_height"), "o-", color=colour, label=name)
    left.set(xlabel="training time, s", ylabel="dev accuracy on roots, %")
    right.set(
        xlabel=f"height of the node ({TALLEST} stands for all above)", ylabel="test accuracy, %"
    )
    for axes in (left, right):
        axes.legend(frameon=False)
        axes.grid(alpha=0.3)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a folder with SST's three files; else it is downloaded")
    parser.add_argument("--output", type=Path, default="runs/paper", help="a folder for results")
    parser.add_argument("--only", nargs="+", default=[""], help="rows with this in their name")
    parser.add_argument("--pretrained", action="store_true", help="add the rows that need RoBERTa")
    parser.add_argument("--vectors", type=Path, help="add a row for this GloVe or word2vec file")
    parser.add_argument(
        "--quick", action="store_true", help="a trial: few trees, one epoch and seed"
    )
    options = parser.parse_args()

    splits = ks.load_sst(options.data)
    if options.quick:
        splits = {name: trees[:: len(trees) // 64 + 1] for name, trees in splits.items()}
    data = fingerprint(
        [[t.tokens, t.children, t.labels] for trees in splits.values() for t in trees]
    )
    load_pretrained = cache(lambda kind: _sst.load_pretrained(splits, kind))
    options.output.mkdir(parents=True, exist_ok=True)

    print("| Model | Roots | Published | Phrases | Published | Roots by seed | Seconds a run |")
    print("|---|--:|--:|--:|--:|---|--:|")
    results: dict[str, list[dict]] = {}
    rows = [row for row in ROWS if options.pretrained or not row.pretrained]
    if options.vectors:
        file = str(options.vectors.resolve())
        rows.append(
            Row("Best, a file of vectors", (51.9, None), _sst.BEST["file"], 5, pretrained=file)
        )
    for row in rows:
        if not any(x in row.name for x in options.only):
            continue
        if options.quick and isinstance(row.model, Recipe):
            row = replace(row, model=replace(row.model, epochs=1), seeds=1)
        # A saved result is reused only for the same data and settings.
        settings = fingerprint([data, asdict(replace(row, published=(0, 0), seeds=0))])[:8]
        for seed in range(row.seeds):
            path = (
                options.output
                / f"{row.name.replace(',', '').replace(' ', '-')}-{settings}-{seed}.json"
            )
            if not path.exists():
                write_json(path, run(row, seed, splits, load_pretrained(row.pretrained)))
            results.setdefault(row.name, []).append(json.loads(path.read_text("utf-8")))
        print(table_line(row, results[row.name]), flush=True)
    if {"S-LSTM", "RNTN", "RvNN"} <= set(results):
        plot(results, options.output / "paper.png")
        print(f"\nThe plots are in {options.output / 'paper.png'}")


if __name__ == "__main__":
    with plain_errors():
        main()
