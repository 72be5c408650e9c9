"""Workloads at the uneven sizes of real data, and those that try one CPU thread against NumPy."""

from problems import Operand as In
from problems import Workload as Row
from problems import group

YUV420 = """y, u, v: l = 1.164*({t}(y) - 16); a = repeat(repeat({t}(u) - 128, 2, 1), 2, 2);
    b = repeat(repeat({t}(v) - 128, 2, 1), 2, 2);
    u8(clip(stack([l + 1.596*b, l - 0.392*a - 0.813*b, l + 2.017*a], 3), 0, 255))"""

MIXTURE = """x, m, s, w: l = w - 0.5*sum(((x[:, None] - m)/s)**2, 2);
    e = exp(l - max(l, 1, keepdims=True)); e/sum(e, 1, keepdims=True)"""

WENO5 = """u: a = u[:, :-4]; b = u[:, 1:-3]; c = u[:, 2:-2]; d = u[:, 3:-1]; e = u[:, 4:];
    p = 0.1 / (1e-6 + 13/12*(a - 2*b + c)**2 + 0.25*(a - 4*b + 3*c)**2)**2;
    q = 0.6 / (1e-6 + 13/12*(b - 2*c + d)**2 + 0.25*(b - d)**2)**2;
    r = 0.3 / (1e-6 + 13/12*(c - 2*d + e)**2 + 0.25*(3*c - 4*d + e)**2)**2;
    (p*(2*a - 7*b + 11*c) + q*(5*c - b + 2*d) + r*(2*c + 5*d - e)) / (6*(p + q + r))"""

NORM_BACKWARD = """x, g, w: d = x - mean(x, -1, keepdims=True);
    r = rsqrt(mean(d*d, -1, keepdims=True) + 1e-5); h = g*w;
    r*(h - mean(h, -1, keepdims=True) - d*r*r*mean(h*d, -1, keepdims=True))"""

HAVERSINE = """p, q: a = p[:, None]; b = q[None]; h = sin(0.5*(a[..., 0] - b[..., 0]))**2
    + cos(a[..., 0]) * cos(b[..., 0]) * sin(0.5*(a[..., 1] - b[..., 1]))**2; min(h, 1)"""

# fmt: off
UNEVEN_ROWS = group("uneven",
    Row("yuv420", YUV420, (64, 540, 960),
        [In("a,2*b,2*c", 0, 256, "u8"), *[In("a,b,c", 0, 256, "u8")] * 2], result="u8",
        share=80, unswept="f16"),
    Row("mixture", MIXTURE, (5000000,), [In("a,7"), In("13,7"), In("13,7", 1, 2), In("13")],
        bound="other"),
    Row("asian", "z: maximum(mean(100*exp(cumulative_sum(0.01*z - 0.01, axis=1)), 1) - 25, 0)",
        (1000000, 253), [In("a,b")], scale=100, share=80, unswept="f16"),
    Row("weno5", WENO5, (10000, 10006), [In("a,b")], scale=16, bound="other", unswept="f16"),
    Row("norm_backward", NORM_BACKWARD, (80000, 1153), [In("a,b"), In("a,b"), In("b")], scale=2,
        share=80),
    Row("heat_map", """x, y, w, z: put(z, i32(x*299)*300 + i32(y*299), w, 0, mode='clip',
        combine='add')""", (5 * 10**7,), [*[In("a", 0, 1)] * 2, In("a"), In("90000")], scale=1024,
        bound="other", reference_rounds=True, lead=0.75, unswept="f16 f64"),
    Row("max_pool", """x: windows = sliding_window_view(x, (3, 3), (2, 3));
        max(windows[:, :, ::2, ::2], (4, 5))""", (128, 64, 113), [In("a,b,c,c")], scale=0, share=80,
        own={"torch": "x: torch.nn.functional.max_pool2d(x, 3, 2)"}),
    Row("running_median", "x: median(sliding_window_view(x, 7, 1), 2)", (3001, 20011), [In("a,b")],
        share=80),
    Row("nearest_city", HAVERSINE, (20011, 9001), [In("a,2"), In("b,2")], bound="other"),
) | group("one thread",
    Row("remainder", "x: x % 0.7", (10**6,), [In("a", -100, 100)], reference_rounds=True),
    Row("sparse_mask", "x, keep: extract(keep, x)", (2 * 10**7,),
        [In("a"), In("a", 0, 1.0001, "bool")]),
    Row("early_exit", "x: any(x)", (5 * 10**7,), [In("a", 1, 2, "bool")], result="bool", scale=0),
    Row("argmax_i8", "x: argmax(x, 1)", (2003, 4001), [In("a,b", -128, 128)], "i8", result="i64",
        scale=0),
    Row("divide_u8", "x: x // 7", (10**7,), [In("a", 0, 256)], "u8", scale=0),
    only="cpu", bound="other",
)
# fmt: on
