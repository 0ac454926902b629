"""Models on the other back ends and on several devices, each in a process of its own."""

import json
import re
from importlib.util import find_spec

import numpy as np
import pytest

from tests.helpers import BACKEND, ROOT, assert_close, long_unless, run_module, run_python

pytestmark = pytest.mark.slow
BACKENDS = ("tensorflow", "jax", "torch")


def run(*arguments, **environment):
    printed = run_module("tests.backends.programs", *arguments, **environment)
    return json.loads(printed.splitlines()[-1])


def assert_same(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name, (said, numbers) in ours.items():
        if isinstance(next(iter(said), ""), str):
            assert said == theirs[name][0], name
        else:
            assert_close(np.array(said), np.array(theirs[name][0]), 2e-4)
        assert_close(np.array(numbers), np.array(theirs[name][1]), 1e-4)


@pytest.mark.skipif(not all(map(find_spec, BACKENDS)), reason="needs all three back ends")
@pytest.mark.parametrize("saver", long_unless(["torch"], BACKENDS))
def test_a_model_saved_on_any_back_end_answers_and_trains_alike_on_the_others(saver, tmp_path):
    run("save", tmp_path, KERAS_BACKEND=saver)
    first, *others = (run("load", tmp_path, KERAS_BACKEND=name) for name in BACKENDS)
    assert len(first) == 5
    for other in others:
        assert_same(other, first)


@pytest.mark.skipif(BACKEND != "jax", reason="is about JAX")
@pytest.mark.long
def test_two_devices_end_with_the_weights_of_one():
    assert_same(*(run("on_devices", n, JAX_NUM_CPU_DEVICES=str(n)) for n in (2, 1)))


@pytest.mark.skipif(BACKEND == "tensorflow", reason="the packaging tests run it there")
@pytest.mark.long
def test_the_listops_example_reaches_95_percent(tmp_path):
    last_line = run_python(ROOT / "examples" / "listops.py", cwd=tmp_path).splitlines()[-1]
    assert float(re.fullmatch(r"test accuracy: (.+)%", last_line)[1]) >= 95


@pytest.mark.skipif(BACKEND == "tensorflow", reason="the examples' own tests run them there")
@pytest.mark.parametrize("name", long_unless(["translate"], ["classify", "generate", "translate"]))
def test_the_text_examples_run(name, tmp_path):
    run_python(ROOT / "examples" / f"{name}.py", "--minutes", 0.1, cwd=tmp_path)
    assert list(tmp_path.glob("runs/*/model.keras"))
