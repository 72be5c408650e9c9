/* What a device is asked to do, as data: a launch, a copy, a clear, a library call or a loop. */
#ifndef AFC_KERNEL_COMMAND_H
#define AFC_KERNEL_COMMAND_H

#include "core/vector.h"
#include "kernel/call.h"
#include "kernel/schedule.h"

/* A loaded kernel. Any context on the same device may launch it, and it outlives them. */
typedef struct module {
  void *handle, *function, *owner;
  void (*unload)(struct module *);
} module;

typedef struct launch {
  const module *module;
  const tiling *tiling;
  int64_t blocks;
  bool merges; /* it is the second launch of a split kernel */
  uint8_t index_bits;
} launch;

/* The words of a copy, and of a clear, which copies from address 0. */
enum { FILL_TO, FILL_FROM, FILL_BYTES, FILL_WORDS };

/* A launch's words are its arguments. A call's are the addresses of its inputs, those of its
 * outputs, and its settings. A loop's are the addresses of its stage's slots. */
typedef struct command {
  enum {
    COMMAND_LAUNCH,
    COMMAND_MOVES, /* a launch of the mover: see moves.h */
    COMMAND_COPY,
    COMMAND_CLEAR,
    COMMAND_CALL,
    COMMAND_LOOP,
  } kind;
  int step;                    /* of its plan */
  const struct origin *origin; /* which has that plan; or NULL */
  int64_t revision;            /* that changes whenever its words do; or 0 if it has none */
  size_t first_word, word_count;
  union {
    launch launch;
    struct {
      const library_call *library;
      int input_count, output_count;
      bool may_overwrite, is_fast_math;
    } call;
    struct {
      struct stage *stage;
      int64_t runs;
    } loop;
  };
} command;

typedef struct command_list {
  VECTOR(command) commands;
  VECTOR(uint64_t) words;
  bool is_repeated; /* it is a function's, and so is known to run again with few changes */
  bool is_warm;     /* its library calls have run before */
} command_list;

static inline bool is_launch(const command *c) {
  return c->kind == COMMAND_LAUNCH || c->kind == COMMAND_MOVES;
}

static inline uint64_t *command_words(const command_list *list, const command *c) {
  return list->words.at + c->first_word;
}

/* Adds a command with a copy of its `word_count` words. */
afc_status command_add(command_list *list, command c, const uint64_t *words);

afc_status command_call(device *d, const command *c, uint64_t *words, workspace scratch);

static inline void command_list_clear(command_list *list) {
  list->commands.count = list->words.count = 0;
}

void command_list_free(command_list *list);

#endif
