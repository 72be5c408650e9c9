/* What the kernels of attention share on a GPU. */

#define ROLLED _Pragma("unroll 1")

INLINE f32 exponential(f32 x) { return estimate_exp2(x * 1.44269504f); }
INLINE f64 exponential(f64 x) { return exp(x); }
INLINE f32 greater(f32 a, f32 b) { return fmaxf(a, b); }
INLINE f64 greater(f64 a, f64 b) { return fmax(a, b); }
INLINE f32 swapped(f32 x, int distance) {
  return f32_of_bits(__shfl_xor_sync(0xffffffff, bits_of_f32(x), distance));
}
INLINE f64 swapped(f64 x, int distance) {
  const u32 low = __shfl_xor_sync(0xffffffff, (u32)bits_of_f64(x), distance);
  const u32 high = __shfl_xor_sync(0xffffffff, (u32)(bits_of_f64(x) >> 32), distance);
  return f64_of_bits((u64)high << 32 | low);
}

/* ---- Stages of shared memory, which are filled while another is read ---- */

/* Starts to copy a piece, or zeros if there is none. */
template <int Count, class T> INLINE void fetch_piece(T *to, const T *from, bool exists) {
  enum { BYTES = Count * sizeof(T) };
#if ARCHITECTURE >= 800
  const u32 place = __cvta_generic_to_shared(to), bytes = exists ? BYTES : 0;
  if (BYTES == 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(place), "l"(from),
                 "r"(bytes));
  else if (BYTES >= 4)
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(place), "l"(from),
                 "r"(bytes), "n"(BYTES < 4 ? 4 : BYTES));
  else
#endif
    *(piece<BYTES> *)to = exists ? *(const piece<BYTES> *)from : piece<BYTES>{};
}

INLINE void end_stage() {
#if ARCHITECTURE >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/* Ends a stage, and waits for all but the last few. */
template <int Later = 0> INLINE void await_stage() {
  end_stage();
#if ARCHITECTURE >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(Later) : "memory");
#endif
  __syncthreads();
}

/* `span` threads take a row, and so each has the same columns in all its rows. */
#define FOR_FETCHED_ROWS(place, count, span)                                              \
  UNROLL for (int i = 0, place = threadIdx.x / span; i < CEIL_DIV(count, THREADS / span); \
              i++, place += THREADS / span) if (count % (THREADS / span) == 0 || place < count)
#if ALIGNED
#define FETCHING UNROLL
#else
#define FETCHING ROLLED
#endif
#define FOR_FETCHED_COLUMNS(column, count, span)                                                   \
  FETCHING for (int j = 0, column = threadIdx.x % span * PIECE; j < CEIL_DIV(count, span * PIECE); \
                j++, column += span * PIECE) if (count % (span * PIECE) == 0 || column < count)

/* ---- The end of a block whose teams have each taken their own keys ---- */

#if !MERGES
template <int Teams, int Pitch> struct __align__(16) team_results {
  real sums[Teams][TILE_ROWS][Pitch], greatest[Teams][TILE_ROWS], totals[Teams][TILE_ROWS];
};

template <int Teams, int Pitch>
INLINE void merge_teams(team_results<Teams, Pitch> &all, const share &s, const row *rows) {
  const int thread = threadIdx.x % THREADS;
  __syncthreads();
  if (thread < s.rows) {
    real greatest = HIDDEN, total = 0;
    FOR_LANES (Teams)
      greatest = greater(greatest, all.greatest[l][thread]);
    FOR_LANES (Teams) { /* each team's factor takes the place of its greatest score */
      all.greatest[l][thread] = exponential(all.greatest[l][thread] - shift_of(greatest));
      total = multiply_add(all.greatest[l][thread], all.totals[l][thread], total);
    }
    all.totals[0][thread] = total;
    end_row(rows[thread].out, greatest, total);
  }
  __syncthreads();
  enum { STORED = VALUE_WIDTH % 4 || IS_F64 ? 1 : 4 };
  ROLLED for (int at = thread * STORED; at < (int)s.rows * VALUE_WIDTH; at += THREADS * STORED) {
    const int place = at / VALUE_WIDTH, column = at % VALUE_WIDTH;
    real sums[STORED] = {}, own[STORED];
    result results[STORED];
    FOR_INDICES (team, Teams) {
      load_run<STORED, sizeof own>(&all.sums[team][place][column], own);
      FOR_LANES (STORED)
        sums[l] = multiply_add(all.greatest[team][place], own[l], sums[l]);
    }
    FOR_LANES (STORED)
      results[l] = result_of(sums[l], all.totals[0][place]);
    store_run<STORED, sizeof results>(rows[place].out + column, results);
  }
}
#endif
