/* Merges the splits of attention. A team shares a result, and each member loads several parts at
 * once, since the time is that of waiting for them. */

enum { PARTS = 8, SPACING = 32 / TEAM };

KERNEL {
  const int member = threadIdx.x % 32 / SPACING;
  const i64 place = (block * THREADS + threadIdx.x) / 32 * SPACING + threadIdx.x % SPACING;
  const i64 element = SMALLER(place, a.rows * VALUE_WIDTH - 1);
  real greatest = HIDDEN, total = 0, sum = 0;
  for (i64 first = 0; first < a.splits; first += PARTS * TEAM) {
    real scores[PARTS], totals[PARTS], sums[PARTS], most = greatest;
    FOR_LANES (PARTS) {
      const i64 split = first + l * TEAM + member;
      const real *part = a.parts + (split * a.rows + element / VALUE_WIDTH) * PART_WIDTH;
      scores[l] = split < a.splits ? part[VALUE_WIDTH] : HIDDEN;
      totals[l] = split < a.splits ? part[VALUE_WIDTH + 1] : 0;
      sums[l] = split < a.splits ? part[element % VALUE_WIDTH] : 0;
    }
    FOR_LANES (PARTS)
      most = greater(most, scores[l]);
    UNROLL for (int bit = SPACING; bit < 32; bit *= 2) most = greater(most, swapped(most, bit));
    const real shift = shift_of(most), factor = exponential(greatest - shift);
    greatest = most;
    total *= factor;
    sum *= factor;
    FOR_LANES (PARTS) {
      const real weight = exponential(scores[l] - shift);
      total = multiply_add(weight, totals[l], total);
      sum = multiply_add(weight, sums[l], sum);
    }
  }
  UNROLL for (int bit = SPACING; bit < 32; bit *= 2) {
    total += swapped(total, bit);
    sum += swapped(sum, bit);
  }
  if (member == 0 && place == element)
    a.out[element] = result_of(sum, total);
}
