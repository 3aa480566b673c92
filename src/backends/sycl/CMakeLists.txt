# A project of its own, because CMake allows one C++ compiler in each.
cmake_minimum_required(VERSION 3.25)
project(pumice_sycl LANGUAGES CXX)

include(../../../cmake/settings.cmake)

separate_arguments(extra_flags NATIVE_COMMAND "${PUMICE_SYCL_FLAGS}")
set(sycl_flags
    -fsycl
    -fsycl-targets=${PUMICE_SYCL_TARGETS}
    # A device compiles only the kernels that it launches, and one without float64 loads the rest.
    -fsycl-device-code-split=per_kernel
    # Finishes device code file by file, which keeps the link after an edit short.
    -fno-sycl-rdc
    -fno-sycl-id-queries-fit-in-int
    # icpx would otherwise assume that there is no NaN. The first flag allows fused multiply-adds, so
    # the second must follow it; alone, CMake would drop that as a repeat.
    "SHELL:-fp-model=precise -ffp-contract=off"
    -Wno-overriding-option
    ${extra_flags})

# What each target needs. Division and square root round correctly only on request.
set(correct_rounding -cl-fp32-correctly-rounded-divide-sqrt)
string(REPLACE "," ";" targets ${PUMICE_SYCL_TARGETS})
foreach(target IN LISTS targets)
  if(target STREQUAL spir64)
    list(APPEND backend_flags "SHELL:-Xsycl-target-backend=${target} ${correct_rounding}")
  elseif(target MATCHES "^intel_gpu|^spir64_gen")
    list(APPEND backend_flags "SHELL:-Xsycl-target-backend=${target} '-options ${correct_rounding}'")
  elseif(target MATCHES "^(nv|amd)")
    # No launch has an offset, for which each kernel would be compiled a second time.
    list(APPEND sycl_flags -fsycl-fp32-prec-sqrt "SHELL:-mllvm -enable-global-offset=false")
  endif()
endforeach()
if(NOT PUMICE_SYCL_TARGETS MATCHES "spir|intel|native_cpu")
  add_compile_definitions(PUMICE_SYCL_WITHOUT_SPIRV)
endif()
# NVIDIA's matrix instructions need every one of its targets to be sm_80 or later.
if(PUMICE_SYCL_TARGETS MATCHES nvidia_gpu AND NOT PUMICE_SYCL_TARGETS MATCHES "nvptx|sm_[5-7]")
  add_compile_definitions(PUMICE_SYCL_NVIDIA_UNITS)
endif()
if(amd_gpu_gfx90a IN_LIST targets)
  add_compile_definitions(PUMICE_SYCL_AMD_UNITS)
endif()

cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
add_compile_options(${sycl_flags})
add_link_options(${sycl_flags} ${backend_flags} -fsycl-max-parallel-link-jobs=${cores}
                 LINKER:--no-undefined)
include_directories(${PUMICE_ROOT}/include ${PUMICE_ROOT}/src)

get_filename_component(compiler_folder ${CMAKE_CXX_COMPILER} DIRECTORY)
get_filename_component(runtime_folder ${compiler_folder}/../lib ABSOLUTE)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
file(GLOB matrix_sources CONFIGURE_DEPENDS */matrix_kernels.cpp)
list(REMOVE_ITEM sources ${matrix_sources})
add_library(common OBJECT ${sources} ${PUMICE_PORTABLE_KERNELS})

function(add_plug_in target folder)
  add_library(${target} MODULE ${matrix_sources} $<TARGET_OBJECTS:common>)
  target_link_libraries(${target} PRIVATE ${PUMICE_CORE_LIBRARY})
  pumice_export_only(${target} pumice_backend_v4)
  file(RELATIVE_PATH runtime_from_plugin ${folder} ${runtime_folder})
  # The relative path serves a checkout that has moved, and the absolute one an installation.
  set_target_properties(
    ${target}
    PROPERTIES OUTPUT_NAME pumice_sycl LIBRARY_OUTPUT_DIRECTORY ${folder}
               INSTALL_RPATH "$ORIGIN;$ORIGIN/${runtime_from_plugin};${runtime_folder}"
               BUILD_WITH_INSTALL_RPATH ON LINK_DEPENDS_NO_SHARED ON)
endfunction()

add_plug_in(pumice_sycl ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

# For tests: the same plug-in, with every vendor's matrix units emulated in plain code.
add_plug_in(emulated ${CMAKE_BINARY_DIR}/emulated)
set_target_properties(emulated PROPERTIES EXCLUDE_FROM_ALL ON)
target_include_directories(emulated BEFORE PRIVATE ${PUMICE_ROOT}/tests/sycl/emulated)

add_executable(interop_sycl EXCLUDE_FROM_ALL ${PUMICE_ROOT}/tests/interop/interop_sycl.cpp)
target_link_libraries(interop_sycl PRIVATE ${PUMICE_CORE_LIBRARY})
target_link_options(interop_sycl PRIVATE LINKER:--allow-shlib-undefined)
set_target_properties(
  interop_sycl PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/../bin
                          BUILD_RPATH ${runtime_folder} LINK_DEPENDS_NO_SHARED ON)
