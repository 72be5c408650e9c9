/* Stores the scans that cannot stay inside the kernels of their readers. */
#include "jit/fuse/fuse.h"

/* With a family of its own, it does not join its readers' kernel again. */
static void store_apart(planner *p, int id) {
  p->states[cut_reduction(p, id)].family = ++p->families;
  p->must_go_back = true;
}

int first_scan_under(const planner *p, int reader) {
  for (int id = 0; id < reader; id++)
    if (term_at(p->formula, id)->kind == NODE_SCAN && !p->states[id].is_stored &&
        would_compute(p, reader, id))
      return id;
  return NO_TERM;
}

afc_status divide_scans(planner *p, const step *s) {
  if (s->writes.count > 1)
    return divide_step(p, s);
  int stored = s->writes.at[0].term;
  /* A reduction that a scan reads, such as a row's total, costs less to store than the scan. */
  FOR_VALUES_OF_KIND (v, &s->kernel->lowered, VALUE_REDUCE) {
    int id = (int)v->origin;
    if (id != stored && term_at(p->formula, id)->kind == NODE_REDUCE &&
        first_scan_under(p, id) == NO_TERM) {
      store_apart(p, id);
      return AFC_OK;
    }
  }
  int scan = first_scan_under(p, stored);
  if (scan == NO_TERM)
    return divide_step(p, s);
  store_apart(p, scan);
  return AFC_OK;
}

void cut_repeated_scans(planner *p) {
  typedef struct readers {
    int step;       /* the one that computes the term, NO_TERM or SEVERAL_TERMS */
    bool is_shared; /* one of them has more to do along the rows than one scan */
  } readers;
  readers *terms = planner_scratch(p, readers);
  FOR_TERMS (id, p->formula)
    terms[id].step = NO_TERM;
  FOR_KERNEL_STEPS (s, p->plan)
    FOR_ITEMS (o, s->writes)
      terms[o->term] = (readers){(int)(s - p->plan->steps.at),
                                 s->writes.count > 1 || p->states[o->term].footprint.loops > 1};
  FOR_TERMS_BACKWARDS (id, p->formula) {
    const readers *own = &terms[id];
    const term *t = term_at(p->formula, id);
    if (t->kind == NODE_SCAN && own->step == SEVERAL_TERMS && own->is_shared) {
      cut_at(p, id, "several kernels would each compute it");
      p->must_go_back = true;
      return;
    }
    FOR_TERM_INPUTS (input, p->formula, t)
      if (own->step != NO_TERM && !p->states[input].is_stored) {
        add_term(&terms[input].step, own->step);
        terms[input].is_shared |= own->is_shared;
      }
  }
}
