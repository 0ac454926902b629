"""The pass from the roots to the leaves: a sequence cell along every path, a level a turn."""

import tensorflow as tf

from keras_slstm._engine.dropout import TreeMasks
from keras_slstm._engine.forest import Forest
from keras_slstm._engine.rows import count_each, deal_rows, stitch_rows, take_rows
from keras_slstm._engine.scan import scan
from keras_slstm._engine.sizes import project_padded
from keras_slstm._engine.turn import Matmul
from keras_slstm._typing import Tensor
from keras_slstm.cells.base import make_linear
from keras_slstm.cells.sequence_cell import SequenceCell


def run_downward(
    cell: SequenceCell, features: Tensor, forest: Forest, training: bool, own_gradient: bool
) -> Tensor:
    """Returns each node's output."""
    turns = tf.maximum(tf.reduce_max(forest.depths), 0) + 1
    order = tf.argsort(forest.depths, stable=True)
    ranks = tf.math.invert_permutation(order)
    counts = count_each(forest.depths, turns)
    level_rows = ranks - tf.gather(tf.cumsum(counts, exclusive=True), forest.depths)
    # The roots all read row 0 of the first states, which are zeros.
    parent_rows = tf.gather(tf.concat([level_rows, [0]], 0), tf.gather(forest.parents, order))
    masks = TreeMasks(cell, forest, features, training)

    def step(above: list, inputs: list, _: list, matmul: Matmul) -> list[Tensor]:
        x, parent_rows, trees = inputs
        states = [take_rows(state, parent_rows) for state in above]
        return list(cell.step(x, states, make_linear(matmul, masks.recurrent(lambda _: trees))))

    (rows,) = deal_rows(features, [order], wanted=1)
    projected = project_padded(cell, masks.dropped(rows, order))
    inputs = [projected, parent_rows, tf.gather(forest.trees, order)]
    states = cell.get_initial_state(1)
    _, outputs = scan(
        step, cell.variables, states, inputs, turns, lengths=[counts] * 3, own_gradient=own_gradient
    )
    return stitch_rows([order], [outputs])
