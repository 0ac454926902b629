"""The latency of one tree, and the file's size, in each runtime that a model is exported to.

python -m benchmarks.runtimes --sst FOLDER
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import keras_slstm as ks
from tests.serving.runtimes import exported
from tests.serving.server import Server

NODES = 39

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--sst", required=True, help="the folder of SST's three files")
splits = ks.load_sst(parser.parse_args().sst)
words = {word for tree in splits["train"] for word in tree.words}
model = ks.TreeClassifier(words, 5, ks.SLSTMCell(150, inner_inputs=False))
trees = [tree for tree in splits["test"] if len(tree) == NODES]
inputs = [model.input_ids([tree]) for tree in trees]
expected = model.probabilities(trees)


def report(name: str, seconds: list[float], logits: list[np.ndarray], folder: str) -> None:
    shares = np.exp(np.concatenate(logits[: len(trees)]))
    np.testing.assert_allclose(shares / shares.sum(1, keepdims=True), expected, atol=1e-5)
    median, slow = 1e3 * np.percentile(seconds[len(trees) :], [50, 99])
    size = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
    print(f"| {name} | {median:.2f} | {slow:.2f} | {size / 1e6:.1f} |")


print("| Runtime | Median, ms | 99th percentile, ms | File, MB |", "|---|--:|--:|--:|", sep="\n")
with tempfile.TemporaryDirectory() as folder:
    server = Server(ks.export_for_serving(model, folder))
    run = server.run([server.parse(ks.request_body([tree])) for tree in trees] * 11)
    report("TensorFlow's C++ loader", run.seconds, [x["root"] for x in run.answers], folder)
for name, format, like in (("ONNX Runtime", "onnx", None), ("LiteRT", "litert", inputs[0])):
    with tempfile.TemporaryDirectory() as folder:
        answer, seconds, logits = exported(model, format, Path(folder), like), [], []
        for ids in inputs * 11:
            start = time.perf_counter()
            logits.append(answer(ids)["root"])
            seconds.append(time.perf_counter() - start)
        report(name, seconds, logits, folder)
