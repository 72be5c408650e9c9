/* A block takes INSTANCES matrices of the batch through all the phases, in shared memory. */

#define ROLLED _Pragma("unroll 1")

/* The threads take the points of a pass in turn. Those past the end repeat the last. */
#define RAW_POINT(l) (start + (l)*THREADS + (int)threadIdx.x)
#define IS_POINT(l) (start + ((l) + 1) * THREADS <= points || RAW_POINT(l) < points)
#define POINT(l) (IS_POINT(l) ? RAW_POINT(l) : points - 1)

/* A copy into shared memory, which needs no register and which the thread does not wait for.
 * Copies that bypass the first cache were up to twice as slow into padded rows. */
template <int Bytes> INLINE void start_copy(void *to, const void *from) {
#if ARCHITECTURE >= 800
  const u32 address = __cvta_generic_to_shared(to);
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(address), "l"(from), "n"(Bytes));
#else
  *(piece<Bytes> *)to = *(const piece<Bytes> *)from;
#endif
}

INLINE void end_phase() {
#if ARCHITECTURE >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
  __syncthreads();
}

/* A thread's Count rows of a product, or columns. They come in runs, which the compiler loads as
 * one, and neighbouring threads have neighbouring runs. Those past the end repeat the last. */
template <int Extent, int Count, int Run, int FactorStride, int ResultStride> struct side {
  enum { count = Count, groups = (Extent + Count - 1) / Count, runs = Extent / Run };
  u32 group;
  __device__ u32 run_of(int l) const { return group + l / Run * groups; }
  __device__ bool has(int l) const { return (l / Run + 1) * groups <= runs || run_of(l) < runs; }
  __device__ int in_factor(int l) const {
    return ((has(l) ? run_of(l) : runs - 1) * Run + l % Run) * FactorStride;
  }
  __device__ int in_result(int l) const { return (run_of(l) * Run + l % Run) * ResultStride; }
};

template <class T, bool IsFused, class Rows, class Columns> struct sums {
  Rows rows;
  Columns columns;
  T at[Rows::count][Columns::count];

  __device__ __forceinline__ void add(const T *left, const T *right) {
    T row[Columns::count];
    FOR_LANES (Columns::count)
      row[l] = right[columns.in_factor(l)];
    UNROLL for (int i = 0; i < Rows::count; i++) {
      const T factor = left[rows.in_factor(i)];
      FOR_LANES (Columns::count)
        at[i][l] = !IsFused         ? at[i][l] + factor * row[l]
                   : sizeof(T) == 4 ? (T)multiply_add_f32(factor, row[l], at[i][l])
                                    : (T)multiply_add_f64(factor, row[l], at[i][l]);
    }
  }

  __device__ __forceinline__ void put(T *result) const {
    UNROLL for (int i = 0; i < Rows::count; i++) {
      FOR_LANES (Columns::count)
        if (rows.has(i) && columns.has(l))
          result[rows.in_result(i) + columns.in_result(l)] = at[i][l];
    }
  }
};

KERNEL {
  char *const on_chip = (char *)dynamic_shared();
  index_t at[outputs_rank];
  locate(at, block, a.outputs, outputs_rank);
  /* The last block overlaps the one before it, and stores only the instances that are its own. */
  const index_t own = at[INNER_AXIS] * INSTANCES;
  at[INNER_AXIS] = SMALLER(own, a.batch - INSTANCES);
  ASSUME(threadIdx.x < THREADS);
  const int repeated = own - at[INNER_AXIS];
  HOLE(body);
}
