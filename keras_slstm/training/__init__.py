"""Losses, metrics and optimizers."""

from keras_slstm.training.distribution import DistributedModel
from keras_slstm.training.losses import NodeCrossentropy, NodeLoss
from keras_slstm.training.metrics import NodeAccuracy, NodeMetric
from keras_slstm.training.optimizers import LazyAdagrad, LazyAdam

__all__ = [
    "DistributedModel",
    "LazyAdagrad",
    "LazyAdam",
    "NodeAccuracy",
    "NodeCrossentropy",
    "NodeLoss",
    "NodeMetric",
]
