# The first that can ask nvcc for C++20.
cmake_minimum_required(VERSION 3.25.2)

# Machine code for Ampere, Ada and Hopper, and PTX that the driver compiles for anything later. Only
# 90a has the warpgroup kernels.
set(CMAKE_CUDA_ARCHITECTURES "80;90a-real" CACHE STRING "GPU architectures")
enable_language(CUDA)

file(GLOB sources CONFIGURE_DEPENDS *.cu)
set_source_files_properties(${PUMICE_PORTABLE_KERNELS} PROPERTIES LANGUAGE CUDA)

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
