"""Losses over the nodes of a batch of trees."""

from typing import Any

import keras
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._registry import serializable
from keras_slstm._typing import Config, Tensor
from keras_slstm.training._labelled import labelled_rows
from keras_slstm.training._loss_logs import report
from keras_slstm.training._replicas import logged_alike


@serializable
class NodeCrossentropy(keras.losses.Loss):
    """Cross-entropy over ragged or padded nodes: the mean over the batch's labelled nodes.

    Labels are class ids, and −1 marks a node that counts for nothing. A sample weight may be
    given for each tree or for each node. `[batch, classes]` root outputs work too.

    Args:
        from_logits: Whether the predictions are logits, not probabilities. The output of a Keras
            softmax works either way.
        reduction: As for Keras's losses. `"sum"` adds up the labelled nodes, and `None` gives one
            flat value for each row.
    """

    def __init__(self, from_logits: bool = True, name: str = "node_crossentropy", **kwargs: Any):
        super().__init__(name=name, **kwargs)
        self.from_logits = from_logits

    def __call__(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> Tensor:
        rows = labelled_rows(y_true, y_pred, sample_weight, self.dtype, self.from_logits)
        weights = rows.weights
        value = super().__call__(rows.labels, rows.predictions, weights) + rows.fault
        if self.reduction in ("none", None):
            return value
        # Of no rows, Keras returns an empty vector.
        value = ops.sum(value)
        if self.reduction == "sum":
            return logged_alike(value)
        # Keras takes a mean in each replica, over all its rows, then the mean of those.
        by_weight = self.reduction == "mean_with_sample_weight"
        counted = backend.mean_over_replicas(ops.sum(weights if by_weight else rows.labelled))
        divisor = ops.sum(weights) if by_weight else ops.cast(ops.shape(weights)[0], self.dtype)
        value = logged_alike(value * ops.divide_no_nan(divisor, counted))
        report(self, value * backend.count_replicas(), counted)
        return value

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        if not self.from_logits:
            y_pred = ops.log(ops.maximum(y_pred, keras.config.epsilon()))
        return backend.crossentropy(ops.cast(y_true, "int32"), y_pred)

    def get_config(self) -> Config:
        return {**super().get_config(), "from_logits": self.from_logits}
