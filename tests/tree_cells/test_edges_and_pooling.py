"""Edge features and pooling, against NumPy."""

import keras
import numpy as np
import pytest
from keras import ops

import keras_slstm as ks
from tests.cells.autodiff import finite_differences, results_and_gradients, score
from tests.helpers import BACKEND, ROUNDING, WIDE, as_numpy, assert_close, randomize, weights_of
from tests.tree_cells.forests import DIM, built, on_rows, random_batch
from tests.tree_cells.reference import EQUATIONS, root_of, sigma

EDGE_DIM = 2


class EdgeSumCell(ks.TreeCell):
    """`h = tanh(W x + b + Σ_k (U h_k + V e_k))`, with or without slots."""

    def build(self, input_shape):
        super().build(input_shape)
        self.edge_kernel = self.add_kernel((self.arity or 1) * self.edge_dim, self.units, "edges")

    def step(self, x, children, linear):
        below = linear(children.states[0], self.recurrent_kernel)
        below += linear(children.edge_features, self.edge_kernel, drop=False)
        return [ops.tanh(x + (below if self.arity else children.sum(below)))]


def edge_sum(w, x, below):
    total = x @ w["kernel"] + w["bias"]
    for slot, ((h,), e) in below.items():
        k = slot if len(w["edges"]) > len(e) else 0
        total = total + h @ w["recurrent_kernel"][k * len(h) :][: len(h)]
        total = total + e @ w["edges"][k * len(e) :][: len(e)]
    return (np.tanh(total),)


def child_sum(w, x, below):
    w_g, v_f = np.split(w["edge_kernel"], 2, axis=1)
    s, kept = np.zeros(len(w["edge_bias"])), 0
    for (h, c), e in below.values():
        s = s + sigma(e @ w_g + w["edge_bias"]) * h
        f = x @ w["forget_kernel"] + h @ w["forget_recurrent"] + e @ v_f + w["forget_bias"]
        kept = kept + sigma(f) * c
    i, o, u = np.split(x @ w["kernel"] + s @ w["recurrent_kernel"] + w["bias"], 3)
    c = sigma(i) * np.tanh(u) + kept
    return sigma(o) * np.tanh(c), c


def by_recursion(equations, w, rows, batch):
    outputs = np.zeros((len(rows), 3))

    def visit(children, start, node):
        below = {
            slot: (visit(children, start, child), rows[start + child, DIM:])
            for slot, child in enumerate(children[node])
            if child >= 0
        }
        states = equations(w, rows[start + node, :DIM], below)
        outputs[start + node] = states[0]
        return states

    starts = np.cumsum([0, *map(len, batch.children)])
    for children, start in zip(batch.children, starts, strict=False):
        visit(children, start, root_of(children))
    return outputs


@pytest.mark.parametrize("traced", [True, False])
@pytest.mark.parametrize(
    ("kind", "options", "equations"),
    [
        (ks.ChildSumTreeLSTMCell, {}, child_sum),
        (EdgeSumCell, {}, edge_sum),
        (EdgeSumCell, {"arity": 2}, edge_sum),
    ],
)
@pytest.mark.cases(2)
def test_outputs_and_gradients_with_edge_features(kind, options, equations, traced):
    layer = ks.TreeRNN(kind(3, dtype=WIDE, **options), return_nodes=True)
    layer.build((None, None, DIM), (None, None, EDGE_DIM))
    batch, w = random_batch(layer.cell.arity, (9, 1, 4)), weights_of(randomize(layer).cell)
    x = np.random.default_rng(1).normal(size=(14, DIM + EDGE_DIM))

    def call(rows):
        features, children = batch.from_rows(rows[:, :DIM])
        return batch.rows_of(layer(features, children, batch.from_rows(rows[:, DIM:])[0]))

    rows = ops.convert_to_tensor(x.astype(WIDE))
    outputs, gradients = results_and_gradients(layer, call, rows, traced=traced)
    assert_close(outputs, by_recursion(equations, w, x, batch), ROUNDING)
    expected = finite_differences(
        lambda: score(by_recursion(equations, w, x, batch)), [x, *w.values()]
    )
    assert_close(gradients, expected, max(1e-6, ROUNDING))


@pytest.mark.parametrize("kind", [x for x in EQUATIONS if x is not ks.ChildSumTreeLSTMCell])
def test_a_cell_that_would_ignore_edges_refuses_them(kind):
    features, children = random_batch(2).native()
    with pytest.raises(ValueError, match="would ignore `edge_features`"):
        ks.TreeRNN(kind(2))(features, children, edge_features=features)


def test_a_layer_keeps_to_the_edges_that_it_was_built_for():
    features, children = random_batch(2).native()
    with pytest.raises(ValueError, match="`edge_features` to be None"):
        built(ks.TreeRNN(ks.ChildSumTreeLSTMCell(2)))(features, children, features)
    layer = ks.TreeRNN(ks.ChildSumTreeLSTMCell(2), return_state=True)
    assert len(layer(features, children, features)) == 3
    with pytest.raises(ValueError, match=r"`edge_features` of shape \[batch, nodes, 3\]"):
        layer(features, children)


def pooled(mode, w, rows):
    if mode != "attention":
        return getattr(np, mode)(rows, axis=0)
    shares = np.exp(np.tanh(rows @ w["kernel"] + w["bias"]) @ w["query"])
    return (shares * rows).sum(axis=0) / shares.sum()


@pytest.mark.parametrize("mode", ["mean", "max", "sum", "attention"])
def test_pooling_and_its_gradient(mode):
    layer, batch = built(ks.TreePool(mode, dtype=WIDE)), random_batch(None, (6, 1, 4))
    rows, w = on_rows(layer, batch)[1], weights_of(layer)
    x = as_numpy(rows)

    def expected():
        return np.stack([pooled(mode, w, own) for own in np.split(x, [6, 7])])

    outputs, gradients = results_and_gradients(layer, lambda x: layer(*batch.from_rows(x)), rows)
    assert_close(outputs, expected(), ROUNDING)
    by_differences = finite_differences(lambda: score(expected()), [x, *w.values()])
    assert_close(gradients, by_differences, max(1e-6, ROUNDING))
    values, children = batch.padded(extra=2)
    values[values == 0] = np.nan
    assert_close(layer(values, children), expected())


@pytest.mark.parametrize("ragged", [False, True][: 1 + (BACKEND == "tensorflow")])
@pytest.mark.cases(1)
def test_attention_over_nodes_sees_only_a_trees_own(ragged):
    values = keras.Input((None, DIM), ragged=ragged)
    children = keras.Input((None, None), dtype="int32", ragged=ragged)
    attention, x = keras.layers.MultiHeadAttention(2, 4), ks.PadNodes()(values, children)
    attended = ks.UnpadNodes()(attention(x, x), children)
    joined = ks.NodeWise(keras.layers.Concatenate())([attended, values])
    model, batch = randomize(keras.Model([values, children], joined)), random_batch(None)
    found = batch.rows_of(model(list(batch.ragged() if ragged else batch.padded())))
    alone = [np.hstack([as_numpy(attention(x[None], x[None]))[0], x]) for x in batch.features]
    assert_close(found, np.concatenate(alone))
