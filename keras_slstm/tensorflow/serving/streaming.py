"""The states of stateful layers as inputs and outputs, so that callers never share them."""

from typing import Any

import keras
import tensorflow as tf

from keras_slstm._typing import Tensor
from keras_slstm.tensorflow.serving.names import inputs_of, named_outputs


def states_of(model: keras.Model) -> dict[str, keras.Variable]:
    """`state_0`, `state_1` and so on, in the order of the layers."""
    states = keras.tree.flatten([list(layer.states) for layer in _stateful_layers(model)])
    return {f"state_{index}": state for index, state in enumerate(states)}


def _stateful_layers(layer: keras.Layer) -> list[keras.layers.RNN]:
    found = [layer] if isinstance(layer, keras.layers.RNN) and layer.stateful else []
    for part in layer._flatten_layers(include_self=False, recursive=False):
        found += _stateful_layers(part)
    return list(dict.fromkeys(found))


def call_from(
    model: keras.Model, inputs: Any, request: dict[str, Tensor]
) -> tuple[Any, dict[str, Tensor]]:
    """The model's outputs from the states in `request`, and the next states."""
    states = states_of(model)
    if not states:
        return model(inputs, training=False), {}
    with keras.StatelessScope() as scope:
        for name, state in states.items():
            # The scope's own argument would hold the rows to the model's batch size.
            scope.add_update((state, tf.cast(request[name], state.dtype)))
        outputs = model(inputs, training=False)
    # A model that samples dropout must still move its seeds.
    for variable in model.non_trainable_variables:
        value = scope.get_current_value(variable)
        if value is not None and not any(variable is state for state in states.values()):
            variable.assign(value)
    return outputs, {name: scope.get_current_value(state) for name, state in states.items()}


def stateless_model(model: keras.Model) -> keras.Model:
    structure, own = inputs_of(model)
    states = states_of(model)
    if not states:
        raise ValueError("The model has no layer with stateful=True.")
    require_free_names(own, states)

    class Step(keras.Layer):
        def __init__(self) -> None:
            super().__init__(autocast=False)
            self.model, self.built = model, True

        def call(self, request: dict[str, Tensor]) -> dict[str, Tensor]:
            given = keras.tree.pack_sequence_as(structure, [request[name] for name in own])
            outputs, following = call_from(model, given, request)
            # In ONNX, an output cannot have the name of an input.
            return named_outputs(outputs) | {f"next_{k}": x for k, x in following.items()}

    inputs = {
        name: keras.Input(x.shape[1:], dtype=x.dtype, name=name)
        for name, x in (own | states).items()
    }
    stateless = keras.Model(inputs, Step()(inputs))
    # Keras exports only a model that has been called.
    examples = (own | states).items()
    stateless({name: tf.zeros([size or 1 for size in x.shape], x.dtype) for name, x in examples})
    return stateless


def require_free_names(inputs: dict[str, Any], states: dict[str, keras.Variable]) -> None:
    for name in states.keys() & inputs.keys():
        raise ValueError(f"The name '{name}' is needed for the state of a stateful layer.")
