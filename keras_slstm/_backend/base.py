"""What the package asks of a back end, with the answers of one that runs op by op."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from enum import Enum, auto
from itertools import accumulate
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from keras_slstm._backend.buffers import Buffers
from keras_slstm._backend.steps import Steps
from keras_slstm._typing import Shape, Tensor

#: `details(i)` gives the values for the `{}` in a message, for the fault with the flat index `i`.
Details = Callable[[Tensor], Sequence[Tensor]]
#: `body(states, pieces)` gives the states after one more turn of a loop.
Body = Callable[[list[Tensor], list[Tensor]], list[Tensor]]


class Loop(Enum):
    """Which of the engine's loops suits a call."""

    PLAIN = auto()
    BUFFERED = auto()
    #: The same, for a call that is certain to need no gradient.
    BUFFERED_FORWARD = auto()


class Spec(NamedTuple):
    """A tensor's shape and type. Only TensorFlow takes `None` for a size."""

    shape: Shape
    dtype: Any


class Traced(NamedTuple):
    """A function that no longer depends on Python's state: `call(captured, *arguments)`."""

    call: Callable
    #: The tensors that the function read from outside its arguments.
    captured: list[Tensor]
    #: Whether it can be run again for its gradient, which then reaches all that it reads.
    is_repeatable: bool = True
    #: For a pullback: its sources' gradients, with `None` for each that it does not give.
    gradients: Any = None


class RowsUsed:
    """The rows of a variable that a step uses, and their gradient. Here, all of them."""

    def __init__(self, gradient: Tensor):
        self.gradient = gradient

    def read(self, variable: keras.Variable) -> Tensor:
        return variable.value

    def write(self, variable: keras.Variable, rows: Tensor) -> None:
        variable.assign(rows)

    def subtract(self, variable: keras.Variable, change: Tensor) -> None:
        self.write(variable, self.read(variable) - change)


def is_embedding(variable: keras.Variable) -> bool:
    """Without sparse gradients, only its name tells a table of rows from any other weight."""
    return variable.name == "embeddings" and len(variable.shape) == 2


def first_tensor(batch: Any) -> Tensor:
    """The one by whose rows Keras weighs a batch."""
    return next(part for part in keras.tree.flatten(batch) if part is not None)


class Kept:
    def __init__(self, values: Tensor):
        self._values = values

    def read(self) -> Tensor:
        return self._values

    def assign(self, values: Tensor) -> None:
        self._values = values


class Backend:
    #: Whether tensors may be ragged or hold strings.
    has_ragged = False
    #: Whether every size must be known before the data is.
    has_static_shapes = False
    #: Whether a changed variable always holds another object.
    replaces_values = False
    #: What a cell may raise on rows that it did not expect.
    op_errors: tuple[type[Exception], ...] = (RuntimeError,)

    def require_tensorflow(self, what: str, advice: str = "") -> None:
        if not self.has_ragged:
            raise RuntimeError(
                f"{what} needs the TensorFlow back end, and Keras is running on "
                f"{keras.config.backend()}. Set KERAS_BACKEND=tensorflow.{advice}"
            )

    # Tensors

    def is_ragged(self, values: Any) -> bool:
        return False

    def is_concrete(self, values: Tensor) -> bool:
        """Whether Python can read the values now."""
        return True

    def has_dummy_data(self) -> bool:
        """Whether Keras is running the model only to learn its shapes, on tensors of any value."""
        with keras.SymbolicScope() as scope:
            return scope.original_scope is not None

    def has_symbolic_sizes(self, values: Tensor) -> bool:
        """Whether sizes that should be static are open, as in an export from JAX."""
        return self.has_static_shapes and not all(isinstance(size, int) for size in values.shape)

    def eagerly(self) -> AbstractContextManager:
        """A context in which ops on concrete tensors run at once, even within a trace."""
        return nullcontext()

    def as_written(self, function: Callable) -> Callable:
        """`function`, which has no control flow on tensors for a tracer to rewrite."""
        return function

    def version(self, tensor: Tensor) -> Hashable:
        """Results made from `tensor` may be used again for as long as this stays the same."""
        return object()

    def kept_with(self, tensor: Tensor, usual: list) -> list:
        """A list for results made from `tensor`: `usual`, unless they would keep a trace alive."""
        return usual

    def value_of(self, variable: keras.Variable) -> Tensor:
        """A variable's present value, in the precision of the layer that is being called."""
        return variable.value

    def mask_of(self, values: Tensor) -> Tensor | None:
        return getattr(values, "_keras_mask", None)

    def set_mask(self, values: Tensor, mask: Tensor) -> None:
        values._keras_mask = mask

    # Rows

    def take(self, values: Tensor, indices: Tensor) -> Tensor:
        """`values[indices]`, for indices that are in range."""
        return values[indices]

    def take_once(self, values: Tensor, indices: Tensor) -> Tensor:
        """`take`, where a row that comes again is a filler, whose gradient does not count."""
        return self.take(values, indices)

    def look_up(self, table: keras.Variable, ids: Tensor) -> Tensor:
        """`take` from an embedding, with a sparse gradient where there are such."""
        return self.take(table.value, ids)

    def summed_rows(
        self, table: keras.Variable, ids: Tensor, runs: Tensor, count: Tensor
    ) -> Tensor:
        """For inference, the sum of the rows `ids` in each of `count` consecutive `runs`."""
        return self.segment_sum(self.look_up(table, ids), runs, count)

    def once_for_each(self, ids: Tensor, look_up: Callable[[Tensor], Tensor]) -> Tensor:
        """`look_up(ids)`, in such a way that a sparse gradient names each row once."""
        return look_up(ids)

    def segment_sum(self, values: Tensor, ids: Tensor, count: Tensor) -> Tensor:
        """The sum of the rows that have each of the ids `0…count − 1`. There is no other id."""
        return ops.segment_sum(values, ids, count)

    def run_sums(self, values: Tensor, ids: Tensor, count: Tensor) -> Tensor:
        """`segment_sum` for `ids` that are in order and leave none out."""
        return self.segment_sum(values, ids, count)

    def repeated(self, values: Tensor, ids: Tensor) -> Tensor:
        """`take` for such `ids`, with a gradient that the loop of an export could not keep."""
        return self.take(values, ids)

    def argsort(self, keys: Tensor) -> Tensor:
        """The int32 order that sorts `keys`, and keeps that of equal ones."""
        return ops.convert_to_tensor(np.argsort(keys, kind="stable"), "int32")

    def argmax(self, values: Tensor, axis: int) -> Tensor:
        """The int32 place of the greatest."""
        return ops.cast(ops.argmax(values, axis), "int32")

    def true_places(self, flags: Tensor, room: Tensor) -> Tensor:
        """The int32 indices of the true `flags`.

        With static shapes there are just `room` of them, filled up with the number of flags.
        """
        return ops.cast(ops.nonzero(flags)[0], "int32")

    def transposed_product(self, a: Tensor, b: Tensor) -> Tensor:
        """`aᵀ b`, without a copy of `a`."""
        return ops.matmul(ops.transpose(a), b)

    def product_with_rows(self, a: Tensor, b: Tensor) -> Tensor:
        """`a bᵀ`, without a copy of `b`."""
        return ops.matmul(a, ops.transpose(b))

    def put_row(self, values: Tensor, index: Tensor, row: Tensor) -> Tensor:
        """`values` with a new row at `index`. The old `values` may no longer be used."""
        values[index] = row
        return values

    def seeds_for_a_loop(self, generator: keras.random.SeedGenerator) -> Callable[[list], Any]:
        """A function from the tensors of a turn of Keras's own loop to a new seed."""
        return lambda _: generator

    def uniform(self, shape: Shape, seed: Tensor, step: Tensor) -> Tensor:
        """float32 numbers in [0, 1), which the two integers decide."""
        rng = np.random.default_rng([int(seed), int(step)])
        return ops.convert_to_tensor(rng.random(tuple(shape), "float32"))

    def batched_product(self, a: Tensor, b: Tensor, transpose_b: bool = False) -> Tensor:
        """`a @ b` for each row of a batch, with sizes that keep changing."""
        return ops.matmul(a, ops.swapaxes(b, 1, 2) if transpose_b else b)

    # Training

    def crossentropy(self, labels: Tensor, logits: Tensor, smoothing: float = 0.0) -> Tensor:
        """For each row. `smoothing` is the share of its label that is spread over all classes."""
        expected = ops.take_along_axis(logits, labels[:, None], 1)[:, 0]
        if smoothing:
            expected = (1 - smoothing) * expected + smoothing * ops.mean(logits, 1)
        return ops.logsumexp(logits, 1) - expected

    def rows_used(self, gradient: Tensor, variable: keras.Variable) -> RowsUsed:
        return RowsUsed(gradient)

    def clipped(self, gradients: list[Tensor], optimizer: keras.Optimizer, clip: Callable) -> list:
        """`clip(gradients)`, which is the optimizer's own, with sparse gradients kept sparse."""
        return clip(gradients)

    def kept(self, start: Callable[[], Tensor]) -> Any:
        """What a model's step hands to the next, with `read()` and `assign(values)` of any size."""
        return Kept(start())

    def steps(self) -> type:
        """The subclass of `keras.Model` whose steps obey `clip_norm`, on any number of devices."""
        return Steps

    def count_replicas(self) -> int:
        """How many copies of the step run, each on its share. JAX's devices run just one."""
        return 1

    def mean_over_replicas(self, value: Tensor) -> Tensor:
        return value

    # Checks

    def checked(self, value: Tensor, faults: Tensor, message: str, details: Details) -> Tensor:
        """Returns the integers `value` if none of `faults` is true, and else raises `message`.

        Work that uses the result waits for the check, so it cannot fail first with a worse message.
        """
        if ops.any(faults):
            first = ops.argmax(ops.cast(ops.reshape(faults, [-1]), "int32"))
            raise ValueError(message.format(*map(_number, details(first))))
        return value

    def required(self, value: Tensor, holds: Tensor, message: str, *numbers: Tensor) -> Tensor:
        """`checked` for one condition and any `value`, in a form that other runtimes pass over."""
        if not holds:
            raise ValueError(message.format(*map(_number, numbers)))
        return value

    def time_major(self, values: Tensor) -> Tensor:
        """`[batch, steps, ...]` as `[steps, batch, ...]`."""
        return ops.transpose(values, [1, 0, *range(2, len(values.shape))])

    def is_portable(self) -> bool:
        """Whether this is a trace for ONNX or LiteRT, where `checked` only takes note."""
        return False

    def unless_broken(self, values: Tensor) -> Tensor:
        """`values`, or NaN in their place if `checked` has taken note of a fault."""
        return values

    def raises_safely(self) -> bool:
        """Whether `checked` can raise here, and would leave a model's weights as they were."""
        return True

    # Loops

    def cond(self, holds: Tensor, if_true: Callable, if_false: Callable) -> Any:
        return if_true() if holds else if_false()

    def while_loop(self, going: Callable, body: Callable, values: Sequence[Any]) -> Any:
        """Repeats `values = body(*values)` while `going(*values)`. No shape may change."""
        while going(*values):
            values = body(*values)
        return values

    def scan(
        self,
        body: Body,
        states: list[Tensor],
        inputs: list[Tensor],
        lengths: list[Tensor] | None = None,
        return_outputs: bool = True,
    ) -> tuple[list[Tensor], Tensor | None]:
        """A loop of at least one turn, under the back end's own autodiff.

        Turn `t` takes `input[t]` of each input. With `lengths`, it takes the next `length[t]` rows,
        and the states may change their number of rows.

        Returns:
            The last states, and every turn's first state, joined as the inputs were cut.
        """
        cuts = list(map(self.split, inputs, lengths) if lengths else map(self.unstack, inputs))
        outputs = []
        for pieces in zip(*cuts, strict=True):
            states = body(states, list(pieces))
            outputs += states[: int(return_outputs)]
        join = ops.concatenate if lengths else ops.stack
        return states, join(outputs) if return_outputs else None

    def pure_scan(
        self, body: Body, states: list[Tensor], inputs: list[Tensor], return_outputs: bool
    ) -> tuple[list[Tensor], Tensor | None]:
        """`scan`, for a `body` that changes no variable where shapes are static."""
        return self.scan(body, states, inputs, return_outputs=return_outputs)

    def has_fused(self, kind: str, inputs: Tensor) -> bool:
        """Whether a whole `"lstm"` or `"gru"` over these inputs has a kernel."""
        return False

    def fused(
        self, kind: str, inputs: Tensor, states: list[Tensor], weights: list[Tensor]
    ) -> tuple[list[Tensor], Tensor]:
        """The last states and the outputs. `weights` are both kernels, and then both biases."""
        raise NotImplementedError

    def split(self, values: Tensor, lengths: Any) -> Sequence[Tensor]:
        """Consecutive pieces of a tensor or a list of lengths, which add up to all rows."""
        return ops.split(values, list(accumulate(np.asarray(lengths).tolist()))[:-1])

    def unstack(self, values: Tensor) -> Sequence[Tensor]:
        return ops.unstack(values)

    def function(self, function: Callable, layer: keras.Layer) -> Callable:
        """`function` of NumPy arrays and Python's integers, for inference with `layer`'s weights.

        It returns NumPy arrays. With static shapes, each new integer costs a compilation.
        """

        def call(*arguments: Any) -> Any:
            tensors = keras.tree.map_structure(
                lambda x: x if isinstance(x, int) else ops.convert_to_tensor(x), arguments
            )
            return keras.tree.map_structure(ops.convert_to_numpy, function(*tensors))

        return call

    # The buffered loop, which only a back end that traces has

    #: For windows of fixed shapes, and for those of any size.
    compiled = in_place = Buffers()

    def loop_for(self, tensors: Any, layer: keras.Layer, training: bool) -> Loop:
        return Loop.PLAIN

    def trace(self, function: Callable, *specs: Any) -> Traced:
        """Runs `function` once, now, on a nest of symbolic tensors for each nest of `Spec`s."""
        raise NotImplementedError

    def trace_pullback(self, function: Callable, *specs: Any, upstream: Any) -> Traced:
        """For `function(sources, *others) -> (results, extras)`, traces its gradient.

        The call is `(captured, sources, *others, upstream) -> (d_captured, d_sources, extras)`,
        and a gradient may be `None` for zero.
        """
        raise NotImplementedError

    def with_gradient(
        self, plain: Callable, forward: Callable, backward: Callable, arguments: Any
    ) -> Any:
        """`plain(arguments)`, whose gradient is `backward(arguments, records, upstream)`.

        `forward(arguments)` gives the same results, and those records.
        """
        raise NotImplementedError


def _number(value: Tensor) -> Any:
    return ops.convert_to_numpy(value).item() if ops.is_tensor(value) else value
