"""A metric and a loss for models that predict tokens."""

from typing import Any

import keras
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._registry import serializable
from keras_slstm._typing import Config, Tensor
from keras_slstm.training import NodeAccuracy, NodeCrossentropy
from keras_slstm.training._labelled import labelled_rows


@serializable
class NatsPerToken(keras.metrics.Mean):
    """The cross-entropy of logits, in which every token counts equally and label −1 not at all.

    It leaves out smoothing and regularizers, so its exponential is the perplexity.

    Args:
        name: The name in the logs.
        **kwargs: The arguments of any Keras metric.

    Call arguments:
        y_true: `[batch, steps]` token ids, with −1 for padding.
        y_pred: `[batch, steps, classes]` logits.

    Returns:
        The mean so far.

    Examples:
        >>> labels, logits = np.array([[0, 1, -1]]), np.array([[[2.0, 0], [2, 0], [9, 0]]])
        >>> round(float(ks.NatsPerToken()(labels, logits)), 3)
        1.127
    """

    _direction = "down"

    def __init__(self, name: str = "nats", **kwargs: Any):
        super().__init__(name=name, **kwargs)

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> None:
        rows = labelled_rows(y_true, y_pred, sample_weight, self.dtype, logits=True)
        nats = backend.crossentropy(rows.labels, rows.predictions)
        super().update_state(nats, rows.weights + rows.fault)


def token_metrics() -> list[keras.Metric]:
    return [NatsPerToken(), NodeAccuracy("accuracy")]


@serializable
class SmoothedCrossentropy(NodeCrossentropy):
    """`NodeCrossentropy` of logits, with a share of each label spread evenly over all classes.

    Args:
        label_smoothing: The share to spread.
        name: The name in the logs.
        **kwargs: The arguments of any Keras loss.

    Call arguments:
        y_true: `[batch, steps]` token ids, with −1 for padding.
        y_pred: `[batch, steps, classes]` logits.

    Returns:
        The mean over the labelled tokens.

    Examples:
        >>> loss = ks.SmoothedCrossentropy(0.1)
        >>> round(float(loss(np.array([[0]]), np.array([[[2.0, 0.0]]]))), 3)
        0.227
    """

    def __init__(
        self, label_smoothing: float = 0.1, name: str = "smoothed_crossentropy", **kwargs: Any
    ):
        if not 0 <= label_smoothing < 1:
            raise ValueError(f"`label_smoothing` must be in [0, 1). Received: {label_smoothing}")
        super().__init__(from_logits=True, name=name, **kwargs)
        self.label_smoothing = label_smoothing

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return backend.crossentropy(ops.cast(y_true, "int32"), y_pred, self.label_smoothing)

    def get_config(self) -> Config:
        config = {**super().get_config(), "label_smoothing": self.label_smoothing}
        del config["from_logits"]
        return config
