"""The `Tree` value."""

# Without this, `inspect.signature` would fail on the names from matplotlib.
from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal

from keras_slstm.trees import bracket_parser, bracket_writer, nested, plotting, syntax, transforms
from keras_slstm.trees.structure import (
    Nodes,
    check_size,
    children_from_parents,
    find_root,
    has_inner_words,
    post_order,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, slots=True, init=False, repr=False)
class Tree:
    """An immutable tree, as flat tuples with one entry a node.

    Args:
        tokens: Each node's word, or `""` where it has none.
        children: Each node's children by index, from left to right. −1 is an empty slot, so
            `[-1, 3]` is a right child alone. Nodes come in any order.
        labels: Each node's label, or `None` where it has none.
        relations: For each node, the name of the edge to its parent, or `None`.

    Raises:
        ValueError: If the nodes do not form exactly one tree.

    Examples:
        >>> tree = ks.Tree(["not", "bad", ""], [[], [], [0, 1]], [2, 1, 3])
        >>> tree.to_brackets()
        '(3 (2 not) (1 bad))'
    """

    tokens: tuple[str, ...]
    children: tuple[tuple[int, ...], ...]
    labels: tuple[Hashable, ...]
    relations: tuple[str | None, ...]
    root: int = field(compare=False)
    #: Whether the tokens are known to be no sentence, which decides where `plot` writes them.
    _is_nested: bool = field(compare=False)

    def __init__(
        self,
        tokens: Iterable[str],
        children: Iterable[Iterable[int]],
        labels: Iterable[Hashable] | None = None,
        relations: Iterable[str | None] | None = None,
    ) -> None:
        words = _column(tokens, "tokens")
        check_size(len(words))
        slots = tuple(
            _indices(row, f"the children of node {node}") for node, row in enumerate(children)
        )
        tags = (None,) * len(words) if labels is None else _column(labels, "labels")
        edges = (None,) * len(words) if relations is None else _column(relations, "relations")
        for name, column in (("tokens", words), ("labels", tags), ("relations", edges)):
            if len(column) != len(slots):
                raise ValueError(
                    f"the tree has {len(slots)} nodes but {len(column)} {name}: "
                    "every node needs one entry"
                )
        for node, (word, tag, edge) in enumerate(zip(words, tags, edges, strict=True)):
            if not isinstance(word, str):
                raise ValueError(
                    f'node {node} has the token {word!r}: a token is a string, "" for no word'
                )
            if not isinstance(tag, Hashable):
                raise ValueError(f"node {node} has the label {tag!r}, which is not hashable")
            if not isinstance(edge, str | None):
                raise ValueError(f"node {node} has the relation {edge!r}: give a string or None")
        _fill(self, words, slots, tags, edges, find_root(slots), False)

    def __repr__(self) -> str:
        names = Nodes._fields if any(self.relations) else Nodes._fields[:-1]
        return f"Tree({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"

    def __len__(self) -> int:
        return len(self.tokens)

    def __str__(self) -> str:
        try:
            return self.to_brackets()
        except ValueError:
            return repr(self)

    @property
    def words(self) -> tuple[str, ...]:
        """The sentence: the leaves from left to right, or node order if inner nodes have words."""
        return tuple(self.tokens[node] for node in self.word_nodes)

    @property
    def word_nodes(self) -> tuple[int, ...]:
        """The node of each of `words`."""
        in_node_order = has_inner_words(self.tokens, self.children)
        order = range(len(self)) if in_node_order else post_order(self.children, self.root)
        return tuple(node for node in order if self.tokens[node])

    @staticmethod
    def from_brackets(text: str, labelled: bool = True) -> Tree:
        """Reads one tree such as `(3 (2 not) (1 bad))`, with its nodes in post-order.

        `(2 not)` is one node. Labels and words stay as written, so labels are strings. An
        unlabelled outer bracket is dropped around one child and kept around several. With
        `labelled=False`, brackets hold words alone, as in `( ( the dog ) barks )`.
        """
        parsed = bracket_parser.parse([text.removeprefix("\ufeff")], "", labelled, one_tree=True)
        found = list(islice(parsed, 2))
        if not found:
            raise ValueError("the text holds no tree")
        if len(found) > 1:
            raise ValueError(
                "the text holds several trees, or an extra ')' ends its tree early; "
                "`read_trees` reads several"
            )
        return trusted_tree(*found[0])

    @staticmethod
    def from_parents(
        parents: Iterable[int],
        tokens: Iterable[str] | None = None,
        labels: Iterable[Hashable] | None = None,
        relations: Iterable[str | None] | None = None,
    ) -> Tree:
        """Builds a tree from each node's 0-based parent, −1 for the root. Keeps the order."""
        indices = _indices(parents, "parents")
        check_size(len(indices))
        words = [""] * len(indices) if tokens is None else tokens
        return Tree(words, children_from_parents(indices), labels, relations)

    @staticmethod
    def from_nltk(tree: Any) -> Tree:
        """Converts an `nltk.Tree` into what `from_brackets` makes of the same brackets."""
        return Tree(*nested.flatten_nltk(tree))

    @staticmethod
    def from_object(
        root: Any,
        children: Callable[[Any], Iterable[Any] | None] = operator.attrgetter("children"),
        token: Callable[[Any], str | None] | None = None,
        label: Callable[[Any], Hashable] | None = None,
        order: Callable[[Any], Any] | None = None,
        relation: Callable[[Any], str | None] | None = None,
        return_nodes: bool = False,
    ) -> Any:
        """Builds a tree from anything nested, such as JSON or a spaCy token.

        Args:
            root: The top object.
            children: Gives an object's children, from left to right, or `None` if it has none.
                `None` among them is an empty slot.
            token: Gives an object's word, or `None` for no word.
            label: Gives an object's label.
            order: Gives the key by which nodes are numbered, such as a word's position in its
                sentence. Without it they are in post-order.
            relation: Gives the name of the edge from an object to its parent.
            return_nodes: Whether to return `(tree, objects)`, with the objects in node order, so
                that features made from them line up.
        """
        nodes, objects = nested.flatten(root, children, token, label, order, relation)
        tree = _marked(Tree(*nodes), order is None and has_inner_words(*nodes[:2]))
        return (tree, objects) if return_nodes else tree

    @staticmethod
    def from_ast(source: Any, return_nodes: bool = False) -> Any:
        """Builds a tree of Python code, with node types as tokens and field names as relations.

        Args:
            source: Code, or a node from Python's `ast`.
            return_nodes: Whether to return `(tree, nodes)`, with the `ast` nodes in node order.
        """
        tree, parts = Tree.from_object(
            syntax.top_part(source),
            syntax.parts_below,
            token=lambda part: type(part.node).__name__,
            relation=operator.attrgetter("field"),
            return_nodes=True,
        )
        return (tree, [part.node for part in parts]) if return_nodes else tree

    def to_brackets(self, missing_label: str | None = None, escape: bool = False) -> str:
        """Writes the tree on one line, or raises `ValueError` if it would read back otherwise.

        Brackets have no place for relations, which are left out.

        Args:
            missing_label: Written for nodes without a label. Some trees need it, because the
                first thing in a bracket is always read as its label.
            escape: Whether to write brackets within words and labels as `-LRB-` and `-RRB-`, and
                white space within words as a no-break space, as SST does.
        """
        return bracket_writer.write(self, missing_label, escape)

    def binarize(self, direction: Literal["left", "right"] = "left") -> Tree:
        """Adds nodes without word or label until no node has more than two children.

        `"left"` groups `a b c` as `(a b) c`, and `"right"` as `a (b c)`. Nodes with one child
        stay. If inner nodes have words, every node keeps its index and the new ones come last;
        otherwise a changed tree is in post-order.
        """
        return _marked(Tree(*transforms.binarize(self, direction)), self._is_nested)

    def left_branching(self) -> Tree:
        """The chain `((a b) c) d` over the words, with the root's and the words' labels."""
        return Tree(*transforms.chain(self, "left"))

    def right_branching(self) -> Tree:
        """The chain `a (b (c d))` over the words, with the root's and the words' labels."""
        return Tree(*transforms.chain(self, "right"))

    def prune(self, labels: Iterable[Hashable] | str | int) -> Tree:
        """Removes every subtree whose top has one of `labels`, and wordless nodes left empty.

        A root without word or label that is left with one child goes too, as when reading.
        """
        nodes, words = transforms.prune(self, labels)
        pruned = Tree(*nodes)
        if pruned.words != words:
            raise ValueError(
                "pruning would reorder the words: it leaves words on leaves only, and the leaves "
                "are not in node order"
            )
        return _marked(pruned, self._is_nested)

    def keep_labels(self, which: Literal["root", "root+leaves"]) -> Tree:
        """The same tree with `None` for every other label."""
        return self.with_labels(transforms.kept_labels(self, which))

    def with_labels(self, labels: Iterable[Hashable]) -> Tree:
        """The same tree with other labels, one for each node."""
        return _marked(Tree(self.tokens, self.children, labels, self.relations), self._is_nested)

    def plot(
        self,
        predictions: Any = None,
        class_names: Sequence[str] | Mapping[Any, str] | None = None,
        ax: Axes | None = None,
        font: str | None = None,
        tokens_on_nodes: bool | None = None,
    ) -> Figure:
        """Draws the tree with matplotlib, coloured by label or by prediction.

        Args:
            predictions: Shown in place of the labels: a class or a float for each node, or a row
                of logits or probabilities, of which the highest is shown with its probability. A
                class that differs from the node's label gets a red frame, and the label below it.
            class_names: What to write for each class id.
            ax: Where to draw. By default, on a new figure that fits the sentence.
            font: A font family, for scripts that matplotlib's own font lacks.
            tokens_on_nodes: Whether tokens stand in their nodes, and not in a sentence below. By
                default they do for `from_ast`, and for `from_object` without an `order`.
        """
        on_nodes = self._is_nested if tokens_on_nodes is None else tokens_on_nodes
        return plotting.plot(self, predictions, class_names, ax, font, on_nodes)

    def _repr_svg_(self) -> str | None:
        return plotting.notebook_svg(self, self._is_nested)


def trusted_tree(
    tokens: Iterable[str],
    children: Iterable[tuple[int, ...]],
    labels: Iterable[Hashable],
    root: int | None = None,
    relations: Iterable[str | None] | None = None,
) -> Tree:
    """Skips the checks, for code that can only make sound trees. The root defaults to last."""
    tree = object.__new__(Tree)
    words = tuple(tokens)
    edges = (None,) * len(words) if relations is None else tuple(relations)
    root = len(words) - 1 if root is None else root
    _fill(tree, words, tuple(children), tuple(labels), edges, root, False)
    return tree


def _marked(tree: Tree, is_nested: bool) -> Tree:
    object.__setattr__(tree, "_is_nested", is_nested)
    return tree


def _fill(tree: Tree, *values: object) -> None:
    for name, value in zip((*Nodes._fields, "root", "_is_nested"), values, strict=True):
        object.__setattr__(tree, name, value)


def _column(values: Any, name: str) -> tuple[Any, ...]:
    if isinstance(values, str):
        raise ValueError(f"`{name}` needs one entry a node, but is the single string {values!r}")
    # `tolist` turns an array's scalars into Python's own.
    return tuple(values.tolist() if hasattr(values, "tolist") else values)


def _indices(values: Iterable[int], name: str) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, values))
    except TypeError as error:
        raise ValueError(f"{name} must be a list of integers: {error}") from None
