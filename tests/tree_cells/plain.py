"""A tree cell applied to one node at a time under ordinary autodiff: the engine's oracle."""

import numpy as np
from keras import ops

from keras_slstm.cells.base import make_linear
from keras_slstm.tree_cells.children import EdgeChildren, SlottedChildren
from tests.tree_cells.reference import root_of


def node_outputs(cell, features, children):
    """`[nodes, units]` for one tree."""
    outputs = {}

    def visit(node):
        x = features[node][None]
        below = {k: visit(child) for k, child in enumerate(children[node]) if child >= 0}
        if not below:
            states = cell.leaf(x)
        else:
            if cell.arity is None:
                joined = [ops.concatenate(parts, 0) for parts in zip(*below.values(), strict=True)]
                kids = EdgeChildren(joined, ops.zeros((len(below),), "int32"), 1)
            else:
                slots = [below.get(k, cell.get_initial_state(1)) for k in range(cell.arity)]
                joined = [ops.concatenate(parts, 1) for parts in zip(*slots, strict=True)]
                kids = SlottedChildren(joined, cell.arity)
            states = cell.step(cell.project(x if cell.inner_inputs else 0 * x), kids, make_linear())
        outputs[node] = states[0]
        return states

    visit(root_of(children))
    return ops.concatenate([outputs[node] for node in range(len(children))], 0)


def batch_outputs(cell, rows, batch):
    trees = ops.split(rows, np.cumsum([*map(len, batch.children)])[:-1].tolist())
    return ops.concatenate(
        [node_outputs(cell, *pair) for pair in zip(trees, batch.children, strict=True)], 0
    )
