/* A stable sort of each row. Items are integers that compare as the elements do, so quicksort's own
 * order among equal ones cannot show: a key alone, or for positions, a key above its position.
 *
 * An item of work is a whole row, unless there are few long ones. Then a sample chooses splitters,
 * each part of a row is partitioned by them, and each bucket is gathered from the parts and sorted.
 * A long row of narrow elements is sorted by counting them. */
#define ITEM_OF_KEY(key) ((item)((unsigned_item)(key) + LAST_ITEM + 1))
#define KEY_OF_ITEM(x) ((unsigned_item)(x) + LAST_ITEM + 1)

/* What the phases share about one row. `starts` has a line of bucket starts for each part. */
typedef struct ledger {
  i64 has_twins; /* some zero or NaN has other bits than its key gives back */
  u64 least_key, key_shift;
  i64 table[]; /* the splitters and then the starts, or else a count for each key */
} ledger;

static __attribute__((noinline)) void load_elements(const arguments *packed, char *scratch,
                                                    index_t row, index_t first, index_t count,
                                                    bits_t *restrict elements) {
  const arguments a = *packed;
  index_t at[outputs_rank];
  locate(at, row, a.outputs, outputs_rank);
  HOLE(load);
}

#define FOR_BLOCKS(first, begin, end)                                                          \
  for (i64 first = begin, count; (count = SMALLER((end)-first, BLOCK)) > 0 &&                  \
                                 (load_elements(&a, scratch, row, first, count, elements), 1); \
       first += BLOCK)

/* ---- Keys that are too wide for an item. It has their leading bits, counted from `least`. Items
 * that tie in those are sorted again, by the bits that tell them apart. ---- */

INLINE u64 position_mask(const arguments *a) { return ((u64)1 << a->position_bits) - 1; }

INLINE int shift_for(const arguments *a, u64 range) {
  return LARGER(a->position_bits - __builtin_clzll(range | 1), 0);
}

INLINE item coarse_item(const arguments *a, u64 key, u64 least, int shift, u64 position) {
  const u64 coarse = SMALLER((LARGER(key, least) - least) >> shift, ~(u64)0 >> a->position_bits);
  return ITEM_OF_KEY(coarse << a->position_bits | position);
}

#if KEEPS_KEYS
static void sort_ties(const arguments *a, item *items, i64 length, const bits_t *keys);

/* The items are in the order of their positions. */
static void sort_by_keys(const arguments *a, item *items, i64 length, const bits_t *keys) {
  const u64 mask = position_mask(a);
  u64 least = -1, most = 0;
  for (i64 i = 0; i < length; i++) {
    least = SMALLER(least, keys[items[i] & mask]);
    most = LARGER(most, keys[items[i] & mask]);
  }
  if (least == most)
    return;
  const int shift = shift_for(a, most - least);
  for (i64 i = 0; i < length; i++)
    items[i] = coarse_item(a, keys[items[i] & mask], least, shift, items[i] & mask);
  sort_items(items, length);
  if (shift)
    sort_ties(a, items, length, keys);
}

static void sort_ties(const arguments *a, item *items, i64 length, const bits_t *keys) {
  const u64 mask = position_mask(a);
  for (i64 first = 0, end; first < length; first = end) {
    for (end = first + 1; end < length && (u64)(items[end] ^ items[first]) <= mask;)
      end++;
    if (end - first > 1)
      sort_by_keys(a, items + first, end - first, keys);
  }
}
#endif

/* ---- From elements to items, and back ---- */

/* `items` and `keys` are the row's. */
static __attribute__((noinline)) void load_items(const arguments *packed, char *scratch,
                                                 bits_t *elements, index_t row, i64 begin, i64 end,
                                                 ledger *notes, item *restrict items,
                                                 bits_t *restrict keys) {
  const arguments a = *packed;
  const u64 least = notes->least_key, shift = notes->key_shift;
  bits_t twins = 0;
  FOR_BLOCKS(first, begin, end)
  for (i64 l = 0; l < count; l++) {
    const bits_t key = order_key(elements[l], DESCENDING);
    if (KEEPS_KEYS)
      keys[first + l] = key;
    twins |= FOR_POSITIONS ? 0 : elements[l] ^ element_of_key(key, DESCENDING);
    items[first + l] = KEEPS_KEYS      ? coarse_item(&a, key, least, shift, first + l)
                       : FOR_POSITIONS ? ITEM_OF_KEY((u64)key << a.position_bits | (first + l))
                                       : ITEM_OF_KEY(key);
  }
  if (twins)
    __atomic_store_n(&notes->has_twins, 1, __ATOMIC_RELAXED);
}

/* The result may be where the items are. */
static __attribute__((noinline)) void finish_items(const arguments *a, item *items, i64 length,
                                                   const bits_t *keys, result_t *result) {
  const u64 mask = position_mask(a);
  sort_items(items, length);
#if KEEPS_KEYS
  sort_ties(a, items, length, keys);
#endif
  INDEPENDENT for (i64 l = 0; l < length; l++) result[l] =
      FOR_POSITIONS ? items[l] & mask : element_of_key(KEY_OF_ITEM(items[l]), DESCENDING);
}

INLINE result_t *first_with_key(result_t *sorted, i64 length, bits_t key) {
  for (i64 half; length > 0; length = order_key(sorted[half], DESCENDING) < key
                                          ? (sorted += half + 1, length - half - 1)
                                          : half)
    half = length / 2;
  return sorted;
}

/* Gives the row's zeros and NaNs their own bits back, in their old order. */
static void restore_twins(const arguments *packed, char *scratch, bits_t *elements, index_t row,
                          result_t *result) {
  const arguments a = *packed;
  result_t *zeros = first_with_key(result, a.length, order_key(0, DESCENDING));
  result_t *nans = first_with_key(result, a.length, order_key(ALL_BITS, DESCENDING));
  FOR_BLOCKS(first, 0, a.length)
  for (i64 l = 0; l < count; l++) {
    if (magnitude_of(elements[l]) == 0 && zeros < result + a.length)
      *zeros++ = elements[l];
    else if (is_nan(elements[l]) && nans < result + a.length)
      *nans++ = elements[l];
  }
}

/* ---- Long rows ---- */

#if METHOD == IN_BUCKETS

INLINE u64 sampled_position(i64 sample, i64 samples, i64 length) {
  const u64 gap = length / samples;
  return sample * gap + multiply_high_64(sample * 0x9e3779b97f4a7c15, gap);
}

/* Splitters have no position where keys are coarse, so that ties stay in one bucket. */
INLINE void choose_splitters(const arguments *a, char *scratch, bits_t *elements, item *sample,
                             index_t row, ledger *notes) {
  const i64 samples = OVERSAMPLING * a->parts;
  for (i64 i = 0; i < samples; i++) {
    const u64 position = sampled_position(i, samples, a->length);
    load_elements(a, scratch, row, position, 1, elements);
    const u64 key = order_key(*elements, DESCENDING);
    sample[i] =
        ITEM_OF_KEY(FOR_POSITIONS && !KEEPS_KEYS ? key << a->position_bits | position : key);
  }
  sort_items(sample, samples);
  const u64 least = KEY_OF_ITEM(sample[0]);
  const int shift = shift_for(a, KEY_OF_ITEM(sample[samples - 1]) - least);
  *notes = (ledger){0, least, shift};
  for (i64 bucket = 1; bucket < a->parts; bucket++) {
    const item chosen = sample[OVERSAMPLING * bucket];
    notes->table[bucket] =
        KEEPS_KEYS ? coarse_item(a, KEY_OF_ITEM(chosen), least, shift, 0) : chosen;
  }
}

/* Partitions the items from starts[0] to starts[parts]. */
INLINE void partition_part(item *items, const i64 *splitters, i64 *starts, i64 parts) {
  for (i64 span = parts; span > 1; span /= 2)
    for (i64 first = 0; first < parts; first += span)
      starts[first + span / 2] =
          starts[first] + partition(items + starts[first], starts[first + span] - starts[first],
                                    splitters[first + span / 2]);
}

/* Gives where in the row the bucket starts, and its length. */
INLINE i64 gather_bucket(const item *items, const i64 *starts, i64 parts, i64 bucket, item *row,
                         i64 *length) {
  i64 start = *length = 0;
  for (const i64 *line = starts; line < starts + parts * (parts + 1); line += parts + 1)
    start += line[bucket] - line[0];
  for (const i64 *line = starts; line < starts + parts * (parts + 1); line += parts + 1) {
    __builtin_memcpy(row + start + *length, items + line[bucket],
                     (line[bucket + 1] - line[bucket]) * sizeof(item));
    *length += line[bucket + 1] - line[bucket];
  }
  return start;
}

#elif METHOD == BY_COUNTING

enum { KEYS = 1 << ELEMENT_BITS };

INLINE void count_keys(const arguments *packed, char *scratch, bits_t *elements, i64 *counts,
                       index_t row, i64 begin, i64 end, ledger *notes) {
  const arguments a = *packed;
  bits_t twins = 0;
  FOR_LANES (KEYS)
    counts[l] = 0;
  FOR_BLOCKS(first, begin, end) {
    for (i64 l = 0; l < count; l++) {
      const bits_t key = order_key(elements[l], DESCENDING);
      twins |= elements[l] ^ element_of_key(key, DESCENDING);
      elements[l] = key;
    }
    for (i64 l = 0; l < count; l++)
      counts[elements[l]]++;
  }
  for (i64 key = 0; key < KEYS; key++)
    if (counts[key])
      __atomic_fetch_add(notes->table + key, counts[key], __ATOMIC_RELAXED);
  if (twins)
    __atomic_store_n(&notes->has_twins, 1, __ATOMIC_RELAXED);
}

INLINE void write_counted(const i64 *counts, i64 begin, i64 end, result_t *result) {
  for (i64 key = 0, start = 0; start < end; start += counts[key++])
    for (i64 at = LARGER(start, begin), stop = SMALLER(start + counts[key], end); at < stop; at++)
      result[at] = element_of_key(key, DESCENDING);
}

#endif

KERNEL {
  const arguments a = *packed;
  HOLE(open);
  FOR_TASK_ITEMS (number) {
    const i64 row = number / a.row_items, part = number % a.row_items;
    const i64 begin = SMALLER(part * a.part_length, a.length),
              end = SMALLER(begin + a.part_length, a.length);
    result_t *result = RESULT + row * a.length;
    bits_t *keys = (bits_t *)((u64)a.workspace + a.keys_start) + row * a.length;
#if METHOD == WHOLE_ROWS
    item *items = sizeof(item) == sizeof(result_t) ? (item *)result : (item *)spare;
    ledger notes = {0, 0, a.position_bits};
    load_items(&a, scratch, elements, row, begin, end, &notes, items, keys);
    finish_items(&a, items, a.length, keys, result);
    if (IS_FLOAT && notes.has_twins)
      restore_twins(&a, scratch, elements, row, result);
#else
    ledger *notes = (ledger *)(a.workspace + row * a.ledger_bytes);
    if (a.restores) {
      if (notes->has_twins)
        restore_twins(&a, scratch, elements, row, result);
      continue;
    }
#if METHOD == IN_BUCKETS
    item *items = (item *)(a.workspace + a.items_start) + row * a.length;
    i64 *starts = notes->table + a.parts, length;
    if (a.phase == 0) {
      choose_splitters(&a, scratch, elements, (item *)spare, row, notes);
    } else if (a.phase == 1) {
      load_items(&a, scratch, elements, row, begin, end, notes, items, keys);
      starts += part * (a.parts + 1);
      starts[0] = begin;
      starts[a.parts] = end;
      partition_part(items, notes->table, starts, a.parts);
    } else {
      result += gather_bucket(items, starts, a.parts, part, (item *)result, &length);
      finish_items(&a, (item *)result, length, keys, result);
    }
#else
    if (a.phase == 0)
      count_keys(&a, scratch, elements, spare, row, begin, end, notes);
    else
      write_counted(notes->table, begin, end, result);
#endif
#endif
  }
}
