"""What a decoder needs of a model."""

from collections.abc import Callable, Sequence
from typing import Any

from keras import ops

from keras_slstm._engine.rows import indices
from keras_slstm._typing import Tensor

#: `step(ids, states)` reads int32 `[rows]` and returns `[rows, vocabulary]` logits and
#: the next states. The states are any nest of tensors that have one row for each id.
Step = Callable[[Tensor, Any], tuple[Tensor, Any]]
NEVER = -float("inf")


def without(scores: Tensor, banned: Sequence[int]) -> Tensor:
    """`scores`, with minus infinity for the banned ids on the last axis."""
    ids = indices(ops.shape(scores)[-1])
    is_banned = ops.any(ops.equal(ids[:, None], ops.array([-1, *banned], "int32")), axis=1)
    return scores + ops.where(is_banned, NEVER, 0.0)
