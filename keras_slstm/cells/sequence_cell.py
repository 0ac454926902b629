"""The contract of a sequence cell."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import keras
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._typing import Config, Shape, Tensor
from keras_slstm.cells.base import Cell, KernelMasks, Linear, make_linear, require_rate


@dataclass(frozen=True)
class Noise:
    """What training draws once for a whole sequence. A mask is `None` if its rate is zero."""

    kernel_masks: KernelMasks
    #: Gives the seed of each step's zoneout.
    next_seed: Callable[[list], Any] | None
    input_mask: Tensor | None = None
    recurrent_mask: Tensor | None = None


def updated(flags: Tensor, following: list[Tensor], states: list[Tensor]) -> list[Tensor]:
    """The next states where `flags` hold, which have one column or one for each state's unit."""
    parts = [flags] * len(states) if flags.shape[1] == 1 else ops.split(flags, len(states), axis=1)
    return [ops.where(*three) for three in zip(parts, following, states, strict=True)]


class SequenceCell(Cell):
    """The base class of cells for `keras.layers.RNN` and `FastRNN`.

    A subclass sets `num_states` and `num_gates`, and writes `step`. By default the cell has a
    `kernel`, a `recurrent_kernel` and a `bias`, each `num_gates * units` wide; override `build`
    and `project` for other weights.

    Args:
        units: The width of the output and of each state.
        zoneout: The chance that a unit keeps its last state in a step of training (Krueger et al.
            2017). At inference, each state keeps that share of the last.
        weight_dropout: The rate on the entries of the recurrent kernels, with one mask for each
            call (Merity et al. 2018).
        **kwargs: The arguments of `keras.layers.SimpleRNNCell`: `activation`, `use_bias`, the
            `kernel_*`, `recurrent_*` and `bias_*` initializers, regularizers and constraints,
            `dropout`, `recurrent_dropout` and `seed`.

    Call arguments:
        inputs: `[batch, dim]`, one step.
        states: `num_states` tensors, each `[batch, units]`.
        training: Whether dropout and zoneout draw.

    Returns:
        The output, `[batch, units]`, and the next states.

    Examples:
        >>> class Leaky(ks.SequenceCell):
        ...     def step(self, x, states, linear):
        ...         (h,) = states
        ...         return [0.9 * h + 0.1 * self.activation(x + linear(h, self.recurrent_kernel))]
        >>> tuple(ks.FastRNN(Leaky(4))(np.ones((2, 5, 3))).shape)
        (2, 4)
    """

    _held: Noise | None = None

    def __init__(self, *args: Any, zoneout: float = 0.0, **kwargs: Any):
        require_rate("zoneout", zoneout)
        super().__init__(*args, **kwargs)
        self.zoneout = zoneout

    def step(self, x: Any, states: Sequence[Tensor], linear: Linear) -> Sequence[Tensor]:
        """Returns the next states, of which the first is the output.

        Args:
            x: What `project` made of this step's input.
            states: `num_states` tensors of shape `[batch, units]`.
            linear: The matrix product to use for recurrent weights.
        """
        raise NotImplementedError(f"{type(self).__name__} must define `step`.")

    def call(self, inputs: Tensor, states: Any, training: bool = False) -> tuple[Tensor, Any]:
        previous = keras.tree.flatten(states)
        if training:
            following = self._in_training(inputs, previous, self._noise(inputs, previous[0]))
        else:
            following = self.checked_states(
                self.step(self.project(inputs), previous, make_linear())
            )
            following = self._expected_zoneout(following, previous)
        return following[0], following if keras.tree.is_nested(states) else following[0]

    def _in_training(self, inputs: Tensor, states: list[Tensor], noise: Noise) -> list[Tensor]:
        def matmul(x: Tensor, kernel: Tensor) -> Tensor:
            mask = noise.kernel_masks.get(id(kernel))
            return ops.matmul(x, kernel if mask is None else kernel * mask)

        if noise.input_mask is not None:
            inputs = inputs * noise.input_mask
        mask = noise.recurrent_mask
        linear = make_linear(matmul, None if mask is None else lambda _: mask)
        following = self.checked_states(self.step(self.project(inputs), states, linear))
        if noise.next_seed is None:
            return following
        updates = self._draw_updates(ops.shape(inputs)[:1], noise.next_seed([inputs, *states]))
        return updated(updates, following, states)

    def _draw_updates(self, rows: tuple, seed: Any) -> Tensor:
        """For each row, which units of the states, side by side, escape zoneout."""
        shape = (*rows, self.num_states * self.units)
        return keras.random.uniform(shape, dtype="float32", seed=seed) >= self.zoneout

    def _expected_zoneout(self, following: list[Tensor], states: list[Tensor]) -> list[Tensor]:
        if not self.zoneout:
            return following
        return [
            new + self.zoneout * (old - new) for new, old in zip(following, states, strict=True)
        ]

    def _noise(self, inputs: Tensor, state: Tensor) -> Noise:
        """An RNN layer holds one draw for a whole sequence.

        Outside one, each call draws anew, where Keras's own cells would keep their first for ever.
        """
        was_held = self._held is not None
        masks = [self.get_dropout_mask(inputs), self.get_recurrent_dropout_mask(state)]
        masks = [None if mask is None else ops.cast(mask, self.compute_dtype) for mask in masks]
        noise = replace(cast(Noise, self._held), input_mask=masks[0], recurrent_mask=masks[1])
        if not was_held:
            self.reset_dropout_mask()
            self.reset_recurrent_dropout_mask()
        return noise

    def get_dropout_mask(self, step_input: Tensor) -> Tensor | None:
        """An RNN layer calls this before its loop, so the rest of the noise is drawn here too."""
        if self._held is None:
            seeds = backend.seeds_for_a_loop(self.seed_generator) if self.zoneout else None
            self._held = Noise(self._draw_kernel_masks(), seeds)
        return super().get_dropout_mask(step_input)

    def reset_dropout_mask(self) -> None:
        self._held = None
        super().reset_dropout_mask()

    def get_config(self) -> Config:
        return {**super().get_config(), "zoneout": self.zoneout}

    def compute_output_shape(self, inputs_shape: Shape, states_shape: Any = None) -> Any:
        shape = (inputs_shape[0], self.units)
        return shape, [shape] * self.num_states
