/* Merges the splits of attention, a row at a time. */

KERNEL {
  const arguments a = *packed;
  real *sums = (real *)scratch;
  const i64 rows = CEIL_DIV(a.rows, a.blocks), step = a.rows * PART_WIDTH;
  for (i64 row = task * rows; row < SMALLER((task + 1) * rows, a.rows); row++) {
    const real *part = a.parts + row * PART_WIDTH;
    real greatest = HIDDEN, total = 0;
    for (i64 split = 0; split < a.splits; split++)
      greatest = LARGER(part[split * step + VALUE_WIDTH], greatest);
    __builtin_memset(sums, 0, VALUE_WIDTH * sizeof *sums);
    for (i64 split = 0; split < a.splits; split++) {
      const real *own = part + split * step;
      const real weight = exponential(exponent_of(own[VALUE_WIDTH], shift_of(greatest)));
      total = multiply_add(weight, own[VALUE_WIDTH + 1], total);
      FOR_LANES (VALUE_WIDTH)
        sums[l] = multiply_add(weight, own[l], sums[l]);
    }
    FOR_LANES (VALUE_WIDTH)
      a.out[row * VALUE_WIDTH + l] = result_of(sums[l], total);
  }
}
