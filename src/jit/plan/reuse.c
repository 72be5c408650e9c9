#include "jit/plan/reuse.h"

#include "core/error.h"

static const value *find_access(const kernel *k, value_kind kind, int64_t array) {
  FOR_VALUES (v, k) {
    if (v->kind == kind && v->constant == array)
      return v;
  }
  return NULL;
}

/* `distance` is in bytes, from the loaded array's first element to the stored one's. */
static bool reads_only_itself(const kernel *k, int64_t array, const value *store,
                              int64_t distance) {
  int bytes = dtype_bytes(store->dtype);
  FOR_VALUES (v, k) {
    int64_t apart;
    if (v->kind == VALUE_LOAD && v->constant == array &&
        (dtype_bytes(v->dtype) != bytes ||
         !index_distance(k, store->operands[0], v->operands[0], &apart) ||
         apart * bytes != distance))
      return false;
  }
  return true;
}

static bool is_among(int64_t id, const int *members, int count) {
  while (count > 0 && members[count - 1] != id)
    count--;
  return count > 0;
}

bool stage_hazards(const kernel *k, const formula *f, term_state *states, const int *members,
                   int count, bool *in_place) {
  bool staged = false;
  for (size_t i = 0; i < f->aliases.count; i++) {
    const alias *a = &f->aliases.at[i];
    const term *write = &f->terms.at[a->write];
    if (!find_access(k, VALUE_LOAD, a->window))
      continue;
    bool is_hazard = states[a->write].is_planned;
    if (is_among(a->write, members, count)) {
      const value *store = find_access(k, VALUE_STORE, write->inputs[1]);
      is_hazard = !reads_only_itself(k, a->window, store, a->distance);
      *in_place = true;
    }
    if (is_hazard) {
      states[write->inputs[0]].cut = "its target overlaps what is still to be read";
      states[write->inputs[0]].is_stored = staged = true;
    }
  }
  return staged;
}

static bool is_donor(const step *s, int64_t id) {
  for (size_t i = 0; i < s->outputs.count; i++)
    if (s->outputs.at[i].donor == id)
      return true;
  return false;
}

static int find_donor(const kernel *k, const formula *f, const term_state *states, const step *s,
                      int member) {
  const value *store = find_access(k, VALUE_STORE, member);
  FOR_VALUES (v, k) {
    if (v->kind != VALUE_LOAD)
      continue;
    const term *t = &f->terms.at[v->constant];
    bool may_die = t->is_dying || (states[v->constant].is_stored && !t->is_root);
    if (may_die && term_bytes(f, t) == term_bytes(f, &f->terms.at[member]) &&
        !is_donor(s, v->constant) && reads_only_itself(k, v->constant, store, 0))
      return (int)v->constant;
  }
  return NO_TERM;
}

afc_status choose_buffers(const kernel *k, const formula *f, const term_state *states,
                          const int *members, int count, step *s, bool *in_place) {
  for (int i = 0; i < count; i++) {
    const term *t = &f->terms.at[members[i]];
    s->writes_windows |= t->kind == NODE_WRITE;
    if (t->kind == NODE_WRITE)
      continue;
    int donor = find_donor(k, f, states, s, members[i]);
    TRY(vector_push(&s->outputs,
                    (output){members[i], donor, term_bytes(f, t), states[members[i]].cut}));
    *in_place |= donor != NO_TERM;
  }
  return AFC_OK;
}

afc_status settle_buffers(const formula *f, const term_state *states, plan *p) {
  int last = (int)p->steps.count - 1;
  for (int at = 0; at <= last; at++)
    for (size_t i = 0; i < p->steps.at[at].outputs.count; i++) {
      output *o = &p->steps.at[at].outputs.at[i];
      /* An array's own buffer goes only to the last launch, so a failure before it loses nothing.
       */
      if (o->donor != NO_TERM &&
          at != (f->terms.at[o->donor].is_dying ? last : states[o->donor].last_step))
        o->donor = NO_TERM;
      int last_use = states[o->term].last_step > at ? states[o->term].last_step : at;
      if (!f->terms.at[o->term].is_root)
        TRY(vector_push(&p->steps.at[last_use].releases, o->term));
    }
  return AFC_OK;
}
