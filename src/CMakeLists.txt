# The library: one set of objects, linked as libafc.so and as libafc.a.

find_path(XXHASH_INCLUDE_DIR xxhash.h)
if(NOT XXHASH_INCLUDE_DIR)
  message(FATAL_ERROR "afc needs the header xxhash.h. On Debian and Ubuntu it is in libxxhash-dev.")
endif()

find_path(JANSSON_INCLUDE_DIR jansson.h)
find_library(JANSSON_LIBRARY jansson)
if(NOT JANSSON_INCLUDE_DIR OR NOT JANSSON_LIBRARY)
  message(FATAL_ERROR "afc needs Jansson. On Debian and Ubuntu it is in libjansson-dev.")
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
list(FILTER sources EXCLUDE REGEX "^mpi/")
if(CUDAToolkit_FOUND)
  message(STATUS "afc: building for CUDA ${CUDAToolkit_VERSION} and the CPU")
  list(REMOVE_ITEM sources cuda/absent.c)
else()
  message(STATUS "afc: no CUDA Toolkit 12 or later was found: building for the CPU only")
  list(FILTER sources EXCLUDE REGEX "^cuda/")
  list(APPEND sources cuda/absent.c)
endif()
afc_embed(sources */device/*.*)

set(system_libraries $<BUILD_INTERFACE:${JANSSON_LIBRARY}> $<INSTALL_INTERFACE:jansson> m dl pthread)

# Unit tests link this target to reach inside the library.
add_library(afc_objects OBJECT ${sources})
set_target_properties(afc_objects PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(afc_objects PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_include_directories(afc_objects SYSTEM PUBLIC ${XXHASH_INCLUDE_DIR} ${JANSSON_INCLUDE_DIR})
target_compile_definitions(afc_objects PUBLIC _GNU_SOURCE XXH_INLINE_ALL AFC_VERSION="${PROJECT_VERSION}")
# No link-time optimization: the static library is made from machine code, below.
target_compile_options(afc_objects PRIVATE -ffp-contract=off -fno-semantic-interposition -fno-lto)
# Recording clears and copies a few dozen bytes at a time, for which x86's `rep` is slow to start.
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_compile_options(afc_objects PRIVATE -mstringop-strategy=libcall)
endif()
target_link_libraries(afc_objects INTERFACE ${system_libraries})
if(CUDAToolkit_FOUND)
  # Only headers: the driver and NVRTC are opened at run time.
  target_include_directories(afc_objects SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(afc_objects PUBLIC AFC_HAVE_CUDA=1
    AFC_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")
endif()

add_library(afc SHARED $<TARGET_OBJECTS:afc_objects>)
set_target_properties(afc PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
# Worker threads and exported DLPack tensors point into the library, so dlclose must not unmap it.
target_link_options(afc PRIVATE LINKER:-z,nodelete)

# Internal names have no prefix. Joined into one object they can be made local, so that they cannot
# clash with the names in a program.
add_custom_command(OUTPUT afc.o DEPENDS afc_objects $<TARGET_OBJECTS:afc_objects>
  COMMAND ${CMAKE_LINKER} -r -o afc.o $<TARGET_OBJECTS:afc_objects>
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden afc.o
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(afc_static STATIC afc.o)
set_target_properties(afc_static PROPERTIES OUTPUT_NAME afc EXPORT_NAME static LINKER_LANGUAGE C)

foreach(library afc afc_static)
  set_target_properties(${library} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE ${system_libraries})
endforeach()
add_library(afc::afc ALIAS afc)
add_library(afc::static ALIAS afc_static)

if(MPI_C_FOUND)
  add_subdirectory(mpi)
else()
  message(STATUS "afc: no MPI was found: building without libafc_mpi")
endif()
