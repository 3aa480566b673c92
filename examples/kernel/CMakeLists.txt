# One source, built by each compiler that is found. The compiler decides which devices it reaches.
#
#   cmake -S examples/kernel -B kernel-build -DCMAKE_PREFIX_PATH=<where Pumice is installed>
#   cmake --build kernel-build && kernel-build/kernel_cpu cpu
cmake_minimum_required(VERSION 3.25)
project(pumice_kernel_example LANGUAGES CXX)

option(PUMICE_CUDA "Build for CUDA if nvcc is found" ON)
option(PUMICE_SYCL "Build for SYCL if icpx is found" ON)

if(NOT TARGET pumice::pumice)
  find_package(pumice REQUIRED)
endif()

add_executable(kernel_cpu kernel.cpp)
target_link_libraries(kernel_cpu PRIVATE pumice::pumice)

include(CheckLanguage)
if(PUMICE_CUDA)
  check_language(CUDA)
endif()
if(PUMICE_CUDA AND CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_ARCHITECTURES 80 CACHE STRING "GPU architectures")
  enable_language(CUDA)
  # CMake gives a file one language, so nvcc gets a copy.
  configure_file(kernel.cpp kernel.cu COPYONLY)
  add_executable(kernel_cuda ${CMAKE_CURRENT_BINARY_DIR}/kernel.cu)
  # By flag, since CMake 3.25.1 does not know cuda_std_20.
  target_compile_options(kernel_cuda PRIVATE -std=c++20)
  target_link_libraries(kernel_cuda PRIVATE pumice::pumice)
endif()

find_program(PUMICE_ICPX icpx)
set(PUMICE_SYCL_TARGETS spir64 CACHE STRING "The value of -fsycl-targets")
separate_arguments(extra_flags NATIVE_COMMAND "${PUMICE_SYCL_FLAGS}")
if(PUMICE_SYCL AND PUMICE_ICPX)
  # CMake allows one C++ compiler in a project, so icpx is called by hand.
  set(program $<TARGET_FILE_DIR:kernel_cpu>/kernel_sycl)
  set(includes $<TARGET_PROPERTY:pumice::pumice,INTERFACE_INCLUDE_DIRECTORIES>)
  cmake_path(GET PUMICE_ICPX PARENT_PATH compiler_folder)
  add_custom_command(
    OUTPUT kernel_sycl.stamp
    COMMAND ${PUMICE_ICPX} -std=c++20 -O2 -fsycl -fp-model=precise -fno-sycl-id-queries-fit-in-int
            -fsycl-targets=${PUMICE_SYCL_TARGETS} ${extra_flags}
            "-I$<JOIN:${includes},;-I>" ${CMAKE_CURRENT_SOURCE_DIR}/kernel.cpp
            $<TARGET_FILE:pumice::pumice> -Wl,--allow-shlib-undefined
            -Wl,-rpath,$<TARGET_FILE_DIR:pumice::pumice>:${compiler_folder}/../lib -o ${program}
    COMMAND ${CMAKE_COMMAND} -E touch kernel_sycl.stamp
    # The g++ build of the file changes whenever a header does.
    DEPENDS $<TARGET_OBJECTS:kernel_cpu>
    COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_target(kernel_sycl_program ALL DEPENDS kernel_sycl.stamp)
  add_dependencies(kernel_sycl_program kernel_cpu)
endif()
