"""The classifiers in ONNX and LiteRT, which read ids where TensorFlow's graph reads strings."""

import os
from typing import Any, cast

import keras
import numpy as np

from keras_slstm._backend import backend


class ExportedOnIds:
    """A subclass says how its `input_ids` look, and what it makes of them.

    This is no model itself, as Keras fails on a class that derives from `Model` along two paths.
    """

    def _example_ids(self) -> dict[str, np.ndarray]:
        raise NotImplementedError

    def _of_ids(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """The outputs by name, for symbolic `input_ids`."""
        raise NotImplementedError

    def export(
        self,
        filepath: str | os.PathLike[str],
        format: str = "tf_saved_model",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        """As in Keras. For `"onnx"` and `"litert"`, the inputs are those that `input_ids` gives."""
        if format not in ("onnx", "litert"):
            return cast(keras.Model, super()).export(filepath, format, *args, **kwargs)
        backend.require_tensorflow(f"A built-in model's export to {format}")
        example = self._example_ids()
        inputs = {
            name: keras.Input(_any_size(name, x.shape)[1:], dtype=x.dtype.name, name=name)
            for name, x in example.items()
        }
        model = keras.Model(inputs, self._of_ids(inputs))
        # Keras exports only a model that has been called.
        model(example)
        return model.export(filepath, format, *args, **kwargs)


def _any_size(name: str, shape: tuple[int, ...]) -> list[int | None]:
    return [size if name == "features" and axis == 2 else None for axis, size in enumerate(shape)]
