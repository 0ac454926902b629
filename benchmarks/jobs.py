"""The work that contestants are given, as plain data so that each imports only its own library."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

EMBEDDING, UNITS = 300, 150
LEARNING_RATE, ACCUMULATOR, EPSILON = 0.05, 0.1, 1e-7
#: Where no loss can be compared, the classes of so many batches are.
COMPARED_BATCHES = 8


class PlainTree(NamedTuple):
    tokens: tuple[str, ...]
    children: tuple[tuple[int, ...], ...]
    labels: tuple[int, ...]


@dataclass
class TreeJob:
    """Embedding, a Tree-LSTM, and a classifier on every node, trained with Adagrad.

    The cell is N-ary and reads leaves only, or with `child_sum`, Child-Sum and reads every node.
    `mode` is "train", "classify" for the roots' classes, or "gradient" for the tree layer's two
    passes alone. `dropout` is the rate on the cell's inputs and states, with a mask for each tree.
    """

    trees: list[PlainTree]
    batch_size: int
    mode: str
    child_sum: bool = False
    dropout: float = 0.0

    @property
    def words(self) -> list[str]:
        """Word `i` has row `i + 2` of the embedding. Rows 0 and 1 are for none and unknown."""
        return sorted({token for tree in self.trees for token in tree.tokens} - {""})

    @property
    def num_classes(self) -> int:
        return 1 + max(max(tree.labels) for tree in self.trees)

    @property
    def steps(self) -> int:
        return -(-len(self.trees) // self.batch_size)

    def batches(self) -> list[np.ndarray]:
        return np.split(np.arange(len(self.trees)), range(0, len(self.trees), self.batch_size)[1:])

    def weights(self) -> dict[str, np.ndarray]:
        d, shapes = UNITS, {"embeddings": (len(self.words) + 2, EMBEDDING)}
        shapes |= {"kernel": (EMBEDDING, 3 * d), "bias": (3 * d,), "forget_bias": (d,)}
        if self.child_sum:
            shapes |= {"forget_kernel": (EMBEDDING, d), "forget_recurrent": (d, d)}
        shapes["recurrent_kernel"] = (d, 3 * d) if self.child_sum else (2 * d, 5 * d)
        shapes |= {"head_kernel": (d, self.num_classes), "head_bias": (self.num_classes,)}
        return _random(shapes)

    def flops(self) -> float:
        """The matrix products of a round in which nothing is shared."""
        nodes = sum(len(tree.tokens) for tree in self.trees)
        inner = sum(bool(row) for tree in self.trees for row in tree.children)
        if self.child_sum:
            recurrent = inner * 3 * UNITS + (nodes - len(self.trees)) * UNITS
            products = (3 * nodes + inner) * UNITS * EMBEDDING + recurrent * UNITS
        else:
            products = (nodes - inner) * EMBEDDING * 3 * UNITS + inner * 10 * UNITS**2
        return 2 * products * (1 if self.mode == "classify" else 3)


@dataclass
class SequenceJob:
    """An "lstm" or a "gru" that returns its sequences: in `training` both passes, and else one."""

    kind: str
    batch_size: int
    length: int
    inputs: int
    units: int
    training: bool = True

    @property
    def gates(self) -> int:
        return 4 if self.kind == "lstm" else 3

    @property
    def steps(self) -> int:
        return int(np.clip(4e10 // self._step_flops(), 3, 40))

    def arrays(self) -> dict[str, np.ndarray]:
        """The input, and weights in Keras's layout."""
        width = self.gates * self.units
        shapes = {"kernel": (self.inputs, width), "recurrent_kernel": (self.units, width)}
        shapes["bias"] = (width,) if self.kind == "lstm" else (2, width)
        x = np.random.default_rng(1).normal(size=(self.batch_size, self.length, self.inputs))
        return {"x": x.astype("float32"), **_random(shapes)}

    def flops(self) -> float:
        return self.steps * self._step_flops()

    def _step_flops(self) -> float:
        rows = self.batch_size * self.length
        return (
            (6 if self.training else 2)
            * rows
            * (self.inputs + self.units)
            * self.gates
            * self.units
        )


def _random(shapes: dict[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    return {name: rng.normal(0, 0.05, shape).astype("float32") for name, shape in shapes.items()}
