"""From ragged nodes to Keras's layers for masked sequences, and back."""

from keras import ops

from keras_slstm._backend import backend
from keras_slstm._engine.forest import read_forest
from keras_slstm._engine.rows import within
from keras_slstm._registry import serializable
from keras_slstm._typing import Shape, Tensor
from keras_slstm.layers._tree_layer import TreeLayer


@serializable
class PadNodes(TreeLayer):
    """Gives ragged or padded values as a dense tensor, with zeros and a mask for the padding.

    Args:
        **kwargs: The arguments of any Keras layer, such as `name`.

    Call arguments:
        values: `[batch, nodes, ...]`, ragged or padded.
        children, num_nodes: As for `TreeRNN`.

    Returns:
        `[batch, most nodes, ...]`.

    Examples:
        >>> features, children = np.ones((1, 3, 8)), np.array([[[-1, -1], [-1, -1], [0, 1]]])
        >>> x = ks.PadNodes()(features, children)
        >>> x = ks.UnpadNodes()(keras.layers.MultiHeadAttention(2, 4)(x, x), children)
    """

    def call(self, values: Tensor, children: Tensor, num_nodes: Tensor | None = None) -> Tensor:
        counts = read_forest(children, num_nodes).nodes.counts
        dense = values.to_tensor() if backend.is_ragged(values) else values
        mask = within(counts, ops.shape(dense)[1])
        dense = ops.where(
            mask[(..., *[None] * (len(dense.shape) - 2))], dense, ops.zeros_like(dense)
        )
        backend.set_mask(dense, mask)
        return dense

    def compute_output_shape(self, values_shape: Shape) -> Shape:
        return values_shape


@serializable
class UnpadNodes(PadNodes):
    """The way back from `PadNodes`: the values are ragged if the `children` are.

    Args:
        **kwargs: The arguments of any Keras layer, such as `name`.

    Call arguments:
        values: `[batch, most nodes, ...]`.
        children, num_nodes: As for `TreeRNN`.

    Returns:
        The values of the real nodes, ragged or padded with zeros.

    Examples:
        >>> children = np.array([[[-1], [0], [-1]]])  # Two nodes, and padding.
        >>> float(keras.ops.sum(ks.UnpadNodes()(np.ones((1, 3, 1)), children)))
        2.0
    """

    def call(self, values: Tensor, children: Tensor, num_nodes: Tensor | None = None) -> Tensor:
        if not backend.is_ragged(children):
            return super().call(values, children, num_nodes)
        return children.with_values(read_forest(children, num_nodes).nodes.rows(values))
