"""The contract of a tree cell."""

from collections.abc import Sequence
from typing import Any, NoReturn

import keras
from keras import ops

from keras_slstm._typing import Config, Tensor
from keras_slstm.cells.base import Cell, Linear, affine, make_linear
from keras_slstm.tree_cells.children import Children, EdgeChildren, SlottedChildren


class TreeCell(Cell):
    """The base class of cells for `TreeRNN`.

    A subclass sets `num_states` and `num_gates`, and writes `step`. By default the cell has a
    `kernel`, a `recurrent_kernel` and a `bias`, each `num_gates * units` wide, and a leaf is a
    step with no children; override `build`, `project` and `leaf` for anything else.

    Args:
        units: The width of the output and of each state.
        arity: The number of child positions, each with weights of its own, or `None` for any
            number of children in no order.
        inner_inputs: Whether inner nodes read their features. If false, only leaves do.
        edge_dim: The width of `children.edge_features`, or 0. `TreeRNN` sets it before `build`.
        **kwargs: The arguments of `keras.layers.SimpleRNNCell`. `dropout` and
            `recurrent_dropout` draw one mask for each tree, and `weight_dropout`, on the
            recurrent kernels, one for each call.

    Examples:
        >>> class Summing(ks.TreeCell):
        ...     def step(self, x, children, linear):
        ...         total = children.sum(children.states[0])
        ...         return [self.activation(x + linear(total, self.recurrent_kernel))]
        >>> features, children = np.ones((1, 3, 8)), np.array([[[-1, -1], [-1, -1], [0, 1]]])
        >>> tuple(ks.TreeRNN(Summing(4))(features, children).shape)
        (1, 4)
    """

    def __init__(
        self,
        units: int,
        arity: int | None = None,
        *,
        inner_inputs: bool = True,
        edge_dim: int = 0,
        **kwargs: Any,
    ):
        if arity is not None and (not isinstance(arity, int) or arity < 1):
            raise ValueError(f"`arity` must be a positive integer. Received: arity={arity!r}")
        super().__init__(units, **kwargs)
        self.arity = arity
        self.inner_inputs = inner_inputs
        self.edge_dim = edge_dim

    def step(self, x: Any, children: Children, linear: Linear) -> Sequence[Tensor]:
        """Returns the states of some inner nodes, of which the first is their output.

        Args:
            x: What `project` made of the nodes' features, or of zeros without `inner_inputs`.
            children: The states of the nodes' children.
            linear: The matrix product to use for recurrent weights.
        """
        raise NotImplementedError(f"{type(self).__name__} must define `step`.")

    def leaf(self, x: Tensor) -> Sequence[Tensor]:
        """Returns the states of leaves, given their features `x`."""
        count = ops.shape(x)[0]
        children: Children
        shape = (0, self.edge_dim) if self.arity is None else (count, self.arity * self.edge_dim)
        edges = ops.zeros(shape, self.compute_dtype) if self.edge_dim else None
        if self.arity is None:
            children = EdgeChildren(
                self.get_initial_state(0), ops.zeros((0,), "int32"), count, edges
            )
        else:
            zeros = ops.zeros((count, self.recurrent_width), self.compute_dtype)
            children = SlottedChildren([zeros] * self.num_states, self.arity, edges)
        return self.step(self.project(x), children, make_linear())

    @property
    def recurrent_width(self) -> int:
        return (self.arity or 1) * self.units

    def add_inner_kernel(
        self, rows: int, columns: int, name: str = "kernel"
    ) -> keras.Variable | None:
        """Adds a kernel that only inner nodes use; `None` without `inner_inputs`."""
        return self.add_kernel(rows, columns, name) if self.inner_inputs else None

    def inner_affine(self, x: Tensor, kernel: Tensor, bias: Tensor, width: int) -> Tensor:
        """`x @ kernel + bias`, for a kernel from `add_inner_kernel`."""
        if kernel is not None:
            return affine(x, kernel, bias)
        zeros = ops.zeros((ops.shape(x)[0], width), self.compute_dtype)
        return zeros if bias is None else zeros + bias

    def call(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(f"{type(self).__name__} is a tree cell. Run it with `TreeRNN(cell)`.")

    def get_config(self) -> Config:
        config = {**super().get_config(), "arity": self.arity, "inner_inputs": self.inner_inputs}
        return config | ({"edge_dim": self.edge_dim} if self.edge_dim else {})


class OrderedTreeCell(TreeCell):
    """A tree cell with weights for each child position, and two positions by default."""

    arity: int

    def __init__(self, units: int, arity: int = 2, **kwargs: Any):
        if arity is None:
            raise ValueError(
                f"{type(self).__name__} needs an `arity`. For any number of children, use "
                "ChildSumTreeLSTMCell."
            )
        super().__init__(units, arity, **kwargs)

    def project(self, x: Tensor) -> Tensor:
        return self.inner_affine(x, self.kernel, self.bias, self.num_gates * self.units)


def require_tree_cell(cell: object) -> None:
    if not isinstance(cell, TreeCell):
        raise TypeError(f"`cell` must be a TreeCell, such as SLSTMCell(64). Received: {cell!r}")
