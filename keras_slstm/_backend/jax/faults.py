"""Errors from compiled code: returned to a caller that collects them, or else from a callback.

An error in a callback fails the whole computation, and with it the weights that Keras gave it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from keras_slstm._typing import Tensor

#: Under each numbered message, whether it applies, and the values for it.
Faults = dict[str, tuple[Tensor, list[Tensor]]]
_collected: ContextVar[Faults | None] = ContextVar("faults", default=None)
_DIGITS = 4


@contextmanager
def collecting() -> Iterator[Faults]:
    """Checks go on past a fault. Return the `report` of the result from the trace."""
    faults: Faults = {}
    token = _collected.set(faults)
    try:
        yield faults
    finally:
        _collected.reset(token)


def are_collected() -> bool:
    return _collected.get() is not None


class Report(NamedTuple):
    failed: Tensor
    faults: Faults

    def raise_first(self) -> None:
        """Fetches only one flag from the device, unless there is a fault."""
        for message, (failed, numbers) in sorted(self.faults.items()) if self.failed else ():
            _raise_if(failed, message[_DIGITS:], numbers)


def report(faults: Faults) -> Report:
    return Report(jnp.any(jnp.array([failed for failed, _ in faults.values()], bool)), faults)


def checked(value: Tensor, failed: Tensor, message: str, numbers: Sequence[Tensor]) -> Tensor:
    numbers = [jax.lax.stop_gradient(jnp.asarray(number)) for number in numbers]
    if (faults := _collected.get()) is not None:
        faults[f"{len(faults):0{_DIGITS}}{message}"] = failed, numbers
        return value

    def on_host(failed: np.ndarray, *numbers: np.ndarray) -> np.ndarray:
        _raise_if(failed, message, numbers)
        return np.zeros((), "int32")

    def report() -> Tensor:
        zero = jax.ShapeDtypeStruct((), "int32")
        return jax.pure_callback(on_host, zero, failed, *numbers, vmap_method="sequential")

    return value + jax.lax.cond(failed, report, lambda: jnp.int32(0)).astype(value.dtype)


def _raise_if(failed: Tensor, message: str, numbers: Sequence[Tensor]) -> None:
    if failed:
        raise ValueError(message.format(*(np.asarray(number).item() for number in numbers)))
