#include "problems/workload.h"

#include <string.h>

#include "harness/die.h"
#include "problems/formulas.h"

#define FORMULA(name) name##_record, name##_at
#define SOLVED(name) .solve = name##_solve, .record = name##_record, NULL, AFC_F32
#define BY_DATA .bound = BOUND_OTHER, .depends_on_data = true
#define BY_LIBRARY .bound = BOUND_OTHER, .is_fixed = true
#define UNREPEATED(text) \
  { text, -1, 1, .has_no_period = true }
#define INDICES(text, extent) \
  { text, .dtype = "i32", .below = (extent), .has_no_period = true }

/* Terms of long sums are positive, so that a relative tolerance is tight, and small enough for the
 * sums to fit in f16. */
// clang-format off
const workload workloads[WORKLOAD_COUNT] = {
    {"add", FORMULA(add), AFC_F32, {64, 2048, 2048},
     {UNIT("a,b,c"), UNIT("a,b,c")}, "a,b,c", .scale = 1},
    {"bcast_add", FORMULA(add), AFC_F32, {64, 2048, 2048},
     {UNIT("a,b,c"), UNIT("c")}, "a,b,c", .scale = 1},
    {"saxpy", FORMULA(saxpy), AFC_F32, {1 << 27},
     {UNIT("a"), UNIT("a")}, "a", .scale = 2},
    {"bcast_xyz", FORMULA(add), AFC_F32, {1 << 26},
     {UNIT("a,3"), UNIT("3")}, "a,3", .scale = 1},
    {"bcast_odd", FORMULA(add), AFC_F32, {257, 1021, 1023},
     {UNIT("a,b,c"), UNIT("b,1")}, "a,b,c", .scale = 1},
    {"tile_2d", tile_2d_record, add_at, AFC_F32, {128, 128, 125, 125},
     {UNIT("a*c,b*d"), UNIT("c,d")}, "a*c,b*d", .scale = 1},
    {"huge_bcast", FORMULA(add), AFC_BF16, {1100, 2048, 2048},
     {UNIT("a,b,c"), UNIT("c")}, "a,b,c", .scale = 1, .gpu_only = true},
    {"transpose_add", FORMULA(transpose_add), AFC_F32, {16384, 16384},
     {UNIT("a,b"), UNIT("b,a")}, "a,b", .scale = 1, .cpu_extents = {4096, 8192}},
    {"image_norm", FORMULA(image_norm), AFC_F32, {256, 512, 512},
     {TYPED(u8, "a,b,c,3", 0, 256), RANGED("3", 100, 130), RANGED("3", 0.01, 0.02)}, "a,3,b,c",
     .scale = 1},
    {"stencil", FORMULA(stencil), AFC_F32, {16384, 16384},
     {UNIT("a,b")}, "a-2,b-2", .scale = 1, .cpu_extents = {4096, 8192}},
    {"bias_gelu", FORMULA(bias_gelu), AFC_BF16, {32768, 8192},
     {RANGED("a,b", -2, 2), UNIT("b")}, "a,b", .scale = 1},
    {"black_scholes", FORMULA(black_scholes), AFC_F32, {1 << 26},
     {RANGED("a", 10, 50), RANGED("a", 10, 50), RANGED("a", 0.25, 10)}, "a",
     .extra_outputs = 1, .scale = 50},
    {"adam", FORMULA(adam), AFC_F32, {1 << 26},
     {UNIT("a"), UNIT("a"), UNIT("a"), RANGED("a", 0.01, 1)}, "a",
     .extra_outputs = 2, .scale = 0.1},
    {"dot", FORMULA(dot), AFC_F32, {1 << 28},
     {RANGED("a", 0, 1.0 / 64), RANGED("a", 0, 1.0 / 64)}, "", .reduces = true},
    {"column_sum", FORMULA(column_sum), AFC_F32, {16384, 16384},
     {RANGED("a,b", 0, 1), RANGED("a,b", 0, 1)}, "b", .reduces = true, .cpu_extents = {4096, 8192}},
    {"softmax", FORMULA(softmax), AFC_F32, {65536, 4096},
     {RANGED("a,b", -2, 2)}, "a,b", .scale = 1e-4, .reduces = true},
    {"layernorm", FORMULA(layernorm), AFC_F32, {65536, 4096},
     {RANGED("a,b", -1, 3), UNIT("b"), UNIT("b")}, "a,b", .scale = 2, .reduces = true},
    {"distances", FORMULA(distances), AFC_F32, {16384, 16384},
     {UNIT("a,3"), UNIT("b,3")}, "a,b", .scale = 1, .reduces = true, .cpu_extents = {4096, 8192}},
    {"max_plus", FORMULA(max_plus), AFC_F32, {4096, 4096, 4096},
     {UNIT("a,b"), UNIT("b,c")}, "a,c", .bound = BOUND_ARITHMETIC, .reduces = true,
     .cpu_extents = {1024, 1024, 1024}},
    {"small_chain", FORMULA(small_chain), AFC_F32, {1024},
     {UNIT("a"), UNIT("a")}, "a", .scale = 1, .bound = BOUND_OVERHEAD, .cpu_extents = {1024}},

    {"lattice", FORMULA(lattice), AFC_F32, {4000, 4000},
     {RANGED("9,a,b", 0.05, 0.15)}, "9,a,b", .scale = 0.2, .is_untuned = true},
    {"rope", FORMULA(rope), AFC_F16, {32, 32, 2048, 64},
     {UNIT("a,b,c,d*2"), UNIT("c,d"), UNIT("c,d")}, "a,b,c,d*2", .scale = 1, .is_untuned = true},
    {"warp", FORMULA(warp), AFC_F32, {4096, 4096},
     {UNIT("a,b"), RANGED("a,b", -4, 4), RANGED("a,b", -4, 4)}, "a,b", .scale = 2,
     .is_untuned = true, .needs_f32 = true},
    {"gray", FORMULA(gray), AFC_F32, {16000, 16000},
     {TYPED(u8, "a,b,3", 0, 256), RANGED("3", 1, 1.6)}, "a,b", .output_dtype = "u8", .scale = 1,
     .reduces = true, .is_untuned = true},
    {"matvec_i8", FORMULA(matvec_i8), AFC_F32, {32000, 16384},
     {TYPED(i8, "a,b", 0, 128), RANGED("b", 0, 1.0 / 64)}, "a", .reduces = true, .is_untuned = true},
    {"variance", FORMULA(variance), AFC_F32, {250000, 1000},
     {RANGED("a,b", -1, 3)}, "b", .reduces = true, .is_untuned = true},
    {"nbody", FORMULA(nbody), AFC_F32, {30000},
     {UNIT("a,3"), RANGED("a", 0, 1.0 / 1024)}, "a,3", .scale = 16, .bound = BOUND_OTHER,
     .reduces = true, .is_untuned = true, .cpu_extents = {10000}},
    {"mandelbrot", FORMULA(mandelbrot), AFC_F32, {4096, 4096},
     {RANGED("a,b", -2, 1), UNIT("a,b")}, "a,b", .bound = BOUND_OTHER, .is_untuned = true,
     .needs_f32 = true},
    {"conv3", FORMULA(conv3), AFC_F32, {32, 130, 16, 32},
     {RANGED("a,c,b,b", 0, 1), RANGED("d,c,3,3", 0, 1)}, "a,d,b-2,b-2", .bound = BOUND_OTHER,
     .reduces = true, .is_untuned = true},

    {"blur", FORMULA(blur), AFC_F32, {12000, 12000},
     {UNIT("a,b"), RANGED("9", 0, 0.2)}, "a,b", .scale = 1},
    {"correlate", FORMULA(correlate), AFC_F32, {8192, 8192},
     {UNIT("a,b"), RANGED("7,7", 0, 0.04)}, "a,b", .scale = 1},
    {"join", FORMULA(join), AFC_F32, {1 << 22},
     {{"a", -1, 1, .copies = JOINED_PIECES}}, "a*8*4", .scale = 1},
    {"stencil_3d", FORMULA(stencil_3d), AFC_F32, {512, 512, 512},
     {UNIT("a,b,c")}, "a,b,c", .scale = 6},
    {"byte_filter", FORMULA(byte_filter), AFC_F32, {16384, 16384},
     {TYPED(u8, "a,b", 0, 256)}, "a,b", .output_dtype = "u8"},
    {"short_rows", FORMULA(short_rows), AFC_F32, {12000000},
     {RANGED("a,7*3", 0, 1)}, "a", .reduces = true},
    {"batch_norm", FORMULA(batch_norm), AFC_F32, {128, 128, 112},
     {RANGED("a,b,c,c", -1, 3)}, "a,b,c,c", .scale = 2, .reduces = true},
    {"three_sums", FORMULA(three_sums), AFC_F32, {65536, 4096},
     {RANGED("a,b", 0, 1)}, "a", .extra_outputs = 2, .reduces = true},

    {"floor_divide", FORMULA(floor_divide), AFC_F32, .cpu_extents = {1 << 22},
     .inputs = {TYPED(i32, "a", -1e6, 1e6)}, "a", .output_dtype = "i32", .cpu_only = true},
    {"argmax", FORMULA(argmax), AFC_F32, .cpu_extents = {2048, 2048},
     .inputs = {UNIT("a,b")}, "a", .output_dtype = "i64", .reduces = true, .cpu_only = true},
    {"masked_exp", FORMULA(masked_exp), AFC_F32, .cpu_extents = {1 << 22},
     .inputs = {RANGED("a", -400, 1)}, "a", .scale = 1e-4, .cpu_only = true},
    {"row_power", FORMULA(row_power), AFC_F64, .cpu_extents = {1000, 1000},
     .inputs = {UNIT("a,b"), RANGED("b", 1, 2)}, "a,b", .scale = 1, .cpu_only = true},
    {"median", FORMULA(median), AFC_F32, .cpu_extents = {1080, 1920},
     .inputs = {TYPED(u8, "a,b", 0, 256)}, "a,b", .output_dtype = "u8", .cpu_only = true},
    {"few_rows", FORMULA(few_rows), AFC_F32, .cpu_extents = {31, 768, 3072},
     .inputs = {RANGED("a,b", 0, 1), RANGED("b,c", 0, 1)}, "a,c", .bound = BOUND_ARITHMETIC,
     .reduces = true, .cpu_only = true},

    {"scan", SOLVED(scan), {1 << 28}, {RANGED("a", -1.0 / 64, 1.0 / 64)}, "a", .scale = 1000},
    {"scan_fused", FORMULA(scan_fused), AFC_F32, {65536, 4096}, {UNIT("a,b")}, "a,b", .scale = 4},
    {"scan_columns", FORMULA(scan_columns), AFC_F32, {16384, 16384},
     {UNIT("a,b")}, "a,b", .scale = 64, .cpu_extents = {4096, 8192}},
    {"extract", SOLVED(extract), {1 << 28}, {RANGED("a", 0, 1)}, NULL, .depends_on_data = true},
    {"bincount", SOLVED(bincount), {1 << 30},
     {TYPED(u8, "a", 0, 256)}, "4*8*8", .output_dtype = "i64", .depends_on_data = true},
    {"histogram", SOLVED(histogram), {1 << 28},
     {RANGED("a", 0, 1)}, "5*5*5*8", .output_dtype = "i64", .depends_on_data = true},
    {"scatter_add", SOLVED(scatter), {1 << 26, 1 << 20},
     {INDICES("a", "b"), UNIT("a"), UNIT("b")}, "b", .scale = 8, BY_DATA},
    {"scatter_few", SOLVED(scatter), {1 << 22, 256, 32},
     {INDICES("a", "b"), UNIT("a,c"), UNIT("b,c")}, "b,c", .scale = 128, BY_DATA},
    {"sort", SOLVED(sort), {1 << 26}, {UNREPEATED("a")}, "a", BY_DATA},
    {"argsort", SOLVED(argsort), {1 << 26}, {UNREPEATED("a")}, "a", .output_dtype = "i64", BY_DATA},
    {"sort_rows", FORMULA(sort_rows), AFC_F32, {65536, 1000}, {UNIT("a,b")}, "a,b", BY_DATA},
    {"top_k", FORMULA(top_k), AFC_F32, {4096, 50257}, {UNIT("a,b")}, "a,5*5*2", BY_DATA},
    {"long_median", SOLVED(long_median), {1 << 26}, {UNREPEATED("a")}, "", .scale = 1, BY_DATA},
    {"searchsorted", FORMULA(searchsorted), AFC_F32, {1 << 27, 4096},
     {UNIT("a"), {"b", -1, 1, .pattern = ASCENDING}}, "a", .output_dtype = "i64", BY_DATA},

    {"matmul_f32", FORMULA(matmul), AFC_F32, {4096}, {UNIT("a,a"), UNIT("a,a")}, "a,a",
     .scale = 128, BY_LIBRARY, .cpu_extents = {2048}},
    {"matmul_f64", FORMULA(matmul), AFC_F64, {4096}, {UNIT("a,a"), UNIT("a,a")}, "a,a",
     .scale = 128, BY_LIBRARY, .cpu_extents = {2048}},
    {"matmul_bf16", FORMULA(matmul), AFC_BF16, {8192}, {UNIT("a,a"), UNIT("a,a")}, "a,a",
     .scale = 1, BY_LIBRARY, .gpu_only = true},
    {"gram", FORMULA(gram), AFC_F32, {1 << 22, 64}, {UNIT("a,b")}, "b,b", .scale = 1 << 23, BY_LIBRARY},
    {"dense_gelu", FORMULA(dense_gelu), AFC_BF16, {8192, 4096},
     {UNIT("a,b"), RANGED("b,b", -1.0 / 32, 1.0 / 32), UNIT("b")}, "a,b", .scale = 1, BY_LIBRARY,
     .gpu_only = true},
    {"tiny_products", FORMULA(tiny_products), AFC_F32, {1000000},
     {UNIT("a,3,3"), UNIT("a,3,3")}, "a,3,3", .scale = 1, BY_LIBRARY},
    {"tiny_solves", FORMULA(tiny_solves), AFC_F32, {1000000},
     {UNIT("a,3,3"), UNIT("a,3,1")}, "a,3,1", .scale = 1, BY_LIBRARY},
    {"tiny_inverses", FORMULA(tiny_inverses), AFC_F32, {1000000},
     {UNIT("a,4,4")}, "a,4,4", .scale = 1, BY_LIBRARY},
    {"solve", FORMULA(solve), AFC_F64, {4096}, {UNREPEATED("a,a"), UNIT("a,4*4")}, "a,4*4",
     .scale = 1e4, BY_LIBRARY, .cpu_extents = {2048}},
    {"fft", FORMULA(fft), AFC_C64, {16384, 4096}, {UNIT("a,b")}, "a,b", .scale = 128, BY_LIBRARY},
    {"spectral", FORMULA(spectral), AFC_F32, {8192, 8192}, {UNIT("a,b"), RANGED("a,b/2+1", 0.5, 0.5)},
     "a,b", .scale = 1, BY_LIBRARY, .cpu_extents = {2048, 4096}},
    {"complex_chain", FORMULA(complex_chain), AFC_C64, {1 << 26},
     {UNIT("a"), TYPED(f32, "a", -1, 1)}, "a", .scale = 2, .is_fixed = true},
};

const workload bcast_4d =
    {"bcast_4d", FORMULA(add), AFC_F32, {64, 60, 250, 280},
     {UNIT("a,b,c,d"), UNIT("a,1,c,1")}, "a,b,c,d", .scale = 1};
// clang-format on

const workload *find_workload(const char *name) {
  for (int i = 0; i < WORKLOAD_COUNT; i++)
    if (strcmp(workloads[i].name, name) == 0)
      return &workloads[i];
  die("no workload is named %s", name);
}
