"""Workloads that are products, but not of two large dense matrices."""

from typing import Any

from problems import Operand as In
from problems import Workload as Row
from problems import group

TORCH = "torch.nn.functional"
NIBBLES = In("a,b,16", 0, 256, "u8")
SCALES = In("a,b", 0, 1 / 64, "f16")
PAIRS = """q, s, x: w = reshape(stack((q & 15, q >> 4), -1), ({a}, {b}, 32));
    x @ reshape((f32(w) - 8) * f32(s)[:, :, None], ({a}, -1)).T"""
MATMUL_4_BITS = {"onnxruntime": "q, s, x: matmul_4_bits(x, q, s)"}


def conv(name: str, options: str, extents: tuple[int, ...], x: str, w: str, **more: Any) -> Row:
    """Inputs are positive, so that a relative tolerance is tight."""
    inputs = [In(x, 0, 1), In(w, 0, 1 / 64)]
    return Row(name, f"x, w: conv(x, w, {options})", extents, inputs, scale=0, **more)


# fmt: off
PRODUCT_ROWS = group("products",
    Row("covariances", "f, p: f @ p @ f.mT", (1000003,), [In("a,9,9")] * 2, scale=16, share=60),
    Row("elements", "u, d: einsum('eijk,lj->eilk', u, d)", (200003,), [In("a,7,7,7"), In("7,7")],
        "f64", scale=4, share=60),
    Row("batch_24", "a, b: a @ b", (100003,), [In("a,24,24")] * 2, scale=8, share=60),
    Row("small_solves", "a, b: solve(a + 8*f32(eye(6)), b)", (1000003,),
        [In("a,6,6"), In("a,6,5")], share=60),
    Row("correlation", "x: d = x - mean(x, 0); z = d/sqrt(sum(d*d, 0)); z.T @ z", (200003, 301),
        [In("a,b")], scale=2, bound="other"),
    unswept="all",
) | group("packed weights",
    Row("matvec_q4", """q, s, x: sum(sum((f32(q & 15) - 8)*x[:, :16]
        + (f32(q >> 4) - 8)*x[:, 16:], 2)*f32(s), 1)""", (57344, 256),
        [NIBBLES, SCALES, In("b,32")], scale=8, share=65),
    Row("linear_q4", """q, s, x: w = (f32(concat((q & 15, q >> 4), -1)) - 8) * f32(s)[:, :, None];
        x @ reshape(w, ({a}, -1)).T""", (49152, 128), [NIBBLES, SCALES, In("2,32*b")],
        scale=8, share=65, cpu=(49152, 18)),
    Row("linear_q8", "q, s, x: x @ reshape(f32(q) * f32(s)[:, :, None], ({a}, -1)).T", (32003, 43),
        [In("a,b,128", -128, 128, "i8"), SCALES, In("1,128*b")], scale=128, share=65),
    Row("pairs_q4", PAIRS, (57344, 256), [NIBBLES, SCALES, In("1,32*b")], scale=8,
        share=65, cpu=(49152, 18), own=MATMUL_4_BITS),
    Row("pairs_q4_8", PAIRS, (28672, 256), [NIBBLES, SCALES, In("8,32*b")], scale=8, bound="other",
        own=MATMUL_4_BITS),
    unswept="all",
) | group("layers",
    Row("conv_layer", """x, w: windows = sliding_window_view(x, (3, 3), (2, 3));
        maximum(einsum('ncyxij,kcij->nkyx', windows, w), 0)""", (64, 58, 64),
        [In("a,c,b,b"), In("c,c,3,3")], scale=32,
        own={"torch": f"x, w: {TORCH}.conv2d(x, w).relu_()"}),
    conv("conv_stem", "stride=2, padding=3", (32, 224), "a,3,b,b", "64,3,7,7"),
    conv("conv_half", "padding=1", (32, 28, 256), "a,c,b,b", "c,c,3,3", dtype="f16"),
    conv("conv_grouped", "padding=1, groups=8", (32, 56), "a,128,b,b", "128,16,3,3", dtype="bf16"),
    conv("conv_depthwise", "padding=1, groups=144", (64, 56), "a,144,b,b", "144,1,3,3"),
    conv("conv_1d", "padding=4, dilation=2", (16, 3001, 192), "a,c,b", "c,c,5"),
    Row("attention", "q, k, v: attention(q, k, v)", (8, 1500, 12), [In("a,c,b,64")] * 3, "f16",
        scale=0.25),
    Row("attention_f32", "q, k, v: attention(q, k, v, causal=True)", (8, 1000, 12),
        [In("a,c,b,64")] * 3),
    Row("attention_cache", "q, k, v: attention(q, k, v)", (8, 8191),
        [In("a,32,1,128"), *[In("a,8,b,128")] * 2], "bf16", scale=0.1),
    bound="other", lead=0.87, unswept="all",
)
# fmt: on
