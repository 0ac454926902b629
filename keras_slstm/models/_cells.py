"""Cells as templates."""

from typing import Any

import keras

from keras_slstm.cells import BasicLSTMCell, ElmanCell, FullGRUCell, SequenceCell
from keras_slstm.cells.base import Cell

_SAME_EQUATIONS: dict[type, type[SequenceCell]] = {
    keras.layers.LSTMCell: BasicLSTMCell,
    keras.layers.GRUCell: FullGRUCell,
    keras.layers.SimpleRNNCell: ElmanCell,
}


def clone_cell[Kind: Cell](template: Kind, index: int, **changes: Any) -> Kind:
    """A model's cell number `index`: the template's options, with weights and masks of its own."""
    seed = None if template.seed is None else template.seed + 2 * index
    config = {**template.get_config(), "name": f"cell_{index}", "seed": seed, **changes}
    cell = type(template).from_config(config)
    cell.supports_jit = template.supports_jit
    return cell


def sequence_template(cell: Any, default_units: int, dtype: Any) -> SequenceCell:
    """The checked `cell`, or an LSTM, in the precision `dtype` if one is given."""
    if cell is None:
        return BasicLSTMCell(default_units, dtype=dtype)
    if type(cell) in _SAME_EQUATIONS:
        cell = _SAME_EQUATIONS[type(cell)].from_config(cell.get_config())
    if not isinstance(cell, SequenceCell):
        raise TypeError(
            "`cell` must be a SequenceCell, such as BasicLSTMCell(64), or Keras's LSTMCell, "
            f"GRUCell or SimpleRNNCell. Received: {cell!r}"
        )
    return cell if dtype is None else clone_cell(cell, 0, dtype=dtype)
