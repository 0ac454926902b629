"""The structure of a batch of trees, read and checked once for all the layers that share it."""

import weakref
from typing import Any, NamedTuple

import keras
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._engine.nodes import Nodes, is_packed
from keras_slstm._engine.rows import (
    count_each,
    count_rows,
    indices,
    run_ids,
    take,
    with_last,
)
from keras_slstm._typing import Tensor


class _Edges(NamedTuple):
    """Child slots: the row of each one's node, its position there, and the index that it holds."""

    owners: Tensor
    slots: Tensor
    targets: Tensor


class Forest:
    """Raises an error that names any node that breaks a tree's rules.

    Attributes:
        nodes: Where the nodes are.
        parents: For each row, its parent's row. For a root or a filler, the number of rows.
        slots: For each row, its position among that parent's children.
        degrees: For each row, its number of children.
        depths: For each row, its distance from the root.
        roots: For each tree, its root's row.
        schedules: What has been worked out from all this, for the next layer that needs it.
    """

    def __init__(self, children: Any, num_nodes: Tensor | None):
        self.nodes = nodes = Nodes(children, num_nodes)
        self.schedules: dict[str, Any] = {}
        edges = _edges(nodes, children)
        self._targets = targets = self._target_rows(edges)
        by_target = [edges.owners - nodes.size, edges.slots]
        parents, self.slots = (
            backend.segment_sum(values, targets, nodes.size + 1)[:-1] for values in by_target
        )
        self.parents = parents + nodes.size
        self.degrees = count_each(self.parents, nodes.size + 1)[:-1]
        self.depths, ancestors = _climb(self.parents)
        is_root = nodes.real & ops.equal(self.parents, nodes.size)
        self.depths = backend.checked(
            self.depths,
            ancestors < nodes.size,
            "In tree {}, node {} is part of a cycle: it is its own ancestor.",
            lambda node: self.naming(ancestors[node]),
        )
        roots = backend.true_places(is_root, count_rows(nodes.counts) + 1)
        trees = take(with_last(nodes.trees, -1), roots)
        self.depths = backend.checked(
            self.depths,
            ops.equal(trees[1:], trees[:-1]) & (trees[1:] >= 0),
            "In tree {}, node {} and node {} both have no parent: the tree has several roots.",
            lambda i: self.naming(roots[i], nodes.numbers[roots[i + 1]]),
        )
        roots = roots[: count_rows(nodes.counts)]
        # The depths of the roots are zero. Adding them makes a user of the roots wait for them.
        self.roots = roots + take(self.depths, roots)

    def naming(self, row: Tensor, *more: Tensor) -> list[Tensor]:
        return [self.nodes.trees[row], self.nodes.numbers[row], *more]

    def children_in_order(self) -> Tensor:
        """Each node's children in turn. With static shapes, then the number of rows as a filler."""
        size = self.nodes.size
        return take(with_last(self._targets, size), backend.true_places(self._targets < size, size))

    def slots_within(self, arity: int) -> Tensor:
        """`slots`, or an error if a cell with this `arity` has no room for one."""
        return backend.checked(
            self.slots,
            self.slots >= arity,
            "In tree {}, node {} has more children than the cell has room for: one is in slot {}, "
            f"counting from 0, and the arity is {arity}. Use ChildSumTreeLSTMCell, a larger "
            "arity, or Tree.binarize.",
            lambda child: self.naming(self.parents[child], self.slots[child]),
        )

    def _target_rows(self, edges: _Edges) -> Tensor:
        """The row of each edge's child. For an empty slot, the number of rows."""
        nodes, (owners, _, targets) = self.nodes, edges
        trees, is_edge = take(nodes.trees, owners), ops.not_equal(targets, -1)
        sizes = take(nodes.counts, trees)
        rows = backend.checked(
            ops.cast(targets, "int32") + take(nodes.starts, trees),
            (targets < -1) | (targets >= ops.cast(sizes, targets.dtype)),
            "In tree {}, node {} has child {}, which is out of range: the tree has {} nodes, and "
            "-1 marks an empty slot.",
            lambda edge: self.naming(owners[edge], targets[edge], sizes[edge]),
        )
        rows = ops.where(is_edge, rows, nodes.size)

        def both_parents(row: Tensor) -> list[Tensor]:
            claims = backend.true_places(ops.equal(rows, row), 2)
            return self.naming(row, *(nodes.numbers[owners[claims[i]]] for i in range(2)))

        return backend.checked(
            rows,
            count_each(rows, nodes.size + 1)[:-1] > 1,
            "In tree {}, node {} has two parents: it is a child of node {} and again of node {}.",
            both_parents,
        )


#: The last forests read, each with the tensors that it is of and their versions.
_recent: list[tuple[list[weakref.ref], list[Any], Forest]] = []
_MOST_RECENT = 4


def read_forest(children: Any, num_nodes: Tensor | None = None) -> Forest:
    """The `Forest` of these tensors. Every layer that is given the same ones gets the same."""
    if backend.has_ragged and not backend.raises_safely():
        raise ValueError(
            "A tree layer cannot run under `jit_compile=True` on TensorFlow, as XLA would skip "
            "the checks of the trees."
        )
    children = keras.tree.map_structure(ops.convert_to_tensor, children)
    if backend.has_dummy_data():
        return Forest(_single_nodes(children), None)
    tensors = keras.tree.flatten([children] if num_nodes is None else [children, num_nodes])
    versions = list(map(backend.version, tensors))
    recent = backend.kept_with(tensors[0], _recent)
    for sources, known_versions, forest in list(recent):
        same = [id(source()) for source in sources] == list(map(id, tensors))
        if same and known_versions == versions:
            return forest
    forest = Forest(children, num_nodes)
    recent.append((list(map(weakref.ref, tensors)), versions, forest))
    del recent[:-_MOST_RECENT]
    return forest


def _single_nodes(children: Any) -> Any:
    if not is_packed(children):
        return children * 0 - 1
    edges = ops.zeros_like(children["edges"]) - ops.array([0, 0, 1], "int32")
    return {"counts": ops.ones_like(children["counts"]), "edges": edges}


def _edges(nodes: Nodes, children: Any) -> _Edges:
    """All slots that are not empty, and perhaps some that are."""
    if is_packed(children):
        return _Edges(*(children["edges"][:, column] for column in range(3)))
    if backend.is_ragged(children) and backend.is_ragged(children.values):
        splits, targets = ops.cast(children.values.row_splits, "int32"), children.values.values
        owners = run_ids(splits[1:], count_rows(targets))
        return _Edges(owners, indices(count_rows(targets)) - take(splits, owners), targets)
    lists = children.values if backend.is_ragged(children) else nodes.rows(children)
    filled = ops.reshape(ops.not_equal(lists, -1) & nodes.real[:, None], [-1])
    # A batch with more edges than rows has a fault among the first of them too.
    places = backend.true_places(filled, nodes.size)
    targets = ops.concatenate([ops.reshape(lists, [-1]), ops.full((1,), -1, lists.dtype)])
    width = ops.maximum(ops.shape(lists)[1], 1)
    return _Edges(places // width, places % width, take(targets, places))


def _climb(parents: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's depth, and the ancestor that it ends at: the number of rows, or one on a cycle.

    Each round doubles the distance climbed, so a tree of depth `d` takes `log d` rounds.
    """
    size = count_rows(parents)
    ancestors = with_last(parents, size)

    def unfinished(distance: Tensor, _: Tensor, ancestors: Tensor) -> Tensor:
        return (ops.min(ancestors) < size) & (distance < size)

    def double(distance: Tensor, depths: Tensor, ancestors: Tensor) -> tuple[Tensor, ...]:
        return 2 * distance, depths + take(depths, ancestors), take(ancestors, ancestors)

    start = (1, ops.cast(ancestors < size, "int32"), ancestors)
    _, depths, ancestors = backend.while_loop(unfinished, double, start)
    return depths[:-1], ancestors[:-1]
