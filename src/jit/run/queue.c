#include "jit/run/queue.h"

#include <inttypes.h>

#include "core/error.h"
#include "core/integers.h"
#include "jit/function/executable.h"
#include "jit/run/profile.h"

static const step *step_of(const command *c) { return &c->origin->plan->steps.at[c->step]; }

/* Whether it is a step's own work: not the clearing of a workspace, nor a function's upkeep. */
static bool is_step(const command *c) {
  return c->origin && (c->kind == COMMAND_LAUNCH || step_of(c)->kind != STEP_KERNEL);
}

static const char *name_of(const command *c) {
  return c->kind == COMMAND_LAUNCH       ? step_of(c)->kernel->program.name
         : c->kind == COMMAND_CALL       ? c->call.library->name
         : step_of(c)->kind == STEP_COPY ? "afc copy"
                                         : "afc clear";
}

static void log_command(engine *e, const command *c, const uint64_t *words) {
  const formula *f = &c->origin->plan->formula;
  const step *s = step_of(c);
  if (c->kind == COMMAND_LAUNCH)
    engine_log(e, "launch %s on %s: %" PRId64 " blocks, %d-bit indices", name_of(c),
               e->device->name, c->launch.blocks, s->kernel->schedule.options.index_bits);
  else if (c->kind == COMMAND_CALL)
    engine_log(e, "call %s on %s", name_of(c), e->device->name);
  else
    engine_log(e, "%s %" PRIu64 " bytes on %s", s->kind == STEP_COPY ? "copy" : "clear",
               c->kind == COMMAND_MOVES ? ((const moves *)words)->at->bytes : words[FILL_BYTES],
               e->device->name);
  FOR_ITEMS (o, s->writes)
    if (o->cut && !s->is_continued && is_step(c))
      engine_log(e, "cut at an array of shape %s: %s",
                 term_shape_text(f, term_at(f, o->term), c->origin->parameters).chars, o->cut);
}

void count_command(engine *e, const command *c) {
  e->launches += c->kind == COMMAND_LAUNCH || c->kind == COMMAND_CALL;
  if (c->kind == COMMAND_LAUNCH)
    e->last_index_bits = c->launch.index_bits;
}

static afc_status give_to_device(job *j, const command *c, uint64_t *words) {
  engine *e = j->engine;
  device *d = e->device;
  switch (c->kind) {
  case COMMAND_LAUNCH:
  case COMMAND_MOVES: return d->methods->launch(d, &c->launch, words);
  case COMMAND_CLEAR: return d->methods->queue_clear(d, (void *)words[FILL_TO], words[FILL_BYTES]);
  case COMMAND_COPY:
    return d->methods->queue_copy(d, (void *)words[FILL_TO], (const void *)words[FILL_FROM],
                                  words[FILL_BYTES]);
  case COMMAND_LOOP: return stage_repeat(j, c->loop.stage, c->loop.runs, words);
  default: return command_call(d, c, words, (workspace){&e->pool, &j->workspace, e->is_capturing});
  }
}

static afc_status queue_command(job *j, const command *c, uint64_t *words) {
  engine *e = j->engine;
  j->step = c->step;
  if (e->logs & LOG_KERNELS && c->origin)
    log_command(e, c, words);
  bool is_observed = is_step(c);
  if (is_observed)
    launch_begin(e, &(observed){name_of(c), c->origin->plan, step_of(c), c->origin->parameters});
  afc_status status = give_to_device(j, c, words);
  if (is_observed)
    launch_end(e, status == AFC_OK);
  if (status == AFC_OK)
    count_command(e, c);
  return status;
}

bool may_replay(const engine *e) {
  return e->device->streams && !e->is_capturing && !is_profiling(e) && !(e->logs & LOG_KERNELS);
}

afc_status queue_commands(job *j, const command_list *list, replay **kept) {
  device *d = j->engine->device;
  bool replays = kept && may_replay(j->engine);
  const command *c = list->commands.at, *end = c + list->commands.count;
  for (replay_cursor at = {replays ? c : end, 0, &j->workspace}; c < end;) {
    bool is_queued = replays && d->streams->replay(d, kept, list, &at);
    for (; c < at.end; c++)
      if (is_queued)
        count_command(j->engine, c);
      else
        TRY(queue_command(j, c, command_words(list, c)));
  }
  return AFC_OK;
}

/* ---- Launches of the mover ---- */

mover *mover_of(engine *e, mover_kind kind) {
  mover *m = &e->movers[kind];
  if (!m->block_bytes)
    e->device->methods->describe_mover(e->device, kind, m);
  return m->block_bytes ? m : NULL;
}

afc_status add_mover(engine *e, command_list *list, mover_kind kind) {
  mover *m = mover_of(e, kind);
  moves none = {.block_bytes = (uint64_t)m->block_bytes};
  command c = {COMMAND_MOVES, .word_count = sizeof none / sizeof(uint64_t),
               .launch = {&m->module, &m->tiling, 1}};
  return command_add(list, c, &none.backwards);
}

afc_status add_move(engine *e, command_list *list, move m) {
  if (!m.bytes)
    return AFC_OK;
  command *last = list->commands.count ? &list->commands.at[list->commands.count - 1] : NULL;
  if (!last || last->kind != COMMAND_MOVES ||
      ((moves *)command_words(list, last))->count == MAX_MOVES)
    TRY(add_mover(e, list, MOVER_PLAIN));
  last = &list->commands.at[list->commands.count - 1];
  moves *all = (moves *)command_words(list, last);
  int64_t blocks = ceil_div((int64_t)m.bytes, (int64_t)all->block_bytes);
  last->launch.blocks = blocks + (all->count ? last->launch.blocks : 0);
  all->at[all->count++] = m;
  return AFC_OK;
}
