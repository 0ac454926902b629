"""Recursive networks without gates."""

from collections.abc import Sequence

import keras
from keras import ops

from keras_slstm._registry import serializable
from keras_slstm._typing import Shape, Tensor
from keras_slstm.cells.base import Linear, affine
from keras_slstm.tree_cells.children import Children
from keras_slstm.tree_cells.tree_cell import OrderedTreeCell


@serializable
class RecursiveCell(OrderedTreeCell):
    """The plain recursive network (RvNN): `h = tanh(U [h_1; h_2] + b)`.

    A leaf is `tanh(W x + b)`, with weights of its own.

    Args:
        units: The width of `h`.
        arity: The number of child positions. An absent child has zero states.
        **kwargs: `inner_inputs`, `weight_dropout`, and the arguments of
            `keras.layers.SimpleRNNCell`.

    Examples:
        >>> features, children = np.ones((1, 3, 8)), np.array([[[-1, -1], [-1, -1], [0, 1]]])
        >>> tuple(ks.TreeRNN(ks.RecursiveCell(4))(features, children).shape)
        (1, 4)
    """

    def build(self, input_shape: Shape) -> None:
        self.leaf_kernel = self.add_kernel(input_shape[-1], self.units, "leaf_kernel")
        self.leaf_bias = self.add_bias(self.units, "leaf_bias")
        self.kernel = self.add_inner_kernel(input_shape[-1], self.units)
        self.bias = self.add_bias(self.units)
        self.recurrent_kernel = self.add_recurrent_kernel(self.recurrent_width, self.units)

    def leaf(self, x: Tensor) -> Sequence[Tensor]:
        return [self.activation(affine(x, self.leaf_kernel, self.leaf_bias))]

    def step(self, x: Tensor, children: Children, linear: Linear) -> Sequence[Tensor]:
        (z,) = children.states
        return [self.activation(x + linear(z, self.recurrent_kernel))]


@serializable
class RNTNCell(RecursiveCell):
    """The recursive neural tensor network (Socher et al. 2013): `h = tanh(zᵀ V z + U z + b)`.

    `z` is `[h_1; h_2]`. Leaves are those of `RecursiveCell`. `V` has
    `4 * units ** 3` entries, so this cell suits some 30 units. It is kept as one matrix, with
    `V[k, i, j] == tensor_kernel[i, k * len(z) + j]`.

    Args:
        units: The width of `h`.
        arity: The number of child positions. An absent child has zero states.
        **kwargs: `inner_inputs`, `weight_dropout`, and the arguments of
            `keras.layers.SimpleRNNCell`.

    Examples:
        >>> features, children = np.ones((1, 3, 8)), np.array([[[-1, -1], [-1, -1], [0, 1]]])
        >>> tuple(ks.TreeRNN(ks.RNTNCell(4))(features, children).shape)
        (1, 4)
    """

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        width = self.recurrent_width
        # Each output adds width² terms; this keeps their sum well below the linear term.
        small = keras.initializers.RandomNormal(stddev=0.1 / width, seed=self.seed)
        self.tensor_kernel = self.add_recurrent_kernel(
            width, self.units * width, "tensor_kernel", small
        )

    def step(self, x: Tensor, children: Children, linear: Linear) -> Sequence[Tensor]:
        (z,) = children.states
        z_v = ops.reshape(linear(z, self.tensor_kernel), (-1, self.units, self.recurrent_width))
        z_v_z = ops.sum(z_v * ops.expand_dims(z, 1), axis=2)
        return super().step(x + z_v_z, children, linear)
