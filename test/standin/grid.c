/* Runs a kernel's blocks one after another, with fibers for threads.
 *
 * A fiber takes one thread of a warp after another, and is set aside only when its thread waits at
 * a barrier or a shuffle. Each warp runs to the next barrier before another starts, first to last
 * and last to first by turns, so a missing barrier gives a wrong answer. The blocks of a cluster
 * take turns in the same way, from one cluster barrier to the next.
 *
 * This file is never sanitized: the sanitizers cannot follow its jumps between stacks. */
#include "driver.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { WARP = 32, MAX_THREADS = 1024, STACK_BYTES = 512 << 10, GUARD_BYTES = 64 << 10 };

typedef void *jump_target[5];

typedef struct fiber {
  struct fiber *next_idle;
  jump_target resume;
} fiber;

typedef enum thread_state {
  RUNNING,
  AT_BARRIER,
  AT_SHUFFLE,
  AT_CLUSTER_BARRIER,
  EXITED
} thread_state;

typedef struct thread {
  thread_state state;
  fiber *fiber;
  int line;
  unsigned sent, received, source, votes;
} thread;

static struct {
  standin_kernel *kernel;
  const void *arguments;
  thread cluster[MAX_CLUSTER_BLOCKS][MAX_THREADS], *threads; /* those of the running block */
  unsigned next_to_start, warp_end;
  fiber *running, *idle;
  jump_target scheduler;
} grid;

/* ---- Fibers. The builtin jumps, unlike swapcontext, make no system call. ---- */

/* Other code runs inside these functions, so callers may assume nothing from their bodies. */
#ifdef __clang__
#define SWITCHES __attribute__((noinline))
#else
#define SWITCHES __attribute__((noipa))
#endif

SWITCHES static void jump(jump_target target) { __builtin_longjmp(target, 1); }

SWITCHES static void switch_stacks(jump_target from, jump_target to) {
  if (!__builtin_setjmp(from))
    jump(to);
}

static void run_threads(void) {
  fiber self;
  for (;;) {
    grid.running = &self;
    while (grid.next_to_start < grid.warp_end) {
      thread *started = &grid.threads[grid.next_to_start];
      started->state = RUNNING;
      grid.kernel->thread.x = grid.next_to_start++;
      grid.kernel->run_thread(grid.arguments);
      started->state = EXITED;
    }
    self.next_idle = grid.idle;
    grid.idle = &self;
    switch_stacks(self.resume, grid.scheduler);
  }
}

SWITCHES static void enter_new_fiber(void) {
  char *stack = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ucontext_t context;
  if (stack == MAP_FAILED || mprotect(stack, GUARD_BYTES, PROT_NONE) || getcontext(&context))
    standin_abort("cannot make a fiber");
  context.uc_stack = (stack_t){.ss_sp = stack + GUARD_BYTES, .ss_size = STACK_BYTES};
  context.uc_link = NULL;
  makecontext(&context, run_threads, 0);
  setcontext(&context);
}

/* Starts threads until one waits or the warp has none left. */
SWITCHES static void start_threads(void) {
  fiber *idle = grid.idle;
  if (idle) {
    grid.idle = idle->next_idle;
    switch_stacks(grid.scheduler, idle->resume);
  } else if (!__builtin_setjmp(grid.scheduler)) {
    enter_new_fiber();
  }
}

static void resume_thread(unsigned index) {
  grid.threads[index].state = RUNNING;
  grid.kernel->thread.x = index;
  grid.running = grid.threads[index].fiber;
  switch_stacks(grid.scheduler, grid.running->resume);
}

/* ---- What kernels call ---- */

static void wait_at(thread_state state, int line) {
  thread *self = &grid.threads[grid.kernel->thread.x];
  self->state = state;
  self->line = line;
  self->fiber = grid.running;
  switch_stacks(self->fiber->resume, grid.scheduler);
}

static void barrier(int line) { wait_at(AT_BARRIER, line); }
static void cluster_barrier(int line) { wait_at(AT_CLUSTER_BARRIER, line); }

static unsigned shuffle_xor(int line, unsigned mask, unsigned value, int lane_mask) {
  if (mask != 0xffffffff || lane_mask < 0 || lane_mask >= WARP)
    standin_abort("%s, line %d: only shuffles of a whole warp are modelled", grid.kernel->name,
                  line);
  thread *self = &grid.threads[grid.kernel->thread.x];
  self->sent = value;
  self->source = grid.kernel->thread.x ^ (unsigned)lane_mask;
  wait_at(AT_SHUFFLE, line);
  return self->received;
}

static unsigned ballot(int line, unsigned mask, int vote) {
  shuffle_xor(line, mask, vote != 0, 0);
  return grid.threads[grid.kernel->thread.x].votes;
}

/* ---- The scheduler ---- */

/* Where the live threads among these wait, which must be one place. */
static thread_state meeting_place(unsigned begin, unsigned end) {
  const thread *first = NULL;
  for (const thread *other = grid.threads + begin; other < grid.threads + end; other++) {
    if (other->state == EXITED)
      continue;
    if (!first)
      first = other;
    if (other->state != first->state || other->line != first->line)
      standin_abort("%s diverges: in block %u, thread %td waits at line %d and %td at line %d",
                    grid.kernel->name, grid.kernel->block.x, first - grid.threads, first->line,
                    other - grid.threads, other->line);
  }
  return first ? first->state : EXITED;
}

static void resume_warp(unsigned begin, unsigned end) {
  for (unsigned index = begin; index < end; index++)
    if (grid.threads[index].state != EXITED)
      resume_thread(index);
}

static void exchange_values(unsigned begin, unsigned end) {
  unsigned votes = 0;
  for (unsigned index = begin; index < end; index++)
    votes |= (grid.threads[index].state == AT_SHUFFLE && grid.threads[index].sent ? 1U : 0U)
             << index % WARP;
  for (thread *lane = grid.threads + begin; lane < grid.threads + end; lane++) {
    lane->votes = votes;
    bool has_source = lane->source < end && grid.threads[lane->source].state == AT_SHUFFLE;
    lane->received = has_source ? grid.threads[lane->source].sent : ~0U; /* undefined on a GPU */
  }
}

static void run_warp_to_barrier(unsigned begin, unsigned end, bool starting) {
  if (starting)
    for (grid.next_to_start = begin, grid.warp_end = end; grid.next_to_start < end;)
      start_threads();
  else
    resume_warp(begin, end);
  while (meeting_place(begin, end) == AT_SHUFFLE) {
    exchange_values(begin, end);
    resume_warp(begin, end);
  }
}

/* Runs a block to its end or to a cluster barrier, and says which. */
static thread_state run_block(unsigned threads, bool starting, bool backwards) {
  unsigned warps = (threads + WARP - 1) / WARP;
  thread_state reached = AT_BARRIER;
  for (; reached == AT_BARRIER; starting = false) {
    for (unsigned step = 0; step < warps; step++) {
      unsigned begin = (backwards ? warps - 1 - step : step) * WARP;
      run_warp_to_barrier(begin, begin + WARP < threads ? begin + WARP : threads, starting);
    }
    reached = meeting_place(0, threads);
  }
  return reached;
}

static void run_cluster(unsigned first, grid_size size, bool backwards) {
  for (unsigned round = 0, waiting = size.cluster_blocks; waiting; round++) {
    waiting = 0;
    for (unsigned step = 0; step < size.cluster_blocks; step++) {
      unsigned rank = backwards ? size.cluster_blocks - 1 - step : step;
      grid.kernel->block.x = first + rank;
      grid.threads = grid.cluster[rank];
      waiting += run_block(size.threads, round == 0, backwards) == AT_CLUSTER_BARRIER;
    }
    if (waiting && waiting < size.cluster_blocks)
      standin_abort("%s diverges: blocks of a cluster wait for one that has ended",
                    grid.kernel->name);
  }
}

void run_grid(standin_kernel *kernel, const void *arguments, grid_size size) {
  static bool backwards;
  grid.kernel = kernel;
  grid.arguments = arguments;
  kernel->grid_size.x = size.blocks;
  kernel->block_size.x = size.threads;
  kernel->barrier = barrier;
  kernel->cluster_barrier = cluster_barrier;
  kernel->shuffle_xor = shuffle_xor;
  kernel->ballot = ballot;
  kernel->dynamic_shared = standin_allocate(size.shared_bytes);
  for (unsigned first = 0; first < size.blocks; first += size.cluster_blocks) {
    memset(kernel->dynamic_shared, 0xa5, size.shared_bytes); /* undefined on a GPU */
    run_cluster(first, size, backwards);
    backwards = !backwards;
  }
  free(kernel->dynamic_shared);
}
