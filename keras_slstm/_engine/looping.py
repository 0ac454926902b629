"""The turns of the buffered loop along a route, forwards or backwards."""

from collections.abc import Callable
from typing import Any

from keras import ops

from keras_slstm._backend import backend
from keras_slstm._engine.routes import Plan, Route
from keras_slstm._typing import Tensor


def each_turn(
    route: Route, plan: Plan, direction: int, reading: Callable, turn: Callable, carry: tuple
) -> tuple:
    """Runs `new, carry = turn(t, window, choice, read, *carry)` for every turn `t`.

    Under XLA, a turn is handed `read = reading(window, new, *carry)` by the one before, and the
    first has no `new`. XLA would copy a whole buffer if it saw the old one read beside its update.

    Returns:
        The last `read`, if XLA has one shape of window, and the last `carry`.
    """
    choices = range(len(route.widths()))

    def is_left(t: Tensor, *_: Any) -> Tensor:
        return t < plan.turns if direction > 0 else t >= 0

    def run_of(choice: int, t: Tensor, carry: tuple) -> tuple:
        """The turns from `t` on that have this shape of window."""

        def going(t: Tensor, *_: Any) -> Tensor:
            if len(choices) == 1:
                return is_left(t)
            return is_left(t) & ops.equal(backend.take(plan.choices, ops.maximum(t, 0)), choice)

        def body(t: Tensor, read: Any, carry: tuple) -> tuple:
            new, carry = turn(t, route.window(plan, t, choice), choice, read, *carry)
            t += direction
            return t, reading(route.window(plan, t, choice), new, *carry), carry

        start = t, reading(route.window(plan, t, choice), None, *carry), carry
        if isinstance(plan.turns, int):
            # A known number of turns lets JAX differentiate this loop too.
            return ops.fori_loop(0, plan.turns, lambda _, values: body(*values), start)
        return backend.while_loop(going, body, start)

    def every_run(t: Tensor, carry: tuple) -> tuple[Tensor, tuple]:
        for choice in choices:
            t, _, carry = run_of(choice, t, carry)
        return t, carry

    def reading_its_own(t: Tensor, carry: tuple) -> tuple[Tensor, tuple]:
        window = route.window(plan, t, 0)
        return t + direction, turn(t, window, 0, reading(window, None, *carry), *carry)[1]

    start = ops.cast(0 if direction > 0 else plan.turns - 1, "int32"), carry
    if route.buffers().run_op_by_op:
        return None, backend.while_loop(is_left, reading_its_own, start)[1]
    if len(choices) == 1:
        return tuple(run_of(0, *start)[1:])
    return None, backend.while_loop(is_left, every_run, start)[1]
