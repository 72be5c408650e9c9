/* Wide accesses to runs that may start at any element. Each element stays in its lane. */

/* The 4 bytes that start `bytes % 4` into the pair of words. */
INLINE u32 shifted_word(u32 low, u32 high, u32 bytes) {
#if ARCHITECTURE
  return __funnelshift_r(low, high, 8 * bytes);
#else
  return (u32)(((u64)high << 32 | low) >> (8 * bytes & 31));
#endif
}

/* ---- Loads ---- */

/* The aligned pieces that hold a run. With Shifts it may start anywhere in the first of them,
 * and they have 4 or 8 bytes. */
template <class T, int Count, int Piece, bool Shifts = true> struct fetched_run {
  enum { BYTES = Count * sizeof(T), SLACK = Shifts ? Piece - sizeof(T) : 0 };
  enum { PIECES = (BYTES + SLACK + Piece - 1) / Piece, WORDS = PIECES * Piece / 4 };
  union {
    piece<Piece> parts[PIECES];
    u32 words[WORDS];
  };
  const T *memory;
  bool is_whole; /* or else the pieces would pass an end of the buffer, and are not read */
};

/* Nothing here waits for memory, so all of a thread's runs can be in flight together. */
template <class T, int Count, int Piece, bool Shifts>
INLINE void fetch_run(fetched_run<T, Count, Piece, Shifts> &r, const T *memory, bool is_whole) {
  const u32 skew = Shifts ? (u64)memory % Piece : 0;
  const piece<Piece> *first = (const piece<Piece> *)((const char *)memory - skew);
  r.memory = memory;
  r.is_whole = is_whole;
  FOR_LANES (r.PIECES) {
    piece<Piece> part = {};
    if (is_whole && l * Piece < r.BYTES + skew)
      part = first[l];
    r.parts[l] = part;
  }
}

template <class T, int Count> union packed_run {
  u32 words[(Count * sizeof(T) + 3) / 4];
  T lanes[Count];
};

template <int Count, class T>
static __device__ __noinline__ packed_run<T, Count> load_slowly(const T *memory, int filled) {
  packed_run<T, Count> run = {};
  load_part<Count>(memory, run.lanes, filled);
  return run;
}

/* The lanes from `filled` on may get any value. */
template <class T, int Count, int Piece, bool Shifts>
INLINE void unpack_run(fetched_run<T, Count, Piece, Shifts> &r, T *lanes, int filled = Count) {
  const u32 skew = Shifts ? (u64)r.memory % Piece : 0;
  FOR_LANES (Shifts &&Piece == 8 ? r.WORDS - 1 : 0) {
    const u32 here = r.words[l], next = r.words[l + 1]; /* or it would choose between addresses */
    r.words[l] = skew & 4 ? next : here;
  }
  packed_run<T, Count> run;
  FOR_LANES (sizeof run.words / 4)
    run.words[l] = Shifts && sizeof(T) < 4
                       ? shifted_word(r.words[l], r.words[SMALLER(l + 1, r.WORDS - 1)], skew)
                       : r.words[l];
  if (!r.is_whole)
    run = load_slowly<Count>(r.memory, filled);
  FOR_LANES (Count)
    lanes[l] = run.lanes[l];
}

template <int Count, int Piece, class T> INLINE void load_shifted(const T *memory, T *lanes) {
  fetched_run<T, Count, Piece> r;
  fetch_run(r, memory, true);
  unpack_run(r, lanes);
}

/* ---- Stores: threads trade elements in shared memory, so that each store fills sectors ---- */

template <int Count, class T> INLINE void put_run(T *traded, const T *lanes) {
  const int bytes = Count * sizeof(T), alignment = SMALLER(bytes & -bytes, 16);
  pieces<T, Count, alignment> run;
  FOR_LANES (Count)
    run.lanes[l] = lanes[l];
  FOR_LANES (bytes / alignment)
    ((piece<alignment> *)traded)[l] = run.parts[l];
}

/* Group neighbouring threads, at least 8, store `count` of up to Length elements between them. */
template <int Length, int Group, class T>
INLINE void store_traded(T *memory, const T *traded, int count) {
  const int member = threadIdx.x % Group, size = sizeof(T);
  if (size >= 4) {
    FOR_LANES ((Length + Group - 1) / Group)
      if (l * Group + member < count)
        (memory + member)[l * Group] = (traded + member)[l * Group];
    return;
  }
  /* Narrow elements go in words, but for a few at each end. */
  const int per_word = LARGER(4 / size, 1), head = -(u32)(u64)memory % 4 / size;
  const int words = (count - head) / per_word;
  const u32 *low = (const u32 *)traded + member, *high = low + (head > 0);
  FOR_LANES ((Length / per_word + Group - 1) / Group)
    if (l * Group + member < words)
      ((u32 *)(memory + head) + member)[l * Group] =
          shifted_word(low[l * Group], high[l * Group], head * size);
  const int end = member < head ? member : member + words * per_word;
  if (end < count)
    memory[end] = traded[end];
}

/* The shared memory of this thread's warp, with so many bytes for each thread. */
template <int Bytes> INLINE char *space_of_warp() {
  __shared__ __align__(16) char bytes[THREADS * Bytes];
  return bytes + threadIdx.x / 32 * 32 * Bytes;
}

INLINE index_t index_from(int distance, index_t index) {
  u64 low = __shfl_xor_sync(0xffffffff, (u32)index, distance);
  u64 high = INDEX_BITS == 64 ? __shfl_xor_sync(0xffffffff, (u32)((u64)index >> 32), distance) : 0;
  return (index_t)(high << 32 | low);
}

/* The runs of Group neighbouring threads follow one another, from the first one's index on. Only
 * the first `count` elements of them all are stored. Every thread of the warp must call this. */
template <int Count, int Group, class T>
INLINE void store_with_warp(T *array, index_t index, const T *lanes, int count) {
  const int member = threadIdx.x % Group;
  T *traded =
      (T *)space_of_warp<LARGER(Count * sizeof(T), 16)>() + (threadIdx.x % 32 - member) * Count;
  put_run<Count>(traded + member * Count, lanes);
  __syncwarp();
  store_traded<Group * Count, Group>(array + index_from(member, index), traded, count);
  __syncwarp();
}

/* The same for runs of whole, aligned vectors. */
template <int Count, int Group, class T>
INLINE void store_vectors_with_warp(T *array, index_t index, const T *lanes, int count) {
  const int width = 16 / sizeof(T);
  pieces<T, Count, 16> run;
  FOR_LANES (Count)
    run.lanes[l] = lanes[l];
  store_with_warp<Count / width, Group>((piece<16> *)array, (unsigned_index)index / width,
                                        run.parts, (u32)count / width);
}
