"""Workloads from many fields. Each group was written, and measured, before afc was tuned for it."""

from problems import Operand as In
from problems import Workload as Row
from problems import group
from product_rows import SCALES, conv


def pixels(shape: str, dtype: str = "u8") -> In:
    return In(shape, 0, 256, dtype)


def bases(shape: str) -> In:
    return In(shape, 0, 4, "u8")


def wave_step() -> str:
    """Of the eighth order in three dimensions."""

    def shifted(axis: int, by: int) -> str:
        ranges = (f"{4 + by}:{by - 4 or ''}" if a == axis else "4:-4" for a in range(3))
        return f"u[{', '.join(ranges)}]"

    rings = (
        f"{weight}*({' + '.join(shifted(axis, by) for axis in range(3) for by in (-far, far))})"
        for far, weight in enumerate((1.6, -0.2, 0.0254, -0.0018), 1)
    )
    return f"u, old, c: m = {shifted(0, 0)}; 2*m - old + c*(-8.54*m + {' + '.join(rings)})"


ROTATE = """q, v: w = q[:, 0]; x = q[:, 1]; y = q[:, 2]; z = q[:, 3];
    a = 2*(y*v[:, 2] - z*v[:, 1]); b = 2*(z*v[:, 0] - x*v[:, 2]); c = 2*(x*v[:, 1] - y*v[:, 0]);
    v + stack((w*a + y*c - z*b, w*b + z*a - x*c, w*c + x*b - y*a), 1)"""
KMERS = "x: b = i32(x); " + " | ".join(f"b[:, {i}:{i - 10 or ''}] << {2 * i}" for i in range(11))
MOTIF = "x, w: b = i32(x); " + " + ".join(
    f"take(w[{i}], b[{i}:{i - 11 or ''}], 0, mode='clip')" for i in range(12)
)

# fmt: off
FIELD_ROWS = group("other products",
    Row("kalman_update", "k, h, p: p - k @ (h @ p)", (700001,),
        [In("a,12,5"), In("a,5,12"), In("a,12,12")], scale=32, share=60),
    Row("derivatives", """u, d: einsum('li,eijk->eljk', d, u) + einsum('lj,eijk->eilk', d, u)
        + einsum('lk,eijk->eijl', d, u)""", (60013,), [In("a,10,10,10"), In("10,10")], scale=16,
        share=60),
    Row("batch_17", "a, b: a.mT @ b", (90001,), [In("a,17,19"), In("a,17,13")], "f64", scale=8,
        share=60),
    Row("solves_7", "a, b: solve(a + 9*f32(eye(7)), b)", (500009,), [In("a,7,7"), In("a,7,3")],
        share=60),
    Row("zero_points", """q, s, z, x: w = reshape(f32(stack((q & 15, q >> 4), 3)), ({a}, {b}, 64));
        x @ reshape((w - f32(z)[:, :, None]) * f32(s)[:, :, None], ({a}, -1)).T""", (37888, 56),
        [pixels("a,b,32"), SCALES, In("a,b", 6, 10, "u8"), In("1,64*b")], scale=8, share=65),
    Row("linear_q8_3", """q, s, x: x @ ((f32(q) - 128) * repeat(f32(s), 32, 1)).T""", (27648, 160),
        [pixels("a,32*b"), SCALES, In("3,32*b")], scale=128, bound="other"),
    conv("conv_5x5", "stride=2, padding=2", (48, 75, 96), "a,48,b,b", "c,48,5,5", bound="other"),
    conv("conv_3d", "padding=1", (4, 45), "a,32,b,b,b", "48,32,3,3,3", dtype="bf16", bound="other"),
    Row("attention_gqa", "q, k, v: attention(q, k, v, causal=True)", (4, 1777),
        [In("a,24,b,128"), *[In("a,6,b,128")] * 2], "bf16", scale=0.25, bound="other",
        cpu=(1, 901)),
    Row("cross_attention", "q, k, v: attention(q, k, v)", (8, 4100, 77),
        [In("a,8,b,40"), *[In("a,8,c,40")] * 2], bound="other"),
    unswept="all",
) | group("other fields",
    # Video
    Row("chroma", """x, w: blocks = reshape(sum(f32(x) * w, 3), ({a}, {b}, 2, {c}, 2));
        u8(mean(blocks, (2, 4)) + 128)""", (48, 539, 959),
        [pixels("a,2*b,2*c,3"), In("3", -0.15, 0.15)], result="u8"),
    Row("block_motion", """a, b: d = abs(i16(a) - i16(b));
        i32(sum(reshape(d, ({a}, {b}, 16, {c}, 16)), (2, 4)))""", (120, 67, 119),
        [pixels("a,16*b,16*c")] * 2, result="i32", scale=0),
    Row("alpha_blend", """top, under: alpha = f32(top[..., 3:]) / 255;
        u8(alpha*f32(top[..., :3]) + (1 - alpha)*f32(under) + 0.5)""", (30, 1079, 1917),
        [pixels("a,b,c,4"), pixels("a,b,c,3")], result="u8"),
    Row("deinterlace", """x: between = u8((i16(x[:, :-1]) + i16(x[:, 1:]) + 1) >> 1);
        reshape(stack((x[:, :-1], between), 2), ({a}, -1, {c}))""", (500, 289, 718),
        [pixels("a,b,c")], result="u8", scale=0),
    Row("tone_curve", "x, curve: u8(take(curve, i32(x), 0, mode='clip'))", (40, 1081, 1921),
        [In("a,b,c", 0, 1024, "i16"), In("1024", 0, 255)], result="u8"),
    # Seismic
    Row("gain_control", """x: e = cumulative_sum(x*x, axis=1);
        x[:, 25:-26] * rsqrt((e[:, 51:] - e[:, :-51]) / 51 + 0.01)""", (40009, 3001), [In("a,b")],
        scale=128),
    Row("semblance", "x: sum(x, 1)**2 / (47*sum(x*x, 1))", (2003, 1501), [In("a,47,b")]),
    Row("wave_step", wave_step(), (301, 401, 403),
        [In("a+8,b+8,c+8"), In("a,b,c"), In("a,b,c", 0, 0.1)], scale=4),
    Row("first_break", "x: argmax(abs(x[:, 1:] - x[:, :-1]), 1)", (90001, 1751), [In("a,b")],
        result="i64", scale=0, reference_rounds=True),
    Row("mute", """x, t, start: where(t > start[:, None], x / max(abs(x), 1, keepdims=True), 0)""",
        (50021, 2251), [In("a,b"), In("b"), In("a")]),
    # Genomics
    Row("gc_content", "x: mean(f32((x == 1) | (x == 2)), 1)", (3000017,), [bases("a,151")]),
    Row("kmers", KMERS, (1000003,), [bases("a,151")], result="i32", scale=0),
    Row("barcodes", "x, known: i32(min(sum(x[:, None] != known, 2), 1))", (2000003,),
        [bases("a,14"), bases("97,14")], result="i32", scale=0, bound="other"),
    Row("motif_scan", MOTIF, (10**8 + 7,), [bases("a"), In("12,4")], scale=4),
    Row("genotypes", """g: x = f32(g); p = mean(x, 0) / 2; (x - 2*p) / sqrt(2*p*(1 - p) + 0.001)""",
        (40009, 2503), [In("b,a", 0, 3, "i8")], scale=2),
    # Robotics
    Row("rotate", ROTATE, (20000003,), [In("a,4"), In("a,3")], scale=8),
    Row("point_cloud", """depth, u, v: z = 0.001*f32(depth); stack((z*u, z*v[:, None], z), 3)""",
        (150, 479, 847), [In("a,b,c", 0, 8000, "i16"), In("c"), In("b")]),
    Row("beam_model", """seen, ranges: d = (ranges - seen) / 0.2;
        sum(log(0.9*exp(-0.5*d*d) + 0.1), 1)""", (700001,), [In("181"), In("a,181")], scale=64),
    Row("closest_point", "p, q: d = p[:, None] - q; min(sum(d*d, 2), 1)", (30011, 20021),
        [In("a,3"), In("b,3")], bound="other"),
    Row("arm_tip", """q, links: angle = cumulative_sum(q, axis=1);
        stack((sum(links*cos(angle), 1), sum(links*sin(angle), 1)), 1)""", (15000017,),
        [In("a,7"), In("7", 0, 1)], scale=8),
    # Weather
    Row("dew_point", """t, humidity: g = log(humidity) + 17.625*t / (243.04 + t);
        243.04*g / (17.625 - g)""", (74, 721, 1440), [In("a,b,c", -30, 40), In("a,b,c", 0.1, 1)],
        scale=64),
    Row("vorticity", """u, v, width: east = roll(v, -1, 2) - roll(v, 1, 2);
        east[:, 1:-1] / width[1:-1, None] - (u[:, 2:] - u[:, :-2]) / 55.6""", (137, 451, 901),
        [In("a,b,c"), In("a,b,c"), In("b", 1, 56)]),
    Row("geopotential", """t, q, p: thickness = 287.06*t*(1 + 0.61*q) * log(p[1:] / p[:-1]);
        cumulative_sum(thickness, axis=0)""", (361, 1441),
        [In("137,a,b", 200, 300), In("137,a,b", 0, 0.02), In("138,a,b", 1, 2)], scale=10**6),
    Row("ensemble_score", """x, seen: spread = mean(abs(x[:, None] - x), (0, 1));
        mean(abs(x - seen), 0) - 0.5*spread""", (1038241,), [In("51,a"), In("a")], bound="other"),
    Row("anomalies", "x: x - mean(x, 0)", (361, 721), [In("43,12,a,b")]),
    # Statistics
    Row("skewness", """x: d = x - mean(x, 1, keepdims=True); mean(d**3, 1) / mean(d**2, 1)**1.5""",
        (200003, 777), [In("a,b")], scale=4),
    Row("bootstrap", "x, i: mean(take(x, i, 0, mode='clip'), 1)", (20011, 5003),
        [In("b"), In("a,b", 0, "b", "i32")]),
    Row("density", "grid, x: mean(exp(-0.5*((grid[:, None] - x) / 0.07)**2), 1)", (500009, 1001),
        [In("b"), In("a")], bound="other"),
    Row("chi_square", """o: e = sum(o, 2, keepdims=True) * sum(o, 1, keepdims=True);
        e = e / sum(o, (1, 2), keepdims=True); sum((o - e)**2 / e, (1, 2))""", (8000009,),
        [In("a,3,5", 1, 50)], scale=100),
    Row("logistic", "x, w, y: (1 / (1 + exp(-(x @ w))) - y) @ x", (3000017,),
        [In("a,37"), In("37"), In("a", 0, 1)], scale=10**6),
    unswept="all",
) | group("further fields",
    Row("edges", """x: p = i16(x); across = p[:, :, 2:] - p[:, :, :-2]; down = p[:, 2:] - p[:, :-2];
        a = across[:, :-2] + 2*across[:, 1:-1] + across[:, 2:];
        b = down[:, :, :-2] + 2*down[:, :, 1:-1] + down[:, :, 2:];
        u8(minimum(abs(a) + abs(b), 255))""", (90, 1083, 1925), [pixels("a,b,c")], result="u8",
        scale=0),
    Row("frame_error", "a, b: d = f32(a) - f32(b); log10(mean(d*d, (1, 2, 3)))", (71, 719, 1279),
        [pixels("a,b,c,3")] * 2),
    Row("thumbnails", """x: u8(mean(f32(reshape(x, ({a}, {b}, 3, {c}, 3, 3))), (2, 4)))""",
        (60, 359, 641), [pixels("a,3*b,3*c,3")], result="u8"),
    Row("trigger", """x: e = x*x; short = mean(sliding_window_view(e[:, 20:], 5, 1), 2);
        max(short / (mean(sliding_window_view(e, 25, 1), 2) + 0.01), 1)""", (30011, 2999),
        [In("a,b")], bound="other"),
    Row("slant_stack", "x, w, at: sum(take(x, at, 0, mode='clip') * w, 1)", (1500007,),
        [In("250007"), In("59"), In("a,59", 0, 250007, "i32")], scale=8),
    Row("read_quality", "q: sum(10.0**(3.3 - 0.1*f32(q)), 1)", (2500009,),
        [In("a,101", 35, 75, "u8")], scale=8),
    Row("base_counts", """x: a = sum(x == 0, 0); c = sum(x == 1, 0); g = sum(x == 2, 0);
        i32(stack((a, c, g, sum(x == 3, 0)), 1))""",
        (12007, 29903), [bases("a,b")], result="i32", scale=0),
    Row("expression", "c: log1p(10000 * c / sum(c, 1, keepdims=True))", (6007, 18211),
        [In("a,b", 0, 9)]),
    Row("skinning", "m, p: sum(m[:, :, :3] * p[:, None], 2) + m[:, :, 3]", (12000017,),
        [In("a,3,4"), In("a,3")], scale=2),
    Row("rollout_cost", """u, goal: x = cumulative_sum(0.05*u, axis=1);
        sum((x - goal)**2, (1, 2)) + 0.1*sum(u*u, (1, 2))""", (700001,), [In("a,49,3"), In("3")],
        scale=8),
    Row("wind", "u, v: stack((hypot(u, v), atan2(-u, -v)), 0)", (53, 721, 1441), [In("a,b,c")] * 2),
    Row("hot_days", "t, limit: i32(sum(t > limit, 0))", (365, 601, 901), [In("a,b,c"), In("b,c")],
        result="i32", scale=0),
    Row("zonal_flux", """v, t: mean((v - mean(v, 2, keepdims=True))
        * (t - mean(t, 2, keepdims=True)), 2)""", (137, 451, 1350), [In("a,b,c")] * 2),
    Row("divergence", "p, q: m = 0.5*(p + q); 0.5*sum(p*log(p/m) + q*log(q/m), 1)", (1900009,),
        [In("a,43", 0.01, 1)] * 2, scale=8),
    Row("weighted_fit", """x, y, w: total = sum(w, 0); dx = x - sum(w*x, 0)/total;
        sum(w*dx*y, 0) / sum(w*dx*dx, 0)""", (2000003,),
        [In("29,a"), In("29,a"), In("29,a", 0.1, 1)], scale=2),
    unswept="all",
)
# fmt: on
