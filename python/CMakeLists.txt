execute_process(
  COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT
  OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 2.12 REQUIRED CONFIG)

# A system's DLPack is often too old. On PyPI the header comes with Apache TVM's FFI package.
function(is_recent_dlpack result folder)
  file(STRINGS ${folder}/dlpack/dlpack.h found REGEX "define DLPACK_MINOR_VERSION ([3-9]|[1-9][0-9])")
  if(NOT found)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_path(PUMICE_DLPACK_INCLUDE dlpack/dlpack.h REQUIRED VALIDATOR is_recent_dlpack
          PATHS ${nanobind_ROOT}/../../tvm_ffi/include)

set(package ${PROJECT_BINARY_DIR}/python/pumice)

file(GLOB bindings CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(pumice_python STABLE_ABI NB_STATIC NB_SUPPRESS_WARNINGS NB_DOMAIN pumice
                    ${bindings})
# nanobind optimises for size, but a layer's host time is spent in these.
file(GLOB torch_bindings bindings/torch_*.cpp)
set_source_files_properties(${torch_bindings} PROPERTIES COMPILE_OPTIONS -O2)
target_link_libraries(pumice_python PRIVATE pumice::pumice)
pumice_export_only(pumice_python PyInit__core)
target_include_directories(pumice_python SYSTEM PRIVATE ${PUMICE_DLPACK_INCLUDE})
set_target_properties(pumice_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package}
                                               LINK_DEPENDS_NO_SHARED ON)

# The type stubs come from the module's signatures. It is imported from an otherwise empty package,
# since ours needs NumPy and renames its classes. Plain Python cannot load a sanitized module.
set(stubs ${PROJECT_BINARY_DIR}/stubs/pumice)
if(NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)
  file(CONFIGURE OUTPUT ${stubs}/__init__.py CONTENT "")
  add_custom_command(
    OUTPUT ${stubs}/_core/__init__.pyi
    COMMAND ${CMAKE_COMMAND} -E rm -rf _core
    COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:pumice_python> .
    COMMAND ${Python_EXECUTABLE} -B -m nanobind.stubgen --import .. --module pumice._core --quiet
            --recursive --include-private --pattern-file ${CMAKE_CURRENT_SOURCE_DIR}/stubs.pattern
    WORKING_DIRECTORY ${stubs} DEPENDS pumice_python stubs.pattern VERBATIM)
  add_custom_target(pumice_stubs ALL DEPENDS ${stubs}/_core/__init__.pyi)
endif()

if(SKBUILD)
  set_target_properties(pumice_python PROPERTIES INSTALL_RPATH $ORIGIN/lib)
  install(TARGETS pumice_python LIBRARY DESTINATION .)
  install(DIRECTORY ${stubs}/_core DESTINATION .)
  install(FILES _pumice_command.py DESTINATION ${SKBUILD_PLATLIB_DIR})
  file(GLOB_RECURSE texts ${nanobind_ROOT}/../../nanobind-*.dist-info/LICENSE)
  # nanobind holds robin_map, whose licence comes only as the first comment of its header.
  file(READ ${nanobind_ROOT}/../ext/robin_map/include/tsl/robin_map.h header)
  string(FIND "${header}" "#ifndef" length)
  string(SUBSTRING "${header}" 0 ${length} licence)
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/LICENSE.robin_map "${licence}")
  install(FILES ${texts} ${CMAKE_CURRENT_BINARY_DIR}/LICENSE.robin_map
          DESTINATION share/doc/pumice/licenses/nanobind)
  return()
endif()

# Relative links, so that an edit needs no build and the checkout can move.
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/pumice pumice/*)
list(REMOVE_ITEM entries __pycache__)
file(RELATIVE_PATH sources ${package} ${CMAKE_CURRENT_SOURCE_DIR}/pumice)
foreach(entry ${entries})
  file(CREATE_LINK ${sources}/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
file(CREATE_LINK ../../stubs/pumice/_core ${package}/_core SYMBOLIC)
