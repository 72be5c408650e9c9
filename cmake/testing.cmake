# How tests are registered with CTest.

# Tests keep their kernels in the build folder, away from the user's cache.
set(test_environment AFC_CACHE_DIR=${PROJECT_BINARY_DIR}/kernel-cache)

if(AFC_SANITIZE)
  # Generated CPU kernels are sanitized like the library that loads them. -O1 compiles them sooner.
  list(JOIN sanitizer_flags " " flags)
  set(wrapper ${PROJECT_BINARY_DIR}/sanitizing-cc)
  file(CONFIGURE OUTPUT ${wrapper} CONTENT "#!/bin/sh\nexec '${CMAKE_C_COMPILER}' \"$@\" ${flags} -O1\n")
  file(CHMOD ${wrapper} PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
  list(APPEND test_environment AFC_CC=${wrapper}
    ASAN_OPTIONS=allocator_may_return_null=1:protect_shadow_gap=0 # CUDA maps memory into the gap
    TSAN_OPTIONS=allocator_may_return_null=1:halt_on_error=1:die_after_fork=0
    UBSAN_OPTIONS=print_stacktrace=1)
endif()

# Open MPI: run in containers, with more ranks than cores, and over shared memory alone.
list(APPEND test_environment OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
  OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1
  OMPI_MCA_btl=self,vader)

# afc_add_test(<name> COMMAND <command>... [LABELS <label>...] [ENVIRONMENT <name=value>...])
# A test that exits with status 77 counts as skipped.
function(afc_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "COMMAND;LABELS;ENVIRONMENT")
  set(environment ${test_environment} ${test_ENVIRONMENT})
  add_test(NAME ${name} COMMAND ${test_COMMAND})
  set_tests_properties(${name} PROPERTIES
    LABELS "${test_LABELS}" ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77 TIMEOUT 600)
endfunction()

find_package(Python3 QUIET)
execute_process(COMMAND "${Python3_EXECUTABLE}" -c "import numpy, pytest"
  RESULT_VARIABLE python_tools_missing OUTPUT_QUIET ERROR_QUIET)
if(python_tools_missing)
  message(STATUS "afc: no Python with pytest and NumPy, so CTest will skip the tests that need it")
endif()

# afc_add_pytest(<name> <folder> [<name=value>...]) runs pytest on a folder, with $AFC_BUILD_DIR set.
function(afc_add_pytest name folder)
  afc_add_test(${name} LABELS python ENVIRONMENT AFC_BUILD_DIR=${PROJECT_BINARY_DIR} ${ARGN}
    COMMAND "${Python3_EXECUTABLE}" -m pytest -q -p no:cacheprovider ${folder})
  if(python_tools_missing)
    set_tests_properties(${name} PROPERTIES DISABLED ON)
  endif()
endfunction()
