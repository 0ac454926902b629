"""Metrics over the nodes of a batch of trees."""

from typing import Any

import keras
from keras import ops

from keras_slstm._registry import serializable
from keras_slstm._typing import Tensor
from keras_slstm.training._labelled import labelled_rows


@serializable
class NodeAccuracy(keras.metrics.Mean):
    """The share of labelled nodes whose highest score is their label's.

    It takes what `NodeCrossentropy` takes. Every labelled node counts equally, whatever its batch.
    """

    # Lets `EarlyStopping` and `ModelCheckpoint` see that more is better.
    _direction = "up"

    def __init__(self, name: str = "node_accuracy", **kwargs: Any):
        super().__init__(name=name, **kwargs)

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> None:
        rows = labelled_rows(y_true, y_pred, sample_weight, self.dtype)
        right = ops.equal(ops.argmax(rows.predictions, axis=1), rows.labels)
        super().update_state(ops.cast(right, self.dtype), rows.weights + rows.fault)
