/* afc_print: lays an array out as NumPy's print does.
 *
 * A large array is abridged on the device, by views, so only the elements that are shown are ever
 * computed or copied. */
#include <stdlib.h>
#include <string.h>

#include "core/dtype.h"
#include "core/error.h"
#include "interop/print_element.h"

enum { LINE_WIDTH = 75, MAX_UNABRIDGED = 1000, EDGE_ITEMS = 3, BOTH_EDGES = 2 * EDGE_ITEMS };

typedef struct printer {
  FILE *out;
  afc_dims shape;    /* of what is shown */
  uint32_t abridged; /* a bit for each axis that shows only its edges, stored last edge first */
  element_style style;
} printer;

/* Replaces *a, and releases the handle to what it was made from. */
static void advance(afc_array *a, afc_array next) {
  afc_release(*a);
  *a = next;
}

/* Rolling an axis brings both of its edges to the front, where one slice takes them. */
static afc_array edges_of(afc_array a, const printer *p) {
  afc_range ranges[AFC_MAX_DIMS];
  afc_array edges = afc_alias(a);
  for (int axis = 0; axis < p->shape.count; axis++) {
    ranges[axis] = (afc_range){0, p->shape.at[axis], 1};
    if (p->abridged >> axis & 1)
      advance(&edges, afc_roll(edges, EDGE_ITEMS, axis));
  }
  advance(&edges, afc_slice(edges, p->shape.count, ranges));
  return edges;
}

static afc_status fetch(afc_array a, const printer *p, void *data, size_t bytes) {
  if (!p->abridged)
    return afc_to_host(a, data, bytes);
  afc_array edges = edges_of(a, p);
  afc_status status = afc_to_host(edges, data, bytes);
  afc_release(edges);
  return status;
}

/* An abridged axis has one more item than elements: the "..." in its middle. */
static int64_t item_count(const printer *p, int axis) {
  return p->shape.at[axis] + (p->abridged >> axis & 1);
}

/* Where an item lies along its axis in the fetched data; -1 for the "...". */
static int64_t position_of(const printer *p, int axis, int64_t item) {
  if (!(p->abridged >> axis & 1))
    return item;
  return item < EDGE_ITEMS ? item + EDGE_ITEMS : item - EDGE_ITEMS - 1;
}

static void print_row(const printer *p, int64_t first) {
  int rank = p->shape.count, column = rank, spaces_due = 0; /* a line never ends in spaces */
  for (int64_t item = 0; item < item_count(p, rank - 1); item++) {
    char text[ELEMENT_TEXT_BYTES] = "...";
    int64_t position = position_of(p, rank - 1, item);
    if (position >= 0)
      element_format(&p->style, first + position, text);
    int width = (int)strlen(text), visible = width;
    while (text[visible - 1] == ' ')
      visible--;
    if (item > 0 && column + width > LINE_WIDTH - rank) {
      fputc('\n', p->out);
      column = spaces_due = rank;
    }
    fprintf(p->out, "%*s%.*s", spaces_due, "", visible, text);
    spaces_due = width - visible + 1;
    column += width + 1;
  }
  fprintf(p->out, "%*s", spaces_due - 1, "");
}

/* Prints the part whose indices before `axis` are, in row-major order, the `part`-th. */
static void print_part(const printer *p, int axis, int64_t part) {
  int64_t first = part * p->shape.at[axis];
  fputc('[', p->out);
  if (axis == p->shape.count - 1)
    print_row(p, first);
  else
    for (int64_t item = 0; item < item_count(p, axis); item++) {
      if (item > 0) {
        for (int inner = axis + 1; inner < p->shape.count; inner++)
          fputc('\n', p->out);
        fprintf(p->out, "%*s", axis + 1, "");
      }
      int64_t position = position_of(p, axis, item);
      if (position < 0)
        fputs("...", p->out);
      else
        print_part(p, axis + 1, first + position);
    }
  fputc(']', p->out);
}

static afc_status print_fetched(printer *p, afc_dtype dtype, const void *data, int64_t count) {
  p->style = element_style_for(dtype, data, count, p->shape.count == 0);
  if (count == 0) {
    fputs("[]", p->out);
  } else if (p->style.scalar) {
    char text[ELEMENT_TEXT_BYTES];
    element_format(&p->style, 0, text);
    fputs(text, p->out);
  } else {
    print_part(p, 0, 0);
  }
  if (fputc('\n', p->out) == EOF || fflush(p->out) != 0)
    return fail(AFC_ERROR_FILE, "cannot write to the stream: %m");
  return AFC_OK;
}

afc_status afc_print(afc_array a, FILE *out) {
  TRY(afc_check(a));
  printer p = {.out = out, .shape = afc_shape(a)};
  afc_dtype dtype = afc_dtype_of(a);
  int64_t count = afc_size(a);
  error_enter(__func__);
  if (!out)
    return fail(AFC_ERROR_ARGUMENT, "the stream is NULL");
  bool abridge = count > MAX_UNABRIDGED;
  for (int axis = 0; abridge && axis < p.shape.count; axis++)
    if (p.shape.at[axis] > BOTH_EDGES) {
      count = count / p.shape.at[axis] * BOTH_EDGES;
      p.shape.at[axis] = BOTH_EDGES;
      p.abridged |= 1u << axis;
    }

  size_t bytes = count * dtype_bytes(dtype);
  void *data = malloc(bytes ? bytes : 1);
  if (!data)
    return fail_out_of_memory();
  afc_status status = fetch(a, &p, data, bytes);
  error_enter(__func__);
  if (status == AFC_OK)
    status = print_fetched(&p, dtype, data, count);
  free(data);
  return status;
}
