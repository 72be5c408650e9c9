/* Makes the inputs. python/libraries.py makes the same values for the peers. */
#include "inputs.h"

#include "die.h"

#include <math.h>
#include <stdlib.h>

/* SplitMix64's output function. */
uint64_t hash(uint64_t key) {
  key = (key + 1) * 0x9e3779b97f4a7c15;
  key = (key ^ key >> 30) * 0xbf58476d1ce4e5b9;
  key = (key ^ key >> 27) * 0x94d049bb133111eb;
  return key ^ key >> 31;
}

int64_t element_count(afc_dims shape) {
  int64_t count = 1;
  for (int axis = 0; axis < shape.count; axis++)
    count *= shape.at[axis];
  return count;
}

afc_dims reversed_dims(afc_dims dims) {
  afc_dims reversed = {.count = dims.count};
  for (int i = 0; i < dims.count; i++)
    reversed.at[i] = dims.at[dims.count - 1 - i];
  return reversed;
}

static afc_dims axes_in_order(int count) {
  afc_dims axes = {.count = count};
  for (int i = 0; i < count; i++)
    axes.at[i] = i;
  return axes;
}

afc_array reversed_axes(afc_array a) {
  return afc_permute_dims(a, reversed_dims(axes_in_order(afc_shape(a).count)));
}

static float round_to_bits(float value, int bits, int least_exponent) {
  int exponent;
  frexpf(value, &exponent);
  int unit = (exponent > least_exponent ? exponent : least_exponent) - bits;
  return ldexpf(nearbyintf(ldexpf(value, -unit)), unit);
}

double rounded_to(afc_dtype dtype, double value) {
  return is_whole(dtype)                        ? trunc(value)
         : dtype == AFC_F16                     ? round_to_bits((float)value, 11, -13)
         : dtype == AFC_BF16                    ? round_to_bits((float)value, 8, -125)
         : dtype == AFC_F32 || dtype == AFC_C64 ? (float)value
                                                : value;
}

/* Already rounded to the dtype, so that the device's cast changes nothing. */
static float table_value(const input_spec *spec, int64_t position, int64_t length) {
  double uniform = 0x1p-24 * (hash((uint64_t)spec->seed << 32 | position) >> 40);
  double share = spec->pattern == UNIFORM      ? uniform
                 : spec->pattern == ASCENDING  ? (double)position / length
                 : spec->pattern == DESCENDING ? (double)(length - 1 - position) / length
                 : spec->pattern == SKEWED     ? pow(uniform, 12)
                                               : 0.625;
  float value = spec->low + (spec->high - spec->low) * share;
  return (float)rounded_to(spec->dtype, value);
}

/* The axes from slowest to fastest in memory. Each of these orders is its own inverse. */
static afc_dims storage_order(const input_spec *spec) {
  int rank = spec->shape.count;
  afc_dims order = axes_in_order(rank);
  if (spec->swap_last_two && rank >= 2) {
    order.at[rank - 2] = rank - 1;
    order.at[rank - 1] = rank - 2;
  }
  return spec->column_major ? reversed_dims(order) : order;
}

afc_status input_make(input *in, afc_context *context, input_spec spec) {
  *in = (input){.spec = spec};
  afc_dims order = storage_order(&spec), stored = order;
  int64_t count = 1;
  for (int i = order.count - 1; i >= 0; i--) {
    in->strides[order.at[i]] = count;
    stored.at[i] = spec.shape.at[order.at[i]];
    count *= stored.at[i];
  }
  count += spec.unaligned;
  int64_t length = spec.has_no_period || count < INPUT_PERIOD ? count : INPUT_PERIOD;
  int64_t copies = count / length + (length < count);
  bool is_ordered = spec.pattern == ASCENDING || spec.pattern == DESCENDING;
  in->period = length;
  in->repeats = is_ordered ? copies : 1;
  in->table = malloc(length * sizeof(float));
  if (!in->table)
    die("out of memory");
  for (int64_t i = 0; i < length; i++)
    in->table[i] = table_value(&spec, i, length);

  afc_scope scope = afc_scope_begin(context);
  afc_array table = afc_from_host(context, in->table, AFC_F32, AFC_DIMS(length));
  table = spec.dtype == AFC_C64 ? afc_complex(table, afc_roll(table, -1, 0))
                                : afc_astype(table, spec.dtype);
  afc_array repeated =
      is_ordered ? afc_repeat(table, copies, 0) : afc_tile(table, AFC_DIMS(copies + 1));
  afc_array array = afc_slice(repeated, AFC_RANGES({0, count, 1}));
  if (!spec.unaligned)
    array = afc_reshape(array, stored);
  afc_status status = afc_eval(array);
  if (spec.unaligned)
    array = afc_reshape(afc_slice(array, AFC_RANGES({1, count, 1})), stored);
  if (spec.column_major || spec.swap_last_two)
    array = afc_permute_dims(array, order);
  in->array = afc_scope_return(scope, array);
  return status;
}

void input_free(input *in) {
  if (in->table)
    afc_release(in->array);
  free(in->table);
  in->table = NULL;
}
