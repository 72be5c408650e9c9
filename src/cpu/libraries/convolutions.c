/* Convolutions as products by OpenBLAS. A **panel** has a column for each position of a tile, and a
 * row for each tap of a few channels. It stays in the cache, so the windows are never stored.
 *
 * A forward convolution fills panels from the images, and multiplies the weights by them. A
 * transposed one gets its panels from a product, and adds them into the images. */
#include "kernel/convolution.h"

#include <math.h>
#include <string.h>

#include "core/error.h"
#include "core/integers.h"
#include "cpu/libraries/openblas.h"
#include "kernel/product.h"

/* Measured on an AMD EPYC. With fewer filters or rows than the least, a generated kernel is faster.
 */
enum {
  PANEL_ROWS = 256,
  PANEL_COLUMNS = 384,
  MIN_FILTERS = 4,
  MIN_ROWS = 8,
  MIN_PART = 32,
  TASK_TERMS = 1 << 19,
};
enum { LAST = MAX_SPATIAL_AXES - 1 };

typedef struct job {
  convolution c; /* with all the spatial axes, of which the first may have one element */
  char *arrays[CONVOLUTION_ARRAYS], *scratch;
  int64_t image, taps, positions; /* the products of those of the axes */
  int64_t panel_channels, scratch_bytes;
  /* An item is one of `parts` of the result's channels in a group. It has one of the `tiles` if the
   * convolution is forward. Transposed tiles overlap in the result, so it has all of one image. */
  int64_t tiles, parts, items, tasks;
} job;

typedef struct span {
  int64_t first, count;
} span;

static span share_of(int64_t total, int64_t parts, int64_t part) {
  int64_t first = total * part / parts;
  return (span){first, total * (part + 1) / parts - first};
}

/* ---- Panels ---- */

/* Columns of a panel's row that are evenly spaced in the images, from `start` in the first channel.
 */
typedef struct run {
  int64_t start;
  int32_t column, count;
} run;

/* Where the row of one tap lies, which is the same for all channels. */
typedef struct row_map {
  int run_count, zero_count;
  run runs[PANEL_COLUMNS];
  int16_t zeros[PANEL_COLUMNS]; /* the columns that see padding */
} row_map;

/* Of `count` positions in one line of an image, those at which the tap sees no padding. */
static run run_in_line(const job *j, int64_t position, int64_t count, int64_t tap) {
  const spatial_axis *last = &j->c.axes[LAST];
  int64_t start = 0, from = 0, to = 0, stride = 1;
  for (const spatial_axis *a = last; a >= j->c.axes; stride *= a->image, a--) {
    int64_t at = position % a->positions * a->stride + tap % a->taps * a->dilation - a->before;
    if (a == last) {
      to = min64(ceil_div(max64(a->image - at, 0), a->stride), count);
      from = min64(ceil_div(max64(-at, 0), a->stride), to);
      at += from * a->stride;
    } else if (at < 0 || at >= a->image) {
      return (run){0};
    }
    start += at * stride;
    position /= a->positions;
    tap /= a->taps;
  }
  start += position * j->c.groups * j->c.channels * j->image;
  return (run){start, (int32_t)from, (int32_t)(to - from)};
}

/* A tile's positions are counted over the whole batch. Lines are often short, so a forward run goes
 * on over the padding between them if it can: those columns are cleared afterwards. */
static void map_row(const job *j, span tile, int64_t tap, row_map *m) {
  const spatial_axis *last = &j->c.axes[LAST];
  m->run_count = m->zero_count = 0;
  for (int column = 0, count; column < tile.count; column += count) {
    int64_t position = tile.first + column;
    count = (int)min64(tile.count - column, last->positions - position % last->positions);
    run r = run_in_line(j, position, count, tap);
    for (int i = 0; i < count - r.count; i++)
      m->zeros[m->zero_count++] = (int16_t)(column + i + (i < r.column ? 0 : r.count));
    if (!r.count)
      continue;
    r.column += column;
    run *previous = m->run_count ? &m->runs[m->run_count - 1] : NULL;
    if (previous && j->c.kind == CONVOLUTION_FORWARD &&
        r.start - previous->start == (r.column - previous->column) * last->stride)
      previous->count = r.column + r.count - previous->column;
    else
      m->runs[m->run_count++] = r;
  }
}

#define DEFINE_MOVE_ROW(real)                                                                      \
  static inline void move_##real(const row_map *m, bool adds, int64_t step, real *restrict images, \
                                 real *restrict row) {                                             \
    for (const run *r = m->runs; r < m->runs + m->run_count; r++)                                  \
      for (int64_t i = 0; i < r->count; i++)                                                       \
        if (adds)                                                                                  \
          images[r->start + i * step] += row[r->column + i];                                       \
        else                                                                                       \
          row[r->column + i] = images[r->start + i * step];                                        \
    for (int i = 0; i < m->zero_count; i++)                                                        \
      row[m->zeros[i]] = 0;                                                                        \
  }
DEFINE_MOVE_ROW(float)
DEFINE_MOVE_ROW(double)

/* Fills a panel, or adds it into the images. */
static void move_panel(const job *j, span channels, span tile, char *panel) {
  row_map m;
  int64_t step = j->c.axes[LAST].stride;
  bool adds = j->c.kind == CONVOLUTION_TRANSPOSED;
  for (int64_t tap = 0; tap < j->taps; tap++) {
    map_row(j, tile, tap, &m);
    for (int64_t i = 0; i < channels.count; i++) {
      void *images = element_at(j->arrays[IMAGES], j->c.dtype, (channels.first + i) * j->image);
      void *row = element_at(panel, j->c.dtype, (i * j->taps + tap) * tile.count);
      if (j->c.dtype == AFC_F64)
        move_double(&m, adds, step, images, row);
      else if (step == 1) /* the usual strides are constants, so that their loops are vectorized */
        move_float(&m, adds, 1, images, row);
      else if (step == 2)
        move_float(&m, adds, 2, images, row);
      else
        move_float(&m, adds, step, images, row);
    }
  }
}

/* ---- Items ---- */

static char *features_at(const job *j, int64_t filter, int64_t position) {
  int64_t plane = position / j->positions * j->c.groups * j->c.filters + filter;
  return element_at(j->arrays[FEATURES], j->c.dtype,
                    plane * j->positions + position % j->positions);
}

static char *weights_at(const job *j, int64_t filter, int64_t channel) {
  return element_at(j->arrays[WEIGHTS], j->c.dtype, (filter * j->c.channels + channel) * j->taps);
}

/* A tile may run over several images, so its sums are copied out afterwards. */
static void convolve_item(const job *j, int64_t group, span filters, span tile, char *panel) {
  const convolution *c = &j->c;
  char *sums = element_at(panel, c->dtype, j->panel_channels * j->taps * tile.count);
  int columns = (int)tile.count, rows = (int)filters.count, leading = (int)(c->channels * j->taps);
  filters.first += group * c->filters;
  for (int64_t channel = 0; channel < c->channels; channel += j->panel_channels) {
    span channels = {group * c->channels + channel,
                     min64(j->panel_channels, c->channels - channel)};
    int depth = (int)(channels.count * j->taps);
    move_panel(j, channels, tile, panel);
    openblas_gemm(c->dtype)("N", "N", &columns, &rows, &depth, scalar_one(c->dtype), panel,
                            &columns, weights_at(j, filters.first, channel), &leading,
                            channel ? scalar_one(c->dtype) : scalar_zero(), sums, &columns);
  }
  for (int64_t column = 0, count; column < tile.count; column += count) {
    int64_t position = tile.first + column;
    count = min64(tile.count - column, j->positions - position % j->positions);
    for (int64_t row = 0; row < filters.count; row++)
      memcpy(features_at(j, filters.first + row, position),
             element_at(sums, c->dtype, row * tile.count + column),
             (size_t)(count * dtype_bytes(c->dtype)));
  }
}

static void transpose_item(const job *j, int64_t group, span own, int64_t image, char *panel) {
  const convolution *c = &j->c;
  int64_t plane = (image * c->groups + group) * c->channels + own.first;
  int64_t tiles = ceil_div(j->positions, PANEL_COLUMNS), end = own.first + own.count;
  int depth = (int)c->filters, leading[] = {(int)j->positions, (int)(c->channels * j->taps)};
  memset(element_at(j->arrays[IMAGES], c->dtype, plane * j->image), 0,
         (size_t)(own.count * j->image * dtype_bytes(c->dtype)));
  for (int64_t t = 0; t < tiles; t++)
    for (int64_t channel = own.first; channel < end; channel += j->panel_channels) {
      span tile = share_of(j->positions, tiles, t);
      span channels = {group * c->channels + channel, min64(j->panel_channels, end - channel)};
      int columns = (int)tile.count, rows = (int)(channels.count * j->taps);
      tile.first += image * j->positions;
      openblas_gemm(c->dtype)("N", "T", &columns, &rows, &depth, scalar_one(c->dtype),
                              features_at(j, group * c->filters, tile.first), &leading[0],
                              weights_at(j, group * c->filters, channel), &leading[1],
                              scalar_zero(), panel, &columns);
      move_panel(j, channels, tile, panel);
    }
}

static void run_task(const uint64_t *arguments, int64_t task, char *scratch) {
  const job *j = (const job *)arguments;
  const convolution *c = &j->c;
  span items = share_of(j->items, j->tasks, task);
  scratch = j->scratch + task * j->scratch_bytes;
  for (int64_t item = items.first; item < items.first + items.count; item++) {
    int64_t part = item % j->parts, tile = item / j->parts % j->tiles;
    int64_t group = item / j->parts / j->tiles;
    if (c->kind == CONVOLUTION_FORWARD)
      convolve_item(j, group, share_of(c->filters, j->parts, part),
                    share_of(c->batch * j->positions, j->tiles, tile), scratch);
    else
      transpose_item(j, group, share_of(c->channels, j->parts, part), tile, scratch);
  }
}

/* ---- The call ---- */

static job job_of(const convolution *c) {
  job j = {*c, .image = 1, .taps = 1, .positions = 1};
  for (int64_t axis = 0; axis < MAX_SPATIAL_AXES; axis++) {
    int64_t own = axis - (MAX_SPATIAL_AXES - c->rank);
    j.c.axes[axis] = own < 0 ? (spatial_axis){1, 1, 1, 1, 1, 0, 0} : c->axes[own];
    j.image *= j.c.axes[axis].image;
    j.taps *= j.c.axes[axis].taps;
    j.positions *= j.c.axes[axis].positions;
  }
  j.panel_channels = ceil_div(c->channels, ceil_div(c->channels * j.taps, PANEL_ROWS));
  return j;
}

/* Few tiles are made a multiple of the tasks, by cutting the channels or else the positions. */
static void divide(job *j, int threads) {
  const convolution *c = &j->c;
  bool is_forward = c->kind == CONVOLUTION_FORWARD;
  int64_t channels = is_forward ? c->filters : c->channels, columns = c->batch * j->positions;
  j->tasks = (int64_t)fmin(1 + convolution_terms(c) / TASK_TERMS, threads);
  j->tiles = is_forward ? ceil_div(columns, PANEL_COLUMNS) : c->batch;
  int64_t items = c->groups * j->tiles;
  int64_t wanted = items >= 8 * j->tasks ? 1 : j->tasks / gcd64(j->tasks, items);
  j->parts = 1;
  if (is_forward && columns / j->tiles > channels)
    j->tiles = min64(round_up(j->tiles, j->tasks / gcd64(j->tasks, c->groups)), columns);
  else
    j->parts = min64(wanted, is_forward ? ceil_div(channels, MIN_PART) : channels);
  j->items = c->groups * j->tiles * j->parts;
  j->tasks = min64(j->tasks, j->items);
}

static afc_status convolve(device *d, const void *settings, call_memory *m) {
  const convolution *c = settings;
  job j = job_of(c);
  divide(&j, (int)min64(device_threads(d), MAX_OPENBLAS_CALLERS));
  j.arrays[convolution_input(c)] = element_at(m->inputs[0], c->dtype, c->offsets[0]);
  j.arrays[WEIGHTS] = element_at(m->inputs[1], c->dtype, c->offsets[1]);
  j.arrays[convolution_result(c)] = m->outputs[0];
  int64_t rows = j.panel_channels * j.taps + ceil_div(c->filters, j.parts);
  int64_t columns = min64(c->batch * j.positions, PANEL_COLUMNS);
  j.scratch_bytes = round_up(rows * columns * dtype_bytes(c->dtype), LINE_BYTES);
  TRY(call_workspace(m, j.tasks * j.scratch_bytes, (void **)&j.scratch));
  return openblas_run(d, run_task, &j, j.tasks, 1);
}

static afc_status accept_convolution(device *d, convolution *c, bool *is_accepted) {
  job j = job_of(c);
  int64_t rows = c->channels * j.taps;
  *is_accepted = false;
  if (!is_float(c->dtype) || c->filters < MIN_FILTERS || rows < MIN_ROWS ||
      max64(max64(rows, c->filters), j.positions) > INT32_MAX)
    return AFC_OK;
  c->dtype = is_half(c->dtype) ? AFC_F32 : c->dtype;
  c->channels_last = 0;
  return openblas_products.open(d, is_accepted);
}

const convolution_methods openblas_convolutions = {{"OpenBLAS convolution", .run = convolve},
                                                   accept_convolution};
