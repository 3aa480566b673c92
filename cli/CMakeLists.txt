find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(pumice_command ${sources})
set_target_properties(pumice_command PROPERTIES OUTPUT_NAME pumice LINK_DEPENDS_NO_SHARED ON)
target_compile_definitions(pumice_command PRIVATE PUMICE_VERSION="${PROJECT_VERSION}")
target_precompile_headers(pumice_command PRIVATE ${PUMICE_ROOT}/src/precompiled.hpp
                          <nlohmann/json.hpp>)
target_link_libraries(pumice_command PRIVATE pumice::pumice CLI11::CLI11
                                             nlohmann_json::nlohmann_json Threads::Threads)
# The library's dependencies may need the newer libstdc++ beside them, which is found at run time.
target_link_options(pumice_command PRIVATE LINKER:--allow-shlib-undefined)
# The work is done in the library, and CLI11 is slow to optimise.
target_compile_options(pumice_command PRIVATE -O1)
