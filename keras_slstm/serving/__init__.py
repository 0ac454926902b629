"""Exports made for TensorFlow Serving."""

from keras_slstm.serving.export import export_for_serving
from keras_slstm.serving.limits import ServingLimits
from keras_slstm.serving.requests import request_body
from keras_slstm.serving.streaming import with_explicit_states

__all__ = ["ServingLimits", "export_for_serving", "request_body", "with_explicit_states"]
