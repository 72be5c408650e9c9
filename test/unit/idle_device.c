#include "idle_device.h"

#include <stdlib.h>

#include "api/context.h"
#include "kernel/product.h"

int64_t compiles_at_first_launch;
static context *idle;

static afc_status compile(const target *t, const program *p, binary *b) {
  (void)t, (void)p, (void)b;
  return AFC_OK;
}

static void unload(module *m) { (void)m; }

static afc_status load(device *d, const binary *b, const char *name, module *m) {
  (void)d, (void)b, (void)name;
  *m = (module){.unload = unload};
  return AFC_OK;
}

static afc_status note_launch(device *d, const launch *l, uint64_t *arguments) {
  (void)d, (void)l, (void)arguments;
  if (!compiles_at_first_launch)
    compiles_at_first_launch = idle->engine.compiles;
  return AFC_OK;
}

static afc_status multiply(device *d, const void *settings, call_memory *memory) {
  (void)d, (void)settings, (void)memory;
  return AFC_OK;
}

void make_device_idle(afc_context *opened) {
  static device_methods methods;
  static product_methods products;
  static char name[32];
  static int count;
  if (context_enter(__func__, opened, &idle) != AFC_OK)
    abort();
  device *d = idle->engine.device;
  methods = *d->methods;
  methods.load = load;
  methods.launch = note_launch;
  products = *d->libraries.products;
  products.call.run = multiply;
  d->methods = &methods;
  d->libraries.products = &products;
  d->streams = NULL; /* so that nothing is replayed */
  d->target->compile = compile;
  snprintf(name, sizeof name, "idle %d", count++);
  d->target->name = name;
}
