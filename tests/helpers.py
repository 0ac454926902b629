"""What tests of many parts share."""

import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[1]
BACKEND = keras.config.backend()
#: The widest type that `keras.ops` keeps on this back end, and the rounding error to allow in it.
WIDE, ROUNDING = ("float64", 1e-12) if BACKEND == "tensorflow" else ("float32", 2e-5)

if BACKEND == "tensorflow":
    import tensorflow as tf

    #: What a check of a batch's contents raises.
    Refused = tf.errors.InvalidArgumentError
else:
    Refused = ValueError


def long_unless(usual, cases):
    """Parameters for `cases`, of which all but the `usual` ones need `--long`."""
    return [case if case in usual else pytest.param(case, marks=pytest.mark.long) for case in cases]


def as_numpy(value):
    return np.asarray(keras.ops.convert_to_numpy(value), dtype="float64")


def assert_close(actual, expected, tolerance=1e-5):
    actual, expected = keras.tree.flatten(actual), keras.tree.flatten(expected)
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected, strict=True):
        ours, theirs = as_numpy(ours), as_numpy(theirs)
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, atol=tolerance, rtol=tolerance, equal_nan=False)


def randomize(layer, seed=0, scale=0.4):
    """Gives every weight random values, so that none can be ignored unseen."""
    rng = np.random.default_rng(seed)
    layer.set_weights([rng.normal(0, scale, weight.shape) for weight in layer.weights])
    return layer


def weights_of(cell):
    return {weight.name: as_numpy(weight) for weight in cell.weights}


def run_module(name, *arguments, **environment):
    """For a test's own program, which trains too little to gain from an optimizing compiler."""
    return run_python("-m", name, *arguments, XLA_FLAGS=os.environ["XLA_FLAGS"], **environment)


def run_python(*arguments, cwd=ROOT, **environment):
    """Runs Python in a new process, and returns what it printed."""
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, "XLA_FLAGS": "", **environment},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]
    return result.stdout
