"""ListOps (Nangia and Bowman, 2018): nested list operations on digits, as binary trees."""

import random
from collections.abc import Callable, Iterable
from functools import cache
from itertools import cycle, islice

from keras_slstm.trees import Tree
from keras_slstm.trees.tree import trusted_tree


def _median_rounded_down(values: list[int]) -> int:
    values = sorted(values)
    return (values[(len(values) - 1) // 2] + values[len(values) // 2]) // 2


_OPERATORS: tuple[tuple[str, Callable[[list[int]], int]], ...] = (
    ("[MIN", min),
    ("[MAX", max),
    ("[MED", _median_rounded_down),
    ("[SM", lambda values: sum(values) % 10),
)
_DIGITS = tuple("0123456789")
_CLOSE = "]"
_ARGUMENT_COUNTS = (2, 3, 4, 5)
# How often an argument is an expression though the depth does not need it to be.
_NESTING_CHANCE = 0.12
# Size grows much faster than depth.
_MAX_DEPTH = 40
_FLAT_EXPRESSIONS = len(_OPERATORS) * sum(len(_DIGITS) ** count for count in _ARGUMENT_COUNTS)

LISTOPS_VOCABULARY = (*_DIGITS, *(name for name, _ in _OPERATORS), _CLOSE)


def listops_trees(
    count: int,
    depths: Iterable[int] = range(1, 6),
    seed: int | None = None,
    distinct: bool = False,
    exclude: Iterable[Tree] = (),
) -> list[Tree]:
    """Generates expressions such as `[MAX 2 [MIN 4 7 ] 0 ]`.

    The operators are minimum, maximum, median rounded down and sum modulo 10, over 2 to 5
    arguments. Each list is a left-branching binary tree, `((([MIN 4) 7) ])`. Every digit and every
    complete expression is labelled with its value, an `int`, and other nodes with `None`.

    Args:
        count: How many trees to make.
        depths: Exact depths of nesting, where `[MIN 4 7 ]` has depth 1. They are taken in turn,
            so tree `i` has depth `depths[i % len(depths)]`.
        seed: Makes the result repeatable.
        distinct: Whether no expression may come twice. Short expressions are few, so this
            favours longer ones at depth 1.
        exclude: Trees from this function that must not be made, such as a test set.

    Returns:
        A list of trees.

    Examples:
        >>> trees = ks.listops_trees(10, seed=0)
        >>> set(trees[0].words) <= set(ks.LISTOPS_VOCABULARY)
        True
    """
    depths = list(depths)
    if count < 0:
        raise ValueError(f"`count` cannot be negative. Received: {count}")
    if not depths or not all(depth in range(1, _MAX_DEPTH + 1) for depth in depths):
        raise ValueError(
            f"`depths` must be whole numbers from 1 to {_MAX_DEPTH}. Received: {depths}"
        )
    schedule = list(islice(cycle(depths), count))
    taken = {tree.tokens for tree in exclude}
    available = _FLAT_EXPRESSIONS - sum(tokens.count(_CLOSE) == 1 for tokens in taken)
    if (schedule.count(1) if distinct else 1 in schedule) > available:
        raise ValueError(
            f"{schedule.count(1):,} expressions of depth 1 are needed, but only {available:,} "
            "distinct ones exist outside `exclude`"
        )

    generate = _generator(random.Random(seed).random)
    trees = []
    for depth in schedule:
        while (tree := generate(depth)).tokens in taken:
            pass
        if distinct:
            taken.add(tree.tokens)
        trees.append(tree)
    return trees


def _generator(uniform: Callable[[], float]) -> Callable[[int], Tree]:
    """Draws with `int(uniform() * n)`, which is several times faster than `randrange`."""
    tokens: list[str] = []
    children: list[tuple[int, ...]] = []
    labels: list[int | None] = []
    # Trees share their pairs of children, which saves most of their memory.
    pair = cache(lambda left, right: (left, right))

    def append_leaf_and_join(token: str, leaf_label: int | None, label: int | None) -> None:
        leaf = len(tokens)
        tokens.extend((token, ""))
        children.extend(((), pair(leaf - 1, leaf)))
        labels.extend((leaf_label, label))

    def append_expression(depth: int) -> int:
        name, operation = _OPERATORS[int(uniform() * len(_OPERATORS))]
        argument_count = _ARGUMENT_COUNTS[int(uniform() * len(_ARGUMENT_COUNTS))]
        deepest = int(uniform() * argument_count)
        tokens.append(name)
        children.append(())
        labels.append(None)
        values = []
        for position in range(argument_count):
            if depth > 1 and (position == deepest or uniform() < _NESTING_CHANCE):
                left = len(tokens) - 1
                inner = depth - 1 if position == deepest else 1 + int(uniform() * (depth - 1))
                value = append_expression(inner)
                children.append(pair(left, len(tokens) - 1))
                tokens.append("")
                labels.append(None)
            else:
                value = int(uniform() * len(_DIGITS))
                append_leaf_and_join(_DIGITS[value], value, None)
            values.append(value)
        result = operation(values)
        append_leaf_and_join(_CLOSE, None, result)
        return result

    def generate(depth: int) -> Tree:
        del tokens[:], children[:], labels[:]
        append_expression(depth)
        return trusted_tree(tokens, children, labels)

    return generate
