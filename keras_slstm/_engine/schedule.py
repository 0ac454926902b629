"""The order in which a pass computes a batch's nodes, and how much room each group needs."""

from typing import NamedTuple

from keras import ops

from keras_slstm._backend import backend
from keras_slstm._engine.forest import Forest
from keras_slstm._engine.rows import count_each, indices, inverse, take, total, with_last
from keras_slstm._engine.sizes import rounded_up
from keras_slstm._typing import Tensor


class Schedule(NamedTuple):
    """The leaves, then the inner nodes, then any filler rows. A level is one depth of all trees."""

    #: The rows in that order, and each row's place in it.
    order: Tensor
    ranks: Tensor
    #: For each row: its number of children, and its level. Level 0 comes first.
    degrees: Tensor
    levels: Tensor
    #: The last level, which is at least 1.
    top: Tensor
    num_leaves: Tensor
    num_inner: Tensor

    def picked(self, per_row: Tensor, start: Tensor, count: Tensor, room: Tensor) -> Tensor:
        """`room` integers: those of `count` rows in order from `start`, then the first row's."""
        places = ops.where(indices(room) < count, start + indices(room), 0)
        return take(with_last(take(per_row, self.order), 0), places)


def schedule_of(forest: Forest, direction: str) -> Schedule:
    """Going "up", the deepest level comes first. Going "down", the roots do and none is a leaf."""
    if direction not in forest.schedules:
        real, size = forest.nodes.real, forest.nodes.size
        degrees = count_each(forest.parents, size + 1)[:-1]
        top = ops.max(with_last(forest.depths, 1))
        levels = top - forest.depths if direction == "up" else forest.depths
        is_inner = degrees > 0 if direction == "up" else real
        groups = ops.where(real, ops.cast(is_inner, "int32"), 2)
        order = backend.argsort(groups * (top + 1) + levels)
        counts = total(real & ~is_inner), total(is_inner)
        forest.schedules[direction] = Schedule(order, inverse(order), degrees, levels, top, *counts)
    return forest.schedules[direction]


def room_for(count: Tensor, bound: Tensor) -> Tensor:
    """The rows to work on for `count` nodes, of which there cannot be more than `bound`."""
    if backend.has_static_shapes:
        return bound
    # In a graph, TensorFlow keeps a kernel for each new size of a product with a bias.
    return int(count) if backend.is_concrete(count) else rounded_up(count, smallest=0)


def buffer_room(room: Tensor) -> Tensor:
    """The rows of a buffer of the compiled loop. Each new size costs a compilation."""
    if backend.has_static_shapes:
        return room
    return rounded_up(room, ops.where(room < 2048, 2, 4), smallest=32)
