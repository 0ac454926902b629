"""The few primitives that `keras.ops` lacks, for the back end that Keras runs on."""

import keras

from keras_slstm._backend.base import Backend


def _chosen() -> Backend:
    name = keras.config.backend()
    if name == "tensorflow":
        from keras_slstm._backend.tensorflow import TensorFlow

        return TensorFlow()
    if name == "jax":
        from keras_slstm._backend.jax import Jax

        return Jax()
    if name == "torch":
        from keras_slstm._backend.torch import Torch

        return Torch()
    return Backend()


backend = _chosen()
