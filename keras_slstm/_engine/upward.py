"""The pass from the leaves to the roots."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import keras
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._backend.base import Loop
from keras_slstm._engine.adjoint import NeedsPlainLoop, run_buffered
from keras_slstm._engine.branches import Branches, Edges, edge_windows, lane_counts
from keras_slstm._engine.dropout import TreeMasks, mask_for
from keras_slstm._engine.features import Features
from keras_slstm._engine.forest import Forest
from keras_slstm._engine.routes import Levels, Route
from keras_slstm._engine.rows import (
    count_each,
    count_rows,
    filled_up,
    indices,
    starts_of,
    take,
    total,
    with_last,
)
from keras_slstm._engine.schedule import room_for
from keras_slstm._engine.trial import adds_losses, is_built_in
from keras_slstm._engine.turn import Matmul
from keras_slstm._engine.weights import Weights
from keras_slstm._typing import Tensor
from keras_slstm.cells.base import make_linear
from keras_slstm.tree_cells.children import Children, EdgeChildren, SlottedChildren
from keras_slstm.tree_cells.tree_cell import TreeCell


class Computed(NamedTuple):
    """Row `places[n]` of `outputs` is node `n`'s, and row 0 is zeros."""

    outputs: Tensor | None
    places: Tensor
    root_states: list[Tensor]


class _LevelChildren(EdgeChildren):
    """In a level, the edges are in the order of their nodes, and every node has one."""

    def sum(self, per_child: Tensor) -> Tensor:
        return backend.run_sums(per_child, self.parents, self.num_nodes)


class _BufferedLevelChildren(_LevelChildren):
    def spread(self, per_node: Tensor) -> Tensor:
        return backend.repeated(per_node, self.parents)


@dataclass(frozen=True)
class _WindowChildren:
    """`EdgeChildren` in a window. A lane that is not live gets the last live one's sums."""

    states: list[Tensor]
    owners: Tensor
    lanes: Tensor
    edge_features: Tensor | None = None

    def sum(self, per_child: Tensor) -> Tensor:
        sums = backend.segment_sum(per_child, self.owners, self.lanes + 1)
        last = ops.max(ops.where(self.owners < self.lanes, self.owners, 0))
        return take(sums, ops.minimum(indices(self.lanes), last))

    def spread(self, per_node: Tensor) -> Tensor:
        return take(per_node, ops.minimum(self.owners, self.lanes - 1))


def run_upward(
    cell: TreeCell,
    features: Features,
    forest: Forest,
    return_nodes: bool,
    training: bool,
    loop: Loop,
) -> Computed:
    """Runs `cell` over the nodes. With `features.keys`, equal subtrees must have equal states."""
    upward = _Upward(cell, features, forest, training, loop)
    if loop is not Loop.PLAIN:
        with suppress(NeedsPlainLoop):
            return upward.buffered(loop)
        if features.keys:
            # That loop shares only within a level. A cell that shares may safely start again.
            upward = _Upward(cell, features, forest, training, Loop.PLAIN)
    return upward.by_level(return_nodes)


class _Upward:
    """Computes all leaves and projects all inner nodes at once, for either loop to go on from."""

    def __init__(
        self, cell: TreeCell, features: Features, forest: Forest, training: bool, loop: Loop
    ):
        self.cell, self.forest = cell, forest
        self.plan = plan = features.schedule(forest, by_level=loop is Loop.PLAIN)
        nodes, width = forest.nodes, features.sample.shape[1]
        masks = TreeMasks(cell, nodes, width, training)
        self.weights = Weights.drawn(cell, training)
        self.slots = None if cell.arity is None else forest.slots_within(cell.arity)
        self.is_inner = forest.degrees > 0
        #: For each row, its parent's place among the computed inner nodes, or the number of rows.
        among_inner = ops.where(plan.computed, plan.ranks - plan.num_leaves, nodes.size)
        self.owners = take(with_last(among_inner, nodes.size), forest.parents)

        rooms = [plan.num_leaves, plan.num_inner]
        if not adds_losses(cell, width):
            rooms = [room_for(cell, count, nodes.most_of_a_kind) for count in rooms]
        elif backend.has_static_shapes:
            raise ValueError("On JAX a tree cell cannot add losses, as they would count padding.")
        self.inner = plan.num_leaves, plan.num_inner, rooms[1]
        leaves = 0, plan.num_leaves, rooms[0]
        groups = [leaves] * (features.leaves is None) + [self.inner] * cell.inner_inputs

        def picked(per_row: Tensor) -> Tensor:
            return ops.concatenate([plan.picked(per_row, *group) for group in groups])

        if groups:
            x = ops.cast(features.at(picked(features.places)), cell.compute_dtype)
            x = masks.dropped(x, lambda: picked(nodes.trees))
            x = backend.split(x, rooms) if len(groups) == 2 else [x]
        if features.leaves is None:
            self.leaves = cell.checked_states(cell.leaf(x[0]))
        else:
            self.leaves = features.leaves(plan.picked(features.places, *leaves))
        # Without inner inputs, one row of zeros stands for every inner node.
        self.projected = cell.project(
            x[-1] if cell.inner_inputs else ops.zeros((1, width), cell.compute_dtype)
        )
        parts = keras.tree.flatten(self.projected)
        trees = plan.picked(nodes.trees, *self.inner)
        self.dropout = masks.recurrent(trees)
        self.inputs = [trees, *self.dropout, *(parts if cell.inner_inputs else [])]
        self.constants = [] if cell.inner_inputs else parts
        if edges := features.edges:
            # A node hands its edge's features to its parent as it does a state.
            of_leaves, of_inner = (
                ops.cast(edges.at(plan.picked(edges.places, *group)), cell.compute_dtype)
                for group in (leaves, self.inner)
            )
            self.leaves.append(of_leaves)
            self.inputs.append(of_inner)

    def step(
        self, on_edges: type, reads: list, inputs: list, constants: list, matmul: Matmul
    ) -> list[Tensor]:
        cell, count = self.cell, count_rows(inputs[0])
        masks, parts = inputs[1 : 1 + len(self.dropout)], inputs[1 + len(self.dropout) :]
        own_edges, n = [parts.pop()] if cell.edge_dim else [], cell.num_states
        # A built-in cell with slots only adds to its input, so it is spared a copy for each row.
        if not (cell.arity and is_built_in(cell)):
            constants = [ops.broadcast_to(x, (count, *x.shape[1:])) for x in constants]
        parts += constants
        children: Children
        if cell.arity is None:
            *states, owners = reads
            children = on_edges(states[:n], owners, count, *states[n:])
            linear = make_linear(matmul, mask_for(masks, ops.minimum(owners, count - 1)))
        else:
            states = [ops.reshape(state, (-1, cell.arity * state.shape[-1])) for state in reads]
            children = SlottedChildren(states[:n], cell.arity, *states[n:])
            linear = make_linear(matmul, mask_for(masks))
        x = keras.tree.pack_sequence_as(self.projected, parts)
        return [*cell.checked_states(cell.step(x, children, linear)), *own_edges]

    def buffered(self, loop: Loop) -> Computed:
        plan, had = self.plan, count_rows(self.leaves[0])
        # With static shapes, one size decides both, so that batches share compilations.
        leaf_room = max(had, self.inner[2]) if backend.has_static_shapes else had
        places = ops.where(self.is_inner, plan.ranks + leaf_room - plan.num_leaves, plan.ranks) + 1
        route: Route
        if backend.has_static_shapes:
            given = [filled_up(state, leaf_room, filler=0) for state in self.leaves]
            route = branches = self._branches(places, leaf_room)
            inputs = [filled_up(values, count_rows(branches.needs)) for values in self.inputs]
            step = partial(self.step, _WindowChildren)
        else:
            counts = plan.level_sizes(plan.computed & self.is_inner)
            reads, links = self._links(places, counts)
            route, given, inputs = Levels.of(counts[1:], reads, *links), self.leaves, self.inputs
            step = partial(self.step, _BufferedLevelChildren)
        states, _ = run_buffered(step, self.weights, route, given, inputs, self.constants, loop)
        roots = take(places, self.forest.roots)
        return Computed(
            states[0], places, [take(state, roots) for state in states[: self.cell.num_states]]
        )

    def _links(self, places: Tensor, inner_counts: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The number of reads in each level but 0, which has only leaves, and then the reads.

        Those are the children's `places`, and for edges, each one's node within its level.
        """
        plan = self.plan
        if self.slots is not None:
            return inner_counts[1:], [self._by_slot(places, plan.num_inner)]
        sources, owners = self._by_edge(places, self._count_edges())
        levels = take(plan.picked(plan.levels, *self.inner), owners)
        in_level = owners - take(starts_of(inner_counts), levels)
        return count_each(levels, plan.top + 1)[1:], [sources, in_level]

    def _branches(self, places: Tensor, leaf_room: int) -> Branches:
        plan, lanes = self.plan, lane_counts(leaf_room)
        room = leaf_room + lanes[-1]
        # The inner nodes among a node's children have all been computed once this many are.
        done_after = ops.where(self.is_inner, plan.ranks - plan.num_leaves + 1, 0)
        needs = ops.segment_max(done_after, ops.minimum(self.owners, room), room + 1)[:-1]
        edges = []
        if self.slots is not None:
            is_node = (indices(room) < plan.num_inner)[:, None]
            sources = ops.where(is_node, self._by_slot(places, room), 1)
        else:
            lanes, widths = edge_windows(lanes, self.forest.nodes.most_children)
            sources, owners = self._by_edge(places, 1 + leaf_room + room + widths[-1])
            degrees = ops.where(
                indices(room + 1) < plan.num_inner,
                plan.picked(self.forest.degrees, *self.inner[:2], room + 1),
                0,
            )
            edges = [Edges(starts_of(degrees), owners, list(map(indices, widths)))]
        return Branches(plan.num_inner, needs, sources, list(map(indices, lanes)), edges)

    def by_level(self, return_nodes: bool) -> Computed:
        """A turn reads a table of the level below: zeros, its leaves, and its inner nodes.

        With no buffer of all nodes, time and memory stay linear under ordinary autodiff.
        """
        cell, plan = self.cell, self.plan
        leaf_counts = plan.level_sizes(plan.computed & ~self.is_inner)
        inner_counts = plan.level_sizes(plan.computed & self.is_inner)
        leaf_starts, inner_starts = starts_of(leaf_counts), starts_of(inner_counts)
        before = ops.stack([leaf_starts, inner_starts + plan.num_leaves - leaf_counts], 1)
        groups = 2 * plan.levels + ops.cast(self.is_inner, "int32")
        in_table = 1 + plan.ranks - take(ops.reshape(before, [-1]), groups)

        per_node, read_leaves = inner_counts[1:], plan.num_leaves - leaf_counts[-1]
        link_counts, links = self._links(in_table, inner_counts)
        zeros = [ops.zeros((1, state.shape[1]), state.dtype) for state in self.leaves]
        matmul, n = self.weights.read_once(), len(zeros)

        def turn(below: list[Tensor], pieces: list[Tensor]) -> list[Tensor]:
            leaves, (sources, *owners), inputs = (
                pieces[:n],
                pieces[n : n + len(links)],
                pieces[n + len(links) :],
            )
            if inputs[0].shape[0] == 0:
                return _nothing(cell, below)
            tables = map(ops.concatenate, map(list, zip(zeros, leaves, below, strict=True)))
            reads = [take(table, sources) for table in tables]
            return self.step(_LevelChildren, [*reads, *owners], inputs, self.constants, matmul)

        top, outputs = backend.scan(
            turn,
            [row[:0] for row in zeros],
            [
                *(state[:read_leaves] for state in self.leaves),
                *links,
                *(values[: plan.num_inner] for values in self.inputs),
            ],
            [*[leaf_counts[:-1]] * n, *[link_counts] * len(links), *[per_node] * len(self.inputs)],
            return_nodes,
        )
        alone = (state[read_leaves : plan.num_leaves] for state in self.leaves)
        roots = take(in_table, self.forest.roots)
        states = [
            take(ops.concatenate(list(parts)), roots)
            for parts in zip(zeros, alone, top, strict=True)
        ][: cell.num_states]
        if return_nodes:
            outputs = ops.concatenate([zeros[0], self.leaves[0][: plan.num_leaves], outputs])
        return Computed(outputs, plan.ranks + 1, states)

    def _by_slot(self, values: Tensor, room: Tensor) -> Tensor:
        """`[room, arity]`: the children's `values` for each inner node, and 0 for an empty slot."""
        arity: Any = self.cell.arity
        slots = ops.minimum(self.owners * arity + self.slots, room * arity)
        return ops.reshape(backend.segment_sum(values, slots, room * arity + 1)[:-1], (room, arity))

    def _by_edge(self, values: Tensor, room: Tensor) -> tuple[Tensor, Tensor]:
        """The children's `values` and `owners` in the order of the latter, then the first's."""
        places = ops.where(indices(room) < self._count_edges(), indices(room), 0)
        order = backend.argsort(self.owners)
        first, second = (take(with_last(take(x, order), 0), places) for x in (values, self.owners))
        return first, second

    def _count_edges(self) -> Tensor:
        return total(self.owners < self.forest.nodes.size)


def _nothing(cell: TreeCell, no_rows: list[Tensor]) -> list[Tensor]:
    """A turn when every tree is a leaf. Some ops fail on no rows, so the step is left out.

    An empty sum gives its weights their gradient of zero.
    """
    empty = (ops.reshape(weight, [-1])[:0] for weight in cell.trainable_weights)
    zero = sum(ops.cast(ops.sum(part), no_rows[0].dtype) for part in empty)
    return [state + zero for state in no_rows]
