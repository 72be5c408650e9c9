/* Fits the kernel of convolutions to the CPU. OpenBLAS would copy the weights again for each tile,
 * and oneDNN in each call, which costs a half on a small batch. */
#include "kernel/convolution.h"

#include <stddef.h>

#include "core/integers.h"
#include "cpu/generate/skeleton.h"
#include "kernel/device.h"
#include "kernel/kernel_call.h"

extern const char embedded_kernel_basics[], embedded_cpu_prelude[], embedded_cpu_math[],
    embedded_cpu_convolution[], embedded_cpu_entry[];

/* Chosen on an EPYC and a Xeon. */
enum {
  TILE = 208,       /* positions */
  PANEL_ROWS = 160, /* of which a strip fits the first cache */
  MOST_SUMS = 256,  /* rows */
  MIN_PART = 32,    /* of the filters, which share the cost of filling a panel */
  BLOCKS_PER_THREAD = 4,
  MIN_FILTERS = 4, /* with fewer of these or of the rows, a generated kernel is faster */
  MIN_ROWS = 8,
};

static void generate(const target *t, const void *constants, program *p, tiling *chosen) {
  (void)t;
  enum { SPARE_ROWS = 64, MOST_PITCH = TILE + 16 }; /* for the rest of what the kernel keeps */
  const convolution *c = constants;
  int bytes = (PANEL_ROWS + MOST_SUMS + SPARE_ROWS) * MOST_PITCH * dtype_bytes((afc_dtype)c->dtype);
  ((cpu_tiling *)chosen)->scratch_bytes = bytes;
  snprintf(p->name, sizeof p->name, "afc_convolution_%s", afc_dtype_name((afc_dtype)c->dtype));
  snprintf(p->details, sizeof p->details, "panels of %d x %d", PANEL_ROWS, TILE);
  text_printf(&p->source,
              "#define KERNEL_NAME %s\n#define INDEX_BITS 64\n#define IS_F64 %d\n"
              "#define IS_TRANSPOSED %d\n#define RANK %d\n#define MAX_SPATIAL_AXES %d\n"
              "#define TILE %d\n#define PANEL_ROWS %d\n#define MOST_SUMS %d\n"
              "#define SCRATCH_BYTES %d\n",
              p->name, c->dtype == AFC_F64, c->kind == CONVOLUTION_TRANSPOSED, (int)c->rank,
              MAX_SPATIAL_AXES, TILE, PANEL_ROWS, MOST_SUMS, bytes);
  p->prelude_start = p->source.chars.count;
  text_printf(&p->source, "%s%s%s", embedded_kernel_basics, embedded_cpu_prelude,
              embedded_cpu_math);
  p->prelude_end = p->source.chars.count;
  text_printf(&p->source, "%s%s", embedded_cpu_convolution, embedded_cpu_entry);
}

/* The result's channels are cut into parts if the threads would have too few blocks otherwise. */
static int64_t count_blocks(const convolution *c, int threads) {
  bool is_forward = c->kind == CONVOLUTION_FORWARD;
  int64_t columns = c->batch;
  for (int axis = 0; axis < c->rank; axis++)
    columns *= c->axes[axis].positions;
  int64_t tiles = c->groups * (is_forward ? ceil_div(columns, TILE) : c->batch);
  int64_t wanted = threads > 1 && convolution_terms(c) > 16 * MIN_TASK_WORK
                       ? ceil_div(BLOCKS_PER_THREAD * (int64_t)threads, tiles)
                       : 1;
  if (!is_forward)
    return tiles * min64(wanted, c->channels);
  return tiles * max64(min64(wanted, c->filters / MIN_PART), ceil_div(c->filters, MOST_SUMS));
}

static afc_status accept(device *d, convolution *c, bool *is_accepted) {
  *is_accepted = c->filters >= MIN_FILTERS && c->channels * convolution_taps(c) >= MIN_ROWS;
  c->dtype = is_half(c->dtype) ? AFC_F32 : c->dtype;
  c->channels_last = 0;
  c->blocks = count_blocks(c, device_threads(d));
  return AFC_OK;
}

static const kernel_call call = {
    {.name = "convolution"}, offsetof(convolution, blocks) / sizeof(int64_t), generate};
const convolution_methods cpu_convolutions = {&call.call, accept};
