/* Attention for a few rows. The members of a team lie along the width, and each team takes its own
 * keys, a few at a time, with a running softmax of its own. The block merges those at the end.
 *
 * Each member looks after the softmax of one row, and has row `own ^ r` in its place r. So one
 * shuffle for each row adds up all their scores, and one more spreads their weights. */

enum {
  RUN = 16 / sizeof(KEY),
  TEAMS = THREADS / TEAM,
  ROWS = TILE_ROWS,
  KEYS = TILE_KEYS / TEAMS,
  KEY_RUNS = CEIL_DIV(WIDTH, TEAM *RUN),
  VALUE_RUNS = CEIL_DIV(VALUE_WIDTH, TEAM *RUN),
};

/* A member's runs of one row, with zeros past its end. */
template <class T, int Runs, int Width> struct part_of_row {
  pieces<T, RUN, 16> runs[Runs];

  __device__ __forceinline__ void load(const T *from, i64 stride, int member) {
    FOR_INDICES (run, Runs) {
      const int column = (run * TEAM + member) * RUN;
      runs[run] = {};
      if (!ALIGNED) {
        FOR_LANES (RUN)
          runs[run].lanes[l] = column + l < Width ? from[(column + l) * stride] : 0;
      } else if (Width % (TEAM * RUN) == 0 || column < Width) {
        FOR_LANES (RUN * sizeof(T) / 16)
          runs[run].parts[l] = ((const piece<16> *)(from + column))[l];
      }
    }
  }

  __device__ __forceinline__ real operator[](int l) const {
    if (sizeof(T) == 2 &&
        IS_BF16) { /* one instruction, where the halves of a word would take two */
      const u32 both = runs[l / RUN].parts[0].words[l % RUN / 2 % 4];
      return f32_of_bits(l % 2 ? both & 0xffff0000 : both << 16);
    }
    return widen(runs[l / RUN].lanes[l % RUN]);
  }
};

KERNEL {
  const int thread = threadIdx.x % THREADS, member = thread % TEAM, team = thread / TEAM;
  const int own = member % ROWS;
  const share s = find_share(&a, blockIdx.x);
  __shared__ row rows[ROWS];
  if (thread < ROWS)
    rows[thread] = find_row(&a, &s, thread);
  __syncthreads();
  const row mine = rows[own];
  real q[ROWS][KEY_RUNS * RUN], sums[ROWS][VALUE_RUNS * RUN] = {};
  FOR_INDICES (r, ROWS) {
    part_of_row<QUERY, KEY_RUNS, WIDTH> query;
    query.load(rows[own ^ r].q, a.q.column, member);
    FOR_LANES (KEY_RUNS *RUN)
      q[r][l] = query[l];
  }

  const real scale = a.scale;
  real greatest = HIDDEN, total = 0;
  for (i64 first = s.first_key; first < s.end_key; first += TILE_KEYS) {
    const int last = SMALLER(s.end_key - first, TILE_KEYS) - 1;
    const int seen = LARGER(SMALLER(mine.end_key - first, TILE_KEYS), 0);
    part_of_row<KEY, KEY_RUNS, WIDTH> k[KEYS];
    part_of_row<KEY, VALUE_RUNS, VALUE_WIDTH> v[KEYS];
    MASK_ITEM masks[KEYS];
    FOR_INDICES (i, KEYS) { /* a key past the end repeats the last, and is hidden */
      const i64 key = first + SMALLER(i * TEAMS + team, last);
      k[i].load(s.k + key * a.k.row, a.k.column, member);
      v[i].load(s.v + key * a.v.row, a.v.column, member);
      masks[i] = HAS_MASK ? mine.mask[key * a.mask.column] : 0;
    }

    real scores[KEYS], most = greatest;
    FOR_INDICES (i, KEYS) {
      real dots[ROWS] = {};
      FOR_LANES (KEY_RUNS *RUN)
        FOR_INDICES (r, ROWS)
          dots[r] = multiply_add(q[r][l], k[i][l], dots[r]);
      UNROLL for (int half = ROWS / 2; half; half /= 2) FOR_LANES (ROWS / 2) if (l < half)
          dots[l] += swapped(dots[l + half], half);
      UNROLL for (int bit = ROWS; bit < TEAM; bit *= 2) dots[0] += swapped(dots[0], bit);
      const real score = HAS_MASK ? masked(dots[0] * scale, masks[i]) : dots[0] * scale;
      scores[i] = i * TEAMS + team < seen ? score : HIDDEN;
      most = greater(most, scores[i]);
    }

    const real shift = shift_of(most);
    if (ROWS == 1 || __ballot_sync(0xffffffff, most != greatest)) {
      const real factor = exponential(greatest - shift);
      greatest = most;
      total *= factor;
      FOR_INDICES (r, ROWS) {
        const real of_row = r ? swapped(factor, r) : factor;
        FOR_LANES (VALUE_RUNS *RUN)
          sums[r][l] *= of_row;
      }
    }
    FOR_INDICES (i, KEYS) {
      const real weight = exponential(scores[i] - shift);
      total += weight;
      FOR_INDICES (r, ROWS) {
        const real of_row = r ? swapped(weight, r) : weight;
        FOR_LANES (VALUE_RUNS *RUN)
          sums[r][l] = multiply_add(of_row, v[i][l], sums[r][l]);
      }
    }
  }

  __shared__ team_results<TEAMS, VALUE_RUNS * TEAM * RUN> all;
  if (member < ROWS) {
    all.greatest[team][own] = greatest;
    all.totals[team][own] = total;
  }
  FOR_INDICES (r, ROWS)
    FOR_LANES (VALUE_RUNS *RUN)
      all.sums[team][own ^ r][(l / RUN * TEAM + member) * RUN + l % RUN] = sums[r][l];
  merge_teams(all, s, rows);
}
