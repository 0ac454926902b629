"""One vector for each tree, from all its nodes."""

from typing import Any

from keras import ops

from keras_slstm._backend import backend
from keras_slstm._engine.forest import read_forest
from keras_slstm._engine.rows import count_rows, take
from keras_slstm._registry import serializable
from keras_slstm._typing import Config, Shape, Tensor
from keras_slstm.cells.base import affine
from keras_slstm.layers._ragged import require_known_width
from keras_slstm.layers._tree_layer import TreeLayer

_MODES = ("mean", "max", "sum", "attention")


@serializable
class TreePool(TreeLayer):
    """Pools the values of each tree's real nodes.

    Args:
        mode: `"mean"`, `"max"`, `"sum"`, or `"attention"` for a mean weighted by
            `softmax(v · tanh(W x + b))` over the tree.

    Call arguments:
        values: `[batch, nodes, width]`, ragged or padded.
        children, num_nodes: As for `TreeRNN`.

    Returns:
        `[batch, width]`.

    Examples:
        >>> values, children = np.array([[[1.0], [2.0], [6.0]]]), np.array([[[-1], [0], [1]]])
        >>> float(ks.TreePool("mean")(values, children)[0, 0])
        3.0
    """

    def __init__(self, mode: str = "mean", **kwargs: Any):
        if mode not in _MODES:
            raise ValueError(f"`mode` must be one of {_MODES}. Received: {mode!r}")
        super().__init__(**kwargs)
        self.mode = mode

    def build(self, values_shape: Shape) -> None:
        require_known_width("values", values_shape)
        if self.mode == "attention":
            width = values_shape[-1]
            self.kernel = self.add_weight((width, width), "glorot_uniform", name="kernel")
            self.bias = self.add_weight((width,), "zeros", name="bias")
            self.query = self.add_weight((width, 1), "glorot_uniform", name="query")

    def call(self, values: Tensor, children: Tensor, num_nodes: Tensor | None = None) -> Tensor:
        pooled = ops.cast(self._pooled(values, children, num_nodes), self.compute_dtype)
        return backend.unless_broken(pooled)

    @backend.as_written
    def _pooled(self, values: Tensor, children: Tensor, num_nodes: Tensor | None) -> Tensor:
        nodes = read_forest(children, num_nodes).nodes
        rows, count = nodes.rows(values), count_rows(nodes.counts)
        # Filler rows go to one more tree, which is dropped.
        trees = ops.where(nodes.real, nodes.trees, count)

        def sums(x: Tensor) -> Tensor:
            # Half precision would lose small terms among many.
            return backend.segment_sum(ops.cast(x, self.variable_dtype), trees, count + 1)[:-1]

        if self.mode == "max":
            return ops.segment_max(rows, trees, count + 1)[:-1]
        if self.mode == "sum":
            return sums(rows)
        if self.mode == "mean":
            return sums(rows) / ops.cast(nodes.counts, self.variable_dtype)[:, None]
        scores = ops.matmul(ops.tanh(affine(rows, self.kernel, self.bias)), self.query)
        highest = ops.segment_max(ops.stop_gradient(scores), trees, count + 1)
        shares = ops.exp(scores - take(highest, trees))
        return sums(shares * rows) / sums(shares)

    def compute_output_shape(self, values_shape: Shape) -> Shape:
        return (values_shape[0], values_shape[-1])

    def get_config(self) -> Config:
        return {**super().get_config(), "mode": self.mode}
