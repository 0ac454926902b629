"""Keras's mean losses, over replicas whose shares of a batch differ."""

from typing import Any

import keras
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._registry import serializable
from keras_slstm._typing import Config, Tensor
from keras_slstm.training._replicas import logged_alike
from keras_slstm.training.losses import OverNodes


def over_the_whole_batch(loss: Any) -> Any:
    if loss is None or isinstance(loss, OverNodes | _WholeBatchMean):
        return loss
    if getattr(loss, "reduction", "mean") in ("sum", "none", None):
        return loss
    return _WholeBatchMean(keras.losses.get(loss))


@serializable
class _WholeBatchMean(keras.losses.Loss):
    """Weighs a replica's loss by its share of the batch. Keras weighs all replicas alike."""

    def __init__(self, loss: Any):
        super().__init__(name=getattr(loss, "name", None) or loss.__name__)
        self.loss = loss

    def __call__(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> Tensor:
        reduced = self.loss if isinstance(self.loss, keras.losses.Loss) else super().__call__
        value = reduced(y_true, y_pred, sample_weight)
        rows = ops.cast(ops.shape(y_pred)[0], value.dtype)
        return logged_alike(value * ops.divide_no_nan(rows, backend.mean_over_replicas(rows)))

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        if len(y_true.shape) == len(y_pred.shape) - 1 and y_pred.shape[-1] == 1:
            y_true = y_true[..., None]
        return self.loss(y_true, y_pred)

    def get_config(self) -> Config:
        return {"loss": keras.saving.serialize_keras_object(self.loss)}

    @classmethod
    def from_config(cls, config: Config) -> _WholeBatchMean:
        return cls(keras.saving.deserialize_keras_object(config["loss"]))
