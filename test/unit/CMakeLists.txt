# Tests of single modules, which reach inside the library.
file(GLOB sources CONFIGURE_DEPENDS *_test.c)
foreach(source IN LISTS sources)
  get_filename_component(name ${source} NAME_WE)
  add_executable(unit_${name} ${source})
  target_link_libraries(unit_${name} PRIVATE afc_objects cmocka)
  afc_add_test(unit_${name} COMMAND unit_${name} LABELS unit quick)
  add_dependencies(quick_tests unit_${name})
endforeach()

add_executable(kernel_counts kernel_counts.c idle_device.c)
target_link_libraries(kernel_counts PRIVATE afc_objects test_support)
run_on_both(kernel_counts kernel_counts)
