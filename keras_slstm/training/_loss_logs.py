"""Logged losses in which every labelled node counts equally, whatever its batch."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import keras

from keras_slstm._typing import Config, Tensor

_reports: ContextVar[list | None] = ContextVar("loss_reports", default=None)


def report(loss: keras.Loss, mean: Tensor, count: Tensor) -> None:
    """Tells a model that is listening what a loss came to, and over how many nodes."""
    if (reports := _reports.get()) is not None:
        reports.append((loss, mean, count))


@contextmanager
def listening() -> Iterator[list]:
    reports: list = []
    token = _reports.set(reports)
    try:
        yield reports
    finally:
        _reports.reset(token)


class _Term(NamedTuple):
    name: str
    weight: float
    by_rows: keras.metrics.Mean
    by_nodes: keras.metrics.Mean


class LossLogs:
    """Keras weighs a batch's mean loss by its rows. This keeps the mean by nodes beside that one.

    It is a plain object, so that its means are neither logged nor saved.
    """

    def __init__(self) -> None:
        self._terms: dict[int, _Term] = {}

    def update(self, compiled: list[Any], reports: list, rows: Tensor) -> None:
        """Takes Keras's list of the compiled losses, and what they reported, in the same order."""
        waiting = list(reports)
        for index, (_, loss, weight, name) in enumerate(compiled):
            own = [position for position, (source, *_) in enumerate(waiting) if source is loss]
            if not own:
                continue
            _, mean, count = waiting.pop(own[0])
            if index not in self._terms:
                means = (keras.metrics.Mean(dtype=loss.dtype) for _ in range(2))
                self._terms[index] = _Term(f"{name}_loss", 1 if weight is None else weight, *means)
            self._terms[index].by_rows.update_state(mean, rows)
            self._terms[index].by_nodes.update_state(mean, count)

    def corrected(self, logs: Config) -> Config:
        logs = dict(logs)
        for name, weight, by_rows, by_nodes in self._terms.values():
            shift = weight * (by_nodes.result() - by_rows.result())
            logs["loss"] = logs["loss"] + _like(logs["loss"], shift)
            if name in logs:
                logs[name] = _like(logs[name], by_nodes.result())
        return logs

    @property
    def variables(self) -> list[keras.Variable]:
        means = (mean for term in self._terms.values() for mean in (term.by_rows, term.by_nodes))
        return [variable for mean in means for variable in mean.variables]

    def reset(self) -> None:
        for term in self._terms.values():
            term.by_rows.reset_state()
            term.by_nodes.reset_state()


def _like(logged: Tensor, value: Tensor) -> Tensor:
    """Some versions of Keras give Python's floats outside a trace."""
    return float(value) if isinstance(logged, float) else keras.ops.cast(value, logged.dtype)
