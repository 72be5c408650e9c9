/* The host's floating-point mode changes no result, raises no signal, and is left as it was. */
#include "support/expressions.h"

#include <fenv.h>

enum { RESULT_BYTES = 1 << 14 };

static void round_upward(void) { fesetround(FE_UPWARD); }
static void round_downward(void) { fesetround(FE_DOWNWARD); }
static void trap_everything(void) { feenableexcept(FE_ALL_EXCEPT); } /* few Arm cores can */

/* As linking with -ffast-math does. */
static void flush_subnormals(void) {
  fenv_t mode;
  fegetenv(&mode);
#ifdef __x86_64__
  mode.__mxcsr |= 0x8040;
#else
  mode.__fpcr |= 1 << 24;
#endif
  fesetenv(&mode);
}

static void (*const modes[])(void) = {round_upward, round_downward, trap_everything,
                                      flush_subnormals};

/* Does no arithmetic of its own. */
static void compute(afc_array x, afc_array matrix, FILE *out) {
  afc_array tiny = afc_float(1e-40), inexact = afc_float(0.7);
  afc_array results[] = {
      afc_multiply(x, inexact),
      afc_multiply(x, afc_float(1e300)),
      afc_multiply(x, tiny),
      afc_pow(x, afc_float(5e-324)),
      afc_divide(afc_astype(x, AFC_F16), inexact),
      afc_add(x, afc_int(16777217)),
      afc_add(x, afc_divide(afc_int(1), afc_int(3))),
      afc_add(x, afc_astype(inexact, AFC_BF16)),
      afc_multiply(x, afc_complex(inexact, tiny)),
      afc_clip(x, tiny, inexact),
      afc_pad(x, AFC_DIMS(1), AFC_DIMS(0), inexact),
      afc_full(context, tiny, AFC_F32, AFC_DIMS(1)),
      afc_arange(context, 0.1, 1, 0.1, AFC_F32),
      afc_linspace(context, 0.1, 1, 8, AFC_F64),
      afc_fftfreq(context, 7, 0.3, AFC_F64),
      afc_random_normal(context, 1, AFC_F32, AFC_DIMS(3)),
      afc_std(x, AFC_ALL_AXES, false, 0.1),
      afc_histogram(x, 7, 0.1, 3.3),
      afc_quantile(x, inexact, AFC_ALL_AXES, false),
      afc_mean(afc_random_uniform(context, 1, AFC_F32, AFC_DIMS(300001)), AFC_ALL_AXES, false),
      afc_expr("x: x * 0.1 + 1e-3 / 3", AFC_ARRAYS(x)),
      afc_map("x, k: return x / k;", AFC_F32, AFC_ARRAYS(x, inexact)),
      afc_einsum("ij,jk,kl", AFC_ARRAYS(matrix, matrix, matrix)),
      afc_sum(afc_matmul(matrix, matrix), AFC_DIMS(0), false)};
  FOR_EACH (result, results) {
    char bytes[RESULT_BYTES];
    assert_ok(afc_to_host(*result, bytes, (size_t)bytes_of(*result)));
    fwrite(bytes, 1, (size_t)bytes_of(*result), out);
    assert_ok(afc_print(*result, out));
  }
  double item;
  assert_ok(afc_item(afc_min(results[2], AFC_ALL_AXES, false), &item));
  fwrite(&item, sizeof item, 1, out);
}

static const char *results_in_mode(void (*set_mode)(void), size_t *bytes) {
  char *results = temporary(RESULT_BYTES);
  FILE *out = fmemopen(results, RESULT_BYTES, "w"), *nowhere = fopen("/dev/null", "w");
  fenv_t before = {0}, after = {0};
  feclearexcept(FE_ALL_EXCEPT);
  if (set_mode)
    set_mode();
  fegetenv(&before);
  open_context(NULL);
  set_option(THREADS, 3);
  double seconds;
  assert_ok(afc_profile_start(context));
  assert_ok(afc_timer_start(context));
  compute(afc_from_host(context, (float[]){1, 0.3F, 3}, AFC_F32, AFC_DIMS(3)),
          evaluated(afc_random_uniform(context, 1, AFC_F32, AFC_DIMS(12, 12))), out);
  assert_ok(afc_timer_stop(context, &seconds));
  assert_ok(afc_profile_stop(context, nowhere));
  fegetenv(&after);
  fesetenv(FE_DFL_ENV);
  *bytes = (size_t)ftell(out);
  fclose(out);
  fclose(nowhere);
#ifdef __x86_64__
  assert_int_equal(after.__mxcsr, before.__mxcsr);
  assert_int_equal(after.__control_word, before.__control_word);
#else
  assert_memory_equal(&after, &before, sizeof before);
#endif
  return results;
}

TEST(every_mode_gives_the_usual_bits) {
  size_t usual_bytes, bytes;
  const char *first = results_in_mode(trap_everything, &bytes); /* it meets the planner too */
  const char *usual = results_in_mode(NULL, &usual_bytes);
  assert_between(usual_bytes, 1000, RESULT_BYTES - 1);
  assert_memory_equal(first, usual, usual_bytes);
  FOR_EACH (mode, modes) {
    describe_case(format_text("mode %td", mode - modes));
    assert_memory_equal(results_in_mode(*mode, &bytes), usual, usual_bytes);
    assert_int_equal(bytes, usual_bytes);
  }
}
