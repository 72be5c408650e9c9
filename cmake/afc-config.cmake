# Defines afc::afc (shared) and afc::static, and afc::mpi if afc was built with MPI.
include(${CMAKE_CURRENT_LIST_DIR}/afc-targets.cmake)

if(mpi IN_LIST afc_FIND_COMPONENTS AND TARGET afc::mpi)
  include(CMakeFindDependencyMacro)
  find_dependency(MPI COMPONENTS C)
  set(afc_mpi_FOUND TRUE)
elseif(afc_FIND_REQUIRED_mpi)
  set(afc_FOUND FALSE)
  set(afc_NOT_FOUND_MESSAGE "afc was built without MPI")
endif()
