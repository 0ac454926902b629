"""`keras.layers.RNN` on the fast engine."""

from functools import partial
from typing import Any

import keras
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._engine.precision import in_precision
from keras_slstm._engine.rows import as_rows, padded_in_front, row_lengths, take, within
from keras_slstm._engine.sequences import run_sequences
from keras_slstm._engine.trial import build_cell, is_pure, with_rows_apart
from keras_slstm._registry import serializable
from keras_slstm._typing import Shape, Tensor
from keras_slstm.cells.sequence_cell import SequenceCell
from keras_slstm.layers._building import freeze_with, may_be_ragged
from keras_slstm.layers._ragged import require_known_width


@serializable
class FastRNN(keras.layers.RNN):
    """A faster `keras.layers.RNN`, with the same arguments, weights and results.

    It projects the inputs before the loop, takes the weight gradients after it, and compiles the
    loop on TensorFlow and JAX. It also takes ragged `[batch, (steps), dim]` sequences, and always
    passes its mask on to the next layer.

    Keras's own loop runs a cell that is not a `SequenceCell`, and one that mixes rows or has side
    effects.

    Args:
        cell: A cell, or a list of them to stack.
        **kwargs: The arguments of `keras.layers.RNN`, such as `return_sequences`, `return_state`,
            `go_backwards` and `stateful`.

    Call arguments:
        sequences: `[batch, steps, dim]`, dense or ragged.
        initial_state: A `[batch, units]` tensor for each state. By default, zeros.
        mask: `[batch, steps]`, false at the steps to skip.
        training: Whether dropout and zoneout draw.

    Returns:
        The last output, `[batch, units]`, or with `return_sequences`, `[batch, steps, units]`. With
        `return_state`, the last states follow it.

    Examples:
        >>> layer = ks.FastRNN(ks.SimpleGRUCell(4), return_sequences=True)
        >>> tuple(layer(np.ones((2, 5, 3))).shape)
        (2, 5, 4)
    """

    def __init__(self, cell: Any, *args: Any, **kwargs: Any):
        # Keras's loop loses track of the states in a stack of one.
        if isinstance(cell, list | tuple) and len(cell) == 1:
            cell = cell[0]
        super().__init__(cell, *args, **kwargs)
        freeze_with(self, self.cell)
        self.supports_masking = True
        self.supports_jit = not may_be_ragged()

    @property
    def _stacked(self) -> bool:
        return type(self.cell) is keras.layers.StackedRNNCells

    @property
    def _cells(self) -> list[Any]:
        return list(self.cell.cells) if self._stacked else [self.cell]

    def _suits_engine(self, shape: Shape) -> bool:
        # A subclass that replaces `call` may no longer compute what its `step` says.
        return len(shape) == 3 and all(type(cell).call is SequenceCell.call for cell in self._cells)

    def _with_input_dims(self, shape: Shape) -> list[tuple[SequenceCell, int]]:
        cells = self._cells
        return list(zip(cells, [shape[-1], *(cell.units for cell in cells)], strict=False))

    def build(self, sequences_shape: Shape, initial_state_shape: Any = None) -> None:
        require_known_width("sequences", sequences_shape)
        super().build(sequences_shape, initial_state_shape)
        self.supports_jit |= not may_be_ragged(sequences_shape)
        if self._suits_engine(sequences_shape):
            for cell, input_dim in self._with_input_dims(sequences_shape):
                build_cell(cell, input_dim)

    def call(
        self,
        sequences: Tensor,
        initial_state: Any = None,
        mask: Tensor | None = None,
        training: bool = False,
        sequences_mask: Tensor | None = None,
    ) -> Any:
        # Beside an `initial_state`, Keras passes an incoming mask only under this name.
        mask = sequences_mask if mask is None else mask
        if not backend.is_ragged(sequences):
            return self._call_dense(sequences, initial_state, mask, training)

        require_known_width("sequences", sequences.shape)
        if self._suits_engine(sequences.shape):
            for cell, input_dim in self._with_input_dims(sequences.shape):
                sequences = sequences.with_values(
                    with_rows_apart(cell, sequences.values, input_dim)
                )
        lengths = row_lengths(sequences)
        # Keras reads the first step even if every row is empty.
        steps = ops.max(lengths, initial=1)
        shape = (ops.shape(lengths)[0], steps, sequences.shape[2])
        padded = ops.reshape(sequences.to_tensor(shape=ops.stack(shape)), shape)
        real = inside = within(lengths, steps)
        if mask is not None:
            real &= mask.to_tensor(shape=ops.stack(shape[:2]))
        # The loop meets the padding first, so that its last step is every row's last.
        if not self.go_backwards:
            padded, real = (padded_in_front(values, lengths) for values in (padded, real))
        results = self._call_dense(padded, initial_state, real, training)
        if not self.return_sequences:
            return results
        outputs, *states = results if self.return_state else [results]
        places = backend.true_places(as_rows(ops.flip(inside, 1)), None)
        outputs = sequences.with_values(take(as_rows(outputs), places))
        return (outputs, *states) if self.return_state else outputs

    def _call_dense(self, sequences: Tensor, states: Any, mask: Any, training: bool) -> Any:
        batch, steps = ops.shape(sequences)[:2]
        sequences = backend.required(sequences, steps > 0, "`sequences` needs at least one step.")
        given = self.states if states is None and self.stateful else states
        if given is not None and (self.stateful or self._suits_engine(sequences.shape)):
            states = keras.tree.map_structure(partial(self._for_each_row, batch), given)
        return super().call(sequences, states, mask, training)

    def _for_each_row(self, batch: Tensor, state: Tensor) -> Tensor:
        """As in Keras, one given row serves all sequences. A kept state cannot change its size."""
        # On PyTorch the kept state is later overwritten in place.
        state = ops.copy(state.value) if isinstance(state, keras.Variable) else state
        rows, *rest = ops.shape(state)
        cause = "A stateful layer keeps its batch size" if self.stateful else "`initial_state`"
        state = backend.required(
            state,
            (rows == batch) if self.stateful else (rows == batch) | (rows == 1),
            cause + ": there are {} rows of states for {} sequences.",
            rows,
            batch,
        )
        return ops.broadcast_to(state, (batch, *rest))

    def inner_loop(
        self, sequences: Tensor, initial_state: list, mask: Any, training: bool = False
    ) -> tuple[Tensor, Tensor, list]:
        if (
            backend.has_symbolic_sizes(sequences)
            or not self._suits_engine(sequences.shape)
            or not all(is_pure(*pair) for pair in self._with_input_dims(sequences.shape))
        ):
            return super().inner_loop(sequences, initial_state, mask, training)

        cells, mask = self._cells, keras.tree.flatten(mask)[0]
        outputs = self._time_major(sequences)
        if mask is not None:
            mask = self._time_major(ops.reshape(ops.cast(mask, "bool"), ops.shape(sequences)[:2]))
        last_states = []
        for cell, given in zip(
            cells, initial_state if self._stacked else [initial_state], strict=True
        ):
            states = list(map(ops.convert_to_tensor, cell.checked_states(given, "be given")))
            noise = cell._noise(outputs[0], states[0]) if training else None
            run = partial(
                run_sequences,
                cell,
                noise=noise,
                return_outputs=self.return_sequences or cell is not cells[-1],
                loop=backend.loop_for((outputs, states), cell, training),
            )
            states, outputs = in_precision(cell.dtype_policy, run, outputs, states, mask)
            last_states.append(keras.tree.pack_sequence_as(given, states))

        last_output = states[0]
        # A masked step repeats the last output. Before the first, Keras shows the initial state on
        # JAX, and zeros elsewhere.
        if mask is not None and (self.zero_output_for_mask or keras.config.backend() != "jax"):
            shown = mask if self.zero_output_for_mask else ops.cumsum(mask, 0, "int32") > 0
            last_output = _zero_unless(shown[-1], last_output)
            outputs = _zero_unless(shown, outputs) if self.return_sequences else None
        if self.return_sequences:
            outputs = ops.transpose(outputs, [1, 0, 2])
            outputs = ops.reshape(outputs, (*ops.shape(sequences)[:2], cells[-1].units))
        else:
            outputs = last_output
        return last_output, outputs, last_states if self._stacked else last_states[0]

    def _time_major(self, values: Tensor) -> Tensor:
        values = backend.time_major(values)
        return ops.flip(values, 0) if self.go_backwards else values

    def compute_mask(self, sequences: Tensor, mask: Any) -> Any:
        mask = keras.tree.flatten(mask)[0]
        if not self.return_sequences:
            mask = None
        elif mask is not None and self.go_backwards:
            # The outputs come in the order in which the steps were read.
            mask = ops.flip(mask, axis=1)
        return (
            [mask, *[None] * len(keras.tree.flatten(self.state_size))]
            if self.return_state
            else mask
        )


def _zero_unless(shown: Tensor, values: Tensor) -> Tensor:
    return ops.where(ops.expand_dims(shown, -1), values, 0)
