"""Lining up targets of any kind with predictions, for one of Keras's own losses or metrics."""

import math
from typing import Any

import keras
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._engine.rows import as_rows, count_rows, indices, take
from keras_slstm._typing import Tensor
from keras_slstm.training._labelled import Checks, LabelledRows, as_tensor, per_row, row_weights

# These score each entry of a row on its own, so one missing target need not cost the others.
_BY_ENTRY = (
    *("meansquared", "meanabsolute", "rootmeansquared", "huber", "logcosh", "poisson"),
    *("binary", "hinge", "squaredhinge"),
)


def goes_by_entry(measure: Any) -> bool:
    """Whether a loss or metric is one of those of Keras that are a mean over a row's entries."""
    kind = measure if hasattr(measure, "__name__") else type(measure)
    name = kind.__name__.replace("_", "").lower()
    return kind.__module__.startswith("keras.") and name.startswith(_BY_ENTRY)


def target_rows(
    y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None, dtype: str, by_entry: bool
) -> LabelledRows:
    """A row for each node, or with `by_entry` for each entry. NaN and the class −1 are missing."""
    check, mask = Checks(), backend.mask_of(y_pred)
    y_true, y_pred = as_tensor(y_true), as_tensor(y_pred)
    # A dense matrix has a row for each tree, unless something shows that it has a number a node.
    if len(y_pred.shape) == 2 and (
        any(map(backend.is_ragged, (y_true, y_pred))) or (mask is not None and len(mask.shape) == 2)
    ):
        is_ragged = backend.is_ragged(y_pred)
        y_pred = y_pred.with_values(y_pred.values[:, None]) if is_ragged else y_pred[..., None]
    if len(y_pred.shape) not in (2, 3) or len(y_pred.shape) - len(y_true.shape) not in (0, 1):
        raise ValueError(
            "The predictions need the shape [batch, nodes, width] or [batch, width], and the "
            f"targets the same, or that less its last axis. Received: {y_pred.shape} and "
            f"{y_true.shape}"
        )
    predictions, targets = (_flat(x, len(y_pred.shape) - 1) for x in (y_pred, y_true))
    is_one_each = targets.shape[1] == 1 and predictions.shape[1] != 1
    if is_one_each and by_entry:
        raise ValueError(f"There is one target for {predictions.shape[1]} predicted numbers.")
    known = ~ops.isnan(targets) if keras.backend.is_float_dtype(targets.dtype) else None
    if known is None:
        known = ops.not_equal(targets, -1) if is_one_each else ops.equal(targets, targets)
    if len(y_pred.shape) == 3:
        numbers = ops.where(ops.any(known, axis=1), indices(count_rows(targets)), -1)
        is_ragged = backend.is_ragged(y_true)
        numbers = (
            y_true.with_values(numbers)
            if is_ragged
            else ops.reshape(numbers, ops.shape(y_true)[:2])
        )
        places = per_row(numbers, y_pred, "targets", -1, check)
        targets, known = (take(x, ops.maximum(places, 0)) for x in (targets, known))
        known = known & (places >= 0)[:, None]
    if mask is not None and not backend.is_ragged(y_pred):
        known = known & ops.reshape(mask, [-1, 1])
    known = known if by_entry else ops.all(known, axis=1, keepdims=True)

    weights = counted = ops.cast(known, dtype)
    if sample_weight is not None:
        given = ops.cast(row_weights(as_tensor(sample_weight), y_pred, check), dtype)
        weights = weights * ops.reshape(given, [-1, 1])
    # A weight of zero does not cancel a NaN.
    targets, predictions = (ops.where(known, ops.cast(x, dtype), 1) for x in (targets, predictions))
    if by_entry:
        targets, predictions = (ops.reshape(x, [-1, 1]) for x in (targets, predictions))
    return LabelledRows(
        targets[:, 0] if is_one_each else targets,
        predictions,
        ops.reshape(weights * ops.cast(~check.failed, dtype), [-1]),
        ops.reshape(counted, [-1]),
        ops.cast(ops.where(check.failed, math.nan, 0.0), dtype),
    )


def _flat(values: Tensor, axes: int) -> Tensor:
    """A matrix, whose rows are along the first one or two `axes`."""
    if backend.is_ragged(values):
        values = values.values
    elif axes == 2:
        values = as_rows(values)
    return values[:, None] if len(values.shape) == 1 else values
