"""What makes the built-in models behave as any Keras model does."""

import os
import weakref
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._backend.base import Backend
from keras_slstm.datasets.ragged import Ragged
from keras_slstm.models._class_labels import class_ids
from keras_slstm.models._feeding import Feeding
from keras_slstm.models._from_options import FromOptions
from keras_slstm.models._parts import build_weightless_parts
from keras_slstm.models._plain_data import as_inputs, as_weights, is_plain
from keras_slstm.models._preprocessors import Preprocessor
from keras_slstm.models._word_order import ClassOrder, require_same_lists


class _Functions:
    """A model's compiled methods. This is a plain object so that an export does not find them."""

    def __init__(self, model: Any):
        self.weights, self.by_name = list(model.weights), dict[str, Callable]()
        #: Results of methods, each with the values of the weights that made it.
        self.results: dict[str, tuple[list[weakref.ref], Any]] = {}


class BuiltInModel(FromOptions, Feeding):
    """A functional model that is saved as its arguments, and takes lists and arrays of strings.

    Being functional gives `export` the names and types of the inputs.

    Args:
        fields: A `Field`, or a dict of them, for the inputs as users give them.
    """

    def __init__(
        self,
        inputs: Any,
        outputs: Any,
        options: SimpleNamespace,
        fields: Any,
        preprocessor: Preprocessor,
    ):
        super().__init__(
            inputs=inputs, outputs=outputs, name=options.name, trainable=options.trainable
        )
        self._options, self.preprocessor = options, preprocessor
        self._as_inputs = partial(as_inputs, fields=fields)
        if hasattr(options, "class_names"):
            self._class_order = ClassOrder(options.class_names)
        build_weightless_parts(self)
        self._functions = _Functions(self)

    def compile(self, *args: Any, **kwargs: Any) -> None:
        super().compile(*args, **kwargs)
        self._functions = _Functions(self)

    def _run(self, method: Callable, *arguments: Any) -> Any:
        """`method` on NumPy arrays. Like `predict`, it is compiled anew after `compile`."""
        if self.run_eagerly:
            return Backend.function(backend, method, self)(*arguments)
        if list(map(id, self.weights)) != list(map(id, self._functions.weights)):
            self._functions = _Functions(self)
        functions = self._functions.by_name
        if method.__name__ not in functions:
            functions[method.__name__] = backend.function(method, self)
        return functions[method.__name__](*arguments)

    def _remembered(self, method: Callable) -> Any:
        """`method()`, worked out again once a weight has changed. It needs `replaces_values`."""
        values = [weight.value for weight in self.weights]
        sources, result = self._functions.results.get(method.__name__, ([], None))
        if [id(source()) for source in sources] != list(map(id, values)):
            result = keras.tree.map_structure(ops.convert_to_tensor, self._run(method))
            self._functions.results[method.__name__] = list(map(weakref.ref, values)), result
        return result

    def load_weights(
        self, filepath: str | os.PathLike[str], skip_mismatch: bool = False, **kwargs: Any
    ) -> None:
        """As in Keras. Weights saved for other words are refused, and then nothing changes."""
        if not skip_mismatch:
            require_same_lists(vars(self._options), filepath)
        variables = [*self.variables, *getattr(getattr(self, "optimizer", None), "variables", ())]
        before = [ops.copy(variable.value) for variable in variables]
        try:
            super().load_weights(filepath, skip_mismatch, **kwargs)
        except ValueError:
            for variable, value in zip(variables, before, strict=True):
                variable.assign(value)
            raise

    def _arrays(self, x: Any, y: Any = None, sample_weight: Any = None) -> tuple[Any, Any, Any]:
        return self._as_inputs(x), self._labels(y), as_weights(sample_weight)

    def _labels(self, y: Any) -> Any:
        if isinstance(y, dict):
            return {name: self._labels(labels) for name, labels in y.items()}
        if not is_plain(y) or isinstance(y, Ragged):
            return y
        if isinstance(y, list | tuple) and any(np.ndim(row) for row in y):
            if len(set(map(len, y))) > 1:
                return Ragged.from_lists(y, None)
            y = np.asarray(y)
        if not (hasattr(self, "class_names") and np.shape(y)[1:] in [(), (1,)]):
            return np.asarray(y)
        labels = np.asarray(y, object).ravel()
        if not (all(self._node_losses()) or any(isinstance(label, str) for label in labels)):
            return np.asarray(y)
        return class_ids(labels, self.num_classes, self.class_names).reshape(np.shape(y))
