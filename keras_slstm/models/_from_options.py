"""Layers and models whose config is the arguments that they were made with."""

from types import SimpleNamespace
from typing import Any, Self

import keras
import numpy as np

from keras_slstm._typing import Config
from keras_slstm.models._parts import apply_changes, changes_to
from keras_slstm.pretrained import WordVectors

_OBJECTS = ("cell", "parser", "split")


def arguments(local_variables: Config) -> SimpleNamespace:
    """A constructor's arguments, from the `locals()` at the end of its checks.

    They are in a plain object, so that saving and export do not find the template cell.
    """
    return SimpleNamespace(
        **{name: v for name, v in local_variables.items() if name not in ("self", "__class__")}
    )


def without_values(vectors: WordVectors | None) -> tuple | None:
    """Pretrained vectors for a config. Their values are saved as weights."""
    return vectors and (tuple(vectors.words), vectors.vectors.shape[1])


class FromOptions:
    """Gives a Keras layer or model with `_options` a config that also holds its parts' changes."""

    _options: SimpleNamespace
    name: str
    trainable: bool

    def get_config(self) -> Config:
        config = {**vars(self._options), "name": self.name, "trainable": self.trainable}
        for name in config.keys() & _OBJECTS:
            config[name] = keras.saving.serialize_keras_object(config[name])
        return config | changes_to(self)

    @classmethod
    def from_config(cls, config: Config) -> Self:
        options: Any = dict(config)
        changes = options.pop("parts", {})
        for name in options.keys() & {*_OBJECTS, "vocabulary", "vectors"}:
            if isinstance(options[name], dict):
                options[name] = keras.saving.deserialize_keras_object(options[name])
        if options.get("vectors"):
            words, dim = options["vectors"]
            options["vectors"] = WordVectors(words, np.zeros((len(words), dim), "float32"))
        made = cls(**options)
        apply_changes(made, changes)
        return made
