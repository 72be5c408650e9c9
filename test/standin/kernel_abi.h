/* What a kernel compiled by the stand-in NVRTC shares with the stand-in driver. It includes
 * nothing, since every kernel's compile reads it. */
#ifndef AFC_TEST_STANDIN_KERNEL_ABI_H
#define AFC_TEST_STANDIN_KERNEL_ABI_H

typedef struct standin_index {
  unsigned x;
} standin_index;

/* Each compiled object exports one of these, named standin_exported. */
typedef struct standin_kernel {
  const char *name;
  unsigned argument_bytes, max_threads;
  void (*run_thread)(const void *arguments);
  /* The driver sets the rest. */
  standin_index thread, block, block_size, grid_size;
  void (*barrier)(int line);
  void (*cluster_barrier)(int line);
  unsigned (*shuffle_xor)(int line, unsigned mask, unsigned value, int lane_mask);
  unsigned (*ballot)(int line, unsigned mask, int vote);
  void *dynamic_shared;
} standin_kernel;

/* A "cubin" is this header and then a shared object. */
#define STANDIN_IMAGE_MAGIC 0x6e69646e617473ULL
typedef struct standin_image {
  unsigned long long magic, object_bytes;
  int architecture, nvrtc_major;
} standin_image;

#endif
