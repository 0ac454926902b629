"""Keras's mask on a traced tensor, which takes no attribute. A layer is the public way to it."""

from typing import Any

import keras

from keras_slstm._typing import Tensor


class _Masker(keras.Layer):
    """Passes a tensor on as it is, and swaps masks with it."""

    def __init__(self, mask: Tensor | None):
        super().__init__(autocast=False, name="masker")
        self._masks = {"given": mask}
        self.supports_masking, self.built = True, True

    def call(self, values: Tensor, mask: Tensor | None = None) -> Tensor:
        self._masks["found"] = mask
        return values

    def compute_mask(self, *_: Any) -> Tensor | None:
        return self._masks["given"]


def mask_of(values: Tensor) -> Tensor | None:
    masker = _Masker(None)
    masker(values)
    return masker._masks["found"]


def set_mask(values: Tensor, mask: Tensor) -> None:
    _Masker(mask)(values)
