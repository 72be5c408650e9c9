/* cuDNN 9, through its backend interface: a graph of operations, for which it plans an engine.
 *
 * A caller describes its graph in a callback. This file chooses the engine, keeps the plan and runs
 * it. The numbers are those of cudnn_graph.h. */
#ifndef AFC_CUDA_LIBRARIES_CUDNN_H
#define AFC_CUDA_LIBRARIES_CUDNN_H

#include "cuda/libraries/libraries.h"

typedef struct cudnnDescriptor *cudnn_descriptor;

/* cudnnBackendAttributeType_t */
enum {
  CUDNN_TYPE_HANDLE,
  CUDNN_TYPE_DATA_TYPE,
  CUDNN_TYPE_BOOLEAN,
  CUDNN_TYPE_INT64,
  CUDNN_TYPE_FLOAT,
  CUDNN_TYPE_DOUBLE,
  CUDNN_TYPE_VOID_PTR,
  CUDNN_TYPE_CONVOLUTION_MODE,
  CUDNN_TYPE_HEUR_MODE,
  CUDNN_TYPE_NUMERICAL_NOTE = 11,
  CUDNN_TYPE_POINTWISE_MODE = 14,
  CUDNN_TYPE_BACKEND_DESCRIPTOR,
  CUDNN_TYPE_REDUCTION_OPERATOR_TYPE = 18,
};

/* The cudnnDataType_t of a float, a bool, an i32 or an i64. */
int cudnn_type_of(afc_dtype dtype);

typedef struct cudnn_attribute {
  int name, type;
  int64_t count; /* with 0, it is left out */
  const void *values;
} cudnn_attribute;

// clang-format off
#define CUDNN_INTEGERS(name, count, values) {name, CUDNN_TYPE_INT64, count, values}
#define CUDNN_INTEGER(name, value) {name, CUDNN_TYPE_INT64, 1, &(int64_t){value}}
#define CUDNN_ENUM(name, type, value) {name, type, 1, &(int){value}}
#define CUDNN_DTYPE(name, dtype) CUDNN_ENUM(name, CUDNN_TYPE_DATA_TYPE, cudnn_type_of(dtype))
/* A NULL descriptor is left out. The argument is evaluated twice. */
#define CUDNN_LINK(name, to) {name, CUDNN_TYPE_BACKEND_DESCRIPTOR, (to) != NULL, &(cudnn_descriptor){to}}
// clang-format on

/* Owns the descriptors of one graph. After a failure its functions do nothing and give NULL, so a
 * description needs no checks. */
typedef struct cudnn_builder cudnn_builder;

/* Gives a finalized descriptor of a cudnnBackendDescriptorType_t. */
cudnn_descriptor cudnn_describe(cudnn_builder *b, int type, size_t count,
                                const cudnn_attribute *attributes);
#define CUDNN_DESCRIBE(b, type, ...)                                                          \
  cudnn_describe(b, type, sizeof((cudnn_attribute[]){__VA_ARGS__}) / sizeof(cudnn_attribute), \
                 (cudnn_attribute[]){__VA_ARGS__})

enum { CUDNN_VIRTUAL = -1, MAX_CUDNN_OPERANDS = 16, CUDNN_ALIGNMENT = 16 };

typedef struct cudnn_tensor {
  int operand; /* its place among those of cudnn_run, or CUDNN_VIRTUAL if it is never stored */
  afc_dtype dtype;
  int rank;
  const int64_t *extents, *strides;
  bool is_by_value; /* a scalar, whose address is the host's */
} cudnn_tensor;

cudnn_descriptor cudnn_describe_tensor(cudnn_builder *b, cudnn_tensor tensor);
void cudnn_add_operation(cudnn_builder *b, cudnn_descriptor operation);

/* A graph. Equal requests share a plan, so the settings have no offsets and no padding bytes. */
typedef struct cudnn_request {
  void (*describe)(cudnn_builder *, const void *settings);
  const void *settings;
  size_t setting_bytes;
  int64_t max_workspace_bytes;
  bool avoids_tensor_cores; /* which would round f32 to TF32 */
} cudnn_request;

/* Gives cudnnGetVersion, such as 91900, or 0 if cuDNN is missing or cannot start on this GPU. */
afc_status cudnn_open(cuda_device *d, int *version);

/* Whether cuDNN is there, and has an engine for the graph that repeats bit for bit. */
afc_status cudnn_supports(cuda_device *d, const cudnn_request *request, bool *is_supported);

/* An input that is not aligned to CUDNN_ALIGNMENT is copied into the workspace, so that the engine
 * and the bits do not depend on an address. */
typedef struct cudnn_operand {
  void *address; /* NULL if the graph has no such tensor */
  int64_t bytes; /* that such a copy takes; 0 for a result, and for a scalar by value */
} cudnn_operand;

/* Queues a supported graph. It asks for the call's workspace. */
afc_status cudnn_run(cuda_device *d, const cudnn_request *request, call_memory *m, int count,
                     const cudnn_operand *operands);

#endif
