"""JAX, on which every size is static and the engine's loop is always compiled."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.numpy as jnp
import keras
from jax.extend.core import get_opaque_trace_state

from keras_slstm._backend.base import Backend, Body, Details, Loop, RowsUsed, Traced
from keras_slstm._backend.buffers import Buffers, Rows
from keras_slstm._backend.jax import faults, masks, sparse, steps, tracing
from keras_slstm._typing import Shape, Tensor


class _Compiled(Buffers):
    def function(self, loop: Callable) -> Callable:
        return jax.jit(loop)

    def read(self, buffer: Tensor, at: Rows) -> Tensor:
        return jax.lax.dynamic_slice_in_dim(buffer, at.start, at.size)

    def added(self, buffer: Tensor, places: Tensor, rows: Tensor) -> Tensor:
        return buffer.at[places].add(rows)


class Jax(Backend):
    compiled = _Compiled()
    has_static_shapes = replaces_values = True

    def is_concrete(self, values: Tensor) -> bool:
        return not isinstance(values, jax.core.Tracer)

    def eagerly(self) -> AbstractContextManager:
        return jax.ensure_compile_time_eval()

    def version(self, tensor: Tensor) -> Hashable:
        return get_opaque_trace_state()

    def mask_of(self, values: Tensor) -> Tensor | None:
        return masks.mask_of(values)

    def set_mask(self, values: Tensor, mask: Tensor) -> None:
        masks.set_mask(values, mask)

    def take(self, values: Tensor, indices: Tensor) -> Tensor:
        return jnp.take(values, indices, axis=0, mode="clip")

    def look_up(self, table: keras.Variable, ids: Tensor) -> Tensor:
        return sparse.look_up(table.value, ids)

    def segment_sum(self, values: Tensor, ids: Tensor, count: Tensor) -> Tensor:
        return jax.ops.segment_sum(values, ids, count)

    def argsort(self, keys: Tensor) -> Tensor:
        return jnp.argsort(keys, stable=True).astype("int32")

    def true_places(self, flags: Tensor, room: Tensor) -> Tensor:
        return jnp.flatnonzero(flags, size=room, fill_value=flags.size).astype("int32")

    def put_row(self, values: Tensor, index: Tensor, row: Tensor) -> Tensor:
        return values.at[index].set(row)

    def seeds_for_a_loop(self, generator: keras.random.SeedGenerator) -> Callable[[list], Any]:
        key = generator.next()

        def seed_for(tensors: list[Tensor]) -> Tensor:
            # That loop carries nothing but the states, so their bits must tell the turns apart.
            flat = jnp.concatenate([x.astype("float32").ravel() for x in tensors])
            bits = jax.lax.bitcast_convert_type(jax.lax.stop_gradient(flat), "uint32")
            odd = 2 * jnp.arange(bits.size, dtype="uint32") + 1
            return jax.random.fold_in(key, jnp.sum((bits ^ (bits >> 16)) * odd))

        return seed_for

    def uniform(self, shape: Shape, seed: Tensor, step: Tensor) -> Tensor:
        return jax.random.uniform(jax.random.fold_in(jax.random.key(seed), step), shape, "float32")

    def rows_used(self, gradient: Tensor, variable: keras.Variable) -> RowsUsed:
        return sparse.rows_used(gradient, variable)

    def clipped(self, gradients: list[Tensor], optimizer: keras.Optimizer, clip: Callable) -> list:
        return sparse.clipped(gradients, clip)

    def steps(self) -> type:
        return steps.JaxSteps

    def checked(self, value: Tensor, flags: Tensor, message: str, details: Details) -> Tensor:
        if self.is_concrete(flags):
            with self.eagerly():
                return super().checked(value, flags, message, details)
        if not flags.size:
            return value
        return faults.checked(value, jnp.any(flags), message, details(jnp.argmax(flags)))

    def required(self, value: Tensor, holds: Tensor, message: str, *numbers: Tensor) -> Tensor:
        if self.is_concrete(holds):
            return super().required(value, holds, message, *numbers)
        return faults.checked(value, ~holds, message, numbers)

    def raises_safely(self) -> bool:
        return faults.are_collected() or self.is_concrete(jnp.zeros(()) + 0)

    def cond(self, holds: Tensor, if_true: Callable, if_false: Callable) -> Any:
        if self.is_concrete(holds):
            return super().cond(holds, if_true, if_false)
        return jax.lax.cond(holds, if_true, if_false)

    def while_loop(self, going: Callable, body: Callable, values: Sequence[Any]) -> Any:
        # Outside a trace, a new `lax.while_loop` would be compiled at every call.
        if self.is_concrete(going(*values)):
            return super().while_loop(going, body, values)
        return jax.lax.while_loop(lambda v: going(*v), lambda v: tuple(body(*v)), tuple(values))

    def pure_scan(
        self, body: Body, states: list[Tensor], inputs: list[Tensor], return_outputs: bool
    ) -> tuple[list[Tensor], Tensor | None]:
        def turn(states: list[Tensor], pieces: list[Tensor]) -> tuple:
            states = body(states, pieces)
            return states, states[0] if return_outputs else None

        return jax.lax.scan(turn, states, inputs)

    def function(self, function: Callable, layer: keras.Layer) -> Callable:
        return tracing.inference_function(function, layer)

    def loop_for(self, tensors: Any, layer: keras.Layer, training: bool) -> Loop:
        return Loop.BUFFERED

    def trace(self, function: Callable, *specs: Any) -> Traced:
        return tracing.trace(function, specs)

    def trace_pullback(self, function: Callable, *specs: Any, upstream: Any) -> Traced:
        return tracing.trace_pullback(function, specs)

    def with_gradient(
        self, plain: Callable, forward: Callable, backward: Callable, arguments: Any
    ) -> Any:
        return tracing.with_gradient(plain, forward, backward, arguments)
