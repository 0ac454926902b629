"""The S-LSTM of Zhu, Sobhani and Guo 2015, and Chainer's cell of the same name."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_slstm._registry import serializable
from keras_slstm._typing import Config, Shape, Tensor
from keras_slstm.cells.base import Linear, MemoryCell, affine
from keras_slstm.tree_cells.children import Children
from keras_slstm.tree_cells.tree_cell import OrderedTreeCell


class _SLSTMFamily(OrderedTreeCell, MemoryCell):
    def build_inputs(self, input_dim: int, gates: str) -> None:
        """Adds every weight but the recurrent ones, for the pre-activations `gates`."""
        self.num_gates = len(gates)
        self.leaf_kernel = self.add_kernel(input_dim, 2 * self.units, "leaf_kernel")
        self.leaf_bias = self.add_bias(2 * self.units, "leaf_bias")
        self.kernel = self.add_inner_kernel(input_dim, len(gates) * self.units)
        self.bias = self.add_gate_bias(gates)

    def leaf(self, x: Tensor) -> Sequence[Tensor]:
        c, o = ops.split(affine(x, self.leaf_kernel, self.leaf_bias), 2, axis=1)
        c = self.clip(c)
        return self.recurrent_activation(o) * self.activation(c), c


@serializable
class SLSTMCell(_SLSTMFamily):
    """The S-LSTM memory block (Zhu, Sobhani and Guo 2015), for children `k = 1…arity`.

    ```
    i   = σ(Σ_k U_ik h_k  + Σ_k P_ik c_k  + b_i)
    f_j = σ(Σ_k U_fjk h_k + Σ_k P_fjk c_k + b_fj)
    c   = Σ_j f_j ⊙ c_j + i ⊙ tanh(Σ_k U_xk h_k + b_x)
    o   = σ(Σ_k U_ok h_k + P_o c + b_o)
    h   = o ⊙ tanh c
    ```

    The paper leaves leaves open. Here a leaf is `c = W_c x + b_c` and
    `h = σ(W_o x + b_o) ⊙ tanh c`, with weights of its own.

    Args:
        units: The width of `h` and `c`.
        arity: The number of child positions. An absent child has zero states.
        peephole: Whether each `P` is a matrix (`"full"`, as in the paper), a vector (`"diagonal"`)
            or absent (`None`). They start at zero.
        **kwargs: `inner_inputs`, `memory_clip`, `weight_dropout`, and the arguments of
            `keras.layers.LSTMCell`.

    Examples:
        >>> features, children = np.ones((1, 3, 8)), np.array([[[-1, -1], [-1, -1], [0, 1]]])
        >>> tuple(ks.TreeRNN(ks.SLSTMCell(4, inner_inputs=False))(features, children).shape)
        (1, 4)
    """

    def __init__(self, units: int, arity: int = 2, peephole: str | None = "full", **kwargs: Any):
        if peephole not in ("full", "diagonal", None):
            raise ValueError(
                f"`peephole` must be 'full', 'diagonal' or None. Received: peephole={peephole!r}"
            )
        super().__init__(units, arity, **kwargs)
        self.peephole = peephole

    def build(self, input_shape: Shape) -> None:
        units, arity = self.units, self.arity
        self.build_inputs(input_shape[-1], "i" + "f" * arity + "go")
        self.recurrent_kernel = self.add_recurrent_kernel(arity * units, (arity + 3) * units)
        if self.peephole is not None:
            rows = units if self.peephole == "full" else 1
            add = self.add_recurrent_kernel
            self.child_peephole = add(arity * rows, (arity + 1) * units, "child_peephole", "zeros")
            self.output_peephole = add(rows, units, "output_peephole", "zeros")

    def step(self, x: Tensor, children: Children, linear: Linear) -> Sequence[Tensor]:
        sigma, tanh, units = self.recurrent_activation, self.activation, self.units
        h_k, c_k = children.states
        ends = [(self.arity + 1) * units, (self.arity + 2) * units]
        i_and_f, g, o = ops.split(x + linear(h_k, self.recurrent_kernel), ends, axis=1)
        if self.peephole:
            i_and_f = i_and_f + self._peep(c_k, self.child_peephole, linear)
        i, f_k = ops.split(i_and_f, [units], axis=1)
        c = self.clip(children.sum(sigma(f_k) * c_k) + sigma(i) * tanh(g))
        if self.peephole:
            o = o + self._peep(c, self.output_peephole, linear)
        return sigma(o) * tanh(c), c

    def _peep(self, memories: Tensor, peephole: Tensor, linear: Linear) -> Tensor:
        """`Σ_k P_k c_k` for each gate, with the memories and the gates side by side."""
        if self.peephole == "full":
            return linear(memories, peephole, drop=False)
        count, gates = peephole.shape[0], peephole.shape[1] // self.units
        pairs = zip(ops.split(memories, count, axis=1), ops.split(peephole, count), strict=True)
        return sum(ops.concatenate([c] * gates, axis=1) * p for c, p in pairs)

    def get_config(self) -> Config:
        return {**super().get_config(), "peephole": self.peephole}


@serializable
class ChainerSLSTMCell(_SLSTMFamily):
    """What `chainer.functions.slstm` computes, in which each child has gates of its own.

    ```
    (a, i, f, o)_k = U_k h_k + b_k
    c = Σ_k (tanh a_k ⊙ σ(i_k) + σ(f_k) ⊙ c_k)
    h = σ(Σ_k o_k) ⊙ tanh c
    ```

    Leaves are those of `SLSTMCell`.

    Args:
        units: The width of `h` and `c`.
        arity: The number of child positions. An absent child has zero states.
        **kwargs: `inner_inputs`, `memory_clip`, `weight_dropout`, and the arguments of
            `keras.layers.LSTMCell`.

    Examples:
        >>> features, children = np.ones((1, 3, 8)), np.array([[[-1, -1], [-1, -1], [0, 1]]])
        >>> tuple(ks.TreeRNN(ks.ChainerSLSTMCell(4))(features, children).shape)
        (1, 4)
    """

    def build(self, input_shape: Shape) -> None:
        self.build_inputs(input_shape[-1], "aifo" * self.arity)
        self.recurrent_kernels = [
            self.add_recurrent_kernel(self.units, 4 * self.units, f"recurrent_kernel_{k}")
            for k in range(self.arity)
        ]

    def step(self, x: Tensor, children: Children, linear: Linear) -> Sequence[Tensor]:
        sigma, tanh = self.recurrent_activation, self.activation
        by_child = [ops.split(value, self.arity, axis=1) for value in (x, *children.states)]
        c, o = 0, 0
        for x_k, h_k, c_k, kernel in zip(*by_child, self.recurrent_kernels, strict=True):
            a_k, i_k, f_k, o_k = ops.split(x_k + linear(h_k, kernel), 4, axis=1)
            c = c + tanh(a_k) * sigma(i_k) + sigma(f_k) * c_k
            o = o + o_k
        c = self.clip(c)
        return sigma(o) * tanh(c), c
