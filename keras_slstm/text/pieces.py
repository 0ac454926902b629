"""Sub-words, as a KerasHub tokenizer cuts them."""

import base64
import tempfile
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import keras

from keras_slstm._registry import serializable
from keras_slstm._typing import Config


def is_tokenizer(value: Any) -> bool:
    return isinstance(value, keras.Layer) and hasattr(value, "get_vocabulary")


@serializable
class Pieces:
    """A tokenizer with its files in its config, as a built-in model is saved as its arguments."""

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
        with tempfile.TemporaryDirectory() as folder:
            self.tokenizer.save_assets(folder)
            files = {
                file.name: base64.b64encode(file.read_bytes()).decode()
                for file in Path(folder).iterdir()
            }
        return {"tokenizer": keras.saving.serialize_keras_object(self.tokenizer), "files": files}

    @classmethod
    def from_config(cls, config: Config) -> "Pieces":
        tokenizer = keras.saving.deserialize_keras_object(config["tokenizer"])
        with tempfile.TemporaryDirectory() as folder:
            for name, content in config["files"].items():
                Path(folder, Path(name).name).write_bytes(base64.b64decode(content))
            tokenizer.load_assets(folder)
        return cls(tokenizer)
