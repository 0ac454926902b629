"""What the layers that read a tree's structure have in common."""

from typing import Any

import keras

from keras_slstm._backend import backend
from keras_slstm._typing import Tensor


class TreeLayer(keras.Layer):
    def __init__(self, **kwargs: Any):
        super().__init__(**kwargs)
        # Elsewhere, shapes depend on the data, and XLA would skip the structure checks.
        self.supports_jit = backend.has_static_shapes
        self.supports_masking = True

    def compute_mask(self, *_: Any) -> None:
        """An incoming mask ends here: `Embedding(mask_zero=True)` masks real, wordless nodes."""
        return None


def require_fixed_sizes(values: Tensor) -> None:
    if backend.has_symbolic_sizes(values):
        raise ValueError(
            "On JAX a tree layer needs fixed sizes. To export the model, save it and load it "
            "on the TensorFlow back end."
        )
