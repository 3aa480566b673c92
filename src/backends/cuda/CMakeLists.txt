# The first that can ask nvcc for C++20.
cmake_minimum_required(VERSION 3.25.2)

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  pumice_choose_architectures(architectures ${CMAKE_CUDA_COMPILER})
  set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "GPU architectures")
endif()
enable_language(CUDA)
message(STATUS "CUDA architectures: ${CMAKE_CUDA_ARCHITECTURES}")

file(GLOB sources CONFIGURE_DEPENDS *.cu)
set_source_files_properties(${PUMICE_PORTABLE_KERNELS} PROPERTIES LANGUAGE CUDA)
list(JOIN CMAKE_CUDA_ARCHITECTURES " " architectures)
set_source_files_properties(
  runtime.cu PROPERTIES COMPILE_DEFINITIONS "PUMICE_CUDA_ARCHITECTURES=\"${architectures}\"")

add_library(pumice_cuda MODULE ${sources} ${PUMICE_PORTABLE_KERNELS})
set_target_properties(
  pumice_cuda PROPERTIES CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY Static CUDA_VISIBILITY_PRESET hidden
                         LINK_DEPENDS_NO_SHARED ON)
target_include_directories(pumice_cuda PRIVATE ${PUMICE_ROOT}/src)
target_compile_options(pumice_cuda PRIVATE --expt-relaxed-constexpr --fmad=false
                                           -Xfatbin=-compress-all -Xcompiler=-Wall,-Wextra)
target_link_libraries(pumice_cuda PRIVATE pumice ${CMAKE_DL_LIBS})
target_link_options(pumice_cuda PRIVATE LINKER:--no-undefined)
pumice_export_only(pumice_cuda pumice_backend_v4)
