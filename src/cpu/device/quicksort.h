/* An unstable sort of signed integers in place: quicksort a vector at a time, down to a sorting
 * network. Compilers have no portable words for the few instructions that this depends on. */
#if ITEM_BITS == 64
typedef i64 item;
typedef u64 unsigned_item;
#define SUFFIX "q"
#define ITEM_TEXT "64"
#else
typedef i32 item;
typedef u32 unsigned_item;
#define SUFFIX "d"
#define ITEM_TEXT "32"
#endif
#define LAST_ITEM ((item)((unsigned_item)-1 >> 1))

enum { LANES = VECTOR_BYTES / sizeof(item), NETWORK_VECTORS = 8, READ_VECTORS = 4 };
typedef item vector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(item)), may_alias));

static const item numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
#define LANE_NUMBERS (*(const vector *)numbers)

#ifdef __clang__
INLINE vector shuffle(vector a, vector b, vector from) {
  vector result;
  UNROLL for (int l = 0; l < LANES; l++) result[l] =
      from[l] < LANES ? a[from[l]] : b[from[l] - LANES];
  return result;
}
#else
#define shuffle __builtin_shuffle
#endif

INLINE void order_pair(vector *low, vector *high) {
  const vector a = *low, b = *high;
#if defined(__AVX512F__) || (defined(__AVX2__) && ITEM_BITS == 32)
  __asm__("vpmins" SUFFIX " %2, %1, %0" : "=v"(*low) : "v"(a), "v"(b));
  __asm__("vpmaxs" SUFFIX " %2, %1, %0" : "=v"(*high) : "v"(a), "v"(b));
#else
  const vector changes = (a ^ b) & (a > b);
  *low = a ^ changes;
  *high = b ^ changes;
#endif
}

/* Moves the lanes below the pivot to the front and the others to the back, and counts the first. */
INLINE int separate(vector *v, vector pivot) {
#if defined(__AVX512F__)
  vector both;
  u16 below, others;
  __asm__("vpcmpgt" SUFFIX " %2, %3, %0; knotw %0, %1"
          : "=k"(below), "=k"(others)
          : "v"(*v), "v"(pivot));
  __asm__("vpcompress" SUFFIX " %1, %0%{%2%}" : "=v"(both) : "v"(*v), "Yk"(others), "0"(*v));
  both = shuffle(both, both, LANES - 1 - LANE_NUMBERS);
  __asm__("vpcompress" SUFFIX " %1, %0%{%2%}" : "+v"(both) : "v"(*v), "Yk"(below));
  *v = both;
  return __builtin_popcount(below);
#elif defined(__AVX2__) && defined(__BMI2__)
  typedef i32 words __attribute__((vector_size(32)));
  const u32 below = __builtin_ia32_pmovmskb256((char __attribute__((vector_size(32))))(*v < pivot));
  const int bits =
      __builtin_popcount(below); /* four for each word, as in the list of their places */
  const u32 places = __builtin_ia32_pext_si(0x76543210, below) |
                     (u64)__builtin_ia32_pext_si(0x76543210, ~below) << bits;
  *v = (vector)__builtin_ia32_permvarsi256((words)*v, ((words){0} + (i32)places) >>
                                                          (words){0, 4, 8, 12, 16, 20, 24, 28});
  return bits / sizeof(item);
#else
  item both[LANES];
  int count = 0;
  UNROLL for (int l = 0; l < LANES; l++) {
    both[count] = both[LANES - 1 - l + count] = (*v)[l];
    count += (*v)[l] < pivot[0];
  }
  *v = *(vector *)both;
  return count;
#endif
}

/* ---- The network. Item i of its order is in lane i / count of vector i % count, so that most of
 * its steps compare whole vectors. ---- */

/* Orders each item and the one whose number differs from its own in these bits. */
INLINE void exchange(vector *v, int count, int bits) {
  const int vector_bits = bits % count, lane_bits = bits / count;
  const vector partners = LANE_NUMBERS ^ lane_bits;
  const vector choice =
      LANE_NUMBERS + ((LANE_NUMBERS & (lane_bits & ~(lane_bits >> 1))) != 0 & LANES);
  UNROLL for (int i = 0; i < count; i++) {
    const int other = i ^ vector_bits;
    if (other < i)
      continue;
    vector low = v[i], high = lane_bits ? shuffle(v[other], v[other], partners) : v[other];
    order_pair(&low, &high);
    v[other] = lane_bits ? shuffle(high, low, shuffle(choice, choice, partners)) : high;
    v[i] = lane_bits ? shuffle(low, high, choice) : low;
  }
}

INLINE void sort_vectors(item *items, int length, int count) {
  vector v[NETWORK_VECTORS], zipped[NETWORK_VECTORS];
#ifdef __AVX512F__
#define FILLED(i) "Yk"((u16)((1 << LARGER(SMALLER(length - (i)*LANES, LANES), 0)) - 1))
  UNROLL for (int i = 0; i < count; i++) {
    v[i] = (vector){0} + LAST_ITEM;
    __asm__("vmovdqu" ITEM_TEXT " %1, %0%{%2%}"
            : "+v"(v[i])
            : "m"(((vector *)items)[i]), FILLED(i));
  }
#else
  UNROLL for (int i = 0; i < count; i++) zipped[i] = (vector){0} + LAST_ITEM;
  __builtin_memcpy(zipped, items, length * sizeof(item));
  UNROLL for (int i = 0; i < count; i++) v[i] = zipped[i];
#endif
  const int levels = __builtin_ctz(count * LANES);
  UNROLL for (int level = 1; level <= levels; level++) {
    exchange(v, count, (1 << level) - 1);
    UNROLL for (int bit = levels - 2; bit >= 0; bit--) {
      if (bit < level - 1)
        exchange(v, count, 1 << bit);
    }
  }
  const vector first_half = LANE_NUMBERS / 2 + LANE_NUMBERS % 2 * LANES;
  UNROLL for (int round = 0; round < __builtin_ctz(count); round++) {
    UNROLL for (int i = 0; i < count; i++) zipped[i] =
        shuffle(v[i / 2], v[i / 2 + count / 2], first_half + i % 2 * (LANES / 2));
    UNROLL for (int i = 0; i < count; i++) v[i] = zipped[i];
  }
#ifdef __AVX512F__
  UNROLL for (int i = 0; i < count; i++) __asm__("vmovdqu" ITEM_TEXT " %1, %0%{%2%}" :
                                                 "+m"(((vector *)items)[i]) : "v"(v[i]), FILLED(i));
#else
  UNROLL for (int i = 0; i < count; i++) zipped[i] = v[i];
  __builtin_memcpy(items, zipped, length * sizeof(item));
#endif
}

static __attribute__((noinline)) void sort_few(item *items, int length) {
  if (length > 4 * LANES)
    sort_vectors(items, length, 8);
  else if (length > LANES)
    sort_vectors(items, length, 4);
  else
    sort_vectors(items, length, 1);
}

/* ---- Quicksort ---- */

/* Moves the items below the pivot to the front, and counts them. It first sets some aside at both
 * ends, and then always reads from the end with less room, so whole vectors can be written at both.
 */
static __attribute__((noinline)) i64 partition(item *items, i64 length, item pivot) {
  enum { STEP_ITEMS = READ_VECTORS * LANES };
  item *left = items, *right = items + length;
  if (length < 2 * STEP_ITEMS) {
    for (item *from = items; from < right; from++) {
      const item x = *from;
      *from = *left;
      *left = x;
      left += x < pivot;
    }
    return left - items;
  }
  const vector pivots = (vector){0} + pivot;
  vector aside[3 * READ_VECTORS];
  item *from = left + STEP_ITEMS, *to = right - STEP_ITEMS;
  UNROLL for (int i = 0; i < READ_VECTORS; i++) {
    aside[i] = ((vector *)left)[i];
    aside[READ_VECTORS + i] = ((vector *)to)[i];
  }
  for (int odd = length % LANES; odd > 0; odd--) {
    const item x = *left = right[-1] = *from++;
    left += x < pivot;
    right -= x >= pivot;
  }
#define WRITE_SEPARATED(v)                            \
  {                                                   \
    const int below = separate(&v, pivots);           \
    *(vector *)left = *(vector *)(right - LANES) = v; \
    left += below;                                    \
    right -= LANES - below;                           \
  }
  while (to - from >= STEP_ITEMS) {
    const i64 takes_right = -(i64)(from - left > right - to);
    to -= STEP_ITEMS & takes_right;
    const vector *source = (vector *)(from + ((to - from) & takes_right));
    from += STEP_ITEMS & ~takes_right;
    vector read[READ_VECTORS];
    UNROLL for (int i = 0; i < READ_VECTORS; i++) read[i] = source[i];
    UNROLL for (int i = 0; i < READ_VECTORS; i++) WRITE_SEPARATED(read[i])
  }
  UNROLL for (int i = 0; i < READ_VECTORS - 1; i++) aside[2 * READ_VECTORS + i] =
      ((vector *)from)[i];
  for (i64 i = 0, count = 2 * READ_VECTORS + (to - from) / LANES; i < count; i++) {
    vector v = aside[i];
    WRITE_SEPARATED(v)
  }
  return left - items;
}

INLINE item median_of(item a, item b, item c) {
  return LARGER(SMALLER(a, b), SMALLER(LARGER(a, b), c));
}

/* All the items lie from `low` to `high`. After too many uneven parts it halves that range. */
static void sort_between(item *items, i64 length, item low, item high, int patience) {
  while (length > NETWORK_VECTORS * LANES && low < high) {
    const i64 gap = (length / 9 - 1) | 1;
#define MEDIAN_AT(i) median_of(items[(i)*gap], items[((i) + 3) * gap], items[((i) + 6) * gap])
    item pivot = patience-- > 0 ? median_of(MEDIAN_AT(0), MEDIAN_AT(1), MEDIAN_AT(2))
                                : high - (item)(((unsigned_item)high - low) / 2);
    pivot += pivot == low;
    const i64 below = partition(items, length, pivot);
    sort_between(items, below, low, pivot - 1, patience);
    items += below;
    length -= below;
    low = pivot;
  }
  if (length > 1 && low < high)
    sort_few(items, length);
}

INLINE void sort_items(item *items, i64 length) {
  sort_between(items, length, -LAST_ITEM - 1, LAST_ITEM, 2 * (64 - __builtin_clzll(length | 1)));
}
