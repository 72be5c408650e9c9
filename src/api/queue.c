/* Entry points for a context's queue of work: waiting, timing, trimming and streams. */
#include "api/imports.h"
#include "core/error.h"

static afc_status enter_to_wait(const char *function, afc_context *public, context **c) {
  TRY(context_enter(function, public, c));
  return context_check_not_capturing(*c);
}

static afc_status finish_work(context *c) {
  imports_collect(c); /* places the fences that the wait then passes */
  TRY(c->engine.device->methods->sync(c->engine.device));
  imports_collect(c);
  return AFC_OK;
}

afc_status afc_sync(afc_context *public) {
  context *c;
  TRY(enter_to_wait(__func__, public, &c));
  return finish_work(c);
}

afc_status afc_trim(afc_context *public) {
  context *c;
  TRY(enter_to_wait(__func__, public, &c));
  TRY(finish_work(c));
  pool_trim(&c->engine.pool);
  return AFC_OK;
}

afc_status afc_timer_start(afc_context *public) {
  context *c;
  TRY(enter_to_wait(__func__, public, &c));
  TRY(c->engine.device->methods->start_timer(c->engine.device));
  c->is_timing = true;
  return AFC_OK;
}

afc_status afc_timer_stop(afc_context *public, double *seconds) {
  context *c;
  TRY(enter_to_wait(__func__, public, &c));
  if (!seconds)
    return fail(AFC_ERROR_ARGUMENT, "`seconds` is NULL");
  if (!c->is_timing)
    return fail(AFC_ERROR_ARGUMENT, "the timer is not running; call afc_timer_start first");
  TRY(c->engine.device->methods->stop_timer(c->engine.device, seconds));
  c->is_timing = false;
  return AFC_OK;
}

afc_status afc_set_stream(afc_context *public, void *stream) {
  context *c;
  TRY(context_enter(__func__, public, &c));
  device *d = c->engine.device;
  return d->streams ? d->streams->set(d, stream)
                    : fail(AFC_ERROR_DEVICE, "a CPU context has no stream");
}

void *afc_stream(const afc_context *public) {
  context *c;
  if (context_enter(__func__, public, &c) != AFC_OK || !c->engine.device->streams)
    return NULL;
  return c->engine.device->streams->get(c->engine.device);
}
