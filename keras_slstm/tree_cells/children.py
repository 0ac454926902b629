"""The children of the nodes that one call of a tree cell's `step` computes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Protocol

from keras import ops

from keras_slstm._backend import backend
from keras_slstm._typing import Tensor


class Children(Protocol):
    """Children's states, and the two ways between values for each child and for each node.

    For a cell with an `arity`, a value for each child is `[nodes, arity * width]`: the children
    side by side, with zeros for an absent one. For a cell without, it is `[edges, width]`.
    """

    @property
    def states(self) -> Sequence[Tensor]:
        """Each of the cell's states, for each child."""

    @property
    def edge_features(self) -> Tensor | None:
        """What describes the edge to each child, if the layer was given that."""

    def sum(self, per_child: Tensor) -> Tensor:
        """Adds up each node's children: `[nodes, width]`."""

    def spread(self, per_node: Tensor) -> Tensor:
        """Repeats each node's value for each of its children."""


@dataclass(frozen=True)
class SlottedChildren:
    states: Sequence[Tensor]
    arity: int
    edge_features: Tensor | None = None

    def sum(self, per_child: Tensor) -> Tensor:
        return reduce(add, ops.split(per_child, self.arity, axis=1))

    def spread(self, per_node: Tensor) -> Tensor:
        return ops.concatenate([per_node] * self.arity, axis=1)


@dataclass(frozen=True)
class EdgeChildren:
    states: Sequence[Tensor]
    parents: Tensor
    num_nodes: Tensor
    edge_features: Tensor | None = None

    def sum(self, per_child: Tensor) -> Tensor:
        return backend.segment_sum(per_child, self.parents, self.num_nodes)

    def spread(self, per_node: Tensor) -> Tensor:
        return backend.take(per_node, self.parents)
