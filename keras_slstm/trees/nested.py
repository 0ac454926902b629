"""Nested objects to flat nodes."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from keras_slstm.trees.structure import EMPTY_SLOT, Nodes, check_size, select

_NO_MORE = object()


def flatten(
    root: Any,
    children: Callable[[Any], Iterable[Any] | None],
    token: Callable[[Any], str | None] | None,
    label: Callable[[Any], Hashable] | None,
    order: Callable[[Any], Any] | None = None,
    relation: Callable[[Any], str | None] | None = None,
) -> tuple[Nodes, list[Any]]:
    """The nodes, and the object of each."""

    def below(item: Any) -> Iterator[Any]:
        found = children(item)
        return iter(() if found is None else found)

    objects: list[Any] = []
    slots: list[list[int]] = []
    path: list[tuple[Any, Any, list[int]]] = [(root, below(root), [])]
    # Only an ancestor makes a cycle: `ast`, for one, shares its leaves between parents.
    ancestors = {id(root)}
    while path:
        check_size(len(objects) + len(path))
        current, remaining, done = path[-1]
        child = next(remaining, _NO_MORE)
        if child is _NO_MORE:
            path.pop()
            ancestors.remove(id(current))
            if path:
                path[-1][2].append(len(objects))
            objects.append(current)
            slots.append(done)
        elif child is None:
            done.append(EMPTY_SLOT)
        elif id(child) in ancestors:
            raise ValueError(f"the objects form a cycle: a {type(child).__name__} is below itself")
        else:
            ancestors.add(id(child))
            path.append((child, below(child), []))

    words = [token(item) if token else None for item in objects]
    nodes = Nodes(
        ["" if word is None else word for word in words],
        slots,
        [label(item) if label else None for item in objects],
        list(map(relation, objects)) if relation else None,
    )
    if order is None:
        return nodes, objects
    numbers = sorted(range(len(objects)), key=lambda node: order(objects[node]))
    return select(nodes, numbers), [objects[node] for node in numbers]


def flatten_nltk(tree: Any) -> Nodes:
    def is_bracket(item: Any) -> bool:
        return isinstance(item, list) and hasattr(item, "label")

    def is_leaf(item: Any) -> bool:
        return not is_bracket(item) or (len(item) == 1 and not is_bracket(item[0]))

    def token(item: Any) -> Any:
        if is_bracket(item):
            return item[0] if is_leaf(item) else ""
        return item

    def label(item: Any) -> Hashable:
        return item.label() if is_bracket(item) and item.label() != "" else None

    if not is_bracket(tree):
        raise ValueError(f"expected an nltk.Tree. Received: {type(tree).__name__}")
    if label(tree) is None and len(tree) == 1:
        tree = tree[0]
    return flatten(tree, lambda item: () if is_leaf(item) else item, token, label)[0]
