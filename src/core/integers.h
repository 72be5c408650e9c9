/* Small integer functions. */
#ifndef AFC_CORE_INTEGERS_H
#define AFC_CORE_INTEGERS_H

#include <stdint.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

static inline int64_t min64(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max64(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t abs64(int64_t a) { return a < 0 ? -a : a; }

static inline int64_t clamp64(int64_t x, int64_t low, int64_t high) {
  return min64(max64(x, low), high);
}

/* These four take a positive divisor. */
static inline int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0); }
static inline int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b > 0); }
static inline int64_t floor_mod(int64_t a, int64_t b) { return a % b + (a % b < 0 ? b : 0); }
static inline int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

static inline int64_t gcd64(int64_t a, int64_t b) {
  while (b != 0) {
    int64_t rest = a % b;
    a = b;
    b = rest;
  }
  return abs64(a);
}

static inline int ceil_log2(int64_t x) {
  return x <= 1 ? 0 : 64 - __builtin_clzll((uint64_t)x - 1);
}

static inline int64_t ceil_power_of_two(int64_t x) { return (int64_t)1 << ceil_log2(x); }

/* The largest power of two that divides both `x` and the power of two `limit`. */
static inline int shared_power_of_two(int64_t x, int limit) {
  return 1 << __builtin_ctzll((uint64_t)x | (uint64_t)limit);
}

#endif
