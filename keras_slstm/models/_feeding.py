"""The two ways in which a built-in model's `fit`, `evaluate` and `predict` take users' data."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_slstm._arguments import by_name
from keras_slstm._backend import backend
from keras_slstm.datasets.batches import Batches, as_tensors
from keras_slstm.datasets.order import Order
from keras_slstm.datasets.ragged import Ragged, rows_of
from keras_slstm.models._plain_data import is_plain, is_tensor
from keras_slstm.models._preprocessors import Prepared, Preprocessor
from keras_slstm.training import DistributedModel

_USUAL_BATCH_SIZE = 32


class _Feeding(DistributedModel):
    preprocessor: Preprocessor
    #: `(x, y, sample_weight)`, with lists made into arrays and `Ragged`s.
    _arrays: Callable[..., tuple]

    def train_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        """As in Keras."""
        return super().train_on_batch(*self._batch(x, y, sample_weight), *args, **kwargs)

    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        """As in Keras."""
        return super().test_on_batch(*self._batch(x, y, sample_weight), *args, **kwargs)

    def _batch(self, *data: Any) -> tuple:
        raise NotImplementedError


class _AsTensors(_Feeding):
    """On TensorFlow the graph takes strings and ragged tensors, so only lists need converting."""

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        return super().__call__(self._from_ids(self._batch(inputs)[0]), *args, **kwargs)

    def fit(self, *args: Any, **kwargs: Any) -> Any:
        """As in Keras."""
        arguments = self._converted(keras.Model.fit, args, kwargs)
        if isinstance(validation := arguments.get("validation_data"), list | tuple):
            arguments["validation_data"] = self._batch(*validation)
        return super().fit(**arguments)

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        """As in Keras."""
        return super().evaluate(**self._converted(keras.Model.evaluate, args, kwargs))

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        """As in Keras."""
        return super().predict(self._batch(x)[0], *args, **kwargs)

    def predict_on_batch(self, x: Any) -> Any:
        """As in Keras."""
        return super().predict_on_batch(self._batch(x)[0])

    def _converted(self, method: Callable, args: tuple, kwargs: dict) -> dict[str, Any]:
        arguments = by_name(method, args, kwargs)
        data = self._batch(*(arguments.get(name) for name in _DATA))
        return arguments | dict(zip(_DATA, data, strict=True))

    def _batch(self, *data: Any) -> tuple:
        def converted(part: Any) -> Any:
            if isinstance(part, dict):
                return {name: converted(value) for name, value in part.items()}
            return as_tensors(part) if isinstance(part, Ragged | np.ndarray) else part

        x, y, weights = self._arrays(*data)
        return converted(x), converted(y), weights

    def _from_ids(self, inputs: Any) -> Any:
        """The inputs, with strings in the place of any token ids."""
        return inputs


class _Preprocessed(_Feeding):
    """Elsewhere the graph takes padded ids, so each batch goes through the preprocessor."""

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        is_symbolic = any(map(keras.backend.is_keras_tensor, keras.tree.flatten(inputs)))
        if is_symbolic or self.preprocessor.is_prepared(inputs):
            return super().__call__(inputs, *args, **kwargs)
        prepared = self._prepared(inputs)
        x = keras.tree.map_structure(ops.convert_to_tensor, prepared.x)
        return prepared.restore(super().__call__(x, *args, **kwargs))

    def fit(self, *args: Any, **kwargs: Any) -> Any:
        """As in Keras."""
        arguments = by_name(keras.Model.fit, args, kwargs)
        data: Any = [arguments.pop(name, None) for name in _DATA]
        size, validation = arguments.pop("batch_size", None), arguments.get("validation_data")
        shuffle = arguments.get("shuffle", True)
        if validation is None and arguments.get("validation_split") and _is_whole(data[0]):
            columns = self._columns(*data)
            rows = np.arange(_count(columns))
            parts = np.split(rows, [int(len(rows) * (1 - arguments.pop("validation_split")))])
            data, validation = (
                [_batches(rows_of(columns, part), size, mix)]
                for part, mix in zip(parts, (shuffle, False), strict=True)
            )
        if validation is not None:
            given = validation if isinstance(validation, list | tuple) else [validation]
            own_size = arguments.pop("validation_batch_size", None) or size
            arguments["validation_data"] = self._source(given, own_size)
        # These shuffle themselves, or must keep their order.
        arguments["shuffle"] = shuffle and not (isinstance(data[0], Batches) or _is_whole(data[0]))
        return super().fit(self._source(data, size, shuffle), **arguments)

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        """As in Keras."""
        arguments = by_name(keras.Model.evaluate, args, kwargs)
        data = [arguments.pop(name, None) for name in _DATA]
        if not arguments.get("_use_cached_eval_dataset"):
            data[0] = self._source(data, arguments.pop("batch_size", None))
        return super().evaluate(data[0], **arguments)

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        """As in Keras. Outputs for each token or node are padded with zeros."""
        batches = self._raw_source([x], batch_size)
        steps = steps or getattr(batches, "num_batches", None)
        options = {"verbose": verbose, "epochs": 1, "steps": steps, "model": self}
        callbacks = keras.callbacks.CallbackList(callbacks, add_progbar=verbose != 0, **options)
        callbacks.on_predict_begin()
        outputs = []
        for step, batch in enumerate(islice(batches, steps)):
            callbacks.on_predict_batch_begin(step)
            outputs.append(self.predict_on_batch(_unpacked(batch)[0]))
            callbacks.on_predict_batch_end(step, {"outputs": outputs[-1]})
        callbacks.on_predict_end()
        return keras.tree.map_structure(_joined, *outputs)

    def predict_on_batch(self, x: Any) -> Any:
        """As in Keras."""
        prepared = self._prepared(x)
        tensors = keras.tree.map_structure(ops.convert_to_tensor, prepared.x)
        return prepared.restore(super().predict_on_batch(tensors))

    def _batch(self, *data: Any) -> tuple:
        return self._prepared(*data)[:3]

    def _prepared(self, *data: Any, are_arrays: bool = False) -> Prepared:
        x, y, weights = data if are_arrays else self._columns(*data)
        shares = _count_devices()
        if y is not None and _count(x) % shares and not all(self._node_losses()):
            raise ValueError(
                f"A batch of {_count(x)} rows cannot be shared among {shares} devices. Only "
                "NodeCrossentropy leaves out the rows that would fill it up."
            )
        return self.preprocessor(x, y, weights, shares)

    def _columns(self, *data: Any) -> tuple:
        def from_tensors(part: Any) -> Any:
            if isinstance(part, dict):
                return {name: from_tensors(value) for name, value in part.items()}
            return ops.convert_to_numpy(part) if is_tensor(part) else part

        return self._arrays(*map(from_tensors, data))

    def _raw_source(self, data: Any, batch_size: int | None, shuffle: bool = False) -> Any:
        return (
            _batches(self._columns(*data), batch_size, shuffle) if _is_whole(data[0]) else data[0]
        )

    def _source(self, data: Any, batch_size: int | None, shuffle: bool = False) -> Any:
        def prepared(batch: Any) -> tuple:
            # The labels of these are class ids already, and must not be taken for names.
            parts = self._prepared(*_unpacked(batch), are_arrays=isinstance(source, Batches))
            return tuple(part for part in parts[:3] if part is not None)

        source = self._raw_source(data, batch_size, shuffle)
        if isinstance(source, Iterator):
            return (prepared(batch) for batch in source)
        if not isinstance(source, keras.utils.PyDataset):
            raise TypeError(
                f"On {keras.config.backend()}, a built-in model takes lists, arrays, a generator "
                f"or a `keras.utils.PyDataset`. Received: {type(source).__name__}"
            )
        return _Mapped(source, prepared)


class _Mapped(keras.utils.PyDataset):
    def __init__(self, source: keras.utils.PyDataset, function: Callable):
        super().__init__(source.workers, source.use_multiprocessing, source.max_queue_size)
        self._source, self._function = source, function
        self.on_epoch_begin, self.on_epoch_end = source.on_epoch_begin, source.on_epoch_end

    @property
    def num_batches(self) -> int | None:
        return self._source.num_batches

    def __getitem__(self, index: int) -> Any:
        return self._function(self._source[index])


Feeding: Any = _AsTensors if backend.has_ragged else _Preprocessed
_DATA = ("x", "y", "sample_weight")


def _is_whole(x: Any) -> bool:
    """Whether `x` holds all the rows, and is not a source of batches."""
    return isinstance(x, dict) or is_plain(x) or is_tensor(x)


def _unpacked(batch: Any) -> tuple:
    return keras.utils.unpack_x_y_sample_weight(batch if isinstance(batch, tuple) else (batch,))


def _count(columns: Any) -> int:
    sizes = {len(part) for part in keras.tree.flatten(columns) if part is not None}
    if len(sizes) != 1:
        raise ValueError(f"The inputs and labels must have equally many rows. Received: {sizes}")
    return sizes.pop()


def _batches(columns: tuple, batch_size: int | None, shuffle: bool) -> Batches:
    order = Order(_count(columns), batch_size or _USUAL_BATCH_SIZE, shuffle)
    return Batches.of_rows(lambda rows: rows_of(columns, rows), order)


def _joined(*parts: np.ndarray) -> np.ndarray:
    width = max(part.shape[1] for part in parts)
    return np.concatenate(
        [np.pad(x, [(0, 0), (0, width - x.shape[1]), *[(0, 0)] * (x.ndim - 2)]) for x in parts]
    )


def _count_devices() -> int:
    distribution = keras.distribution.distribution()
    if distribution is None:
        return 1
    mesh = distribution.device_mesh
    return int(mesh.shape[list(mesh.axis_names).index(distribution.batch_dim_name)])
