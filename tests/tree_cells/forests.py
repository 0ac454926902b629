"""Random batches of trees, and the forms in which a layer takes them."""

from typing import NamedTuple

import numpy as np
from keras import ops

from tests.helpers import BACKEND, randomize

DIM = 3


class Batch(NamedTuple):
    features: list
    children: list

    def ragged(self, dtype="float32"):
        import tensorflow as tf

        lengths = [len(tree) for tree in self.children]
        rows = tf.constant(np.concatenate(self.features), dtype)
        children = tf.ragged.constant(self.children, tf.int32, ragged_rank=2)
        return tf.RaggedTensor.from_row_lengths(rows, lengths), children

    def padded(self, extra=0):
        nodes = max(map(len, self.children)) + extra
        slots = max(len(row) for tree in self.children for row in tree) + extra
        features = np.zeros((len(self.children), nodes, DIM), "float32")
        children = np.full((len(self.children), nodes, slots), -1, "int32")
        for tree, (values, rows) in enumerate(zip(*self, strict=True)):
            features[tree, : len(rows)] = values
            for node, row in enumerate(rows):
                children[tree, node, : len(row)] = row
        return features, children

    def native(self):
        """In the form that is usual on this back end."""
        return self.ragged() if BACKEND == "tensorflow" else self.padded()

    def rows_of(self, outputs):
        """A row for each node, from ragged or padded outputs."""
        if hasattr(outputs, "row_splits"):
            return outputs.values
        real = np.arange(outputs.shape[1]) < np.array([*map(len, self.children)])[:, None]
        return ops.take(ops.reshape(outputs, (real.size, -1)), np.flatnonzero(real), axis=0)

    def from_rows(self, rows):
        """A layer's inputs, with these features."""
        if BACKEND == "tensorflow":
            features, children = self.ragged()
            return features.with_values(rows), children
        sizes, (_, children) = np.array([*map(len, self.children)]), self.padded()
        places = (np.cumsum(sizes) - sizes)[:, None] + np.arange(children.shape[1])
        return ops.take(rows, np.minimum(places, sizes.sum() - 1), axis=0), children


def random_children(rng, size, arity):
    """A tree with empty slots here and there, and its nodes in random order."""
    width = arity or 4
    slots = [[-1] * width for _ in range(size)]
    names = rng.permutation(size).tolist()
    for count in range(1, size):
        free = [(n, k) for n in names[:count] for k in range(width) if slots[n][k] < 0]
        node, slot = free[rng.integers(len(free))]
        slots[node][slot] = names[count]
    for row in slots:
        while row and row[-1] < 0:
            row.pop()
    return slots


def random_batch(arity, sizes=(7, 1, 12, 2, 5), seed=0):
    rng = np.random.default_rng(seed)
    return Batch(
        [rng.normal(size=(size, DIM)).astype("float32") for size in sizes],
        [random_children(rng, size, arity) for size in sizes],
    )


def built(layer):
    layer.build((None, None, DIM))
    return randomize(layer)


def on_rows(layer, batch, **options):
    """The layer as a function from a row for each node to a row for each node, and those rows."""
    rows = ops.convert_to_tensor(np.concatenate(batch.features).astype(layer.variable_dtype))
    return lambda rows: batch.rows_of(layer(*batch.from_rows(rows), **options)), rows
