"""Repeats, tiles, channels and strided windows, whose lanes lie a few elements apart."""

import itertools

import numpy as np
import pytest

from cases import draws
from differential import assert_same, check
from dtypes import sample
from guard_pages import guarded_rows

DTYPES = ["u8", "u8", "i16", "f16", "bf16", "f32", "f32", "f64"]
LARGE = 2**20  # points, from which a GPU unrolls short axes


def twice(xp, x, times=2):
    return xp.repeat(xp.repeat(x, times, 0), times, 1)


def yuv420(xp, new, m, n):
    y, u, v = new(2 * m, 2 * n), twice(xp, new(m, n)), twice(xp, new(m, n))
    return xp.stack([y + v, y - u - v, y + u], 2)


def nv12(xp, new, m, n):
    y, chroma = new(2 * m, 2 * n, 1), twice(xp, new(m, n, 2))
    return xp.concat([y + chroma[:, :, 1:], y - chroma], 2)


def yuyv(xp, new, m, n):
    packed = new(2 * m, 4 * n)
    y, u, v = packed[:, ::2], xp.repeat(packed[:, 1::4], 2, 1), xp.repeat(packed[:, 3::4], 2, 1)
    return xp.stack([y + v, y - u - v, y + u], 2)


def bayer(xp, new, m, n):
    x = new(2 * m, 2 * n)
    return twice(xp, xp.stack([x[::2, ::2], x[::2, 1::2] + x[1::2, ::2], x[1::2, 1::2]], 2))


def planes(xp, new, m, n):
    return xp.permute_dims(new(2 * m, n, 6), (2, 0, 1)) + 1


def channels(xp, new, m, n):
    return xp.permute_dims(new(12, m, n), (1, 2, 0)) + 1


def pixel_shuffle(xp, new, m, n):
    return xp.reshape(xp.permute_dims(new(2, 3, 3, m, n), (0, 3, 1, 4, 2)), (2, 3 * m, 3 * n)) + 1


def pixel_unshuffle(xp, new, m, n):
    return xp.reshape(xp.permute_dims(new(3, m, 2, n, 2), (0, 2, 4, 1, 3)), (3, 4, m, n)) + 1


def nearest(xp, new, m, n):
    return twice(xp, new(m, n, 3), 3) + xp.tile(new(3, 3, 3), (m, n, 1))


def bilinear(xp, new, m, n):
    x = xp.pad_border(new(3 * m, n), (1, 1), (1, 1), "clamp")
    x = xp.reshape(xp.stack([x[1:-1] + x[:-2], x[1:-1] + x[2:]], 1), (6 * m, -1))
    return xp.reshape(xp.stack([x[:, 1:-1] + x[:, :-2], x[:, 1:-1] + x[:, 2:]], 2), (6 * m, -1))


def deinterlace(xp, new, m, n):
    x = new(6 * m + 1, n)
    return xp.reshape(xp.stack([x[:-1], x[:-1] + x[1:]], 1), (-1, n))


def pooling(xp, new, m, n):
    padded = xp.pad(new(4 * m, 2 * n), (1, 1), (1, 1), 1)
    return xp.max(xp.sliding_window_view(padded, (3, 3), None)[::2, ::2], (2, 3), False) + 0


def blocks(xp, new, m, n):
    return xp.min(new(4 * m, 3, n, 3, 3), (1, 3), False) + 0


PROGRAMS = [yuv420, nv12, yuyv, bayer, planes, channels, pixel_shuffle, pixel_unshuffle]
PROGRAMS += [nearest, bilinear, deinterlace, pooling, blocks]


@pytest.mark.parametrize("build", PROGRAMS)
def test_against_the_model(xp, build):
    for draw in draws(build.__name__):
        n = draw.pick([7, 14, 24, 33, 64, 255, 256, 257, 481, 1040])
        m = (LARGE // 12 if xp.is_cuda else 4000) // n + draw.pick([1, 2])
        dtype, kind = draw.pick(DTYPES), draw.pick(["whole", "special"])
        print(m, n, dtype, kind)

        def program(xp, draw=draw, m=m, n=n, dtype=dtype, kind=kind):
            seeds = itertools.count(draw.seed)
            return build(xp, lambda *s: draw.array(xp, sample(dtype, s, kind, next(seeds))), m, n)

        check(program, draw.modes)


@pytest.mark.standin
def test_video_is_one_kernel_that_takes_whole_pixels(xp):
    planes = [sample("u8", shape, "bits", 0) for shape in [(600, 640), (300, 320), (300, 320)]]
    arrays = iter([xp.asarray(plane) for plane in planes])
    rgb = yuv420(xp, lambda *_: next(arrays), 300, 320)
    explanation = xp.output_of("explain", rgb, None)
    assert "kernel 1 of 1" in explanation
    assert ("schedule: patches" if xp.is_cuda else "ZIP_TWICE(u8, 3, 2") in explanation
    y, u, v = planes[0], *(plane.repeat(2, 0).repeat(2, 1) for plane in planes[1:])
    assert_same(rgb.numpy(), np.stack([y + v, y - u - v, y + u], 2))


def test_unshuffling_pixels_reads_them_once(xp):
    x = xp.asarray(sample("f32", (3, 300, 2, 300, 2), "real", 0))
    assert "kernel 1 of 1" in xp.output_of(
        "explain", pixel_unshuffle(xp, lambda *_: x, 300, 300), None
    )


@pytest.mark.parametrize(("count", "length"), [(40, 5), (33, 1), (70, 1), (20, 100)])
def test_a_stack_of_dozens_of_narrow_pieces_stores_nothing_else(xp, count, length):
    rows = (LARGE if xp.is_cuda else 2**17) // (count * length) + 1
    pieces = [sample("i16", (rows, length), "bits", seed) for seed in range(count)]
    got = xp.stack([xp.asarray(piece) for piece in pieces], 1).numpy()
    assert_same(got, np.stack(pieces, 1))
    assert xp.get_counter("launches") <= 4
    assert xp.get_counter("bytes_peak") < 2.2 * got.nbytes


def test_narrow_pieces_of_several_widths(xp):
    rows = (LARGE if xp.is_cuda else 2**17) // 40
    pieces = [sample("f32", (rows, 1 + seed % 3), "bits", seed) for seed in range(21)]
    joined = xp.concat([xp.asarray(piece) for piece in pieces], 1)
    assert_same(joined.numpy(), np.concat(pieces, 1))


@pytest.mark.parametrize(("dtype", "step", "taps"), [("u8", 6, 5), ("i16", 3, 4), ("f32", 2, 3)])
def test_strided_windows_stay_inside_their_rows(xp, dtype, step, taps):
    if xp.is_cuda:
        pytest.skip("the pages are the host's")
    for results, at_end in itertools.product([13, 25, 97, 257], [False, True]):
        values = sample(dtype, (400, step * (results - 1) + taps), "whole", results)
        window, x = guarded_rows(xp, values, at_end)
        windows = xp.sliding_window_view(window, (taps,), (1,))[:, ::step]
        want = np.lib.stride_tricks.sliding_window_view(x, taps, 1)[:, ::step].max(2)
        assert_same(xp.max(windows, (2,), False).numpy(), want, 0)


def test_records_are_written_inside_their_rows(xp):
    if xp.is_cuda:
        pytest.skip("the pages are the host's")
    for length, at_end in itertools.product([25, 97, 257], [False, True]):
        x = sample("u8", (200, length), "bits", length)
        target, memory = guarded_rows(xp, np.zeros((200, 6 * length), np.uint8), at_end)
        xp.eval_into(target, xp.repeat(xp.asarray(x), 6, 1))
        xp.sync()
        assert_same(memory, x.repeat(6, 1))
