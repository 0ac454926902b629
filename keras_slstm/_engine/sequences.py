"""A sequence cell over a padded batch."""

from collections.abc import Sequence
from contextlib import suppress

import keras
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._backend.base import Loop
from keras_slstm._engine.adjoint import NeedsPlainLoop, run_compiled
from keras_slstm._engine.dropout import mask_for
from keras_slstm._engine.levels import reading_once
from keras_slstm._engine.routes import Chain
from keras_slstm._engine.rows import as_rows, count_rows, filled_up, indices
from keras_slstm._engine.sizes import as_size, divided_up, library_for, rounded_up
from keras_slstm._engine.turn import Matmul
from keras_slstm._typing import Tensor
from keras_slstm.cells.base import make_linear
from keras_slstm.cells.sequence_cell import SequenceCell

# A block holds about this many rows, counted over its steps: enough for fast products, and few
# enough that its tensors stay in cache.
_BLOCK_ROWS = 512
_BLOCK_STEPS = (4, 128)

Results = tuple[list[Tensor], Tensor | None]


def run_sequences(
    cell: SequenceCell,
    inputs: Tensor,
    states: Sequence[Tensor],
    mask: Tensor | None,
    dropout_masks: Sequence[Tensor | None],
    return_outputs: bool,
    loop: Loop,
) -> Results:
    """Runs `cell` over `[steps, batch, dim]` inputs, skipping steps where `mask` is false.

    Returns:
        The last states, and the first state after each step, if asked.
    """
    input_mask, recurrent_mask = dropout_masks
    if input_mask is not None:
        inputs = inputs * input_mask
    per_step = [inputs] if mask is None else [inputs, mask[..., None]]
    dropout = [] if recurrent_mask is None else [recurrent_mask]
    if loop is not Loop.PLAIN and cell.supports_jit:
        with suppress(NeedsPlainLoop):
            if not backend.has_static_shapes:
                return _in_blocks(cell, per_step, list(states), dropout, return_outputs, loop)
            return _Block(cell, per_step, dropout).compiled(list(states), [], return_outputs, loop)
    return _Block(cell, per_step, dropout, fixed_size=False).plainly(list(states), return_outputs)


class _Block:
    """Projects some steps of the sequences at once, for either loop to go on from."""

    def __init__(
        self,
        cell: SequenceCell,
        per_step: list[Tensor],
        dropout: list[Tensor],
        fixed_size: bool = True,
    ):
        self.cell, self.dropout, self.shape = cell, dropout, ops.shape(per_step[0])[:2]
        rows, *mask = map(as_rows, per_step)
        if fixed_size or rows.shape[0] is not None:
            self.projected = cell.project(rows)
        else:
            # In a plain graph, TensorFlow keeps a kernel for each new size.
            count = count_rows(rows)
            projected = cell.project(filled_up(rows, rounded_up(count)))
            self.projected = keras.tree.map_structure(lambda part: part[:count], projected)
        self.parts, self.mask = keras.tree.flatten(self.projected), mask

    def step(self, states: list, inputs: list, dropout: list, matmul: Matmul) -> list[Tensor]:
        x = keras.tree.pack_sequence_as(self.projected, inputs[: len(self.parts)])
        linear = make_linear(matmul, mask_for(dropout))
        following = self.cell.checked_states(self.cell.step(x, states, linear))
        if not self.mask:
            return following
        return [ops.where(inputs[-1], *pair) for pair in zip(following, states, strict=True)]

    def plainly(self, states: list[Tensor], return_outputs: bool) -> Results:
        matmul = reading_once(self.cell.variables)
        return backend.scan(
            lambda states, inputs: self.step(states, inputs, self.dropout, matmul),
            states,
            list(map(self._by_step, self.parts + self.mask)),
            return_outputs=return_outputs,
        )

    def compiled(
        self, states: list[Tensor], steps: list[Tensor], return_outputs: bool, loop: Loop
    ) -> Results:
        route, inputs = Chain(ops.zeros(self.shape, "bool"), steps), self.parts + self.mask
        buffers = run_compiled(
            self.step, self.cell.variables, route, states, inputs, self.dropout, loop
        )
        batch, end = self.shape[1], (steps or self.shape)[0] * self.shape[1]
        last = [ops.slice(buffer, [end, 0], [batch, self.cell.units]) for buffer in buffers]
        return last, self._by_step(buffers[0][batch:]) if return_outputs else None

    def _by_step(self, rows: Tensor) -> Tensor:
        return ops.reshape(rows, (*self.shape, *rows.shape[1:]))


def _in_blocks(
    cell: SequenceCell,
    per_step: list[Tensor],
    states: list[Tensor],
    dropout: list[Tensor],
    return_outputs: bool,
    loop: Loop,
) -> Results:
    """Where a trace serves any size, runs blocks of one shape, so that no length needs its own."""
    steps, batch = ops.shape(per_step[0])[:2]
    rows = batch if isinstance(batch, int) else rounded_up(batch)
    block_steps = as_size(library_for(rows).clip(_BLOCK_ROWS // rows, *_BLOCK_STEPS))
    if isinstance(steps, int):
        # One length can be shared out evenly, so that longer blocks bring no more padding.
        block_steps = divided_up(steps, divided_up(steps, 2 * block_steps))
    blocks = divided_up(steps, block_steps)

    def cut(values: Tensor) -> Tensor:
        filled = filled_up(values, blocks * block_steps, rows)
        return ops.reshape(filled, (blocks, block_steps, rows, values.shape[2]))

    def with_rows(values: Tensor) -> Tensor:
        return ops.reshape(filled_up(values, rows), (rows, values.shape[1]))

    masks = list(map(with_rows, dropout))

    def run_block(carry: list[Tensor], pieces: list[Tensor]) -> list[Tensor]:
        *inputs, turns = pieces
        last, outputs = _Block(cell, inputs, masks).compiled(
            carry[1:], [turns], return_outputs, loop
        )
        # A scan collects its first state, so a block's outputs travel as that.
        return [outputs if return_outputs else carry[0], *last]

    turns = ops.minimum(block_steps, steps - indices(blocks) * block_steps)
    blank = ops.zeros((block_steps if return_outputs else 0, rows, cell.units), states[0].dtype)
    start, pieces = [blank, *map(with_rows, states)], [*map(cut, per_step), turns]
    (_, *last), outputs = backend.scan(run_block, start, pieces, return_outputs=return_outputs)
    last = [ops.slice(state, [0, 0], [batch, cell.units]) for state in last]
    if not return_outputs:
        return last, None
    return last, ops.slice(as_rows(outputs), [0, 0, 0], [steps, batch, cell.units])
