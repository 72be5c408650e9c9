"""Expressions aimed at each schedule, with extents on both sides of its thresholds.

A family is a function of `xp`, `new(*shape, dtype=None)`, which makes an input, and the extents.
The first extents of each must reach the schedule named, and the first two must be small.
"""

from dataclasses import dataclass

from binding import BORDERS
from dtypes import DTYPES, FLOATS

NUMBERS = DTYPES[1:]
ANY_DATA = ("whole", "real", "special")
FAMILIES = {}


@dataclass(frozen=True)
class Family:
    build: object
    schedule: str
    extents: list
    dtypes: list
    data: tuple  # kinds of dtypes.sample
    approximate: bool  # whether it goes on from a rounded sum
    options: dict  # of the context


def family(schedule, extents, dtypes=NUMBERS, data=ANY_DATA, approximate=False, **options):
    def register(build):
        FAMILIES[build.__name__] = Family(
            build, schedule, extents, dtypes, data, approximate, options
        )
        return build

    return register


GRIDS = [(37, 64), (33, 67), (1, 1), (5, 3), (129, 127), (64, 1021), (515, 256), (9001, 7)]
STENCILS = [(130, 258), (131, 133), (3, 3), (126, 128), (4, 9000), (5001, 6), (259, 516)]
SQUARES = [(64, 96), (33, 47), (15, 200), (16, 16), (17, 129), (128, 128), (127, 513), (300, 31)]
ROWS = [(37, 100), (9, 1025), (1000, 2), (333, 4), (333, 5), (70, 32), (70, 33), (3, 8192)]
ROWS += [(3, 8193), (2, 140001), (700, 127)]
COLUMNS = [
    (100, 64),
    (4100, 9),
    (67, 33),
    (4, 999),
    (5, 999),
    (9000, 2),
    (8193, 17),
    (600, 1028),
    (40001, 3),
]
CLASSES = [8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384]
RESIDENT = [(37, 128), (5, 1001), (99, 4), (99, 5), (3, 16384), (3, 16385), (2, 40000)]
RESIDENT += [(3, 8196), (2, 131072), (2, 131073)]  # from sm_90, the bounds of a cluster
RESIDENT_COLUMNS = [(40, 50), (100, 333), (7, 5000), (300, 5), (2048, 33), (2049, 33)]
RESIDENT_COLUMNS += [(2048, 40), (4096, 152), (4097, 24), (16384, 8), (16385, 8)]
PRODUCTS = [(64, 20, 64), (33, 17, 47), (31, 16, 40), (32, 5, 32), (32, 4, 32), (129, 33, 65)]
PRODUCTS += [(128, 16, 256), (40, 300, 33)]


@family("elementwise", GRIDS)
def broadcasts(xp, new, m, n):
    return new(3, m, n) * new(m, 1) + new(n)


@family("elementwise", [(1001, 3), (500, 2), (64, 5), (30001, 3), (777, 6), (1, 7)])
def narrow_inner_axis(xp, new, m, n):
    return (new(m, n) - new(n)) * new(m, 1)


@family("elementwise", [(4099,), (15,), (1,), (16,), (1024,), (2**16 - 1,), (2**16 + 17,)])
def mixed_element_sizes(xp, new, n):
    a, small, wide = new(n), new(n, dtype="u8"), new(n, dtype="f64")
    return [a + small, a > wide, xp.astype(small, "bf16") * 3, wide - a]


@family("elementwise", [(1024, 1), (1023, 3), (1024, 2), (7, 5), (70001, 7)])
def unaligned_starts(xp, new, n, start):
    a = new(n + start)
    return a[start:] * a[:n] + a[::-1][:n]


@family("elementwise", [(5, 8, 3, 4), (7, 5, 4, 9), (1, 3, 50, 50), (25, 25, 12, 12)])
def tiles(xp, new, m, n, down, across):
    return new(m * down, n * across) + xp.tile(new(m, n), (down, across))


@family(None, [(33, 31), (9, 3), (2**21 + 5, 3), (2051, 2053)], ["i32"], ["whole"], threads=8)
def streaming_stores(xp, new, m, n):
    a = new(m, n)
    return [a + new(n), a.T + new(m), xp.flip(a - xp.max(a, (1,), True), (0,))]


@family("patches", [(516, 258), (515, 263), *STENCILS, (1030, 514)])
def stencil(xp, new, m, n):
    u = new(m, n)
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]


@family("blocked", STENCILS[:4])
def rows_that_share_work(xp, new, m, n):
    return new(m, n) + xp.floor_divide(new(n), 3)


@family(None, [(512, 512), (517, 511), (40, 9000), (3001, 100)])
def filter_with_a_rim(xp, new, m, n):
    """Eight taps with a zero border, and then three with a mirrored one."""
    padded = xp.pad_border(new(m, n), (1, 2), (1, 1), "zero")
    taps = [padded[i // 3 : i // 3 + m, i % 3 : i % 3 + n] * (i + 1) for i in range(8)]
    twice = xp.pad_border(sum(taps), (1, 0), (1, 0), "reflect")
    return twice[:-2] + twice[1:-1] + twice[2:]


@family("patches", [(66, 64, 64), (67, 61, 71), (9, 200, 160)])
def periodic_3d(xp, new, *shape):
    u = new(*shape)
    return sum(xp.roll(u, step, axis) for axis in range(3) for step in (-1, 2)) - new(*shape)


@family("patches", [(600, 516), (517, 263), (4100, 64)])
def filter_down_columns(xp, new, m, n):
    x = new(m, n)
    return sum(xp.roll(x, step, 0) * (step + 3) for step in range(-2, 3))


@family("patches", [(2**18, 3), (2**18 + 13, 2), (2**19 + 1, 5)])
def signal(xp, new, n, width):
    x = new(n + width)
    return sum(x[i : i + n] * (i + 1) for i in range(width + 1))


@family("patches", [(2**18, 3), (2**18 + 5, 3), (2**18, 2), (2**18 + 16, 4)], FLOATS, ["whole"])
def interleaved_channels(xp, new, n, channels):
    gray = xp.sum(new(n, channels, dtype="u8") * xp.sign(new(channels)), (1,), False)
    return xp.astype(gray, "i16")


@family("patches", [(2**19, 2), (2**18 + 3, 5), (2**17 + 5, 9), (2**16, 21)])
def interleaving(xp, new, n, count):
    return xp.stack([new(n) + i for i in range(count)], -1)


@family("elementwise", [(70, 64), (33, 47), (600, 516)], FLOATS, ["whole"])
def planes_that_share_work(xp, new, m, n):
    f = [xp.roll(xp.roll(new(m, n), i // 3 - 1, 0), i % 3 - 1, 1) for i in range(9)]
    density = xp.sum(xp.stack(f, 0), (0,), False)
    return xp.stack([plane - density / 8 for plane in f], 0)


@family("elementwise", [(9, 70, 8), (5, 33, 7), (16, 512, 64)])
def rotated_halves(xp, new, batch, m, half):
    x, c, s = new(batch, m, 2 * half), new(m, half), new(m, half)
    a, b = x[:, :, :half], x[:, :, half:]
    return xp.concat([a * c - b * s, b * c + a * s], -1)


@family("elementwise", [(7, 5, 0), (70, 3, 1), (300, 2, 0), (33, 600, 1), (6, 700, 0)])
def uneven_pieces(xp, new, count, side, axis):
    shapes = [(side + i % 3, side)[:: 1 - 2 * axis] for i in range(count)]
    joined = xp.concat([new(*shape) for shape in shapes], axis)
    return joined * new(joined.shape[1])


@family(None, [(40, 50), (3, 9), (1100, 1000), (1024, 1024)])
def large_shifts(xp, new, m, n):
    a = new(m, n)
    return [
        xp.roll(xp.roll(a, m // 2, 0), n // 3, 1),
        xp.pad(a, (m // 2, 1), (0, n // 4), 1),
        xp.concat([a * 3, new(n, m // 3).T], 0),
    ]


@family(None, [(20, 33), (6, 100), (40, 5000)], data=["whole"])
def sums_of_pieces(xp, new, count, n):
    return [xp.sum(xp.stack([new(n) for _ in range(count)], 0), (axis,), False) for axis in (0, 1)]


@family("rows", [(64, 80), (47, 65), (300, 1100)], data=["whole"])
def residual_with_borders(xp, new, m, n):
    u = new(m, n)
    padded = xp.pad_border(u, (1, 1), (1, 1), "zero")
    return xp.sum(xp.roll(u, 1, 1) - padded[2:, 1:-1] + padded[1:-1, 2:], None, False)


@family(None, [(70, 80, 3), (64, 65, 5), (100, 300, 9)], data=["whole"])
def pooling(xp, new, m, n, side):
    padded = xp.pad_border(new(m, n), (side // 2,) * 2, (side // 2,) * 2, "clamp")
    windows = xp.sliding_window_view(padded, (side, side), None)
    return [reduce(windows, (2, 3), False) for reduce in (xp.max, xp.sum)]


@family(None, STENCILS)
def stencil_with_borders(xp, new, m, n):
    u = new(m, n)
    padded = xp.pad_border(u, (1, 2), (1, 0), "reflect")
    rolled = xp.roll(u, 1, 0) - xp.roll(u, -1, 1)
    inner = u[2:, 1:-1] - u[:-2, 1:-1]
    return xp.with_slice(rolled, [slice(1, -1)] * 2, inner) + padded[2:, :-2] * padded[:-2, 2:]


@family(None, [(20, 34, 36), (7, 9, 11), (33, 31, 35)])
def stencil_3d(xp, new, k, m, n):
    u = new(k, m, n)
    return u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] - u[1:-1, 2:, 1:-1] * u[1:-1, :-2, :-2]


@family("transposed", SQUARES)
def transpose(xp, new, m, n):
    return new(m, n) + new(n, m).T


@family("transposed", [(25, 7, 3, 20), (3, 70, 65, 2), (125, 125, 2, 3), (2, 2, 64, 64)])
def tile_onto_transpose(xp, new, m, n, down, across):
    return new(n * across, m * down).T + xp.tile(new(m, n), (down, across))


@family("transposed", SQUARES[:6], DTYPES)
def batched_transposes(xp, new, m, n):
    a, b = new(3, n, m), new(n, 3, m, dtype="i16")
    return [a.T, xp.where(a.T, xp.permute_dims(b, (1, 2, 0)), new(n))]


@family(None, [(2, 32, 32, 3), (3, 17, 19, 3), (1, 100, 101, 4), (2, 40, 40, 17)], FLOATS)
def channels_first(xp, new, batch, m, n, channels):
    pixels = new(batch, m, n, channels, dtype="u8")
    return xp.permute_dims((pixels - new(channels)) * new(channels), (0, 3, 1, 2))


@family(None, [(2, 3, 32, 32), (3, 3, 17, 19), (1, 2, 100, 101)])
def channels_last(xp, new, *shape):
    return xp.permute_dims(new(*shape), (0, 2, 3, 1)) + new(shape[1])


@family("elementwise", [(50, 64, 3), (33, 47, 2), (130, 257, 3), (40, 40, 4), (40, 40, 5)], FLOATS)
def distances(xp, new, m, n, k):
    d = new(m, k)[:, None] - new(n, k)[None]
    return xp.sum(d * d, (-1,), False)


@family("rows", ROWS)
def row_sums(xp, new, m, n):
    return xp.sum(new(m, n) * new(n), (1,), False)


@family("rows", [(64, 4100), (67, 4096), (3, 100000), (4099, 70)], FLOATS, ["whole"])
def rows_that_share_a_vector(xp, new, m, n):
    return xp.sum(xp.sign(new(m, n, dtype="i8")) * new(n), (1,), False)


@family(None, [(7, 40, 1024), (2, 130, 1031), (3, 33, 4096)], data=["whole"])
def few_rows_by_a_matrix(xp, new, m, k, n):
    return xp.sum(new(m // 2, 2, k)[:, :, :, None] * new(k, n), (2,), False)


@family(None, [(16, 5, 66), (11, 7, 67), (8, 70, 34)], FLOATS[2:] + ["i32"], ["whole"], True)
def convolution_layer(xp, new, filters, channels, side):
    x, w = xp.sign(new(1, channels, side, side)), new(filters, channels, 2, 2)
    corners = [(slice(i, side - 1 + i), slice(i, i + 1)) for i in range(2)]
    sums = [
        xp.sum(x[:, :, y, z] * w[:, :, i, j], (1,), False) for y, i in corners for z, j in corners
    ]
    return sums[0] + sums[1] + sums[2] + sums[3]


@family(None, [(70, 3), (65, 2), (500, 3), (300, 7)], FLOATS[2:], ["whole"])
def forces_between_pairs(xp, new, n, components):
    p = xp.sign(new(n, components))
    d = p[None] - p[:, None]
    return xp.sum(d * xp.floor(16 / (xp.sum(d * d, (-1,), True) + 1)), (1,), False)


@family(None, [(100, 50, 5), (67, 70, 8), (3000, 9, 16)], FLOATS[2:] + ["i32"], ["whole"])
def nearest_centre(xp, new, m, n, k):
    d = new(m, k)[:, None] - new(n, k)[None]
    return xp.argmin(xp.sum(d * d, (2,), False), (1,), False)


@family("patches", [(2**19, 3), (2**19 + 7, 2), (2**18 + 1, 4)])
def uneven_channels(xp, new, n, channels):
    with_alpha = new(n, channels + 1)
    return with_alpha[:, :channels] * with_alpha[:, channels:] + new(n, channels)


@family("elementwise", [(40, 50), (33, 67), (300, 512)])
def gathers_from_neighbours(xp, new, m, n):
    flat, at = new(m * n), xp.reshape(xp.arange(0, m * n, 1, "i32"), (m, n)) + new(m, n, dtype="i8")
    return sum(xp.take(flat, at + i, 0, border) for i, border in enumerate(BORDERS))


@family("rows", ROWS, DTYPES, ["special"])
def row_extremes(xp, new, m, n):
    a = new(m, n)
    return [reduce(a, (1,), False) for reduce in (xp.argmin, xp.argmax, xp.min, xp.max)]


@family("rows", [(40001,), (8191,), (1,), (5,), (8193,), (2**17 + 1,), (2**20,)])
def dot(xp, new, n):
    return xp.sum(new(n) * new(n), None, False)


@family("rows", [(5, 7, 90), (31, 3, 33), (64, 2, 300), (3, 40, 5)], DTYPES)
def outer_and_inner_axes(xp, new, k, m, n):
    a = new(k, m, n + 1)[:, :, 1:]
    return [reduce(a, (0, 2), True) for reduce in (xp.sum, xp.max, xp.any, xp.all)]


@family("columns", COLUMNS)
def column_sums(xp, new, m, n):
    return xp.sum(new(m, n) * new(m, n), (0,), False)


@family("columns", COLUMNS, DTYPES, ["special"])
def middle_axis_extremes(xp, new, m, n):
    a = new(2, m, n)
    return [reduce(a, (1,), False) for reduce in (xp.argmin, xp.argmax, xp.max)]


@family(None, [(37, 100), (3, 9001), (500, 3), (20001, 2), (1, 1)])
def moments(xp, new, m, n):
    a = new(m, n)
    along_rows = [xp.mean(a, (1,), False), xp.var(a, (1,), False, 0)]
    return [*along_rows, xp.std(a, (0,), False, 1), xp.prod(xp.sign(a), (0,), False)]


@family(
    "resident",
    RESIDENT + [(7, n + extra) for n in CLASSES[:-1] for extra in (0, 1)],
    data=["whole"],
)
def rows_with_consumers(xp, new, m, n):
    a = new(m, n)
    below = a - xp.max(a, (-1,), True)
    total = xp.sum(xp.minimum(below, 1), (-1,), True)
    return [below * new(n) + total, total]


@family("resident", RESIDENT, FLOATS, ["real"], approximate=True)
def softmax(xp, new, m, n):
    x = new(m, n)
    e = xp.exp(x - xp.max(x, (-1,), True))
    return xp.astype(e / xp.sum(e, (-1,), True), "f64") * (n / 8)


@family("resident", RESIDENT, FLOATS, ["real"], approximate=True)
def layer_norm(xp, new, m, n):
    x = new(m, n)
    d = x - xp.mean(x, (-1,), True)
    return d / xp.sqrt(xp.mean(d * d, (-1,), True) + 1e-5) * new(n) + new(n)


@family("resident", RESIDENT, FLOATS, ["real"], approximate=True)
def log_sum_exp(xp, new, m, n):
    x = new(m, n)
    top = xp.max(x, (-1,), True)
    return xp.log(xp.sum(xp.exp(x - top), (-1,), True)) + top


@family(None, RESIDENT_COLUMNS, data=["whole"])
def columns_with_consumers(xp, new, m, n):
    a = new(2, m, n)
    return a * xp.sum(a, (1,), True) - xp.max(a, (1,), True)


@family(None, RESIDENT_COLUMNS, data=["whole"])
def columns_into_rows(xp, new, m, n):
    a = new(2, m, n).T
    return xp.argmax(a - xp.min(a, (2,), True), (2,), True) + a * new(m)


@family(None, RESIDENT_COLUMNS, data=["whole"])
def rows_into_columns(xp, new, m, n):
    a = new(2, n, m)
    return (a - xp.max(a, (2,), True)).T


@family(None, [(40, 50), (7, 333), (300, 5)], data=["whole"])
def reductions_along_different_axes(xp, new, m, n):
    a = new(2, m, n)
    return a * xp.sum(a, (1,), True) - xp.max(a, (0, 2), True)


@family("resident", [(5, 300), (40, 64)], data=["whole"])
def halves_with_a_shared_row(xp, new, m, n):
    """The row's load is put off until the packed subtraction that reads it."""
    a = new(m, n, dtype="bf16")
    return a * xp.sum(a, (1,), True) - new(n, dtype="bf16")


@family("contraction", [PRODUCTS[0], (257, 19, 260), *PRODUCTS[1:], (1501, 5, 1500)])
def max_plus(xp, new, m, k, n):
    return xp.max(new(m, k)[:, :, None] + new(k, n)[None], (1,), False)


@family("contraction", PRODUCTS)
def batched_product(xp, new, m, k, n):
    return xp.sum(new(2, k, m).T[:, :, :, None] * new(2, k, n)[:, None], (2,), False)


@family("contraction", PRODUCTS[:4], data=["whole"])
def product_with_consumer(xp, new, m, k, n):
    return xp.maximum(xp.sum(new(m, k)[:, None] * new(n, k)[None], (2,), False) + new(n), 1)


@family("contraction", PRODUCTS, DTYPES[1:5] + FLOATS, ["whole", "special"])
def nearest_coordinate(xp, new, m, k, n):
    d = xp.abs(new(m, k)[:, None] - new(n, k, dtype="i8")[None])
    return [xp.argmin(d, (2,), False), xp.min(d, (2,), False)]


@family(None, PRODUCTS[:5], FLOATS[2:] + ["i32"], ["whole"])
def nearest_neighbour(xp, new, m, k, n):
    d = new(m, k)[:, None] - new(n, k)[None]
    return xp.argmin(xp.sum(d * d, (2,), False), (1,), False)
