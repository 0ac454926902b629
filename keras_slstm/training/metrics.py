"""Metrics over the nodes of a batch of trees."""

from typing import Any

import keras
from keras import ops

from keras_slstm._registry import serializable
from keras_slstm._typing import Config, Tensor
from keras_slstm.training._labelled import labelled_rows
from keras_slstm.training._targets import goes_by_entry, target_rows


@serializable
class NodeAccuracy(keras.metrics.Mean):
    """The share of labelled nodes whose highest score is their label's.

    It takes what `NodeCrossentropy` takes. Every labelled node counts equally, whatever its batch.

    Args:
        name: The name in the logs.
        **kwargs: The arguments of any Keras metric.

    Call arguments:
        y_true: `[batch, nodes]` or `[batch]` class ids, with −1 for no label.
        y_pred: The same shape, with a last axis of scores.
        sample_weight: A weight for each tree or each node.

    Returns:
        The share so far, from 0 to 1.

    Examples:
        >>> labels, logits = np.array([[0, 1, -1]]), np.array([[[2.0, 0], [2, 0], [9, 0]]])
        >>> float(ks.NodeAccuracy()(labels, logits))
        0.5
    """

    # Lets `EarlyStopping` and `ModelCheckpoint` see that more is better.
    _direction = "up"

    def __init__(self, name: str = "node_accuracy", **kwargs: Any):
        super().__init__(name=name, **kwargs)

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> None:
        rows = labelled_rows(y_true, y_pred, sample_weight, self.dtype)
        right = ops.equal(ops.argmax(rows.predictions, axis=1), rows.labels)
        super().update_state(ops.cast(right, self.dtype), rows.weights + rows.fault)


@serializable
class NodeMetric(keras.metrics.Metric):
    """Any Keras metric, over the nodes of ragged or padded batches. It takes what `NodeLoss` takes.

    Args:
        metric: A metric, a function or a name. The logs go by its name.

    Call arguments:
        y_true: `[batch, nodes, ...]` targets, with NaN for none.
        y_pred: `[batch, nodes, width]`.
        sample_weight: A weight for each tree or each node.

    Returns:
        The metric's value so far.

    Examples:
        >>> targets, predicted = np.array([[1.0, 3.0, np.nan]]), np.zeros((1, 3, 1))
        >>> float(ks.NodeMetric("mae")(targets, predicted))
        2.0
    """

    def __init__(self, metric: Any, name: str | None = None, **kwargs: Any):
        if name is None and isinstance(metric, str):
            name = metric
        is_accuracy = metric in ("accuracy", "acc")
        found = _accuracy if is_accuracy else keras.metrics.get(metric)
        self._given = metric if isinstance(metric, str) else found
        self._by_entry = goes_by_entry(found)
        if not isinstance(found, keras.metrics.Metric):
            found = keras.metrics.MeanMetricWrapper(found, name=found.__name__)
        super().__init__(name=name or found.name, **kwargs)
        self.metric = found
        self._direction = "up" if is_accuracy else getattr(found, "_direction", None)

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> None:
        rows = target_rows(y_true, y_pred, sample_weight, self.dtype, self._by_entry)
        self.metric.update_state(rows.labels, rows.predictions, rows.weights + rows.fault)

    def result(self) -> Tensor:
        return self.metric.result()

    def reset_state(self) -> None:
        self.metric.reset_state()

    def get_config(self) -> Config:
        metric = keras.saving.serialize_keras_object(self._given)
        return {**super().get_config(), "metric": metric}


def _accuracy(y_true: Tensor, y_pred: Tensor) -> Tensor:
    """The kind that `compile` would choose for the name."""
    if y_pred.shape[-1] == 1:
        return keras.metrics.binary_accuracy(y_true, y_pred)
    if len(y_true.shape) == 1:
        return keras.metrics.sparse_categorical_accuracy(y_true, y_pred)
    return keras.metrics.categorical_accuracy(y_true, y_pred)
