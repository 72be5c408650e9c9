#include "jit/run/profile.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/error.h"
#include "core/integers.h"
#include "core/process.h"

enum { MAX_UNREAD = 1024 }; /* launches: about as many as a GPU's queue holds */

typedef struct row {
  struct label {
    char kernel[80], result[96], operations[160];
    const char *reason;
  } label;
  int64_t launches;
  double seconds, bytes;
} row;

/* Saves describing a step again. Several may lead to one row. */
typedef struct known_step {
  int64_t plan;
  const step *step;
  const char *why_unasked;
  size_t row;
} known_step;

typedef struct timing {
  time_mark start, end;
  size_t row;
  double bytes;
} timing;

typedef struct compilation {
  double seconds;
  char name[sizeof((program *)0)->name], details[sizeof((program *)0)->details];
} compilation;

typedef struct profile {
  VECTOR(compilation) compilations; /* the longest first */
  VECTOR(row) rows;
  VECTOR(known_step) steps;
  size_t read, begun; /* launches, whose timings go round */
  bool is_timing;
  afc_status status;
  double start, preparing[2];
  int64_t earlier_plans, earlier_compiles;
  timing timings[MAX_UNREAD];
} profile;

void profile_end(engine *e, int which) {
  profile *p = e->profiles[which];
  if (!p)
    return;
  for (const timing *t = p->timings; t < p->timings + MAX_UNREAD; t++) {
    device_drop_mark(e->device, t->start);
    device_drop_mark(e->device, t->end);
  }
  free(p->compilations.at);
  free(p->rows.at);
  free(p->steps.at);
  free(p);
  e->profiles[which] = NULL;
}

afc_status profile_start(engine *e, int which) {
  profile *p = calloc(1, sizeof *p);
  if (!p)
    return fail_out_of_memory();
  profile_end(e, which);
  e->profiles[which] = p;
  p->start = process_seconds();
  p->earlier_plans = e->plans_made;
  p->earlier_compiles = e->compiles;
  return AFC_OK;
}

#define FOR_PROFILES(p, e)                                                             \
  for (profile **place = (e)->profiles, *p; place < (e)->profiles + PROFILES; place++) \
    if (((p) = *place))

void profile_add_time_since(engine *e, preparation work, double start) {
  FOR_PROFILES (p, e)
    p->preparing[work] += process_seconds() - start;
}

void profile_add_compile(engine *e, const program *compiled, double seconds) {
  compilation added = {seconds, "", ""};
  memcpy(added.name, compiled->name, sizeof added.name);
  memcpy(added.details, compiled->details, sizeof added.details);
  FOR_PROFILES (p, e) {
    if (p->status != AFC_OK || (p->status = vector_push(&p->compilations, added)) != AFC_OK)
      continue;
    compilation *at = &p->compilations.at[p->compilations.count - 1];
    for (; at > p->compilations.at && at[-1].seconds < seconds; at--)
      *at = at[-1];
    *at = added;
  }
}

/* ---- Rows ---- */

static const char *reason_of(const engine *e, const observed *o) {
  const output *first = &o->step->writes.at[0];
  if (first->cut || e->why_unasked)
    return first->cut ? first->cut : e->why_unasked;
  return term_at(&o->plan->formula, first->term)->kind == NODE_WRITE ? "it is written to a window"
                                                                     : "it was asked for";
}

static afc_status describe(const engine *e, const observed *o, struct label *label) {
  const formula *f = &o->plan->formula;
  const term *t = term_at(f, o->step->writes.at[0].term);
  snprintf(label->kernel, sizeof label->kernel, "%s%s", o->name,
           o->step->kind == STEP_MERGE ? " (merge)" : "");
  snprintf(label->result, sizeof label->result, "%s%.90s", afc_dtype_name(t->dtype),
           term_shape_text(f, t, o->parameters).chars);
  label->reason = reason_of(e, o);
  text operations = {0};
  step_print_operations(f, o->step, &operations);
  snprintf(label->operations, sizeof label->operations, "%s",
           operations.chars.count ? text_string(&operations) : "-");
  afc_status status = text_status(&operations);
  text_free(&operations);
  return status;
}

static afc_status find_row(const engine *e, profile *p, const observed *o, size_t *found) {
  known_step own = {o->plan->serial, o->step, e->why_unasked, 0};
  FOR_ITEMS (known, p->steps)
    if (known->step == own.step && known->plan == own.plan &&
        known->why_unasked == own.why_unasked) {
      *found = known->row;
      return AFC_OK;
    }
  row fresh = {0};
  TRY(describe(e, o, &fresh.label));
  while (own.row < p->rows.count &&
         memcmp(&p->rows.at[own.row].label, &fresh.label, sizeof fresh.label) != 0)
    own.row++;
  if (own.row == p->rows.count)
    TRY(vector_push(&p->rows, fresh));
  *found = own.row;
  return vector_push(&p->steps, own);
}

/* ---- Timing ---- */

static afc_status read_timings(device *d, profile *p, size_t end) {
  for (; p->read < end; p->read++) {
    const timing *t = &p->timings[p->read % MAX_UNREAD];
    double seconds;
    TRY(d->methods->time_between(d, t->start, t->end, &seconds));
    row *r = &p->rows.at[t->row];
    r->launches++;
    r->seconds += seconds;
    r->bytes += t->bytes;
  }
  return AFC_OK;
}

static afc_status begin_timing(const engine *e, profile *p, const observed *o) {
  if (p->begun - p->read == MAX_UNREAD)
    TRY(read_timings(e->device, p, p->read + 1));
  timing *t = &p->timings[p->begun % MAX_UNREAD];
  t->bytes = step_bytes(o->plan, o->step, o->parameters);
  TRY(find_row(e, p, o, &t->row));
  return e->device->methods->set_mark(e->device, &t->start);
}

void launch_begin(engine *e, const observed *launch) {
  if (e->device->streams)
    e->device->streams->open_range(launch->name);
  FOR_PROFILES (p, e) {
    if (p->status == AFC_OK && !e->is_capturing) /* a captured step does not run yet */
      p->is_timing = (p->status = begin_timing(e, p, launch)) == AFC_OK;
  }
}

void launch_end(engine *e, bool has_run) {
  FOR_PROFILES (p, e) {
    if (p->is_timing && has_run)
      p->status = e->device->methods->set_mark(e->device, &p->timings[p->begun++ % MAX_UNREAD].end);
    p->is_timing = false;
  }
  if (e->device->streams)
    e->device->streams->close_range();
}

/* ---- The table ---- */

static int longest_first(const void *left, const void *right) {
  double a = ((const row *)left)->seconds, b = ((const row *)right)->seconds;
  return (a < b) - (a > b);
}

static void write_table(const engine *e, const profile *p, const row *rows, FILE *out) {
  int widths[] = {strlen("kernel"), strlen("result"), strlen("operations")};
  row total = {0};
  for (const row *r = rows; r < rows + p->rows.count; r++) {
    const char *columns[] = {r->label.kernel, r->label.result, r->label.operations};
    for (int i = 0; i < COUNT_OF(widths); i++)
      widths[i] = (int)max64(widths[i], min64((int64_t)strlen(columns[i]), 48));
    total.launches += r->launches;
    total.seconds += r->seconds;
  }
  fprintf(out, "afc: profile of %s: %" PRId64 " launches took %.3f ms of %.3f ms\n",
          e->device->name, total.launches, 1e3 * total.seconds,
          1e3 * (process_seconds() - p->start));
  fprintf(out, "  total ms  launches    us each     GB/s  %-*s  %-*s  %-*s  stored because\n",
          widths[0], "kernel", widths[1], "result", widths[2], "operations");
  for (const row *r = rows; r < rows + p->rows.count; r++)
    if (r->launches)
      fprintf(out, "%10.3f %9" PRId64 " %10.1f %8.1f  %-*s  %-*s  %-*s  %s\n", 1e3 * r->seconds,
              r->launches, 1e6 * r->seconds / (double)r->launches,
              r->seconds > 0 ? r->bytes / r->seconds / 1e9 : 0, widths[0], r->label.kernel,
              widths[1], r->label.result, widths[2], r->label.operations, r->label.reason);
  fprintf(out, "planning: %.3f ms for %" PRId64 " plans\n", 1e3 * p->preparing[PLANNING],
          e->plans_made - p->earlier_plans);
  fprintf(out, "compiling and loading: %.3f ms, with %" PRId64 " compiles\n",
          1e3 * p->preparing[COMPILING], e->compiles - p->earlier_compiles);
  FOR_ITEMS (c, p->compilations)
    fprintf(out, "%10.3f ms to compile %s (%s)\n", 1e3 * c->seconds, c->name, c->details);
}

afc_status profile_write(engine *e, int which, FILE *out) {
  profile *p = e->profiles[which];
  if (p->status != AFC_OK)
    return fail(p->status, "some launches could not be timed, for want of memory or of the device; "
                           "afc_profile_start begins afresh");
  TRY(read_timings(e->device, p, p->begun));
  row *sorted = malloc((p->rows.count + 1) * sizeof *sorted);
  if (!sorted)
    return fail_out_of_memory();
  for (size_t i = 0; i < p->rows.count; i++)
    sorted[i] = p->rows.at[i];
  qsort(sorted, p->rows.count, sizeof *sorted, longest_first);
  write_table(e, p, sorted, out);
  free(sorted);
  return fflush(out) == 0 && !ferror(out) ? AFC_OK
                                          : fail(AFC_ERROR_FILE, "cannot write to the file: %m");
}
