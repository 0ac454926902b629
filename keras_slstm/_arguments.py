"""Checks of the numbers that models take, and their methods' arguments."""

import inspect
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any


def require_whole(minimum: int, **values: Any) -> None:
    for name, value in values.items():
        if not isinstance(value, numbers.Integral) or value < minimum:
            raise ValueError(f"`{name}` must be an integer from {minimum}. Received: {value!r}")


def require_not_negative(**values: Any) -> None:
    for name, value in values.items():
        if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
            raise ValueError(f"`{name}` must be a finite number from 0. Received: {value!r}")


def checked_class_names(names: Sequence[str] | None, num_classes: int) -> tuple[str, ...] | None:
    require_whole(2, num_classes=num_classes)
    if names is None:
        return None
    distinct = tuple(dict.fromkeys(map(str, names)))
    if isinstance(names, str | set) or not len(names) == len(distinct) == num_classes:
        raise ValueError(
            f"Expected a list of {num_classes} distinct `class_names`. Received: {names!r}"
        )
    return distinct


def by_name(method: Callable, args: tuple, kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a call of an unbound `method`, less `self`, each under its name."""
    positional = inspect.signature(method).bind_partial(None, *args).arguments
    return dict(**dict(list(positional.items())[1:]), **kwargs)
