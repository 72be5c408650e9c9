/* The host program may change the rounding, trap, or flush subnormals to zero, as -ffast-math does.
 * afc computes in IEEE's default mode, and then restores the host's mode and exception flags. */
#ifndef AFC_CORE_FLOAT_MODE_H
#define AFC_CORE_FLOAT_MODE_H

#include <fenv.h>
#include <stdbool.h>
#include <stdint.h>

/* Lasts until the enclosing block ends. Threads that start meanwhile inherit it. */
#define USE_DEFAULT_FLOAT_MODE()                                   \
  __attribute__((cleanup(float_mode_leave))) float_mode host_mode; \
  float_mode_enter(&host_mode)

typedef struct float_mode {
  uint64_t flags;
  bool is_switched;
  fenv_t environment; /* the host's, if the mode was switched */
} float_mode;

#if defined(__x86_64__)
static inline uint64_t read_float_flags(void) { return __builtin_ia32_stmxcsr(); }
static inline void write_float_flags(uint64_t flags) { __builtin_ia32_ldmxcsr((unsigned)flags); }
static inline bool is_default_mode(uint64_t flags) {
  return flags >> 6 == 0x1f80 >> 6;
} /* MXCSR has both */
#elif defined(__aarch64__)
static inline uint64_t read_float_flags(void) {
  uint64_t flags;
  __asm__ volatile("mrs %0, fpsr" : "=r"(flags));
  return flags;
}
static inline void write_float_flags(uint64_t flags) {
  __asm__ volatile("msr fpsr, %0" : : "r"(flags));
}
static inline bool is_default_mode(uint64_t flags) {
  __asm__ volatile("mrs %0, fpcr" : "=r"(flags));
  return flags == 0;
}
#else
static inline uint64_t read_float_flags(void) { return 0; }
static inline void write_float_flags(uint64_t flags) { (void)flags; }
static inline bool is_default_mode(uint64_t flags) { return flags; } /* never */
#endif

/* Saving the whole environment costs as much as recording an operation, so a register is read
 * first, and usually says that the mode is the default already. */
static inline void float_mode_enter(float_mode *host) {
  host->flags = read_float_flags();
  host->is_switched = !is_default_mode(host->flags);
  if (host->is_switched) {
    fegetenv(&host->environment);
    fesetenv(FE_DFL_ENV);
  }
}

static inline void float_mode_leave(const float_mode *host) {
  if (host->is_switched)
    fesetenv(&host->environment);
  else if (read_float_flags() != host->flags)
    write_float_flags(host->flags);
}

#endif
