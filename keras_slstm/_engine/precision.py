"""Running a cell's methods as its own call would, in its precision and with given variables."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import keras

from keras_slstm._backend import backend
from keras_slstm._typing import Tensor


class _Precision(keras.Layer):
    """Casts tensors and variables as a cell's own `__call__` would, for code that bypasses it."""

    def __init__(self, function: Callable, policy: keras.DTypePolicy):
        super().__init__(dtype=policy, name="engine")
        self._function = function
        self.supports_masking = True
        self.built = True

    def call(self, tensors: tuple) -> Any:
        return self._function(*tensors)

    def compute_mask(self, *_: Any) -> None:
        return None


def in_precision(policy: keras.DTypePolicy, function: Callable, *tensors: Any) -> Any:
    return _Precision(backend.as_written(function), policy)(tensors)


@contextmanager
def substituting(values: Iterable[tuple[keras.Variable, Tensor]]) -> Iterator[keras.StatelessScope]:
    """A `StatelessScope` in which all other variables stay as they are in the scope around it."""
    with keras.StatelessScope(list(values), collect_losses=True) as scope:
        if scope.original_scope is not None:
            scope.state_mapping = scope.original_scope.state_mapping | scope.state_mapping
        yield scope
