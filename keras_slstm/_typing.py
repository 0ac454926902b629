"""Aliases shared by the package's annotations."""

from typing import Any

# Keras has no one class for the tensors of its back ends.
type Tensor = Any
type Shape = tuple[Any, ...]
type Config = dict[str, Any]
