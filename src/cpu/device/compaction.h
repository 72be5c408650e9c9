/* Keeps the chosen values, in order. An item is a tile: it lists the points that are chosen, learns
 * from the tile before it where they go, and then computes their values alone. Tiles go by tickets,
 * so that the one before has always started. */
int sched_yield(void);

enum { GROUP = 64, STRIP = 4 * GROUP };

typedef struct relay {
  i64 tickets;
  _Alignas(LINE_BYTES) i64 tiles_done;
  i64 kept;
} relay;

/* A bit for each of 64 bytes, which are 0 or 1. */
INLINE u64 bits_of_group(const u8 *flags) {
  u64 bits = 0;
#ifdef __SSE2__
  typedef char bytes __attribute__((vector_size(16), may_alias));
  UNROLL for (int i = 0; i < GROUP; i += 16) {
    bits |= (u64)__builtin_ia32_pmovmskb128(-*(const bytes *)(flags + i)) << i;
  }
#else
  typedef u64 bytes __attribute__((may_alias));
  UNROLL for (int i = 0; i < GROUP; i += 8) {
    bits |= *(const bytes *)(flags + i) * 0x0102040810204080 >> 56 << i;
  }
#endif
  return bits;
}

/* Lists the bits four at a time, which spares most groups a mispredicted branch. */
INLINE index_t list_bits(u16 *list, u64 bits, int first) {
  const int count = __builtin_popcountll(bits);
  if (count == GROUP) {
    FOR_LANES (GROUP)
      list[l] = first + l;
    return count;
  }
  do {
    UNROLL for (int i = 0; i < 4; i++, bits &= bits - 1) {
      *list++ = first + __builtin_ctzll(bits | (u64)1 << 63);
    }
  } while (bits);
  return count;
}

/* Gives the number that the earlier tiles keep. */
INLINE i64 pass_on(relay *r, i64 tile, i64 kept) {
  for (int spins = 0; __atomic_load_n(&r->tiles_done, __ATOMIC_ACQUIRE) != tile; spins++)
    if (spins > 1 << 12)
      sched_yield();
  const i64 before = r->kept;
  r->kept = before + kept;
  __atomic_store_n(&r->tiles_done, tile + 1, __ATOMIC_RELEASE);
  return before;
}

KERNEL {
  const arguments a = *packed;
  relay *r = (relay *)a.workspace;
  HOLE(open);
  FOR_TASK_ITEMS (item) {
    const i64 tile = r ? __atomic_fetch_add(&r->tickets, 1, __ATOMIC_RELAXED) : 0;
    const index_t begin = tile * BLOCK, length = SMALLER(a.total - begin, BLOCK);
    index_t kept = 0, last_place;
    HOLE(room);
    for (index_t first = 0; first < length; first += STRIP) {
      const index_t count = SMALLER(length - first, STRIP);
      HOLE(choose);
      FOR_LANES (STRIP - count)
        flags[count + l] = 0;
      u64 bits[STRIP / GROUP], any = 0;
      UNROLL for (int i = 0; i < STRIP / GROUP; i++) {
        any |= bits[i] = bits_of_group(flags + i * GROUP);
      }
      for (int i = 0; any && i < STRIP / GROUP; i++)
        kept += list_bits(chosen + kept, bits[i], first + i * GROUP);
    }
    const i64 place = r ? pass_on(r, tile, kept) : 0;
    kept = SMALLER(kept, last_place + 1 - place);
    for (index_t first = 0; first < kept; first += STRIP) {
      const index_t count = SMALLER(kept - first, STRIP);
      HOLE(keep);
    }
  }
}
