/* A convolution as matrix products. A **panel** has a column for each position of a tile, and a row
 * for each tap of a few channels. It stays in the cache, so the windows are never stored.
 *
 * A forward convolution fills panels from the images, and multiplies the weights by them. A
 * transposed one gets its panels from a product, and adds them into the images. The weights are
 * read where they lie, and the order of each sum does not depend on how the work is shared. */

enum {
  PITCH = TILE + LINE_BYTES / sizeof(real), /* with room for a last, partial vector */
  /* The patch of sums that stays in registers: so many rows of up to so many vectors. */
  HEIGHT = VECTOR_BYTES == 64 ? 8 : 4,
  WIDTH = 3,
};

/* Positions of a tile that lie in one line of an image. */
typedef struct line {
  i64 start, at[RANK]; /* of the first: its window in the first channel, and its coordinates */
  int column, count;
} line;

/* Columns of a panel's row that are evenly spaced in the images. */
typedef struct run {
  i64 start;
  int column, count;
} run;

typedef struct work {
  real panel[PANEL_ROWS][PITCH], sums[MOST_SUMS + HEIGHT][PITCH];
  arguments a;
  i64 image, taps, positions; /* the products of those of the axes */
  span tile;                  /* its positions are counted over the whole batch */
  int line_count, run_count, zero_count;
  line lines[TILE];
  run runs[TILE];  /* where the row of one tap lies, which is the same for all channels */
  int zeros[TILE]; /* and its columns that see padding */
} work;
_Static_assert(sizeof(work) <= SCRATCH_BYTES, "the launch asks for this");

/* ---- Panels ---- */

INLINE void find_lines(work *w) {
  const arguments *a = &w->a;
  w->line_count = 0;
  for (int column = 0; column < w->tile.count; column += w->lines[w->line_count++].count) {
    line *l = &w->lines[w->line_count];
    i64 rest = w->tile.first + column, stride = 1;
    l->start = 0;
    for (int axis = LAST; axis >= 0; stride *= a->axes[axis--].image) {
      l->at[axis] = rest % a->axes[axis].positions;
      rest /= a->axes[axis].positions;
      l->start += l->at[axis] * a->axes[axis].stride * stride;
    }
    l->start += rest * a->groups * a->channels * w->image;
    l->column = column;
    l->count = SMALLER(w->tile.count - column, a->axes[LAST].positions - l->at[LAST]);
  }
}

/* Lines are often short, so a forward run goes on over the padding between them if it can. Those
 * columns are cleared afterwards. */
INLINE void add_run(work *w, run r) {
  run *previous = &w->runs[w->run_count ? w->run_count - 1 : 0];
  if (!IS_TRANSPOSED && w->run_count &&
      r.start - previous->start == (r.column - previous->column) * w->a.axes[LAST].stride)
    previous->count = r.column + r.count - previous->column;
  else
    w->runs[w->run_count++] = r;
}

INLINE void find_runs(work *w, i64 tap) {
  i64 offset = 0, stride = 1, low[RANK], high[RANK]; /* the positions that see no padding */
  for (int axis = LAST; axis >= 0; stride *= w->a.axes[axis--].image) {
    const spatial_axis *x = &w->a.axes[axis];
    const i64 shift = tap % x->taps * x->dilation - x->before;
    low[axis] = parts_of(LARGER(-shift, 0), x->stride);
    high[axis] = parts_of(LARGER(x->image - shift, 0), x->stride);
    offset += shift * stride;
    tap /= x->taps;
  }
  w->run_count = w->zero_count = 0;
  for (const line *l = w->lines; l < w->lines + w->line_count; l++) {
    const int to = LARGER(SMALLER(high[LAST] - l->at[LAST], l->count), 0);
    int from = LARGER(SMALLER(low[LAST] - l->at[LAST], to), 0);
    for (int axis = 0; axis < LAST; axis++)
      from = l->at[axis] < low[axis] || l->at[axis] >= high[axis] ? to : from;
    ROLLED for (int i = 0; i < l->count - (to - from); i++) {
      w->zeros[w->zero_count++] = l->column + i + (i < from ? 0 : to - from);
    }
    if (from < to)
      add_run(
          w, (run){l->start + offset + from * w->a.axes[LAST].stride, l->column + from, to - from});
  }
}

INLINE void move_row(const work *w, i64 step, real *restrict images, real *restrict row) {
  for (const run *r = w->runs; r < w->runs + w->run_count; r++) {
    real *there = images + r->start, *here = row + r->column;
    const int count = r->count;
    if (IS_TRANSPOSED) {
      FOR_LANES (count)
        there[l * step] += here[l];
    } else if (step == 1) {
      copy_reals(here, there, count);
    } else {
      FOR_LANES (count)
        here[l] = there[l * step];
    }
  }
  ROLLED for (int i = 0; i < (IS_TRANSPOSED ? 0 : w->zero_count); i++) row[w->zeros[i]] = 0;
}

/* Fills these rows of a panel from a group's images, or adds them in. */
OUT_OF_LINE void move_panel(work *w, real *images, span rows, real (*panel)[PITCH]) {
  const i64 step = w->a.axes[LAST].stride;
  for (i64 first = 0; first < SMALLER(w->taps, rows.count); first++) {
    real *channel = images + (rows.first + first) / w->taps * w->image;
    find_runs(w, (rows.first + first) % w->taps);
    for (i64 row = first; row < rows.count; row += w->taps, channel += w->image)
      if (step == 1) /* the usual strides are constants, so that their loops are vectorized */
        move_row(w, 1, channel, panel[row]);
      else if (step == 2)
        move_row(w, 2, channel, panel[row]);
      else
        move_row(w, step, channel, panel[row]);
  }
}

/* Fills rows with the tile's part of a group's features, or writes them there. */
OUT_OF_LINE void move_features(const work *w, real *features, span filters, real (*rows)[PITCH]) {
  for (i64 column = 0, count; column < w->tile.count; column += count) {
    const i64 image = (w->tile.first + column) / w->positions;
    const i64 position = (w->tile.first + column) % w->positions;
    real *there =
        features + (image * w->a.groups * w->a.filters + filters.first) * w->positions + position;
    count = SMALLER(w->tile.count - column, w->positions - position);
    for (i64 row = 0; row < filters.count; row++, there += w->positions)
      copy_reals(IS_TRANSPOSED ? rows[row] + column : there,
                 IS_TRANSPOSED ? there : rows[row] + column, count);
  }
}

/* ---- Products ---- */

#define FOR_PATCH UNROLL for (int i = 0; i < HEIGHT; i++) UNROLL for (int j = 0; j < width; j++)

/* Rows past the last repeat it. The weights of the next patch are fetched meanwhile. */
INLINE void multiply_patch(int width, const real *weights, i64 pitch, i64 rows, const real *panel,
                           i64 depth, real *sums, int is_first) {
  enum { PER_LINE = LINE_BYTES / sizeof(real) };
  const i64 row_step = IS_TRANSPOSED ? 1 : pitch, depth_step = IS_TRANSPOSED ? pitch : 1;
  const real *left[HEIGHT];
  vector patch[HEIGHT][WIDTH];
  UNROLL for (int i = 0; i < HEIGHT; i++) left[i] = weights + SMALLER(i, rows - 1) * row_step;
  FOR_PATCH
    patch[i][j] = (vector){0};
  for (i64 first = 0; first < depth; first += PER_LINE) {
    UNROLL for (int i = 0; i < (IS_TRANSPOSED ? 0 : HEIGHT); i++) {
      PREFETCH(weights, (HEIGHT + i) * pitch + first, 1);
    }
    ROLLED for (i64 at = first, end = SMALLER(first + PER_LINE, depth); at < end; at++) {
      FOR_PATCH
        patch[i][j] = multiply_add_vector(left[i][at * depth_step] - (vector){0},
                                          ((const vector *)(panel + at * PITCH))[j], patch[i][j]);
    }
  }
  if (!is_first)
    FOR_PATCH
      patch[i][j] += ((const vector *)(sums + i * PITCH))[j];
  FOR_PATCH ((vector *)(sums + i * PITCH))
    [j] = patch[i][j];
}

/* Adds the product of so many rows of weights and the panel to the sums. A strip of the panel stays
 * in the first cache while the weights pass. */
OUT_OF_LINE void multiply(work *w, const real *weights, i64 rows, i64 depth, int is_first) {
  const i64 pitch = w->a.channels * w->taps, vectors = parts_of(w->tile.count, LANES);
  for (i64 row = 0; row < depth; row++) /* leftovers could be subnormal, and so slow */
    *(vector *)(w->panel[row] + w->tile.count) = (vector){0};
  for (i64 strips = parts_of(vectors, WIDTH), strip = 0; strip < strips; strip++) {
    const span own = share_of(vectors, strips, strip);
    for (i64 row = 0; row < rows; row += HEIGHT) {
      const real *left = weights + row * (IS_TRANSPOSED ? 1 : pitch);
      real *right = w->panel[0] + own.first * LANES, *sums = w->sums[row] + own.first * LANES;
      if (own.count == WIDTH)
        multiply_patch(WIDTH, left, pitch, rows - row, right, depth, sums, is_first);
      else if (own.count == 2)
        multiply_patch(2, left, pitch, rows - row, right, depth, sums, is_first);
      else
        multiply_patch(1, left, pitch, rows - row, right, depth, sums, is_first);
    }
  }
}

/* ---- Blocks. Each has one of the parts into which a group's result channels are cut. ---- */

INLINE void convolve(work *w, real *images, const real *weights, real *features, span filters) {
  const i64 depth = w->a.channels * w->taps, panels = parts_of(depth, PANEL_ROWS);
  find_lines(w);
  for (i64 panel = 0; panel < panels; panel++) {
    const span rows = share_of(depth, panels, panel);
    move_panel(w, images, rows, w->panel);
    multiply(w, weights + filters.first * depth + rows.first, filters.count, rows.count, !panel);
  }
  move_features(w, features, filters, w->sums);
}

/* Tiles overlap in the images, so a block takes all those of one. Its rows are cut at the same
 * places whichever channels it has, since that sets the order of the additions. */
INLINE void convolve_transposed(work *w, real *images, const real *weights, real *features,
                                i64 image, span channels) {
  const i64 depth = w->a.channels * w->taps, panels = parts_of(w->a.filters, PANEL_ROWS);
  const i64 end = (channels.first + channels.count) * w->taps;
  __builtin_memset(images + (image * w->a.groups * w->a.channels + channels.first) * w->image, 0,
                   channels.count * w->image * sizeof *images);
  for (i64 tile = 0; tile < w->positions; tile += TILE) {
    w->tile = (span){image * w->positions + tile, SMALLER(w->positions - tile, TILE)};
    find_lines(w);
    for (span rows = {channels.first * w->taps}; rows.first < end; rows.first += rows.count) {
      rows.count = w->taps > MOST_SUMS ? SMALLER(w->taps - rows.first % w->taps, MOST_SUMS)
                                       : SMALLER(end - rows.first, MOST_SUMS / w->taps * w->taps);
      for (i64 panel = 0; panel < panels; panel++) {
        const span filters = share_of(w->a.filters, panels, panel);
        move_features(w, features, filters, w->panel);
        multiply(w, weights + filters.first * depth + rows.first, rows.count, filters.count,
                 !panel);
      }
      move_panel(w, images, rows, w->sums);
    }
  }
}

KERNEL {
  work *w = (work *)scratch;
  const arguments a = w->a = *packed;
  w->image = w->taps = w->positions = 1;
  for (int axis = 0; axis < RANK; axis++) {
    w->image *= a.axes[axis].image;
    w->taps *= a.axes[axis].taps;
    w->positions *= a.axes[axis].positions;
  }
  const i64 columns = a.batch * w->positions;
  const i64 tiles = IS_TRANSPOSED ? a.batch : parts_of(columns, TILE);
  const i64 parts = a.blocks / a.groups / tiles;
  const i64 part = task % parts, tile = task / parts % tiles, group = task / parts / tiles;
  real *input = a.input + a.offsets[0];
  real *images = (IS_TRANSPOSED ? a.result : input) + group * a.channels * w->image;
  real *features = (IS_TRANSPOSED ? input : a.result) + group * a.filters * w->positions;
  const real *weights = a.weights + a.offsets[1] + group * a.filters * a.channels * w->taps;
  w->tile = (span){tile * TILE, SMALLER(columns - tile * TILE, TILE)};
  if (IS_TRANSPOSED)
    convolve_transposed(w, images, weights, features, tile, share_of(a.channels, parts, part));
  else
    convolve(w, images, weights, features, share_of(a.filters, parts, part));
}
