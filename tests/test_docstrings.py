"""Every public class and function says what it takes, and has an example that runs."""

import doctest
import json
from importlib.util import find_spec
from pathlib import Path

import keras
import numpy as np
import pytest

import keras_slstm as ks

#: What a cell is handed. Nobody makes one.
PROTOCOLS = {"Children", "Linear"}
NAMES = [name for name in ks.__all__ if callable(getattr(ks, name)) and name not in PROTOCOLS]
HUB = [pytest.mark.hub, pytest.mark.skipif(not find_spec("keras_hub"), reason="needs KerasHub")]
MARKS = {"PretrainedEncoder": HUB, "RobertaVectors": HUB}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=MARKS.get(name, pytest.mark.slow)) for name in NAMES]
)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keras.utils.set_random_seed(0)
    text = getattr(ks, name).__doc__
    names = {"ks": ks, "keras": keras, "np": np, "json": json, "Path": Path, "__name__": "example"}
    failed, tried = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    )
    assert "Args:" in text
    assert tried
    assert not failed
