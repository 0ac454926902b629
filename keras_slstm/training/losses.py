"""Losses over the nodes of a batch of trees."""

from typing import Any

import keras
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._registry import serializable
from keras_slstm._typing import Config, Tensor
from keras_slstm.training._labelled import LabelledRows, labelled_rows
from keras_slstm.training._loss_logs import report
from keras_slstm.training._replicas import logged_alike
from keras_slstm.training._targets import goes_by_entry, target_rows


class OverNodes(keras.losses.Loss):
    """A loss whose mean is over the labelled nodes of all replicas. `call` takes their rows."""

    def _rows(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor) -> LabelledRows:
        raise NotImplementedError

    def __call__(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> Tensor:
        rows = self._rows(y_true, y_pred, sample_weight)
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


@serializable
class NodeCrossentropy(OverNodes):
    """Cross-entropy over ragged or padded nodes: the mean over the batch's labelled nodes.

    Labels are class ids, and −1 marks a node that counts for nothing. A sample weight may be
    given for each tree or for each node. `[batch, classes]` root outputs work too.

    Args:
        from_logits: Whether the predictions are logits, not probabilities. The output of a Keras
            softmax works either way.
        reduction: As for Keras's losses. `"sum"` adds up the labelled nodes, and `None` gives one
            flat value for each row.

    Call arguments:
        y_true: `[batch, nodes]` or `[batch]` class ids, with −1 for no label.
        y_pred: The same shape, with a last axis of scores.
        sample_weight: A weight for each tree or each node.

    Returns:
        The mean over the labelled nodes.

    Examples:
        >>> labels, logits = np.array([[0, 1, -1]]), np.array([[[2.0, 0], [2, 0], [9, 0]]])
        >>> round(float(ks.NodeCrossentropy()(labels, logits)), 3)
        1.127
    """

    def __init__(self, from_logits: bool = True, name: str = "node_crossentropy", **kwargs: Any):
        super().__init__(name=name, **kwargs)
        self.from_logits = from_logits

    def _rows(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor) -> LabelledRows:
        return labelled_rows(y_true, y_pred, sample_weight, self.dtype, self.from_logits)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        if not self.from_logits:
            y_pred = ops.log(ops.maximum(y_pred, keras.config.epsilon()))
        return backend.crossentropy(ops.cast(y_true, "int32"), y_pred)

    def get_config(self) -> Config:
        return {**super().get_config(), "from_logits": self.from_logits}


@serializable
class NodeLoss(OverNodes):
    """Any Keras loss, as a mean over the nodes of a ragged or padded batch.

    A NaN target counts for nothing, nor does the class id −1. Under a loss that scores a node's
    numbers together, such as cosine similarity, one NaN leaves out the whole node. Sample weights
    and root outputs are as for `NodeCrossentropy`.

    Args:
        loss: A loss, a function or a name.
        reduction: As for `NodeCrossentropy`. By default, that of `loss`.

    Call arguments:
        y_true: `[batch, nodes, ...]` targets, with NaN for none.
        y_pred: `[batch, nodes, width]`.
        sample_weight: A weight for each tree or each node.

    Returns:
        The mean over the nodes that have a target.

    Examples:
        >>> targets, predicted = np.array([[1.0, 3.0, np.nan]]), np.zeros((1, 3, 1))
        >>> float(ks.NodeLoss("mse")(targets, predicted))
        5.0
    """

    def __init__(self, loss: Any, name: str = "node_loss", **kwargs: Any):
        self.loss = keras.losses.get(loss)
        if self.loss is None or isinstance(self.loss, OverNodes):
            raise ValueError(f"`loss` must be a loss for plain rows. Received: {loss!r}")
        reduction = getattr(self.loss, "reduction", "sum_over_batch_size")
        super().__init__(name=name, **{"reduction": reduction, **kwargs})

    def _rows(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor) -> LabelledRows:
        return target_rows(y_true, y_pred, sample_weight, self.dtype, goes_by_entry(self.loss))

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        values = getattr(self.loss, "call", self.loss)(y_true, y_pred)
        if not len(values.shape):
            raise ValueError("`loss` must give a value for each row, and not their mean.")
        return ops.mean(values, axis=1) if len(values.shape) > 1 else values

    def get_config(self) -> Config:
        return {**super().get_config(), "loss": keras.losses.serialize(self.loss)}
