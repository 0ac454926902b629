"""Optimizers that touch only the embedding rows that a batch used."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops
from keras.initializers import Constant

from keras_slstm._backend import backend
from keras_slstm._registry import serializable
from keras_slstm._typing import Config, Tensor

if backend.has_ragged:
    from keras_slstm._backend.tensorflow import gradients as sparse


class _LazyOptimizer(keras.optimizers.Optimizer):
    """Applies one rule to a whole variable, or to the rows of an embedding that a step uses."""

    def slot_starts(self) -> dict[str, float]:
        """The name and first value of each thing that the rule remembers about a weight."""
        raise NotImplementedError

    def rule(self, gradient: Tensor, slots: list[Tensor], rate: Tensor) -> tuple[Tensor, list]:
        """Returns what to subtract from the weights, and the new slots."""
        raise NotImplementedError

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        self._slots = [
            self.add_optimizer_variables(variables, name, Constant(start) if start else "zeros")
            for name, start in self.slot_starts().items()
        ]

    def apply(self, grads: Sequence[Tensor], trainable_variables: Any = None) -> None:
        if backend.has_ragged and self.loss_scale_factor is not None:
            grads = list(map(sparse.divisible, grads))
        super().apply(grads, trainable_variables)

    def update_step(self, gradient: Tensor, variable: Tensor, learning_rate: Tensor) -> None:
        slots = [group[self._get_variable_index(variable)] for group in self._slots]
        rows = backend.rows_used(gradient, variable)
        gradient, rate = (ops.cast(x, variable.dtype) for x in (rows.gradient, learning_rate))
        change, remembered = self.rule(gradient, list(map(rows.read, slots)), rate)
        if self.weight_decay and self._use_weight_decay(variable):
            change += rows.read(variable) * (rate * self.weight_decay)
        for slot, values in zip(slots, remembered, strict=True):
            rows.write(slot, values)
        rows.subtract(variable, change)

    def _apply_weight_decay(self, variables: Any) -> None:
        """Left to `update_step`: Keras would rewrite every row."""

    def _clip_gradients(self, gradients: list[Tensor]) -> list[Tensor]:
        return backend.clipped(gradients, self, super()._clip_gradients)


@serializable
class LazyAdagrad(_LazyOptimizer):
    """`keras.optimizers.Adagrad`, at a cost that does not grow with the vocabulary.

    The arguments and results are the same, except that a row takes `weight_decay` only in the
    steps that use it.

    Args:
        learning_rate: A number or a schedule.
        initial_accumulator_value: Where the sums of squared gradients start.
        epsilon: Added to each sum.
        **kwargs: The other arguments of `keras.optimizers.Adagrad`.

    Examples:
        >>> model = keras.Sequential([keras.layers.Embedding(1000, 4)])
        >>> model.compile(ks.LazyAdagrad(0.05), "mse")
        >>> loss = model.train_on_batch(np.array([[3, 7]]), np.ones((1, 2, 4)))  # Moves two rows.
    """

    def __init__(
        self,
        learning_rate: Any = 0.001,
        initial_accumulator_value: float = 0.1,
        epsilon: float = 1e-7,
        **kwargs: Any,
    ):
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.initial_accumulator_value = initial_accumulator_value
        self.epsilon = epsilon

    def slot_starts(self) -> dict[str, float]:
        return {"accumulator": self.initial_accumulator_value}

    def rule(self, gradient: Tensor, slots: list[Tensor], rate: Tensor) -> tuple[Tensor, list]:
        squares = slots[0] + ops.square(gradient)
        return rate * gradient * ops.rsqrt(squares + self.epsilon), [squares]

    def get_config(self) -> Config:
        return {
            **super().get_config(),
            "initial_accumulator_value": self.initial_accumulator_value,
            "epsilon": self.epsilon,
        }


@serializable
class LazyAdam(_LazyOptimizer):
    """`keras.optimizers.Adam`, at a cost that does not grow with the vocabulary.

    A row that a step does not use stays as it is, with its moments, where Adam would let it
    drift on its momentum and take `weight_decay`. All other weights move as under Adam.

    Args:
        learning_rate: A number or a schedule.
        beta_1, beta_2: The decay rates of the two moments.
        epsilon: Added to the root of the second moment.
        **kwargs: The other arguments of `keras.optimizers.Adam`, less `amsgrad`.

    Examples:
        >>> model = keras.Sequential([keras.layers.Embedding(1000, 4)])
        >>> model.compile(ks.LazyAdam(0.01), "mse")
        >>> loss = model.train_on_batch(np.array([[3, 7]]), np.ones((1, 2, 4)))  # Moves two rows.
    """

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        **kwargs: Any,
    ):
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta_1, self.beta_2, self.epsilon = beta_1, beta_2, epsilon

    def slot_starts(self) -> dict[str, float]:
        return {"momentum": 0.0, "velocity": 0.0}

    def rule(self, gradient: Tensor, slots: list[Tensor], rate: Tensor) -> tuple[Tensor, list]:
        m, v = slots
        m = m + (gradient - m) * (1 - self.beta_1)
        v = v + (ops.square(gradient) - v) * (1 - self.beta_2)
        t = ops.cast(self.iterations + 1, rate.dtype)
        rate = rate * ops.sqrt(1 - self.beta_2**t) / (1 - self.beta_1**t)
        return rate * m / (ops.sqrt(v) + self.epsilon), [m, v]

    def get_config(self) -> Config:
        betas = {"beta_1": self.beta_1, "beta_2": self.beta_2}
        return {**super().get_config(), **betas, "epsilon": self.epsilon}
