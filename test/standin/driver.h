/* The inside of the stand-in driver. One lock covers all of it, and kernels run under that lock. */
#ifndef AFC_TEST_STANDIN_DRIVER_H
#define AFC_TEST_STANDIN_DRIVER_H

#include "kernel_abi.h"
#include "standin.h"
#include "support.h"

#include <cuda.h>
#include <pthread.h>
#include <stdint.h>

/* ---- Entry ---- */

typedef enum call_rule {
  NEEDS_INIT,
  NEEDS_CONTEXT,
  UNSAFE_IN_CAPTURE, /* needs a context, and is one of CUDA's "potentially unsafe" calls */
} call_rule;

/* Opens a driver function: takes the lock until it returns, or returns the call's error. */
#define ENTER(rule)                                                                     \
  __attribute__((cleanup(leave_driver))) CUresult entry = enter_driver(__func__, rule); \
  if (entry != CUDA_SUCCESS)                                                            \
  return entry
CUresult enter_driver(const char *function, call_rule rule);
void leave_driver(const CUresult *entry);

#define TRY(call)              \
  do {                         \
    CUresult tried = (call);   \
    if (tried != CUDA_SUCCESS) \
      return tried;            \
  } while (0)

typedef struct machine_model {
  long devices, capability, memory, queue_depth;
} machine_model;
extern machine_model machine;
extern long live_resources[STANDIN_RESOURCES];

struct CUctx_st {
  int device;
  unsigned long long id; /* 0 until it is retained, and after a reset */
  size_t bytes_allocated;
  CUstream default_stream;
};
CUcontext current_context(void);

/* ---- Work ---- */

enum { MAX_CLUSTER_BLOCKS = 8 };

typedef struct grid_size {
  unsigned blocks, threads, cluster_blocks, shared_bytes;
} grid_size;

/* A place in a stream: all its work up to and including that ticket. */
typedef struct mark {
  uint64_t stream_id, ticket;
} mark;

typedef struct work {
  struct work *next;
  uint64_t ticket;
  enum { WORK_KERNEL, WORK_COPY, WORK_FILL, WORK_WAIT, WORK_HOST_FUNCTION, WORK_ROUTINE } kind;
  union {
    struct {
      standin_kernel *code;
      grid_size size;
    } kernel;
    struct {
      void *to;
      const void *from; /* NULL: the payload */
      size_t bytes;
    } copy;
    struct {
      void *to;
      int byte;
      size_t bytes;
    } fill;
    mark awaited;
    void (*routine)(const void *payload);
    struct {
      CUhostFn function;
      void *data;
    } host;
  };
  size_t payload_bytes;
  void *payload; /* owned: a kernel's arguments, or the source of a copy */
} work;

typedef struct work_list {
  work *first, *last;
  long count;
} work_list;
void append_work(work_list *list, const work *item); /* copies the item and its payload */
void drop_first_work(work_list *list);
void clear_work(work_list *list);
CUgraph new_graph(const work_list *steps);

/* These check their arguments, as the driver does. */
CUresult describe_launch(const CUlaunchConfig *config, CUfunction f, void **parameters, work *item);
CUresult describe_fill(CUdeviceptr to, unsigned char byte, size_t bytes, work *item);

struct CUstream_st {
  CUstream next;
  CUcontext context;
  uint64_t id;
  bool blocking; /* ordered with the default stream */
  work_list queued;
  struct {
    CUstreamCaptureStatus status;
    CUstreamCaptureMode mode;
    pthread_t thread;
    work_list captured;
  } capture;
};
extern CUstream all_streams;

/* Checks a handle, and replaces a name for the default stream with that stream. */
CUresult resolve_stream(CUstream *stream);
CUresult submit(CUstream stream, const work *item);
/* For the stand-ins of libraries: queues a routine, with a copy of its arguments. */
CUresult standin_queue(CUstream stream, void (*routine)(const void *), const void *arguments,
                       size_t bytes);
CUresult finish_stream(CUstream stream);
void finish_all_streams(void);
mark end_of_stream(CUstream stream);
bool has_reached(mark place);
/* Runs only the work that `place` depends on. Unless it may `block`, stops at a host function. */
bool run_until(mark place, bool block);

bool is_capturing(CUstream stream);
CUresult invalidate_capture(CUstream stream, CUresult error); /* returns `error` */
CUresult check_unsafe_call(void);

void run_grid(standin_kernel *kernel, const void *arguments, grid_size size);

#endif
