"""ONNX Runtime and LiteRT answer as Keras does."""

import keras
import numpy as np
import pytest

import keras_slstm as ks
from tests.helpers import assert_close, randomize
from tests.serving.runtimes import exported
from tests.tree_cells.forests import DIM, random_batch
from tests.tree_cells.reference import EQUATIONS

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("format", ["onnx", "litert"])]
pytest.importorskip("onnxruntime")
SEQUENCE_CELLS = [
    kind
    for kind in map(vars(ks).get, ks.__all__)
    if isinstance(kind, type) and issubclass(kind, ks.SequenceCell) and kind is not ks.SequenceCell
]


def inputs_of(batch, extra=1):
    return dict(zip(("features", "children"), batch.padded(extra), strict=True))


@pytest.mark.parametrize("kind", EQUATIONS)
@pytest.mark.cases(2)
def test_every_tree_cell(kind, format, tmp_path):
    features = keras.Input((None, DIM), name="features")
    children = keras.Input((None, None), dtype="int32", name="children")
    is_wide, cell = kind is ks.ChildSumTreeLSTMCell, kind(4)
    layer = ks.TreeRNN(cell, True, direction="both" if kind is ks.RecursiveCell else "up")
    nodes = layer(features, children, edge_features=features if is_wide else None)
    outputs = {"nodes": nodes, "root": ks.TreeRoot()(nodes, children)}
    if is_wide:
        outputs |= {mode: ks.TreePool(mode)(nodes, children) for mode in ("max", "attention")}
    model = randomize(keras.Model({"features": features, "children": children}, outputs))
    x = inputs_of(random_batch(cell.arity))
    model(x)
    run = exported(model, format, tmp_path, x if format == "litert" else None)
    others = [inputs_of(random_batch(cell.arity, sizes, 1)) for sizes in [(40,), (1, 1), (3, 30)]]
    for given in [x, {**x, "children": 0 * x["children"] - 1}, *others * (format == "onnx")]:
        assert_close(run(given), model(given))

    leaf = next(node for node, row in enumerate(x["children"][0]) if row.max() < 0)
    for child in (99, -7, leaf, (leaf + 1) % 7):
        broken = x["children"].copy()
        broken[0, leaf, 0] = child
        assert np.isnan(run({**x, "children": broken})["root"]).all()


def test_streaming_with_every_sequence_cell(format, tmp_path):
    x = keras.Input(batch_shape=(2, 1, DIM), name="x")
    outputs = [ks.FastRNN(kind(3), stateful=True)(x) for kind in SEQUENCE_CELLS]
    model = randomize(keras.Model(x, keras.layers.Concatenate()(outputs)))
    explicit = ks.with_explicit_states(model)
    request = {name: np.zeros((2, *x.shape[1:]), "float32") for name, x in explicit.input.items()}
    run = exported(explicit, format, tmp_path, request if format == "litert" else None)
    for step in np.random.default_rng(0).normal(size=(4, 2, 1, DIM)).astype("float32"):
        request = {k.removeprefix("next_"): x for k, x in run({**request, "x": step}).items()}
        assert_close(request.pop("outputs"), model(step))


def test_stacked_layers_take_any_number_of_rows_and_steps(format, tmp_path):
    x = keras.Input((None, DIM), name="x")
    hidden = ks.FastRNN(ks.FullGRUCell(4), return_sequences=True)(x)
    model = randomize(keras.Model({"x": x}, {"y": ks.FastRNN(ks.BasicLSTMCell(2))(hidden)}))
    model({"x": np.ones((1, 2, DIM), "float32")})
    run = exported(model, format, tmp_path)
    for shape in [(1, 1), (3, 7)]:
        given = {"x": np.random.default_rng(0).normal(size=(*shape, DIM)).astype("float32")}
        assert_close(run(given), model(given))


@pytest.mark.cases(1)
def test_a_tree_classifier_on_ids(format, tmp_path):
    trees = list(map(ks.Tree.from_brackets, ["(0 (0 a) (0 (0 Fine) (0 film)))", "(0 zz)"]))
    vectors = ks.WordVectors(("fine",), np.ones((1, 2), "float32"))
    options = {"vectors": vectors, "subword_buckets": 7, "feature_dim": 2}
    model = randomize(
        ks.TreeClassifier(["a"], 3, ks.SLSTMCell(3, inner_inputs=False), 4, **options)
    )
    features = [np.ones((len(tree), 2)) for tree in trees]
    found = exported(model, format, tmp_path)(model.input_ids(trees, features, max_nodes=6))
    assert_close(keras.ops.softmax(found["root"]), model.probabilities(trees, features=features))


@pytest.mark.parametrize("pooling", ["max", "last"])
def test_a_sequence_classifier_on_ids(pooling, format, tmp_path):
    options = {"num_layers": 1 + (pooling == "max"), "bidirectional": True, "pooling": pooling}
    model = ks.SequenceClassifier(["a", "fine", "!"], 3, ks.BasicLSTMCell(3), 4, **options)
    texts = ["A fine film!", "", "fine"]
    ids = randomize(model).input_ids(texts, max_tokens=6)
    found = exported(model, format, tmp_path, ids if pooling == "last" else None)(ids)
    assert_close(keras.ops.softmax(found["logits"]), model.probabilities(texts))
