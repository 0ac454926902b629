"""A sequence cell over a padded batch."""

from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

import keras
from keras import ops

from keras_slstm._backend import backend
from keras_slstm._backend.base import Loop
from keras_slstm._engine.adjoint import NeedsPlainLoop, run_buffered
from keras_slstm._engine.dropout import mask_for
from keras_slstm._engine.fused import run_fused
from keras_slstm._engine.routes import Chain
from keras_slstm._engine.rows import as_rows, count_rows, filled_up, indices, within
from keras_slstm._engine.sizes import as_size, divided_up, library_for, rounded_up
from keras_slstm._engine.trial import is_pure
from keras_slstm._engine.turn import Matmul
from keras_slstm._engine.weights import Weights
from keras_slstm._typing import Tensor
from keras_slstm.cells.base import make_linear
from keras_slstm.cells.sequence_cell import Noise, SequenceCell, updated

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
    noise: Noise | None,
    return_outputs: bool,
    loop: Loop,
) -> Results:
    """Runs `cell` over `[steps, batch, dim]` inputs, skipping steps where `mask` is false.

    `noise` is `None` at inference.

    Returns:
        The last states, and the first state after each step, if asked.
    """
    run = _Run(cell, Weights(cell, noise.kernel_masks if noise else {}), noise is not None)
    # LiteRT has no slice that adds an axis to open sizes.
    updates = [] if mask is None else [ops.expand_dims(mask, -1)]
    if noise and noise.input_mask is not None:
        inputs = inputs * noise.input_mask
    if noise and cell.zoneout:
        drawn = cell._draw_updates(ops.shape(inputs)[:2], cell.seed_generator)
        updates = [reduce(ops.logical_and, updates, drawn)]
    dropout = [noise.recurrent_mask] if noise and noise.recurrent_mask is not None else []
    per_step, states = [inputs, *updates], list(states)
    may_fuse = cell.supports_jit and not dropout
    if may_fuse and (results := run_fused(cell, run.weights.masked, inputs, states, mask)):
        return results
    if cell.supports_jit and loop is not Loop.PLAIN:
        with suppress(NeedsPlainLoop):
            return _in_blocks(run, per_step, states, dropout, return_outputs, loop)
    return _Block(run, per_step, dropout, fixed_size=False).plainly(states, return_outputs)


class _Run(NamedTuple):
    """What all blocks share."""

    cell: SequenceCell
    weights: Weights
    training: bool


class _Block:
    """Projects some steps of the sequences at once, for either loop to go on from."""

    def __init__(
        self, run: _Run, per_step: list[Tensor], dropout: list[Tensor], fixed_size: bool = True
    ):
        self.cell, self.weights, self.training = cell, _, _ = run
        self.dropout, self.shape = dropout, ops.shape(per_step[0])[:2]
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
        if not self.training:
            following = self.cell._expected_zoneout(following, states)
        return updated(inputs[-1], following, states) if self.mask else following

    def plainly(self, states: list[Tensor], return_outputs: bool) -> Results:
        matmul = self.weights.read_once()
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
        (outputs, *_), last = run_buffered(
            self.step, self.weights, route, states, inputs, self.dropout, loop
        )
        if not return_outputs:
            return last, None
        steps, batch = self.shape
        # The gradient of an index with a colon is several times slower.
        return last, self._by_step(ops.slice(outputs, [batch, 0], [steps * batch, self.cell.units]))

    def _by_step(self, rows: Tensor) -> Tensor:
        return ops.reshape(rows, (*self.shape, *rows.shape[1:]))


def _in_blocks(
    run: _Run,
    per_step: list[Tensor],
    states: list[Tensor],
    dropout: list[Tensor],
    return_outputs: bool,
    loop: Loop,
) -> Results:
    """Runs blocks of one shape, which stay in cache, and spare each length a compilation."""
    cell, (steps, batch) = run.cell, ops.shape(per_step[0])[:2]
    rows = batch if isinstance(batch, int) else rounded_up(batch)
    block_steps = as_size(library_for(rows).clip(_BLOCK_ROWS // rows, *_BLOCK_STEPS))
    if isinstance(steps, int):
        # One length can be shared out evenly, so that longer blocks bring no more padding.
        block_steps = divided_up(steps, divided_up(steps, 2 * block_steps))
    blocks = divided_up(steps, block_steps)
    # JAX's loop over the blocks could not pass a seed on.
    draws = backend.has_static_shapes and not is_pure(cell, per_step[0].shape[2], may_draw=False)
    if draws or (isinstance(blocks, int) and blocks == 1):
        return _Block(run, per_step, dropout).compiled(states, [], return_outputs, loop)

    def cut(values: Tensor) -> Tensor:
        filled = filled_up(values, blocks * block_steps, rows)
        return ops.reshape(filled, (blocks, block_steps, rows, values.shape[2]))

    def with_rows(values: Tensor) -> Tensor:
        return ops.reshape(filled_up(values, rows), (rows, values.shape[1]))

    masks = list(map(with_rows, dropout))

    def run_block(carry: list[Tensor], pieces: list[Tensor]) -> list[Tensor]:
        block = _Block(run, pieces[:count], masks)
        last, outputs = block.compiled(carry[1:], pieces[count:], return_outputs, loop)
        # A scan collects its first state, so a block's outputs travel as that.
        return [outputs if return_outputs else carry[0], *last]

    pieces, turns = list(map(cut, per_step)), []
    left = steps - indices(blocks) * block_steps
    if not backend.has_static_shapes:
        turns = [ops.minimum(block_steps, left)]
    elif steps % block_steps:
        # JAX can take a second derivative only of a known number of turns, so the rest are masked.
        is_step = ops.broadcast_to(
            within(left, block_steps)[..., None, None], (*pieces[0].shape[:3], 1)
        )
        pieces[1:] = [reduce(ops.logical_and, pieces[1:], is_step)]
    blank = ops.zeros((block_steps if return_outputs else 0, rows, cell.units), states[0].dtype)
    start, count = [blank, *map(with_rows, states)], len(pieces)
    (_, *last), outputs = backend.pure_scan(run_block, start, pieces + turns, return_outputs)
    last = [ops.slice(state, [0, 0], [batch, cell.units]) for state in last]
    if not return_outputs:
        return last, None
    return last, ops.slice(as_rows(outputs), [0, 0, 0], [steps, batch, cell.units])
