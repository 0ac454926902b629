"""The two Tree-LSTMs of Tai, Socher and Manning 2015."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_slstm._registry import serializable
from keras_slstm._typing import Config, Shape, Tensor
from keras_slstm.cells.base import Linear, MemoryCell, affine, plus_bias
from keras_slstm.tree_cells.children import Children
from keras_slstm.tree_cells.tree_cell import OrderedTreeCell, TreeCell


class _TreeLSTMFamily(TreeCell, MemoryCell):
    def build(self, input_shape: Shape) -> None:
        # The forget gate has weights apart, because a leaf has nothing to forget.
        self.kernel = self.add_kernel(input_shape[-1], 3 * self.units)
        self.bias = self.add_gate_bias("iou")
        self.forget_kernel = self.add_inner_kernel(input_shape[-1], self.units, "forget_kernel")
        self.forget_bias = self.add_gate_bias("f", "forget_bias")

    def project(self, x: Tensor) -> Any:
        forget = self.inner_affine(x, self.forget_kernel, self.forget_bias, self.units)
        return affine(x, self.kernel, self.bias), forget

    def leaf(self, x: Tensor) -> Sequence[Tensor]:
        return self.new_states(*ops.split(affine(x, self.kernel, self.bias), 3, axis=1))

    def new_states(
        self, i: Tensor, o: Tensor, u: Tensor, kept: Tensor | None = None
    ) -> Sequence[Tensor]:
        """`h` and `c`, from pre-activations and `kept = Σ_k f_k ⊙ c_k`."""
        sigma, tanh = self.recurrent_activation, self.activation
        c = sigma(i) * tanh(u)
        c = self.clip(c if kept is None else c + kept)
        return sigma(o) * tanh(c), c


@serializable
class ChildSumTreeLSTMCell(_TreeLSTMFamily):
    """The Tree-LSTM for any number of children in no order, as in dependency trees.

    ```
    s    = Σ_k h_k
    i, o = σ(W x + U s + b)
    f_k  = σ(W_f x + U_f h_k + b_f)
    c    = i ⊙ tanh(W_u x + U_u s + b_u) + Σ_k f_k ⊙ c_k
    h    = o ⊙ tanh c
    ```

    With edge features `e_k`, `s = Σ_k σ(W_g e_k + b_g) ⊙ h_k`, and `f_k` has `V_f e_k` inside.

    Args:
        units: The width of `h` and `c`.
        **kwargs: `inner_inputs`, `memory_clip`, `weight_dropout`, and the arguments of
            `keras.layers.LSTMCell`.

    Examples:
        >>> features, children = np.ones((1, 3, 8)), np.array([[[-1, -1], [-1, -1], [0, 1]]])
        >>> tuple(ks.TreeRNN(ks.ChildSumTreeLSTMCell(4))(features, children).shape)
        (1, 4)
    """

    def __init__(self, units: int, **kwargs: Any):
        super().__init__(units, None, **kwargs)

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        units = self.units
        self.recurrent_kernel = self.add_recurrent_kernel(units, 3 * units)
        self.forget_recurrent = self.add_recurrent_kernel(units, units, "forget_recurrent")
        if self.edge_dim:
            self.edge_kernel = self.add_kernel(self.edge_dim, 2 * units, "edge_kernel")
            self.edge_bias = self.add_bias(units, "edge_bias")

    def step(self, x: Any, children: Children, linear: Linear) -> Sequence[Tensor]:
        x_iou, x_f = x
        h_k, c_k = children.states
        sigma, passed = self.recurrent_activation, h_k
        f_k = children.spread(x_f) + linear(h_k, self.forget_recurrent)
        if self.edge_dim:
            e_g, e_f = ops.split(linear(children.edge_features, self.edge_kernel, drop=False), 2, 1)
            passed, f_k = sigma(plus_bias(e_g, self.edge_bias)) * h_k, f_k + e_f
        i, o, u = ops.split(x_iou + linear(children.sum(passed), self.recurrent_kernel), 3, axis=1)
        return self.new_states(i, o, u, children.sum(sigma(f_k) * c_k))

    def get_config(self) -> Config:
        return {key: value for key, value in super().get_config().items() if key != "arity"}


@serializable
class NaryTreeLSTMCell(_TreeLSTMFamily, OrderedTreeCell):
    """The Tree-LSTM for ordered children `l = 1…arity`, as in binarized parses.

    ```
    i, o = σ(W x + Σ_l U_l h_l + b)
    f_k  = σ(W_f x + Σ_l U_fkl h_l + b_f)
    c    = i ⊙ tanh(W_u x + Σ_l U_ul h_l + b_u) + Σ_k f_k ⊙ c_k
    h    = o ⊙ tanh c
    ```

    Args:
        units: The width of `h` and `c`.
        arity: The number of child positions. An absent child has zero states.
        **kwargs: `inner_inputs`, `memory_clip`, `weight_dropout`, and the arguments of
            `keras.layers.LSTMCell`.

    Examples:
        >>> features, children = np.ones((1, 3, 8)), np.array([[[-1, -1], [-1, -1], [0, 1]]])
        >>> tuple(ks.TreeRNN(ks.NaryTreeLSTMCell(4))(features, children).shape)
        (1, 4)
    """

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        columns = (3 + self.arity) * self.units
        self.recurrent_kernel = self.add_recurrent_kernel(self.recurrent_width, columns)

    def project(self, x: Tensor) -> Tensor:
        x_iou, x_f = super().project(x)
        return ops.concatenate([x_iou, *[x_f] * self.arity], axis=1)

    def step(self, x: Tensor, children: Children, linear: Linear) -> Sequence[Tensor]:
        h_k, c_k = children.states
        ends = [self.units, 2 * self.units, 3 * self.units]
        i, o, u, f_k = ops.split(x + linear(h_k, self.recurrent_kernel), ends, axis=1)
        return self.new_states(i, o, u, children.sum(self.recurrent_activation(f_k) * c_k))
