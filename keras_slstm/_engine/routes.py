"""Which nodes each turn of the buffered loop computes, and which earlier states they read.

The states are in buffers: those that the loop is given, then a row for each node in its order.
"""

from typing import Any, NamedTuple, Protocol

from keras import ops

from keras_slstm._backend import backend
from keras_slstm._backend.buffers import Buffers, Rows
from keras_slstm._engine.rows import count_rows, indices, starts_of, take, total
from keras_slstm._typing import Shape, Tensor


class Span(NamedTuple):
    """A turn's rows, of which the first `live` count. All do if that is `None`."""

    buffers: Buffers
    at: Rows
    live: Tensor | None = None

    def of(self, buffer: Tensor) -> Tensor:
        return self.buffers.read(buffer, self.at)

    def written(self, buffer: Tensor, rows: Tensor) -> Tensor:
        return self.buffers.written(buffer, self.at, rows)

    def recalled(self, log: Any) -> Tensor:
        return self.buffers.recalled(log, self.at)

    def logged(self, log: Any, rows: Tensor) -> Any:
        return self.buffers.logged(log, self.at, rows)

    def where_live(self, rows: Tensor, others: Tensor) -> Tensor:
        if self.live is None:
            return rows
        is_live = indices(self.at.size) < self.live
        return ops.where(ops.reshape(is_live, [-1, *[1] * (len(rows.shape) - 1)]), rows, others)

    def live_logged(self, log: Any, rows: Tensor) -> Any:
        if self.live is not None:
            rows = self.where_live(rows, self.recalled(log))
        return self.logged(log, rows)

    def moved(self, rows: Tensor) -> Span:
        return self._replace(at=self.at._replace(start=self.at.start + rows))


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
        return self.reads.buffers.added(buffer, self.sources, self.reads.where_live(d_read, 0))


class Plan(NamedTuple):
    turns: Tensor
    #: For each turn: the first of its nodes, and which shape of window it has.
    starts: Tensor
    choices: Tensor


class Route(Protocol):
    """A nest of tensors: a `Chain`, `Levels` or `Branches`."""

    @property
    def blank_rows(self) -> int:
        """The rows of zeros that start each buffer, and stand for an absent node."""

    def buffers(self) -> Buffers: ...

    def slots(self) -> Shape | None:
        """The shape of the rows that one node reads, or `None` if it reads by edges."""

    def widths(self) -> list[tuple[Any, Any]]:
        """For each shape of window, the rows of nodes and of reads, if they are known."""

    def plan(self) -> Plan: ...

    def window(self, plan: Plan, turn: Tensor, choice: int, /) -> Window: ...


class Chain(NamedTuple):
    """Sequences, step after step. A turn reads just what the last one wrote."""

    #: Its shape alone counts: `[steps, batch]`.
    grid: Tensor
    #: The number of steps to take, in a list that is empty for all of them.
    steps: list[Tensor]

    @property
    def blank_rows(self) -> int:
        return 0

    def buffers(self) -> Buffers:
        return backend.compiled

    def slots(self) -> Shape:
        return ()

    def rows_used(self) -> Tensor:
        return self.plan().turns * ops.shape(self.grid)[1]

    def widths(self) -> list[tuple[Any, Any]]:
        return [(self.grid.shape[1], self.grid.shape[1])]

    def plan(self) -> Plan:
        return Plan(self.steps[0] if self.steps else count_rows(self.grid), *[indices(0)] * 2)

    def window(self, _: Plan, turn: Tensor, choice: int) -> Window:
        steps, batch = ops.shape(self.grid)
        span = Span(self.buffers(), Rows(turn, ops.clip(turn, 0, steps - 1) * batch, batch))
        return Window(span, span)


class Levels(NamedTuple):
    """Trees, where shapes may change. A window is one whole level."""

    #: For each level, the first of its nodes and their number, and then the same for its reads.
    bounds: Tensor
    #: For each node or edge, the rows of the state buffers that it reads.
    sources: Tensor
    #: Each edge's node within its level, in a list that is empty if reads are by node.
    edges: list[Tensor]

    @classmethod
    def of(cls, nodes: Tensor, reads: Tensor, sources: Tensor, *edges: Tensor) -> Levels:
        """From the numbers of nodes and of reads in each level."""
        columns = [column for x in (nodes, reads) for column in (starts_of(x), x)]
        return cls(ops.stack(columns, 1), sources, list(edges))

    @property
    def blank_rows(self) -> int:
        return 1

    def buffers(self) -> Buffers:
        return backend.in_place

    def slots(self) -> Shape | None:
        return None if self.edges else tuple(self.sources.shape[1:])

    def widths(self) -> list[tuple[Any, Any]]:
        return [(None, None)]

    def plan(self) -> Plan:
        # If every tree is one node, the last level is empty.
        return Plan(total(self.bounds[:, 1] > 0), *[indices(0)] * 2)

    def window(self, _: Plan, turn: Tensor, choice: int) -> Window:
        bounds = ops.unstack(take(self.bounds, turn), 4)
        nodes, reads = (Span(self.buffers(), Rows(turn, *bounds[i : i + 2])) for i in (0, 2))
        return Window(nodes, reads, reads.of(self.sources), tuple(map(reads.of, self.edges)))
