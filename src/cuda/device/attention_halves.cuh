/* Attention of halves on tensor cores. A warp has 16 rows, whose queries, scores and sums stay in
 * its registers as fragments of 16 by 16. With few rows, the warps share out each tile's keys.
 *
 * Of a fragment, a thread has the rows lane / 4 and 8 further, and in each the two columns from
 * lane % 4 * 2 and the two 8 further. Its 8 elements go by columns of 8, then by rows, in pairs. */

enum {
  PIECE = ALIGNED ? 8 : 1,
  ROW_WARPS = TILE_ROWS / 16,
  KEY_WARPS = THREADS / 32 / ROW_WARPS,
  DEPTH = CEIL_DIV(WIDTH, 16), /* these three count a warp's fragments */
  KEYS = TILE_KEYS / KEY_WARPS / 16,
  COLUMNS = CEIL_DIV(VALUE_WIDTH, 16),
};

#define ROW_OF(l) ((l) / 2 % 2)
#define COLUMN_OF(l, lane) ((l) / 4 * 8 + (lane) % 4 * 2 + (l) % 2)

/* Rows are padded, so that eight of them lie in different banks. */
union __align__(16) tiles {
  struct stage {
    u16 k[TILE_KEYS][16 * DEPTH + 8], v[TILE_KEYS][16 * COLUMNS + 8];
  } stages[2];
  team_results<KEY_WARPS, 16 * COLUMNS + 8> results;
};
static_assert(sizeof(tiles) == DYNAMIC_BYTES, "the launch asks for this");

#if IS_BF16
#define HALF "bf16"
#else
#define HALF "f16"
#endif

INLINE u32 narrow_pair(f32 low, f32 high) {
#if ARCHITECTURE
  u32 pair;
  asm("cvt.rn." HALF "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  return narrow_half(low) | (u32)narrow_half(high) << 16;
#endif
}

/* Adds the product of a fragment in registers and one in a stage, whose rows run along the depth or
 * else across it. */
template <bool IsAcross, int Pitch>
INLINE void add_product(f32 (&sums)[8], const u32 (&left)[4], const u16 (*right)[Pitch], int first,
                        int lane) {
#if ARCHITECTURE
  const u32 place = __cvta_generic_to_shared(
      IsAcross ? &right[lane % 16][first + lane / 16 * 8]
               : &right[lane % 8 + lane / 16 * 8][first + lane / 8 % 2 * 8]);
  u32 pairs[4];
#define LOAD_FRAGMENT(how)                                                               \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])          \
               : "r"(place))
  if (IsAcross)
    LOAD_FRAGMENT(".trans");
  else
    LOAD_FRAGMENT("");
  FOR_RUNS (8, 4)
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." HALF "." HALF
                 ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sums[l]), "+f"(sums[l + 1]), "+f"(sums[l + 2]), "+f"(sums[l + 3])
                 : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(pairs[l / 2]),
                   "r"(pairs[l / 2 + 1]));
#else
  for (int distance = 0; distance < 4; distance++)
    for (int i = 0; i < 8; i += 2) {
      const u32 pair = distance ? __shfl_xor_sync(0xffffffff, left[i / 2], distance) : left[i / 2];
      for (int j = 0; j < 16; j++) {
        const int l = j / 2, depth = COLUMN_OF(i + j % 2, lane ^ distance),
                  column = COLUMN_OF(l, lane);
        if (ROW_OF(l) == ROW_OF(i))
          sums[l] +=
              widen_half((u16)(pair >> j % 2 * 16)) *
              widen_half(IsAcross ? right[depth][first + column] : right[column][first + depth]);
      }
    }
#endif
}

template <int Width, int Pitch>
INLINE void fetch_rows(u16 (*to)[Pitch], const u16 *from, const strided &steps, int keys) {
  enum { PADDED = Pitch - 8, SPAN = PADDED % 128 ? 8 : 16 }; /* whole rows suit the memory best */
  FOR_FETCHED_COLUMNS (column, PADDED, SPAN)
    FOR_FETCHED_ROWS (place, TILE_KEYS, SPAN)
      fetch_piece<PIECE>(&to[place][column],
                         from + place * steps.row + column * (ALIGNED ? 1 : steps.column),
                         (Width % 16 == 0 || column < Width) && place < keys);
}

INLINE void fetch_stage(tiles::stage &to, const arguments &a, const share &s, i64 key) {
  if (key >= s.end_key)
    return;
  const int keys = SMALLER(s.end_key - key, TILE_KEYS);
  fetch_rows<WIDTH>(to.k, s.k + key * a.k.row, a.k, keys);
  fetch_rows<VALUE_WIDTH>(to.v, s.v + key * a.v.row, a.v, keys);
}

KERNEL {
  __shared__ row rows[TILE_ROWS];
  tiles &all = *(tiles *)dynamic_shared();
  const int thread = threadIdx.x % THREADS, lane = thread % 32, team = thread / 32 / ROW_WARPS;
  const int first_row = thread / 32 % ROW_WARPS * 16 + lane / 4, first_key = team * KEYS * 16;
  const share s = find_share(&a, blockIdx.x);
  fetch_stage(all.stages[0], a, s, s.first_key);
  end_stage();
  if (thread < TILE_ROWS)
    rows[thread] = find_row(&a, &s, thread);
  __syncthreads();
  const row own[2] = {rows[first_row], rows[first_row + 8]};
  u32 q[DEPTH][4];
  FOR_INDICES (i, DEPTH)
    FOR_RUNS (8, 2) {
      const int column = 16 * i + COLUMN_OF(l, lane);
      const u16 *at = own[ROW_OF(l)].q + column * (ALIGNED ? 1 : a.q.column);
      q[i][l / 2] = WIDTH % 16 && column >= WIDTH ? 0
                    : ALIGNED                     ? *(const u32 *)at
                              : *at | (column + 1 < WIDTH ? (u32)at[a.q.column] << 16 : 0);
    }

  const f32 scale = a.scale;
  f32 sums[COLUMNS][8] = {}, greatest[2] = {HIDDEN, HIDDEN}, totals[2] = {};
  int turn = 0;
  for (i64 key = s.first_key; key < s.end_key; key += TILE_KEYS, turn ^= 1) {
    fetch_stage(all.stages[!turn], a, s, key + TILE_KEYS); /* first, so that memory is never idle */
    await_stage<1>();
    const tiles::stage &from = all.stages[turn];
    const int last = SMALLER(s.end_key - key, TILE_KEYS) - 1;
    f32 scores[KEYS][8] = {};
    MASK_ITEM masks[KEYS][8];
    FOR_INDICES (j, KEYS * HAS_MASK)
      FOR_LANES (8)
        masks[j][l] =
            own[ROW_OF(l)].mask[(key + SMALLER(first_key + 16 * j + COLUMN_OF(l, lane), last)) *
                                a.mask.column];
    FOR_INDICES (i, DEPTH)
      FOR_INDICES (j, KEYS)
        add_product<false>(scores[j], q[i], from.k + first_key + 16 * j, 16 * i, lane);
    FOR_INDICES (j, KEYS)
      FOR_LANES (8)
        scores[j][l] = HAS_MASK ? masked(scores[j][l] * scale, masks[j][l]) : scores[j][l] * scale;
    if (key + TILE_KEYS > own[0].end_key) {
      int seen[2];
      FOR_LANES (2)
        seen[l] = LARGER(SMALLER(own[l].end_key - key, TILE_KEYS), 0) - first_key;
      FOR_INDICES (j, KEYS)
        FOR_LANES (8)
          scores[j][l] = 16 * j + COLUMN_OF(l, lane) < seen[ROW_OF(l)] ? scores[j][l] : HIDDEN;
    }

    f32 most[2] = {greatest[0], greatest[1]}, factors[2];
    FOR_INDICES (j, KEYS)
      FOR_LANES (8)
        most[ROW_OF(l)] = greater(most[ROW_OF(l)], scores[j][l]);
    FOR_LANES (2) {
      most[l] = greater(most[l], swapped(most[l], 1));
      most[l] = greater(most[l], swapped(most[l], 2));
      factors[l] = exponential(greatest[l] - shift_of(most[l]));
      greatest[l] = most[l];
      totals[l] *= factors[l];
    }
    FOR_INDICES (i, COLUMNS)
      FOR_LANES (8)
        sums[i][l] *= factors[ROW_OF(l)];
    FOR_INDICES (j, KEYS) {
      u32 weights[4];
      FOR_LANES (8)
        totals[ROW_OF(l)] += scores[j][l] = exponential(scores[j][l] - shift_of(most[ROW_OF(l)]));
      FOR_LANES (4)
        weights[l] = narrow_pair(scores[j][2 * l], scores[j][2 * l + 1]);
      FOR_INDICES (i, COLUMNS)
        add_product<true>(sums[i], weights, from.v + first_key + 16 * j, 16 * i, lane);
    }
    __syncthreads();
  }

  FOR_LANES (2) {
    totals[l] += swapped(totals[l], 1);
    totals[l] += swapped(totals[l], 2);
    if (lane % 4 == 0) {
      all.results.greatest[team][first_row + 8 * l] = greatest[l];
      all.results.totals[team][first_row + 8 * l] = totals[l];
    }
  }
  FOR_INDICES (i, COLUMNS)
    FOR_LANES (8)
      all.results.sums[team][first_row + 8 * ROW_OF(l)][16 * i + COLUMN_OF(l, lane)] = sums[i][l];
  merge_teams(all.results, s, rows);
}
