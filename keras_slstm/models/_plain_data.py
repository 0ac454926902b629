"""Lists and arrays, as the NumPy arrays and `Ragged`s that a model's inputs call for."""

from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_slstm._typing import Shape, Tensor
from keras_slstm.datasets.ragged import Ragged
from keras_slstm.text.splitting import text_list


@dataclass(frozen=True)
class Field:
    """One of a model's inputs, as its users give it."""

    name: str
    dtype: str
    shape: Shape
    ragged: bool = False

    def declared(self) -> Tensor:
        return keras.Input(self.shape, dtype=self.dtype, ragged=self.ragged, name=self.name)


def is_plain(values: Any) -> bool:
    """Whether these are Python's or NumPy's own values, and not tensors or a source of batches."""
    if isinstance(values, list | tuple):
        return not any(map(is_tensor, values))
    return hasattr(values, "__array__") and not is_tensor(values)


def is_tensor(value: Any) -> bool:
    return ops.is_tensor(value) or keras.backend.is_keras_tensor(value)


def as_inputs(values: Any, fields: Any) -> Any:
    if isinstance(fields, dict):
        if not isinstance(values, dict):
            return values
        return {name: as_inputs(value, fields.get(name)) for name, value in values.items()}
    if fields is None or not is_plain(values) or isinstance(values, Ragged):
        return values
    is_listed = isinstance(values, list | tuple)
    if fields.dtype != "string":
        rank = fields.shape.count(None)
        return Ragged.from_lists(values, fields.dtype, rank) if is_listed else np.asarray(values)
    if not is_listed and np.ndim(values) > 1 and np.asarray(values).dtype.kind == "i":
        return np.asarray(values)
    if not fields.shape:
        texts = np.ravel(values) if np.shape(values[:1]) == (1, 1) else values
        return np.array(text_list(texts), object)
    if any(isinstance(row, str | bytes) for row in values):
        raise TypeError(f'"{fields.name}" takes a list of tokens for each row, not a whole text.')
    tokens = np.array(text_list([token for row in values for token in row], fields.name), object)
    rows = Ragged.from_lengths(tokens, [len(row) for row in values])
    return rows if fields.ragged and is_listed else rows.padded("")


def as_weights(weights: Any) -> Any:
    """A list of numbers as an array. Any other list holds the weights of each output."""
    is_numbers = isinstance(weights, list | tuple) and all(map(np.isscalar, weights))
    return np.asarray(weights, "float32") if is_numbers else weights
