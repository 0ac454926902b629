"""One way into an exported model."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from keras_slstm._typing import Tensor


class Signature(NamedTuple):
    """A function from named tensors to named tensors, each with the batch as its first axis."""

    function: Callable[[dict[str, Tensor]], dict[str, Tensor]]
    specs: dict[str, tf.TensorSpec]
    #: A good request, with which a server warms the model up.
    example: dict[str, Tensor]

    @classmethod
    def of_scalars(cls, function: Callable, **row: Any) -> Signature:
        """For inputs that hold one value for each row, such as those in `row`."""
        example = {name: tf.constant([value]) for name, value in row.items()}
        specs = {name: tf.TensorSpec([None], value.dtype, name) for name, value in example.items()}
        return cls(lambda inputs: function(**inputs), specs, example)

    def answer(self, request: dict[str, Tensor]) -> dict[str, Tensor]:
        """`function`, once each input has its rank. The server does not check that."""
        checks = []
        for name, spec in self.specs.items():
            # `tf.rank` would take the signature's word for it.
            rank, shape = tf.raw_ops.Rank(input=request[name]), spec.shape.as_list()
            message = f"The input {name} needs rank {len(shape)}, as in {shape}, but has rank"
            checks.append(tf.raw_ops.Assert(condition=rank == len(shape), data=[message, rank]))
        with tf.control_dependencies(checks):
            return self.function({name: tf.identity(x) for name, x in request.items()})
