/* Calls into other libraries, such as BLAS. A plan queues them between its kernels. */
#ifndef AFC_KERNEL_CALL_H
#define AFC_KERNEL_CALL_H

#include "core/dtype.h"
#include "core/pool.h"

typedef struct device device;

/* The one buffer that all the library calls of a run share. */
typedef struct workspace {
  pool *pool;      /* NULL if the buffer is known to be large enough */
  buffer **buffer; /* which the run releases; it may be NULL at first */
  bool is_pinned;  /* the caller's CUDA graph will replay the call, until the device closes */
} workspace;

/* The memory of one call. */
typedef struct call_memory {
  void *const *inputs;  /* the origins of dense arrays, or of windows */
  void *const *outputs; /* dense. The first is the first input only if the call works in place. */
  bool may_overwrite;   /* the first input, which nothing reads afterwards */
  bool is_fast_math;
  workspace workspace;
} call_memory;

/* Gives a call its workspace. A call may ask only once. */
afc_status call_workspace(call_memory *m, int64_t bytes, void **address);

static inline char *element_at(void *origin, afc_dtype dtype, int64_t offset) {
  return (char *)origin + offset * dtype_bytes(dtype);
}

/* BLAS's alpha and beta, real or complex. Halves take them as f32. */
const void *scalar_one(afc_dtype dtype);
const void *scalar_zero(void);

/* Routines come in fours, whose names have an s, a d, a c and a z. */
enum { BLAS_DTYPES = 4 };
static inline int blas_index(afc_dtype dtype) { return (int)dtype - AFC_F32; }

/* A kind of step. Its settings are bound when it runs, as addresses are, so no plan depends on
 * them. */
typedef struct library_call {
  const char *name;
  /* Its first result may overwrite a first input of the same size. With several results, those
   * sizes must be the same. */
  bool works_in_place;
  afc_status (*run)(device *, const void *settings, call_memory *);
  bool is_capturable; /* into a CUDA graph, once it has run */
} library_call;

/* What a library keeps for one device, such as handles and plans. A back end's own struct starts
 * with this. It is closed after the queued work is done, and before the device. */
typedef struct library_state {
  void (*close)(device *, struct library_state *);
} library_state;

enum {
  STATE_OF_PRODUCTS,
  STATE_OF_TRANSFORMS,
  STATE_OF_FACTORIZATIONS,
  STATE_OF_LAYERS, /* convolutions and attention */
  LIBRARY_STATES
};

/* Zeroed at first, but for `close`. NULL if there is no memory. */
void *library_state_of(device *d, int which, size_t bytes,
                       void (*close)(device *, library_state *));

/* A device's libraries: see product.h, transform.h, factorization.h and convolution.h. */
typedef struct library_methods {
  const struct product_methods *products;
  const struct transform_methods *transforms;
  const struct factorization_methods *factorizations;
  const struct convolution_methods *convolutions;
  const struct attention_methods *attention; /* or NULL */
} library_methods;

#endif
