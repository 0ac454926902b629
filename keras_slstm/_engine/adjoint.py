"""The buffered loop, and the loop backwards that takes its gradient.

Autodiff would copy the state buffers in each turn, and add a small product to each kernel's
gradient. Here the buffers are written in place, and one product at the end gives each kernel's.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import keras
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._backend.base import Loop, Spec, Traced
from keras_slstm._backend.buffers import Buffers, Rows
from keras_slstm._engine.looping import each_turn
from keras_slstm._engine.routes import Chain, Plan, Route, Span, Window
from keras_slstm._engine.rows import count_rows, filled_up
from keras_slstm._engine.turn import Operands, Product, Step, Turn
from keras_slstm._engine.weights import Weights
from keras_slstm._typing import Tensor


class NeedsPlainLoop(Exception):
    """The step could not be run again for its gradient."""


class _Arguments(NamedTuple):
    route: Any
    given: list[Tensor]
    inputs: list[Tensor]
    shared: list[Tensor]
    changing: list[Tensor]
    #: For each shape of window, what its forward and its backward trace read from outside.
    forward_captured: list[list[Tensor]]
    backward_captured: list[list[Tensor]]

    def first_row(self) -> Tensor:
        """That of the first node which the loop computes."""
        return self.route.blank_rows + count_rows(self.given[0])


class _Records(NamedTuple):
    plan: Plan
    states: list[Tensor]
    #: Logs of the products, and of the changing variables' values before each turn.
    products: list[Any]
    changing: list[Any]


def run_buffered(
    step: Step,
    weights: Weights,
    route: Route,
    given: list[Tensor],
    inputs: list[Tensor],
    constants: list[Tensor],
    loop: Loop,
) -> tuple[list[Tensor], list[Tensor]]:
    """Runs `step` along `route`.

    Args:
        weights: Those that `step` is known to read.
        given: For each state, the rows of its buffer that follow the route's `blank_rows`.
        inputs: Tensors with a row for each node, and spare ones for the last window.
        constants: Tensors that every turn reads whole.

    Returns:
        For trees, the buffer of each state, and an empty list. For a `Chain`, the first state's
        buffer alone, whose given rows have no gradient, and each state after the last turn.
    """
    shared = [*map(backend.value_of, weights.variables), *weights.masked.values(), *constants]
    slots, has_edges = route.slots() or (), route.slots() is None

    def specs(nodes: int | None, reads: int | None) -> Operands:
        owners = [Spec((reads,), "int32")] * has_edges
        return Operands(
            [Spec((reads, *slots, x.shape[1]), x.dtype) for x in given] + owners,
            [Spec((nodes, *x.shape[1:]), x.dtype) for x in inputs],
            [Spec(tuple(size or nodes for size in x.shape), x.dtype) for x in shared],
        )

    widths = route.widths()
    nodes, reads = widths[0]
    example = specs(nodes or 3, reads or (7 if has_edges else nodes or 3))
    buffers = route.buffers()
    turn = Turn(step, weights, example, buffers.product)
    if not turn.is_repeatable:
        raise NeedsPlainLoop
    # Traced now, not when the gradient is asked for: Keras's scopes for precision and `training`
    # last only as long as the layer's call.
    forward = [turn.trace_forward(specs(*width)) for width in widths]
    backward = [turn.trace_backward(specs(*width)) for width in widths if loop is Loop.BUFFERED]
    passes = _Passes(turn.products, forward, backward, buffers)
    changing = [backend.value_of(variable) for variable in turn.changing]
    captured = ([traced.captured for traced in traces] for traces in (forward, backward))
    arguments = _Arguments(route, given, inputs, shared, changing, *captured)
    unrecorded = buffers.function(lambda arguments: passes.forward(arguments, record=False)[0])
    if loop is Loop.BUFFERED:
        recorded = buffers.function(lambda arguments: passes.forward(arguments, record=True))
        *results, changed = backend.with_gradient(unrecorded, recorded, passes.gradient, arguments)
    else:
        *results, changed = unrecorded(arguments)
    for variable, value in zip(turn.changing, changed, strict=True):
        variable.assign(value)
    return results[0], results[1]


class _Passes:
    def __init__(
        self,
        products: list[Product],
        forward: list[Traced],
        backward: list[Traced],
        buffers: Buffers,
    ):
        self._products, self._forward, self._backward = products, forward, backward
        self._buffers, self._run_backward = buffers, buffers.function(self._backward_loop)

    def forward(self, a: _Arguments, record: bool) -> tuple[tuple[list, list, list], _Records]:
        plan, first, room = a.route.plan(), a.first_row(), count_rows(a.inputs[0])
        is_chain = isinstance(a.route, Chain)
        log = partial(self._buffers.log, plan.turns)

        def reading(window: Window, new: Any, states: list[Tensor], *_: Any) -> Operands:
            # The inputs are cut here too. Fused with that cut, a step may not be vectorized.
            return _operands(a, window, new if new and is_chain else map(window.read, states))

        def turn(t: Tensor, window: Window, choice: int, operands: Operands, *carry: Any) -> tuple:
            states, changing, products, history = carry
            new, found, changed = self._forward[choice].call(
                a.forward_captured[choice], operands._replace(shared=a.shared), changing
            )
            spans = self._spans(window)
            return new, (
                list(map(window.nodes.moved(first).written, states, new)),
                changed,
                list(map(Span.logged, spans, products, found)),
                [self._row(t).logged(h, x[None]) for h, x in zip(history, changing, strict=False)],
            )

        states = [self._buffers.around(rows, a.route.blank_rows, room) for rows in a.given]
        products = [log(*self._spec(a, product, 1)) for product in self._products if record]
        history = [log((room, *x.shape), x.dtype) for x in a.changing if record]
        carry = states, a.changing, products, history
        last, (states, changed, products, history) = each_turn(
            a.route, plan, 1, reading, turn, carry
        )
        results = (states[:1], last.reads, changed) if is_chain else (states, [], changed)
        return results, _Records(plan, states, products, history)

    def gradient(self, a: _Arguments, records: _Records, upstream: tuple) -> _Arguments:
        d, factors, d_products = self._run_backward(a, records, *upstream[:2])
        d_shared, used = list(d.shared), slice(None)
        if isinstance(a.route, Chain) and not backend.has_static_shapes:
            # The last block of a sequence may take only a few of its steps.
            used = slice(a.route.rows_used())
        for index, x in factors.items():
            kernel = self._products[index].kernel
            late = backend.transposed_product(x[used], d_products[index][used])
            d_shared[kernel] = late if d_shared[kernel] is None else d_shared[kernel] + late
        return d._replace(shared=d_shared)

    def _backward_loop(
        self,
        a: _Arguments,
        records: _Records,
        d_states: list[Tensor],
        d_last: list[Tensor],
    ) -> tuple[_Arguments, dict[int, Tensor], dict[int, Tensor]]:
        """The arguments' gradients less the kernels', and both factors of each of those."""
        first = a.first_row()
        # Small products run much faster on a kernel that is already transposed.
        transposed = [ops.transpose(a.shared[product.kernel]) for product in self._products]
        like, like_products = self._backward[0].gradients

        # Along a chain, the gradient of what a turn read goes straight to the turn before.
        is_chain, d_outputs = isinstance(a.route, Chain), d_states

        def reading(window: Window, d_read: Any, d_states: list[Tensor], *_: Any) -> list:
            if is_chain:
                return d_read or d_last
            own = window.nodes.moved(first)
            return [own.where_live(own.of(d), 0) for d in d_states]

        def turn(t: Tensor, window: Window, choice: int, d_new: list, *carry: Any) -> tuple:
            d_states, d_shared, d_captured, d_inputs, factors, d_products = carry
            spans, reads = self._spans(window), [*map(window.read, records.states)]
            operands = _operands(a, window, reads)._replace(shared=a.shared)
            if is_chain:
                d_new = [d_new[0] + window.nodes.moved(first).of(d_outputs[0]), *d_new[1:]]
            d_outside, (d, d_found), found = self._backward[choice].call(
                a.backward_captured[choice],
                (operands, list(map(Span.recalled, spans, records.products))),
                [self._row(t).recalled(values)[0] for values in records.changing],
                transposed,
                d_new,
            )
            d_read = [
                ops.zeros_like(x) if d is None else d for x, d in zip(reads, d.reads, strict=False)
            ]
            return d_read, (
                list(map(window.added, d_states, d_read)),
                {i: _added(x, d.shared[i]) for i, x in d_shared.items()},
                [
                    {i: _added(x, d_outside[i]) if other == choice else x for i, x in xs.items()}
                    for other, xs in enumerate(d_captured)
                ],
                {i: window.nodes.live_logged(x, d.inputs[i]) for i, x in d_inputs.items()},
                {i: spans[i].live_logged(x, found[i]) for i, x in factors.items()},
                {i: spans[i].live_logged(x, d_found[i]) for i, x in d_products.items()},
            )

        # What a turn logs: its inputs' gradients, and both factors of each kernel's.
        specs = [
            _where_given(like.inputs, (Spec(ops.shape(x), x.dtype) for x in a.inputs)),
            *(
                _where_given(like_products, (self._spec(a, p, axis) for p in self._products))
                for axis in range(2)
            ),
        ]
        buffers, turns = self._buffers, records.plan.turns
        carry = (
            [] if is_chain else list(map(buffers.own, d_states)),
            _where_given(like.shared, map(_zero_total, a.shared)),
            [
                {i: _zero_total(x) for i, x in enumerate(values) if _is_float(x)}
                for values in a.backward_captured
            ],
            *({i: buffers.log(turns, *spec) for i, spec in group.items()} for group in specs),
        )
        last, (d_states, d_shared, d_captured, *logs) = each_turn(
            a.route, records.plan, -1, reading, turn, carry
        )
        d_inputs, factors, d_products = (
            {i: buffers.joined(log) for i, log in found.items()} for found in logs
        )
        d_inputs = {i: filled_up(d, count_rows(a.inputs[i]), filler=0) for i, d in d_inputs.items()}
        d = keras.tree.map_structure(lambda _: None, a)._replace(
            given=last if is_chain else [d[a.route.blank_rows : first] for d in d_states],
            inputs=_listed(d_inputs, a.inputs),
            shared=_listed(d_shared, a.shared),
            backward_captured=list(map(_listed, d_captured, a.backward_captured)),
        )
        return d, factors, d_products

    def _spans(self, window: Window) -> list[Span]:
        return [window.reads if product.per_read else window.nodes for product in self._products]

    def _row(self, index: Tensor) -> Span:
        return Span(self._buffers, Rows(index, index, 1))

    @staticmethod
    def _spec(a: _Arguments, product: Product, axis: int) -> Spec:
        """That of a product's log, as wide as one axis of its kernel."""
        kernel = a.shared[product.kernel]
        rows = count_rows(a.route.sources if product.per_read else a.inputs[0])
        return Spec((rows, kernel.shape[axis]), kernel.dtype)


def _operands(a: _Arguments, window: Window, reads: Iterable[Tensor]) -> Operands:
    """Less what all turns share."""
    return Operands([*reads, *window.owners], [*map(window.nodes.of, a.inputs)], [])


def _where_given[T](gradients: list[Any], starts: Iterable[T]) -> dict[int, T]:
    """The loop carries something only for what has a gradient."""
    return {index: start for index, start in enumerate(starts) if gradients[index] is not None}


def _listed(totals: dict[int, Tensor], like: list[Tensor]) -> list[Tensor | None]:
    return [ops.cast(totals[i], x.dtype) if i in totals else None for i, x in enumerate(like)]


def _added(total: Tensor, d: Tensor) -> Tensor:
    return total + ops.cast(d, total.dtype)


def _is_float(values: Tensor) -> bool:
    return keras.backend.is_float_dtype(values.dtype)


def _zero_total(like: Tensor) -> Tensor:
    """Sums over many turns lose too much in half precision."""
    is_half = keras.backend.standardize_dtype(like.dtype) in ("float16", "bfloat16")
    return ops.zeros_like(like, "float32" if is_half else None)
