"""What a decoder needs of a model, and the loop that decoders run on."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from keras_slstm._typing import Tensor

#: `step(ids, states)` reads int32 `[rows]` and returns `[rows, vocabulary]` logits and
#: the next states. The states are any nest of tensors that have one row for each id.
Step = Callable[[Tensor, Any], tuple[Tensor, Any]]


def without(scores: Tensor, banned: Sequence[int]) -> Tensor:
    """`scores`, with minus infinity for the banned ids on the last axis."""
    ids = tf.range(tf.shape(scores)[-1])
    is_banned = tf.reduce_any(tf.equal(ids[:, None], tf.constant(banned, tf.int32)), axis=1)
    return scores + tf.where(is_banned, -float("inf"), 0.0)


def id_array(rank: int) -> tf.TensorArray:
    """A growing record of one int32 tensor for each step."""
    return tf.TensorArray(tf.int32, 0, dynamic_size=True, element_shape=[None] * rank)


def loop(going: Callable, body: Callable, values: Sequence[Any]) -> Any:
    """`tf.while_loop`, for values whose sizes are known only when it runs."""

    def invariant(value: Any) -> tf.TensorShape:
        if not tf.is_tensor(value):
            return tf.TensorShape(None)
        if value.shape.rank == 2:
            return tf.TensorShape([None, value.shape[1]])
        return tf.TensorShape([None] * value.shape.rank)

    values = tuple(values)
    return tf.while_loop(going, body, values, tf.nest.map_structure(invariant, values))
