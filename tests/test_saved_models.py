"""Models saved by earlier versions load whole, and predict what they did then."""

import json
from pathlib import Path

import keras
import numpy as np
import pytest

import keras_slstm as ks
from tests.helpers import as_numpy, assert_close

FOLDER = Path(__file__).with_name("saved_models")
TREES = ["(1 (0 a) (1 (1 fine) (0 film)))", "(0 unknown)"]
TOKENS = [["a", "fine", "film"], ["unknown", "a", ""]]
NUMBERS = np.linspace(-1, 1, 12, dtype="float32").reshape(2, 3, 2)
CHILDREN = np.array([[[-1, -1], [-1, -1], [0, 1]], [[-1, 1], [2, -1], [-1, -1]]])


def predictions(model):
    """A model's outputs on fixed inputs, chosen by the inputs' names."""
    inputs = {
        "numbers": NUMBERS,
        "children": CHILDREN,
        "texts": [" ".join(row) for row in TOKENS],
        **dict.fromkeys(["tokens", "source", "target"], np.array(TOKENS)),
    }
    if isinstance(model, ks.TreeClassifier):
        return model(ks.tree_tensors(map(ks.Tree.from_brackets, TREES)))["root"]
    return model(keras.tree.map_structure(lambda tensor: inputs[tensor.name], model.input))


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/*.json")), ids=lambda path: path.stem)
def test_it_loads_with_its_predictions_and_optimizer(path):
    model = keras.saving.load_model(path.with_suffix(".keras"))
    assert_close(predictions(model), np.array(json.loads(path.read_text())))
    assert as_numpy(model.optimizer.iterations) == 1


@pytest.mark.parametrize("name", ["seq2seq", "stacked_language_model"])
def test_a_new_model_that_normalises_gives_the_answers_of_old_weights(name, tmp_path):
    path = FOLDER / "0.1.0" / f"{name}.keras"
    old = keras.saving.load_model(path, compile=False)
    new, copy = (type(old).from_config(old.get_config()) for _ in range(2))
    new.load_weights(path)
    copy.set_weights([np.zeros(()), *old.get_weights()[1:]])
    new.save(tmp_path / "again.keras")
    for model in (new, copy, keras.saving.load_model(tmp_path / "again.keras")):
        assert_close(predictions(model), predictions(old), 0)


def test_a_stored_classifier_keeps_its_parser():
    folder, texts = FOLDER / "0.2.0", ["A fine film, a film!", "film a fine a film"]
    model = keras.saving.load_model(folder / "tree_classifier_with_parser.keras")
    parser = keras.saving.load_model(folder / "tree_parser.keras")
    assert_close(model.parser.get_weights(), parser.get_weights(), 0)
    assert model.classify_texts(texts).tolist() == model.classify(parser.parse(texts)).tolist()
