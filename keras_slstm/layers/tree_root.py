"""Picking each tree's root."""

from typing import Any

from keras_slstm._backend import backend
from keras_slstm._engine.forest import read_forest
from keras_slstm._engine.rows import take
from keras_slstm._registry import serializable
from keras_slstm._typing import Shape, Tensor
from keras_slstm.layers._marks import rearranged
from keras_slstm.layers._tree_layer import TreeLayer


@serializable
class TreeRoot(TreeLayer):
    """Picks the root's row from values for each node, as a dense `[batch, ...]` tensor.

    Args:
        **kwargs: The arguments of any Keras layer, such as `name`.

    Call arguments:
        values: `[batch, nodes, ...]`, ragged or padded.
        children, num_nodes: As for `TreeRNN`.

    Returns:
        `[batch, ...]`, which takes Keras's own losses and metrics.

    Examples:
        >>> values, children = np.array([[[1.0], [2.0], [6.0]]]), np.array([[[-1], [0], [1]]])
        >>> float(ks.TreeRoot()(values, children)[0, 0])
        6.0
    """

    def call(self, values: Tensor, children: Tensor, num_nodes: Tensor | None = None) -> Tensor:
        return rearranged(values, lambda x: root_rows(x, children, num_nodes), with_mask=False)

    def compute_output_shape(self, values_shape: Shape) -> Shape:
        return (values_shape[0], *values_shape[2:])


@backend.as_written
def root_rows(values: Tensor, children: Any, num_nodes: Tensor | None = None) -> Tensor:
    forest = read_forest(children, num_nodes)
    rows, places = forest.nodes.flat(values)
    return backend.unless_broken(take(rows, take(places, forest.roots)))
