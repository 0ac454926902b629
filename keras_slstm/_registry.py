"""The decorator that lets a class reload from a `.keras` file with no `custom_objects`."""

from collections.abc import Callable

import keras


def serializable[Class: type](cls: Class) -> Class:
    keras.saving.register_keras_serializable(package="keras_slstm")(cls)
    return cls


def serializable_as[Class: type](name: str) -> Callable[[Class], Class]:
    """For classes that share their own name, which saved weights go by and so must stay."""
    return keras.saving.register_keras_serializable(package="keras_slstm", name=name)
