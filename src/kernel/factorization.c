#include "kernel/factorization.h"

static void *advance(void *origin, afc_dtype dtype, int64_t elements) {
  return origin ? element_at(origin, dtype, elements) : NULL;
}

factorization factorization_at(const factorization *f, int64_t place) {
  factorization one = *f;
  bool has_real_values = f->routine == ROUTINE_svd || f->routine == ROUTINE_eigh;
  one.count = 1;
  one.a = advance(f->a, f->dtype, place * f->rows * f->columns);
  one.b = advance(f->b, f->dtype, place * f->rows * f->sides);
  one.vh = advance(f->vh, f->dtype, place * f->columns * f->columns);
  one.values = advance(f->values, has_real_values ? part_dtype(f->dtype) : f->dtype,
                       place * shorter_side(f));
  one.pivots = advance(f->pivots, AFC_I32, place * f->rows);
  one.info = f->info + place;
  return one;
}
