"""The one layer that holds all of a text model's weights."""

from types import SimpleNamespace
from typing import Any

import keras
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._typing import Tensor
from keras_slstm.cells.base import standardized
from keras_slstm.models._from_options import FromOptions, without_values
from keras_slstm.models._parts import build_weightless_parts
from keras_slstm.text.reading import Reader

NETWORK = "network"


class Network(FromOptions, keras.Layer):
    """It takes its model's arguments, so that Keras can clone it, and is built at once."""

    _normalizes: keras.Variable | None = None

    def __init__(self, name: str = NETWORK, trainable: bool = True, **options: Any):
        policy = options["cell"].dtype_policy if "cell" in options else options["dtype"]
        super().__init__(dtype=policy, name=name)
        self._options = SimpleNamespace(**{**options, "dtype": self.dtype_policy.name})
        self.make_parts(self._options)
        if "vectors" in options:
            self._options.vectors = without_values(options["vectors"])
        build_weightless_parts(self)
        self.trainable, self.built = trainable, True

    def make_parts(self, options: SimpleNamespace) -> None:
        """Makes and builds the sub-layers. Their order is that of an optimizer's saved state."""
        raise NotImplementedError

    def readers(self) -> list[Reader]:
        """That of each input."""
        raise NotImplementedError

    def start_normalizing(self) -> None:
        """Else a deep network saturates while it learns how common each token is, and stalls."""
        # Zero in the models of 0.1.0. As a weight, it reaches compiled steps and follows copies.
        self._normalizes = self.add_weight(
            (), "ones", trainable=False, autocast=False, name="normalizes"
        )

    def normalized(self, x: Tensor) -> Tensor:
        if self._normalizes is None:
            return x
        return ops.where(self._normalizes.value > 0, standardized(x, 1e-3), x)

    def load_own_variables(self, store: Any) -> None:
        if self._normalizes is None or list(store.keys()):
            super().load_own_variables(store)
        else:
            self._normalizes.assign(0.0)


def with_a_column(ids: Tensor) -> Tensor:
    """Ragged or padded ids as a dense tensor with at least one column, filled with `EMPTY_ID`."""
    dense = ids.to_tensor() if backend.is_ragged(ids) else ids
    if dense.shape[1]:
        return dense
    missing = ops.maximum(1 - ops.shape(dense)[1], 0)
    return ops.pad(dense, [[0, 0], [0, missing], *[[0, 0]] * (len(dense.shape) - 2)])
