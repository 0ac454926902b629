"""Each tree cell's equations in NumPy, for one node, with a matrix for every term."""

import numpy as np

import keras_slstm as ks
from tests.helpers import weights_of


def sigma(x):
    return 1 / (1 + np.exp(-x))


def block(matrix, row, column, d):
    return matrix[row * d : (row + 1) * d, column * d : (column + 1) * d]


def own_term(cell, w, x, gate):
    """`W x + b` of one gate of an inner node."""
    columns = slice(gate * cell.units, (gate + 1) * cell.units)
    return w["bias"][columns] + (x @ w["kernel"][:, columns] if cell.inner_inputs else 0)


def slstm_leaf(cell, w, x):
    c, o = np.split(x @ w["leaf_kernel"] + w["leaf_bias"], 2)
    return sigma(o) * np.tanh(c), c


def slstm(cell, w, x, children):
    if not children:
        return slstm_leaf(cell, w, x)
    d, n = cell.units, cell.arity

    def peep(name, c, k, gate):
        if cell.peephole == "full":
            return c @ block(w[name], k, gate, d)
        return c * w[name][k, gate * d : (gate + 1) * d] if cell.peephole else 0

    def from_outputs(gate):
        terms = [h @ block(w["recurrent_kernel"], k, gate, d) for k, (h, _) in children.items()]
        return own_term(cell, w, x, gate) + sum(terms)

    def from_memories(gate):
        return sum(peep("child_peephole", c, k, gate) for k, (_, c) in children.items())

    i = sigma(from_outputs(0) + from_memories(0))
    f = [sigma(from_outputs(1 + j) + from_memories(1 + j)) for j in range(n)]
    c = sum(f[j] * c_j for j, (_, c_j) in children.items()) + i * np.tanh(from_outputs(n + 1))
    o = sigma(from_outputs(n + 2) + peep("output_peephole", c, 0, 0))
    return o * np.tanh(c), c


def chainer_slstm(cell, w, x, children):
    if not children:
        return slstm_leaf(cell, w, x)
    c = o = 0
    for k in range(cell.arity):
        h_k, c_k = children.get(k, np.zeros((2, cell.units)))
        recurrent = np.split(h_k @ w[f"recurrent_kernel_{k}"], 4)
        a, i, f, o_k = (recurrent[g] + own_term(cell, w, x, 4 * k + g) for g in range(4))
        c, o = c + np.tanh(a) * sigma(i) + sigma(f) * c_k, o + o_k
    return sigma(o) * np.tanh(c), c


def tree_lstm(cell, w, x, children):
    d, reads = cell.units, cell.inner_inputs or not children
    x = x if reads else np.zeros_like(x)

    def from_children(gate):
        return sum(
            h @ block(w["recurrent_kernel"], k if cell.arity else 0, gate, d)
            for k, (h, _) in children.items()
        )

    own = np.split(x @ w["kernel"] + w["bias"], 3)
    i, o, u = (own[gate] + from_children(gate) for gate in range(3))
    c = sigma(i) * np.tanh(u)
    for k, (h_k, c_k) in children.items():
        f = w["forget_bias"] + (x @ w["forget_kernel"] if reads else 0)
        f = f + (from_children(3 + k) if cell.arity else h_k @ w["forget_recurrent"])
        c = c + sigma(f) * c_k
    return sigma(o) * np.tanh(c), c


def recursive(cell, w, x, children):
    if not children:
        return (np.tanh(x @ w["leaf_kernel"] + w["leaf_bias"]),)
    z = np.concatenate([children.get(k, [np.zeros(cell.units)])[0] for k in range(cell.arity)])
    total = z @ w["recurrent_kernel"] + own_term(cell, w, x, 0)
    if "tensor_kernel" in w:
        total += [z @ v @ z / len(z) for v in np.split(w["tensor_kernel"], cell.units, axis=1)]
    return (np.tanh(total),)


EQUATIONS = {
    ks.SLSTMCell: slstm,
    ks.ChainerSLSTMCell: chainer_slstm,
    ks.NaryTreeLSTMCell: tree_lstm,
    ks.ChildSumTreeLSTMCell: tree_lstm,
    ks.RecursiveCell: recursive,
    ks.RNTNCell: recursive,
}


def root_of(children):
    (root,) = set(range(len(children))) - {child for row in children for child in row}
    return root


def node_states(cell, features, children, w=None):
    """`[nodes, states, units]` for one tree, by recursion."""
    w, states = w or weights_of(cell), {}

    def visit(node):
        below = {k: visit(child) for k, child in enumerate(children[node]) if child >= 0}
        states[node] = EQUATIONS[type(cell)](cell, w, features[node], below)
        return states[node]

    visit(root_of(children))
    return np.array([states[node] for node in range(len(children))])
