"""Latency and throughput of an exported TreeClassifier, in TensorFlow's C++ loader.

python -m benchmarks.serving --sst FOLDER
"""

import argparse
import tempfile

import numpy as np

import keras_slstm as ks
from tests.serving.server import Server

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--sst", required=True, help="the folder of SST's three files")
splits = ks.load_sst(parser.parse_args().sst)
words = {word for tree in splits["train"] for word in tree.words}
model = ks.TreeClassifier(words, 5, ks.SLSTMCell(150, inner_inputs=False))
# The time depends on a tree's depth, and an untrained parser's trees are nearly chains.
sentences = ks.TreeParser(words)
sentences.compile(ks.LazyAdam(0.005))
sentences.fit(sentences.make_dataset(splits["train"], seed=0), shuffle=False, verbose=0)
model = model.with_parser(sentences)
typed = [" ".join(tree.words) for tree in splits["test"] if len(tree.words) == 20]
texts = [tree.to_brackets() for tree in splits["test"]]

with tempfile.TemporaryDirectory() as folder:
    server = Server(ks.export_for_serving(model, folder))
    print(
        "| Input | Batch | Median, ms | 99th percentile, ms | Rows a second |",
        "|---" * 5 + "|",
        sep="\n",
    )
    kinds = {"Brackets": ("serving_default", "trees", texts), "20 words": ("texts", "texts", typed)}
    for kind, (signature, name, given) in kinds.items():
        for size, count in ((1, 2210), (32, 100), (256, 30)):
            rows = np.arange((count + 10) * size).reshape(-1, size) % len(given)
            requests = [(signature, {name: [given[i] for i in row]}) for row in rows]
            seconds = np.array(server.run(requests).seconds[10:])
            median, slow = 1e3 * np.percentile(seconds, [50, 99])
            print(f"| {kind} | {size} | {median:.1f} | {slow:.1f} | {size / seconds.mean():,.0f} |")
