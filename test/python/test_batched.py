"""The batched schedule: many small products in one kernel, against NumPy."""

import re

import numpy as np
import pytest

from binding import Context, Function
from cases import draws
from differential import assert_same
from dtypes import NUMPY, sample

LAPLACIAN = " + ".join(
    f"einsum('a{i},e{to}->eijk', d, g * einsum('a{i},eijk->e{to}', d, u))"
    for i, to in [("i", "ajk"), ("j", "iak"), ("k", "ija")]
)
# Each is one kernel. The first three run on the stand-in too.
FORMULAS = {
    "covariances": ("f, p: f @ p @ f.mT", (367, 9, 9), (367, 9, 9)),
    "first axis": ("w, x: w @ x + 1", (14, 16), (16, 1201)),
    "projection": ("h, p, r: h @ p @ h.mT + r", (503, 6, 10), (503, 10, 10), (6, 6)),
    "rows": ("x, w, b: maximum(x @ w + b, 0)", (7301, 6), (6, 7), (7,)),
    "middle axis": ("w, x: einsum('ij,ajb->aib', w, x)", (5, 11), (37, 11, 151)),
    "short last axis": ("w, x: einsum('ij,jab->iab', w, x)", (8, 8), (8, 1409, 3)),
    "vectors": ("a, x: einsum('bji,bj->bi', a, x)", (1601, 13, 13), (1601, 13)),
    "quadratic": ("a, x: x.mT @ (a @ x)", (2003, 12, 12), (2003, 12, 1)),
    "broadcast": ("a, b: a @ b", (17, 1, 7, 5), (1, 131, 5, 6)),
    "largest": ("a, b: a.mT @ b - b @ a", (257, 32, 32), (257, 32, 32)),
    "symmetric": ("a, b: c = a @ b; c @ c.mT", (3, 89, 17, 5), (3, 89, 5, 19)),
    "sliced": ("a, b: (a @ b)[:, ::-1, 1:7] @ b[:, 2:] * 2", (701, 7, 8), (701, 8, 8)),
    "residual": ("x, w: y = x @ w; (y @ w + x) @ w + y", (4201, 8), (8, 8)),
    "flattened": ("a, b: reshape(a[:, 1:13, :12] @ b, (-1,))", (2503, 17, 17), (2503, 12, 12)),
    "two depths": ("a, b: einsum('nijk,nkjl->nli', a, b)", (907, 6, 3, 5), (907, 5, 3, 4)),
    "interpolation": ("d, u: einsum('ai,bj,ck,eijk->eabc', d, d, d, u)", (7, 5), (311, 5, 5, 5)),
    "laplacian": (f"d, u, g: {LAPLACIAN}", (6, 6), (211, 6, 6, 6), (211, 6, 6, 6)),
}


def in_numpy(text, values):
    names, _, body = text.partition(": ")
    *statements, result = body.split("; ")
    scope = vars(np) | dict(zip(names.split(", "), values, strict=True))
    exec("\n".join(statements), scope)
    return eval(result, scope)


def schedules(xp, array):
    return re.findall(r"schedule: (\w+)", xp.output_of("explain", array, None))


def formulas():
    for number, name in enumerate(FORMULAS):
        yield pytest.param(name, marks=[pytest.mark.standin] * (number < 3))


@pytest.mark.parametrize("name", list(formulas()))
def test_values(name):
    text, *shapes = FORMULAS[name]
    for draw in draws(name):
        dtype = draw.pick(["f32", "f64"])
        values = [draw.values(shape, [dtype], ["whole"]) for shape in shapes]
        with Context(**draw.modes[0]) as xp:
            got = xp.expr(text, [draw.array(xp, each) for each in values])
            assert_same(got.numpy(), in_numpy(text, values), 0)


@pytest.mark.parametrize("name", FORMULAS)
def test_one_kernel_moves_each_array_once(xp, name):
    text, *shapes = FORMULAS[name]
    arrays = [xp.asarray(np.zeros(shape, np.float32)) for shape in shapes]
    result = xp.expr(text, arrays)
    explanation = xp.output_of("explain", result, None)
    assert re.findall(r"schedule: (\w+)", explanation) == ["batched"]
    assert f"bytes moved: {sum(4 * np.prod(a.shape) for a in [*arrays, result])}\n" in explanation


@pytest.mark.parametrize("dtype", ["f16", "bf16", "c64", "c128"])
def test_halves_and_complex_numbers(xp, dtype):
    a, b = (sample(dtype, (701, 7, 8), "whole", seed) for seed in range(2))
    got = xp.expr("a, b: a @ b.mT", [xp.asarray(a), xp.asarray(b)])
    assert schedules(xp, got) == ["batched"]
    wide = np.complex128 if dtype[0] == "c" else np.float32
    assert_same(got.numpy(), (a.astype(wide) @ b.astype(wide).mT).astype(NUMPY[dtype]), 0)


def test_a_sum_of_several_written_out_products_takes_no_tiles(xp):
    shapes = (8, 16, 40, 42), (32, 16, 3)
    terms = (f"sum(x[:, None, :, :, {i}:{40 + i}] * w[:, :, {i}, None, None], 2)" for i in range(3))
    got = xp.expr(f"x, w: {' + '.join(terms)}", [xp.asarray(np.ones(s, "f")) for s in shapes])
    assert "batched" not in schedules(xp, got)


def test_a_nan_stays_in_its_own_row(xp):
    a, b = (sample("f32", (367, 9, 9), "whole", seed) for seed in range(2))
    a[::7, 8, 8], a[-1, 0, 0] = np.nan, np.inf
    assert_same(xp.matmul(xp.asarray(a), xp.asarray(b)).numpy(), np.einsum("nij,njk->nik", a, b), 0)


def test_a_product_that_other_matrices_read_is_stored(xp):
    text, values = "a: (a @ a)[::-1] @ a", [sample("f32", (367, 9, 9), "whole", 0)]
    assert_same(xp.expr(text, [xp.asarray(values[0])]).numpy(), in_numpy(text, values), 0)
    text = "a: c = a @ a; c @ a + c[::-1]"
    assert_same(xp.expr(text, [xp.asarray(values[0])]).numpy(), in_numpy(text, values), 0)


def test_a_product_on_the_way_is_stored_only_if_it_is_asked_for(xp):
    values = sample("f32", (367, 9, 9), "whole", 0)
    a = xp.asarray(values)
    for is_asked in False, True:
        square = xp.matmul(a, a)
        cube = xp.matmul(square, a)
        xp.check(a)
        launches, used = xp.get_counter("launches"), xp.get_counter("bytes_in_use")
        xp.eval_many([cube, square][: 1 + is_asked])
        assert xp.get_counter("launches") == launches + 1
        assert (xp.get_counter("bytes_in_use") - used) // values.nbytes == 1 + is_asked
        assert_same(square.numpy(), values @ values, 0)
        assert_same(cube.numpy(), values @ values @ values, 0)


@pytest.mark.parametrize("text", ["f, p: f @ p @ f.mT", "f, p: p + f @ f", "f, p: p @ f @ f + p"])
def test_a_result_may_overwrite_its_input(xp, text):
    values = [sample("f32", (367, 9, 9), "whole", seed) for seed in range(2)]
    memory = xp.memory(values[1])
    window = memory.window(values[1])
    xp.eval_many_into([(window, xp.expr(text, [xp.asarray(values[0]), window]))])
    assert_same(memory.read(), in_numpy(text, values), 0)


@pytest.mark.parametrize("side", [5, 17])
def test_a_loop_has_the_bits_of_its_calls(xp, side):
    shape = (2**18 // side**3 + 257, side, side)
    p, f = (xp.asarray(sample("f32", shape, "real", seed) / 4) for seed in range(2))
    step = Function(xp, lambda p: [xp.expr("f, p: f @ p @ f.mT + p @ f", [f, p])], [p])
    (once,) = step(p)
    xp.eval(once)
    launches = xp.get_counter("launches")
    (twice,) = step(once)
    xp.eval(twice)
    assert xp.get_counter("launches") == launches + 1
    assert_same(step(p, steps=2, carried=1)[0].numpy(), twice.numpy())


def test_a_vector_times_a_matrix_takes_several_rows_a_step(xp):
    x, w = sample("f32", (1, 520), "whole", 0), sample("f32", (520, 2051), "whole", 1)
    assert_same(xp.matmul(xp.asarray(x), xp.asarray(w)).numpy(), x @ w, 0)
