/* Runs calls and loops. Each finds or links an executable, takes its memory, and queues it. */
#ifndef AFC_JIT_FUNCTION_FUNCTION_H
#define AFC_JIT_FUNCTION_FUNCTION_H

#include "jit/function/executable.h"

/* Adds the pending arrays under a function's results that should be computed once, ahead of it. */
afc_status choose_constants(engine *e, size_t count, node *const *results, node_list *chosen);

/* Adds what must be stored before the invocation runs: its pending arguments, but for the work in
 * the sliced ones that fuses. */
afc_status choose_arguments(engine *e, node *invoked, node_list *chosen);

/* Gives a reference to the executable, and its inputs, which last until the function's next use. */
afc_status find_executable(engine *e, const node *invoked, executable **found,
                           const node_list **inputs);

/* Links a function at its first use, before its arguments are evaluated, so that its kernels
 * compile with theirs. Any failure is left for the run to meet. end_link_ahead must follow. */
void link_ahead(engine *e, const node *invoked);
void end_link_ahead(engine *e);

/* Its arguments are stored. Its outputs become buffers; after a failure they stay pending. */
afc_status run_invocation(engine *e, node *invoked);

/* Runs the invocations whose outputs the engine's walk has met under these roots. */
afc_status run_invocations(engine *e, size_t count, node *const *roots);

/* For an expression that reads such outputs. It runs nothing. */
afc_status explain_invocations(engine *e, node *root, struct explanation *x);

#endif
