/* The transforms of cuFFT, as plain sums. Like the real ones, they need aligned data, and a real
 * result destroys its input and is garbage unless that was Hermitian. */
#include "numbers.h"

#include <stdlib.h>

enum { R2C = 0x2a, C2R = 0x2c, IN_F64 = 0x40, UNALIGNED_DATA = 9 };
enum { MAX_PLANS = 256, WORKSPACE_BYTES = 1000 };

typedef struct side {
  void *origin;
  cudaDataType type;
  int64_t last_length, step, distance;
} side;

typedef struct plan {
  bool is_alive;
  int rank, kind, sign;
  int64_t lengths[3], size, count;
  side from, to;
  CUstream stream;
  void *workspace;
} plan;

static plan plans[MAX_PLANS];

int cufftCreate(int *handle) {
  int error = standin_planned_error(__func__);
  for (*handle = 0; !error && __atomic_test_and_set(&plans[*handle].is_alive, __ATOMIC_ACQUIRE);)
    if (++*handle == MAX_PLANS)
      standin_abort("there are more than %d plans", MAX_PLANS);
  return error;
}

int cufftDestroy(int handle) {
  __atomic_clear(&plans[handle].is_alive, __ATOMIC_RELEASE);
  return 0;
}

int cufftSetAutoAllocation(int handle, int allocates) {
  plans[handle].workspace = NULL;
  return allocates;
}

int cufftSetStream(int handle, CUstream stream) {
  plans[handle].stream = stream;
  return 0;
}

int cufftSetWorkArea(int handle, void *workspace) {
  plans[handle].workspace = workspace;
  return 0;
}

static side side_of(const plan *p, bool is_real, bool is_wide, const long long *extents,
                    int64_t step, int64_t distance) {
  int64_t last = p->lengths[p->rank - 1];
  int64_t own = !is_real && (p->kind == R2C || p->kind == C2R) ? last / 2 + 1 : last;
  if (extents && p->rank > 1 && extents[p->rank - 1] != own)
    standin_abort("padded rows of a transform are not modelled");
  return (side){NULL,
                is_real ? (is_wide ? CUDA_R_64F : CUDA_R_32F) : (is_wide ? CUDA_C_64F : CUDA_C_32F),
                own, extents ? step : 1, extents ? distance : p->size / last * own};
}

int cufftMakePlanMany64(int handle, int rank, const long long *lengths, const long long *inputs,
                        long long input_step, long long input_distance, const long long *outputs,
                        long long output_step, long long output_distance, int type, long long count,
                        size_t *workspace_bytes) {
  plan *p = &plans[handle];
  p->rank = rank;
  p->kind = type & ~IN_F64;
  p->count = count;
  p->size = 1;
  for (int axis = 0; axis < rank; axis++)
    p->size *= p->lengths[axis] = lengths[axis];
  p->from = side_of(p, p->kind == R2C, type & IN_F64, inputs, input_step, input_distance);
  p->to = side_of(p, p->kind == C2R, type & IN_F64, outputs, output_step, output_distance);
  *workspace_bytes = WORKSPACE_BYTES;
  return standin_planned_error(__func__);
}

/* Where the element at a dense place lies, or -1 if it is in the half that is left out. */
static int64_t place_in(const plan *p, const side *s, int64_t batch, int64_t place) {
  int64_t last = p->lengths[p->rank - 1];
  return place % last < s->last_length
             ? batch * s->distance + (place / last * s->last_length + place % last) * s->step
             : -1;
}

static int64_t negated(const plan *p, int64_t place) {
  int64_t twin = 0;
  for (int64_t axis = p->rank - 1, unit = 1; axis >= 0; unit *= p->lengths[axis--])
    twin += (p->lengths[axis] - place / unit % p->lengths[axis]) % p->lengths[axis] * unit;
  return twin;
}

/* `work` has room for the twiddle factors and one line. */
static void transform_axis(double complex *data, int64_t size, int64_t length, int64_t step,
                           int sign, double complex *work) {
  double complex *roots = work, *line = work + length;
  for (int64_t i = 0; i < length; i++)
    roots[i] = cexp(I * sign * 2 * M_PI * (double)i / (double)length);
  for (int64_t n = 0; n < size / length; n++) {
    double complex *first = data + n / step * step * length + n % step;
    for (int64_t i = 0; i < length; i++)
      line[i] = first[i * step];
    for (int64_t k = 0; k < length; k++) {
      double complex sum = 0;
      for (int64_t i = 0, turn = 0; i < length; i++, turn += turn + k < length ? k : k - length)
        sum += line[i] * roots[turn];
      first[k * step] = sum;
    }
  }
}

static void transform(const void *arguments) {
  const plan *p = arguments;
  double complex *data = standin_allocate(3 * (size_t)p->size * sizeof *data);
  memset(p->workspace, 0xff, WORKSPACE_BYTES);
  for (int64_t batch = 0; batch < p->count; batch++) {
    for (int64_t i = 0; i < p->size; i++) {
      int64_t at = place_in(p, &p->from, batch, i);
      data[i] = at >= 0 ? read_number(p->from.origin, p->from.type, at)
                        : conj(read_number(p->from.origin, p->from.type,
                                           place_in(p, &p->from, batch, negated(p, i))));
    }
    for (int64_t axis = p->rank - 1, step = 1; axis >= 0; step *= p->lengths[axis--])
      transform_axis(data, p->size, p->lengths[axis], step, p->sign, data + p->size);
    for (int64_t i = 0; i < p->size; i++) {
      if (place_in(p, &p->to, batch, i) >= 0)
        write_number(p->to.origin, p->to.type, place_in(p, &p->to, batch, i),
                     p->kind == C2R ? creal(data[i]) + cimag(data[i]) : data[i]);
      if (p->kind == C2R && place_in(p, &p->from, batch, i) >= 0)
        write_number(p->from.origin, p->from.type, place_in(p, &p->from, batch, i), NAN);
    }
  }
  free(data);
}

int cufftXtExec(int handle, void *input, void *output, int sign) {
  plan p = plans[handle];
  if (!p.is_alive || !p.workspace)
    standin_abort("a plan is dead, or has no workspace");
  if (((uintptr_t)input | (uintptr_t)output) %
      (p.to.type == CUDA_R_64F || p.to.type == CUDA_C_64F ? 16 : 8))
    return UNALIGNED_DATA;
  p.from.origin = input;
  p.to.origin = output;
  p.sign = sign;
  int error = standin_planned_error(__func__);
  return error ? error : (int)standin_queue(p.stream, transform, &p, sizeof p);
}
