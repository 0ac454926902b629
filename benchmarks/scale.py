"""How time, memory and compilations grow, on whichever back end Keras runs on.

KERAS_BACKEND=jax python -m benchmarks.scale --sst FOLDER
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import keras
import numpy as np
import psutil

import keras_slstm as ks
from benchmarks.race import peak_bytes

QUIET = {"shuffle": False, "verbose": 0}
# A step that compiles takes hundreds of milliseconds more than one that does not.
COMPILING_SECONDS = 0.2


def alone(function: Callable, *arguments: Any) -> Any:
    """In a new process, so that its peak memory and its compilations are its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def brackets(shape: str, size: int) -> list[str]:
    if shape == "chain":
        return ["(0 " * size + "a" + ")" * size]
    return [
        "(0 " + " ".join(f"(1 {word})" for word in range(size)) + ")",
        *["(0 (1 a) (1 (0 a) (1 a)))"] * 31,
    ]


def cost(shape: str, size: int, served: bool) -> tuple[float, float]:
    """µs and kB for each node, of a training step or of an export's answer."""
    # The wide node's children all differ, or they would be computed once.
    words, texts = ["a", *map(str, range(size if shape == "wide" else 0))], brackets(shape, size)
    model = ks.TreeClassifier(words, 2, ks.ChildSumTreeLSTMCell(128), 100)
    if served:
        import tensorflow as tf

        with tempfile.TemporaryDirectory() as folder:
            limits = ks.ServingLimits(max_bytes=10**7, max_nodes=10**6)
            loaded = tf.saved_model.load(ks.export_for_serving(model, folder, limits))

        def step_on(texts: list[str]) -> Callable:
            return lambda: loaded.signatures["serving_default"](trees=tf.constant(texts))
    else:
        model.compile(ks.LazyAdam())

        def step_on(texts: list[str]) -> Callable:
            [batch] = ks.tree_dataset(list(map(ks.Tree.from_brackets, texts)))
            return lambda: model.train_on_batch(*batch)

    run, small = step_on(texts), step_on(brackets(shape, 200))
    small()
    before, seconds = peak_bytes(os.getpid()), []
    # The first run compiles, except on PyTorch.
    fewest = 1 if keras.config.backend() == "torch" else 2
    while len(seconds) < fewest or (len(seconds) < 4 and sum(seconds) < 10):
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    return 1e6 * min(seconds) / size, (peak_bytes(os.getpid()) - before) / size / 1e3


def first_epoch(folder: str) -> str:
    trees = ks.load_sst(folder)["train"]
    model = ks.TreeClassifier({word for tree in trees for word in tree.words}, 5)
    model.compile(ks.LazyAdam())
    batches, ends = ks.tree_dataset(trees, shuffle=True, seed=0), []

    class Clock(keras.callbacks.Callback):
        def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
            float(logs["loss"])
            ends.append(time.perf_counter())

    ends.append(time.perf_counter())
    model.fit(batches, callbacks=[Clock()], **QUIET)
    steps = np.diff(ends)
    return (
        f"first step {steps[0]:.1f} s, {(steps > COMPILING_SECONDS).sum()} steps that compile, "
        f"median step {1e3 * np.median(steps):.1f} ms"
    )


def memory_over_epochs(folder: str, kind: type) -> list[int]:
    trees = ks.load_sst(folder)["dev"]
    texts = [" ".join(tree.words) for tree in trees]
    words, cell = ks.build_vocabulary(texts), ks.BasicLSTMCell(64)
    if kind is ks.TreeClassifier:
        model, batches = kind(words, 5, ks.SLSTMCell(64), 64), ks.tree_dataset(trees, shuffle=True)
    elif kind is ks.SequenceClassifier:
        model = kind(words, 5, cell, 64)
        batches = model.make_dataset(texts, [0] * len(texts))
    elif kind is ks.Seq2Seq:
        model = kind(words, words[:1000], cell, embedding_dim=64)
        batches = model.make_dataset(texts, texts)
    else:
        model = kind(words[:1000], cell if kind is ks.LanguageModel else 3, embedding_dim=64)
        batches = model.make_dataset(" ".join(texts))
    model.compile(ks.LazyAdam())
    used = []
    for _ in range(20):
        model.fit(batches, **QUIET)
        used.append(psutil.Process().memory_info().rss // 2**20)
    return [mebibytes - used[0] for mebibytes in used[4::5]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sst", required=True, help="the folder of SST's three files")
    parser.add_argument("--only", choices=["epoch", "shapes", "memory"])
    options = parser.parse_args()
    if options.only in (None, "epoch"):
        print("The default TreeClassifier on SST:", alone(first_epoch, options.sst), flush=True)
    if options.only in (None, "shapes"):
        print("Child-Sum, 128 units, at two sizes: µs a node, and kB a node at the peak")
        for served in [False, True][: 1 + (keras.config.backend() == "tensorflow")]:
            for shape, size in [("chain", 20_000), ("wide", 5_000)]:
                costs = (alone(cost, shape, times * size, served) for times in (1, 10))
                cells = [f"{micros:6.1f} {kilobytes:5.1f}" for micros, kilobytes in costs]
                print(f"{shape:6}{'export' if served else 'step':7}", *cells, sep=" |", flush=True)
    if options.only in (None, "memory"):
        print("MiB gained since the first epoch, after 5, 10, 15 and 20")
        text_models = [ks.SequenceClassifier, ks.LanguageModel, ks.FeedForwardLanguageModel]
        for kind in [ks.TreeClassifier, *text_models, ks.Seq2Seq]:
            print(f"{kind.__name__:26}", *alone(memory_over_epochs, options.sst, kind), flush=True)


if __name__ == "__main__":
    main()
