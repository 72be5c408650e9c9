/* What the benchmarks need of CUDA besides afc: the card's limits, plain memory and hand-written
 * kernels. Libraries are opened at run time, so no toolkit is needed to build and no GPU to start.
 * A call that fails ends the program. */
#ifndef BENCH_GPU_H
#define BENCH_GPU_H

#include <stddef.h>

/* A multiprocessor issues at most 128 instructions a clock; a fused multiply-add counts as two. */
enum { GPU_OPERATIONS_PER_CLOCK = 256 };

typedef struct gpu_facts {
  int architecture; /* 90 for sm_90 */
  int multiprocessors;
  double memory_bytes, l2_bytes;
  double bytes_per_second, operations_per_second; /* physical peaks; 0 if the card does not say */
} gpu_facts;

typedef struct cubin {
  char *data; /* for the caller to free */
  size_t size;
} cubin;

/* Makes the card's primary context current, which is the one that afc uses. */
gpu_facts gpu_open(int ordinal);

/* Opens a library of the CUDA Toolkit, such as "cublas". NULL if it is not installed. */
void *gpu_toolkit_library(const char *name);
void *library_symbol(void *library, const char *name);

/* `definition` is one -D option, or NULL. Compiling needs NVRTC but no GPU. */
cubin gpu_compile(const char *source, const char *definition, int architecture);
void *gpu_load(cubin code);
void *gpu_build(const char *source, const char *definition, int architecture); /* both steps */
void *gpu_kernel(void *module, const char *name);
/* The kernel takes at most one parameter, to which `argument` points. */
void gpu_launch(void *kernel, size_t blocks, int threads, void *argument, void *stream);

void *gpu_allocate(size_t bytes);
void gpu_free(void *memory);
void gpu_copy(void *to, const void *from, size_t bytes, void *stream);
void gpu_fill(void *to, unsigned char byte, size_t bytes, void *stream);
void gpu_download(void *to, const void *from, size_t bytes, void *stream); /* waits */

void *gpu_create_stream(void); /* one that the default stream does not wait for */
void gpu_destroy_stream(void *stream);
void gpu_wait(void *stream);

#endif
