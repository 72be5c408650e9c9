/* A stable sort of each row. A short row is merged, with a thread for each element. Any other is
 * sorted by 8 bits at a time, the lowest first: inside a block if it fits, or else in sweeps over
 * memory, in which a tile learns from the tiles before it where each of its digits goes. */
#if IS_LONG
typedef u64 position_t;
#else
typedef u32 position_t;
#endif

enum { DIGITS = 256, PASSES = ELEMENT_BITS / 8, WARPS = THREADS / 32, TILE = THREADS * LANES };

/* A sort for positions needs only the keys. Any other moves the elements, to keep their bits. */
INLINE bits_t item_of(bits_t x) { return FOR_POSITIONS ? order_key(x, DESCENDING) : x; }
INLINE bits_t key_of(bits_t item) { return FOR_POSITIONS ? item : order_key(item, DESCENDING); }
INLINE u32 digit_of(bits_t item, int shift) { return key_of(item) >> shift & (DIGITS - 1); }

/* It fills the end of a tile, and stays there. */
#define LAST_ITEM (FOR_POSITIONS ? ALL_BITS : element_of_key(ALL_BITS, DESCENDING))

#if READS_INPUT
/* A warp's lanes take LANES successive stretches of 32 elements. */
INLINE void load_items(const arguments &a, index_t row, index_t first, bits_t (&items)[LANES]) {
  index_t at[outputs_rank];
  locate(at, row, a.outputs, outputs_rank);
  HOLE(load);
  FOR_LANES (LANES)
    items[l] = first + 32 * l < a.length ? item_of(items[l]) : LAST_ITEM;
}
#endif

INLINE int first_in_tile() { return threadIdx.x / 32 * 32 * LANES + threadIdx.x % 32; }

#if TASK == MERGE

/* An element's new place follows from how many of the neighbouring run come before it. */
INLINE int merged_place(const bits_t *keys, bits_t key, int place, int width, int length) {
  const int start = (place ^ width) & -width, is_second = place & width;
  const int end = is_second || key ? SMALLER(length, start + width) : 0;
  const bits_t last_before = is_second ? key : key - 1;
  int found = start;
  UNROLL for (int step = width; step > 0; step /= 2) {
    if (found + step <= end && keys[found + step - 1] <= last_before)
      found += step;
  }
  return (place & ~width) + found - start;
}

KERNEL {
  __shared__ bits_t keys[2][THREADS];
  const int length = a.length, own_row = quotient(threadIdx.x, a.row_threads);
  const int own = threadIdx.x - own_row * length;
  const index_t row = block * a.block_rows + own_row;
  const bool is_alive = own_row < a.block_rows && row < a.rows;
  bits_t items[1];
  load_items(a, is_alive ? row : 0, own, items);
  const bits_t key = key_of(items[0]);
  int place = own;
  FOR_LANES (LEVELS) {
    bits_t *row_keys = keys[l % 2] + own_row * length;
    if (is_alive)
      row_keys[place] = key;
    __syncthreads();
    place = merged_place(row_keys, key, place, 1 << l, is_alive ? length : 0);
  }
  if (is_alive)
    RESULT[row * length + place] = FOR_POSITIONS ? own : items[0];
}

#else

#if TASK != SORT_IN_BLOCK
/* The workspace starts with the tickets' counter, the tiles' notes and each row's digit counts. */
INLINE position_t *digit_counts(const arguments &a, index_t row) {
  return (position_t *)(a.workspace + a.counts_start) + (i64)row * PASSES * DIGITS;
}
#endif

#if TASK == COUNT_DIGITS

KERNEL {
  enum { COPIES = 32 / LARGER(PASSES, 4) };
  __shared__ u32 counts[PASSES * DIGITS * COPIES];
  for (int i = threadIdx.x; i < PASSES * DIGITS * COPIES; i += THREADS)
    counts[i] = 0;
  __syncthreads();
  const index_t row = quotient(block, a.parts),
                begin = (block - row * a.parts.value) * a.part_length;
  const index_t end = begin + SMALLER(a.part_length, a.length - begin);
#pragma unroll 1
  for (index_t first = begin + first_in_tile(); first < end; first += TILE) {
    bits_t items[LANES];
    load_items(a, row, first, items); /* more of the last digit change no digit's start */
    FOR_LANES (LANES) {
      UNROLL for (int pass = 0; pass < PASSES; pass++) atomicAdd(
          counts + (pass * DIGITS + digit_of(items[l], 8 * pass)) * COPIES + threadIdx.x % COPIES,
          1u);
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < PASSES * DIGITS; i += THREADS) {
    position_t count = 0;
    FOR_LANES (COPIES)
      count += counts[i * COPIES + l];
    if (count)
      atomicAdd(digit_counts(a, row) + i, count);
  }
}

#else

/* ---- Ordering a tile by one digit ---- */

struct tile_memory {
  position_t positions[FOR_POSITIONS ? TILE : 1];
  index_t shifts[DIGITS]; /* from a place in the tile to that in the row */
  u32 counts[WARPS][DIGITS];
  bits_t items[TILE];
};

enum { OWN_DIGITS = LARGER(DIGITS / THREADS, 1) };

template <class T> INLINE T sum(T a, T b) { return a + b; }

template <class T> INLINE T sum_before(T own, int &turn) {
  return scan_team<T, sum<T>>(own, 0, find_place(THREADS, 1), turn).before;
}

/* The lanes of the warp that have this digit. */
INLINE u32 peers_of(u32 digit) {
  u32 peers = ~0u;
  UNROLL for (u32 bit = 1; bit < DIGITS; bit *= 2) {
#if ARCHITECTURE /* The compiler takes twice as many instructions. */
    u32 alike;
    asm volatile("{.reg .pred p; and.b32 %0, %1, %2; setp.ne.u32 p, %0, 0;"
                 "vote.sync.ballot.b32 %0, p, 0xffffffff; @!p not.b32 %0, %0;}"
                 : "=r"(alike)
                 : "r"(digit), "r"(bit));
    peers &= alike;
#else
    const u32 votes = __ballot_sync(0xffffffff, digit & bit);
    peers &= digit & bit ? votes : ~votes;
#endif
  }
  return peers;
}

/* Gives each item the number of earlier ones in its warp that have its digit, and the digit. */
INLINE void rank_in_warp(tile_memory &m, const bits_t (&items)[LANES], int shift,
                         u32 (&ranks)[LANES]) {
  const int lane = threadIdx.x % 32;
  u32 *counts = m.counts[threadIdx.x / 32];
  FOR_LANES (DIGITS / 32)
    counts[32 * l + lane] = 0;
  FOR_LANES (LANES) {
    const u32 digit = digit_of(items[l], shift), peers = peers_of(digit);
    __syncwarp();
    const u32 rank = counts[digit] + __popc(peers & ((1u << lane) - 1));
    __syncwarp();
    if (peers >> lane == 1)
      counts[digit] = rank + 1;
    ranks[l] = rank * DIGITS + digit;
  }
  __syncthreads();
}

/* Of the thread's own digits, in the tile. */
INLINE u32 count_own_digits(const tile_memory &m) {
  u32 count = 0;
  FOR_LANES (threadIdx.x < DIGITS ? OWN_DIGITS * WARPS : 0)
    count += m.counts[l % WARPS][threadIdx.x * OWN_DIGITS + l / WARPS];
  return count;
}

/* Moves the items into shared memory, in order. `start` is where the thread's own digits begin. */
INLINE void order_tile(tile_memory &m, u32 start, const u32 (&ranks)[LANES],
                       const bits_t (&items)[LANES], const position_t (&positions)[LANES]) {
  FOR_LANES (threadIdx.x < DIGITS ? OWN_DIGITS * WARPS : 0) {
    u32 &count = m.counts[l % WARPS][threadIdx.x * OWN_DIGITS + l / WARPS];
    const u32 next = start + count;
    count = start;
    start = next;
  }
  __syncthreads();
  FOR_LANES (LANES) {
    const u32 to = m.counts[threadIdx.x / 32][ranks[l] % DIGITS] + ranks[l] / DIGITS;
    m.items[to] = items[l];
    if (FOR_POSITIONS)
      m.positions[to] = positions[l];
  }
}

#if TASK == SORT_IN_BLOCK

KERNEL {
  tile_memory &m = *(tile_memory *)dynamic_shared();
  const int first = first_in_tile();
  int turn = 0;
  bits_t items[LANES];
  position_t positions[LANES];
  load_items(a, block, first, items);
  FOR_LANES (LANES)
    positions[l] = first + 32 * l;
#pragma unroll 1
  for (int shift = 0; shift < ELEMENT_BITS; shift += 8) {
    u32 ranks[LANES];
    rank_in_warp(m, items, shift, ranks);
    order_tile(m, sum_before(count_own_digits(m), turn), ranks, items, positions);
    __syncthreads();
    FOR_LANES (LANES) {
      items[l] = m.items[first + 32 * l];
      positions[l] = FOR_POSITIONS ? m.positions[first + 32 * l] : 0;
    }
  }
  FOR_LANES (LANES)
    if (first + 32 * l < a.length)
      RESULT[block * a.length + first + 32 * l] = FOR_POSITIONS ? positions[l] : items[l];
}

#else

/* ---- A sweep. A tile's note for a digit is 0, then its own count, and then where the next tile's
 * items with that digit go. ---- */

enum { OWN_COUNT = 1, NEXT_START = 2, NOTE_KINDS = 4 };

INLINE position_t look_back(const volatile position_t *note) {
  for (position_t start = 0;;) {
    note -= DIGITS;
    position_t found;
    do
      found = *note;
    while (found == 0);
    start += found / NOTE_KINDS;
    if (found & NEXT_START)
      return start;
  }
}

/* The sweeps go to and fro between the workspace and the result. */
template <class T> INLINE T *row_in(const arguments &a, i64 start, index_t row) {
  return (T *)(start < 0 ? (char *)RESULT + ~start : a.workspace + start) + (i64)row * a.length;
}

KERNEL {
  static_assert(THREADS >= DIGITS, "");
  tile_memory &m = *(tile_memory *)dynamic_shared();
  const index_t tile = take_ticket(a.workspace), row = quotient(tile, a.parts);
  const index_t begin = (tile - row * a.parts.value) * TILE, first = begin + first_in_tile();
  const int length = SMALLER(a.length - begin, TILE), shift = a.shift;
  int turn = 0;
  bits_t items[LANES];
  position_t positions[LANES];
#if READS_INPUT
  load_items(a, row, first, items);
#else
  const bits_t *old_items = row_in<bits_t>(a, a.old_items, row) + first;
  FOR_LANES (LANES)
    items[l] = first_in_tile() + 32 * l < length ? old_items[32 * l] : LAST_ITEM;
#endif
  u32 ranks[LANES];
  rank_in_warp(m, items, shift, ranks);

  const bool has_digit = threadIdx.x < DIGITS;
  volatile position_t *note = (position_t *)a.workspace + ((i64)tile + 1) * DIGITS + threadIdx.x;
  const u32 count = count_own_digits(m);
  if (has_digit && begin > 0)
    *note = (position_t)count * NOTE_KINDS + OWN_COUNT;
  const position_t *old_positions = row_in<position_t>(a, a.old_positions, row) + first;
  FOR_LANES (FOR_POSITIONS ? LANES : 0)
    positions[l] =
        READS_INPUT || first_in_tile() + 32 * l >= length ? first + 32 * l : old_positions[32 * l];
  const u32 start_in_tile = sum_before(count, turn);
  order_tile(m, start_in_tile, ranks, items, positions);

  position_t start = 0;
  if (begin == 0)
    start =
        sum_before(has_digit ? digit_counts(a, row)[shift / 8 * DIGITS + threadIdx.x] : 0, turn);
  else if (has_digit)
    start = look_back(note);
  if (has_digit) {
    *note = (start + count) * NOTE_KINDS + NEXT_START;
    m.shifts[threadIdx.x] = (index_t)start - (index_t)start_in_tile;
  }
  __syncthreads();

  bits_t *new_items = row_in<bits_t>(a, a.new_items, row);
  position_t *new_positions = row_in<position_t>(a, a.new_positions, row);
  FOR_LANES (LANES) {
    const int from = l * THREADS + threadIdx.x;
    const bits_t item = m.items[from];
    const index_t to = m.shifts[digit_of(item, shift)] + from;
    if (from < length && !WRITES_POSITIONS)
      new_items[to] = item;
    if (from < length && WRITES_POSITIONS)
      RESULT[row * a.length + to] = m.positions[from];
    else if (from < length && FOR_POSITIONS)
      new_positions[to] = m.positions[from];
  }
}

#endif
#endif
#endif
