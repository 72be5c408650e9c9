"""Each example runs as a user would run it, and its result is compared with NumPy's."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from running import EXAMPLES, run

SIDE, STEPS = 256, 500


@pytest.fixture(scope="module")
def plate():
    squares = (np.arange(SIDE) - SIDE // 2) ** 2
    radius_squared = squares[:, None] + squares
    u = ((radius_squared > 50**2) & (radius_squared < 90**2)).astype(np.float32)
    for _ in range(STEPS):
        u[1:-1, 1:-1] = 0.25 * ((u[:-2, 1:-1] + u[2:, 1:-1]) + (u[1:-1, :-2] + u[1:-1, 2:]))
    return u


def test_heat(plate):
    peak_bytes = int(re.search(r"(\d+) bytes", run("heat"))[1])
    assert peak_bytes <= 2 * plate.nbytes
    np.testing.assert_array_equal(np.load("heat.npy"), plate, strict=True)
    levels = (plate[:, :, None] * 3 - np.arange(3, dtype=np.float32)) * 255
    pixels = levels.clip(0, 255).astype(np.uint8).tobytes()
    assert Path("heat.ppm").read_bytes() == b"P6\n256 256\n255\n" + pixels


def mpirun(ranks):
    if not (shutil.which("mpirun") and (EXAMPLES / "heat_mpi").exists()):
        pytest.skip("MPI is not installed")
    return ["mpirun", "-n", str(ranks)]


def test_heat_over_mpi_equals_one_process(plate):
    assert "3 ranks" in run("heat_mpi", launcher=mpirun(3))
    np.testing.assert_array_equal(np.load("heat_mpi.npy"), plate, strict=True)


def test_fft_over_mpi():
    field = np.random.default_rng(0).normal(size=(9, 7, 12))
    for saved in field, np.asfortranarray(field.astype(">f8")):
        np.save("in at 12:00.npy", saved)
        run("fft_mpi", "in at 12:00.npy", "out.npy", launcher=mpirun(2))
        np.testing.assert_allclose(np.load("out.npy"), np.fft.fftn(field), atol=1e-11)
    assert "missing.npy" in run("fft_mpi", "missing.npy", "out.npy", launcher=mpirun(2), status=1)
    assert "Usage" in run("fft_mpi", launcher=mpirun(1), status=1)


def test_kmeans():
    random = np.random.default_rng(0)
    points = random.normal(size=(3000, 5)) + 3 * random.normal(size=(4, 5)).repeat(750, 0)
    np.save("points.npy", points)
    centres = points[:4]
    for _ in range(300):
        labels = ((points[:, None] - centres) ** 2).sum(2).argmin(1)
        centres = np.stack([points[labels == k].mean(0) for k in range(4)])
    printed = re.sub(r"[][]", " ", run("kmeans", "points.npy", "4", "labels.npy"))
    np.testing.assert_array_equal(np.load("labels.npy"), labels, strict=True)
    np.testing.assert_allclose(np.array(printed.split(), float), centres.ravel(), atol=1e-7)
    assert "at least K rows" in run("kmeans", "points.npy", "3001", "labels.npy", status=1)
    assert "missing.npy" in run("kmeans", "missing.npy", "4", "labels.npy", status=1)


def test_shortest_paths():
    random = np.random.default_rng(0)
    lengths = random.integers(1, 100, (150, 150)).astype(np.float32)
    lengths[random.random(lengths.shape) > 0.02] = np.inf
    np.save("lengths.npy", lengths)
    run("shortest_paths", "lengths.npy", "distances.npy")
    np.fill_diagonal(lengths, 0)
    for via in range(len(lengths)):  # Floyd and Warshall's algorithm
        lengths = np.minimum(lengths, lengths[:, via, None] + lengths[via])
    np.testing.assert_array_equal(np.load("distances.npy"), lengths, strict=True)


def test_cublas_graph():
    if not (EXAMPLES / "cublas_graph").exists():
        pytest.skip("built without cuBLAS")
    assert "3 of 3 replays match" in run("cublas_graph")
