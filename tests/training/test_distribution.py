"""Several replicas against one. Each strategy needs processes of its own."""

import json
import pickle
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import keras
import pytest

import keras_slstm as ks
from tests.helpers import ROOT, assert_close, long_unless, run_module, run_python

pytestmark = pytest.mark.slow
FEW = ("own", "generate")


def train(kind, path, models=(), **environment):
    run_module("tests.training.replicas", kind, path, *models, **environment)
    return pickle.loads(path.read_bytes())


@pytest.fixture(scope="module")
def on_one_replica(tmp_path_factory):
    return cache(lambda models: train("one", tmp_path_factory.mktemp("one") / "one", models))


@pytest.mark.parametrize("models", long_unless([FEW], [FEW, ()]), ids=["few", "all"])
def test_two_replicas_end_as_one_does_and_their_models_load_anywhere(
    models, on_one_replica, tmp_path
):
    one_replica = on_one_replica(models)
    assert_close(train("mirrored", tmp_path / "results", models), one_replica)
    loaded = keras.saving.load_model(tmp_path / "results.own.keras")
    assert_close(loaded.get_weights(), one_replica["own"][0])
    assert isinstance(loaded, ks.DistributedModel)
    assert int(loaded.optimizer.iterations) == 6


@pytest.mark.long
def test_two_workers_end_as_one_replica_does(on_one_replica, tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as first,
        socket.create_server(("127.0.0.1", 0)) as second,
    ):
        cluster = {"worker": [f"127.0.0.1:{s.getsockname()[1]}" for s in (first, second)]}

    def work(index):
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        return train("workers", tmp_path / f"results-{index}", TF_CONFIG=config)

    with ThreadPoolExecutor(2) as pool:
        assert_close(list(pool.map(work, range(2))), [on_one_replica(())] * 2)


@pytest.mark.long
def test_a_killed_run_resumes_and_finishes(tmp_path):
    arguments = ["examples/distributed.py", "--epochs=4", "--batches=100", f"--output={tmp_path}"]
    command = [sys.executable, "-u", *arguments]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        assert any("Epoch 3/4" in line for line in process.stdout)
        process.kill()
    assert not (tmp_path / "model.keras").exists()
    printed = run_python(*arguments)
    assert "Epoch 2/4" not in printed
    assert "2 replicas took 400 steps" in printed
    assert (tmp_path / "model.keras").exists()
