"""The way to an export, on the back end that can write one."""

import os
from pathlib import Path

import keras

from keras_slstm._backend import backend
from keras_slstm.serving.limits import ServingLimits


def export_for_serving(
    model: keras.Model, path: str | os.PathLike[str], limits: ServingLimits | None = None
) -> Path:
    """Writes `model` to `path/1`, or to the next free number.

    The version appears whole or not at all, with warm-up requests, and no other is touched.

    Args:
        model: A built-in model, which is served from strings, or any functional model, which is
            served from padded tensors.
        path: A local folder that holds this model's versions.
        limits: How much each row of a request may ask for.

    Returns:
        The new version's folder.

    Examples:
        >>> model = ks.SequenceClassifier(["good", "bad"], 2, ks.SimpleGRUCell(4))
        >>> ks.export_for_serving(model, "models/reviews").name
        '1'
    """
    backend.require_tensorflow(
        "A SavedModel",
        ' Here, run `model.save("model.keras")`, and there '
        '`ks.export_for_serving(keras.saving.load_model("model.keras"), path)`.',
    )
    from keras_slstm.tensorflow.serving.export import write_version

    return write_version(model, path, limits or ServingLimits())
