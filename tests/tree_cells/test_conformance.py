"""Every tree cell, against its equations and under each option that applies to trees."""

from contextlib import nullcontext

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import ops

import keras_slstm as ks
from keras_slstm.cells.base import make_linear
from keras_slstm.tree_cells.children import SlottedChildren
from tests.cells import reference as chain
from tests.cells.autodiff import finite_differences, results_and_gradients, score
from tests.helpers import (
    BACKEND,
    ROUNDING,
    WIDE,
    as_numpy,
    assert_close,
    randomize,
    weights_of,
)
from tests.tree_cells import plain
from tests.tree_cells.forests import DIM, Batch, built, on_rows, random_batch
from tests.tree_cells.reference import EQUATIONS, node_states, root_of

every_cell = pytest.mark.parametrize("cell_class", EQUATIONS)
FORMS = [
    *[(cell, {"inner_inputs": inner}) for cell in EQUATIONS for inner in (True, False)],
    *[(cell, {"arity": 3}) for cell in EQUATIONS if cell is not ks.ChildSumTreeLSTMCell],
    (ks.SLSTMCell, {"arity": 1}),
    (ks.SLSTMCell, {"peephole": None}),
    (ks.SLSTMCell, {"peephole": "diagonal"}),
    (ks.SLSTMCell, {"peephole": "diagonal", "arity": 3, "inner_inputs": False}),
]


def expected_outputs(cell, batch, w=None):
    return np.concatenate([node_states(cell, *tree, w)[:, 0] for tree in zip(*batch, strict=True)])


def model_of(layer):
    features = keras.Input((None, DIM), ragged=BACKEND == "tensorflow")
    children = keras.Input((None, None), dtype="int32", ragged=BACKEND == "tensorflow")
    hidden = ks.NodeWise(keras.layers.Dense(DIM))(features)
    return randomize(keras.Model([features, children], layer(hidden, children)))


def test_every_exported_cell_is_covered():
    exported = [getattr(ks, name) for name in ks.__all__]
    cells = {c for c in exported if isinstance(c, type) and issubclass(c, ks.TreeCell)}
    assert cells - {ks.TreeCell} == set(EQUATIONS)


@pytest.mark.parametrize(
    ("cell_class", "options"), FORMS, ids=lambda x: getattr(x, "__name__", str(x))
)
@pytest.mark.cases(7)
def test_outputs_and_gradients_at_the_widest_precision(cell_class, options):
    cell = cell_class(2, dtype=WIDE, **options)
    layer, batch = built(ks.TreeRNN(cell, return_nodes=True)), random_batch(cell.arity, (6, 1, 4))
    call, rows = on_rows(layer, batch)
    outputs, gradients = results_and_gradients(layer, call, rows)
    assert_close(outputs, expected_outputs(cell, batch), ROUNDING)

    _, by_autodiff = results_and_gradients(
        layer, lambda x: plain.batch_outputs(cell, x, batch), rows, traced=False
    )
    assert_close(gradients, by_autodiff, ROUNDING)
    w, x = weights_of(cell), as_numpy(rows)
    views = Batch(np.split(x, [6, 7]), batch.children)
    by_differences = finite_differences(
        lambda: score(expected_outputs(cell, views, w)), [x, *w.values()]
    )
    assert_close(gradients, by_differences, max(1e-6, ROUNDING))
    assert all(as_numpy(gradient).any() for gradient in gradients), "a weight is unused"


@pytest.mark.parametrize("cell_class", [ks.NaryTreeLSTMCell, ks.ChildSumTreeLSTMCell])
@pytest.mark.parametrize("sizes", [(1, 1), (1, 5, 1, 2)], ids=str)
@pytest.mark.cases(1)
def test_gradients_from_the_roots_when_some_are_leaves(cell_class, sizes):
    layer = built(ks.TreeRNN(cell_class(2, dtype=WIDE)))
    batch = random_batch(layer.cell.arity, sizes)
    roots = np.cumsum([0, *sizes[:-1]]) + [root_of(tree) for tree in batch.children]
    rows = on_rows(layer, batch)[1]

    def one_at_a_time(rows):
        return ops.take(plain.batch_outputs(layer.cell, rows, batch), roots, axis=0)

    assert_close(
        results_and_gradients(layer, lambda rows: layer(*batch.from_rows(rows)), rows),
        results_and_gradients(layer, one_at_a_time, rows, traced=False),
        ROUNDING,
    )


def test_the_papers_cell_has_17_matrices_and_5_biases():
    cell = built(ks.TreeLSTM(7, inner_inputs=False)).cell
    inner = [weight for weight in cell.weights if not weight.name.startswith("leaf")]
    assert sum(np.prod(weight.shape) for weight in inner) == 17 * 7 * 7 + 5 * 7


@every_cell
@pytest.mark.cases(1)
def test_batch_mates_numbering_and_padding_change_nothing(cell_class):
    layer = built(ks.TreeRNN(cell_class(4), return_nodes=True, return_state=True))
    inputs = [keras.Input((None, DIM)), keras.Input((None, None), dtype="int32")]
    inputs.append(keras.Input((), dtype="int32"))
    compiled = keras.Model(inputs, layer(*inputs))

    @settings(max_examples=25)
    @given(st.lists(st.integers(1, 20), min_size=4, max_size=4), st.integers(0, 999))
    def check(sizes, seed):
        batch = random_batch(layer.cell.arity, sizes, seed)
        order = np.random.default_rng(seed).permutation(sizes[0])
        name = {**{old: new for new, old in enumerate(order)}, -1: -1}
        batch.features.append(batch.features[0][order])
        batch.children.append([[name[child] for child in batch.children[0][old]] for old in order])
        sizes = np.array([*sizes, sizes[0]], "int32")

        # Padded to one shape, which is compiled once.
        features, children = (values[:, :22] for values in batch.padded(22))
        children = children[:, :, :5]
        padding = np.arange(22) >= sizes[:, None]
        features[padding], children[padding] = np.nan, 12345
        nodes, *states = compiled.predict_on_batch([features, children, sizes])
        # The reference sees one tree at a time.
        for tree, (values, lists) in enumerate(zip(*batch, strict=True)):
            alone = node_states(layer.cell, values, lists)
            assert_close(nodes[tree, : sizes[tree]], alone[:, 0])
            assert_close([state[tree] for state in states], list(alone[root_of(lists)]))
        assert_close(nodes[-1, : sizes[0]], nodes[0, order])
        assert not nodes[padding].any()
        if BACKEND != "jax":  # There an eager call is compiled too, each time.
            assert_close(layer(features, children, sizes), [nodes, *states])
            for inputs in (batch.native(), batch.padded(seed % 3)):
                first, *rest = layer(*inputs)
                assert_close([batch.rows_of(first), *rest], [nodes[~padding], *states])

    check()


@pytest.mark.parametrize("cell_class", [ks.SLSTMCell, ks.ChildSumTreeLSTMCell])
@pytest.mark.cases(1)
def test_batches_that_need_every_shape_of_window(cell_class):
    layer = built(ks.TreeRNN(cell_class(2, dtype=WIDE), return_nodes=True))
    batch = random_batch(layer.cell.arity, [20] * 12)
    wide = 2 if layer.cell.arity else 150
    batch.children.append(
        [[node + 1] for node in range(9)] + [[*range(10, 10 + wide)], *[[]] * wide]
    )
    batch.features.append(np.cos(np.arange((10 + wide) * DIM, dtype="float32")).reshape(-1, DIM))
    call, rows = on_rows(layer, batch)
    outputs, gradients = results_and_gradients(layer, call, rows)
    assert_close(outputs, expected_outputs(layer.cell, batch), ROUNDING)
    _, expected = results_and_gradients(
        layer, lambda x: plain.batch_outputs(layer.cell, x, batch), rows, traced=False
    )
    assert_close(gradients, expected, 20 * ROUNDING)


@every_cell
@pytest.mark.cases(1)
def test_the_downward_pass_is_an_lstm_along_each_path(cell_class):
    layer = built(ks.TreeRNN(cell_class(2, dtype=WIDE), return_nodes=True, direction="both"))
    batch = random_batch(layer.cell.arity, (6, 1, 4))
    call, rows = on_rows(layer, batch)
    outputs, gradients = results_and_gradients(layer, call, rows)
    x, w_up, w_down = as_numpy(rows), weights_of(layer.cell), weights_of(layer.down_cell)

    def expected():
        result = []
        for features, children in zip(np.split(x, [6, 7]), batch.children, strict=True):
            up = node_states(layer.cell, features, children, w_up)[:, 0]
            parent = {child: node for node, row in enumerate(children) for child in row}
            for node in range(len(children)):
                path = [node]
                while path[0] in parent:
                    path.insert(0, parent[path[0]])
                down = chain.run(layer.down_cell, w_down, up[path][None])[0][0, -1]
                result.append(np.concatenate([up[node], down]))
        return np.array(result)

    assert_close(outputs, expected(), ROUNDING)
    arrays = [x, *w_up.values(), *w_down.values()]
    assert_close(
        gradients, finite_differences(lambda: score(expected()), arrays), max(1e-6, ROUNDING)
    )


@every_cell
@pytest.mark.parametrize(
    ("policy", "tolerance"), [("mixed_bfloat16", 0.1), ("mixed_float16", 0.01)]
)
@pytest.mark.cases(2)
def test_half_precisions(cell_class, policy, tolerance):
    # The other back ends round after more of their operations.
    tolerance *= 1 if BACKEND == "tensorflow" else 2
    layer = built(ks.TreeRNN(cell_class(4, dtype=policy), return_nodes=True))
    batch, wide = random_batch(layer.cell.arity), built(ks.TreeRNN(cell_class(4))).cell
    call, rows = on_rows(layer, batch)
    outputs, gradients = results_and_gradients(layer, call, rows)
    assert keras.backend.standardize_dtype(outputs.dtype) == layer.cell.compute_dtype
    expected = results_and_gradients(
        wide, lambda x: plain.batch_outputs(wide, x, batch), rows, traced=False
    )
    for ours, theirs in zip([outputs, *gradients], keras.tree.flatten(expected), strict=True):
        assert (
            np.abs(as_numpy(ours) - as_numpy(theirs)).max()
            < tolerance * np.abs(as_numpy(theirs)).max()
        )


@every_cell
@pytest.mark.cases(1)
def test_regularizers_constraints_and_jit_compile_under_fit(cell_class):
    kinds = ("kernel", "recurrent", "bias")
    options = {f"{kind}_regularizer": keras.regularizers.L1(0.5) for kind in kinds}
    options |= {f"{kind}_constraint": "non_neg" for kind in kinds}
    layer = ks.TreeRNN(cell_class(4, **options))
    model = model_of(layer)
    assert_close(sum(model.losses), sum(np.abs(w).sum() for w in layer.get_weights()) / 2)
    refused = pytest.warns(UserWarning, match="Model doesn't support `jit_compile=True`")
    with nullcontext() if BACKEND == "jax" else refused:
        model.compile("sgd", "mse", jit_compile=True)
    model.train_on_batch(random_batch(layer.cell.arity).native(), np.ones((5, 4), "float32"))
    assert all(weight.min() >= 0 for weight in layer.get_weights())


@every_cell
@pytest.mark.cases(1)
def test_a_frozen_layer_stays_put_and_passes_gradients_on(cell_class):
    layer = ks.TreeRNN(cell_class(4), trainable=False)
    model = model_of(layer)
    before = model.get_weights()
    model.compile("sgd", "mse")
    model.train_on_batch(random_batch(layer.cell.arity).native(), np.ones((5, 4), "float32"))
    moved = [not np.array_equal(*pair) for pair in zip(before, model.get_weights(), strict=True)]
    assert moved == [True, True] + [False] * (len(moved) - 2)


@every_cell
@pytest.mark.cases(1)
def test_config_model_and_weights_reload(cell_class, tmp_path):
    def make():
        cell = cell_class(4, inner_inputs=False, use_bias=False, activation="softsign", dropout=0.1)
        return model_of(ks.TreeRNN(cell, return_nodes=True, direction="down", name="tree"))

    model, fresh = make(), randomize(make(), seed=1)
    model.save(tmp_path / "model.keras")
    model.save_weights(tmp_path / "model.weights.h5")
    fresh.load_weights(tmp_path / "model.weights.h5")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.get_layer("tree").cell.get_config() == model.get_layer("tree").cell.get_config()
    batch = random_batch(model.get_layer("tree").cell.arity)
    expected, *found = (batch.rows_of(each(batch.native())) for each in (model, loaded, fresh))
    assert_close(found, [expected] * 2, 0)


@every_cell
@pytest.mark.cases(1)
def test_dropout_keeps_one_seeded_mask_for_each_tree(cell_class):
    def make(seed):
        cell = cell_class(6, dropout=0.5, recurrent_dropout=0.5, seed=seed)
        return built(ks.TreeRNN(cell, return_nodes=True))

    layer = make(seed=4)
    cell, batch = layer.cell, random_batch(layer.cell.arity, (9, 12, 7))
    call, rows = on_rows(layer, batch, training=True)
    drawn = []
    for tree in (slice(0, 9), slice(9, 21)):
        outputs, gradients = results_and_gradients(layer, lambda x: call(x)[tree], rows)  # noqa: B023
        # What was dropped gets no gradient, and scaling those weights' rows must do the same.
        w, index = weights_of(cell), int(tree.start > 0)
        recurrent = [name for name in w if "recurrent" in name or name == "tensor_kernel"]
        kept_units = as_numpy(gradients[1 + list(w).index(recurrent[0])]).any(axis=1)
        kept_units = kept_units.reshape(-1, 6).any(axis=0)
        kept_inputs = as_numpy(gradients[0])[tree].any(axis=0)
        for name in recurrent:
            w[name] *= 2 * np.resize(kept_units, len(w[name]))[:, None]
        features = 2 * kept_inputs * batch.features[index]
        assert_close(outputs, node_states(cell, features, batch.children[index], w)[:, 0])
        drawn.append([*kept_inputs, *kept_units])
    assert 0.2 < np.mean(drawn) < 0.8

    layer, twin, other = (on_rows(make(seed), batch, training=True)[0] for seed in (4, 4, 5))
    first = as_numpy(layer(rows))
    assert_close(twin(rows), first)
    assert not np.allclose(as_numpy(other(rows)), first)
    assert not np.allclose(as_numpy(layer(rows)), first)
    assert_close(on_rows(make(4), batch)[0](rows), expected_outputs(cell, batch))


@pytest.mark.peer
def test_child_sum_agrees_with_pytorch_tree_lstm():
    torch = pytest.importorskip("torch", reason="needs the `peers` extra")
    treelstm = pytest.importorskip("treelstm", reason="needs the `peers` extra")
    layer, batch = built(ks.TreeRNN(ks.ChildSumTreeLSTMCell(4), True)), random_batch(None, [25])
    w, peer = weights_of(layer.cell), treelstm.TreeLSTM(DIM, 4)
    values = {
        "W_iou.weight": w["kernel"],
        "W_iou.bias": w["bias"],
        "U_iou.weight": w["recurrent_kernel"],
        "W_f.weight": w["forget_kernel"],
        "W_f.bias": w["forget_bias"],
        "U_f.weight": w["forget_recurrent"],
    }
    peer.load_state_dict({name: torch.tensor(value.T) for name, value in values.items()})
    edges = [(n, child) for n, row in enumerate(batch.children[0]) for child in row if child >= 0]
    node_order, edge_order = treelstm.calculate_evaluation_orders(edges, 25)
    h, _ = peer(*map(torch.tensor, (batch.features[0], node_order, edges, edge_order)))
    assert_close(batch.rows_of(layer(*batch.native())), h.detach().numpy())


def test_chainer_cell_gives_what_chainer_7_8_1_gave():
    # Chainer needs NumPy 1, so this is a record of `chainer.functions.slstm(c1, c2, x1, x2)`.
    memories = np.array([[0.13, -0.13, 0.64, 0.1]], "float32")
    x1 = [-0.54, 0.36, 1.3, 0.95, -0.7, -1.27, -0.62, 0.04]
    x2 = [-2.33, -0.22, -1.25, -0.73, -0.54, -0.32, 0.41, 1.04]
    c, h = [[-0.48257372, -0.32526293]], [[-0.24870889, -0.23459165]]
    # Chainer keeps each unit's four gates together, and this library each gate's units.
    x = np.array([x1, x2], "float32").reshape(2, 2, 4).transpose(0, 2, 1).reshape(1, 16)
    cell = built(ks.TreeRNN(ks.ChainerSLSTMCell(2))).cell
    children = SlottedChildren([ops.array(0 * memories), ops.array(memories)], arity=2)
    assert_close(cell.step(ops.array(x), children, make_linear()), [np.array(h), np.array(c)])
