"""What the plain loops of the passes have in common."""

from collections.abc import Sequence

import keras
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._engine.rows import count_each
from keras_slstm._engine.schedule import Schedule
from keras_slstm._engine.turn import Matmul
from keras_slstm._typing import Tensor


def level_sizes(plan: Schedule, flags: Tensor) -> Tensor:
    """For each level, how many of its rows have `flags`."""
    return count_each(ops.where(flags, plan.levels, plan.top + 1), plan.top + 2)[:-1]


def reading_once(variables: Sequence[keras.Variable]) -> Matmul:
    """A product that reads and casts each kernel before the loop, and not in every turn."""
    values = {id(x): backend.value_of(x) for x in variables if len(x.shape) == 2}
    return lambda x, kernel: ops.matmul(x, values.get(id(kernel), kernel))
