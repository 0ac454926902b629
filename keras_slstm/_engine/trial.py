"""Trying a user's cell on a few rows, to see whether the engine may regroup and pad them.

A cell's attributes and `training` can change what it does, so every call or trace tries it anew.
"""

from contextlib import suppress
from typing import Any, NamedTuple, cast

import keras
import numpy as np
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._engine.precision import in_precision, substituting
from keras_slstm._typing import Tensor
from keras_slstm.cells.base import Cell, make_linear
from keras_slstm.tree_cells.children import Children, EdgeChildren, SlottedChildren
from keras_slstm.tree_cells.tree_cell import TreeCell

_ROWS = 4
_NUMBERS = np.sin(np.arange(1009, dtype="float32") ** 2)
#: What a cell raises on rows that it did not expect, or on a tensor of the trace that it has left.
_UNFIT: tuple[type[Exception], ...] = (*backend.op_errors, TypeError, ValueError)


class _Attempt(NamedTuple):
    results: Tensor
    losses: int
    losses_in_step: int
    changed_a_weight: bool
    changed_a_variable: bool


def build_cell(cell: Cell, input_dim: int) -> None:
    """Builds `cell`, and takes one step so that its sub-layers build too."""

    def step(rows: Tensor) -> None:
        cell.step(*_step_arguments(cell, rows)[0], make_linear())

    if not cell.built:
        cell.build((None, input_dim))
    if is_built_in(cell):
        return
    # The step must move neither a seed nor a running average. A true fault shows again in a call.
    with suppress(*_UNFIT), substituting([]):
        in_precision(cell.dtype_policy, step, ops.zeros((1, input_dim + cell.units)))


def ignores_edges(cell: TreeCell, input_dim: int) -> bool:
    """Whether a built cell's `step` is seen to pass over `children.edge_features`."""
    asked: set[str] = set()

    def step(rows: Tensor) -> None:
        x, children = _step_arguments(cell, rows)[0]

        class Watched:
            def __getattr__(self, name: str) -> Any:
                asked.add(name)
                return getattr(children, name)

        cell.step(x, cast(Children, Watched()), make_linear())

    with suppress(*_UNFIT), substituting([]):
        in_precision(cell.dtype_policy, step, ops.zeros((1, input_dim + cell.units)))
        return "edge_features" not in asked
    return False


def is_pure(cell: Cell, input_dim: int, may_draw: bool = True) -> bool:
    """Whether each row's next states are seen to follow from that row, with no other effect.

    With `may_draw`, they may also follow from the noise of a Keras seed.
    """
    if cell.activity_regularizer is not None:
        return False
    if is_built_in(cell):
        return True
    try:
        with backend.eagerly():
            first, again, beside_others = _attempts(cell, input_dim)
            differs = _differ(first, again) or _differ(first, beside_others)
            # A tensor that the cell holds for each row would fit one size of batch only.
            alone = _attempt(cell, _rows(cell, input_dim)[:1]).results
            changed = first.changed_a_weight if may_draw else first.changed_a_variable
            return len(alone) == 1 and not (differs or first.losses or changed)
    except _UNFIT:
        return False


def with_rows_apart(cell: Cell, features: Tensor, input_dim: int) -> Tensor:
    """Returns `features`, or refuses a cell that mixes rows, for trees or ragged sequences."""
    if is_built_in(cell):
        return features
    try:
        with backend.eagerly():
            apart, losses_in_step = _keeps_rows_apart(cell, input_dim)
    except backend.op_errors:
        return features
    except _UNFIT:
        apart, losses_in_step = _keeps_rows_apart(cell, input_dim)
    if losses_in_step:
        raise ValueError("A cell's `step` cannot add losses, as an activity regularizer does.")
    message = (
        f"{type(cell).__name__} mixes the rows that it is given, as BatchNormalization does in "
        "training, so a result would depend on padding and on what is computed with it. Use "
        "LayerNormalization in the cell, or NodeWise(BatchNormalization()) outside it."
    )
    return backend.required(features, apart, message)


def adds_losses(cell: Cell, input_dim: int) -> bool:
    """Whether a layer in the cell's `project` or `leaf` adds a loss, in which every row counts."""
    if is_built_in(cell):
        return False
    with suppress(*_UNFIT), backend.eagerly():
        return bool(_attempt(cell, _rows(cell, input_dim)).losses)
    return False


def _keeps_rows_apart(cell: Cell, input_dim: int) -> tuple[Tensor, int]:
    """Whether no mixing of rows is seen, and how many losses `step` adds."""
    first, again, beside_others = _attempts(cell, input_dim)
    # Noise that no seed repeats hides the answer.
    return _differ(first, again) | ~_differ(first, beside_others), first.losses_in_step


def is_built_in(cell: Cell) -> bool:
    """Whether the cell runs only this package's code and Keras's activations."""
    own = {name: value for name, value in vars(cell).items() if not name.startswith("_")}
    activations = [value for name, value in own.items() if name.endswith("activation")]
    return (
        type(cell).__module__.startswith("keras_slstm.")
        and not own.keys() & {"project", "step", "leaf"}
        and all(function in vars(keras.activations).values() for function in activations)
        # On TensorFlow a variable counts as a tensor too.
        and not any(ops.is_tensor(x) and not isinstance(x, keras.Variable) for x in own.values())
    )


def _rows(cell: Cell, input_dim: int, seed: int = 0) -> np.ndarray:
    """Features and states, side by side."""
    return np.random.default_rng(seed).normal(size=(_ROWS, input_dim + cell.units))


def _attempts(cell: Cell, input_dim: int) -> list[_Attempt]:
    """On some rows, on the same again, and on the first of them beside others."""
    rows = _rows(cell, input_dim)
    others = np.concatenate([rows[:1], 3 * _rows(cell, input_dim, seed=1)[1:]])
    return [_attempt(cell, values) for values in (rows, rows, others)]


def _attempt(cell: Cell, rows: np.ndarray) -> _Attempt:
    def run(rows: Tensor) -> Tensor:
        arguments, leaves = _step_arguments(cell, rows)
        counts.append(len(scope.losses))
        states = cell.checked_states(cell.step(*arguments, make_linear()))
        return ops.concatenate([ops.cast(state, "float32") for state in [*states, *leaves]], 1)

    counts: list[int] = []
    with substituting((variable, _stand_in(variable)) for variable in cell.variables) as scope:
        before = [scope.get_current_value(variable) for variable in cell.variables]
        results = in_precision(
            cell.dtype_policy, run, ops.cast(rows.astype("float32"), cell.compute_dtype)
        )
    pairs = zip(cell.variables, before, strict=True)
    changed = {id(x) for x, old in pairs if scope.get_current_value(x) is not old}
    a_weight, losses = not changed.isdisjoint(map(id, cell.weights)), len(scope.losses)
    return _Attempt(results, losses, losses - counts[0], a_weight, bool(changed))


def _stand_in(variable: keras.Variable) -> Tensor:
    """Numbers in place of a variable's, which a trace may not have, and whose zeros hide a lot."""
    if not (variable.trainable and keras.backend.is_float_dtype(variable.dtype)):
        return ops.ones(variable.shape, variable.dtype)
    size = variable.shape[0] if len(variable.shape) > 1 else 4
    numbers = np.resize(_NUMBERS, tuple(variable.shape)) / np.float32(size**0.5)
    return ops.cast(numbers, variable.dtype)


def _differ(one: _Attempt, other: _Attempt) -> Tensor:
    """Whether the first rows differ by more than rounding."""
    a, b = one.results[0], other.results[0]
    return ops.any(ops.abs(a - b) > 1e-6 * (1 + ops.abs(a)))


def _step_arguments(cell: Cell, rows: Tensor) -> tuple[tuple[Any, Any], list[Tensor]]:
    """What `step` takes before `linear`, and the states of any leaves with the same features."""
    x, states = rows[:, : -cell.units], [rows[:, -cell.units :]] * cell.num_states
    if not isinstance(cell, TreeCell):
        return (cell.project(x), states), []
    count, slots = rows.shape[0], cell.arity or 1
    edges = ops.tile(rows[:, -1:], (1, slots * cell.edge_dim)) if cell.edge_dim else None
    children = (
        EdgeChildren(states, ops.arange(count, dtype="int32"), count, edges)
        if cell.arity is None
        else SlottedChildren([ops.tile(state, (1, slots)) for state in states], slots, edges)
    )
    return (cell.project(x), children), cell.checked_states(cell.leaf(x))
