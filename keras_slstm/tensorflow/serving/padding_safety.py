"""Whether a model is known to answer alike however much padding follows a dense sequence."""

from enum import Enum, auto
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from keras_slstm.layers import FastRNN, NodeWise, TreeLSTM, TreePool, TreeRNN, TreeRoot
from keras_slstm.models import TreeEncoder


class _Padding(Enum):
    """What lies past each row's length in a tensor whose real steps are still right."""

    ZEROS = auto()
    MASKED = auto()
    ANYTHING = auto()


_EACH_STEP = (layers.Dense, layers.Dropout, NodeWise)
_RECURRENT = (FastRNN, layers.RNN, layers.SimpleRNN, layers.GRU, layers.LSTM)


def ignores_padding(model: keras.Model, padded: list[keras.KerasTensor]) -> bool:
    """Follows the `padded` inputs through the model. Any layer not known here may read padding."""
    graph = model._functional if isinstance(model, keras.Sequential) else model
    padding = {id(tensor): _Padding.ZEROS for tensor in padded}
    # Keras has no public way to walk a model's graph.
    for _, nodes in sorted(graph._nodes_by_depth.items(), reverse=True):
        for node in nodes:
            given = {padding[id(x)] for x in node.input_tensors if id(x) in padding}
            if not given:
                continue
            common = given.pop() if len(given) == 1 else _Padding.ANYTHING
            result = (
                _Padding.MASKED if _makes_mask(node, common) else _after(node.operation, common)
            )
            if result is None:
                return False
            padding |= {id(x): result for x in node.outputs if None in x.shape[1:]}
    return True


def _after(layer: Any, padding: _Padding) -> _Padding | None:
    """The padding of a layer's output, given that of its inputs, or `None` if it is read."""
    kind, zeros, masked = type(layer), padding is _Padding.ZEROS, padding is _Padding.MASKED
    if kind in (TreeRNN, TreeLSTM, TreeRoot, TreePool, TreeEncoder):
        return _Padding.MASKED
    if kind is layers.StringLookup and layer.output_mode == "int" and layer.num_oov_indices:
        return _Padding.ZEROS if zeros and layer(tf.constant([""]))[0] == 0 else _Padding.ANYTHING
    if kind is layers.Embedding:
        return _Padding.MASKED if zeros and layer.mask_zero else _Padding.ANYTHING
    if kind is layers.Masking:
        return _Padding.MASKED if zeros and layer.mask_value == 0 else _Padding.ANYTHING
    if kind in _EACH_STEP:
        return _Padding.MASKED if masked else _Padding.ANYTHING
    if kind is layers.GlobalAveragePooling1D and masked:
        return padding
    if kind is layers.Bidirectional and masked:
        return _after(layer.forward_layer, padding)
    if kind in _RECURRENT and not layer.go_backwards:
        if masked and (layer.return_sequences or not layer.zero_output_for_mask):
            return padding
        if layer.return_sequences and not (layer.return_state or layer.stateful):
            return _Padding.ANYTHING
    return None


def _makes_mask(node: Any, padding: _Padding) -> bool:
    """Keras records the making of a mask as operations of the graph."""
    name, constants = type(node.operation).__name__, node.arguments.args[1:]
    if name == "NotEqual":
        return padding is _Padding.ZEROS and all(np.isscalar(c) and c == 0 for c in constants)
    return name == "Any" and padding is _Padding.MASKED and node.outputs[0].shape[1:] == (None,)
