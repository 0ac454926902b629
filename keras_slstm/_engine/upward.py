"""The pass from the leaves to the roots.

Nodes go by depth, deepest first. The children of one level are then exactly the level below, so
a turn needs only the last turn's states and some leaves, and costs no more than its own level.
"""

from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf

from keras_slstm._engine.dropout import TreeMasks
from keras_slstm._engine.forest import Forest
from keras_slstm._engine.rows import count_each, deal_rows, repeat_rows, stitch_rows
from keras_slstm._engine.scan import scan
from keras_slstm._engine.turn import Matmul
from keras_slstm._typing import Tensor
from keras_slstm.cells.base import make_linear
from keras_slstm.tree_cells.children import Children, SlottedChildren
from keras_slstm.tree_cells.tree_cell import TreeCell


class _Schedule(NamedTuple):
    """The order of work. A turn computes the inner nodes of one depth."""

    turns: Tensor
    #: The leaves in the order of their parents' turns, then those that are a whole tree.
    leaves: Tensor
    #: The inner nodes in the order of their turns.
    inner: Tensor
    #: For each turn: how many leaves it reads, and how many nodes it computes.
    leaf_counts: Tensor
    inner_counts: Tensor


def _schedule(forest: Forest) -> _Schedule:
    count = tf.size(forest.parents)
    is_inner = tf.minimum(count_each(forest.parents, count + 1)[:-1], 1)
    turns = tf.maximum(tf.reduce_max(forest.depths), 1)
    groups = (is_inner + 1) * turns - forest.depths
    sizes = count_each(groups, 2 * turns + 1)
    leaf_counts, _, inner_counts = tf.split(sizes, [turns, 1, turns])
    order = tf.argsort(groups, stable=True)
    leaves, inner = tf.split(order, [-1, tf.reduce_sum(inner_counts)])
    return _Schedule(turns, leaves, inner, leaf_counts, inner_counts)


class _Tables(NamedTuple):
    """Each turn lays its nodes' children out in a table, in the order of the parents."""

    #: For each node but the roots, its row in that table.
    places: Tensor
    #: For each turn, how many `notes` it has. With an arity these are the rows of the empty
    #: slots. Without, there is one for each row: its parent among the turn's nodes.
    notes: Tensor
    note_counts: Tensor


def _tables(forest: Forest, plan: _Schedule, arity: int | None) -> _Tables:
    count, num_inner = tf.size(forest.parents), tf.size(plan.inner)
    # A root's parent has the rank after the last inner node's.
    ranks = tf.math.invert_permutation(tf.concat([plan.inner, plan.leaves], 0))
    parent_ranks = tf.gather(tf.concat([ranks, [num_inner]], 0), forest.parents)
    turn_of = tf.concat([plan.turns - 1 - tf.gather(forest.depths, plan.inner), [0]], 0)
    starts = tf.gather(tf.cumsum(plan.inner_counts, exclusive=True), turn_of)
    if arity is None:
        order = tf.argsort(parent_ranks, stable=True)
        owners = tf.gather(parent_ranks, order)[: count - tf.size(forest.roots)]
        counts = count_each(tf.gather(turn_of, owners), plan.turns)
        table_starts = tf.gather(tf.cumsum(counts, exclusive=True), turn_of)
        places = tf.math.invert_permutation(order) - tf.gather(table_starts, parent_ranks)
        return _Tables(places, owners - tf.gather(starts, owners), counts)
    slots = parent_ranks * arity + forest.slots
    filled = count_each(slots, num_inner * arity + 1)[:-1]
    empty = tf.cast(tf.where(tf.equal(filled, 0))[:, 0], tf.int32)
    return _Tables(
        slots - arity * tf.gather(starts, parent_ranks),
        empty - arity * tf.gather(starts, empty // arity),
        count_each(tf.gather(turn_of, empty // arity), plan.turns),
    )


@dataclass(frozen=True)
class _SortedChildren:
    """Children in the order of their parents, who all have one. Such sums are the fastest."""

    states: list[Tensor]
    parents: Tensor

    def sum(self, per_child: Tensor) -> Tensor:
        return tf.math.segment_sum(per_child, self.parents)

    def spread(self, per_node: Tensor) -> Tensor:
        return repeat_rows(per_node, self.parents)


def _children(
    cell: TreeCell, places: list[Tensor], groups: list[list[Tensor]], notes: Tensor
) -> Children:
    """Lays out each state of the children, whose `groups` have the rows `places`."""
    if cell.arity is not None:
        zeros = tf.zeros([tf.size(notes), cell.units], groups[0][0].dtype)
        places, groups = [*places, notes], [*groups, [zeros] * cell.num_states]
    tables = [stitch_rows(places, state) for state in zip(*groups, strict=True)]
    if cell.arity is None:
        return _SortedChildren(tables, notes)
    return SlottedChildren([tf.reshape(t, [-1, cell.recurrent_width]) for t in tables], cell.arity)


def run_upward(
    cell: TreeCell,
    features: Tensor,
    forest: Forest,
    return_nodes: bool,
    training: bool,
    own_gradient: bool,
) -> tuple[Tensor | None, list[Tensor]]:
    """Returns each node's output, if asked, and each root's states."""
    plan = _schedule(forest)
    tables = _tables(forest, plan, cell.arity)
    masks = TreeMasks(cell, forest, features, training)
    groups = [plan.leaves, plan.inner]
    rows = deal_rows(features, groups, wanted=1 + cell.inner_inputs)
    rows = list(map(masks.dropped, rows, groups))
    # Without inner inputs, one row of zeros stands for every inner node.
    projected = cell.project(
        rows[1] if cell.inner_inputs else tf.zeros([1, features.shape[1]], features.dtype)
    )
    parts = tf.nest.flatten(projected)
    per_node = parts if cell.inner_inputs else []
    constants = [] if cell.inner_inputs else parts
    leaves = cell.checked_states(cell.leaf(rows[0]))
    sizes = [tf.reduce_sum(plan.leaf_counts), -1]
    (read, alone), *leaf_states = (tf.split(values, sizes) for values in [plan.leaves, *leaves])

    def step(below: list, inputs: list, constants: list, matmul: Matmul) -> list[Tensor]:
        trees, notes, below_places, leaf_places, *rest = inputs
        count = tf.size(trees)
        children = _children(cell, [below_places, leaf_places], [below, rest[: len(below)]], notes)
        x = rest[len(below) :] + [tf.broadcast_to(c, [count, *c.shape[1:]]) for c in constants]

        def row_trees(operand: Tensor) -> Tensor:
            if cell.arity is not None:
                return trees
            # A row is a node or an edge. Where they are equally many, they are in the same order.
            per_node = tf.equal(tf.shape(operand)[0], count)
            return tf.cond(per_node, lambda: trees, lambda: tf.gather(trees, notes))

        linear = make_linear(matmul, masks.recurrent(row_trees))
        return cell.checked_states(
            cell.step(tf.nest.pack_sequence_as(projected, x), children, linear)
        )

    lower, highest = tf.split(plan.inner, [-1, plan.inner_counts[-1]])
    inputs, lengths = zip(
        (tf.gather(forest.trees, plan.inner), plan.inner_counts),
        (tables.notes, tables.note_counts),
        (tf.gather(tables.places, lower), tf.concat([[0], plan.inner_counts[:-1]], 0)),
        (tf.gather(tables.places, read), plan.leaf_counts),
        *((state[0], plan.leaf_counts) for state in leaf_states),
        *((part, plan.inner_counts) for part in per_node),
        strict=True,
    )
    top, outputs = scan(
        step,
        cell.variables,
        [tf.zeros([0, cell.units], features.dtype)] * cell.num_states,
        inputs,
        plan.turns,
        lengths=lengths,
        constants=constants,
        return_outputs=return_nodes,
        own_gradient=own_gradient,
    )
    if return_nodes:
        outputs = stitch_rows(groups, [leaves[0], outputs])
    trees = [tf.gather(forest.trees, roots) for roots in (highest, alone)]
    pairs = zip(top, leaf_states, strict=True)
    return outputs, [stitch_rows(trees, [inner, leaf[1]]) for inner, leaf in pairs]
