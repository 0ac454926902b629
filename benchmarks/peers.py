"""Times this library and its peers on the same models, in one run.

pip install ".[peers]"
python -m benchmarks.peers --sst FOLDER --conllu FILE

It runs on a GPU if there is one, and leaves out peers that are not installed.
"""

import argparse
import ast
import inspect
import time
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.jobs import PlainTree, SequenceJob, TreeJob
from benchmarks.race import Result, race, share_the_gpu

OURS = "keras-slstm"
BY_LEVEL = {"PyTorch by level": "trees_torch.by_level"}
SHAPES = [(1, 100, 128, 128), (16, 200, 32, 64), (32, 100, 128, 128), (64, 100, 256, 256)]
MODULES = (
    "argparse",
    "calendar",
    "configparser",
    "difflib",
    "inspect",
    "pathlib",
    "pydoc",
    "tarfile",
    "typing",
    "zipfile",
)

NOT_PEERS = (OURS, "own model", "each core", "plain loop", "RNN(")

Races = Iterator[tuple[str, Any, dict[str, str]]]


def plain(trees: list[Any]) -> list[PlainTree]:
    """In a shuffled order, which all contestants then keep."""
    ids = {name: i for i, name in enumerate(sorted({x for tree in trees for x in tree.labels}))}
    trees = [trees[i] for i in np.random.default_rng(0).permutation(len(trees))]
    return [PlainTree(t.tokens, t.children, tuple(map(ids.get, t.labels))) for t in trees]


def python_functions() -> list[Any]:
    """Some of the standard library. A token is a node's type, and a label counts its children."""
    from keras_slstm import Tree

    def label(node: ast.AST) -> int:
        return min(len(list(ast.iter_child_nodes(node))), 4)

    modules = (ast.parse(inspect.getsource(import_module(name))) for name in MODULES)
    return [
        Tree.from_object(node, ast.iter_child_nodes, lambda node: type(node).__name__, label)
        for module in modules
        for node in ast.walk(module)
        if isinstance(node, ast.FunctionDef)
    ]


def on_each(backends: list[str], target: str, name: str = OURS) -> dict[str, str]:
    return {f"{name}, {backend}": f"{target}:{backend}" for backend in backends}


def tree_races(options: argparse.Namespace, has_gpu: bool) -> Races:
    import keras_slstm as ks

    # This one is given its trees on the CPU.
    tree_lstm = {"pytorch-tree-lstm": "trees_torch.pytorch_tree_lstm"}
    tree_lstm = tree_lstm if find_spec("treelstm") and not has_gpu else {}
    ours = on_each(options.backends, "trees_keras.classifier")
    ragged = [backend for backend in options.backends if backend == "tensorflow"]
    own = on_each(ragged, "trees_keras.own_model", "own model")
    shared = on_each(options.backends * options.cores, "trees_keras.on_each_core", "each core")
    if options.sst:
        train = plain(ks.load_sst(options.sst)["train"])
        if ragged:
            loops = on_each(ragged, "trees_keras.engine")
            loops |= on_each(ragged, "trees_keras.plain_loop", "plain loop")
            yield "SST gradient 32", TreeJob(train[:3200], 32, "gradient"), loops | BY_LEVEL
        for size in (32, 256):
            yield f"SST fit {size}", TreeJob(train, size, "train"), ours | own | shared | BY_LEVEL
        yield "SST dropout fit 32", TreeJob(train, 32, "train", dropout=0.2), ours | BY_LEVEL
        yield "SST classify 1", TreeJob(train[:1000], 1, "classify"), ours | BY_LEVEL
        yield "SST classify 256", TreeJob(train, 256, "classify"), ours | BY_LEVEL
    job = TreeJob(plain(python_functions()), 32, "train", child_sum=True)
    yield "Python fit 32", job, ours | BY_LEVEL
    if options.conllu:
        job = TreeJob(plain(ks.read_trees(options.conllu)), 32, "train", child_sum=True)
        yield "Dependencies fit 32", job, ours | own | BY_LEVEL | tree_lstm


def sequence_races(options: argparse.Namespace, has_gpu: bool) -> Races:
    contestants = on_each(options.backends, "sequences.fast_rnn")
    contestants |= on_each(options.backends[:1], "sequences.keras_layer", "Keras layer")
    contestants["cuDNN" if has_gpu else "PyTorch"] = "sequences.pytorch"
    cells = on_each(options.backends[:1], "sequences.rnn_with_our_cell", "RNN(our cell)")
    cells |= on_each(options.backends[:1], "sequences.rnn_with_keras_cell", "RNN(Keras cell)")
    for kind, training, shape in product(("lstm", "gru"), (True, False), SHAPES):
        title = f"{kind.upper()} {'train' if training else 'infer'} {'x'.join(map(str, shape))}"
        yield (
            title,
            SequenceJob(kind, *shape, training),
            contestants | (cells if options.cells else {}),
        )


def races(options: argparse.Namespace) -> Races:
    import torch

    for kind in (tree_races, sequence_races):
        yield from kind(options, torch.cuda.is_available())


def product_speed() -> float:
    """The best FLOP/s that the back end reaches here on a large float32 product."""
    import keras

    matrix, seconds = keras.random.normal((2048, 2048)), []
    for _ in range(12):
        start = time.perf_counter()
        float(keras.ops.matmul(matrix, matrix)[0, 0])
        seconds.append(time.perf_counter() - start)
    return 2 * 2048**3 / min(seconds)


def rows(title: str, job: Any, results: dict[str, Result], limit: float) -> Iterator[str]:
    first = next(iter(results.values()))
    for name, result in results.items():
        low, high = (1e3 * f(result.rounds) / job.steps for f in (min, max))
        cells = [
            title if result is first else "",
            name,
            f"{1e3 * result.median / job.steps:.2f} ({low:.2f}–{high:.2f})",
            f"{result.median / first.median:.2f}",
            f"{job.flops() / result.median / limit:.0%}",
            f"{result.first_step:.1f}",
            f"{max(result.first_round - result.median, 0):.1f}",
            f"{result.peak_bytes / 2**20:.0f}",
        ]
        yield f"| {' | '.join(cells)} |"


def plot(ratios: dict[str, dict[str, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.2 + 0.32 * len(ratios)), layout="constrained")
    axes = figure.subplots()
    peers = dict.fromkeys(
        peer for row in ratios.values() for peer in row if not peer.startswith(NOT_PEERS)
    )
    for peer, marker in zip(peers, "osD^vP", strict=False):
        points = [(row[peer], y) for y, row in enumerate(ratios.values()) if peer in row]
        axes.plot(*zip(*points, strict=True), marker, label=peer)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlabel=f"the peer's time ÷ {OURS}'s (further right: we are faster)")
    axes.set_xticks([0.5, 1, 2, 4, 8], ["0.5", "1", "2", "4", "8"])
    axes.set_xticks([], minor=True)
    axes.set_yticks(range(len(ratios)), list(ratios))
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    share_the_gpu()
    import keras

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--sst", type=Path, help="the folder of SST's three files")
    parser.add_argument("--conllu", type=Path, help="dependency trees, such as en_ewt-ud-dev")
    parser.add_argument("--only", nargs="+", default=[""], help="races with this in their name")
    parser.add_argument("--backends", nargs="+", default=[keras.config.backend()])
    parser.add_argument("--cells", action="store_true", help="also time keras.layers.RNN")
    parser.add_argument("--cores", action="store_true", help="also time a device for each core")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--plot", type=Path, help="where to save a picture of the ratios")
    options = parser.parse_args()

    limit, ratios = product_speed(), {}
    print(f"Matrix-product limit: {limit / 1e9:.0f} GFLOP/s\n")
    print("| Work | Who | ms a step | ÷ the first | Of limit | First step, s | Warm-up, s | MiB |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for title, job, contestants in races(options):
        if any(part in title for part in options.only):
            results = race(contestants, job, options.rounds)
            print(*rows(title, job, results, limit), sep="\n", flush=True)
            ours = next(iter(results.values())).median
            ratios[title] = {name: result.median / ours for name, result in results.items()}
    if options.plot:
        plot(ratios, options.plot)


if __name__ == "__main__":
    main()
