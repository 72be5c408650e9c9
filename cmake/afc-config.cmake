# Defines afc::afc (shared) and afc::static.
include(${CMAKE_CURRENT_LIST_DIR}/afc-targets.cmake)
