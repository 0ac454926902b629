"""Lining up labels, predictions and weights, with one row for each node."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import keras
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._engine.rows import (
    as_rows,
    count_rows,
    indices,
    row_lengths,
    run_ids,
    take,
    within,
)
from keras_slstm._typing import Tensor
from keras_slstm.layers._marks import LOGITS

# Enough to tell probabilities from logits, at no cost beside a large vocabulary.
_ROWS_TO_TELL = 16
_ROUNDING = {"float16": 2e-3, "bfloat16": 1e-2}


class LabelledRows(NamedTuple):
    #: An unlabelled row has class 0 and weight 0.
    labels: Tensor
    predictions: Tensor
    weights: Tensor
    #: 1 for a labelled row and 0 for any other, whatever the sample weights.
    labelled: Tensor
    #: Zero, to add to a result. Where a check cannot raise, a bad batch has NaN and no weights.
    fault: Tensor


class Checks:
    def __init__(self) -> None:
        self.failed = ops.array(False)

    def __call__(
        self, value: Tensor, faults: Tensor, message: str, details: Callable[[Tensor], Sequence]
    ) -> Tensor:
        if backend.raises_safely():
            return backend.checked(value, faults, message, details)
        self.failed = self.failed | ops.any(faults)
        return value


def labelled_rows(
    y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None, dtype: str, logits: bool = False
) -> LabelledRows:
    """Flattens ragged or padded `[batch, nodes, classes]` predictions, or `[batch, classes]`.

    With `logits`, the output of a Keras softmax gives its logits, and other probabilities an error.
    """
    check, mask = Checks(), backend.mask_of(y_pred)
    y_pred = as_tensor(getattr(y_pred, LOGITS, y_pred) if logits else y_pred)
    rounding = _ROUNDING.get(keras.backend.standardize_dtype(y_pred.dtype), 1e-5)
    if y_pred.shape[-1] == 1:
        raise ValueError("Predictions need a score for each of two or more classes. Received one.")
    labels = per_row(as_tensor(y_true), y_pred, "labels", -1, check)
    ragged = backend.is_ragged(y_pred)
    classes = ops.shape(y_pred.flat_values if ragged else y_pred)[-1]
    predictions = ops.cast(y_pred.values if ragged else ops.reshape(y_pred, [-1, classes]), dtype)
    if mask is not None and not ragged:
        labels = ops.where(ops.reshape(mask, [-1]), labels, -1)
    labels = _class_ids(labels, classes, len(y_pred.shape) == 2, check)
    if logits:
        labels = check(
            labels,
            _are_probabilities(predictions, labels, rounding),
            "The predictions are probabilities, and logits are expected. Take the softmax off the "
            "model's output, or use NodeCrossentropy(from_logits=False).",
            lambda _: [],
        )
    if not ragged:
        # Padding may hold anything, and a weight of zero does not cancel a NaN.
        predictions = ops.where(labels[:, None] >= 0, predictions, 1)

    weights = labelled = ops.cast(labels >= 0, dtype)
    if sample_weight is not None:
        weights = weights * ops.cast(row_weights(as_tensor(sample_weight), y_pred, check), dtype)
    weights = weights * ops.cast(~check.failed, dtype)
    fault = ops.cast(ops.where(check.failed, math.nan, 0.0), dtype)
    labels = ops.minimum(ops.maximum(labels, 0), classes - 1)
    return LabelledRows(labels, predictions, weights, labelled, fault)


def as_tensor(values: Tensor) -> Tensor:
    """A dense or ragged tensor, of a type that can hold −1."""
    if backend.is_ragged(values):
        return values.with_values(as_tensor(values.values))
    values = ops.convert_to_tensor(values)
    kind = keras.backend.standardize_dtype(values.dtype)
    return values if kind in ("int32", "int64") or "float" in kind else ops.cast(values, "int32")


def _class_ids(labels: Tensor, classes: Tensor, of_roots: bool, check: Checks) -> Tensor:
    given, is_float = labels, keras.backend.is_float_dtype(labels.dtype)
    if is_float:
        labels = check(
            labels,
            ops.not_equal(given, ops.round(given)),
            "Label {} is not a class id. To predict numbers, use a loss such as mse.",
            lambda row: [given[row]],
        )
    if is_float and of_roots:
        labels = check(
            labels,
            ops.equal(given, -1),
            "Label -1.0 is not a class id. Number the classes from 0, or list them in "
            "tree_dataset(classes=...). Only the integer -1 means unlabelled.",
            lambda _: [],
        )
    labels = check(
        labels,
        (given < -1) | (given >= ops.cast(classes, given.dtype)),
        "Label {} is out of range: the predictions have {} classes, and -1 means unlabelled.",
        lambda row: [given[row], classes],
    )
    return ops.cast(labels, "int32")


def _are_probabilities(predictions: Tensor, labels: Tensor, rounding: float) -> Tensor:
    """Whether the first labelled rows are all positive, all sum to 1, and are not all alike."""
    rows, counted = ops.stop_gradient(predictions[:_ROWS_TO_TELL]), labels[:_ROWS_TO_TELL] >= 0
    fits = ops.all(rows > 0, 1) & (ops.abs(ops.sum(rows, 1) - 1) < rounding)
    high, low = (ops.where(counted[:, None], rows, blank) for blank in (0, 1))
    # One row of logits may sum to 1 by chance, and then so do its copies.
    varied = ops.any(ops.max(high, 0, initial=0.0) > ops.min(low, 0, initial=1.0))
    return ops.all(fits | ~counted) & varied


def row_weights(weights: Tensor, y_pred: Tensor, check: Checks) -> Tensor:
    """Takes one weight in all, one for each tree, or one for each node."""
    if not len(weights.shape):
        return weights
    if len(y_pred.shape) == 2:
        return ops.reshape(weights, [-1])
    if len(weights.shape) > 1 and tuple(weights.shape[1:]) != (1,):
        return per_row(weights, y_pred, "sample weights", 0, check)
    if backend.is_ragged(y_pred):
        return take(ops.reshape(weights, [-1]), _places(y_pred)[0])
    return as_rows(ops.broadcast_to(ops.reshape(weights, [-1, 1]), ops.shape(y_pred)[:2]))


def _places(ragged: Tensor) -> tuple[Tensor, Tensor]:
    """The row and the column of each value, in ops that XLA has."""
    splits, count = ops.cast(ragged.row_splits, "int32"), count_rows(ragged.values)
    rows = run_ids(splits[1:], count)
    return rows, indices(count) - take(splits, rows)


def per_row(values: Tensor, y_pred: Tensor, name: str, padding: int, check: Checks) -> Tensor:
    """`values`, ragged or padded, with an entry for each row of the flattened `y_pred`."""
    given_ragged, needed_ragged = map(backend.is_ragged, (values, y_pred))
    if len(values.shape) == len(y_pred.shape) and values.shape[-1] == 1:
        values = values.with_values(values.values[:, 0]) if given_ragged else values[..., 0]
    if len(values.shape) != len(y_pred.shape) - 1:
        raise ValueError(
            f"The {name} need the shape of the predictions less its last axis: an integer for "
            f"each node, or for each tree at a root output. Received {values.shape} for "
            f"predictions of shape {y_pred.shape}."
        )
    if len(values.shape) == 1:
        return values

    given, needed = row_lengths(values), row_lengths(y_pred)
    message = "In tree {}, there are {} " + name + " for {} nodes."
    if backend.has_static_shapes and values.shape[1] != y_pred.shape[1]:
        raise ValueError(message.format(0, values.shape[1], y_pred.shape[1]))
    if given_ragged == needed_ragged:
        faults = ops.not_equal(given, needed)
    elif given_ragged:
        faults = given > needed
    else:
        past = ~within(needed, ops.shape(values)[1])
        faults = (given < needed) | ops.any(past & ops.not_equal(values, padding), axis=1)
    flat = values.values if given_ragged else ops.reshape(values, [-1])
    flat = check(flat, faults, message, lambda tree: [tree, given[tree], needed[tree]])
    if given_ragged == needed_ragged:
        return flat
    rows, columns = _places(y_pred if needed_ragged else values)
    if needed_ragged:
        return take(flat, rows * ops.shape(values)[1] + columns)
    trees, width = ops.shape(y_pred)[:2]
    return padding + backend.segment_sum(flat - padding, rows * width + columns, trees * width)
