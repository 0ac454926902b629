"""Models saved by earlier versions load whole, and predict what they did then."""

import json
import zipfile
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


def stored_model(path, **options):
    """Skips the test if this Keras cannot read the initializers of the Keras that wrote `path`."""

    def read_keras_own(entry):
        if entry.get("module") == "keras.initializers":
            try:
                keras.initializers.deserialize(entry)
            except TypeError:
                pytest.skip(f"Keras {keras.__version__} cannot read a newer {entry['class_name']}")
        return entry

    with zipfile.ZipFile(path) as archive:
        json.loads(archive.read("config.json"), object_hook=read_keras_own)
    return keras.saving.load_model(path, **options)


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
    model = stored_model(path.with_suffix(".keras"))
    assert_close(predictions(model), np.array(json.loads(path.read_text())))
    assert as_numpy(model.optimizer.iterations) == 1
