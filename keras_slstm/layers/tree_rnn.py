"""The layers that run a tree cell over a batch of trees."""

from dataclasses import replace
from functools import partial
from typing import Any

import keras
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._backend.base import Loop
from keras_slstm._engine.downward import run_downward
from keras_slstm._engine.features import Features
from keras_slstm._engine.forest import Forest, read_forest
from keras_slstm._engine.precision import in_precision
from keras_slstm._engine.trial import build_cell, ignores_edges, is_pure, with_rows_apart
from keras_slstm._engine.upward import run_upward
from keras_slstm._registry import serializable
from keras_slstm._typing import Config, Shape, Tensor
from keras_slstm.cells.base import Cell
from keras_slstm.cells.lstm import BasicLSTMCell
from keras_slstm.layers._building import freeze_with
from keras_slstm.layers._ragged import require_known_width
from keras_slstm.layers._tree_layer import TreeLayer, require_fixed_sizes
from keras_slstm.tree_cells.slstm import SLSTMCell
from keras_slstm.tree_cells.tree_cell import TreeCell, require_tree_cell


@serializable
class TreeRNN(TreeLayer):
    """Runs a tree cell over a batch of trees.

    Args:
        cell: A `TreeCell`.
        return_nodes: Return every node's output, in the caller's order, and not only the root's.
        return_state: Also return the cell's states at the root.
        direction: `"up"` from the leaves; `"down"` for an LSTM from the root over the upward
            outputs, so that each node sees its context; or `"both"`, the two concatenated.

    Call arguments:
        features: `[batch, (nodes), dim]` ragged, or `[batch, max_nodes, dim]`.
        children: Each node's children by their index in its tree, left to right, with −1 for an
            empty slot: `[batch, (nodes), (k)]` ragged, or `[batch, max_nodes, k]`.
        num_nodes: For padded input, the `[batch]` sizes of the trees. Without it, trailing rows
            with neither parent nor child are padding.
        edge_features: `[batch, nodes, edge_dim]`, laid out as `features`: for each node, a row that
            describes the edge to its parent. The upward cell must read them. They may also be
            given third, in the place of `num_nodes`.

    Returns:
        `[batch, units]`. With `return_nodes`, a row for each node: ragged for ragged features,
        else padded with zeros and masked.

    Examples:
        >>> features, children = np.ones((1, 3, 8)), np.array([[[-1, -1], [-1, -1], [0, 1]]])
        >>> layer = ks.TreeRNN(ks.ChildSumTreeLSTMCell(4), return_nodes=True)
        >>> tuple(layer(features, children).shape)
        (1, 3, 4)
    """

    def __init__(
        self,
        cell: TreeCell,
        return_nodes: bool = False,
        return_state: bool = False,
        direction: str = "up",
        **kwargs: Any,
    ):
        require_tree_cell(cell)
        _require_direction(direction, return_nodes)
        super().__init__(**{"dtype": cell.dtype_policy, **kwargs})
        self.cell = cell
        self.return_nodes = return_nodes
        self.return_state = return_state
        self.direction = direction
        self.down_cell = None if direction == "up" else _downward_cell(cell)
        freeze_with(self, self.cell, self.down_cell)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 3 and len(getattr(args[2], "shape", ())) == 3:
            return super().__call__(*args[:2], edge_features=args[2], **kwargs)
        return super().__call__(*args, **kwargs)

    def build(self, features_shape: Shape, edge_features_shape: Shape | None = None) -> None:
        require_known_width("features", features_shape)
        self._input_dim, cell = features_shape[-1], self.cell
        if edge_features_shape is not None:
            require_known_width("edge_features", edge_features_shape)
            if not cell.built:
                cell.edge_dim = edge_features_shape[-1] or 0
        build_cell(cell, self._input_dim)
        if cell.edge_dim and ignores_edges(cell, self._input_dim):
            raise ValueError(
                f"{type(cell).__name__} would ignore `edge_features`. Use ChildSumTreeLSTMCell, or "
                "a cell that reads `children.edge_features`, or join them to the nodes' features."
            )
        if self.down_cell is not None and not self.down_cell.built:
            self.down_cell.build((None, self.cell.units))

    def call(
        self,
        features: Tensor,
        children: Tensor,
        num_nodes: Tensor | None = None,
        training: bool = False,
        edge_features: Tensor | None = None,
    ) -> Any:
        require_known_width("features", features.shape)
        if len(features.shape) != 3 or features.shape[2] != self._input_dim:
            raise ValueError(
                f"`features` must have the shape [batch, nodes, {self._input_dim}]. "
                f"Received: {features.shape}"
            )
        require_edges_for(self.cell, edge_features)
        if backend.has_dummy_data():
            shapes = self.compute_output_shape(tuple(features.shape))
            zeros = partial(ops.zeros, dtype=self.compute_dtype)
            return tuple(map(zeros, shapes)) if self.return_state else zeros(shapes)
        require_fixed_sizes(features)
        forest = read_forest(children, num_nodes)
        rows = Features.in_table(*forest.nodes.flat(features)).with_edges(edge_features, forest)
        return self._over(rows, forest, features, training)

    @backend.as_written
    def _over(self, features: Features, forest: Forest, like: Tensor, training: bool) -> Any:
        """`call`, for `TreeEncoder` too. The nodes' outputs are laid out as `like` is."""
        _require_direction(self.direction, self.return_nodes)
        if self.direction != "up" and self.down_cell is None:
            raise ValueError("This layer was made with direction='up', and has no downward cell.")
        run = partial(self._run, features, forest, like, bool(training))
        results = in_precision(self.cell.dtype_policy, run)
        output, *states = (backend.unless_broken(ops.cast(x, self.compute_dtype)) for x in results)
        if self.return_nodes and not backend.is_ragged(output):
            # `compute_mask` is not shown the children, so the mask is attached here.
            backend.set_mask(output, forest.nodes.mask(output))
        return (output, *states) if self.return_state else output

    def _treats_twins_alike(self, training: bool) -> bool:
        """Whether equal subtrees are sure to get equal states on the way up."""
        has_dropout = training and (self.cell.dropout or self.cell.recurrent_dropout)
        return not (has_dropout or backend.is_portable()) and is_pure(
            self.cell, self._input_dim, may_draw=False
        )

    def _run(self, features: Features, forest: Forest, like: Tensor, training: bool) -> list:
        """The output, and any states."""
        cell, loop = self.cell, Loop.PLAIN
        features = replace(features, places=with_rows_apart(cell, features.places, self._input_dim))
        if cell.supports_jit:
            loop = backend.loop_for(
                [x.sample for x in (features, features.edges) if x], self, training
            )
        up = run_upward(cell, features, forest, self.return_nodes, training, loop)
        states = up.root_states if self.return_state else []
        if not self.return_nodes:
            return [up.root_states[0], *states]
        passes = [] if self.direction == "down" else [up]
        if self.down_cell is not None and self.direction != "up":
            passes.append(run_downward(self.down_cell, up, forest, training, loop))
        tables = [(x.outputs, x.places) for x in passes]
        return [forest.nodes.batched(tables, like, are_shared=bool(features.keys)), *states]

    def compute_output_shape(self, features_shape: Shape) -> Any:
        root = (features_shape[0], self.cell.units)
        width = self.cell.units * (2 if self.direction == "both" else 1)
        output = (*features_shape[:2], width) if self.return_nodes else root
        return (output, *[root] * self.cell.num_states) if self.return_state else output

    def get_config(self) -> Config:
        return {
            **super().get_config(),
            "cell": keras.saving.serialize_keras_object(self.cell),
            "return_nodes": self.return_nodes,
            "return_state": self.return_state,
            "direction": self.direction,
        }

    @classmethod
    def from_config(cls, config: Config) -> TreeRNN:
        return cls(**{**config, "cell": keras.saving.deserialize_keras_object(config["cell"])})


@serializable
class TreeLSTM(TreeRNN):
    """`TreeRNN(SLSTMCell(units, ...))`, which takes the arguments of both.

    Args:
        units: The width of the output.
        return_nodes, return_state, direction: As for `TreeRNN`.
        **kwargs: The other arguments of `SLSTMCell`.

    Call arguments:
        features: `[batch, nodes, dim]`, ragged or padded.
        children: `[batch, nodes, k]` indices, ragged or filled up with −1.
        num_nodes, training: As for `TreeRNN`.

    Returns:
        The roots' outputs, `[batch, units]`, or what the arguments ask for, as in `TreeRNN`.

    Examples:
        >>> features, children = np.ones((1, 3, 8)), np.array([[[-1, -1], [-1, -1], [0, 1]]])
        >>> tuple(ks.TreeLSTM(4, inner_inputs=False)(features, children).shape)
        (1, 4)
    """

    def __init__(
        self,
        units: int,
        *,
        return_nodes: bool = False,
        return_state: bool = False,
        direction: str = "up",
        **kwargs: Any,
    ):
        own = {key: kwargs.pop(key) for key in _LAYER_ARGUMENTS if key in kwargs}
        cell = SLSTMCell(units, name="slstm_cell", **kwargs)
        super().__init__(cell, return_nodes, return_state, direction, **own)

    def get_config(self) -> Config:
        config = {**self.cell.get_config(), **super().get_config()}
        del config["cell"]
        return config

    @classmethod
    def from_config(cls, config: Config) -> TreeLSTM:
        return cls(**config)


_LAYER_ARGUMENTS = ("name", "trainable", "activity_regularizer")


def require_edges_for(cell: TreeCell, edge_features: Tensor | None) -> None:
    shape = None if edge_features is None else tuple(edge_features.shape)
    if (shape[2:] if shape else (0,)) != (cell.edge_dim,):
        needed = f"of shape [batch, nodes, {cell.edge_dim}]" if cell.edge_dim else "to be None"
        raise ValueError(f"This layer was built for `edge_features` {needed}. Received: {shape}")


def _require_direction(direction: str, return_nodes: bool) -> None:
    if direction not in ("up", "down", "both"):
        raise ValueError(
            f"`direction` must be 'up', 'down' or 'both'. Received: direction={direction!r}"
        )
    if direction != "up" and not return_nodes:
        raise ValueError(
            f"direction={direction!r} needs return_nodes=True: the downward pass brings "
            "context to the nodes below the root."
        )


def _downward_cell(cell: TreeCell) -> BasicLSTMCell:
    """An LSTM with the size, precision, regularizers and dropout of `cell`."""
    config = Cell.get_config(cell)
    seed = None if cell.seed is None else cell.seed + 1
    return BasicLSTMCell.from_config(
        {**config, "name": "down_cell", "activation": "tanh", "seed": seed}
    )
