/* The PARTS blocks of a cluster exchange words through each other's shared memory. A block waits on
 * a counter of the bytes that reach it: a barrier across the cluster would also fence global
 * memory, and cost a sixth of the time. Exchanges take turns at two counters. */
#if ARCHITECTURE
INLINE u32 shared_address(const void *p) { return (u32)__cvta_generic_to_shared(p); }

INLINE u32 counter_of(int exchange) {
  __shared__ u64 counters[2];
  return shared_address(counters + exchange % 2);
}

INLINE void join_cluster() {
  if (threadIdx.x < 2) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(counter_of(threadIdx.x))
                 : "memory");
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}

INLINE void begin_exchange(int exchange, u32 bytes_due) {
  if (exchange == 0) /* for the others to have joined */
    asm volatile("barrier.cluster.wait;" ::: "memory");
  if (threadIdx.x == 0)
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(counter_of(exchange)),
        "r"(bytes_due)
        : "memory");
}

/* Writes to that block's copy of `place`. */
INLINE void send_word(int exchange, int block, u32 *place, u32 word) {
  asm volatile("{.reg .b32 place, counter; mapa.shared::cluster.u32 place, %1, %0; "
               "mapa.shared::cluster.u32 counter, %2, %0; "
               "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [place], %3, "
               "[counter];}" ::"r"(block),
               "r"(shared_address(place)), "r"(counter_of(exchange)), "r"(word)
               : "memory");
}

INLINE void end_exchange(int exchange) {
  asm volatile("{.reg .pred done; again: "
               "mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 done, [%0], %1; "
               "@!done bra again;}" ::"r"(counter_of(exchange)),
               "r"(exchange / 2 % 2)
               : "memory");
}
#else /* On a host, the blocks have one shared memory. */
INLINE void join_cluster() {}
INLINE void begin_exchange(int, u32) {}
INLINE void send_word(int, int, u32 *place, u32 word) { *place = word; }
INLINE void end_exchange(int) { __cluster_barrier_wait(); }
#endif
