"""`class_weight` for labels on nodes, which Keras would refuse or read as one-hot rows."""

import numbers
from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._typing import Tensor


def weighted(data: Any, class_weight: Mapping[int, float]) -> tuple:
    """A batch with a sample weight for each label. As in Keras, a class not listed weighs 1."""
    if wrong := [key for key in class_weight if not isinstance(key, numbers.Integral) or key < 0]:
        raise ValueError(f"The keys of `class_weight` must be class ids. Received: {wrong[0]!r}")
    x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
    if sample_weight is not None:
        raise ValueError("Give `class_weight` or sample weights, not both.")
    last = max(class_weight) + 1
    # The first is for the label −1, as padding must weigh nothing.
    table = [0.0, *(float(class_weight.get(index, 1)) for index in range(last + 1))]

    def weights(labels: Tensor) -> Tensor:
        if backend.is_ragged(labels):
            return labels.with_values(weights(labels.values))
        return backend.take(ops.array(table), ops.clip(ops.cast(labels, "int32"), -1, last) + 1)

    return x, y, keras.tree.map_structure(weights, y)
