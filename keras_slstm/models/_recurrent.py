"""Stacks of `FastRNN` layers."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import keras
from keras import ops

from keras_slstm._typing import Tensor
from keras_slstm.cells import SequenceCell
from keras_slstm.layers import FastRNN
from keras_slstm.models._cells import clone_cell


def built_rnn(template: SequenceCell, index: int, input_dim: int, backwards: bool = False) -> Any:
    """A layer with a new cell, which returns every output and then its last states."""
    rnn = FastRNN(
        clone_cell(template, index),
        return_sequences=True,
        return_state=True,
        go_backwards=backwards,
        dtype=template.dtype_policy,
        name=f"rnn_{index}",
    )
    rnn.build((None, None, input_dim))
    return rnn


def built_dense(input_dim: int, units: int, **options: Any) -> keras.layers.Dense:
    dense = keras.layers.Dense(units, **options)
    dense.build((None, input_dim))
    return dense


def run_rnn(
    rnn: FastRNN, x: Tensor, states: Sequence[Tensor] | None, mask: Tensor | None, training: bool
) -> tuple[Tensor, list[Tensor]]:
    """The outputs, in the order of `x` and with no Keras mask on them, and the last states."""
    outputs, *states = rnn(x, initial_state=states, mask=mask, training=training)
    outputs = ops.flip(outputs, 1) if rnn.go_backwards else ops.reshape(outputs, ops.shape(outputs))
    return outputs, states


def step_rnn(rnn: FastRNN, x: Tensor, states: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
    """One step on `[rows, dim]`, without the cost of starting a loop."""
    output, states = rnn.cell(x, list(states), training=False)
    return output, list(states)


class Encoder(keras.Layer):
    """Stacked layers that read padded sequences in one direction or both."""

    def __init__(self, options: SimpleNamespace, input_dim: int):
        super().__init__(dtype=options.cell.dtype_policy)
        self.num_layers, self.directions = options.num_layers, 2 if options.bidirectional else 1
        self.width = self.directions * options.cell.units
        self.dropout = keras.layers.Dropout(options.dropout, dtype=self.dtype_policy)
        self.rnns = [
            built_rnn(
                options.cell,
                layer * self.directions + direction,
                self.width if layer else input_dim,
                direction == 1,
            )
            for layer in range(self.num_layers)
            for direction in range(self.directions)
        ]

    def call(self, x: Tensor, real: Tensor, training: bool = False) -> tuple[Tensor, list]:
        """Returns the top outputs, and each layer's last states with the directions joined."""
        last_states = []
        for first in range(0, len(self.rnns), self.directions):
            x = self.dropout(x, training=training)
            rnns = self.rnns[first : first + self.directions]
            outputs, states = zip(
                *(run_rnn(rnn, x, None, real, training) for rnn in rnns), strict=True
            )
            x = ops.concatenate(outputs, axis=2)
            last_states.append(
                [ops.concatenate(sides, axis=1) for sides in zip(*states, strict=True)]
            )
        return x, last_states
