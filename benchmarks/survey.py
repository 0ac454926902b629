"""On TensorFlow, times every cell, every way of calling a layer, and other shapes of tree.

python -m benchmarks.survey --sst FOLDER --conllu FILE
"""

import argparse
import ast
import inspect
import statistics
import tempfile
from collections.abc import Callable
from functools import partial

import keras
import numpy as np
import tensorflow as tf

import keras_slstm as ks
from benchmarks.interfaces import milliseconds

DIM = 100


def tensors(trees: list[ks.Tree]) -> list:
    inputs = ks.tree_tensors(trees)
    rows = tf.random.normal([sum(map(len, trees)), DIM])
    return [inputs["tokens"].with_values(rows), inputs["children"]]


def gradient_of(layer: Callable, inputs: list) -> list:
    with tf.GradientTape() as tape:
        total = tf.reduce_sum(layer(*inputs))
    return tape.gradient(total, layer.trainable_weights)


def training_ms(layer: keras.Layer, inputs: list) -> float:
    step = tf.function(lambda inputs: gradient_of(layer, inputs), autograph=False)
    return milliseconds(lambda: step(inputs))


def cells_of(base: type) -> list[type]:
    classes = filter(inspect.isclass, vars(ks).values())
    return [cell for cell in classes if issubclass(cell, base) and cell is not base]


def every_cell(batch: list[ks.Tree]) -> None:
    print("\nEach cell's two passes, ms, at 32, 128 and 1,024 units (RNTN: 16, 32, 64)")
    for cell in cells_of(ks.TreeCell):
        widths = (16, 32, 64) if cell is ks.RNTNCell else (32, 128, 1024)
        times = [training_ms(ks.TreeRNN(cell(units)), tensors(batch)) for units in widths]
        print(f"{cell.__name__:22}", *(f"{ms:8.1f}" for ms in times))
    x = [tf.random.normal([24, 30, DIM])]
    for cell in cells_of(ks.SequenceCell):
        times = [
            [training_ms(rnn(cell(units)), x) for rnn in (ks.FastRNN, keras.layers.RNN)]
            for units in (32, 128, 1024)
        ]
        print(f"{cell.__name__:22}", *(f"{a:8.1f} (RNN {b / a:.1f}x)" for a, b in times))


def every_interface(name: str, layer: keras.Layer, inputs: list, padded: list) -> None:
    specs = [
        keras.Input((None, None if n else DIM), dtype=x.dtype.name) for n, x in enumerate(inputs)
    ]
    model = keras.Model(specs, layer(*specs))
    model.compile("sgd", "mse")
    batches = tf.data.Dataset.from_tensors((tuple(inputs), layer(*inputs))).repeat(50)
    traced = tf.function(layer, autograph=False)
    with tempfile.TemporaryDirectory() as folder:
        model.export(folder, verbose=False)
        exported = tf.saved_model.load(folder)
    times = {
        "eager": milliseconds(lambda: layer(*inputs), 21),
        "tf.function": milliseconds(lambda: traced(*inputs), 21),
        "predict": milliseconds(lambda: model.predict(batches, verbose=0), 3) / 50,
        "export": milliseconds(lambda: exported.serve(padded), 21),
        "eager tape": milliseconds(lambda: gradient_of(layer, inputs), 21),
        "traced tape": training_ms(layer, inputs),
        "fit": milliseconds(lambda: model.fit(batches, shuffle=False, verbose=0), 3) / 50,
    }
    print(f"{name:22}", *(f"{way} {ms:.1f}" for way, ms in times.items()), sep="  ")


def every_shape(batch: list[ks.Tree], dependencies: list[ks.Tree]) -> None:
    def from_parents(parent: Callable[[int], int], size: int) -> list[ks.Tree]:
        return [ks.Tree.from_parents([-1, *map(parent, range(1, size))])]

    module = ast.parse(inspect.getsource(statistics))
    code = ks.Tree.from_object(module, children=ast.iter_child_nodes)
    shapes = {
        "SST": lambda n: batch * n,
        "dependencies": lambda n: dependencies[: 100 * n],
        "Python syntax": lambda n: [code] * n,
        "balanced": lambda n: from_parents(lambda node: (node - 1) // 2, 2000 * n),
        "chain": lambda n: from_parents(lambda node: node - 1, 2000 * n),
        "SST and a wide node": lambda n: batch + from_parents(lambda _: 0, 5000 * n + 1),
    }
    print("\nChild-Sum, 128 units, at two sizes: nodes, µs a node, and kB a node at the peak")
    layer = ks.TreeRNN(ks.ChildSumTreeLSTMCell(128), return_nodes=True)
    specs = [
        tf.RaggedTensorSpec([None, None, DIM], ragged_rank=1),
        tf.RaggedTensorSpec([None] * 3, tf.int32),
    ]
    step = tf.function(partial(gradient_of, layer), input_signature=[specs], autograph=False)
    for name, make in shapes.items():
        cells = []
        for trees in (make(1), make(10)):
            inputs, nodes = tensors(trees), sum(map(len, trees))
            run = partial(step, inputs)
            ms = milliseconds(run, 3)
            cells.append(f"{nodes:7} {1e3 * ms / nodes:6.1f} {peak_bytes(run) / nodes / 1e3:5.1f}")
        print(f"{name:22}", *cells, sep="  |")


def peak_bytes(run: Callable) -> int:
    """By TensorFlow's allocator, which counts only while its profiler runs."""
    with tempfile.TemporaryDirectory() as folder, tf.profiler.experimental.Profile(folder):
        tf.config.experimental.reset_memory_stats("CPU:0")
        before = tf.config.experimental.get_memory_info("CPU:0")["current"]
        run()
        return tf.config.experimental.get_memory_info("CPU:0")["peak"] - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sst", required=True, help="the folder of SST's three files")
    parser.add_argument("--conllu", required=True, help="1,000 or more dependency trees")
    options = parser.parse_args()
    dev = ks.load_sst(options.sst)["dev"]
    batch = [dev[index] for index in np.random.default_rng(0).permutation(len(dev))[:32]]

    print("\nEach way of calling a layer of 128 units, ms a batch")
    for size in (1, 32):
        features, children = inputs = tensors(batch[:size])
        padded = [features.to_tensor(), children.to_tensor(-1)]
        every_interface(f"TreeLSTM, batch {size}", ks.TreeLSTM(128), inputs, padded)
        x = [tf.random.normal([size, 30, DIM])]
        every_interface(f"FastRNN, batch {size}", ks.FastRNN(ks.BasicLSTMCell(128)), x, x)
    every_shape(batch, ks.read_trees(options.conllu))
    every_cell(batch)


if __name__ == "__main__":
    main()
