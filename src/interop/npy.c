/* afc_load and afc_save: .npy files to and from arrays, through a copy in host memory. */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/arrays.h"
#include "api/evaluation.h"
#include "api/storing.h"
#include "core/error.h"
#include "graph/views.h"
#include "interop/npy_header.h"

static afc_status fail_file(const char *verb, const char *path) {
  return fail(AFC_ERROR_FILE, "cannot %s %s: %m", verb, path);
}

static afc_status require_regular(const struct stat *info, const char *path) {
  return S_ISREG(info->st_mode) ? AFC_OK : fail(AFC_ERROR_FILE, "%s is not a regular file", path);
}

/* Allocates *bytes, which the caller frees even after a failure. */
static afc_status read_part(int file, const char *path, int64_t offset, int64_t count,
                            char **bytes) {
  *bytes = malloc(count ? count : 1);
  if (!*bytes)
    return fail_out_of_memory();
  for (int64_t done = 0; done < count;) {
    ssize_t got = pread(file, *bytes + done, count - done, offset + done);
    if (got == 0)
      return fail(AFC_ERROR_FILE, "%s was cut short while it was read", path);
    if (got > 0)
      done += got;
    else if (errno != EINTR)
      return fail_file("read", path);
  }
  return AFC_OK;
}

static afc_status read_header(int file, const char *path, npy_header *header) {
  struct stat info;
  if (fstat(file, &info) != 0)
    return fail_file("read", path);
  TRY(require_regular(&info, path));
  char *bytes;
  int64_t count = info.st_size < NPY_MAX_HEADER_BYTES ? info.st_size : NPY_MAX_HEADER_BYTES;
  afc_status status = read_part(file, path, 0, count, &bytes);
  if (status == AFC_OK) {
    const char *problem;
    status = npy_header_parse(bytes, info.st_size, header, &problem);
    if (status != AFC_OK)
      error_format("%s %s", path, problem);
  }
  free(bytes);
  return status;
}

static void swap_bytes(char *data, int64_t bytes, int element_bytes) {
  for (char *element = data; element < data + bytes; element += element_bytes)
    for (char *low = element, *high = element + element_bytes - 1; low < high; low++, high--) {
      char byte = *low;
      *low = *high;
      *high = byte;
    }
}

static afc_status read_file(const char *path, npy_header *header, char **data) {
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* opening a pipe would wait */
  if (file < 0)
    return fail_file("open", path);
  afc_status status = read_header(file, path, header);
  if (status == AFC_OK)
    status = read_part(file, path, header->data_offset, header->data_bytes, data);
  close(file);
  TRY(status);
  if (header->big_endian)
    swap_bytes(*data, header->data_bytes, dtype_bytes(part_dtype(header->dtype)));
  for (int64_t i = 0; header->dtype == AFC_BOOL && i < header->data_bytes; i++)
    (*data)[i] = (*data)[i] != 0;
  return AFC_OK;
}

static node *store_data(context *c, const npy_header *header, const char *data) {
  if (!header->fortran_order)
    return store_copy(c, c->engine.device, data, header->dtype, &header->shape);
  /* Fortran order is the row-major order of the transpose, which a view undoes. */
  afc_dims shape = header->shape, axes = header->shape;
  for (int axis = 0; axis < shape.count; axis++) {
    axes.at[axis] = shape.count - 1 - axis;
    shape.at[axis] = header->shape.at[axes.at[axis]];
  }
  node *transposed = store_copy(c, c->engine.device, data, header->dtype, &shape);
  return node_permute_dims(graph_of(c), transposed, &axes);
}

afc_array afc_load(afc_context *public, const char *path) {
  call c = call_in_context(__func__, public);
  npy_header header;
  char *data = NULL;
  if (c.status == AFC_OK)
    c.status =
        path ? read_file(path, &header, &data) : fail(AFC_ERROR_ARGUMENT, "the path is NULL");
  node *loaded = c.status == AFC_OK ? store_data(c.context, &header, data) : NULL;
  free(data);
  return call_result(&c, loaded);
}

static bool write_all(int file, const char *bytes, size_t count) {
  for (size_t done = 0; done < count;) {
    ssize_t put = write(file, bytes + done, count - done);
    if (put >= 0)
      done += put;
    else if (errno != EINTR)
      return false;
  }
  return true;
}

/* Creates a file in the folder of `target`. mkstemp would ignore the umask. The caller frees *name.
 */
static int create_beside(const char *target, char **name) {
  static atomic_uint serial;
  int folder_length = strrchr(target, '/') ? (int)(strrchr(target, '/') + 1 - target) : 0, file;
  size_t size = folder_length + 40;
  *name = malloc(size);
  if (!*name)
    return -1;
  do {
    snprintf(*name, size, "%.*s.afc-%d-%u.tmp", folder_length, target, getpid(), serial++);
    file = open(*name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (file < 0 && errno == EEXIST);
  return file;
}

/* Writes a new file and renames it over the target, whose permissions it keeps. */
static afc_status replace_file(const char *target, const char *bytes, size_t count) {
  struct stat old;
  bool exists = stat(target, &old) == 0;
  if (exists) {
    TRY(require_regular(&old, target));
    if (faccessat(AT_FDCWD, target, W_OK, AT_EACCESS) != 0)
      return fail_file("write", target);
  }
  char *partial;
  int file = create_beside(target, &partial);
  afc_status status = AFC_OK;
  if (file < 0) {
    status = partial ? fail_file("create", target) : fail_out_of_memory();
  } else {
    if (exists)
      fchmod(file, old.st_mode & 0777); /* some file systems have no permissions */
    if (!write_all(file, bytes, count) || fsync(file) != 0 || rename(partial, target) != 0) {
      status = fail_file("write", target);
      unlink(partial);
    }
    close(file);
  }
  free(partial);
  return status;
}

static afc_status save(context *c, node *n, const char *path) {
  if (!path)
    return fail(AFC_ERROR_ARGUMENT, "the path is NULL");
  if (!dtype_table[n->dtype].npy_code)
    return fail(AFC_ERROR_DTYPE, "bf16 has no .npy form: convert it with afc_astype");
  char *bytes = malloc(NPY_WRITTEN_HEADER_BYTES + node_bytes(n));
  if (!bytes)
    return fail_out_of_memory();

  size_t header_bytes = npy_header_format(n->dtype, node_shape(n), bytes);
  afc_status status = download(c, n, bytes + header_bytes);
  if (status == AFC_OK) {
    char *resolved = realpath(path, NULL); /* a symbolic link stays, and its target is replaced */
    if (!resolved && errno == ENOMEM)
      status = fail_out_of_memory();
    else
      status = replace_file(resolved ? resolved : path, bytes, header_bytes + node_bytes(n));
    free(resolved);
  }
  free(bytes);
  return status;
}

afc_status afc_save(afc_array a, const char *path) {
  call c = call_begin(__func__);
  node *n = call_array(&c, a);
  return call_end(&c, n ? save(c.context, n, path) : c.status);
}
