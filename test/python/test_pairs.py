"""Kernels over all pairs compute a costly function of one side once, and store no cheap one."""

import numpy as np
import pytest

from differential import assert_same

GAUSSIAN = "d = p[:, None] - q[None]; e = exp(-sum(d*d, -1))"
UNIT_VECTORS = "p = x/sqrt(sum(x*x, 1, keepdims=True)); q = y/sqrt(sum(y*y, 1, keepdims=True))"


def kernels(xp, formula, *shapes):
    arrays = [xp.asarray(np.ones(shape, np.float32)) for shape in shapes]
    steps = xp.output_of("explain", xp.expr(formula, arrays), None).split("\nsteps:")[1]
    return steps.count(" kernel: ")


@pytest.mark.parametrize(
    ("formula", "count"),
    [
        (f"x, y: {UNIT_VECTORS}; {GAUSSIAN}; e", 3),
        (f"x, y: p = x; q = log(y); {GAUSSIAN}; sum(e, 1)", 2),
        (f"x, y: p = 2*x + 1; q = y*y; {GAUSSIAN}; e", 1),
    ],
)
def test_only_a_costly_side_gets_a_kernel(xp, formula, count):
    assert kernels(xp, formula, (9001, 3), (7003, 3)) == count


def test_few_pairs_take_one_kernel(xp):
    assert kernels(xp, f"x, y: {UNIT_VECTORS}; {GAUSSIAN}; e", (91, 3), (73, 3)) == 1


def test_reading_a_large_array_hides_a_function(xp):
    assert kernels(xp, "x, y: x * exp(y)", (2001, 1003), (1003,)) == 1


def test_a_stored_side_gives_the_same_values(xp):
    rng = np.random.default_rng(0)
    x, y = rng.random(1201, np.float32), rng.random(907, np.float32)
    got = xp.expr("x, y: sqrt(x)[:, None] - (1/y)[None]", [xp.asarray(x), xp.asarray(y)])
    assert_same(got.numpy(), np.sqrt(x)[:, None] - 1 / y)


@pytest.mark.standin
def test_a_gpu_hides_the_sides_of_a_light_product(xp):
    count = kernels(xp, "x, y: exp(x)[:, None] * log(y)", (10007,), (9973,))
    assert count == (1 if xp.is_cuda else 3)
