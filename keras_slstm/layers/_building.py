"""Setting up the cell or layer that a layer wraps."""

from typing import Any

import keras

from keras_slstm._backend import backend
from keras_slstm._typing import Shape


def freeze_with(owner: keras.Layer, *parts: Any) -> None:
    """Keras passes `trainable=False` on to sub-layers when it is assigned, but not when given."""
    for part in parts:
        if not owner.trainable and isinstance(part, keras.Layer):
            part.trainable = False


def may_be_ragged(shape: Shape | None = None) -> bool:
    """Whether a layer built for `shape`, or not yet built, may get input that XLA cannot take.

    Keras turns XLA on wherever it finds a GPU, and does not tell a layer what is ragged.
    """
    return backend.has_ragged and (shape is None or shape[1] is None)
