"""The nodes' features, worked out only for the nodes whose features a cell reads."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import cast

from keras_slstm._backend import backend
from keras_slstm._engine.forest import Forest
from keras_slstm._engine.rows import take
from keras_slstm._engine.schedule import Schedule, make_schedule, schedule_of
from keras_slstm._engine.sharing import twins_of
from keras_slstm._typing import Tensor


@dataclass
class Keys:
    """Integers for each row. Nodes that agree in all have the same function of the weights."""

    values: list[Tensor]
    _schedules: dict[bool, Schedule] = field(default_factory=dict)

    def schedule(self, forest: Forest, by_level: bool) -> Schedule:
        """The way up that computes each distinct subtree once, or once in each level."""
        if by_level not in self._schedules:
            twins = twins_of(forest, [*self.values, *[forest.depths] * by_level])
            self._schedules[by_level] = make_schedule(forest, "up", twins)
        return self._schedules[by_level]


@dataclass(frozen=True)
class Features:
    """Row `n` of a forest has the vector `at(places[n])`."""

    at: Callable[[Tensor], Tensor]
    places: Tensor
    #: Some of the vectors, for their width and type, and to tell whether they need a gradient.
    sample: Tensor
    #: Only an embedding's owner can give these: equal vectors need not have equal gradients.
    keys: Keys | None = None
    #: The same for the edge from each row to its parent.
    edges: Features | None = None
    #: If they are known already, the cell's states for leaves at these places.
    leaves: Callable[[Tensor], list[Tensor]] | None = None

    @classmethod
    def in_table(cls, table: Tensor, places: Tensor, keys: Keys | None = None) -> Features:
        return cls(partial(backend.take_once, table), places, table, keys)

    def with_edges(self, values: Tensor | None, forest: Forest) -> Features:
        if values is None:
            return self
        edges = Features.in_table(*forest.nodes.flat(values, "the edge features"))
        return replace(self, keys=None, edges=edges)

    def with_leaves(self, tables: list[Tensor]) -> Features:
        """For features with one key, each of the cell's states at the leaf of every such key."""
        (key,) = cast(Keys, self.keys).values
        return replace(self, leaves=lambda rows: [take(x, take(key, rows)) for x in tables])

    def schedule(self, forest: Forest, by_level: bool) -> Schedule:
        return self.keys.schedule(forest, by_level) if self.keys else schedule_of(forest, "up")
