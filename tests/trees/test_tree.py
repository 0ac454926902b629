import ast
import pickle
from types import SimpleNamespace

import nltk
import numpy as np
import pytest

from keras_slstm.trees import Tree
from keras_slstm.trees.structure import MAX_NODES


def test_is_an_immutable_value():
    tree = Tree(np.array(["", "b", "a"]), [np.array([2, 1]), [], []], np.array([3, 1, 2]))
    same = Tree(("", "b", "a"), ((2, 1), (), ()), (3, 1, 2))
    assert (tree.root, len(tree), tree.words, tree.word_nodes) == (0, 3, ("a", "b"), (2, 1))
    assert {tree} == {same}
    assert tree != same.keep_labels("root")
    assert eval(repr(tree)) == tree
    assert str(tree) == "(3 (2 a) (1 b))"
    with pytest.raises(AttributeError):
        tree.root = 1


def test_words_are_in_node_order_where_inner_nodes_have_words():
    tree = Tree.from_parents([1, -1, 1], ["dogs", "chase", "cats"])
    assert (tree.children, tree.root) == (((), (0, 2), ()), 1)
    assert tree.words == ("dogs", "chase", "cats")
    assert str(tree) == repr(tree)


def test_empty_slots_are_kept():
    tree = Tree(["a", ""], [[-1, -1], [-1, 0]])
    assert (tree.children, tree.words) == (((-1, -1), (-1, 0)), ("a",))


@pytest.mark.parametrize(
    ("children", "message"),
    [
        ([], "empty"),
        ([[2], []], "node 0 has child 2, which is out of range"),
        ([[-2], []], "node 0 has child -2, which is out of range"),
        ([[1, 2], [2], []], "node 2 has two parents: node 0 and node 1"),
        ([[], []], "several roots: node 0 and node 1"),
        ([[1], [0]], "no root: node . is in a cycle"),
        ([[], [], [1, 3], [2]], "node [23] is in a cycle"),
        ([[1.0], []], "children of node 0 must be a list of integers"),
    ],
)
def test_bad_structure_is_refused(children, message):
    with pytest.raises(ValueError, match=message):
        Tree([""] * len(children), children)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Tree(["a", "b"], [[]]), "1 nodes but 2 tokens"),
        (lambda: Tree(["a"], [[]], [1, 2]), "1 nodes but 2 labels"),
        (lambda: Tree([7], [[]]), "node 0 has the token 7"),
        (lambda: Tree("ab", [[1], []]), "single string"),
        (lambda: Tree(["a"], [[]], [[1]]), "not hashable"),
        (lambda: Tree.from_parents([2, 0]), "node 0 has parent 2.*root's is -1"),
        (lambda: Tree.from_parents(range(-1, MAX_NODES)), "more than 1,000,000 nodes"),
        (lambda: Tree.from_nltk("(A b)"), "expected an nltk.Tree"),
    ],
)
def test_bad_columns_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize(
    "text", ["(A b)", "( (A b))", "( (A b) (C d))", "(A b c (D e))", "(A (B (C d)) (E))"]
)
def test_from_nltk_matches_from_brackets(text):
    assert Tree.from_nltk(nltk.Tree.fromstring(text)) == Tree.from_brackets(text)


def test_from_object_takes_a_syntax_tree_with_shared_leaves():
    tree = Tree.from_object(
        ast.parse("x + y", mode="eval").body,
        children=ast.iter_child_nodes,
        token=lambda node: getattr(node, "id", None),
        label=lambda node: type(node).__name__,
    )
    assert tree.labels == ("Load", "Name", "Add", "Load", "Name", "BinOp")
    assert tree.words == ("x", "y")


def test_from_object_can_keep_the_order_of_a_sentence():
    dogs = SimpleNamespace(text="dogs", i=0, children=[])
    cats = SimpleNamespace(text="cats", i=2, children=[])
    chase = SimpleNamespace(text="chase", i=1, children=[dogs, cats])
    tree = Tree.from_object(chase, token=lambda word: word.text, order=lambda word: word.i)
    assert tree == Tree.from_parents([1, -1, 1], ["dogs", "chase", "cats"])


def test_from_object_takes_none_for_no_children():
    tree = Tree.from_object({"below": [{}]}, lambda item: item.get("below"))
    assert tree.children == ((), (0,))


def test_from_object_reads_none_as_an_empty_slot_and_refuses_a_cycle():
    top = SimpleNamespace(children=[None, SimpleNamespace(children=[])])
    assert Tree.from_object(top).children == ((), (-1, 0))
    top.children[1].children.append(top)
    with pytest.raises(ValueError, match="cycle"):
        Tree.from_object(top)


def test_nothing_recurses_on_a_tree_100_000_deep():
    depth = 100_000
    text = "(A " * depth + "(B x) (C y) (D z)" + ")" * depth
    tree = Tree.from_brackets(text)
    copy = pickle.loads(pickle.dumps(tree))
    assert (copy, hash(copy), copy.root) == (tree, hash(tree), tree.root)
    assert str(tree) == text
    assert len(repr(tree)) > depth
    assert tree._repr_svg_() is None
    for changed in (tree.binarize(), tree.left_branching(), tree.right_branching()):
        assert changed.words == ("x", "y", "z")
    assert tree.prune("C").words == ("x", "z")
    assert tree.keep_labels("root").labels.count("A") == 1
    assert len(Tree.from_object(depth, children=lambda n: [n - 1] if n else [])) == depth + 1


def test_python_code_with_its_nodes_in_order():
    tree, nodes = Tree.from_ast("    def f():\r\n        return a\r\n", return_nodes=True)
    assert tree.tokens == ("arguments", "Load", "Name", "Return", "FunctionDef", "Module")
    assert tree.relations == ("args", "ctx", "value", "body", "body", None)
    assert (nodes[2].id, nodes[4].name) == ("a", "f")
    assert Tree.from_ast(nodes[3]).relations == ("ctx", "value", None)


def test_relations_follow_their_nodes():
    tree = Tree.from_parents([3, 3, 3, -1], list("abcd"), list("wxyz"), ["A", "B", "C", None])
    assert tree.binarize().relations == ("A", "B", "C", None, None)
    assert tree.prune(["x"]).relations == ("A", "C", None)
    assert tree.keep_labels("root").relations == tree.relations
    assert eval(repr(tree)) == tree != Tree(tree.tokens, tree.children, tree.labels)
    with pytest.raises(ValueError, match="node 0 has the relation 1"):
        Tree(["a"], [[]], relations=[1])
