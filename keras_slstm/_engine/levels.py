"""What the plain loops of the passes have in common."""

from keras import ops

from keras_slstm._engine.rows import count_each
from keras_slstm._engine.schedule import Schedule
from keras_slstm._typing import Tensor


def level_sizes(plan: Schedule, flags: Tensor) -> Tensor:
    """For each level, how many of its rows have `flags`."""
    return count_each(ops.where(flags, plan.levels, plan.top + 1), plan.top + 2)[:-1]
