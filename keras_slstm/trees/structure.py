"""What makes lists of child indices a tree, and how to walk one without recursion."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

MAX_NODES = 1_000_000
TOO_LARGE = f"the tree has more than {MAX_NODES:,} nodes"
EMPTY_SLOT = -1

Children = Sequence[Sequence[int]]


class Nodes(NamedTuple):
    """The columns of a tree, with one entry a node."""

    tokens: Sequence[str]
    children: Children
    labels: Sequence[Hashable]
    relations: Sequence[str | None] | None = None


class StructureError(ValueError):
    """Nodes that form no tree. Readers turn `node` into a line of their file."""

    def __init__(self, message: str, node: int = 0) -> None:
        super().__init__(message)
        self.node = node


def check_size(count: int) -> None:
    if count > MAX_NODES:
        raise StructureError(TOO_LARGE)


def present(slots: Sequence[int]) -> Sequence[int]:
    """A node's children without its empty slots."""
    return [child for child in slots if child != EMPTY_SLOT] if EMPTY_SLOT in slots else slots


def post_order(children: Children, root: int) -> list[int]:
    """The nodes under `root`, each after its children, from left to right."""
    order = []
    pending = [root]
    while pending:
        node = pending.pop()
        if node != EMPTY_SLOT:
            order.append(node)
            pending.extend(children[node])
    order.reverse()
    return order


def has_inner_words(tokens: Sequence[str], children: Children) -> bool:
    return any(token and present(slots) for token, slots in zip(tokens, children, strict=True))


def children_from_parents(parents: Sequence[int]) -> list[list[int]]:
    children: list[list[int]] = [[] for _ in parents]
    for node, parent in enumerate(parents):
        if not -1 <= parent < len(parents):
            raise StructureError(
                f"node {node} has parent {parent}, which is out of range: parents count from 0 "
                f"to {len(parents) - 1}, and the root's is -1",
                node,
            )
        if parent != -1:
            children[parent].append(node)
    return children


def find_root(children: Children, noun: str = "node", first: int = 0) -> int:
    """Returns the root, or says why there is no tree, calling node 0 `noun first`."""
    count = len(children)
    if count == 0:
        raise StructureError("the tree is empty: it needs at least one node")
    check_size(count)

    def name(node: int) -> str:
        return f"{noun} {node + first}"

    parents = [-1] * count
    for node, slots in enumerate(children):
        for child in present(slots):
            if not 0 <= child < count:
                raise StructureError(
                    f"{name(node)} has child {child}, which is out of range for {count} nodes", node
                )
            if parents[child] != -1:
                raise StructureError(
                    f"{name(child)} has two parents: {name(parents[child])} and {name(node)}", child
                )
            parents[child] = node

    roots = [node for node, parent in enumerate(parents) if parent == -1]
    if len(roots) > 1:
        raise StructureError(
            f"the tree has several roots: {name(roots[0])} and {name(roots[1])} have no parent",
            roots[1],
        )
    reached = post_order(children, roots[0]) if roots else []
    if len(reached) < count:
        node = min(set(range(count)).difference(reached))
        # An unreached node may only hang below the cycle; enough steps upward end inside it.
        for _ in range(count):
            node = parents[node]
        cause = f"{name(node)} is in a cycle"
        raise StructureError(cause if roots else f"the tree has no root: {cause}", node)
    return roots[0]


def select(nodes: Nodes, order: Sequence[int]) -> Nodes:
    """The nodes in `order`, numbered afresh. Links to any others are removed."""
    number = {old: new for new, old in enumerate(order)} | {EMPTY_SLOT: EMPTY_SLOT}
    return Nodes(
        [nodes.tokens[node] for node in order],
        [tuple(number[c] for c in nodes.children[node] if c in number) for node in order],
        [nodes.labels[node] for node in order],
        nodes.relations and [nodes.relations[node] for node in order],
    )
