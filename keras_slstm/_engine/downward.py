"""The pass from the roots to the leaves: a sequence cell along every path."""

from contextlib import suppress

from keras import ops

from keras_slstm._backend import backend
from keras_slstm._backend.base import Loop
from keras_slstm._engine.adjoint import NeedsPlainLoop, run_buffered
from keras_slstm._engine.branches import Branches, lane_counts
from keras_slstm._engine.dropout import TreeMasks, mask_for
from keras_slstm._engine.forest import Forest
from keras_slstm._engine.routes import Levels, Route
from keras_slstm._engine.rows import filled_up, indices, starts_of, take, with_last
from keras_slstm._engine.schedule import room_for, schedule_of
from keras_slstm._engine.turn import Matmul
from keras_slstm._engine.upward import Computed
from keras_slstm._engine.weights import Weights
from keras_slstm._typing import Tensor
from keras_slstm.cells.base import make_linear
from keras_slstm.cells.sequence_cell import SequenceCell


def run_downward(
    cell: SequenceCell, below: Computed, forest: Forest, training: bool, loop: Loop
) -> Computed:
    """Runs `cell` over the outputs of the upward pass. A root reads states of zeros."""
    nodes, plan = forest.nodes, schedule_of(forest, "down")
    outputs: Tensor = below.outputs
    count, masks = plan.num_inner, TreeMasks(cell, nodes, outputs.shape[1], training)
    room, weights = room_for(cell, count, nodes.size), Weights.drawn(cell, training)

    def in_order(per_row: Tensor) -> Tensor:
        return plan.picked(per_row, 0, count, room)

    def step(reads: list, inputs: list, _: list, matmul: Matmul) -> list[Tensor]:
        x, *dropout = inputs
        return list(cell.step(x, reads, make_linear(matmul, mask_for(dropout))))

    trees = in_order(nodes.trees)
    features = masks.dropped(take(outputs, in_order(below.places)), lambda: trees)
    inputs = [cell.project(features), *masks.recurrent(trees)]
    places, zeros = plan.ranks + 1, cell.get_initial_state(1)
    if loop is not Loop.PLAIN:
        above, filled = in_order(take(with_last(places, 0), forest.parents)), inputs
        route: Route
        if backend.has_static_shapes:
            lanes = lane_counts(room)
            above, *filled = (filled_up(x, room + lanes[-1]) for x in (above, *inputs))
            route = Branches(count, above, above, list(map(indices, lanes)), [])
        else:
            counts = plan.level_sizes(nodes.real)
            route = Levels.of(counts, counts, above)
        with suppress(NeedsPlainLoop):
            none_given = [state[:0] for state in zeros]
            states, _ = run_buffered(step, weights, route, none_given, filled, [], loop)
            return Computed(states[0], places, [])

    counts, matmul = plan.level_sizes(nodes.real), weights.read_once()
    in_level = plan.ranks - take(starts_of(counts), plan.levels)
    above = in_order(take(with_last(in_level, 0), forest.parents))

    def turn(states: list[Tensor], pieces: list[Tensor]) -> list[Tensor]:
        if pieces[0].shape[0] == 0:
            return [state[:0] for state in states]
        return step([take(state, pieces[0]) for state in states], pieces[1:], [], matmul)

    pieces = [values[:count] for values in (above, *inputs)]
    _, outputs = backend.scan(turn, zeros, pieces, [counts] * len(pieces))
    return Computed(ops.concatenate([zeros[0], outputs]), places, [])
