/* Compiled as C and as C++: the list macros give the right items, and evaluate each once. */
#include <afc/afc.h>

static uint64_t made;

static afc_array next_array(void) {
  afc_array a = {{++made, 0}};
  return a;
}

static bool are_two_arrays(size_t count, const afc_array *arrays) {
  return count == 2 && arrays[0].opaque[0] + arrays[1].opaque[0] == 3;
}

static bool are_two_ranges(size_t count, const afc_range *ranges) {
  return count == 2 && ranges[0].stop == -1 && ranges[1].start == AFC_OMIT && ranges[1].step == 1;
}

static bool is_one_write(size_t count, const afc_write *writes) {
  return count == 1 && writes[0].target.opaque[0] + writes[0].value.opaque[0] == 7;
}

int main(void) {
  size_t unsigned_extent = 5;
  int extent = 3;
  afc_dims shape = AFC_DIMS(2, extent++, unsigned_extent);
  bool right = shape.count == 3 && shape.at[1] == 3 && shape.at[2] == 5 && extent == 4 &&
               AFC_NO_DIMS.count == 0 && AFC_ALL_AXES.count == -2 &&
               are_two_arrays(AFC_ARRAYS(next_array(), next_array())) &&
               are_two_ranges(AFC_RANGES({1, -1, extent}, AFC_WHOLE)) &&
               is_one_write(AFC_WRITES({next_array(), next_array()})) && made == 4;
  return !right;
}
