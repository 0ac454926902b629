"""Times contestants in turn, each in a process of its own, and checks that they agree."""

import importlib
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import psutil


class Entry(NamedTuple):
    """What a contestant's function returns once it has set itself up."""

    #: Does the first step, and returns numbers that every contestant must agree on.
    first: Callable[[], Any]
    #: Does one timed round.
    round: Callable[[], Any]


@dataclass
class Result:
    first_step: float
    first_round: float
    rounds: list[float] = field(default_factory=list)
    peak_bytes: int = 0

    @property
    def median(self) -> float:
        return statistics.median(self.rounds)


def share_the_gpu() -> None:
    """For this process and those that it starts."""
    # Each would take all its memory.
    os.environ |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
    # By default, some contestants would round their products to ten bits, and others not.
    os.environ |= {"NVIDIA_TF32_OVERRIDE": "0", "JAX_DEFAULT_MATMUL_PRECISION": "highest"}


def _timed(function: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    value = function()
    return time.perf_counter() - start, value


def _serve(target: str, job: Any, pipe: Any) -> None:
    target, _, backend = target.partition(":")
    os.environ |= {"KERAS_BACKEND": backend} if backend else {}
    module, name = target.rsplit(".", 1)
    entry = getattr(importlib.import_module(f"benchmarks.{module}"), name)(job)
    seconds, values = _timed(entry.first)
    pipe.send((seconds, np.asarray(values, "float64")))
    while pipe.recv():
        pipe.send(_timed(entry.round)[0])


def peak_bytes(pid: int) -> int:
    # Linux keeps the high-water mark here. `getrusage` would count the parent's memory too.
    if not psutil.LINUX:
        return psutil.Process(pid).memory_info().rss
    with open(f"/proc/{pid}/status") as status:
        return next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))


def race(contestants: dict[str, str], job: Any, rounds: int) -> dict[str, Result]:
    """Runs each `module.function`, or `module.function:backend`, on `job`, one at a time."""
    context = multiprocessing.get_context("spawn")
    workers, results, expected = {}, {}, None
    for name, target in contestants.items():
        pipe, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(target, job, theirs), daemon=True)
        process.start()
        theirs.close()
        first_step, values = pipe.recv()
        expected = values if expected is None else expected
        np.testing.assert_allclose(values, expected, 2e-3, 1e-5, err_msg=f"{name} disagrees")
        pipe.send(True)
        workers[name], results[name] = (process, pipe), Result(first_step, pipe.recv())
    for _ in range(rounds):
        for name, (_, pipe) in workers.items():
            time.sleep(0.2)  # Lets the last contestant's threads stop spinning.
            pipe.send(True)
            results[name].rounds.append(pipe.recv())
    for name, (process, pipe) in workers.items():
        results[name].peak_bytes = peak_bytes(process.pid)
        pipe.send(False)
        process.join()
    return results
