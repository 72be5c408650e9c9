/* Random inputs that are made on the device, yet known to the host and to the peers: a short table
 * of hashed values, repeated. Its length is prime, so the repeats line up with no extent. */
#ifndef BENCH_INPUTS_H
#define BENCH_INPUTS_H

#include <afc/afc.h>

enum { INPUT_PERIOD = 262139 };

/* How values lie in [low, high). A skewed input has half of them in the lowest 1/4096 of that. */
typedef enum pattern { UNIFORM, ASCENDING, DESCENDING, ALL_EQUAL, SKEWED } pattern;

/* The last three fields put them in an unusual place. */
typedef struct input_spec {
  int seed;
  afc_dtype dtype;
  afc_dims shape;
  double low, high;
  pattern pattern;
  bool has_no_period; /* its table is as long as it is, since repeats would make the work easier */
  bool unaligned;     /* starts one element into its buffer */
  bool column_major;  /* the first axis is the fastest */
  bool swap_last_two; /* the last two axes are stored in the other order */
} input_spec;

typedef struct input {
  input_spec spec;
  afc_array array;
  int64_t strides[AFC_MAX_DIMS]; /* in elements */
  float *table;
  uint64_t period, repeats; /* an ordered input repeats each entry, and not the table */
} input;

/* Call input_free afterwards, also if this fails. */
afc_status input_make(input *in, afc_context *context, input_spec spec);
void input_free(input *in);

static inline uint64_t input_place(const input *in, const int64_t *at) {
  uint64_t position = in->spec.unaligned;
  for (int axis = 0; axis < in->spec.shape.count; axis++)
    position += at[axis] * in->strides[axis];
  return position;
}

/* An element, from the host's copy of the table. That of a complex input gives the real parts, and
 * one place further on the imaginary ones. */
static inline double input_at(const input *in, const int64_t *at) {
  uint64_t position = input_place(in, at);
  return in->table[in->repeats > 1         ? position / in->repeats
                   : position < in->period ? position
                                           : position % in->period];
}
#define INPUT_AT(in, ...) input_at(&(in), (const int64_t[4]){__VA_ARGS__})

static inline bool is_whole(afc_dtype dtype) {
  return afc_dtype_name(dtype)[0] == 'i' || afc_dtype_name(dtype)[0] == 'u';
}

double rounded_to(afc_dtype dtype, double value);
uint64_t hash(uint64_t key);
int64_t element_count(afc_dims shape);
afc_dims reversed_dims(afc_dims dims);
afc_array reversed_axes(afc_array a);

#endif
