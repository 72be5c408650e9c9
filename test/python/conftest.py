"""Options, markers and fixtures. The suite runs on the device that AFC_DEVICE names."""

import os
import tempfile

# With a worker for each core, the spinning threads of NumPy's BLAS would starve each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np  # noqa: E402
import pytest  # noqa: E402

import binding  # noqa: E402
import effort  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--library", default="build/libafc.so", help="the shared library to test")
    parser.addoption("--seed", type=int, default=0, help="chooses the random examples")
    parser.addoption("--scale", type=float, default=1, help="multiplies their number")


def pytest_configure(config):
    config.addinivalue_line("markers", "standin: small enough for the host stand-in for CUDA")
    effort.seed, effort.scale = config.getoption("seed"), config.getoption("scale")
    np.seterr(all="ignore")
    if not os.environ.get("AFC_CACHE_DIR"):  # xdist's workers inherit it, and so share kernels
        cache = tempfile.TemporaryDirectory(prefix="afc-tests-")
        config.add_cleanup(cache.cleanup)
        os.environ["AFC_CACHE_DIR"] = cache.name
    try:
        binding.load(config.getoption("library"))
    except OSError as error:
        raise pytest.UsageError(f"{error}; build afc or pass --library=PATH") from error


@pytest.fixture
def xp():
    with binding.Context() as context:
        yield context
