/* A warp multiplies tiles of halves on the tensor cores. Its threads stand in 8 groups of 4. Each
 * thread takes a point of the depth, for the columns of its group and for the row with its group's
 * number. It gets those columns' sums for two rows. The warps of a team share the depth. */

INLINE u32 pair_of_halves(u16 low, u16 high) { return low | (u32)high << 16; }

INLINE u32 round_pair(const f32 *x) {
#if ARCHITECTURE
  u32 pair;
  asm("cvt.rn." HALF_NAME "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(x[1]), "f"(x[0]));
  return pair;
#else
  return pair_of_halves(narrow_half(x[0]), narrow_half(x[1]));
#endif
}

/* Adds 4 products from each thread of a group, for two columns. */
INLINE void multiply_tile(f32 (&upper)[2], f32 (&lower)[2], const u32 (&a)[4], const u32 (&b)[2]) {
#if ARCHITECTURE
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." HALF_NAME "." HALF_NAME ".f32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
  const int lane = threadIdx.x % 32;
  for (int other = 0; other < 4; other++)
    for (int pair = 0; pair < 2; pair++) {
      const u32 above = __shfl_xor_sync(0xffffffff, a[2 * pair], other);
      const u32 below = __shfl_xor_sync(0xffffffff, a[2 * pair + 1], other);
      for (int row = 0; row < 2; row++) {
        const int holder = (lane % 4 * 2 + row) * 4 + (lane % 4 ^ other);
        const u32 x = __shfl_xor_sync(0xffffffff, b[pair], lane ^ holder);
        for (int shift = 0; shift < 32; shift += 16) {
          upper[row] += widen_half(above >> shift) * widen_half(x >> shift);
          lower[row] += widen_half(below >> shift) * widen_half(x >> shift);
        }
      }
    }
#endif
}

/* The tensor cores truncate as they add, so each step starts from 0. */
INLINE void add_products(f32 (&upper)[2], f32 (&lower)[2], const f32 (&above)[TERMS],
                         const f32 (&below)[TERMS], const u16 (&row)[TERMS]) {
  f32 step[2][2] = {};
  FOR_RUNS (TERMS, 4)
    multiply_tile(step[0], step[1],
                  {round_pair(above + l), round_pair(below + l), round_pair(above + l + 2),
                   round_pair(below + l + 2)},
                  {pair_of_halves(row[l], row[l + 1]), pair_of_halves(row[l + 2], row[l + 3])});
  FOR_LANES (2) {
    upper[l] += step[0][l];
    lower[l] += step[1][l];
  }
}

#define FOR_SUMS UNROLL for (int r = 0; r < SUMS; r++)

KERNEL {
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, group = lane / 4;
  const int members = 1 << a.member_bits, member = warp & (members - 1);
  const index_t tile = (block * (THREADS / 32) + warp) >> a.member_bits;
  index_t out[outputs_rank], in[reduced_rank];
  locate(out, SMALLER(tile, a.tiles - 1), a.outputs, outputs_rank);
  const index_t own_column = out[INNER_AXIS] * 8 + group,
                first_row = HAS_ROWS ? out[CROSS_AXIS] * 8 : 0;
  const index_t column = SMALLER(own_column, a.columns - 1);
  index_t row = SMALLER(first_row + group, a.rows - 1);

  f32 sums[SUMS][2] = {}, totals[SUMS][2] = {};
  u32 steps = 0;
#pragma unroll 1
  for (index_t first = 4 * member; first < a.depth; first += 4 * members) {
    locate(in, first + lane % 4, a.reduced, reduced_rank);
    f32 weights[SUMS][TERMS];
    u16 rows[SUMS / 2][TERMS];
    HOLE(terms);
    FOR_LANES (SUMS / 2)
      add_products(sums[l], sums[SUMS / 2 + l], weights[l], weights[SUMS / 2 + l], rows[l]);
    if (CARRIES && ++steps % CARRY_STEPS == 0)
      FOR_SUMS
        FOR_LANES (2)
          CARRY(f32, totals[r][l], sums[r][l])
  }
  FOR_SUMS
    FOR_LANES (CARRIES ? 2 : 0)
      sums[r][l] += totals[r][l];

  __shared__ f32 of_warps[SUMS][2][THREADS];
  if (members > 1) {
    FOR_SUMS
      FOR_LANES (2)
        of_warps[r][l][threadIdx.x] = sums[r][l];
    __syncthreads();
  }
  if (member != 0 || tile >= a.tiles || own_column >= a.columns)
    return;
#pragma unroll 1
  for (int other = 1; other < members; other++)
    FOR_SUMS
      FOR_LANES (2)
        sums[r][l] += of_warps[r][l][threadIdx.x + 32 * other];
#pragma unroll 1
  for (int side = 0; side < 2; side++) {
    row = first_row + lane % 4 * 2 + side;
    if (row < a.rows) {
      HOLE(finish);
    }
  }
}
