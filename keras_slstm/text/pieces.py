"""Sub-words, as a KerasHub tokenizer cuts them."""

import base64
import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import keras

from keras_slstm._registry import serializable
from keras_slstm._typing import Config

# The arguments that a tokenizer leaves out of its own config.
_DATA = ("vocabulary", "merges", "proto")


def is_tokenizer(value: Any) -> bool:
    return isinstance(value, keras.Layer) and hasattr(value, "get_vocabulary")


@serializable
class Pieces:
    """A tokenizer with its vocabulary in its config, which is all that a model saves of it."""

    def __init__(self, tokenizer: Any):
        if getattr(tokenizer, "sequence_length", None) or "int" not in tokenizer.compute_dtype:
            raise ValueError(
                "The tokenizer must give all of a text's ids: make it with no `sequence_length` "
                "and no `dtype`."
            )
        self.tokenizer = tokenizer

    @cached_property
    def by_id(self) -> list[str]:
        return list(map(self.tokenizer.id_to_token, range(self.tokenizer.vocabulary_size())))

    @cached_property
    def id_of(self) -> dict[str, int]:
        return {piece: index for index, piece in enumerate(self.by_id)}

    def ids(self, texts: Iterable[str]) -> list[list[int]]:
        texts = list(texts)
        rows = self.tokenizer(texts) if texts else []
        # Rows of equal length come back as one tensor.
        return rows if isinstance(rows, list) else keras.ops.convert_to_numpy(rows).tolist()

    def split(self, texts: Iterable[str]) -> list[list[str]]:
        return [[self.by_id[index] for index in row] for row in self.ids(texts)]

    def joined(self, pieces: Sequence[str]) -> str:
        ids = [self.id_of[piece] for piece in pieces]
        return self.tokenizer.detokenize([ids])[0] if ids else ""

    def get_config(self) -> Config:
        data: Config = {name: getattr(self.tokenizer, name, None) for name in _DATA}
        data = {name: value for name, value in data.items() if value is not None}
        if "proto" in data:
            data["proto"] = base64.b64encode(data["proto"]).decode()
        # As one string, which Keras need not search for objects.
        text = json.dumps(data, default=dict)
        return {"tokenizer": keras.saving.serialize_keras_object(self.tokenizer), "data": text}

    @classmethod
    def from_config(cls, config: Config) -> Pieces:
        saved = config["tokenizer"]
        kind = type(keras.saving.deserialize_keras_object(saved))
        return cls(kind.from_config({**saved["config"], **json.loads(config["data"])}))
