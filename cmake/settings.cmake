# Compiler settings that the main project and the nested SYCL project share.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# A fused multiply-add happens only where the code asks for one, so results do not depend on the
# instruction set that a loop was compiled for.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-ffp-contract=off;-fno-math-errno>")
# A switch over an enum has no default, so a new dtype or op fails the build until it has its cases.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Werror=switch>"
                    "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Werror=switch>")

get_filename_component(PUMICE_ROOT ${CMAKE_CURRENT_LIST_DIR} DIRECTORY)

# Every back end compiles the portable kernels.
file(GLOB PUMICE_PORTABLE_KERNELS CONFIGURE_DEPENDS ${PUMICE_ROOT}/src/kernels/*/*.cpp)

# Hidden visibility leaves the standard library's templates exported. This hides all but `symbols`,
# which is in the syntax of a linker's version script.
function(pumice_export_only target symbols)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.exports)
  file(CONFIGURE OUTPUT ${script} CONTENT "{ global: ${symbols}; local: *; };\n")
  target_link_options(${target} PRIVATE "LINKER:--version-script=${script}")
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
endfunction()

# Compiles each folder of the given sources as one unit. Their time goes to the headers and templates
# that they share, so this takes a third as long. A folder's private names must then all differ.
function(pumice_merge_folders target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # GCC takes an included source for a header, in which a private type would be a mistake.
    set_property(TARGET ${target} PROPERTY UNITY_BUILD_CODE_BEFORE_INCLUDE
                 [[#pragma GCC diagnostic ignored "-Wsubobject-linkage"]])
  endif()
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PUMICE_ROOT})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
