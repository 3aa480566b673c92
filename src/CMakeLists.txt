file(GLOB_RECURSE front_end CONFIGURE_DEPENDS core/*.cpp ops/*.cpp sparse/*.cpp graph/*.cpp
     model/*.cpp survey/*.cpp io/*.cpp)
file(GLOB_RECURSE cpu_back_end CONFIGURE_DEPENDS backends/cpu/*.cpp)
list(FILTER cpu_back_end EXCLUDE REGEX "/blas_plugin[.]cpp$")

add_library(pumice SHARED ${front_end} ${cpu_back_end} ${PUMICE_PORTABLE_KERNELS})
add_library(pumice::pumice ALIAS pumice)
# The C++ API's layouts may change with each minor release.
set_target_properties(pumice PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(pumice PUBLIC cxx_std_20)
target_precompile_headers(pumice PRIVATE precompiled.hpp)
target_compile_definitions(pumice PRIVATE PUMICE_VERSION="${PROJECT_VERSION}")
target_include_directories(pumice PUBLIC $<BUILD_INTERFACE:${PUMICE_ROOT}/include> PRIVATE .)
target_include_directories(pumice SYSTEM PRIVATE ${PUMICE_FAST_FLOAT_INCLUDE} ${PUMICE_LZF_INCLUDE}
                                                ${PUMICE_UTFCPP_INCLUDE})
target_link_libraries(pumice PRIVATE hwy::hwy nlohmann_json::nlohmann_json PNG::PNG ZLIB::ZLIB
                                     ${PUMICE_LZF} ${CMAKE_DL_LIBS})
if(hwy_VERSION VERSION_LESS 1.4)
  target_include_directories(pumice PRIVATE backends/cpu/old_highway)
endif()
if(PUMICE_LASZIP_INCLUDE)
  target_link_libraries(pumice PRIVATE ${PUMICE_LASZIP})
  target_include_directories(pumice SYSTEM PRIVATE ${PUMICE_LASZIP_INCLUDE})
  set_source_files_properties(io/las/no_laszip.cpp PROPERTIES HEADER_FILE_ONLY ON)
else()
  set_source_files_properties(io/las/laz.cpp PROPERTIES HEADER_FILE_ONLY ON)
endif()
# By flag, not by path, so that the runtime found beside the other libraries, PyTorch's, is the one.
target_compile_options(pumice PRIVATE -fopenmp)
target_link_options(pumice PRIVATE -fopenmp LINKER:--no-undefined LINKER:-Bsymbolic-functions)
# The C API; and functions, const methods, type information and vtables in the namespace `pumice`.
pumice_export_only(pumice "pumice_*; _ZN6pumice*; _ZNK6pumice*; _ZT[ISV]N6pumice*")
# Nothing reads the floating-point flags, and minding them keeps loops with a choice in them scalar.
set_source_files_properties(
  backends/cpu/tensor/copy.cpp backends/cpu/tensor/elementwise.cpp backends/cpu/tensor/reduce.cpp
  backends/cpu/tensor/shortcuts.cpp backends/cpu/linalg/eigh3_lanes.cpp
  backends/cpu/conv/place_edges.cpp
  PROPERTIES COMPILE_OPTIONS -fno-trapping-math SKIP_PRECOMPILE_HEADERS ON)
# Merging two steps of a reduction's loop would put its lanes in memory.
set_property(SOURCE backends/cpu/tensor/reduce.cpp APPEND
             PROPERTY COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fno-loop-unroll-and-jam>)
# Interleaves the instructions for two vectors, which GCC does not do by default on every processor.
set_source_files_properties(
  backends/cpu/tensor/vector_math.cpp
  PROPERTIES COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>"
             SKIP_PRECOMPILE_HEADERS ON)

# Its loops are so short that where one happens to start changes its speed by a tenth.
set_source_files_properties(kernels/tensor/scan.cpp PROPERTIES COMPILE_OPTIONS -falign-loops=64)

if(PUMICE_UNITY)
  set(merged ${front_end})
  list(FILTER merged EXCLUDE REGEX "/src/(model|c_api)/[^/]*$")
  pumice_merge_folders(pumice ${merged})
endif()

# For programs that use only pumice.h: the same library, without the demand for C++20.
add_library(pumice_c INTERFACE)
add_library(pumice::c ALIAS pumice_c)
set_target_properties(pumice_c PROPERTIES EXPORT_NAME c)
target_include_directories(pumice_c INTERFACE $<BUILD_INTERFACE:${PUMICE_ROOT}/include>)
target_link_libraries(pumice_c INTERFACE $<LINK_ONLY:pumice>)

add_library(pumice_blas MODULE backends/cpu/linalg/blas_plugin.cpp)
target_include_directories(pumice_blas PRIVATE ${PUMICE_ROOT}/include .)
target_link_libraries(pumice_blas PRIVATE ${PUMICE_OPENBLAS})
target_link_options(pumice_blas PRIVATE LINKER:--no-undefined)
pumice_export_only(pumice_blas pumice_blas_v1)
add_dependencies(pumice pumice_blas)

if(PUMICE_CUDA)
  add_subdirectory(backends/cuda)
endif()

if(PUMICE_SYCL)
  set(PUMICE_SYCL_TARGETS spir64 CACHE STRING "The value of -fsycl-targets")
  set(PUMICE_SYCL_FLAGS "" CACHE STRING "Extra flags for icpx")
  include(ExternalProject)
  ExternalProject_Add(
    pumice_sycl
    SOURCE_DIR ${CMAKE_CURRENT_SOURCE_DIR}/backends/sycl
    BINARY_DIR ${PROJECT_BINARY_DIR}/sycl
    CMAKE_ARGS -DCMAKE_CXX_COMPILER=${PUMICE_ICPX}
               -DCMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER}
               -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM}
               -DCMAKE_BUILD_TYPE=${CMAKE_BUILD_TYPE}
               -DCMAKE_LIBRARY_OUTPUT_DIRECTORY=${CMAKE_LIBRARY_OUTPUT_DIRECTORY}
               -DPUMICE_CORE_LIBRARY=$<TARGET_FILE:pumice>
               -DPUMICE_SYCL_TARGETS=${PUMICE_SYCL_TARGETS}
               -DPUMICE_SYCL_FLAGS=${PUMICE_SYCL_FLAGS}
    BUILD_ALWAYS ON
    INSTALL_COMMAND ""
    DEPENDS pumice)
endif()
