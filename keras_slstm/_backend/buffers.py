"""How the engine's buffered loop keeps its rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

from keras import ops

from keras_slstm._typing import Shape, Tensor


class Rows(NamedTuple):
    """The `size` rows from `start` on which a turn works."""

    turn: Tensor
    start: Tensor
    size: Tensor


class Buffers:
    """The defaults suit XLA, which works out for itself that a buffer can be written in place.

    Any turn may read any row of a buffer. In a log, a turn's rows are read only together.
    """

    run_op_by_op = False

    def function(self, loop: Callable) -> Callable:
        """`loop`, as it must be called for the other methods to work within it."""
        raise NotImplementedError

    def own(self, values: Tensor) -> Tensor:
        """A buffer that may be written, after which only its newest value may be read."""
        return values

    def around(self, rows: Tensor, before: int, after: Tensor) -> Tensor:
        """Such a buffer, with these `rows` between rows of zeros."""
        return ops.pad(rows, [[before, after], [0, 0]])

    def product(self, x: Tensor, kernel: Tensor) -> Tensor:
        """`x @ kernel`, for the few rows of one turn."""
        return ops.matmul(x, kernel)

    def read(self, buffer: Tensor, at: Rows) -> Tensor:
        """A new `start` costs no compilation."""
        raise NotImplementedError

    def written(self, buffer: Tensor, at: Rows, rows: Tensor) -> Tensor:
        return ops.slice_update(buffer, [at.start, *[at.start * 0] * (len(buffer.shape) - 1)], rows)

    def added(self, buffer: Tensor, places: Tensor, rows: Tensor) -> Tensor:
        """`buffer[places] += rows`, in which repeated places add up."""
        raise NotImplementedError

    def log(self, turns: Tensor, shape: Shape, dtype: str) -> Any:
        return ops.zeros(shape, dtype)

    def logged(self, log: Any, at: Rows, rows: Tensor) -> Any:
        return self.written(log, at, rows)

    def recalled(self, log: Any, at: Rows) -> Tensor:
        return self.read(log, at)

    def joined(self, log: Any) -> Tensor:
        """The rows of every turn in order, and perhaps zeros after them."""
        return log
