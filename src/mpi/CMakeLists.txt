# libafc_mpi. Only this library links MPI.

file(GLOB sources CONFIGURE_DEPENDS *.c)
# Helpers of libafc that have no state, so a second copy does no harm.
foreach(helper core/dims core/dtype core/leftovers core/quota core/spelling
    interop/files interop/npy_header)
  list(APPEND sources ${PROJECT_SOURCE_DIR}/src/${helper}.c)
endforeach()
add_library(afc_mpi SHARED ${sources})
set_target_properties(afc_mpi PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
  C_VISIBILITY_PRESET hidden EXPORT_NAME mpi LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  INSTALL_RPATH $ORIGIN)
target_include_directories(afc_mpi PRIVATE ..)
target_include_directories(afc_mpi SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_compile_definitions(afc_mpi PRIVATE _GNU_SOURCE XXH_INLINE_ALL)
target_link_options(afc_mpi PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# MPI keeps a function of it, to free afc's copy of a communicator.
target_link_options(afc_mpi PRIVATE LINKER:-z,nodelete)
target_link_libraries(afc_mpi PUBLIC afc $<BUILD_INTERFACE:MPI::MPI_C> PRIVATE m pthread
  INTERFACE $<TARGET_NAME_IF_EXISTS:MPI::MPI_C>)
add_library(afc::mpi ALIAS afc_mpi)
