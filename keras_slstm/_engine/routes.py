"""Which nodes each turn of the compiled loop computes, and which earlier states they read.

The states are in buffers: those that the loop is given, then a row for each node in its order. A
turn works on a window of a fixed number of lanes, of which the first are live. The others compute
rubbish from real numbers, which a later turn overwrites and no gradient reaches.
"""

from bisect import bisect
from typing import Any, NamedTuple

from keras import ops

from keras_slstm._backend import backend
from keras_slstm._engine.rows import count_rows, indices, take, total
from keras_slstm._typing import Tensor

# A turn costs about as much as this many lanes do, whatever its width.
_TURN_COST = 24
# The lanes of the narrow and of the wide window: below each of these rooms, and above the last.
_ROOMS, _LANES = (128, 2048), ((4, 8), (8, 48), (8, 128))
_EDGES_AS_COSTLY_AS_A_LANE = 3


class Span(NamedTuple):
    """`size` rows from `start`, of which the first `live` count. All do if that is `None`."""

    start: Tensor
    size: Tensor
    live: Tensor | None = None

    def of(self, buffer: Tensor) -> Tensor:
        return backend.window(buffer, self.start, self.size)

    def written(self, buffer: Tensor, rows: Tensor) -> Tensor:
        corner = [self.start, *[self.start * 0] * (len(buffer.shape) - 1)]
        return ops.slice_update(buffer, corner, rows)

    def where_live(self, rows: Tensor, others: Tensor) -> Tensor:
        if self.live is None:
            return rows
        is_live = ops.reshape(indices(self.size) < self.live, [-1, *[1] * (len(rows.shape) - 1)])
        return ops.where(is_live, rows, others)

    def live_written(self, buffer: Tensor, rows: Tensor) -> Tensor:
        return self.written(buffer, self.where_live(rows, self.of(buffer)))

    def moved(self, rows: Tensor) -> Span:
        return Span(self.start + rows, self.size, self.live)


class Window(NamedTuple):
    #: The turn's rows in what has a row for each node, and in what has one for each read.
    nodes: Span
    reads: Span
    #: The rows of the state buffers that it reads, or `None` if those are `reads` itself.
    sources: Tensor | None = None
    #: For edges: each one's lane, or the number of lanes for an edge that is not live.
    owners: tuple[Tensor, ...] = ()

    def read(self, buffer: Tensor) -> Tensor:
        return self.reads.of(buffer) if self.sources is None else take(buffer, self.sources)

    def added(self, buffer: Tensor, d_read: Tensor) -> Tensor:
        """The gradient of `read` from `sources`, added to `buffer`."""
        return backend.add_rows(buffer, self.sources, self.reads.where_live(d_read, 0))


class Plan(NamedTuple):
    turns: Tensor
    #: For each turn: the first of its nodes, and which shape of window it has.
    starts: Tensor
    choices: Tensor


class Chain(NamedTuple):
    """Sequences, step after step. A turn reads just what the last one wrote."""

    #: Its shape alone counts: `[steps, batch]`.
    grid: Tensor
    #: The number of steps to take, in a list that is empty for all of them.
    steps: list[Tensor]

    def rows_used(self, _: bool) -> Tensor:
        return self.plan().turns * ops.shape(self.grid)[1]

    def widths(self) -> list[tuple[Any, Any]]:
        return [(self.grid.shape[1], self.grid.shape[1])]

    def plan(self) -> Plan:
        return Plan(self.steps[0] if self.steps else count_rows(self.grid), *[indices(0)] * 2)

    def window(self, _: Plan, turn: Tensor, choice: int) -> Window:
        steps, batch = ops.shape(self.grid)
        span = Span(ops.clip(turn, 0, steps - 1) * batch, batch)
        return Window(span, span)


class Edges(NamedTuple):
    """The edges of nodes with any number of children, in the order of those nodes."""

    #: For each node, and for one more, its first edge. For each edge, its node.
    starts: Tensor
    owners: Tensor
    #: For each shape of window, a tensor as long as it has edges.
    lanes: list[Tensor]


class Branches(NamedTuple):
    """Trees. A window takes the next nodes in order, as far as all that they read is done."""

    count: Tensor
    #: For each node, how many must be done before it.
    needs: Tensor
    #: For each node or edge, the rows of the state buffers that it reads.
    sources: Tensor
    #: For each shape of window, a tensor as long as it has nodes. XLA sees only shapes as fixed.
    lanes: list[Tensor]
    #: A list that is empty if each node reads equally many rows.
    edges: list[Edges]

    def rows_used(self, of_reads: bool) -> Tensor:
        return take(self.edges[0].starts, self.count) if of_reads else self.count

    def widths(self) -> list[tuple[Any, Any]]:
        """For each shape of window, the rows of nodes and of reads."""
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
            span = Span(start, sizes[choice])
            fits = (span.of(self.needs) <= start) & (indices(span.size) < self.count - start)
            for edges in self.edges:
                used = span.moved(1).of(edges.starts) - take(edges.starts, start)
                fits &= used <= count_rows(edges.lanes[choice])
            return ops.min(ops.where(fits, span.size, indices(span.size)))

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
        nodes = Span(start, count_rows(self.lanes[choice]), end - start)
        if not self.edges:
            return Window(nodes, nodes, nodes.of(self.sources))
        starts, owners, lanes = self.edges[0]
        first = take(starts, start)
        edges = Span(first, count_rows(lanes[choice]), take(starts, end) - first)
        lane_of_edge = edges.where_live(edges.of(owners) - start, nodes.size)
        return Window(nodes, edges, edges.of(self.sources), (lane_of_edge,))


Route = Chain | Branches


def lane_counts(room: Tensor) -> list[Tensor]:
    """The widths of the windows for so many nodes: narrow for the deep levels, and wide."""
    if isinstance(room, int):
        # In a small batch, a second window would save less than it costs to compile.
        return list(_LANES[bisect(_ROOMS, room)]) if room >= _ROOMS[0] else [4]
    return list(
        ops.unstack(take(ops.array(_LANES, "int32"), total(ops.array(_ROOMS, "int32") <= room)))
    )
