"""Each way in which lists of children can fail to be a tree, and what the error says of it."""

GOOD = [[], [], [0, 1]]
FAULTS = {
    "too high": ([[], [], [0, 7]], "In tree 1, node 2 has child 7, which is out of range"),
    "too low": ([[1, -2], []], "In tree 1, node 0 has child -2, which is out of range"),
    "cycle": ([[], [2], [3], [1, 0]], r"In tree 1, node [123] is part of a cycle"),
    "cycle beside a root": ([[1], [], [3], [2]], r"In tree 1, node [23] is part of a cycle"),
    "own child": ([[0]], "In tree 1, node 0 is part of a cycle"),
    "two parents": ([[], [0], [0, 1]], "In tree 1, node 0 has two parents: .* node 1 .* node 2"),
    "same child twice": ([[], [0, 0]], "In tree 1, node 0 has two parents: .* node 1 .* node 1"),
    "several roots": ([[], [], [1]], "In tree 1, node 0 and node 2 both .* several roots"),
    "too many children": (
        [[], [], [], [0, 1, 2]],
        "In tree 1, node 3 has more children .* arity is 2.*ChildSumTreeLSTMCell.*Tree.binarize",
    ),
    "empty": ([], "In tree 1, node 0 is missing: the tree is empty"),
}
