function(add_example name)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE afc::afc ${ARGN})
endfunction()

add_example(heat)
add_example(kmeans)
add_example(shortest_paths)

if(TARGET CUDA::cublas)
  add_example(cublas_graph CUDA::cublas CUDA::cudart m)
endif()

if(TARGET afc::mpi)
  add_example(heat_mpi afc::mpi)
  add_example(fft_mpi afc::mpi)
endif()
