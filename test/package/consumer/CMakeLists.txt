# A user's project. It builds SOURCE against both libraries, from an installation or a git URL.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES ${LANGUAGE})

if(GIT_URL)
  include(FetchContent)
  FetchContent_Declare(afc GIT_REPOSITORY ${GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(afc)
else()
  find_package(afc 0.1 REQUIRED)
endif()

set_source_files_properties(${SOURCE} PROPERTIES LANGUAGE ${LANGUAGE})
add_executable(with_shared ${SOURCE})
target_link_libraries(with_shared PRIVATE afc::afc)
add_executable(with_static ${SOURCE})
target_link_libraries(with_static PRIVATE afc::static)
