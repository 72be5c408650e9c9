/* Attention as two matrix products for each tile of keys. A team shares ROWS rows. Each member has
 * the scores of 8 keys for those, and then some columns of the results. The operands pass through
 * two stages of shared memory, so one is filled while the other is read. */

enum {
  RUN = 16 / sizeof(real),
  PIECE = ALIGNED ? RUN : 1,
  TEAMS = THREADS / TEAM,
  ROWS = TILE_ROWS / TEAMS,
  KEYS = TILE_KEYS / TEAM,
  COLUMNS = TILE_COLUMNS / TEAM,
  DEPTH = 8 * RUN, /* of the queries and keys in a stage */
};

/* Rows are padded by a run, so that neighbours lie in different banks. */
union __align__(16) stage {
  struct {
    real q[TILE_ROWS][DEPTH + RUN], k[TILE_KEYS][DEPTH + RUN];
  };
  real v[VALUE_KEYS][TILE_COLUMNS];
};

struct tiles {
  stage stages[2];
  real weights[TILE_ROWS][TILE_KEYS + RUN];
};
static_assert(sizeof(tiles) == DYNAMIC_BYTES, "the launch asks for this");

/* Starts to copy a piece, or zeros if there is none. */
INLINE void fetch(real *to, const real *from, bool exists) { fetch_piece<PIECE>(to, from, exists); }
template <class T> INLINE void fetch(real *to, const T *from, bool exists) {
  T items[PIECE] = {};
  if (exists)
    load_run<PIECE, PIECE * sizeof(T)>(from, items);
  FOR_LANES (PIECE)
    to[l] = widen(items[l]);
}

INLINE void fetch_factors(stage &to, const arguments &a, const share &s, const row *rows, i64 key,
                          int depth) {
  const KEY *k = s.k + key * a.k.row;
  const int keys = SMALLER(s.end_key - key, TILE_KEYS);
  FOR_FETCHED_COLUMNS (column, DEPTH, 8) {
    const int at = depth + column;
    const bool exists = WIDTH % DEPTH == 0 || at < WIDTH;
    FOR_FETCHED_ROWS (place, TILE_ROWS, 8)
      fetch(&to.q[place][column], rows[place].q + at * (ALIGNED ? 1 : a.q.column), exists);
    FOR_FETCHED_ROWS (place, TILE_KEYS, 8)
      fetch(&to.k[place][column], k + place * a.k.row + at * (ALIGNED ? 1 : a.k.column),
            exists && place < keys);
  }
}

INLINE void fetch_values(stage &to, const arguments &a, const share &s, i64 key) {
  const KEY *v = s.v + key * a.v.row;
  const int keys = SMALLER(s.end_key - key, VALUE_KEYS);
  FOR_FETCHED_COLUMNS (column, TILE_COLUMNS, 8) {
    const i64 at = s.first_column + column;
    FOR_FETCHED_ROWS (place, VALUE_KEYS, 8)
      fetch(&to.v[place][column], v + place * a.v.row + at * (ALIGNED ? 1 : a.v.column),
            (VALUE_WIDTH % TILE_COLUMNS == 0 || at < VALUE_WIDTH) && place < keys);
  }
}

/* Of the bits of a thread's number, the second belongs to its team's. Threads then read shared
 * memory in pairs for both operands, which takes half the time. */
#define FOR_MEMBER_BITS(bit) UNROLL for (int bit = 1; bit <= TEAM; bit *= bit == 1 ? 4 : 2)

INLINE void add_scores(real (&scores)[ROWS][KEYS], const stage &from, int team, int member,
                       int depth) {
  ROLLED for (int at = 0; at < depth; at += RUN) {
    real q[ROWS][RUN], k[KEYS][RUN];
    FOR_INDICES (r, ROWS)
      load_run<RUN, 16>(&from.q[team + r * TEAMS][at], q[r]);
    FOR_LANES (KEYS)
      load_run<RUN, 16>(&from.k[member + l * TEAM][at], k[l]);
    FOR_INDICES (i, RUN)
      FOR_INDICES (r, ROWS)
        FOR_LANES (KEYS)
          scores[r][l] = multiply_add(q[r][i], k[l][i], scores[r][l]);
  }
}

INLINE void add_values(real (&sums)[ROWS][COLUMNS], const tiles &all, const stage &from, int team,
                       int member, int first, int keys) {
  ROLLED for (int at = 0; at < keys; at += RUN) {
    real weights[ROWS][RUN], v[COLUMNS];
    FOR_INDICES (r, ROWS)
      load_run<RUN, 16>(&all.weights[team + r * TEAMS][first + at], weights[r]);
    FOR_INDICES (i, RUN) {
      FOR_RUNS (COLUMNS, RUN)
        load_run<RUN, 16>(&from.v[at + i][l * TEAM + member * RUN], v + l);
      FOR_INDICES (r, ROWS)
        FOR_LANES (COLUMNS)
          sums[r][l] = multiply_add(weights[r][i], v[l], sums[r][l]);
    }
  }
}

KERNEL {
  __shared__ row rows[TILE_ROWS];
  tiles &all = *(tiles *)dynamic_shared();
  const int thread = threadIdx.x % THREADS;
  const int member = thread % 2 + thread / 4 % (TEAM / 2) * 2;
  const int team = thread / 2 % 2 + thread / (2 * TEAM) * 2;
  const share s = find_share(&a, blockIdx.x);
  if (thread < TILE_ROWS)
    rows[thread] = find_row(&a, &s, thread);
  __syncthreads();

  const real scale = a.scale;
  real sums[ROWS][COLUMNS] = {}, totals[ROWS] = {}, greatest[ROWS];
  FOR_INDICES (r, ROWS)
    greatest[r] = HIDDEN;
  int turn = 0;
  if (s.first_key < s.end_key)
    fetch_factors(all.stages[0], a, s, rows, s.first_key, 0);
  for (i64 key = s.first_key; key < s.end_key; key += TILE_KEYS) {
    const int keys = SMALLER(s.end_key - key, TILE_KEYS);
    real scores[ROWS][KEYS] = {};
    ROLLED for (int depth = 0; depth < WIDTH; depth += DEPTH, turn ^= 1) {
      await_stage();
      if (depth + DEPTH < WIDTH)
        fetch_factors(all.stages[!turn], a, s, rows, key, depth + DEPTH);
      else
        fetch_values(all.stages[!turn], a, s, key);
      add_scores(scores, all.stages[turn], team, member,
                 WIDTH % DEPTH ? SMALLER(WIDTH - depth, DEPTH) : DEPTH);
    }

    FOR_INDICES (r, ROWS)
      FOR_LANES (KEYS) {
        const i64 at = (key + SMALLER(member + l * TEAM, keys - 1)) * a.mask.column;
        scores[r][l] *= scale;
        if (HAS_MASK)
          scores[r][l] = masked(scores[r][l], rows[team + r * TEAMS].mask[at]);
      }
    if (key + TILE_KEYS > rows[0].end_key) {
      FOR_INDICES (r, ROWS) {
        const int seen = LARGER(SMALLER(rows[team + r * TEAMS].end_key - key, TILE_KEYS), 0);
        FOR_LANES (KEYS)
          scores[r][l] = member + l * TEAM < seen ? scores[r][l] : HIDDEN;
      }
    }
    FOR_INDICES (r, ROWS) {
      real most = greatest[r], total = 0;
      FOR_LANES (KEYS)
        most = greater(most, scores[r][l]);
      FOR_MEMBER_BITS (bit)
        most = greater(most, swapped(most, bit));
      const real shift = shift_of(most), factor = exponential(greatest[r] - shift);
      greatest[r] = most;
      FOR_LANES (KEYS)
        total += all.weights[team + r * TEAMS][member + l * TEAM] =
            exponential(scores[r][l] - shift);
      totals[r] = multiply_add(totals[r], factor, total);
      FOR_LANES (COLUMNS)
        sums[r][l] *= factor;
    }

    ROLLED for (int first = 0; first < keys; first += VALUE_KEYS, turn ^= 1) {
      await_stage();
      if (first + VALUE_KEYS < keys)
        fetch_values(all.stages[!turn], a, s, key + first + VALUE_KEYS);
      else if (key + TILE_KEYS < s.end_key)
        fetch_factors(all.stages[!turn], a, s, rows, key + TILE_KEYS, 0);
      add_values(sums, all, all.stages[turn], team, member, first,
                 SMALLER(keys - first, VALUE_KEYS));
    }
  }

  FOR_INDICES (r, ROWS)
    FOR_MEMBER_BITS (bit)
      totals[r] += swapped(totals[r], bit);
  FOR_INDICES (r, ROWS)
    if (team + r * TEAMS < s.rows) {
      result *out = rows[team + r * TEAMS].out, results[COLUMNS];
      FOR_LANES (COLUMNS)
        results[l] = result_of(sums[r][l], totals[r]);
      enum { STORED = VALUE_WIDTH % RUN ? 1 : RUN };
      FOR_RUNS (COLUMNS, STORED) {
        const i64 column = s.first_column + (l / RUN * TEAM + member) * RUN + l % RUN;
        if (column < VALUE_WIDTH)
          store_run<STORED, STORED * sizeof(result)>(out + column, results + l);
      }
      if (member == 0 && s.first_column == 0)
        end_row(out, greatest[r], totals[r]);
    }
}
