/* The mover, which kernel/moves.h describes. Each block takes one piece of one move. */
typedef unsigned long long u64;
struct move {
  u64 to, from, bytes, pattern;
};
struct moves {
  u64 backwards, count, block_bytes, condition, stop, passes_left;
  move at[MAX_MOVES];
};
struct __align__(16) packet {
  u64 low, high;
};

#if ENDS_PASS
extern "C" __device__ void cudaGraphSetConditional(u64 handle, unsigned goes_on);
#endif

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL_NAME(const moves all) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
#if ENDS_PASS
  if (blockIdx.x == 0 && threadIdx.x == THREADS - 1) {
    const bool stops = *(const bool *)all.stop;
    const u64 left = --*(u64 *)all.passes_left;
    cudaGraphSetConditional(all.condition, !stops && left > 0);
  }
#endif
  const u64 block_bytes = THREADS * PACKETS * sizeof(packet);
  u64 start = blockIdx.x * block_bytes;
  move m = {};
#pragma unroll
  for (int i = 0; i < MAX_MOVES; i++)
    if (start >= m.bytes) {
      start -= (m.bytes + block_bytes - 1) / block_bytes * block_bytes;
      m = all.at[i];
    }
  const unsigned bytes = m.bytes - start < block_bytes ? m.bytes - start : block_bytes;
  const unsigned packets = (m.to | m.from) % sizeof(packet) ? 0 : bytes / sizeof(packet);
  char *to = (char *)m.to + start;
  const char *from = (const char *)m.from + start;
  packet own[PACKETS];
#pragma unroll
  for (unsigned i = 0, at = threadIdx.x; i < PACKETS; i++, at += THREADS)
    own[i] = m.from && at < packets ? ((const packet *)from)[at] : packet{m.pattern, m.pattern};
#pragma unroll
  for (unsigned i = 0, at = threadIdx.x; i < PACKETS; i++, at += THREADS)
    if (at < packets)
      ((packet *)to)[at] = own[i];
#pragma unroll 1
  for (unsigned at = packets * sizeof(packet) + threadIdx.x; at < bytes; at += THREADS)
    to[at] = m.from ? from[at] : (char)(m.pattern >> at % 8 * 8);
}
