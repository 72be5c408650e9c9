/* The tree is a treap: ordered by first byte, and kept shallow by priorities that come from a hash.
 * Each subtree knows its last byte, so a search skips those that end before the write. */
#include "graph/read_windows.h"

#include <xxhash.h>

#include "graph/window.h"

static byte_span span_of(const node *n) {
  region r = window_region(n);
  return region_span(&r);
}

static bool comes_before(const node *a, const node *b) {
  uintptr_t first = span_of(a).first, other = span_of(b).first;
  return first != other ? first < other : (uintptr_t)a < (uintptr_t)b;
}

static uint64_t priority(const node *n) { return XXH3_64bits(&n, sizeof n); }

static node *with_children(node *n, node *left, node *right) {
  window *w = &n->window;
  w->left = left;
  w->right = right;
  w->last_in_subtree = span_of(n).last;
  if (left && left->window.last_in_subtree > w->last_in_subtree)
    w->last_in_subtree = left->window.last_in_subtree;
  if (right && right->window.last_in_subtree > w->last_in_subtree)
    w->last_in_subtree = right->window.last_in_subtree;
  return n;
}

/* All of `left` comes before all of `right`. */
static node *join(node *left, node *right) {
  if (!left || !right)
    return left ? left : right;
  if (priority(left) > priority(right))
    return with_children(left, left->window.left, join(left->window.right, right));
  return with_children(right, join(left, right->window.left), right->window.right);
}

typedef struct halves {
  node *before, *after;
} halves;

/* Leaves `at` itself out. */
static halves split(node *tree, const node *at) {
  if (!tree)
    return (halves){NULL, NULL};
  node *left = tree->window.left, *right = tree->window.right;
  if (tree == at)
    return (halves){left, right};
  if (comes_before(tree, at)) {
    halves parts = split(right, at);
    return (halves){with_children(tree, left, parts.before), parts.after};
  }
  halves parts = split(left, at);
  return (halves){parts.before, with_children(tree, parts.after, right)};
}

void read_windows_add(graph *g, node *n) {
  if (n->window.is_read || n->size == 0)
    return;
  halves parts = split(g->read_windows, n);
  g->read_windows = join(join(parts.before, with_children(n, NULL, NULL)), parts.after);
  n->window.is_read = true;
}

void read_windows_remove(graph *g, node *n) {
  if (!n->window.is_read)
    return;
  halves parts = split(g->read_windows, n);
  g->read_windows = join(parts.before, parts.after);
  n->window.is_read = false;
}

/* A window leaves the tree once its readers are stale or gone. A new reader brings it back. */
static node *mark(node *tree, const region *written, byte_span span, uint64_t clock) {
  if (!tree || tree->window.last_in_subtree < span.first)
    return tree;
  node *left = mark(tree->window.left, written, span, clock), *right = tree->window.right;
  if (span_of(tree).first > span.last)
    return with_children(tree, left, right);
  right = mark(right, written, span, clock);
  bool has_readers = tree->references > tree->handles;
  region read = window_region(tree);
  if (has_readers && !regions_overlap(written, &read))
    return with_children(tree, left, right);
  tree->clock = clock;
  tree->window.is_read = false;
  return join(left, right);
}

void read_windows_mark_written(graph *g, const node *target) {
  region written = window_region(target);
  g->read_windows = mark(g->read_windows, &written, region_span(&written), ++g->clock);
}
