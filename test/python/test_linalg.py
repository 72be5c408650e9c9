"""Factorizations by their residuals, and solves against NumPy's."""

import numpy as np
import pytest

from binding import Context, Error, Status
from cases import LAYOUTS
from dtypes import NUMPY, sample

DTYPES = ["f32", "f64", "c64", "c128"]
SQUARE = [(1, 1), (5, 5), (150, 150), (2, 3, 7, 7), (2, 140, 140), (300, 3, 3), (260, 4, 4)]
SQUARE += [(270, 2, 2), (0, 0), (0, 3, 3), (2, 0, 0)]
OBLONG = [(9, 4), (4, 9), (200, 130), (3, 6, 2), (3, 2, 6), (0, 3), (3, 0)]


def each(shapes):
    return lambda test: pytest.mark.parametrize("dtype", DTYPES)(
        pytest.mark.parametrize("shape", shapes, ids=str)(test)
    )


@pytest.fixture(scope="module")
def xp():
    with Context(threads=3) as context:
        yield context


def adjoint(a):
    return a.conj().mT


def regular(dtype, shape, seed=1):
    """Well conditioned, and in need of pivoting."""
    q = np.linalg.qr(sample(dtype, shape, "real", seed)).Q
    return q * np.linspace(1, 2, shape[-1], dtype=q.real.dtype)


def call(xp, name, *arguments):
    """Reads its arrays through some layout, and checks that they stay as they were."""
    hosts = [x for x in arguments if isinstance(x, np.ndarray)]
    arrays = [list(LAYOUTS.values())[x.size % 3](xp, x, x.size) for x in hosts]
    results = xp.call(name, *arrays, *arguments[len(hosts) :])
    for array, host in zip(arrays, hosts, strict=True):
        np.testing.assert_array_equal(array.numpy(), host)
    return [x.numpy() for x in results] if isinstance(results, list) else results.numpy()


def assert_close(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    bound = 40 * np.finfo(want.dtype).eps * np.sqrt(max(want.shape[-2:], default=1) + 4)
    np.testing.assert_allclose(got, want, rtol=0, atol=bound * abs(want).max(initial=1))


def assert_orthonormal(columns):
    gram = adjoint(columns) @ columns
    assert_close(gram, np.broadcast_to(np.eye(gram.shape[-1], dtype=gram.dtype), gram.shape))


def with_junk_above(a):
    return np.where(np.tri(a.shape[-1], dtype=bool), a, np.nan).astype(a.dtype)


@each(SQUARE)
def test_solve_and_inv(xp, dtype, shape):
    a, n = regular(dtype, shape), shape[-1]
    assert_close(call(xp, "inv", a), np.linalg.inv(a))
    for sides in (n,), (*shape[:-1], 2), (2, *[1] * (len(shape) - 2), n, 3), (n, 0):
        b = sample(dtype, sides, "real", 2)
        assert_close(call(xp, "solve", a, b), np.linalg.solve(a, b))


@each(SQUARE)
def test_solve_triangular(xp, dtype, shape):
    n = shape[-1]
    a = np.tril(sample(dtype, shape, "real", 1) / (8 * n + 1)) + 2 * np.eye(n, dtype=NUMPY[dtype])
    b = sample(dtype, (*shape[:-1], 2), "real", 2)
    junk = with_junk_above(a)
    assert_close(call(xp, "solve_triangular", junk, b, True), np.linalg.solve(a, b))
    assert_close(call(xp, "solve_triangular", junk.mT, b, False), np.linalg.solve(a.mT, b))


@each(SQUARE)
def test_cholesky(xp, dtype, shape):
    root = regular(dtype, shape)
    a = root @ adjoint(root)
    assert_close(call(xp, "cholesky", with_junk_above(a)), np.linalg.cholesky(a))


@each(SQUARE)
def test_determinants(xp, dtype, shape):
    a = regular(dtype, shape)
    rtol = 1000 * np.finfo(a.dtype).eps
    got = [call(xp, "det", a), *call(xp, "slogdet", a)]
    for found, want in zip(got, [np.linalg.det(a), *np.linalg.slogdet(a)], strict=True):
        np.testing.assert_allclose(found, want, rtol, rtol, strict=True)


def test_determinants_that_are_zero_or_leave_the_range_on_their_way(xp):
    a = np.array([np.ones((4, 4)), np.diag([1e200, -1e200, 1e-200, 1e-200]), np.zeros((4, 4))])
    np.testing.assert_allclose(call(xp, "det", a), [0, -1, 0])
    sign, log_abs = call(xp, "slogdet", a)
    np.testing.assert_array_equal(sign, [0, -1, 0])
    np.testing.assert_allclose(log_abs, [-np.inf, 0, -np.inf], atol=1e-12)
    assert call(xp, "det", np.array([[2, 1], [4, 8]])) == 12


@each(SQUARE + OBLONG)
def test_qr(xp, dtype, shape):
    a = sample(dtype, shape, "real", 1)
    q, r = call(xp, "qr", a)
    assert r.shape[-2] == min(shape[-2:]) and not np.tril(r, -1).any()
    assert_orthonormal(q)
    assert_close(q @ r, a)


@each(SQUARE + OBLONG)
def test_svd(xp, dtype, shape):
    a = sample(dtype, shape, "real", 1)
    u, s, vh = call(xp, "svd", a)
    assert_close(s, np.linalg.svd(a, compute_uv=False))
    assert_orthonormal(u)
    assert_orthonormal(adjoint(vh))
    assert_close(u * s[..., None, :] @ vh, a)


@each(SQUARE)
def test_eigh(xp, dtype, shape):
    a = sample(dtype, shape, "real", 1)
    a = a + adjoint(a)
    values, vectors = call(xp, "eigh", with_junk_above(a))
    assert_close(values, np.linalg.eigvalsh(a))
    assert_orthonormal(vectors)
    assert_close(vectors * values[..., None, :] @ adjoint(vectors), a)


@each([(5, 5), *OBLONG])
def test_lstsq(xp, dtype, shape):
    a = sample(dtype, shape, "real", 1)
    a[..., 1:2] = 0
    for sides in (shape[-2],), (*shape[:-1], 2):
        b = sample(dtype, sides, "real", 2)
        assert_close(call(xp, "lstsq", a, b), np.linalg.pinv(a, 1e-5) @ b)


def test_dtypes(xp):
    eye = np.eye(2)
    for a, b in ("i8", "f32"), ("bool", "u64"), ("f32", "c64"), ("f64", "c64"):
        operands = eye.astype(NUMPY[a]), eye.astype(NUMPY[b])
        assert_close(call(xp, "solve", *operands), np.linalg.solve(*operands))


def refusal(xp, name, a):
    extra = {"solve": [a[0, 0] > 0], "lstsq": [a[0, 0] > 0], "solve_triangular": [a > 0, True]}
    with pytest.raises(Error) as raised:
        call(xp, name, a, *extra.get(name, []))
    assert raised.value.status == Status.VALUE
    return str(raised.value)


@pytest.mark.parametrize("batch", [3, 200])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_matrix_that_is_not_finite_is_named(xp, batch, value):
    names = "solve solve_triangular lstsq inv cholesky det slogdet qr svd eigh".split()
    for place in (0, 0), (2, 1):
        a = np.tile(np.eye(3), (2, batch, 1, 1))
        a[1, 1:, *place] = value
        for name in names:
            assert "the matrix at (1, 1) in the batch is not finite" in refusal(xp, name, a)


@pytest.mark.parametrize("batch", [3, 200])
def test_a_singular_matrix_is_named(xp, batch):
    a = np.tile(np.eye(3), (2, batch, 1, 1))
    a[1, 2] = [[1, 0, 0], [2, 0, 0], [3, 1, 1]]
    for name in "solve", "solve_triangular", "inv":
        assert "at (1, 2) in the batch is singular" in refusal(xp, name, a)
    assert "at (1, 2) in the batch is not positive definite" in refusal(xp, "cholesky", a)
