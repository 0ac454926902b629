"""The requests with which TensorFlow Serving warms a version up.

They are `PredictionLog` messages. The package that defines those would make pip replace the user's
TensorFlow with its own version, so the five fields needed are written by number.
"""

from pathlib import Path

import tensorflow as tf
from google.protobuf import wrappers_pb2

from keras_slstm.tensorflow.serving.signature import Signature

_PREDICT_LOG, _REQUEST, _MODEL_SPEC, _SIGNATURE_NAME, _INPUTS = 6, 1, 1, 3, 2
_KEY, _VALUE = 1, 2


def write_warm_up(version: Path, signatures: dict[str, Signature]) -> None:
    (version / "assets.extra").mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(version / "assets.extra" / "tf_serving_warmup_requests")) as file:
        for name, signature in signatures.items():
            request = _field(_MODEL_SPEC, _field(_SIGNATURE_NAME, name.encode()))
            for key, value in signature.example.items():
                tensor = tf.make_tensor_proto(value).SerializeToString()
                request += _field(_INPUTS, _field(_KEY, key.encode()) + _field(_VALUE, tensor))
            file.write(_field(_PREDICT_LOG, _field(_REQUEST, request)))


def _field(number: int, content: bytes) -> bytes:
    """A string or message under `number`: `BytesValue`'s one field, with another first byte."""
    return bytes([number << 3 | 2]) + wrappers_pb2.BytesValue(value=content).SerializeToString()[1:]
