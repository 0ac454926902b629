"""The recurrence without gates."""

from collections.abc import Sequence

from keras_slstm._registry import serializable
from keras_slstm._typing import Tensor
from keras_slstm.cells.base import Linear
from keras_slstm.cells.sequence_cell import SequenceCell


@serializable
class ElmanCell(SequenceCell):
    """`a' = g(U a + W x + b)` (Elman 1990), with the weights of `keras.layers.SimpleRNNCell`.

    Args:
        units: The width of the state.
        **kwargs: `zoneout`, `weight_dropout`, and the arguments of `keras.layers.SimpleRNNCell`.

    Call arguments:
        inputs: `[batch, dim]`, one step.
        states: A list of one state, `[batch, units]`.
        training: Whether dropout and zoneout draw.

    Returns:
        The output, `[batch, units]`, and the next states.

    Examples:
        >>> layer = keras.layers.RNN(ks.ElmanCell(4))
        >>> tuple(layer(np.ones((2, 5, 3))).shape)
        (2, 4)
    """

    def step(self, x: Tensor, states: Sequence[Tensor], linear: Linear) -> Sequence[Tensor]:
        (a,) = states
        return [self.activation(x + linear(a, self.recurrent_kernel))]
