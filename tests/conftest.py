import ctypes
import gc
import os
import platform
import re
import sys
import zlib
from itertools import groupby
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

IS_GLIBC = platform.libc_ver()[0] == "glibc"
# The tests compile hundreds of tiny loops, and run each a few times.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
# The threads of two PyTorch processes would spin against each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# On a GPU, JAX would give the first process all the memory, and round products to ten bits.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("JAX_DEFAULT_MATMUL_PRECISION", "highest")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

THOROUGH = re.compile(
    r"tests/(backends/(?!test_other)|tree_cells/|layers/test_plain_path|models/test_as_keras"
    r"|serving/test_(built_in|export|same|texts))"
)


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="run `long` tests, and all `cases`")


def pytest_itemcollected(item):
    if THOROUGH.match(item.nodeid):
        item.add_marker("thorough")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if config.getoption("long"):
        return
    for _, group in groupby(items, lambda item: (item.path, item.originalname)):
        cases = list(group)
        limit = cases[0].get_closest_marker("cases")
        chosen = varied(cases, *limit.args) if limit else cases
        for item in cases:
            if item not in chosen or item.get_closest_marker("long"):
                item.add_marker(pytest.mark.skip(reason="needs --long"))


def varied(cases, count):
    """Each case brings the most new values. A hash breaks ties, so that tests choose others."""

    def values(item):
        return {(name, id(value)) for name, value in item.callspec.params.items()}

    left, chosen = sorted(cases, key=lambda item: zlib.crc32(item.name.encode())), []
    for _ in range(min(count, len(left))):
        seen = set().union(*map(values, chosen))
        chosen.append(max(left, key=lambda item: len(values(item) - seen)))
        left.remove(chosen[-1])
    return chosen


def pytest_collection_finish():
    """Tracing makes many objects, and each collection would walk all that the imports made."""
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)


@pytest.fixture(autouse=True)
def _return_freed_memory():
    """The compiler leaves much of it behind, in pieces that glibc would otherwise keep."""
    yield
    if IS_GLIBC:
        ctypes.CDLL("libc.so.6").malloc_trim(0)


@pytest.fixture(autouse=True, scope="module")
def _forget_compilations():
    yield
    if "jax" in sys.modules:
        sys.modules["jax"].clear_caches()
    gc.collect()


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real treebanks and corpora, which is not part of the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"needs the real corpora in {folder}")
    return folder
