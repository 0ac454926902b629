"""The LSTM and its variants. Each has the states `[h, c]`."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_slstm._registry import serializable
from keras_slstm._typing import Config, Shape, Tensor
from keras_slstm.cells._conversion import converted, require_built
from keras_slstm.cells.base import Linear, MemoryCell, standardized
from keras_slstm.cells.sequence_cell import SequenceCell

_CLIPPED = "knows_clipping"


class _ChainLSTMCell(MemoryCell, SequenceCell):
    #: The order of the pre-activations in each weight; "g" is the candidate.
    gates = "ifgo"

    def build(self, input_shape: Shape) -> None:
        width = len(self.gates) * self.units
        self.kernel = self.add_kernel(input_shape[-1], width)
        self.recurrent_kernel = self.add_recurrent_kernel(self.units, width)
        self.bias = self.add_gate_bias(self.gates)


@serializable
class BasicLSTMCell(_ChainLSTMCell):
    """The standard LSTM, with the weights of `keras.layers.LSTMCell`.

    ```
    i, f, o = σ(U h + W x + b)
    c' = f ⊙ c + i ⊙ tanh(U_c h + W_c x + b_c)
    h' = o ⊙ tanh c'
    ```

    Args:
        units: The width of `h` and `c`.
        **kwargs: `memory_clip`, `zoneout`, `weight_dropout`, and the arguments of
            `keras.layers.LSTMCell`.

    Call arguments:
        inputs: `[batch, dim]`, one step.
        states: The list `[h, c]`, each `[batch, units]`.
        training: Whether dropout and zoneout draw.

    Returns:
        The output, `[batch, units]`, and the next states.

    Examples:
        >>> layer = ks.FastRNN(ks.BasicLSTMCell(4, zoneout=0.1))
        >>> tuple(layer(np.ones((2, 5, 3))).shape)
        (2, 4)
    """

    def step(self, x: Tensor, states: Sequence[Tensor], linear: Linear) -> Sequence[Tensor]:
        sigma, tanh = self.recurrent_activation, self.activation
        h, c = states
        i, f, g, o = ops.split(x + linear(h, self.recurrent_kernel), 4, axis=1)
        c = self.clip(sigma(f) * c + sigma(i) * tanh(g))
        return sigma(o) * tanh(c), c

    @classmethod
    def from_keras(cls, cell: keras.layers.LSTMCell) -> BasicLSTMCell:
        """A built cell that computes the same as the built `keras.layers.LSTMCell`."""
        require_built(cell, keras.layers.LSTMCell)
        return converted(cell, cls, cell.get_weights())

    def to_keras(self) -> keras.layers.LSTMCell:
        """A built `keras.layers.LSTMCell` that computes the same."""
        require_built(self, BasicLSTMCell)
        return converted(self, keras.layers.LSTMCell, self.get_weights())


@serializable
class PeepholeLSTMCell(_ChainLSTMCell):
    """An LSTM whose gates also read the memory (Gers and Schmidhuber 2000).

    `p_i ⊙ c`, `p_f ⊙ c` and `p_o ⊙ c'` are added inside the gates. They start at zero.

    Args:
        units: The width of `h` and `c`.
        **kwargs: `memory_clip`, `zoneout`, `weight_dropout`, and the arguments of
            `keras.layers.LSTMCell`.

    Call arguments:
        inputs: `[batch, dim]`, one step.
        states: The list `[h, c]`, each `[batch, units]`.
        training: Whether dropout and zoneout draw.

    Returns:
        The output, `[batch, units]`, and the next states.

    Examples:
        >>> layer = keras.layers.RNN(ks.PeepholeLSTMCell(4))
        >>> tuple(layer(np.ones((2, 5, 3))).shape)
        (2, 4)
    """

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        self.peepholes = self.add_recurrent_kernel(3, self.units, "peepholes", "zeros")

    def step(self, x: Tensor, states: Sequence[Tensor], linear: Linear) -> Sequence[Tensor]:
        sigma, tanh = self.recurrent_activation, self.activation
        h, c = states
        p_i, p_f, p_o = ops.split(self.peepholes, 3)
        i, f, g, o = ops.split(x + linear(h, self.recurrent_kernel), 4, axis=1)
        c = self.clip(sigma(f + p_f * c) * c + sigma(i + p_i * c) * tanh(g))
        return sigma(o + p_o * c) * tanh(c), c


@serializable
class CoupledLSTMCell(_ChainLSTMCell):
    """An LSTM that forgets as much as it writes: `f = 1 − i` (Greff et al. 2017).

    `unit_forget_bias` starts the bias of `i` at −1, which opens `f` as it does in other LSTMs.

    Args:
        units: The width of `h` and `c`.
        **kwargs: `memory_clip`, `zoneout`, `weight_dropout`, and the arguments of
            `keras.layers.LSTMCell`.

    Call arguments:
        inputs: `[batch, dim]`, one step.
        states: The list `[h, c]`, each `[batch, units]`.
        training: Whether dropout and zoneout draw.

    Returns:
        The output, `[batch, units]`, and the next states.

    Examples:
        >>> layer = keras.layers.RNN(ks.CoupledLSTMCell(4))
        >>> tuple(layer(np.ones((2, 5, 3))).shape)
        (2, 4)
    """

    gates = "igo"
    forget_bias_start = ("i", -1.0)

    def step(self, x: Tensor, states: Sequence[Tensor], linear: Linear) -> Sequence[Tensor]:
        sigma, tanh = self.recurrent_activation, self.activation
        h, c = states
        i, g, o = ops.split(x + linear(h, self.recurrent_kernel), 3, axis=1)
        c = self.clip(c + sigma(i) * (tanh(g) - c))
        return sigma(o) * tanh(c), c


@serializable
class LayerNormLSTMCell(_ChainLSTMCell):
    """An LSTM with `U h`, `W x` and the `c'` inside `tanh` layer-normalised (Ba et al. 2016).

    Args:
        units: The width of `h` and `c`.
        epsilon: Added to each variance.
        **kwargs: `memory_clip`, `zoneout`, `weight_dropout`, and the arguments of
            `keras.layers.LSTMCell`.

    Call arguments:
        inputs: `[batch, dim]`, one step.
        states: The list `[h, c]`, each `[batch, units]`.
        training: Whether dropout and zoneout draw.

    Returns:
        The output, `[batch, units]`, and the next states.

    Examples:
        >>> layer = keras.layers.RNN(ks.LayerNormLSTMCell(4))
        >>> tuple(layer(np.ones((2, 5, 3))).shape)
        (2, 4)
    """

    def __init__(self, *args: Any, epsilon: float = 1e-5, **kwargs: Any):
        super().__init__(*args, **kwargs)
        self.epsilon = epsilon

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        self.input_gain = self.add_weight((4 * self.units,), "ones", name="input_gain")
        self.recurrent_gain = self.add_weight((4 * self.units,), "ones", name="recurrent_gain")
        self.memory_gain = self.add_weight((self.units,), "ones", name="memory_gain")
        self.memory_bias = self.add_bias(self.units, "memory_bias")

    def project(self, x: Tensor) -> Tensor:
        return self._normalize(ops.matmul(x, self.kernel), self.input_gain, self.bias)

    def step(self, x: Tensor, states: Sequence[Tensor], linear: Linear) -> Sequence[Tensor]:
        sigma, tanh = self.recurrent_activation, self.activation
        h, c = states
        recurrent = self._normalize(linear(h, self.recurrent_kernel), self.recurrent_gain)
        i, f, g, o = ops.split(x + recurrent, 4, axis=1)
        c = self.clip(sigma(f) * c + sigma(i) * tanh(g))
        return sigma(o) * tanh(self._normalize(c, self.memory_gain, self.memory_bias)), c

    def _normalize(self, x: Tensor, gain: Tensor, bias: Tensor | None = None) -> Tensor:
        scaled = standardized(x, self.epsilon) * gain
        return scaled if bias is None else scaled + bias

    def get_config(self) -> Config:
        return {**super().get_config(), "epsilon": self.epsilon}


@serializable
class MemoryLSTMCell(_ChainLSTMCell):
    """An LSTM whose gates read the memory in place of the output.

    ```
    u, f, o = σ(U c + W x + b)
    c' = u ⊙ tanh(U_c c + W_c x + b_c) + f ⊙ c
    y  = o ⊙ tanh c'
    ```

    Args:
        units: The width of `h` and `c`.
        memory_clip: The bound on `c`. Without one, a long text drives the gates to 0 or 1, and
            nothing is learned. Loading weights saved without a bound, as in 0.1.0, takes it off.
        **kwargs: `zoneout`, `weight_dropout`, and the arguments of `keras.layers.LSTMCell`.

    Call arguments:
        inputs: `[batch, dim]`, one step.
        states: The list `[h, c]`, each `[batch, units]`.
        training: Whether dropout and zoneout draw.

    Returns:
        The output, `[batch, units]`, and the next states.

    Examples:
        >>> layer = keras.layers.RNN(ks.MemoryLSTMCell(4))
        >>> tuple(layer(np.ones((2, 5, 3))).shape)
        (2, 4)
    """

    gates = "ufgo"

    def __init__(self, *args: Any, memory_clip: float | None = 1.0, **kwargs: Any):
        super().__init__(*args, memory_clip=memory_clip, **kwargs)

    def step(self, x: Tensor, states: Sequence[Tensor], linear: Linear) -> Sequence[Tensor]:
        sigma, tanh = self.recurrent_activation, self.activation
        _, c = states
        u, f, g, o = ops.split(x + linear(c, self.recurrent_kernel), 4, axis=1)
        c = self.clip(sigma(u) * tanh(g) + sigma(f) * c)
        return sigma(o) * tanh(c), c

    @classmethod
    def from_config(cls, config: Config) -> MemoryLSTMCell:
        return cls(**{"memory_clip": None, **config})  # As the cells of 0.1.0 were.

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        if self.memory_clip is not None:
            store[_CLIPPED] = np.ones(1)

    def load_own_variables(self, store: Any) -> None:
        keys = list(store.keys())
        super().load_own_variables({key: store[key] for key in keys if key != _CLIPPED})
        if _CLIPPED not in keys:
            self.memory_clip = None
