# `cmake --install`, and the packages for `find_package(pumice)` and pkg-config.

include(CMakePackageConfigHelpers)

# An installation has the build folder's layout and finds its own parts relative to $ORIGIN, so it
# can move. In a wheel, its prefix is the Python package's folder.
set(search_path "$ORIGIN/../lib")
foreach(library ${PUMICE_OPENBLAS} ${PUMICE_HIGHWAY_LIBRARY} ${PNG_LIBRARY_RELEASE}
                ${ZLIB_LIBRARY_RELEASE} ${PUMICE_LASZIP} ${PUMICE_LZF})
  get_filename_component(folder ${library} DIRECTORY)
  if(folder AND NOT folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
    list(APPEND search_path ${folder})
  endif()
endforeach()
list(REMOVE_DUPLICATES search_path)

set(cuda_search_path $ORIGIN)
set(sycl_search_path $ORIGIN)
if(SKBUILD)
  # Where pip puts NVIDIA's libraries, and Intel's: in site-packages, and in the environment's lib.
  foreach(package cu13 cublas cusolver)
    string(APPEND cuda_search_path :$ORIGIN/../../nvidia/${package}/lib)
  endforeach()
  string(APPEND sycl_search_path :$ORIGIN/../../../..)
elseif(PUMICE_SYCL)
  # The SYCL runtime is too large to copy.
  get_filename_component(runtime_folder ${PUMICE_ICPX}/../../lib ABSOLUTE)
  string(APPEND sycl_search_path :${runtime_folder})
endif()

foreach(target pumice pumice_blas pumice_command)
  # To leave room for a different path, CMake would pad the build's with empty entries, and each of
  # those means the working directory.
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "${search_path}"
                                             BUILD_WITH_INSTALL_RPATH ON)
endforeach()

if(SKBUILD)
  # A wheel holds no symbolic links, so `-lpumice` finds a linker script that names the library.
  set(link_option NAMELINK_SKIP)
  file(GENERATE OUTPUT linker_script CONTENT "INPUT($<TARGET_SONAME_FILE_NAME:pumice>)\n")
  install(FILES ${PROJECT_BINARY_DIR}/linker_script DESTINATION lib RENAME libpumice.so)
endif()
install(TARGETS pumice pumice_c EXPORT pumice LIBRARY DESTINATION lib ${link_option}
        INCLUDES DESTINATION include)
install(TARGETS pumice_blas LIBRARY DESTINATION lib)
install(TARGETS pumice_command RUNTIME DESTINATION bin)
if(TARGET pumice_cuda)
  set_target_properties(pumice_cuda PROPERTIES INSTALL_RPATH "${cuda_search_path}"
                                               BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS pumice_cuda LIBRARY DESTINATION lib)
endif()
if(TARGET pumice_sycl)
  install(PROGRAMS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libpumice_sycl.so DESTINATION lib)
endif()
install(DIRECTORY include/pumice DESTINATION include)
install(FILES models/aerial.safetensors models/README.md DESTINATION share/pumice/models)
install(FILES LICENSE DESTINATION share/doc/pumice)

install(EXPORT pumice NAMESPACE pumice:: FILE pumice-config.cmake DESTINATION lib/cmake/pumice)
set(package ${PROJECT_BINARY_DIR}/lib/cmake/pumice)
# A project that asks for an earlier release builds with this one too.
write_basic_package_version_file(${package}/pumice-config-version.cmake
                                 COMPATIBILITY SameMajorVersion)
install(FILES ${package}/pumice-config-version.cmake DESTINATION lib/cmake/pumice)
# The build folder is a package too.
export(EXPORT pumice NAMESPACE pumice:: FILE ${package}/pumice-config.cmake)

set(headers include)
configure_file(cmake/pumice.pc.in installed/pumice.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/installed/pumice.pc DESTINATION lib/pkgconfig)
file(RELATIVE_PATH headers ${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/include)
configure_file(cmake/pumice.pc.in lib/pkgconfig/pumice.pc @ONLY)

get_filename_component(environment ${PUMICE_OPENBLAS}/../.. ABSOLUTE)
if(PUMICE_BUNDLE AND EXISTS ${environment}/conda-meta)
  find_program(PUMICE_PATCHELF patchelf HINTS ${environment}/bin REQUIRED)
  install(CODE "
    set(environment [[${environment}]])
    set(built_libraries [[$<TARGET_FILE:pumice>;$<TARGET_FILE:pumice_blas>]])
    set(patchelf [[${PUMICE_PATCHELF}]])
    set(strip [[${CMAKE_STRIP}]])
    set(sycl_search_path [[${sycl_search_path}]])")
  install(SCRIPT cmake/bundle.cmake)
endif()
