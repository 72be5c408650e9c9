/* afc_mpi_load and afc_mpi_save: each rank's slab of one .npy file, through MPI-IO. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "mpi/slabs.h"

enum { RUN_UNIT = 1 << 30, NAME_BYTES = PATH_MAX + NAME_MAX };

/* The meeting's array is `range` of the whole one, along its axis. */
typedef struct stretch {
  const char *path, *shown_path;
  int64_t data_offset, whole_extent;
  afc_range range;
  bool is_read, big_endian;
} stretch;

static bool check_io(meeting *m, const stretch *s, int code) {
  char action[300];
  snprintf(action, sizeof action, "%s %.280s", s->is_read ? "read" : "write", s->shown_path);
  return meeting_check_mpi(m, code, AFC_ERROR_FILE, action);
}

/* So many bytes, and then a gap until the next such run. */
static MPI_Datatype runs_of(int64_t bytes, int64_t stride) {
  MPI_Datatype unit, run, spaced;
  MPI_Type_contiguous(RUN_UNIT, MPI_BYTE, &unit);
  int counts[] = {(int)(bytes / RUN_UNIT), (int)(bytes % RUN_UNIT)}, first = counts[0] == 0;
  MPI_Type_create_struct(2 - first, counts + first, (MPI_Aint[]){0, bytes - counts[1]} + first,
                         (MPI_Datatype[]){unit, MPI_BYTE} + first, &run);
  MPI_Type_create_resized(run, 0, stride, &spaced);
  MPI_Type_commit(&spaced);
  MPI_Type_free(&run);
  MPI_Type_free(&unit);
  return spaced;
}

/* Runs that interleave go together, so that MPI can join them. */
static void move_piece(meeting *m, const stretch *s, MPI_File file, int64_t done, int bytes,
                       bool is_joint) {
  char *data = bytes ? m->data + done : m->data, *host = m->is_on_gpu ? m->staging : data;
  if (!s->is_read && m->is_on_gpu && is_sound(m))
    meeting_check(m, CORE.copy_and_wait(m->context, host, data, (size_t)bytes));
  MPI_Status status;
  int moved = bytes;
  int code =
      s->is_read
          ? (is_joint ? MPI_File_read_all : MPI_File_read)(file, host, bytes, MPI_BYTE, &status)
          : (is_joint ? MPI_File_write_all : MPI_File_write)(file, host, bytes, MPI_BYTE, &status);
  if (check_io(m, s, code) && !is_joint && bytes)
    MPI_Get_count(&status, MPI_BYTE, &moved);
  check_io(m, s, moved == bytes ? MPI_SUCCESS : MPI_ERR_IO);
  if (s->is_read)
    CORE.npy_make_native(m->dtype, s->big_endian, host, (size_t)bytes);
  if (s->is_read && m->is_on_gpu && is_sound(m))
    meeting_check(m, CORE.copy_and_wait(m->context, data, host, (size_t)bytes));
}

static void move_pieces(meeting *m, const stretch *s, MPI_File file) {
  int64_t bytes = bytes_in(m, m->shape), most = bytes;
  int64_t row_bytes = elements_of(m->shape, m->axis + 1, m->shape.count) * dtype_bytes(m->dtype);
  bool is_joint = elements_of(m->shape, 0, m->axis) > 1;
  MPI_Datatype runs = is_joint && bytes
                          ? runs_of(length_of(s->range) * row_bytes, s->whole_extent * row_bytes)
                          : MPI_BYTE;
  MPI_Offset start = bytes ? s->data_offset + s->range.start * row_bytes : 0;
  check_io(m, s, MPI_File_set_view(file, start, MPI_BYTE, runs, "native", MPI_INFO_NULL));
  if (runs != MPI_BYTE)
    MPI_Type_free(&runs);
  MPI_Allreduce(MPI_IN_PLACE, &most, 1, MPI_INT64_T, MPI_MAX, m->comm);
  for (int64_t done = 0; done < most && meeting_agree(m); done += PINNED_BYTES)
    move_piece(m, s, file, done, (int)clamp64(bytes - done, 0, PINNED_BYTES), is_joint);
}

/* Collective. Files never take a GPU's memory. */
static void move_slab(meeting *m, const stretch *s) {
  if (m->is_on_gpu && is_sound(m))
    meeting_check(m, CORE.pinned_scratch(m->context, &m->staging));
  MPI_File file;
  if (!meeting_agree(m))
    return;
  int mode = s->is_read ? MPI_MODE_RDONLY : MPI_MODE_RDWR;
  check_io(m, s, MPI_File_open(m->comm, s->path, mode, MPI_INFO_NULL, &file));
  if (!meeting_agree(m))
    return;
  move_pieces(m, s, file);
  if (!s->is_read)
    check_io(m, s, MPI_File_sync(file));
  check_io(m, s, MPI_File_close(&file));
  meeting_agree(m);
}

static afc_dims reversed(afc_dims dims) {
  afc_dims result = dims;
  for (int i = 0; i < dims.count; i++)
    result.at[i] = dims.at[dims.count - 1 - i];
  return result;
}

afc_array afc_mpi_load(afc_context *context, const char *path, int axis, MPI_Comm comm) {
  BEGIN_MEETING(comm);
  meeting_take_path(&m, path);
  npy_header header = {0};
  open_file f;
  struct stat info;
  if (meeting_enter(&m, context) && meeting_check(&m, CORE.file_open(path, &f, &info))) {
    if (meeting_check(&m, CORE.npy_header_read(&f, info.st_size, &header)))
      meeting_take_layout(&m, header.dtype, header.shape, axis);
    close(f.descriptor);
  }
  if (!meeting_agree(&m))
    return meeting_result(&m, m.array);
  if (header.fortran_order) { /* that is the row-major order of the transpose */
    m.shape = reversed(m.shape);
    m.axis = m.shape.count - 1 - m.axis;
  }
  int64_t whole = m.shape.at[m.axis];
  stretch s = {path,
               path,
               header.data_offset,
               whole,
               even_share(whole, m.rank, m.size),
               true,
               header.big_endian};
  m.shape.at[m.axis] = length_of(s.range);
  afc_array slab = meeting_blank(&m, m.shape, &m.data);
  move_slab(&m, &s);
  afc_dims axes = m.shape;
  for (int i = 0; i < axes.count; i++)
    axes.at[i] = i;
  return meeting_result(
      &m, header.fortran_order && is_sound(&m) ? afc_permute_dims(slab, reversed(axes)) : slab);
}

/* Rank 0 makes the new file, writes its header, and in the end puts it in place. */
static void save(meeting *m, const char *path, const int64_t *starts) {
  afc_dims whole = with_extent(m->shape, m->axis, starts[m->size]);
  char header[NPY_WRITTEN_HEADER_BYTES], partial[NAME_BYTES] = "";
  size_t header_bytes = CORE.npy_header_format(m->dtype, whole, header);
  int64_t file_bytes = (int64_t)header_bytes + bytes_in(m, whole);
  replacement r;
  bool is_maker =
      m->rank == 0 && is_sound(m) && meeting_check(m, CORE.replacement_begin(path, file_bytes, &r));
  if (is_maker && meeting_check(m, CORE.replacement_share(&r, file_bytes))) {
    meeting_check(
        m, CORE.file_check(&r.file, "write", CORE.file_write(&r.file, 0, header, header_bytes)));
    snprintf(partial, sizeof partial, "%s", r.partial);
  }
  if (meeting_agree(m)) {
    MPI_Bcast(partial, sizeof partial, MPI_CHAR, 0, m->comm);
    if (access(partial, W_OK) != 0 || !CORE.process_may_write(file_bytes))
      REFUSE(m, AFC_ERROR_FILE, "cannot write the new %s, which rank 0 has made: %s", path,
             strerror(errno));
    afc_range range = {starts[m->rank], starts[m->rank + 1], 1};
    move_slab(m, &(stretch){partial, path, (int64_t)header_bytes, starts[m->size], .range = range});
  }
  if (is_maker)
    meeting_check(m, CORE.replacement_end(&r, m->status));
  meeting_agree(m);
}

afc_status afc_mpi_save(afc_array slab, const char *path, int axis, MPI_Comm comm) {
  BEGIN_MEETING(comm);
  meeting_take_path(&m, path);
  meeting_take_array(&m, slab, axis);
  if (is_sound(&m) && meeting_check(&m, CORE.npy_check_dtype(m.dtype)))
    meeting_make_dense(&m);
  int64_t *starts = gather_starts(&m);
  if (starts)
    save(&m, path, starts);
  free(starts);
  return meeting_end(&m);
}
