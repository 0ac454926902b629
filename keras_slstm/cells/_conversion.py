"""What converting a cell to or from one of Keras's needs, whatever the cell."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np


def require_built(cell: Any, cell_class: Any) -> None:
    # A subclass may compute something else with the same weights.
    if type(cell) is not cell_class:
        hint = "; pass the layer's `cell`" if isinstance(cell, keras.layers.RNN) else ""
        raise TypeError(f"Expected a {cell_class.__name__}. Received: {type(cell).__name__}{hint}")
    if not cell.built:
        raise ValueError(f"Cell '{cell.name}' has no weights to convert yet. Build it first.")


def converted(cell: keras.Layer, cell_class: Any, weights: Sequence[np.ndarray]) -> Any:
    """A built `cell_class` with the options of `cell` and the given weights."""
    config = cell.get_config()
    for name in ("weight_dropout", "zoneout", "memory_clip"):
        if config.pop(name, None):
            raise ValueError(f"Cell '{cell.name}' cannot be converted: Keras's have no `{name}`.")
    result = cell_class.from_config(config)
    result.build((None, cell.kernel.shape[0]))
    result.set_weights(weights)
    return result
