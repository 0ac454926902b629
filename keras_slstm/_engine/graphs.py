"""Running the engine as a graph, even when a layer is called eagerly."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import keras
import tensorflow as tf
from tensorflow.python.ops import gradients_util

from keras_slstm._typing import Tensor


def wants_first_derivative(tensors: Any, cell: keras.Layer) -> bool:
    """Whether one ordinary gradient tape is following these tensors or the cell's weights.

    Only then does the engine use its own backward pass, and XLA. Anything else gets a plain loop:
    TensorFlow can differentiate that to any order, and stock TensorFlow Serving can run it.
    Keras does not tell a layer that it is being exported, and `training` would not do as the
    sign, because a model may fix it to true to sample dropout.
    """
    flat = [
        value for value in tf.nest.flatten(tensors, expand_composites=True) if value is not None
    ]
    sources = [tf.convert_to_tensor(value) for value in flat + cell.trainable_weights]
    # TensorFlow has no public way to ask this.
    wanted = gradients_util.PossibleTapeGradientTypes(sources)
    return bool(wanted == gradients_util.POSSIBLE_GRADIENT_TYPES_FIRST_ORDER)


def tensors_held_by(cell: keras.Layer) -> list[str]:
    """The attributes in which a cell keeps tensors. The engine would take them for constants."""
    return [
        name
        for name, value in vars(cell).items()
        if not name.endswith("dropout_mask")
        and any(isinstance(leaf, tf.Tensor | tf.Variable) for leaf in keras.tree.flatten(value))
    ]


class GraphCache:
    """One trace for each kind of eager call, whatever the sizes of its batch.

    This is a plain object so that an export does not find and save the traces.
    """

    def __init__(self) -> None:
        self._traces: dict[Hashable, Callable] = {}

    def run(self, kind: Hashable, function: Callable, *tensors: Any) -> Any:
        """`function(*tensors)`. Calls of one `kind` must differ in their tensors alone."""
        if not tf.executing_eagerly() or _variables_are_substituted():
            return function(*tensors)
        specs = tf.nest.map_structure(_any_size, tensors)
        key = (kind, *tf.nest.flatten(specs))
        if key not in self._traces:
            self._traces[key] = tf.function(function, autograph=False).get_concrete_function(*specs)
        return self._traces[key](*tensors)

    def run_for(self, cell: keras.Layer, function: Callable, tensors: tuple, **options: Any) -> Any:
        """`function(*tensors, **options)`, in the precision of `cell` and under its settings."""
        rates = (getattr(cell, name, 0) for name in ("dropout", "recurrent_dropout"))
        kind = (id(cell), cell.trainable, cell.dtype_policy.name, *rates, *options.items())
        call = partial(in_precision, cell.dtype_policy, partial(function, **options))
        return self.run(kind, call, *tensors)


def _any_size(tensor: Tensor | None) -> tf.TypeSpec | None:
    if tensor is None:
        return None
    shape = [None] * tensor.shape.rank
    if tensor.dtype.is_floating and len(shape) > 1:
        shape[-1] = tensor.shape[-1]
    if isinstance(tensor, tf.RaggedTensor):
        return tf.RaggedTensorSpec(shape, tensor.dtype, tensor.ragged_rank, tensor.row_splits.dtype)
    return tf.TensorSpec(shape, tensor.dtype)


def _variables_are_substituted() -> bool:
    """Whether this is a `stateless_call`, whose values a kept trace would freeze."""
    with keras.StatelessScope(initialize_variables=False) as scope:
        return scope.original_scope is not None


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


@tf.autograph.experimental.do_not_convert
def in_precision(policy: keras.DTypePolicy, function: Callable, *tensors: Tensor) -> Any:
    return _Precision(function, policy)(tensors)
