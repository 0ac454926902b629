"""The signature of any functional model: padded tensors, with a length for every padded axis.

A server that batches requests pads them with whatever a tensor starts with, so nothing past those
lengths may be read.
"""

import keras
import tensorflow as tf

from keras_slstm._backend import backend
from keras_slstm._engine.forest import read_forest
from keras_slstm._typing import Tensor
from keras_slstm.layers import TreeRNN
from keras_slstm.pretrained import PretrainedEncoder
from keras_slstm.serving.limits import ServingLimits
from keras_slstm.tensorflow.serving.groups import in_groups, shares_of
from keras_slstm.tensorflow.serving.names import inputs_of, named_outputs
from keras_slstm.tensorflow.serving.padding_safety import ignores_padding
from keras_slstm.tensorflow.serving.signature import Signature
from keras_slstm.tensorflow.serving.streaming import call_from, require_free_names, states_of

_CHILDREN = "children"
# The nodes, steps and bytes that are worked on at a time.
_MOST_AT_ONCE = 1 << 16


def padded_signature(model: keras.Model, limits: ServingLimits) -> Signature:
    structure, inputs = inputs_of(model)
    trees = sorted(
        (name[: -len(_CHILDREN)] for name in inputs if name.endswith(_CHILDREN)), key=len
    )
    if not trees and any(
        len(x.shape) == 3 and x.shape[1] is None and "int" in x.dtype for x in inputs.values()
    ):
        raise ValueError(f'The input that holds child indices must be named "{_CHILDREN}".')

    specs = {name: _spec(name, declared) for name, declared in inputs.items()}
    # An encoder's pieces are a sequence beside the tree, and not a row for each node.
    has_encoder = any(isinstance(layer, PretrainedEncoder) for layer in _layers_of(model))
    length_names = {
        name: _length_names(name, x.shape, [] if has_encoder and name.endswith("pieces") else trees)
        for name, x in inputs.items()
    }
    for length in keras.tree.flatten(length_names):
        specs.setdefault(length, tf.TensorSpec([None], tf.int32, length))

    require_free_names(specs, states_of(model))
    for name, state in states_of(model).items():
        specs[name] = tf.TensorSpec([None, *state.shape[1:]], _dense(state.value).dtype, name)

    def answer(request: dict[str, Tensor]) -> dict[str, Tensor]:
        values = [
            _unpadded(request[name], [*map(request.get, length_names[name])], name, x.ragged)
            for name, x in inputs.items()
        ]
        outputs, states = call_from(model, keras.tree.pack_sequence_as(structure, values), request)
        return {name: _dense(value) for name, value in (named_outputs(outputs) | states).items()}

    padded = {n: x for n, x in inputs.items() if not x.ragged and x.shape[1:2] == (None,)}
    all_at_once = not padded or ignores_padding(model, [*padded.values()])

    def predict(request: dict[str, Tensor]) -> dict[str, Tensor]:
        request = dict(request)
        for name, lengths in length_names.items():
            for axis, length in enumerate(lengths, 1):
                request[length] = _checked_length(request, length, name, axis, limits)
        along = {name: request[lengths[0]] for name, lengths in length_names.items() if lengths}
        sizes = [
            _checked_bytes(request[name], along.get(name), name, limits)
            for name, x in inputs.items()
            if x.dtype == "string"
        ]
        if not (along or sizes):
            return answer(request)
        keys = [shares_of(tf.reduce_max([*along.values(), *sizes], axis=0), _MOST_AT_ONCE)]
        keys += [] if all_at_once else [along[name] for name in padded]

        def check_trees() -> list[Tensor]:
            """Within a group, an error would give a tree another number."""
            names = (prefix + _CHILDREN for prefix in trees)
            return [_roots(model, request, name, length_names[name]) for name in names]

        return in_groups(answer, request, keys, before_several=check_trees)

    # The smallest request: one node, with no children.
    example = {
        name: tf.zeros([size or 1 for size in spec.shape], spec.dtype)
        for name, spec in specs.items()
    }
    example |= {name: example[name] + 1 for name in keras.tree.flatten(length_names)}
    example |= {prefix + _CHILDREN: example[prefix + _CHILDREN] - 1 for prefix in trees}
    return Signature(predict, specs, example)


def _layers_of(model: keras.Layer) -> list[keras.Layer]:
    """With those of inner models, and of each `TreeEncoder`."""
    own = getattr(model, "layers", getattr(model, "parts", []))
    return [layer for part in own for layer in (part, *_layers_of(part))]


def _roots(model: keras.Model, request: dict[str, Tensor], name: str, lengths: list[str]) -> Tensor:
    """Checks the trees of an input, against the widest of the model's cells."""
    children = _unpadded(request[name], [*map(request.get, lengths)], name, ragged=False)
    arities: list = [x.cell.arity for x in _layers_of(model) if isinstance(x, TreeRNN)]
    arity = None if None in arities else max(arities, default=None)
    forest = read_forest(children)
    return (
        forest.roots if arity is None else tf.concat([forest.roots, forest.slots_within(arity)], 0)
    )


def _spec(name: str, declared: keras.KerasTensor) -> tf.TensorSpec:
    # A request has as many slots as its own trees need, whatever width the model declared.
    rest = [declared.shape[1], None] if name.endswith(_CHILDREN) else declared.shape[1:]
    return tf.TensorSpec([None, *rest], declared.dtype, name)


def _length_names(name: str, shape: tuple, trees: list[str]) -> list[str]:
    """The inputs that give the true length of each of this one's axes after the first."""
    if name.endswith(_CHILDREN):
        prefix = name[: -len(_CHILDREN)]
        return [f"{prefix}num_nodes", f"{prefix}num_slots"]
    if None in shape[2:]:
        raise ValueError(
            f"Input '{name}' may vary in length along one axis only. Received: {shape}"
        )
    owners = [prefix for prefix in trees if name.startswith(prefix)]
    if len(shape) < 2 or shape[1] is not None:
        return []
    return [f"{owners[-1]}num_nodes" if owners else f"{name}_length"]


def _checked_length(
    request: dict[str, Tensor], length: str, name: str, axis: int, limits: ServingLimits
) -> Tensor:
    limit = "max_tokens" if length.endswith("_length") else "max_nodes"
    lengths, shape = request[length], tf.shape(request[name], request[length].dtype)
    lengths = backend.checked(
        lengths,
        tf.not_equal(tf.size(lengths, shape.dtype), shape[0]),
        f"{length} and {name} differ in batch size: {{}} and {{}}.",
        lambda _: [tf.size(lengths), shape[0]],
    )
    return backend.checked(
        lengths,
        (lengths < 0) | (lengths > tf.minimum(shape[axis], getattr(limits, limit))),
        f"In row {{}}, {length} is {{}}. It must be from 0 to {limit}={getattr(limits, limit)}, "
        f"and fit {name}, which has room for {{}}.",
        lambda row: [row, lengths[row], shape[axis]],
    )


def _checked_bytes(
    strings: Tensor, lengths: Tensor | None, name: str, limits: ServingLimits
) -> Tensor:
    """The size of each row's strings, less its padding."""
    sizes = tf.strings.length(strings)
    sizes = tf.reduce_sum(sizes, range(2, strings.shape.rank)) if strings.shape.rank > 2 else sizes
    if lengths is not None:
        sizes *= tf.sequence_mask(lengths, tf.shape(sizes)[1], tf.int32)
    sizes = tf.reduce_sum(sizes, 1) if strings.shape.rank > 1 else sizes
    return backend.checked(
        sizes,
        sizes > limits.max_bytes,
        f"In row {{}}, {name} has {{}} bytes, which is more than max_bytes={limits.max_bytes}.",
        lambda row: [row, sizes[row]],
    )


def _unpadded(values: Tensor, lengths: list[Tensor], name: str, ragged: bool) -> Tensor:
    """`values` as the model takes them: ragged, or with the padding that it expects."""
    if not lengths:
        return values
    is_children = name.endswith(_CHILDREN)
    blank = tf.constant(-1, values.dtype) if is_children else tf.zeros([], values.dtype)
    if is_children:
        slots = tf.sequence_mask(lengths[1], tf.shape(values)[2])
        values = tf.where(slots[:, None], values, blank)
    rows = tf.RaggedTensor.from_tensor(values, tf.cast(lengths[0], tf.int64))
    if ragged:
        return rows
    return rows.to_tensor(blank, shape=[None, values.shape[1], *[None] * (values.shape.rank - 2)])


def _dense(output: Tensor) -> Tensor:
    """Neither a ragged tensor nor half precision has a form in a server's JSON."""
    output = output.to_tensor() if isinstance(output, tf.RaggedTensor) else output
    return tf.cast(output, tf.float32) if output.dtype in (tf.float16, tf.bfloat16) else output
