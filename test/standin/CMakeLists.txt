# The host stand-in for a GPU (see standin.h). Its libraries land in <build>/standin/.
if(NOT CUDAToolkit_FOUND)
  return()
endif()

set(folder ${PROJECT_BINARY_DIR}/standin)
configure_file(device_code.hpp ${folder}/device_code.hpp COPYONLY)
configure_file(kernel_abi.h ${folder}/kernel_abi.h COPYONLY)

add_library(standin_driver SHARED
  capture.c context.c event.c graph.c grid.c launch.c memory.c stream.c support.c)
set_target_properties(standin_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
set_source_files_properties(grid.c PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;-O2")

add_library(standin_nvrtc SHARED nvrtc.c)
set_target_properties(standin_nvrtc PROPERTIES OUTPUT_NAME nvrtc SOVERSION 13)
target_link_libraries(standin_nvrtc PUBLIC standin_driver)
if(AFC_SANITIZE MATCHES address)
  target_compile_definitions(standin_nvrtc PRIVATE STANDIN_SANITIZE_KERNELS)
endif()

foreach(version 12.0 13.98 13.99) # afc opens this library, but needs nothing in it
  file(CREATE_LINK libnvrtc.so.13 ${folder}/libnvrtc-builtins.so.${version} SYMBOLIC)
endforeach()

add_library(standin_cublas SHARED cublas.c)
set_target_properties(standin_cublas PROPERTIES OUTPUT_NAME cublas SOVERSION 13)
add_library(standin_cufft SHARED cufft.c)
set_target_properties(standin_cufft PROPERTIES OUTPUT_NAME cufft SOVERSION 12)
add_library(standin_cudnn SHARED cudnn.c cudnn_attention.c)
set_target_properties(standin_cudnn PROPERTIES OUTPUT_NAME cudnn SOVERSION 9)
foreach(library standin_cublas standin_cufft standin_cudnn)
  target_link_libraries(${library} PRIVATE standin_driver m)
endforeach()

set(libraries standin_driver standin_nvrtc standin_cublas standin_cufft standin_cudnn)
foreach(library ${libraries})
  set_target_properties(${library} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder})
  target_include_directories(${library} SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(${library} PUBLIC _GNU_SOURCE)
  target_link_libraries(${library} PRIVATE dl pthread)
  # Internal names bind here, whatever the program defines; exit and fork handlers stay mapped.
  target_link_options(${library} PRIVATE LINKER:-Bsymbolic LINKER:-z,nodelete)
endforeach()
add_custom_target(standin DEPENDS ${libraries})

add_executable(test_standin test_standin.c)
target_link_libraries(test_standin PRIVATE standin_nvrtc cmocka)
afc_add_test(standin.itself COMMAND test_standin LABELS standin ENVIRONMENT LD_LIBRARY_PATH=${folder})
