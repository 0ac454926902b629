"""The order of the upward pass, as integer tensors.

Nodes go by depth, deepest first. The children of one level are then exactly the level below, so
a turn needs only the last turn's states and some leaves, and costs no more than its own level.
"""

from typing import NamedTuple

import tensorflow as tf

from keras_slstm._engine.forest import Forest
from keras_slstm._engine.rows import count_each
from keras_slstm._typing import Tensor


class Schedule(NamedTuple):
    """The order of work. A turn computes the inner nodes of one depth."""

    turns: Tensor
    #: The leaves in the order of their parents' turns, then those that are a whole tree.
    leaves: Tensor
    #: The inner nodes in the order of their turns.
    inner: Tensor
    #: For each turn: how many leaves it reads, and how many nodes it computes.
    leaf_counts: Tensor
    inner_counts: Tensor


def make_schedule(forest: Forest) -> Schedule:
    count = tf.size(forest.parents)
    is_inner = tf.minimum(count_each(forest.parents, count + 1)[:-1], 1)
    turns = tf.maximum(tf.reduce_max(forest.depths), 1)
    # A group for each turn's leaves, one for the leaves at depth 0, and one for each turn's nodes.
    groups = (is_inner + 1) * turns - forest.depths
    sizes = count_each(groups, 2 * turns + 1)
    leaf_counts, _, inner_counts = tf.split(sizes, [turns, 1, turns])
    order = tf.argsort(groups, stable=True)
    leaves, inner = tf.split(order, [-1, tf.reduce_sum(inner_counts)])
    return Schedule(turns, leaves, inner, leaf_counts, inner_counts)


class Tables(NamedTuple):
    """Each turn lays its nodes' children out in a table, in the order of the parents."""

    #: For each node but the roots, its row in that table.
    places: Tensor
    #: With an arity, the rows of the empty slots. Without, each row's parent within the turn.
    notes: Tensor
    #: For each turn, how many `notes` it has.
    note_counts: Tensor


def make_tables(forest: Forest, plan: Schedule, arity: int | None) -> Tables:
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
        return Tables(places, owners - tf.gather(starts, owners), counts)
    slots = parent_ranks * arity + forest.slots
    filled = count_each(slots, num_inner * arity + 1)[:-1]
    empty = tf.cast(tf.where(tf.equal(filled, 0))[:, 0], tf.int32)
    return Tables(
        slots - arity * tf.gather(starts, parent_ranks),
        empty - arity * tf.gather(starts, empty // arity),
        count_each(tf.gather(turn_of, empty // arity), plan.turns),
    )
