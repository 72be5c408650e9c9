/* Macros that write a list in place, as an argument of a call. They mean the same in C and C++.
 *
 *   AFC_DIMS(2, 3)     an afc_dims: a shape, or a list of axes or counts
 *   AFC_NO_DIMS        the empty afc_dims: the shape of a scalar, or no axes
 *   AFC_ALL_AXES       every axis of the array that it is used on
 *   AFC_ARRAYS(a, b)   two arguments: a count and a pointer to afc_array
 *   AFC_RANGES({1, -1, 1}, AFC_WHOLE)   the same for afc_range
 *   AFC_WRITES({target, value})         the same for afc_write
 *
 * Each item is evaluated once. In C++ the pointer lasts only until the end of the statement. */
#ifndef AFC_LISTS_H
#define AFC_LISTS_H

#include <afc/array.h>
#include <afc/interop.h>
#include <afc/view.h>

#ifndef __cplusplus

#define AFC_DIMS(...) \
  ((afc_dims){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#define AFC_NO_DIMS ((afc_dims){0, {0}})
#define AFC_ALL_AXES ((afc_dims){-2, {0}})
#define AFC_ARRAYS(...) \
  sizeof((afc_array[]){__VA_ARGS__}) / sizeof(afc_array), ((const afc_array[]){__VA_ARGS__})
#define AFC_RANGES(...) \
  sizeof((afc_range[]){__VA_ARGS__}) / sizeof(afc_range), ((const afc_range[]){__VA_ARGS__})
#define AFC_WRITES(...) \
  sizeof((afc_write[]){__VA_ARGS__}) / sizeof(afc_write), ((const afc_write[]){__VA_ARGS__})

#else

/* C++ has no compound literals. These stand in for them, and are not part of the interface. */
extern "C++" {
namespace afc_detail {
template <class... Integers> constexpr afc_dims dims(Integers... values) {
  return {static_cast<int>(sizeof...(values)), {static_cast<int64_t>(values)...}};
}
template <class Item, size_t count> auto length(const Item (&)[count]) -> char (&)[count];
template <class Item, size_t count> constexpr const Item *first(const Item (&items)[count]) {
  return items;
}
} // namespace afc_detail
}

#define AFC_DIMS(...) (::afc_detail::dims(__VA_ARGS__))
#define AFC_NO_DIMS (afc_dims{0, {0}})
#define AFC_ALL_AXES (afc_dims{-2, {0}})
#define AFC_ARRAYS(...)                                   \
  sizeof(::afc_detail::length<afc_array>({__VA_ARGS__})), \
      ::afc_detail::first<afc_array>({__VA_ARGS__})
#define AFC_RANGES(...)                                   \
  sizeof(::afc_detail::length<afc_range>({__VA_ARGS__})), \
      ::afc_detail::first<afc_range>({__VA_ARGS__})
#define AFC_WRITES(...)                                   \
  sizeof(::afc_detail::length<afc_write>({__VA_ARGS__})), \
      ::afc_detail::first<afc_write>({__VA_ARGS__})

#endif

#endif
