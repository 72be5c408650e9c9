# Runs every benchmark at a tiny size, and shows that their checks can fail.

add_executable(test_physical_limit test_physical_limit.c)
target_link_libraries(test_physical_limit PRIVATE bench_common cmocka)
afc_add_test(bench_physical_limit COMMAND test_physical_limit)

add_library(bench_faults MODULE faults.c)
target_compile_definitions(bench_faults PRIVATE _GNU_SOURCE)
target_link_libraries(bench_faults PRIVATE afc::afc dl)

afc_add_pytest(bench ${CMAKE_CURRENT_SOURCE_DIR})
