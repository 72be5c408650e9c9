/* The device interface: all that the rest of the library knows of a CPU or a GPU. */
#ifndef AFC_KERNEL_DEVICE_H
#define AFC_KERNEL_DEVICE_H

#include "kernel/command.h"
#include "kernel/moves.h"
#include "kernel/target.h"

/* What a device keeps for a plan, to queue its commands faster the next time. */
typedef struct replay {
  void (*dispose)(struct replay *);
} replay;

typedef struct replay_cursor {
  const command *end; /* of the commands that this run has passed */
  size_t batches;     /* among those */
  buffer **workspace; /* of the library calls */
} replay_cursor;

/* The time at which the work before it ended. A zeroed one is new, and any may be set again. */
typedef union time_mark {
  double seconds;
  void *event;
} time_mark;

/* What only a device with a queue has. */
typedef struct stream_methods {
  afc_status (*set)(device *, void *stream);
  void *(*get)(device *);
  afc_status (*is_capturing)(device *, bool *capturing);
  afc_status (*check_address)(device *, const void *address);
  /* A fence passes once the work queued before it is done. */
  afc_status (*place_fence)(device *, void **fence);
  bool (*has_passed)(device *, void *fence);
  void (*remove_fence)(device *, void *fence); /* or the event of a time_mark */
  /* For a library that moves the device's data: host memory, and the thread's CUDA context. */
  afc_status (*pinned_scratch)(device *, char **memory);
  afc_status (*make_current)(device *, bool is_current);
  /* Names the work that is queued in between, for a profiler. */
  int (*open_range)(const char *name);
  int (*close_range)(void);
  /* Moves the cursor past a batch of commands. It queues them at once if their plan has run often
   * enough for that to pay. Otherwise it queues none, and gives false. `*kept` starts as NULL. */
  bool (*replay)(device *, replay **kept, const command_list *, replay_cursor *);
  /* Queues launches that repeat until the last, the mover that ends a pass, says to stop. It gives
   * false if it cannot, and has then queued nothing. */
  bool (*replay_until)(device *, replay **kept, const command_list *);
} stream_methods;

/* Dense data on the device that is filled from, or drained to, something else such as a file. It
 * goes in pieces of whole elements, on several threads at once. */
typedef struct transfer {
  char *data;
  int64_t bytes;
  bool is_upload;
  /* Fills or drains host memory that stands for a piece. It gives 0, or a code for the caller. */
  int (*move)(const void *state, int64_t offset, char *piece, size_t bytes);
  const void *state;
  _Atomic int error; /* such a code, after which the other pieces may be left out */
} transfer;

enum { PIECE_BYTES = 2 << 20, PINNED_BYTES = 16 << 20 };

typedef struct device_methods {
  void (*close)(device *);
  afc_status (*load)(device *, const binary *, const char *name, module *);
  afc_status (*launch)(device *, const launch *, uint64_t *arguments);
  /* Within the device, and queued like a kernel. */
  afc_status (*queue_copy)(device *, void *to, const void *from, size_t bytes);
  afc_status (*queue_clear)(device *, void *to, size_t bytes);
  /* Between the device's memory and any other, after the queued work. It waits for the copy. */
  afc_status (*copy)(device *, void *to, const void *from, size_t bytes);
  afc_status (*transfer)(device *, transfer *); /* likewise */
  afc_status (*sync)(device *);
  afc_status (*set_mark)(device *, time_mark *);
  afc_status (*time_between)(device *, time_mark start, time_mark end,
                             double *seconds); /* it waits */
  /* Fills in a zeroed mover, or leaves it so if the device has none of that kind. */
  void (*describe_mover)(device *, mover_kind, mover *);
  /* Gets what the launch will need, so that it cannot fail later for want of it. It may be NULL. */
  afc_status (*prepare)(device *, const launch *);
} device_methods;

enum { MAX_THREADS = 1024, ERROR_WORDS = 8192 };

struct device {
  const device_methods *methods;
  const stream_methods *streams; /* NULL where work is done when launch() returns */
  library_methods libraries;
  library_state *library_states[LIBRARY_STATES]; /* NULL until needed */
  target *target;
  memory_source *memory;
  int ordinal; /* of a GPU */
  int cores;   /* of the host, that the process may use */
  int threads; /* as AFC_OPTION_THREADS */
  char name[16];
  char description[768];
  /* For the checks that kernels make. Both start as 0. */
  uint64_t *error_words; /* in the device's memory */
  volatile int *alarm;   /* in host memory that kernels can write */
};

static inline int device_threads(const device *d) { return d->threads ? d->threads : d->cores; }

static inline void device_drop_mark(device *d, time_mark mark) {
  if (d->streams && mark.event)
    d->streams->remove_fence(d, mark.event);
}

#endif
