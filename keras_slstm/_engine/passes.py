"""Cutting the trace of a function and its gradient into a forward pass and a backward pass."""

from collections.abc import Callable, Collection
from typing import Any

import tensorflow as tf

from keras_slstm._typing import Tensor

_READ_SHAPES_ONLY = ("Shape", "ShapeN", "Size", "ZerosLike")


class Passes:
    """The two halves of `both(changing, fixed, upstream) -> (results, gradients)`.

    Each argument is a nest of tensors. `fixed` is the same in both passes, so the backward pass
    recomputes what it needs of it. Whatever else it needs, the forward pass keeps for it.

    Args:
        both: The function to trace.
        specs: A nest of `tf.TensorSpec`s for each of its three arguments.
        keep_shapes: Whether shapes are kept too. XLA must see them when it compiles, so without
            this `backward` finds them from any tensors that are shaped like `changing`.

    Attributes:
        results, kept, gradients: Symbolic tensors like those that the passes return.
    """

    def __init__(self, both: Callable, specs: tuple[Any, Any, Any], keep_shapes: bool):
        def traced(*arguments: Any) -> None:
            changing, fixed, upstream = self._arguments = arguments
            # The copies may be kept, while the arguments stay free for `backward`'s stand-ins.
            copies = tf.nest.map_structure(tf.identity, changing)
            self.results, self.gradients = both(copies, fixed, upstream)

        self._graph = tf.function(traced, autograph=False).get_concrete_function(*specs).graph
        ops = self._graph.get_operations()
        changing, _, upstream = ([t.op for t in tf.nest.flatten(a)] for a in self._arguments)
        late = _downstream(ops, upstream)
        self._effects = [op for op in ops if op.op_def.is_stateful and op not in late]
        barriers = () if keep_shapes else _READ_SHAPES_ONLY
        early = _downstream(ops, changing + self._effects, barriers) - late
        _, self.kept = _upstream(tf.nest.flatten(self.gradients), lambda t: t.op in early)

    def forward(self, changing: Any, fixed: Any) -> tuple[Any, list[Tensor]]:
        """Returns the results, and what to keep for `backward`."""
        goals = self.results, self.kept
        return _copy(self._graph, self._arguments[:2], (changing, fixed), goals, self._effects)

    def backward(self, kept: list[Tensor], changing: Any, fixed: Any, upstream: Any) -> Any:
        """Returns the gradients. Only the shapes of `changing` count, and only if none are kept."""
        given = kept, changing, fixed, upstream
        return _copy(self._graph, (self.kept, *self._arguments), given, self.gradients, [])


def _downstream(
    ops: list[tf.Operation], starts: list[tf.Operation], barriers: Collection[str] = ()
) -> set[tf.Operation]:
    """`starts`, and those of `ops`, which are in running order, that depend on them."""
    reached = set(starts)
    for op in ops:
        if op.type not in barriers and any(tensor.op in reached for tensor in op.inputs):
            reached.add(op)
    return reached


def _upstream(
    goals: list[Tensor], is_given: Callable[[Tensor], bool]
) -> tuple[set[tf.Operation], list[Tensor]]:
    """The ops that compute `goals`, and the given tensors that they start from."""
    ops, given, pending = set(), {}, list(goals)
    while pending:
        tensor = pending.pop()
        if is_given(tensor):
            given[tensor.name] = tensor
        elif tensor.op not in ops:
            ops.add(tensor.op)
            pending.extend(tensor.op.inputs)
    return ops, list(given.values())


def _copy(graph: Any, sources: Any, values: Any, goals: Any, effects: list[tf.Operation]) -> Any:
    """Computes `graph`'s `goals` and `effects` in the current graph, with `values` as `sources`."""
    pairs = zip(tf.nest.flatten(sources), tf.nest.flatten(values), strict=True)
    known = {source.name: value for source, value in pairs}
    known |= {inner.name: outer for outer, inner in graph.captures}
    flat_goals = tf.nest.flatten(goals)
    read_by_effects = [tensor for op in effects for tensor in op.inputs]
    ops, given = _upstream(flat_goals + read_by_effects, lambda tensor: tensor.name in known)
    names = {op.name for op in ops.union(effects)}

    whole = graph.as_graph_def(add_shapes=True)
    part = tf.compat.v1.GraphDef(library=whole.library, versions=whole.versions)
    for node in whole.node:
        if node.name in names:
            # Orders and places relative to ops of the other pass no longer apply.
            node.input[:] = [name for name in node.input if name[0] != "^" or name[1:] in names]
            node.attr.pop("_class", None)
            part.node.append(node)

    found = {tensor.name: tf.identity(known[tensor.name]) for tensor in given}
    read = {tensor.name for op in ops.union(effects) for tensor in op.inputs}
    wanted = [goal.name for goal in flat_goals if goal.name not in found]
    computed = tf.graph_util.import_graph_def(
        part, {name: found[name] for name in found.keys() & read}, wanted, name="turn"
    )
    found.update(zip(wanted, computed or [], strict=True))
    return tf.nest.map_structure(lambda goal: found[goal.name], goals)
