"""Pairs of dependency trees, with a score from 1 to 5 for how related they are."""

import random
from pathlib import Path

import numpy as np

import keras_slstm as ks

SCORES = np.arange(1.0, 6.0)
#: For "train", "dev" and "test": the trees under "a" and "b", and the scores.
Splits = dict[str, tuple[dict[str, list[ks.Tree]], np.ndarray]]


def read_sick(folder: str) -> Splits:
    """Each split's folder has `a` and `b` as `.toks`, `.parents` and `.rels`, and `sim.txt`."""
    splits = {}
    for name in ("train", "dev", "test"):
        path = Path(folder, name, "sim.txt")
        trees = {side: _trees(path.with_name(side)) for side in "ab"}
        scores = [_score(row, path, number) for number, row in _rows(path)]
        if {len(side) for side in trees.values()} != {len(scores)}:
            raise ValueError(
                f"{path} has {len(scores)} scores, and not one for each pair of trees."
            )
        splits[name] = trees, np.array(scores)
    return splits


def _rows(path: Path) -> list[tuple[int, list[str]]]:
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except UnicodeError as error:
        raise ValueError(f"{path} is not UTF-8: {error}") from None
    return [(number, line.split()) for number, line in enumerate(lines, 1) if line.strip()]


def _score(row: list[str], path: Path, number: int) -> float:
    text = " ".join(row)
    if not (text.replace(".", "", 1).isdecimal() and 1 <= float(text) <= 5):
        raise ValueError(f"{path}, line {number}: {text!r:.40} is not a score from 1 to 5.")
    return float(text)


def _trees(stem: Path) -> list[ks.Tree]:
    tokens, heads, relations = (_rows(stem.with_suffix(x)) for x in (".toks", ".parents", ".rels"))
    if not len(tokens) == len(heads) == len(relations):
        raise ValueError(f"{stem}.toks, .parents and .rels differ in their number of lines.")
    trees = []
    for (number, words), (_, own), (_, names) in zip(tokens, heads, relations, strict=True):
        try:
            trees.append(ks.Tree.from_parents([int(x) - 1 for x in own], words, relations=names))
        except ValueError as error:
            raise ValueError(f"{stem}.toks, line {number}: {error}") from None
    return trees


def generated_pairs() -> Splits:
    """Sentences such as "the cat sees a dog", which lose a point or two for each changed role."""
    rng = random.Random(0)
    nouns, verbs = ["cat", "dog", "girl", "boy", "bird", "man"], ["sees", "feeds", "follows"]
    relations = ["det", "nsubj", "root", "det", "dobj"]

    def tree(doer: str, verb: str, done_to: str) -> ks.Tree:
        words = [rng.choice(["a", "the"]), doer, verb, rng.choice(["a", "the"]), done_to]
        return ks.Tree.from_parents([1, 2, -1, 4, 2], words, relations=relations)

    def pair() -> tuple[ks.Tree, ks.Tree, float]:
        a = [rng.choice(kind) for kind in (nouns, verbs, nouns)]
        b = rng.choice([a, a[::-1]])
        b = [rng.choice([word, word, rng.choice(verbs if word in verbs else nouns)]) for word in b]
        return tree(*a), tree(*b), 1.0 + np.dot(np.equal(a, b), [1, 2, 1])

    splits = {}
    for name, count in {"train": 1000, "dev": 200, "test": 200}.items():
        a, b, scores = zip(*(pair() for _ in range(count)), strict=True)
        splits[name] = {"a": list(a), "b": list(b)}, np.array(scores)
    return splits
