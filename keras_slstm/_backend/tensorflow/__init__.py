"""TensorFlow, whose traces take tensors of any size, ragged ones and strings too."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import keras
import tensorflow as tf

from keras_slstm._backend.base import Backend, Body, Details, Loop, RowsUsed, Traced
from keras_slstm._backend.tensorflow import (
    buffers,
    checks,
    gradients,
    kernels,
    loops,
    portable,
    purpose,
    steps,
    tracing,
)
from keras_slstm._backend.tensorflow.custom_gradients import custom_gradient
from keras_slstm._typing import Shape, Tensor


class _KeptInEachReplica:
    def __init__(self, start: Callable[[], Tensor]):
        self._shape = [size or None for size in start().shape]
        self._variable = tf.Variable(
            start,
            trainable=False,
            # Given a rank, the graph optimizer takes the old batch size to equal the new one.
            shape=tf.TensorShape(None),
            synchronization=tf.VariableSynchronization.ON_READ,
            aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA,
        )
        self.assign = self._variable.assign

    def read(self) -> Tensor:
        return tf.ensure_shape(tf.convert_to_tensor(self._variable), self._shape)


class TensorFlow(Backend):
    has_ragged = True
    op_errors = (tf.errors.OpError,)
    compiled, in_place = buffers.Compiled(), buffers.InPlace()

    def is_ragged(self, values: Any) -> bool:
        return isinstance(values, tf.RaggedTensor)

    def is_concrete(self, values: Tensor) -> bool:
        return not tf.is_symbolic_tensor(values)

    def has_dummy_data(self) -> bool:
        """Keras only traces the model then, so no check runs."""
        return False

    def eagerly(self) -> AbstractContextManager:
        return tf.init_scope()

    def as_written(self, function: Callable) -> Callable:
        return tf.autograph.experimental.do_not_convert(function)

    def version(self, tensor: Tensor) -> Hashable:
        if isinstance(tensor, tf.Variable):
            return object()
        return None if tf.executing_eagerly() else id(tf.compat.v1.get_default_graph())

    def kept_with(self, tensor: Tensor, usual: list) -> list:
        if tf.executing_eagerly():
            return usual
        tensor._results = getattr(tensor, "_results", [])
        return tensor._results

    def value_of(self, variable: keras.Variable) -> Tensor:
        return tf.convert_to_tensor(variable)

    def take(self, values: Tensor, indices: Tensor) -> Tensor:
        if portable.runtime():
            return portable.take(values, indices)
        if values.dtype.is_floating:
            # The gradient of `tf.gather` is sparse, and a reshape makes it dense without a warning.
            # A custom gradient would not survive in the loop of a SavedModel.
            values = tf.reshape(values, tf.shape(values))
        return tf.gather(values, indices)

    def take_once(self, values: Tensor, indices: Tensor) -> Tensor:
        if portable.runtime() or not values.dtype.is_floating:
            return self.take(values, indices)
        return kernels.take_once(values, indices)

    def look_up(self, table: keras.Variable, ids: Tensor) -> Tensor:
        return (portable.take if portable.runtime() else tf.gather)(table.value, ids)

    def summed_rows(
        self, table: keras.Variable, ids: Tensor, runs: Tensor, count: Tensor
    ) -> Tensor:
        if self.is_portable():
            return super().summed_rows(table, ids, runs, count)
        # This never holds all the rows, which for one long word would be many times its size.
        return tf.sparse.segment_sum(table.value, ids, runs, count, sparse_gradient=True)

    def once_for_each(self, ids: Tensor, look_up: Callable[[Tensor], Tensor]) -> Tensor:
        distinct, places = tf.unique(ids)
        return self.take(look_up(distinct), places)

    def segment_sum(self, values: Tensor, ids: Tensor, count: Tensor) -> Tensor:
        total = portable.segment_sum if portable.runtime() else tf.math.unsorted_segment_sum
        return total(values, ids, count)

    def run_sums(self, values: Tensor, ids: Tensor, count: Tensor) -> Tensor:
        if portable.runtime():
            return super().run_sums(values, ids, count)
        sums = tf.math.segment_sum(values, ids)
        sums.set_shape([tf.get_static_value(count), *values.shape[1:]])
        return sums

    def repeated(self, values: Tensor, ids: Tensor) -> Tensor:
        if portable.runtime():
            return super().repeated(values, ids)

        @custom_gradient
        def repeat(values: Tensor) -> tuple[list[Tensor], Callable]:
            return [tf.gather(values, ids)], lambda d: tf.math.segment_sum(d, ids)

        return repeat(values)[0]

    def argsort(self, keys: Tensor) -> Tensor:
        return portable.argsort(keys) if portable.runtime() else tf.argsort(keys, stable=True)

    def argmax(self, values: Tensor, axis: int) -> Tensor:
        # Keras first rewrites every negative zero, which takes longer than the search.
        return tf.argmax(values, axis, output_type=tf.int32)

    def true_places(self, flags: Tensor, room: Tensor) -> Tensor:
        return tf.cast(tf.reshape(tf.where(flags), [-1]), tf.int32)

    def transposed_product(self, a: Tensor, b: Tensor) -> Tensor:
        return tf.matmul(a, b, transpose_a=True)

    def product_with_rows(self, a: Tensor, b: Tensor) -> Tensor:
        return tf.matmul(a, b, transpose_b=True)

    def put_row(self, values: Tensor, index: Tensor, row: Tensor) -> Tensor:
        return tf.tensor_scatter_nd_update(values, tf.reshape(index, [1, 1]), row[None])

    def uniform(self, shape: Shape, seed: Tensor, step: Tensor) -> Tensor:
        return tf.random.stateless_uniform(shape, [tf.cast(x, tf.int64) for x in (seed, step)])

    def batched_product(self, a: Tensor, b: Tensor, transpose_b: bool = False) -> Tensor:
        return kernels.batched_product(a, b, transpose_b)

    def crossentropy(self, labels: Tensor, logits: Tensor, smoothing: float = 0.0) -> Tensor:
        if smoothing:
            return kernels.smoothed_crossentropy(labels, logits, smoothing)
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)

    def rows_used(self, gradient: Tensor, variable: keras.Variable) -> RowsUsed:
        return gradients.SparseRows(gradient)

    def clipped(self, dense_or_sparse: list, optimizer: keras.Optimizer, _: Callable) -> list:
        return gradients.clipped(dense_or_sparse, gradients.Limits.of(optimizer))

    def kept(self, start: Callable[[], Tensor]) -> Any:
        return _KeptInEachReplica(start)

    def steps(self) -> type:
        return steps.Steps

    def count_replicas(self) -> int:
        return gradients.count_replicas()

    def mean_over_replicas(self, value: Tensor) -> Tensor:
        if self.count_replicas() == 1:
            return value
        return tf.distribute.get_replica_context().all_reduce("MEAN", value)

    def checked(self, value: Tensor, faults: Tensor, message: str, details: Details) -> Tensor:
        if not portable.runtime():
            return checks.checked(value, faults, message, details)
        portable.note(faults)
        return value

    def time_major(self, values: Tensor) -> Tensor:
        return super().time_major(portable.before_transposing(values))

    def is_portable(self) -> bool:
        return portable.runtime() is not None

    def unless_broken(self, values: Tensor) -> Tensor:
        return portable.unless_broken(values) if self.is_portable() else values

    def required(self, value: Tensor, holds: Tensor, message: str, *numbers: Tensor) -> Tensor:
        if self.is_concrete(holds):
            return super().required(value, holds, message, *numbers)
        return checks.asserted(value, holds, message, numbers)

    def raises_safely(self) -> bool:
        return not purpose.is_under_xla()

    def cond(self, holds: Tensor, if_true: Callable, if_false: Callable) -> Any:
        return (super().cond if self.is_concrete(holds) else tf.cond)(holds, if_true, if_false)

    def while_loop(self, going: Callable, body: Callable, values: Sequence[Any]) -> Any:
        return loops.while_loop(going, body, values)

    def scan(
        self,
        body: Body,
        states: list[Tensor],
        inputs: list[Tensor],
        lengths: list[Tensor] | None = None,
        return_outputs: bool = True,
    ) -> tuple[list[Tensor], Tensor | None]:
        if portable.needs_own_scan(states, lengths):
            return portable.scan(body, states, inputs, lengths, return_outputs)
        scan = super().scan if tf.executing_eagerly() else loops.scan
        return scan(body, states, inputs, lengths, return_outputs)

    def split(self, values: Tensor, lengths: Any) -> Sequence[Tensor]:
        return tf.split(values, lengths)

    def function(self, function: Callable, layer: keras.Layer) -> Callable:
        return tracing.inference_function(function)

    def loop_for(self, tensors: Any, layer: keras.Layer, training: bool) -> Loop:
        return purpose.loop_for(tensors, layer, training)

    def trace(self, function: Callable, *specs: Any) -> Traced:
        return tracing.trace(function, specs)

    def trace_pullback(self, function: Callable, *specs: Any, upstream: Any) -> Traced:
        return tracing.trace_pullback(function, (*specs, upstream))

    def with_gradient(
        self, plain: Callable, forward: Callable, backward: Callable, arguments: Any
    ) -> Any:
        return tracing.with_gradient(forward, backward, arguments)
