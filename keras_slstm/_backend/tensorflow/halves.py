"""A function and its gradient as two graphs, the first of which remembers what the second needs.

A tape cannot outlive a turn of a loop, so both are traced as one graph, which is then cut.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from keras_slstm._backend.base import Traced
from keras_slstm._backend.tensorflow.tracing import gradients_of, tensor_specs
from keras_slstm._typing import Tensor


def trace_halves(function: Callable, specs: tuple) -> tuple[Traced, Traced]:
    structure = tensor_specs(specs)
    parts: list[Any] = []

    def both(*flat: Tensor) -> None:
        *arguments, upstream = tf.nest.pack_sequence_as(structure, flat)
        with tf.GradientTape() as tape:
            tape.watch([x for x in tf.nest.flatten(arguments) if x.dtype.is_floating])
            results, extras, sources, kept = function(*arguments)
        gradients = gradients_of(tape, results, sources, upstream)
        parts.extend([arguments, (results, extras), upstream, (gradients, kept)])

    whole = tf.compat.v1.wrap_function(both, tf.nest.flatten(structure))
    arguments, outputs, upstream, late = parts
    late_tensors = [x for x in tf.nest.flatten(late) if x is not None]
    border = _border(whole.graph, upstream, late_tensors)
    first = whole.prune(tf.nest.flatten(arguments), [*border, *tf.nest.flatten(outputs)])
    second = whole.prune([*border, *upstream], late_tensors)

    def forward(_: list, *arguments: Any) -> tuple:
        found = first(*tf.nest.flatten(arguments))
        # One value for all, as each that a loop carries costs it several ops a turn.
        memory = tf.raw_ops.OptionalFromValue(components=found[: len(border)])
        return *tf.nest.pack_sequence_as(outputs, found[len(border) :]), memory

    def backward(_: list, memory: Tensor, upstream: list[Tensor]) -> tuple:
        remembered = tf.raw_ops.OptionalGetValue(
            optional=memory,
            output_types=[x.dtype for x in border],
            output_shapes=[x.shape for x in border],
        )
        found = iter(second(*remembered, *upstream))
        return tf.nest.map_structure(lambda x: x if x is None else next(found), late)

    return Traced(forward, []), Traced(backward, [], gradients=late[0])


def _border(graph: tf.Graph, upstream: list[Tensor], wanted: list[Tensor]) -> list[Tensor]:
    """What is known before `upstream`, and is either `wanted` or read by an op that is not."""
    later, read = {x.op for x in upstream}, list(wanted)
    for op in graph.get_operations():
        needs = [*op.inputs, *(x for first in op.control_inputs for x in first.outputs)]
        if any(x.op in later for x in needs):
            later.add(op)
            read += needs
    # Each half gets its own copy of a constant.
    known = (x for x in read if x.op not in later and (x.op.type != "Const" or x.op.control_inputs))
    return list({x.name: x for x in known}.values())
