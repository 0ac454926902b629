"""The order in which a pass computes a batch's nodes, and how much room each group needs."""

from typing import NamedTuple

from keras import ops

from keras_slstm._backend import backend
from keras_slstm._engine.forest import Forest
from keras_slstm._engine.rows import count_each, indices, inverse, take, total, with_last
from keras_slstm._engine.sizes import rounded_up
from keras_slstm._engine.trial import is_built_in
from keras_slstm._typing import Tensor
from keras_slstm.cells.base import Cell


class Schedule(NamedTuple):
    """The leaves, then the inner nodes, then rows that need no work. A level is one depth."""

    #: The rows in that order, and the place in it of each row, or of the twin that stands for it.
    order: Tensor
    ranks: Tensor
    #: For each row: whether it is computed, and its level. Level 0 comes first.
    computed: Tensor
    levels: Tensor
    #: The last level, which is at least 1.
    top: Tensor
    num_leaves: Tensor
    num_inner: Tensor

    def picked(self, per_row: Tensor, start: Tensor, count: Tensor, room: Tensor) -> Tensor:
        """`room` integers: those of `count` rows in order from `start`, then the first row's."""
        places = ops.where(indices(room) < count, start + indices(room), 0)
        return take(with_last(per_row, 0), take(with_last(self.order, 0), places))

    def level_sizes(self, flags: Tensor) -> Tensor:
        """For each level, how many of its rows have `flags`."""
        return count_each(ops.where(flags, self.levels, self.top + 1), self.top + 2)[:-1]


def schedule_of(forest: Forest, direction: str) -> Schedule:
    if direction not in forest.schedules:
        forest.schedules[direction] = make_schedule(forest, direction)
    return forest.schedules[direction]


def make_schedule(forest: Forest, direction: str, twins: Tensor | None = None) -> Schedule:
    """Going "up", the deepest level comes first. Going "down", the roots do and none is a leaf."""
    computed, size, depths = forest.nodes.real, forest.nodes.size, forest.depths
    top = ops.max(with_last(depths, 1))
    if twins is not None:
        computed = computed & ops.equal(twins, indices(size))
        # A subtree must be ready for the deepest of the places where it occurs.
        depths = take(ops.segment_max(depths, twins, size), twins)
    levels = top - depths if direction == "up" else depths
    is_inner = computed & (forest.degrees > 0) if direction == "up" else computed
    groups = ops.where(computed, ops.cast(is_inner, "int32"), 2)
    order = backend.argsort(groups * (top + 1) + levels)
    ranks = inverse(order) if twins is None else take(inverse(order), twins)
    return Schedule(
        order, ranks, computed, levels, top, total(computed & ~is_inner), total(is_inner)
    )


def room_for(cell: Cell, count: Tensor, bound: Tensor) -> Tensor:
    """The rows to work on for `count` nodes, of which there cannot be more than `bound`."""
    if backend.has_static_shapes:
        return bound
    if backend.is_concrete(count):
        return int(count)
    # TensorFlow keeps a kernel for each new size of a product that it fuses with a bias.
    may_fuse = cell.compute_dtype == "bfloat16" or not is_built_in(cell)
    return rounded_up(count, smallest=0) if may_fuse else count
