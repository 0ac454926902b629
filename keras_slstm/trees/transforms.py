"""The nodes of new trees made from old ones."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING

from keras_slstm.trees.structure import Nodes, has_inner_words, post_order, present, select

if TYPE_CHECKING:
    from keras_slstm.trees.tree import Tree


def _nodes_of(tree: Tree) -> Nodes:
    return Nodes(tree.tokens, tree.children, tree.labels, tree.relations)


def binarize(tree: Tree, direction: str) -> Nodes:
    if direction not in ("left", "right"):
        raise ValueError(f'`direction` must be "left" or "right". Received: {direction!r}')
    return _binarize(_nodes_of(tree), tree.root, direction)


def _binarize(nodes: Nodes, root: int, direction: str) -> Nodes:
    step = 1 if direction == "left" else -1
    children = list(nodes.children)
    for node, slots in enumerate(nodes.children):
        if len(slots) <= 2:
            continue
        row = list(present(slots))[::step]
        if len(row) > 2:
            group = row[0]
            for child in row[1:-1]:
                children.append((group, child)[::step])
                group = len(children) - 1
            children[node] = (group, row[-1])[::step]
        else:
            # Padding after the second slot can go without moving a child to the other side.
            children[node] = row[::step] if present(slots[2:]) else slots[:2]

    added = len(children) - len(nodes.children)
    result = Nodes(
        [*nodes.tokens, *[""] * added],
        children,
        [*nodes.labels, *[None] * added],
        nodes.relations and [*nodes.relations, *[None] * added],
    )
    if not added or has_inner_words(nodes.tokens, nodes.children):
        return result
    return select(result, post_order(children, root))


def chain(tree: Tree, direction: str) -> Nodes:
    words = tree.word_nodes
    if not words:
        raise ValueError("the tree has no words to make a chain of")
    tokens = [tree.tokens[node] for node in words]
    labels = [tree.labels[node] for node in words]
    root_label = tree.labels[tree.root]
    if len(words) == 1:
        return Nodes(tokens, [()], labels if root_label is None else [root_label])
    flat = Nodes([*tokens, ""], [*[()] * len(words), range(len(words))], [*labels, root_label])
    return _binarize(flat, len(words), direction)


def prune(tree: Tree, labels: Iterable[Hashable] | str | int) -> tuple[Nodes, tuple[str, ...]]:
    """The nodes that stay, and their words in the old order."""
    unwanted = set(map(_as_text, [labels] if isinstance(labels, str | int) else labels))
    children = [present(slots) for slots in tree.children]
    gone = set()
    for node in post_order(children, tree.root):
        staying = [child for child in children[node] if child not in gone]
        emptied = children[node] and not staying and not tree.tokens[node]
        if emptied or _as_text(tree.labels[node]) in unwanted:
            gone.add(node)
        children[node] = staying
    if tree.root in gone:
        raise ValueError(f"pruning {sorted(unwanted, key=str)} would remove the whole tree")

    root = tree.root
    is_bare = tree.labels[root] is None and not tree.tokens[root]
    if is_bare and len(children[root]) == 1 < len(present(tree.children[root])):
        root = children[root][0]
    kept = set(post_order(children, root))
    words = tuple(tree.tokens[node] for node in tree.word_nodes if node in kept)
    return select(_nodes_of(tree), sorted(kept)), words


def _as_text(label: Hashable) -> str | None:
    """Lets 2 find the "2" that a file gave."""
    return None if label is None else str(label)


def kept_labels(tree: Tree, which: str) -> list[Hashable]:
    if which not in ("root", "root+leaves"):
        raise ValueError(f'`which` must be "root" or "root+leaves". Received: {which!r}')
    leaves_too = which == "root+leaves"
    return [
        label if node == tree.root or (leaves_too and not present(tree.children[node])) else None
        for node, label in enumerate(tree.labels)
    ]
