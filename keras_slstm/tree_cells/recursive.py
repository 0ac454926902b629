"""Recursive networks without gates."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_slstm._registry import serializable
from keras_slstm._typing import Config, Shape, Tensor
from keras_slstm.cells.base import Linear, affine
from keras_slstm.tree_cells.children import Children
from keras_slstm.tree_cells.tree_cell import OrderedTreeCell

_SCALE = "tensor_scale"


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
    `V[k, i, j] == tensor_scale * tensor_kernel[i, k * len(z) + j]`.

    Args:
        units: The width of `h`.
        arity: The number of child positions. An absent child has zero states.
        tensor_scale: By default, `1 / len(z)`. An optimizer moves all `len(z)²` terms of a unit at
            once, so with 1, a few steps can saturate the tall trees for good.
        **kwargs: `inner_inputs`, `weight_dropout`, and the arguments of
            `keras.layers.SimpleRNNCell`.

    Examples:
        >>> features, children = np.ones((1, 3, 8)), np.array([[[-1, -1], [-1, -1], [0, 1]]])
        >>> tuple(ks.TreeRNN(ks.RNTNCell(4))(features, children).shape)
        (1, 4)
    """

    def __init__(
        self, units: int, arity: int = 2, *, tensor_scale: float | None = None, **kwargs: Any
    ):
        if tensor_scale is not None and not tensor_scale > 0:
            raise ValueError(f"`tensor_scale` must be positive, or None. Received: {tensor_scale}")
        super().__init__(units, arity, **kwargs)
        self.tensor_scale = tensor_scale or 1 / self.recurrent_width

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        width = self.recurrent_width
        # Each output adds width² terms; this keeps their sum well below the linear term.
        spread = 0.1 / (width * self.tensor_scale)
        small = keras.initializers.RandomNormal(stddev=spread, seed=self.seed)
        self.tensor_kernel = self.add_recurrent_kernel(
            width, self.units * width, "tensor_kernel", small
        )

    def step(self, x: Tensor, children: Children, linear: Linear) -> Sequence[Tensor]:
        (z,) = children.states
        z_v = ops.reshape(linear(z, self.tensor_kernel), (-1, self.units, self.recurrent_width))
        z_v_z = self.tensor_scale * ops.sum(z_v * ops.expand_dims(z, 1), axis=2)
        return super().step(x + z_v_z, children, linear)

    def get_config(self) -> Config:
        return {**super().get_config(), _SCALE: self.tensor_scale}

    @classmethod
    def from_config(cls, config: Config) -> RNTNCell:
        return cls(**{_SCALE: 1.0, **config})  # As the cells of 0.1.0 were.

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        store[_SCALE] = np.array([self.tensor_scale])

    def load_own_variables(self, store: Any) -> None:
        """Weights saved under another scale give the same `V`."""
        keys = list(store.keys())
        super().load_own_variables({key: store[key] for key in keys if key != _SCALE})
        saved = float(store[_SCALE][0]) if _SCALE in keys else 1.0
        if self.built and saved != self.tensor_scale:
            self.tensor_kernel.assign(self.tensor_kernel * (saved / self.tensor_scale))
