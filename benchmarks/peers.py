"""Times this library and its peers on the same models, in one run.

pip install ".[peers]"
python -m benchmarks.peers --sst FOLDER --conllu FILE

It runs on Keras's back end, on a GPU if there is one, and leaves out peers that are not installed.
"""

import argparse
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.jobs import PlainTree, SequenceJob, TreeJob
from benchmarks.race import Result, race, share_the_gpu

OURS = "keras-slstm"
BY_LEVEL = {"PyTorch by level": "trees_torch.by_level"}
SHAPES = [(1, 100, 128, 128), (16, 200, 32, 64), (32, 100, 128, 128), (64, 100, 256, 256)]


def plain(trees: list[Any]) -> list[PlainTree]:
    ids = {name: i for i, name in enumerate(sorted({x for tree in trees for x in tree.labels}))}
    return [PlainTree(t.tokens, t.children, tuple(map(ids.get, t.labels))) for t in trees]


def races(options: argparse.Namespace) -> Iterator[tuple[str, Any, dict[str, str]]]:
    import keras
    import torch

    import keras_slstm as ks

    has_gpu = torch.cuda.is_available()
    # These two are given their trees on the CPU.
    others = {"dgl": {"DGL": "trees_dgl.message_passing"}}
    others["treelstm"] = {"pytorch-tree-lstm": "trees_torch.pytorch_tree_lstm"}
    dgl, tree_lstm = (
        peer if find_spec(name) and not has_gpu else {} for name, peer in others.items()
    )
    model = {OURS: "trees_keras.model"}
    if options.sst:
        splits = ks.load_sst(options.sst)
        train, test = plain(splits["train"]), plain(splits["test"])
        sample = [train[i] for i in np.random.default_rng(0).permutation(len(train))[:3200]]
        loops = {OURS: "trees_keras.engine", "tf.while_loop": "trees_keras.plain_loop"}
        if keras.config.backend() == "tensorflow":
            yield "SST gradient 32", TreeJob(sample, 32, "gradient"), loops | BY_LEVEL
        for size in (32, 256):
            yield f"SST fit {size}", TreeJob(train, size, "train"), model | BY_LEVEL | dgl
        yield "SST predict 1", TreeJob(test[:1000], 1, "infer"), model | BY_LEVEL
        yield "SST predict 256", TreeJob(train, 256, "infer"), model | BY_LEVEL
    if options.conllu:
        job = TreeJob(plain(ks.read_trees(options.conllu)), 32, "train", child_sum=True)
        yield "Child-Sum fit 32", job, model | tree_lstm | dgl
    for kind in ("lstm", "gru"):
        contestants = {
            OURS: "sequences.fast_rnn",
            "Keras layer": "sequences.keras_layer",
            "cuDNN" if has_gpu else "PyTorch": "sequences.pytorch",
            "RNN(our cell)": "sequences.rnn_with_our_cell",
            "RNN(Keras cell)": "sequences.rnn_with_keras_cell",
        }
        for shape in SHAPES:
            yield (
                f"{kind.upper()} {'x'.join(map(str, shape))}",
                SequenceJob(kind, *shape),
                contestants,
            )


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
    for name, result in results.items():
        low, high = (1e3 * f(result.rounds) / job.steps for f in (min, max))
        cells = [
            title if name == OURS else "",
            name,
            f"{1e3 * result.median / job.steps:.2f} ({low:.2f}–{high:.2f})",
            f"{result.median / results[OURS].median:.2f}",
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
    peers = dict.fromkeys(peer for row in ratios.values() for peer in row if "RNN(" not in peer)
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
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--sst", type=Path, help="the folder of SST's three files")
    parser.add_argument("--conllu", type=Path, help="dependency trees, such as en_ewt-ud-dev")
    parser.add_argument("--only", nargs="+", default=[""], help="races with this in their name")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--plot", type=Path, help="where to save a picture of the ratios")
    options = parser.parse_args()

    share_the_gpu()
    limit, ratios = product_speed(), {}
    print(f"Matrix-product limit: {limit / 1e9:.0f} GFLOP/s\n")
    print("| Work | Who | ms a step | ÷ ours | Of limit | First step, s | Warm-up, s | MiB |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for title, job, contestants in races(options):
        if any(part in title for part in options.only):
            results = race(contestants, job, options.rounds)
            print(*rows(title, job, results, limit), sep="\n", flush=True)
            ours = results.pop(OURS).median
            ratios[title] = {name: result.median / ours for name, result in results.items()}
    if options.plot:
        plot(ratios, options.plot)


if __name__ == "__main__":
    main()
