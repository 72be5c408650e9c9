"""Scans that share a kernel with the scans and reductions around them. The data are small whole
numbers or powers of two, so every order of adding gives NumPy's very bits."""

import numpy as np
import pytest

import effort
from differential import assert_same
from dtypes import NUMPY
from texts import NAMES, results_of

WORDS = NAMES | {"cumulative_max": np.maximum.accumulate, "cumulative_min": np.minimum.accumulate}
# Each runs along the rows of x, p and w. The elements of p are 1/2, 1 and 2.
CHUNKED = {
    "mean": "sum(abs(cumulative_sum(x - 1, axis=1)) % 4, 1)",
    "drawdown": "c = cumulative_sum(x, axis=1); max(cumulative_max(c, axis=1) - c, 1)",
    "twice": "cumulative_sum(sign(cumulative_sum(x, axis=1)) * w, axis=1)",
    "position": "argmax(cumulative_sum(x, axis=1), 1)",
    "last": "cumulative_sum(x, axis=1)[:, -1]",
    "several": "c = cumulative_sum(x, axis=1); c, min(c, 1), sum(c > 0, 1)",
    "backwards": "max(cumulative_sum(x[:, ::-1], axis=1)[:, ::-1] * w, 1)",
    "prefix": "sum(cumulative_prod(p, axis=1, include_initial=True)[:, :-1] * x, 1)",
    "lagging": "t = cumulative_prod(p, axis=1); sum(concat([p[:, :1], t[:, :-1]], 1) * x, 1)",
    "colours": "sum(cumulative_prod(p, axis=1)[:, :, None] * stack([x, -x, p], 2), 1)",
}
RESIDENT = {
    "quantile": "c = cumulative_sum(abs(x), axis=1); sum(2 * c < c[:, -1:], 1)",
    "centred": "cumulative_max(x - max(x, 1, keepdims=True) + w, axis=1)",
    "range": "c = cumulative_sum(x, axis=1); c - min(c, 1, keepdims=True)",
    "bridge": "c = cumulative_sum(x, axis=1); c[:, -1:] - c",
}
FORMULAS = CHUNKED | RESIDENT


def between_guards(xp, values, by_columns):
    """A window at an odd offset, in memory whose other elements would spoil any result."""
    stored = values.T if by_columns else values
    memory = np.full(stored.size + 66, np.nan if values.dtype.kind == "f" else 99, values.dtype)
    view = memory[33:-33].reshape(stored.shape)
    view[...] = stored
    return xp.memory(memory).window(view.T if by_columns else view)


def launches_of(xp, body, shape, dtype="f32", layout="rows"):
    """Checks the formula's results, and gives the number of its launches."""
    random = np.random.default_rng([effort.seed, *shape])
    levels = random.integers(0, 2, (shape[0], shape[1] + 1))
    x, w = random.integers(-3, 4, shape), random.integers(-2, 3, shape[1])
    hosts = [a.astype(NUMPY[dtype]) for a in (x, 2.0 ** np.diff(levels), w)]
    *statements, result = body.split("; ")
    names = WORDS | dict(zip("xpw", hosts, strict=True))
    exec("\n".join(statements), names)
    wanted = eval(f"[{result}]", names)
    arrays = [
        xp.asarray(a) if layout == "aligned" else between_guards(xp, a, layout == "columns")
        for a in hosts
    ]
    before = xp.get_counter("launches")
    got = results_of(xp, len(wanted), lambda *at: xp.expr_many(f"x, p, w: {body}", *at, arrays))
    xp.eval_many(got)
    launches = xp.get_counter("launches") - before
    for array, want in zip(got, wanted, strict=True):
        assert_same(array.numpy(), want, 0)
    return launches


@pytest.mark.parametrize("name", FORMULAS)
def test_one_kernel_takes_each_kind(xp, name):
    assert launches_of(xp, FORMULAS[name], (37, 253)) == 1


@pytest.mark.parametrize(
    "name, shape, dtype, layout",
    [
        ("drawdown", (70, 20), "f32", "aligned"),
        ("drawdown", (3, 9001), "f64", "rows"),
        ("twice", (5, 4096), "f32", "aligned"),
        ("twice", (45, 1031), "f64", "columns"),
        ("several", (9, 5003), "i32", "rows"),
        ("lagging", (67, 130), "f32", "columns"),
        ("range", (33, 48), "f16", "aligned"),
    ],
)
def test_lengths_and_layouts(xp, name, shape, dtype, layout):
    assert launches_of(xp, FORMULAS[name], shape, dtype, layout) == 1


def test_a_stack_of_reductions_shares_their_scans(xp):
    body = "c = cumulative_sum(x, axis=1); stack([sum(c * w, 1), max(c, 1)], 1)"
    assert launches_of(xp, body, (130, 7)) == 1


@pytest.mark.standin
def test_a_drawdown_stores_nothing(xp):
    x = xp.asarray(np.ones((40, 301), np.float32))
    xp.trim()
    before = xp.get_counter("bytes_in_use")
    assert_same(xp.expr(f"x: {CHUNKED['drawdown']}", [x]).numpy(), np.zeros(40, np.float32))
    assert xp.get_counter("bytes_peak") - before < 4 * 40 * 301 // 10


@pytest.mark.parametrize("name", ["drawdown", "centred"])
def test_a_lone_long_row_is_scanned_apart(xp, name):
    assert launches_of(xp, FORMULAS[name], (1, 700001)) > 1


@pytest.mark.parametrize(
    "body",
    [
        "sum(cumulative_sum(x, axis=1), 0)",
        "argmax(cumulative_sum(x[:, ::-1], axis=1)[:, ::-1], 1)",
        "cumulative_sum(x[:, ::-1], axis=1)[:, ::-1] + cumulative_max(x, axis=1)",
    ],
)
def test_what_runs_another_way_reads_a_stored_scan(xp, body):
    assert launches_of(xp, body, (31, 31)) == 2


@pytest.mark.parametrize("function", ["cumulative_sum", "cumulative_prod"])
def test_a_scan_that_lags_starts_with_its_first_element(xp, function):
    body = f"pad({function}(p, axis=1), ((0, 0), (3, 0)), mode='edge')[:, :-3]"
    assert launches_of(xp, body, (9, 50)) == 1


def test_the_end_of_a_scan_keeps_its_bits(xp):
    x = np.array([[-0.0] * 9, [np.nan] + [1] * 8, [-np.inf] * 9, np.arange(9) / 7])
    ends, ratios = results_of(
        xp,
        2,
        lambda *at: xp.expr_many(
            "x: c = cumulative_sum(x, axis=1); c[:, -1], c / c[:, -1:]", *at, [xp.asarray(x)]
        ),
    )
    assert_same(ends.numpy()[:3], np.cumsum(x, 1)[:3, -1])
    assert ratios.numpy()[3, -1] == 1


def random_formula(random):
    """Some statements, each on the results of earlier ones, and a few of those as outputs."""
    steps = [
        "cumulative_sum({a} % 5, axis=1)",
        "cumulative_sum({a} % 5, axis={axis})",
        "cumulative_max({a}, axis=1)",
        "cumulative_sum({a} % 3, axis=1, include_initial=True)[:, :-1]",
        "cumulative_min({a}[:, ::-1], axis=1)[:, ::-1]",
        "concat([{b}[:, :1], {a}[:, :-1]], 1)",
        "{a} - {b}",
        "{a} % 7 * w",
        "{a} - {b}[:, -1:]",
        "{a} - max({b}, {axis}, keepdims=True)",
        "{a} + sum({b} % 3, 1, keepdims=True)",
        "{a}[::-1]",
        "concat([{a}[:, 2:] - {a}[:, :-2], {b}[:, :2]], 1)",
    ]
    ends = ["{a}", "sum({a} % 9, 1)", "argmin({a}, 1)", "{a}[:, -1]", "max({a}, {axis})"]
    ends += ["stack([max({a}, 1), min({b}, 1)], {axis})"]
    names, statements = ["x"], []

    def fill(texts):
        a, b = names[-1 - random.integers(min(2, len(names)))], random.choice(names)
        return random.choice(texts).format(a=a, b=b, axis=int(random.random() < 0.8))

    for number in range(random.integers(2, 6)):
        statements.append(f"t{number} = {fill(steps)}")
        names.append(f"t{number}")
    return "; ".join([*statements, ", ".join(fill(ends) for _ in range(random.integers(1, 4)))])


def test_random_formulas(xp):
    for number in range(effort.scaled(2)):
        random = np.random.default_rng([effort.seed, number])
        shape = random.choice([2, 9, 37, 130]), random.choice([3, 9, 20, 37, 64, 253, 1100, 4500])
        case = random_formula(random), tuple(map(int, shape)), random.choice(["f32", "f64", "i64"])
        layout = random.choice(["aligned", "rows", "columns"])
        print(case, layout)
        launches_of(xp, *case, layout)
