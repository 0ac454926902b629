"""Gated recurrent units. Their update gate `u = 1` overwrites; Keras's `z = 1` keeps."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_slstm._registry import serializable
from keras_slstm._typing import Config, Shape, Tensor
from keras_slstm.cells._conversion import converted, require_built
from keras_slstm.cells.base import GatedCell, Linear
from keras_slstm.cells.sequence_cell import SequenceCell


def _overwrite(c: Tensor, candidate: Tensor, u: Tensor) -> Tensor:
    """`u ⊙ c̃ + (1 − u) ⊙ c`, with one product fewer."""
    return c + u * (candidate - c)


@serializable
class SimpleGRUCell(GatedCell, SequenceCell):
    """A GRU with an update gate and no reset gate.

    ```
    u  = σ(U_u c + W_u x + b_u)
    c̃  = tanh(U_c c + W_c x + b_c)
    c' = u ⊙ c̃ + (1 − u) ⊙ c
    ```

    Args:
        units: The width of the state.
        **kwargs: `zoneout`, `weight_dropout`, and the arguments of `keras.layers.GRUCell`.

    Call arguments:
        inputs: `[batch, dim]`, one step.
        states: A list of one state, `[batch, units]`.
        training: Whether dropout and zoneout draw.

    Returns:
        The output, `[batch, units]`, and the next states.

    Examples:
        >>> layer = keras.layers.RNN(ks.SimpleGRUCell(4))
        >>> tuple(layer(np.ones((2, 5, 3))).shape)
        (2, 4)
    """

    num_gates = 2

    def step(self, x: Tensor, states: Sequence[Tensor], linear: Linear) -> Sequence[Tensor]:
        (c,) = states
        u, candidate = ops.split(x + linear(c, self.recurrent_kernel), 2, axis=1)
        return [_overwrite(c, self.activation(candidate), self.recurrent_activation(u))]


@serializable
class FullGRUCell(GatedCell, SequenceCell):
    """The GRU of Cho et al. 2014.

    ```
    u, r = σ(U c + W x + b)
    c̃    = tanh(U_c (r ⊙ c) + W_c x + b_c)
    c'   = u ⊙ c̃ + (1 − u) ⊙ c
    ```

    Args:
        units: The width of the state.
        reset_after: Use `r ⊙ (U_c c + b)` for `U_c (r ⊙ c)`, as Keras does by default.
        **kwargs: `zoneout`, `weight_dropout`, and the arguments of `keras.layers.GRUCell`.

    Call arguments:
        inputs: `[batch, dim]`, one step.
        states: A list of one state, `[batch, units]`.
        training: Whether dropout and zoneout draw.

    Returns:
        The output, `[batch, units]`, and the next states.

    Examples:
        >>> layer = keras.layers.RNN(ks.FullGRUCell(4, reset_after=True))
        >>> tuple(layer(np.ones((2, 5, 3))).shape)
        (2, 4)
    """

    num_gates = 3

    def __init__(self, *args: Any, reset_after: bool = False, **kwargs: Any):
        super().__init__(*args, **kwargs)
        self.reset_after = reset_after

    def build(self, input_shape: Shape) -> None:
        units = self.units
        if self.reset_after:
            super().build(input_shape)
            self.candidate_bias = self.add_bias(units, "candidate_bias")
        else:
            self.kernel = self.add_kernel(input_shape[-1], 3 * units)
            self.recurrent_kernel = self.add_recurrent_kernel(units, 2 * units)
            self.candidate_kernel = self.add_recurrent_kernel(units, units, "candidate_kernel")
            self.bias = self.add_bias(3 * units)

    def step(self, x: Tensor, states: Sequence[Tensor], linear: Linear) -> Sequence[Tensor]:
        (c,) = states
        x_u, x_r, x_c = ops.split(x, 3, axis=1)
        recurrent = ops.split(linear(c, self.recurrent_kernel), 3 if self.reset_after else 2, 1)
        u = self.recurrent_activation(x_u + recurrent[0])
        r = self.recurrent_activation(x_r + recurrent[1])
        if not self.reset_after:
            remembered = linear(r * c, self.candidate_kernel)
        elif self.use_bias:
            remembered = r * (recurrent[2] + self.candidate_bias)
        else:
            remembered = r * recurrent[2]
        return [_overwrite(c, self.activation(x_c + remembered), u)]

    @classmethod
    def from_keras(cls, cell: keras.layers.GRUCell) -> FullGRUCell:
        """A built cell that computes the same as the built `keras.layers.GRUCell`."""
        require_built(cell, keras.layers.GRUCell)
        kernel, recurrent, *bias = _negate_update_gate(cell, cell.get_weights())
        gates = 2 * cell.units
        if not cell.reset_after:
            return converted(cell, cls, [kernel, *np.split(recurrent, [gates], axis=1), *bias])
        if cell.use_bias:
            # Keras has two biases for each gate; only the candidate's two differ in effect.
            input_bias, recurrent_bias = bias[0]
            input_bias[:gates] += recurrent_bias[:gates]
            bias = [input_bias, recurrent_bias[gates:]]
        return converted(cell, cls, [kernel, recurrent, *bias])

    def to_keras(self) -> keras.layers.GRUCell:
        """A built `keras.layers.GRUCell` that computes the same."""
        require_built(self, FullGRUCell)
        kernel, recurrent, *rest = self.get_weights()
        if not self.reset_after:
            recurrent = np.concatenate([recurrent, rest.pop(0)], axis=1)
        elif self.use_bias:
            rest = [np.stack([rest[0], np.pad(rest[1], (2 * self.units, 0))])]
        weights = _negate_update_gate(self, [kernel, recurrent, *rest])
        return converted(self, keras.layers.GRUCell, weights)

    def get_config(self) -> Config:
        return {**super().get_config(), "reset_after": self.reset_after}


def _negate_update_gate(cell: Any, weights: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Turns `z` into `u = 1 − z`, or back, which takes a gate with `g(−x) = 1 − g(x)`."""
    gate, points = cell.recurrent_activation, ops.linspace(-8.0, 8.0, 65)[None]
    if not np.allclose(ops.convert_to_numpy(gate(points) + gate(-points)), 1, atol=1e-5):
        raise ValueError(
            f"Cell '{cell.name}' cannot be converted: its recurrent_activation is not symmetric, "
            "g(-x) = 1 - g(x), and the two cells use their update gates in opposite senses."
        )
    signs = np.repeat(np.array([-1, 1, 1], "int8"), cell.units)
    return [weight * signs for weight in weights]
