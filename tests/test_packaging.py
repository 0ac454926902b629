"""Importing and installing the package."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import venv

import pytest
from packaging.requirements import Requirement

from tests.helpers import ROOT, long_unless, run_python

OURS = ("PYTHONPATH", "XLA_FLAGS")
IMPORT = """
import contextlib, io, logging, os, random, sys, warnings
import keras, numpy as np, tensorflow as tf

def settings():
    return repr([
        dict(os.environ), warnings.filters, logging.root.level, logging.root.handlers,
        random.getstate(), np.random.get_state(), np.geterr(), sys.getrecursionlimit(),
        keras.config.dtype_policy(), keras.config.floatx(), tf.config.optimizer.get_jit(),
        tf.config.threading.get_intra_op_parallelism_threads(), tf.get_logger().level,
    ])

before, modules, printed = settings(), set(sys.modules), io.StringIO()
with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
    import keras_slstm
assert (settings(), printed.getvalue()) == (before, "")
# This raises if the import has started TensorFlow's runtime, after which users cannot set it up.
tf.config.threading.set_intra_op_parallelism_threads(1)
print(*{name.partition(".")[0] for name in set(sys.modules) - modules} - sys.stdlib_module_names)
"""


def test_importing_prints_nothing_changes_no_setting_and_loads_no_other_library():
    assert run_python("-c", IMPORT).split() == ["keras_slstm"]


def test_the_requirements_admit_no_keras_that_drops_masks():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    allowed = {each.name: each.specifier for each in map(Requirement, listed)}
    assert "3.15.1" in allowed["keras"]
    assert "3.16.0" not in allowed["keras"]


@pytest.mark.slow
@pytest.mark.parametrize("form", long_unless(["wheel"], ["wheel", "git"]))
def test_it_installs_into_an_empty_environment_and_learns_listops(form, tmp_path):
    def run(*command):
        environment = {key: value for key, value in os.environ.items() if key not in OURS}
        options = {"cwd": tmp_path, "env": environment, "text": True}
        return subprocess.check_output(list(map(str, command)), **options)

    source = f"git+{ROOT.as_uri()}"
    if form != "git":
        run("git", "clone", "--quiet", ROOT, "clone")
        # This makes the wheel from the sdist, and so tries both.
        run(sys.executable, "-m", "build", "--outdir", "dist", "clone")
        (source,) = tmp_path.glob("dist/*.whl")
    venv.create(tmp_path / "venv", with_pip=True)
    python = tmp_path / "venv" / "bin" / "python"
    run(python, "-m", "pip", "install", "--quiet", "--no-compile", source)
    assert list(tmp_path.glob("venv/lib/*/site-packages/keras_slstm/py.typed"))
    last_line = run(python, ROOT / "examples" / "listops.py").splitlines()[-1]
    shutil.rmtree(tmp_path / "venv")
    assert float(re.fullmatch(r"test accuracy: (.+)%", last_line)[1]) >= 95
    assert (tmp_path / "listops.keras").exists()
