# A project of its own, because CMake allows one C++ compiler in each.
cmake_minimum_required(VERSION 3.25)
project(pumice_sycl LANGUAGES CXX)

include(../../../cmake/settings.cmake)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(pumice_sycl MODULE ${sources} ${PUMICE_PORTABLE_KERNELS} ${PUMICE_PRIMITIVES})

separate_arguments(extra_flags NATIVE_COMMAND "${PUMICE_SYCL_FLAGS}")
set(sycl_flags
    -fsycl
    -fsycl-targets=${PUMICE_SYCL_TARGETS}
    # A device compiles only the kernels that it launches, and one without float64 loads the rest.
    -fsycl-device-code-split=per_kernel
    # Finishes device code file by file, which keeps the link after an edit short.
    -fno-sycl-rdc
    -fno-sycl-id-queries-fit-in-int
    # icpx would otherwise assume that there is no NaN.
    -fp-model=precise
    -ffp-contract=off
    -Wno-overriding-option
    ${extra_flags})
target_compile_options(pumice_sycl PRIVATE ${sycl_flags})
target_link_options(pumice_sycl PRIVATE ${sycl_flags} LINKER:--no-undefined)
target_include_directories(pumice_sycl PRIVATE ${PUMICE_ROOT}/include ${PUMICE_ROOT}/src)
target_link_libraries(pumice_sycl PRIVATE ${PUMICE_CORE_LIBRARY})
pumice_export_only(pumice_sycl pumice_backend_v2)

get_filename_component(compiler_folder ${CMAKE_CXX_COMPILER} DIRECTORY)
get_filename_component(runtime_folder ${compiler_folder}/../lib ABSOLUTE)
file(RELATIVE_PATH runtime_from_plugin ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${runtime_folder})
# The relative path serves a checkout that has moved, and the absolute one an installation.
set_target_properties(
  pumice_sycl PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/${runtime_from_plugin};${runtime_folder}"
                         BUILD_WITH_INSTALL_RPATH ON LINK_DEPENDS_NO_SHARED ON)
