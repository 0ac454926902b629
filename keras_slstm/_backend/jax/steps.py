"""Keras's compiled steps, with faults and kept states passed in and out beside their own."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from keras_slstm._backend.base import Kept
from keras_slstm._backend.jax import faults, sparse
from keras_slstm._backend.steps import Steps


class JaxSteps(Steps):
    """A step gives up the weights' arrays, so it must not fail. It reports a fault instead."""

    predict_function: Any

    def _kept(self) -> Sequence[Kept]:
        return ()

    def make_train_function(self, force: bool = False) -> None:
        self._make("train", super().make_train_function, force)

    def make_test_function(self, force: bool = False) -> None:
        self._make("test", super().make_test_function, force)

    def make_predict_function(self, force: bool = False) -> None:
        if self.predict_function is None or force:
            # Keras looks this step up when it is first traced.
            step = type(self).predict_step.__get__(self)
            self.__dict__["predict_step"] = self._reporting(step, "predict")
            super().make_predict_function(force)
            self.predict_function = self._raising(self.predict_function, "predict")

    def _make(self, mode: str, make: Callable, force: bool) -> None:
        function, step = f"{mode}_function", f"{mode}_step"
        if getattr(self, function) is not None and not force:
            return
        own = self.__dict__.get(step)
        self.__dict__[step] = self._reporting(getattr(self, step), mode)
        try:
            make(force)
        finally:
            self.__dict__.pop(step)
            self.__dict__.update({step: own} if own else {})
        setattr(self, function, self._raising(getattr(self, function), mode))

    def _reporting(self, step: Callable, mode: str) -> Callable:
        def reporting(state: Any, data: Any) -> tuple[Any, Any]:
            if not isinstance(data, _WithKept):
                return step(state, data)
            outside = _swap(self._kept(), data.kept)
            try:
                with faults.collecting() as found, sparse.noting():
                    results, new = step(state, data.batch)
                    report = faults.report(found)
                    if found and mode == "train":
                        new = jax.tree.map(partial(sparse.unless, report.failed), tuple(state), new)
            finally:
                kept = _swap(self._kept(), outside)
            return (results, report, kept), new

        return reporting

    def _raising(self, function: Callable, mode: str) -> Callable:
        def raising(state: Any, iterator: Iterator) -> tuple[Any, Any]:
            outputs = []
            for batch in [next(iterator), *islice(iterator, self.steps_per_execution - 1)]:
                data = _WithKept(batch, [kept.read() for kept in self._kept()])
                (results, report, kept), new = function(state, iter([data]))
                try:
                    report.raise_first()
                except ValueError:
                    self._take_back(mode, new)
                    raise
                _swap(self._kept(), kept)
                state = new
                outputs.append(results)
            if mode == "predict" and len(outputs) > 1:
                return jax.tree.map(lambda *parts: jnp.concatenate(parts), *outputs), state
            return outputs[-1], state

        return raising

    def _take_back(self, mode: str, state: Any) -> None:
        """Gives the variables a step's arrays, in place of those that it has used up."""
        groups = [self.trainable_variables, self.non_trainable_variables]
        groups += [self.optimizer.variables] if mode == "train" else []
        for variables, values in zip([*groups, self.metrics_variables], state, strict=False):
            for variable, value in zip(variables, values, strict=True):
                variable.assign(value)
        # Keras would restore the used ones.
        self._jax_state_synced = True


class _WithKept(NamedTuple):
    batch: Any
    kept: list


def _swap(holders: Sequence[Kept], values: list) -> list:
    before = [holder.read() for holder in holders]
    for holder, value in zip(holders, values, strict=True):
        holder.assign(value)
    return before
