"""The standard LSTM and GRU in a back end's own kernel, where it has one."""

import keras
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._engine.trial import is_built_in
from keras_slstm._typing import Tensor
from keras_slstm.cells import BasicLSTMCell, FullGRUCell
from keras_slstm.cells.sequence_cell import SequenceCell


def run_fused(
    cell: SequenceCell,
    masked: dict[int, Tensor],
    inputs: Tensor,
    states: list[Tensor],
    mask: Tensor | None,
) -> tuple[list[Tensor], Tensor] | None:
    """The last states and the outputs, or `None` if no kernel computes just what `cell` does."""
    kind = {BasicLSTMCell: "lstm", FullGRUCell: "gru"}.get(type(cell))
    if not (kind and backend.has_fused(kind, inputs) and _is_standard(cell)):
        return None
    if mask is not None and not ops.all(mask):
        return None
    kernel, recurrent = map(backend.value_of, (cell.kernel, cell.recurrent_kernel))
    recurrent = masked.get(id(cell.recurrent_kernel), recurrent)
    zeros = ops.zeros_like(kernel[0])
    weights = [kernel, recurrent, backend.value_of(cell.bias) if cell.use_bias else zeros, zeros]
    if kind == "gru":
        if cell.use_bias:
            weights[3] = ops.pad(cell.candidate_bias, [[2 * cell.units, 0]])
        # The kernel's gates are the reset gate, and then `1 − u`.
        gates = (ops.split(weight, 3, axis=-1) for weight in weights)
        weights = [ops.concatenate([r, -u, c], axis=-1) for u, r, c in gates]
    return backend.fused(kind, inputs, states, weights)


def _is_standard(cell: SequenceCell) -> bool:
    return (
        is_built_in(cell)
        and cell.activation is keras.activations.tanh
        and cell.recurrent_activation is keras.activations.sigmoid
        and getattr(cell, "reset_after", True)
        and not (cell.zoneout or getattr(cell, "memory_clip", None))
        and cell.compute_dtype == cell.variable_dtype == "float32"
    )
