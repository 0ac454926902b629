"""Which words lie under each node of a constituency tree."""

from typing import TYPE_CHECKING

from keras_slstm.trees.structure import has_inner_words, post_order, present

if TYPE_CHECKING:
    from keras_slstm.trees.tree import Tree


def spans_of(tree: Tree) -> set[tuple[int, int]]:
    """The start and the end of each run of two or more words that is all of some node's."""
    if has_inner_words(tree.tokens, tree.children):
        raise ValueError(
            "it has words on inner nodes, as a dependency tree does, and so no brackets"
        )
    starts, spans, end = dict[int, int](), set(), 0
    for node in post_order(tree.children, tree.root):
        below = present(tree.children[node])
        starts[node] = starts[below[0]] if below else end
        end += bool(tree.tokens[node])
        if end - starts[node] > 1:
            spans.add((starts[node], end))
    return spans
