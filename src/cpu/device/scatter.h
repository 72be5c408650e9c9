/* A scatter whose result does not depend on the threads. Each of a fixed number of tables takes a
 * stretch of the values, in order, and a second phase merges the tables into the result. Threads
 * that are left over divide a table's places into ranges, and each reads all of its values.
 *
 * With no table, values go straight into the result. A few floats for many places are added up in
 * a hash table. */
#define ADDS_FLOATS (HOW == SCATTER_add && IS_FLOAT)
#define UNROLL_BY_4 _Pragma("GCC unroll 4")
#define SEEKS_LEAST (HOW == SCATTER_min)

#if ADDS_FLOATS && ELEMENT_BITS == 64
typedef f64 share;
typedef struct slot {
  f64 sum, error;
} slot;
#define EMPTY_SLOT ((slot){-0.0, 0})
INLINE slot slot_with(slot s, f64 x) {
  const f64 sum = s.sum + x, part = sum - s.sum;
  return (slot){sum, s.error + ((s.sum - (sum - part)) + (x - part))};
}
INLINE slot slots_merged(slot a, slot b) {
  return slot_with((slot){a.sum, a.error + b.error}, b.sum);
}
INLINE bits_t element_with(bits_t old, slot s) {
  s = slot_with(s, real_of(old));
  return bits_of_real(s.error != 0 && s.error - s.error == 0 ? s.sum + s.error : s.sum);
}
#define share_of real_of
#elif ADDS_FLOATS
typedef f64 share, slot;
#define EMPTY_SLOT -0.0
#define slot_with PLUS
#define slots_merged PLUS
#define element_with(old, s) bits_of_real(real_of(old) + (s))
#define share_of real_of
#else
typedef bits_t share, slot;
#define EMPTY_SLOT 0
#define IS_EXTREME (HOW == SCATTER_min || HOW == SCATTER_max)
INLINE slot slot_with(slot s, share x) { return IS_EXTREME ? LARGER(s, x) : s + x; }
#define slots_merged slot_with
INLINE bits_t element_with(bits_t old, slot s) {
  return HOW == SCATTER_replace ? s : IS_EXTREME ? extreme_with(old, s, SEEKS_LEAST) : old + s;
}
INLINE share share_of(bits_t x) { return IS_EXTREME ? extreme_rank(x, SEEKS_LEAST) : x; }
#endif

#if METHOD == IN_RESULT
typedef bits_t target;
#define COMBINE(old, x) element_with(old, x)
#else
typedef slot target;
#define COMBINE(old, x) slot_with(old, x)
#endif

typedef struct entry {
  u64 key; /* one more than its place */
  slot slot;
} entry;

INLINE entry *first_entry(const arguments *a, index_t place) {
  return (entry *)a->workspace + ((place + 1) * 0x9e3779b97f4a7c15 >> a->hash_shift);
}

/* Other threads share the table, but never a place. */
INLINE slot *find_slot(const arguments *a, index_t place) {
  for (entry *e = first_entry(a, place), *all = (entry *)a->workspace;;
       e = all + ((e - all + 1) & (a->slots - 1))) {
    u64 found = __atomic_load_n(&e->key, __ATOMIC_RELAXED);
    if (!found && __atomic_compare_exchange_n(&e->key, &found, place + 1, 0, __ATOMIC_RELAXED,
                                              __ATOMIC_RELAXED))
      e->slot = EMPTY_SLOT;
    else if (found != place + 1)
      continue;
    return &e->slot;
  }
}

INLINE void finish_block(const arguments *packed, i64 first) {
  const arguments a = *packed;
  const i64 count = SMALLER(a.slots - first, BLOCK);
  if (METHOD == IN_HASH_TABLE) {
    for (entry *e = (entry *)a.workspace + first, *end = e + count; e < end; e++)
      if (e->key)
        RESULT[e->key - 1] = element_with(RESULT[e->key - 1], e->slot);
    return;
  }
  slot *slots = (slot *)a.workspace + first;
  for (i64 table = 1; table < a.tables; table++)
    FOR_LANES (count)
      slots[l] = slots_merged(slots[l], slots[table * a.table_pitch + l]);
  FOR_LANES (count)
    RESULT[first + l] = element_with(RESULT[first + l], slots[l]);
}

/* Moves the lanes whose places lie in the range to the front, and counts them. */
INLINE index_t keep_range(index_t *places, share *shares, index_t count, index_t low,
                          unsigned_index length) {
  index_t kept = 0;
  for (index_t l = 0; l < count; l++)
    kept += (unsigned_index)(places[l] - low) < length;
  if (kept == 0 || kept == count)
    return kept;
  kept = 0;
  UNROLL_BY_4 for (index_t l = 0; l < count; l++) {
    const index_t place = places[kept] = places[l];
    if (HOW != SCATTER_count)
      shares[kept] = shares[l];
    kept += (unsigned_index)(place - low) < length;
  }
  return kept;
}

/* Where the lanes' places lie side by side, the pass that computes the values combines them too. */
#define IS_IN_RANGE(place) ((unsigned_index)((place)-low) < length)
#define COMBINE_IN_ROW(place, x) targets[place] = COMBINE(targets[place], share_of(BITS_OF(x)))

enum { FAR_TABLE_BYTES = 2 << 20 /* too large for L2 */, FETCHED_AHEAD = 48 };

#define SHARE(l) (HOW == SCATTER_count ? 1 : shares[l])

INLINE void combine_lanes(const arguments *a, target *targets, const index_t *places,
                          const share *shares, index_t count) {
#if METHOD == IN_HASH_TABLE
  for (index_t l = 0; l < count; l++)
    __builtin_prefetch(first_entry(a, places[l]), 1);
  for (index_t l = 0; l < count; l++) {
    slot *s = find_slot(a, places[l]);
    *s = slot_with(*s, shares[l]);
  }
#else
  index_t changes = 0;
  for (index_t l = 1; ADDS_FLOATS && l < count; l++)
    changes += places[l] != places[l - 1];
  /* In long runs of one place, each addition would wait for the one before to pass through memory.
   */
  if (ADDS_FLOATS && changes < count / 16) {
    for (index_t l = 0; l < count;) {
      const index_t place = places[l];
      target combined = targets[place];
      do
        combined = COMBINE(combined, SHARE(l));
      while (++l < count && places[l] == place);
      targets[place] = combined;
    }
    return;
  }
  if (a->places >= FAR_TABLE_BYTES / (i64)sizeof(target)) {
    for (index_t l = -FETCHED_AHEAD; l < count; l++) {
      if (l + FETCHED_AHEAD < count)
        __builtin_prefetch(targets + places[l + FETCHED_AHEAD], 1);
      if (l >= 0)
        targets[places[l]] = COMBINE(targets[places[l]], SHARE(l));
    }
    return;
  }
  UNROLL_BY_4 for (index_t l = 0; l < count; l++) {
    targets[places[l]] = COMBINE(targets[places[l]], SHARE(l));
  }
#endif
}

KERNEL {
  const arguments a = *packed;
  HOLE(open);
  FOR_TASK_ITEMS (item) {
    if (a.finishes) {
      finish_block(&a, item * BLOCK);
      continue;
    }
    const i64 table = item % a.tables, range = item / a.tables;
    const i64 ranges = LARGER(SMALLER(a.threads / a.tables, a.items / a.tables), 1);
    if (range >= ranges)
      continue;
    const i64 unit = HAS_ROWS ? a.lane_extent : 1,
              range_length = (a.places / unit + ranges - 1) / ranges * unit;
    const index_t low = SMALLER(range * range_length, a.places),
                  length = SMALLER(range_length, a.places - low);
    target *targets =
        METHOD == IN_RESULT ? (target *)RESULT : (target *)a.workspace + table * a.table_pitch;
#if METHOD == IN_TABLES
    FOR_LANES (length)
      targets[low + l] = EMPTY_SLOT;
#endif
    for (i64 step = table * a.table_steps, end = SMALLER(step + a.table_steps, a.steps); step < end;
         step++) {
      index_t at[outputs_rank];
      locate(at, step, a.outputs, outputs_rank);
      at[INNER_AXIS] *= BLOCK;
      const index_t count = WHOLE(SMALLER(a.lane_extent - at[INNER_AXIS], BLOCK));
      index_t first_place;
      HOLE(load);
      if (!HAS_ROWS)
        combine_lanes(&a, targets, places, shares,
                      MAY_DROP || ranges > 1 ? keep_range(places, shares, count, low, length)
                                             : count);
    }
  }
}
