"""What the forward loop keeps of each turn, and how the backward loop gets its gradient from it."""

from typing import Any, NamedTuple

from keras import ops

from keras_slstm._backend.base import Spec
from keras_slstm._engine.routes import Place, Span, Window
from keras_slstm._engine.rows import count_rows
from keras_slstm._engine.turn import Operands, Product, Turn
from keras_slstm._typing import Tensor


class Arguments(NamedTuple):
    """All that the loop depends on."""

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

    def log_spec(self, product: Product, axis: int) -> Spec:
        """That of a log with a row for each of a product's, as wide as one axis of its kernel."""
        kernel = self.shared[product.kernel]
        rows = count_rows(self.route.sources if product.per_read else self.inputs[0])
        return Spec((rows, kernel.shape[axis]), kernel.dtype)

    def transposed(self, products: list[Product]) -> list[Tensor]:
        """Small products run much faster on a kernel that is already transposed."""
        return [ops.transpose(self.shared[product.kernel]) for product in products]


def spans_of(products: list[Product], window: Window) -> list[Span]:
    return [window.reads if product.per_read else window.nodes for product in products]


class Replay:
    """Logs the products, and runs the rest of the step again, which XLA fuses with its gradient."""

    def __init__(self, turn: Turn, shapes: list[Operands], needs_gradient: bool):
        self.products = turn.products
        self.forward = list(map(turn.trace_forward, shapes))
        self.backward = list(map(turn.trace_replay, shapes)) if needs_gradient else []

    def log_specs(self, a: Arguments) -> list[Spec]:
        """The products, and then the changing variables' values before each turn."""
        history = [Spec((count_rows(a.inputs[0]), *x.shape), x.dtype) for x in a.changing]
        return [*(a.log_spec(product, 1) for product in self.products), *history]

    def spans(self, at: Place, a: Arguments) -> list[Span]:
        return spans_of(self.products, at.window) + [at.row()] * len(a.changing)

    def step(self, at: Place, a: Arguments, operands: Operands, changing: list, _: list) -> tuple:
        """The new states, the new `changing`, and what to log."""
        call, captured = self.forward[at.choice].call, a.forward_captured[at.choice]
        new, products, changed = call(captured, operands, changing)
        return new, changed, [*products, *(x[None] for x in changing)]

    def gradient(
        self, at: Place, logged: list, d: list, a: Arguments, operands: Operands, transposed: list
    ) -> tuple:
        """The gradients of what was captured, those of `(operands, products)`, and the factors."""
        products, history = logged[: len(self.products)], logged[len(self.products) :]
        call, captured = self.backward[at.choice].call, a.backward_captured[at.choice]
        return call(captured, (operands, products), [x[0] for x in history], transposed, d)


class Memory:
    """Holds on to all that the gradient reads, as op by op a second run is as slow as the first."""

    def __init__(self, turn: Turn, shapes: list[Operands]):
        self.products = turn.products
        self.forward, self.backward = zip(*map(turn.trace_halves, shapes), strict=True)

    def log_specs(self, _: Arguments) -> list[Spec]:
        return [Spec((), "variant")]

    def spans(self, at: Place, _: Arguments) -> list[Span]:
        return [at.row()]

    def step(self, at: Place, _: Arguments, *arguments: Any) -> tuple:
        new, changed, memory = self.forward[at.choice].call([], *arguments)
        return new, changed, [memory]

    def gradient(self, at: Place, logged: list, d: list, *_: Any) -> tuple:
        return [], *self.backward[at.choice].call([], *logged, d)
