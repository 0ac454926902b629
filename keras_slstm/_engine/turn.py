"""One turn of the buffered loop: a cell's step, traced forwards and for its gradient."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._backend.base import Spec, Traced
from keras_slstm._engine.precision import substituting
from keras_slstm._engine.weights import Weights
from keras_slstm._typing import Tensor

Matmul = Callable[[Tensor, Tensor], Tensor]
#: `step(reads, inputs, constants, matmul)` gives the new states of a turn's nodes. `reads` are the
#: earlier states that they depend on, and `inputs` have a row for each of them.
Step = Callable[[list[Tensor], list[Tensor], list[Tensor], Matmul], Sequence[Tensor]]


class Operands(NamedTuple):
    """All that a turn depends on."""

    reads: list[Any]
    inputs: list[Any]
    #: The values of the cell's variables, then its masked kernels, then the constants.
    shared: list[Any]


class Product(NamedTuple):
    """A product with a kernel. The loop records it, and takes that kernel's gradient at its end."""

    #: Which of the step's calls of `matmul` this is, and the kernel's position in `shared`.
    call: int
    kernel: int
    #: Whether it has a row for each row of `reads`, and not for each node.
    per_read: bool


class Turn:
    """A step as a function of its `Operands`, and of the variables that it changes, such as seeds.

    Args:
        example: `Spec`s with known sizes, with which the step is tried to see what it does.
        product: How to take each of `products`.
    """

    def __init__(self, step: Step, weights: Weights, example: Operands, product: Matmul):
        self._step, self._variables, self._product = step, weights.variables, product
        self._ids = [*map(id, weights.variables), *weights.masked]
        self.products: list[Product] = []
        self.changing: list[keras.Variable] = []
        rows = example.inputs[0].shape[0], example.reads[0].shape[0]

        def note(call: int, x: Tensor, kernel: int) -> None:
            if x.shape[0] in rows:
                self.products.append(Product(call, kernel, x.shape[0] != rows[0]))

        def tried(operands: Operands) -> list[Tensor]:
            states, self.changing, _ = self._run(operands, [], note)
            return states

        self.is_repeatable = backend.trace(tried, example).is_repeatable

    def trace_forward(self, specs: Operands) -> Traced:
        """`(operands, changing) -> (states, products, changing)`"""
        recorded = {product.call for product in self.products}

        def forward(operands: Operands, changing: list[Tensor]) -> tuple:
            products: list[Tensor] = []

            def multiply(call: int, x: Tensor, kernel: int) -> Tensor | None:
                if call not in recorded:
                    return None
                products.append(self._product(x, operands.shared[kernel]))
                return products[-1]

            states, _, changing = self._run(operands, changing, multiply)
            return states, products, changing

        return backend.trace(forward, specs, specs_of(self.changing))

    def trace_backward(self, specs: Operands) -> Traced:
        """The step again, with each product read from its record, and then its gradient.

        `((operands, products), changing, transposed kernels, d_states)` gives the gradients of the
        first pair, and what each kernel was multiplied by.
        """
        positions = {product.call: index for index, product in enumerate(self.products)}

        def replay(sources: tuple, changing: list[Tensor], transposed: list[Tensor]) -> tuple:
            operands, products = sources
            factors: list[Tensor] = []

            def recall(call: int, x: Tensor, _: int) -> Tensor | None:
                if call not in positions:
                    return None
                factors.append(x)
                return self._recalled(x, transposed[positions[call]], products[positions[call]])

            return self._run(operands, changing, recall)[0], factors

        kernels = [specs.shared[product.kernel] for product in self.products]
        rows = specs.inputs[0].shape[0], specs.reads[0].shape[0]
        products = [
            Spec((rows[product.per_read], kernel.shape[1]), kernel.dtype)
            for product, kernel in zip(self.products, kernels, strict=True)
        ]
        states = [Spec((rows[0], x.shape[-1]), x.dtype) for x in specs.reads if len(x.shape) > 1]
        transposed = [Spec(kernel.shape[::-1], kernel.dtype) for kernel in kernels]
        return backend.trace_pullback(
            replay, (specs, products), specs_of(self.changing), transposed, upstream=states
        )

    def _recalled(self, x: Tensor, transposed_kernel: Tensor, product: Tensor) -> Tensor:
        """`product`, which is `x @ kernel`, with a gradient for itself and for `x`."""
        return backend.with_gradient(
            lambda arguments: arguments[2],
            lambda arguments: (arguments[2], None),
            lambda arguments, _, d: [self._product(d, arguments[1]), None, d],
            [x, transposed_kernel, product],
        )

    def _run(
        self, operands: Operands, changing: list[Tensor], multiply: Callable
    ) -> tuple[list[Tensor], list[keras.Variable], list[Tensor]]:
        """The new states, the variables that changed, and the values of those in `changing`."""
        reads, inputs, shared = operands
        # A masked kernel comes later, and so takes its variable's place.
        position = {key: index for index, key in enumerate(self._ids)}
        calls = iter(range(1 << 30))

        def matmul(x: Tensor, kernel: Tensor) -> Tensor:
            if (index := position.get(id(kernel))) is None:
                return ops.matmul(x, kernel)
            product = multiply(next(calls), x, index) if x.dtype == shared[index].dtype else None
            value = kernel if index < len(self._variables) else shared[index]
            return ops.matmul(x, value) if product is None else product

        values = [
            *zip(self._variables, shared, strict=False),
            *zip(self.changing, changing, strict=True),
        ]
        with substituting(values) as scope:
            before = list(map(scope.get_current_value, self._variables))
            states = list(self._step(reads, inputs, shared[len(self._ids) :], matmul))
        changed = [
            variable
            for variable, value in zip(self._variables, before, strict=True)
            if scope.get_current_value(variable) is not value
        ]
        return states, changed, list(map(scope.get_current_value, self.changing))


def specs_of(tensors: Sequence[Tensor]) -> list[Spec]:
    return [Spec(tuple(tensor.shape), tensor.dtype) for tensor in tensors]
