"""Where each node of a tree is drawn."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from keras_slstm.trees.structure import has_inner_words, post_order, present

if TYPE_CHECKING:
    from keras_slstm.trees.tree import Tree


class Layout(NamedTuple):
    """Each node's centre: `x` from 0 to `width`, and `level` from 0 at the bottom."""

    x: list[float]
    level: list[int]
    width: float


def lay_out(tree: Tree, widths: Sequence[float]) -> Layout:
    """Gives each word and leaf a column of its width, and centres other nodes over their own."""
    children = [present(slots) for slots in tree.children]
    upward = post_order(children, tree.root)
    inner_words = has_inner_words(tree.tokens, children)

    widths = list(widths)
    for node in reversed(upward):
        # An only child stands in the same column, which must fit the widest of them.
        if len(children[node]) == 1 and not tree.tokens[node]:
            child = children[node][0]
            widths[child] = max(widths[child], widths[node])

    columns: dict[int, float] = {}
    width = 0.0
    for node in range(len(tree)) if inner_words else upward:
        if tree.tokens[node] or not children[node]:
            columns[node] = width + widths[node] / 2
            width += widths[node]

    x = [0.0] * len(tree)
    level = [0] * len(tree)
    for node in upward:
        below = children[node]
        x[node] = columns[node] if node in columns else (x[below[0]] + x[below[-1]]) / 2
        level[node] = 1 + max((level[child] for child in below), default=-1)
    if inner_words:
        # With dependents just below their head, edges cross no other level.
        for node in reversed(upward):
            for child in children[node]:
                level[child] = level[node] - 1
    return Layout(x, level, width)


def lay_out_nested(tree: Tree, widths: Sequence[float]) -> Layout:
    """Gives each subtree a strip that fits its top and its children's strips."""
    children = [present(slots) for slots in tree.children]
    upward = post_order(children, tree.root)
    strips, below = list(widths), [0.0] * len(tree)
    for node in upward:
        below[node] = sum(strips[child] for child in children[node])
        strips[node] = max(strips[node], below[node])

    lefts, depths = [0.0] * len(tree), [0] * len(tree)
    for node in reversed(upward):
        left = lefts[node] + (strips[node] - below[node]) / 2
        for child in children[node]:
            lefts[child], depths[child] = left, depths[node] + 1
            left += strips[child]

    x = [0.0] * len(tree)
    for node in upward:
        own, half = children[node], widths[node] / 2
        middle = (x[own[0]] + x[own[-1]]) / 2 if own else 0
        x[node] = min(max(middle, lefts[node] + half), lefts[node] + strips[node] - half)
    deepest = max(depths)
    return Layout(x, [deepest - depth for depth in depths], strips[tree.root])


def lanes_of(tree: Tree, layout: Layout) -> list[int]:
    """For each node, a lane for the bar over its children, in which it meets no other bar."""
    reaches = {
        node: [layout.x[end] for end in (node, *present(slots))]
        for node, slots in enumerate(tree.children)
        if present(slots)
    }
    lanes, ends = [0] * len(tree), defaultdict[int, list[float]](list)
    for node in sorted(reaches, key=lambda node: min(reaches[node])):
        taken = ends[layout.level[node]]
        lane = next((i for i, end in enumerate(taken) if end < min(reaches[node])), len(taken))
        taken[lane : lane + 1] = [max(reaches[node])]
        lanes[node] = lane
    return lanes
