"""The route through trees where shapes are static: windows of a few fixed sizes.

The first lanes of a window are live. The others compute rubbish from real numbers, which a later
turn overwrites and no gradient reaches.
"""

from bisect import bisect
from typing import Any, NamedTuple

from keras import ops

from keras_slstm._backend import backend
from keras_slstm._backend.buffers import Buffers, Rows
from keras_slstm._engine.routes import Plan, Span, Window
from keras_slstm._engine.rows import count_rows, indices, take
from keras_slstm._typing import Shape, Tensor

# A turn costs about as much as this many lanes do, whatever its width.
_TURN_COST = 24
# The lanes of the narrow and of the wide window: from each of these rooms on.
_ROOMS, _LANES = (128, 2048), ((8, 48), (8, 128))
_EDGES_AS_COSTLY_AS_A_LANE = 3
# A usual window has room for this many edges for each node.
_EDGES_PER_NODE = 3


class Edges(NamedTuple):
    """The edges of nodes with any number of children, in the order of those nodes."""

    #: For each node, and for one more, its first edge. For each edge, its node.
    starts: Tensor
    owners: Tensor
    #: For each shape of window, a tensor as long as it has edges.
    lanes: list[Tensor]


class Branches(NamedTuple):
    """A window takes the next nodes in order, as far as all that they read is done."""

    count: Tensor
    #: For each node, how many must be done before it.
    needs: Tensor
    #: For each node or edge, the rows of the state buffers that it reads.
    sources: Tensor
    #: For each shape of window, a tensor as long as it has nodes. XLA sees only shapes as fixed.
    lanes: list[Tensor]
    #: A list that is empty if each node reads equally many rows.
    edges: list[Edges]

    @property
    def blank_rows(self) -> int:
        return 1

    def buffers(self) -> Buffers:
        return backend.compiled

    def slots(self) -> Shape | None:
        return None if self.edges else tuple(self.sources.shape[1:])

    def widths(self) -> list[tuple[Any, Any]]:
        reads = self.edges[0].lanes if self.edges else self.lanes
        return [(a.shape[0], b.shape[0]) for a, b in zip(self.lanes, reads, strict=True)]

    def plan(self) -> Plan:
        """Each turn takes the shape of window that gets the most nodes done for its cost."""
        sizes = [count_rows(lanes) for lanes in self.lanes]
        costs = [size + _TURN_COST for size in sizes]
        for edges in self.edges:
            pairs = zip(costs, edges.lanes, strict=True)
            costs = [
                cost + count_rows(lanes) // _EDGES_AS_COSTLY_AS_A_LANE for cost, lanes in pairs
            ]

        def fitting(start: Tensor, choice: int) -> Tensor:
            size = sizes[choice]
            span = Span(self.buffers(), Rows(None, start, size))
            fits = (span.of(self.needs) <= start) & (indices(size) < self.count - start)
            for edges in self.edges:
                used = span.moved(1).of(edges.starts) - take(edges.starts, start)
                fits &= used <= count_rows(edges.lanes[choice])
            return ops.min(ops.where(fits, size, indices(size)))

        def add_turn(turn: Tensor, start: Tensor, starts: Tensor, choices: Tensor) -> tuple:
            counts = ops.stack([fitting(start, choice) for choice in range(len(sizes))])
            worth = ops.cast(counts, "float32") / ops.cast(ops.stack(costs), "float32")
            choice = ops.cast(ops.argmax(worth), "int32")
            # A broken tree, whose error is raised later, must not keep this loop going.
            start += ops.maximum(take(counts, choice), 1)
            starts = ops.slice_update(starts, [turn + 1], start[None])
            return turn + 1, start, starts, ops.slice_update(choices, [turn], choice[None])

        zero, blank = ops.zeros((), "int32"), ops.zeros_like(self.needs)
        turns, _, starts, choices = backend.while_loop(
            lambda _, start, *__: start < self.count, add_turn, (zero, zero, blank, blank)
        )
        return Plan(turns, starts, choices)

    def window(self, plan: Plan, turn: Tensor, choice: int) -> Window:
        turn = ops.maximum(turn, 0)
        start, end = take(plan.starts, turn), take(plan.starts, turn + 1)
        nodes = Span(self.buffers(), Rows(turn, start, count_rows(self.lanes[choice])), end - start)
        if not self.edges:
            return Window(nodes, nodes, nodes.of(self.sources))
        starts, owners, lanes = self.edges[0]
        first = take(starts, start)
        edges = Span(
            self.buffers(), Rows(turn, first, count_rows(lanes[choice])), take(starts, end) - first
        )
        lane_of_edge = edges.where_live(edges.of(owners) - start, nodes.at.size)
        return Window(nodes, edges, edges.of(self.sources), (lane_of_edge,))


def lane_counts(room: int) -> list[int]:
    """The widths of the windows for so many nodes: narrow for the deep levels, and wide."""
    # In a small batch, a second window would save less than it costs to compile.
    return list(_LANES[bisect(_ROOMS, room) - 1]) if room >= _ROOMS[0] else [4]


def edge_windows(lanes: list[int], most_children: int) -> tuple[list[int], list[int]]:
    """The nodes and the edges of each shape of window. The last fits the widest node."""
    widths = [_EDGES_PER_NODE * count for count in lanes]
    # The bound is far above most nodes, so it gets a window of its own.
    if most_children > widths[-1]:
        return [*lanes, lanes[-1]], [*widths, most_children]
    return lanes, widths
