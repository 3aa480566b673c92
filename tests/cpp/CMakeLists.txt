file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(pumice_tests ${sources})
target_include_directories(pumice_tests PRIVATE .)
target_precompile_headers(pumice_tests PRIVATE ${PUMICE_ROOT}/src/precompiled.hpp <gtest/gtest.h>)
target_link_libraries(pumice_tests PRIVATE pumice::pumice GTest::gtest)
# GoogleTest may need the newer libstdc++ that lies beside it, which is the one found at run time.
target_link_options(pumice_tests PRIVATE LINKER:--allow-shlib-undefined)
# The tests' own speed matters less than the time to build them.
target_compile_options(pumice_tests PRIVATE -O1)
if(NOT PUMICE_LASZIP_INCLUDE)
  target_compile_definitions(pumice_tests PRIVATE PUMICE_WITHOUT_LASZIP)
endif()
set_source_files_properties(core/cuda_host_test.cpp PROPERTIES INCLUDE_DIRECTORIES ${PUMICE_ROOT}/src)
