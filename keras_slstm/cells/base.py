"""What sequence cells and tree cells share: their options, weights and matrix products."""

from collections.abc import Callable
from typing import Any, Protocol

import keras
from keras import ops

from keras_slstm._typing import Config, Shape, Tensor

#: Under the `id` of each kernel, its mask for weight dropout.
KernelMasks = dict[int, Tensor]


def require_rate(name: str, rate: float) -> None:
    if not 0 <= rate < 1:
        raise ValueError(f"`{name}` must be in [0, 1). Received: {name}={rate}")


class Linear(Protocol):
    """The matrix product that a cell's `step` is given: `x @ kernel` for `x` of rank 2.

    Recurrent dropout masks `x`, unless `drop` is false.
    """

    def __call__(self, x: Tensor, kernel: Tensor, drop: bool = True) -> Tensor: ...


def make_linear(
    matmul: Callable[[Tensor, Tensor], Tensor] = ops.matmul,
    mask_for: Callable[[Tensor], Tensor] | None = None,
) -> Linear:
    """Adds recurrent dropout to `matmul`. `mask_for(x)` is a `[rows of x, units]` mask."""

    def linear(x: Tensor, kernel: Tensor, drop: bool = True) -> Tensor:
        if len(x.shape) != 2:
            raise ValueError(f"`linear` multiplies a [rows, width] matrix. Received: {x.shape}")
        if drop and mask_for is not None:
            mask, width = mask_for(x), x.shape[1]
            if width != mask.shape[1]:
                # States laid side by side each get the same mask.
                mask = ops.tile(mask, (1, -(-width // mask.shape[1])))[:, :width]
            x = x * mask
        return matmul(x, kernel)

    return linear


def affine(x: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
    """`x @ kernel + bias`, for a bias that may be absent."""
    product = ops.matmul(x, kernel)
    if bias is not None and keras.backend.standardize_dtype(product.dtype) == "bfloat16":
        # Here the fused kernel is worth its cost, as it rounds only once.
        return product + bias
    return plus_bias(product, bias)


def plus_bias(product: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return product
    if product.shape[0] is not None:
        return product + bias
    # The extra axis stops TensorFlow from fusing the sum with the product. On a CPU that kernel
    # takes 2 ms and keeps 700 kB for each new number of rows.
    return ops.squeeze(ops.add(ops.expand_dims(product, 0), bias), 0)


def standardized(x: Tensor, epsilon: float) -> Tensor:
    """`x` with a mean of 0 and a variance of 1 along its last axis."""
    # A variance overflows or vanishes in half precision.
    wide = ops.cast(x, "float64" if "float64" in str(x.dtype) else "float32")
    centred = wide - ops.mean(wide, axis=-1, keepdims=True)
    variance = ops.mean(ops.square(centred), axis=-1, keepdims=True)
    return ops.cast(centred * ops.rsqrt(variance + epsilon), x.dtype)


# `SimpleRNNCell` brings Keras's standard cell arguments, and deriving from it is the public way
# to have `keras.layers.RNN` draw one dropout mask for each sequence.
class Cell(keras.layers.SimpleRNNCell):
    """A recurrence in two parts: `project`, which needs no state, and `step`, which does."""

    #: How many states the cell carries, each `units` wide. The first is its output.
    num_states = 1
    #: How many `units`-wide pre-activations the default `build` makes weights for.
    num_gates = 1

    _recurrent_ids: frozenset[int] = frozenset()

    def __init__(self, units: int, activation: Any = "tanh", use_bias: bool = True, **kwargs: Any):
        for name in ("dropout", "recurrent_dropout", "weight_dropout"):
            require_rate(name, kwargs.get(name, 0))
        weight_dropout = kwargs.pop("weight_dropout", 0.0)
        super().__init__(units, activation=activation, use_bias=use_bias, **kwargs)
        self.weight_dropout = weight_dropout
        self.state_size = self.units if self.num_states == 1 else [self.units] * self.num_states

    def build(self, input_shape: Shape) -> None:
        width = self.num_gates * self.units
        self.kernel = self.add_kernel(input_shape[-1], width)
        self.recurrent_kernel = self.add_recurrent_kernel(self.recurrent_width, width)
        self.bias = self.add_bias(width)

    @property
    def recurrent_width(self) -> int:
        """The number of rows in the default `recurrent_kernel`."""
        return self.units

    def project(self, x: Tensor) -> Any:
        """The work that needs no state, done for all steps or nodes at once: `W x + b`.

        It may return a tensor or a tuple of tensors, with a row for each row of `x`.
        """
        return affine(x, self.kernel, self.bias)

    def add_kernel(self, rows: int, columns: int, name: str = "kernel") -> keras.Variable:
        """Adds a weight that takes the cell's `kernel_*` options."""
        return self._add_with_options("kernel", (rows, columns), name)

    def add_recurrent_kernel(
        self, rows: int, columns: int, name: str = "recurrent_kernel", initializer: Any = None
    ) -> keras.Variable:
        """Adds a weight that takes the cell's `recurrent_*` options."""
        kernel = self._add_with_options("recurrent", (rows, columns), name, initializer)
        self._recurrent_ids |= {id(kernel)}
        return kernel

    def add_bias(
        self, width: int, name: str = "bias", initializer: Any = None
    ) -> keras.Variable | None:
        """Adds a weight that takes the cell's `bias_*` options; `None` without `use_bias`."""
        if not self.use_bias:
            return None
        return self._add_with_options("bias", (width,), name, initializer)

    def _add_with_options(
        self, kind: str, shape: Shape, name: str, initializer: Any = None
    ) -> keras.Variable:
        return self.add_weight(
            shape=shape,
            name=name,
            initializer=initializer or getattr(self, f"{kind}_initializer"),
            regularizer=getattr(self, f"{kind}_regularizer"),
            constraint=getattr(self, f"{kind}_constraint"),
        )

    def _draw_kernel_masks(self) -> KernelMasks:
        rate, seed = self.weight_dropout, self.seed_generator
        return {
            id(kernel): keras.random.dropout(
                ops.ones(kernel.shape, self.compute_dtype), rate, seed=seed
            )
            for kernel in (self.weights if rate else ())
            if id(kernel) in self._recurrent_ids
        }

    def get_config(self) -> Config:
        return {**super().get_config(), "weight_dropout": self.weight_dropout}

    def get_initial_state(self, batch_size: Any = None) -> list[Tensor]:
        shape = (batch_size, self.units)
        return [ops.zeros(shape, dtype=self.compute_dtype) for _ in range(self.num_states)]

    def checked_states(self, states: Any, verb: str = "return") -> list[Tensor]:
        """What a cell returned or was given, as a list, or an error that says what is wrong."""
        states = keras.tree.flatten(states)
        shapes = [tuple(state.shape) for state in states]
        if [shape[1:] for shape in shapes] != [(self.units,)] * self.num_states:
            raise ValueError(
                f"{type(self).__name__} must {verb} num_states={self.num_states} states of shape "
                f"(rows, {self.units}). Received shapes: {shapes}"
            )
        return states


class GatedCell(Cell):
    """A cell with gates, which apply `recurrent_activation`."""

    def __init__(
        self,
        units: int,
        activation: Any = "tanh",
        recurrent_activation: Any = "sigmoid",
        use_bias: bool = True,
        **kwargs: Any,
    ):
        super().__init__(units, activation=activation, use_bias=use_bias, **kwargs)
        self.recurrent_activation = keras.activations.get(recurrent_activation)

    def get_config(self) -> Config:
        gate = keras.activations.serialize(self.recurrent_activation)
        return {**super().get_config(), "recurrent_activation": gate}


class MemoryCell(GatedCell):
    """A gated cell whose states are an output `h` and a memory `c`, as in every LSTM."""

    num_states = 2
    #: The gate whose bias `unit_forget_bias` sets, and the value that it starts at.
    forget_bias_start = ("f", 1.0)

    def __init__(
        self,
        *args: Any,
        unit_forget_bias: bool = True,
        memory_clip: float | None = None,
        **kwargs: Any,
    ):
        if memory_clip is not None and not memory_clip > 0:
            raise ValueError(f"`memory_clip` must be positive, or None. Received: {memory_clip}")
        super().__init__(*args, **kwargs)
        self.unit_forget_bias, self.memory_clip = unit_forget_bias, memory_clip

    def clip(self, c: Tensor) -> Tensor:
        """A new memory, within `memory_clip`."""
        if self.memory_clip is None:
            return c
        return ops.clip(c, -self.memory_clip, self.memory_clip)

    def add_gate_bias(self, gates: str, name: str = "bias") -> keras.Variable | None:
        """Adds the bias of `gates`, a letter each, obeying `unit_forget_bias`."""
        forget_gate, start = self.forget_bias_start

        def initializer(shape: Shape, dtype: Any = None) -> Tensor:
            forgets = ops.repeat(ops.array([gate == forget_gate for gate in gates]), self.units)
            usual = self.bias_initializer(shape, dtype)
            return ops.where(forgets, ops.full(shape, start, dtype), usual)

        width = len(gates) * self.units
        return self.add_bias(width, name, initializer if self.unit_forget_bias else None)

    def get_config(self) -> Config:
        own = {"unit_forget_bias": self.unit_forget_bias, "memory_clip": self.memory_clip}
        return {**super().get_config(), **own}
