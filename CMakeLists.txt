cmake_minimum_required(VERSION 3.22)
project(afc VERSION 0.1.0 LANGUAGES C
  DESCRIPTION "Arrays for C whose expressions run as fused GPU or CPU kernels")

option(AFC_BUILD_TESTS "Build the tests and examples (needs cmocka)" ${PROJECT_IS_TOP_LEVEL})
option(AFC_BUILD_BENCHMARKS "Build the benchmarks (needs Google Benchmark and C++)"
  ${PROJECT_IS_TOP_LEVEL})
set(AFC_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug, Release, RelWithDebInfo or MinSizeRel" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON) # a build folder still runs after it is moved
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra>")
if(AFC_SANITIZE)
  set(sanitizer_flags -fsanitize=${AFC_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${sanitizer_flags}>")
  add_link_options(${sanitizer_flags})
endif()

include(GNUInstallDirs)
include(cmake/embed_sources.cmake)
find_package(CUDAToolkit 12 QUIET)
find_package(MPI 3.1 QUIET COMPONENTS C)
add_subdirectory(src)
include(cmake/install.cmake)

if(AFC_BUILD_TESTS OR AFC_BUILD_BENCHMARKS)
  enable_language(CXX)
endif()
if(AFC_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
if(AFC_BUILD_TESTS)
  enable_testing()
  include(cmake/testing.cmake)
  add_subdirectory(test)
  if(NOT AFC_SANITIZE)
    add_subdirectory(examples)
  endif()
endif()
