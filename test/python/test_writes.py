"""afc_eval_into between random windows of one block of memory, which often overlap.

The result must be as if every input were read first, and no other byte may change.
"""

import math

import numpy as np
import pytest

import effort
from binding import Context, Error, Status
from differential import MODES, assert_same, check_calls
from dtypes import DTYPES, NUMPY, sample
from model import Model, Refused
from model_views import assign

SHAPES = [(), (1,), (7,), (64,), (1027,), (4, 4), (5, 3), (33, 33), (16, 40), (3, 4, 5), (0, 3)]
EXPRESSIONS = {
    "copy": lambda xp, own, a, b: a,
    "in place": lambda xp, own, a, b: own * 3 + 1,
    "update": lambda xp, own, a, b: own + a * b,
    "flipped": lambda xp, own, a, b: xp.flip(own, None) - a,
    "tiled": lambda xp, own, a, b: xp.reshape(xp.tile(xp.reshape(a, (-1,)), (2,))[::2], a.shape),
    "less its maximum": lambda xp, own, a, b: own - xp.max(own, (-1,), True),
    "reduced": lambda xp, own, a, b: xp.min(a + b, (0,), True),
}


def random_window(rng, memory, shape, may_repeat):
    """A view of `memory` with gaps, reversed axes and any order of axes."""
    strides, span = [0] * len(shape), 1
    for axis in (
        rng.sample(range(len(shape)), len(shape)) if rng.random() < 0.3 else range(len(shape))
    ):
        stride = span * rng.choice([1, 1, 1, 2]) + rng.choice([0, 0, 0, 1])
        strides[-1 - axis] = stride * rng.choice([1, 1, 1, -1])
        span = stride * max(shape[-1 - axis], 1)
        if may_repeat and rng.random() < 0.15:
            strides[-1 - axis] = rng.choice([0, 1])
    below = -sum(min(0, stride * (n - 1)) for stride, n in zip(strides, shape, strict=True))
    start = below + rng.choice([0, 0, 1, 2, 4, span // 2, span])
    size = memory.itemsize
    return np.ndarray(shape, memory.dtype, memory, start * size, [s * size for s in strides])


def random_writes(rng, host, shape):
    writes = []
    for _ in range(rng.choice([1, 1, 2])):
        target = random_window(rng, host, shape, may_repeat=False)
        inputs = [random_window(rng, host, shape, may_repeat=True) for _ in range(2)]
        writes.append((rng.choice(list(EXPRESSIONS)), target, inputs))
    return writes


def record(xp, window, writes):
    return [EXPRESSIONS[name](xp, *map(window, [own, *others])) for name, own, others in writes]


def check_random_writes(rng):
    shape, dtype = rng.choice(SHAPES), rng.choice(["i32", "i32", "u8", "i64", "f32", "f16"])
    host = sample(dtype, 40 * math.prod(shape) + 200, "real", rng.getrandbits(32))
    writes, model = random_writes(rng, host, shape), Model()
    try:
        record(model, model.window, writes)
    except Refused:
        return
    print(shape, dtype, [(name, own.strides, [x.strides for x in xs]) for name, own, xs in writes])
    targets = [target for _, target, _ in writes]
    with Context(**rng.choice([{}, {}, *MODES])) as xp:
        memory = xp.memory(host)
        pairs = list(
            zip(map(memory.window, targets), record(xp, memory.window, writes), strict=True)
        )
        if len(targets) == 2 and np.shares_memory(*targets):
            with pytest.raises(Error) as refusal:
                xp.eval_many_into(pairs)
            assert refusal.value.status == Status.ARGUMENT
            assert_same(memory.read(), host)
            return
        for _ in range(2):  # the second call reads what the first wrote
            values = [value.data.copy() for value in record(model, model.window, writes)]
            for target, value in zip(targets, values, strict=True):
                target[...] = value
            xp.eval_many_into(pairs)
            assert_same(memory.read(), host)


@pytest.mark.parametrize("shard", [pytest.param(0, marks=pytest.mark.standin), *range(1, 6)])
def test_overlapping_windows(shard):
    for number in range(effort.scaled(12)):
        check_random_writes(effort.generator("writes", shard, number))


def test_many_rows_can_take_each_others_places(xp):
    host = np.arange(200, dtype=np.int32).reshape(20, 10)
    memory = xp.memory(host)
    rows = [memory.window(row) for row in host]
    xp.eval_many_into([(row, rows[i - 1] + 1) for i, row in enumerate(rows)])
    assert_same(memory.read(), np.roll(host, 1, 0) + 1)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_value_is_cast_by_the_same_kind_rule(xp, dtype):
    values = [sample(source, 21, "real", 1) for source in DTYPES] + [1, -1, 300, 2.5]
    host = np.zeros((len(values), 21), NUMPY[dtype])
    memory, writes = xp.memory(host), []
    for row, value in zip(host, values, strict=True):
        write = memory.window(row), xp.asarray(value) if isinstance(value, np.ndarray) else value
        try:
            assign(row, value)
            writes.append(write)
        except (TypeError, OverflowError):
            with pytest.raises(Error) as refusal:
                xp.eval_into(*write)
            assert refusal.value.status == Status.DTYPE
    xp.eval_many_into(writes)
    assert_same(memory.read(), host)
    check_calls([("with_slice", host, [slice(1, 3)], value) for value in values], evaluate=False)
