/* The kernels that the process has loaded. On a miss it tries the disk cache, then the compiler. */
#include <stdlib.h>
#include <xxhash.h>

#include "core/error.h"
#include "core/process.h"
#include "jit/compile/compile.h"

enum { MAX_UNUSED_KERNELS = 512 };

static loaded_kernel *kernels; /* the most recently used first; under the process lock */

static void unlink_kernel(const loaded_kernel *k) {
  loaded_kernel **link = &kernels;
  while (*link != k)
    link = &(*link)->next;
  *link = k->next;
}

static void link_first(loaded_kernel *k) {
  k->next = kernels;
  kernels = k;
}

static uint64_t hash_of(const program *p) {
  return XXH3_64bits(p->source.chars.at, p->source.chars.count);
}

static loaded_kernel *find(const target *t, const program *p, uint64_t hash) {
  for (loaded_kernel *k = kernels; k; k = k->next)
    if (k->hash == hash && (k->is_ready || k->generation == process_generation()) &&
        strcmp(k->target_name, t->name) == 0 && strcmp(k->source, p->source.chars.at) == 0)
      return k;
  return NULL;
}

bool kernel_cache_has(const engine *e, const program *p) {
  uint64_t hash = hash_of(p);
  process_lock();
  bool has = find(e->device->target, p, hash);
  process_unlock();
  return has;
}

/* Unlinks the least recently used kernel that no plan uses, if there are too many such. */
static loaded_kernel *take_surplus(void) {
  loaded_kernel *oldest = NULL;
  int unused = 0;
  process_lock();
  for (loaded_kernel *k = kernels; k; k = k->next)
    if (k->users == 0) {
      oldest = k;
      unused++;
    }
  if (unused > MAX_UNUSED_KERNELS)
    unlink_kernel(oldest);
  process_unlock();
  return unused > MAX_UNUSED_KERNELS ? oldest : NULL;
}

/* Frees the binary. */
static afc_status load_from_disk(engine *e, binary b, loaded_kernel *k) {
  afc_status status = e->device->methods->load(e->device, &b, k->name, &k->module);
  free(b.bytes);
  if (status == AFC_OK)
    engine_log(e, "load %s from the disk cache", k->name);
  return status;
}

/* After a failed compile, compiles the caller's afc_map code alone, for a message about only
 * that. */
static void blame_maps(const target *t, const program *p) {
  saved_error whole;
  error_save(&whole);
  program alone = {"afc_map", .options = p->options, .maps_end = p->maps_end};
  text_printf(&alone.source, "#define ALONE\n%.*s", (int)p->maps_end, text_string(&p->source));
  alone.prelude_end = alone.source.chars.count;
  binary b = {0};
  if (alone.source.failed || t->compile(t, &alone, &b) != AFC_ERROR_COMPILE)
    error_restore(whole.message);
  free(b.bytes);
  text_free(&alone.source);
}

static afc_status compile(engine *e, const program *p, const char *disk_key, loaded_kernel *k) {
  const target *t = e->device->target;
  double start = process_seconds();
  binary b = {0};
  afc_status status = t->compile(t, p, &b);
  if (status == AFC_ERROR_COMPILE && p->maps_end)
    blame_maps(t, p);
  if (status == AFC_OK) {
    e->compiles++;
    k->compile_seconds = process_seconds() - start;
    engine_log(e, "compile %s (%s) for %s in %.0f us", p->name, p->details, e->device->name,
               1e6 * k->compile_seconds);
    status = e->device->methods->load(e->device, &b, k->name, &k->module);
  }
  if (status == AFC_OK && disk_key)
    disk_cache_write(&e->disk, disk_key, b.bytes, b.size);
  free(b.bytes);
  return status;
}

/* The last error says why there is no compiler. */
static afc_status load_without_compiler(engine *e, const char *key, loaded_kernel *k) {
  const char *hardware = e->device->target->hardware;
  char other[HARDWARE_BYTES] = "";
  binary b = {0};
  b.bytes = disk_cache_search(&e->disk, key, &b.size, other);
  if (!b.bytes && other[0])
    return fail(AFC_ERROR_COMPILE,
                "%s in the cache folder %.150s was built for other hardware (%.280s), not for this "
                "(%.280s), and %s",
                k->name, e->disk.folder, other, hardware, error_cause());
  if (!b.bytes)
    return fail(
        AFC_ERROR_COMPILE,
        "%s is missing from the cache folder %.150s, or was built for other hardware, and %s",
        k->name, e->disk.folder, error_cause());
  return load_from_disk(e, b, k);
}

static afc_status load(engine *e, const program *p, loaded_kernel *k) {
  if (!e->disk.folder[0])
    return compile(e, p, NULL, k);
  saved_error before;
  error_save(&before);
  target *t = e->device->target;
  text key = {0};
  text_printf(&key, "%s\n", t->hardware);
  afc_status status = t->identify(t, p, &key);
  text_printf(&key, "\n%s", k->source);
  binary b = {0};
  if (status == AFC_OK && !key.failed)
    b.bytes = disk_cache_read(&e->disk, text_string(&key), &b.size);
  if (key.failed)
    status = text_status(&key);
  else if (status == AFC_ERROR_COMPILE)
    status = load_without_compiler(e, text_string(&key), k);
  else if (status == AFC_OK && (!b.bytes || load_from_disk(e, b, k) != AFC_OK))
    status = compile(e, p, text_string(&key), k);
  text_free(&key);
  if (status == AFC_OK)
    error_restore(before.message);
  return status;
}

static loaded_kernel *new_entry(const target *t, const program *p) {
  size_t name_bytes = strlen(t->name) + 1, source_bytes = p->source.chars.count + 1;
  loaded_kernel *k = malloc(sizeof *k + name_bytes + source_bytes);
  if (!k)
    return NULL;
  *k = (loaded_kernel){.users = 1,
                       .generation = process_generation(),
                       .hash = hash_of(p),
                       .source = k->target_name + name_bytes};
  memcpy(k->name, p->name, sizeof k->name);
  memcpy(k->target_name, t->name, name_bytes);
  memcpy(k->target_name + name_bytes, p->source.chars.at, source_bytes);
  return k;
}

afc_status kernel_cache_acquire(engine *e, const program *p, loaded_kernel **acquired,
                                double *seconds) {
  loaded_kernel *k = new_entry(e->device->target, p), *known;
  if (!k)
    return fail_out_of_memory();
  process_lock();
  while ((known = find(e->device->target, p, k->hash)) && !known->is_ready)
    process_wait();
  if (known) {
    known->users++;
    unlink_kernel(known);
  }
  link_first(known ? known : k);
  process_unlock();
  if (known) {
    free(k);
    *acquired = known;
    return AFC_OK;
  }

  afc_status status = load(e, p, k);
  process_lock();
  k->is_ready = true;
  if (status != AFC_OK)
    unlink_kernel(k);
  process_notify();
  process_unlock();
  if (status != AFC_OK) {
    free(k);
    return status;
  }
  for (loaded_kernel *surplus; (surplus = take_surplus()); free(surplus))
    surplus->module.unload(&surplus->module);
  *acquired = k;
  *seconds = k->compile_seconds;
  return AFC_OK;
}

void kernel_cache_release(loaded_kernel *k) {
  process_lock();
  k->users--;
  process_unlock();
}
