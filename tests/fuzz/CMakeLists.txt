# The fuzzer is a project of its own, since libFuzzer needs clang. It instruments the parsers and
# writers, and takes everything else from an ordinary build of the library.
cmake_minimum_required(VERSION 3.25)
project(pumice_fuzz LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
get_filename_component(root ${CMAKE_CURRENT_SOURCE_DIR}/../.. ABSOLUTE)

find_library(PUMICE_LIBRARY pumice REQUIRED)
find_library(PUMICE_LASZIP laszip REQUIRED)
find_library(PUMICE_LZF lzf REQUIRED)
find_path(PUMICE_UTFCPP_INCLUDE utf8.h PATH_SUFFIXES utf8cpp REQUIRED)
find_package(FastFloat REQUIRED CONFIG)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${root}/src/io/*.cpp ${root}/src/graph/*.cpp
     ${root}/src/model/*.cpp)
list(FILTER sources EXCLUDE REGEX "/(picture|no_laszip)[.]cpp$")

set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
add_executable(pumice_fuzz fuzzer.cpp parsers.cpp ${sources})
target_include_directories(pumice_fuzz PRIVATE ${root}/include ${root}/src ${PUMICE_UTFCPP_INCLUDE})
target_compile_definitions(pumice_fuzz PRIVATE _GLIBCXX_ASSERTIONS)
target_compile_options(pumice_fuzz PRIVATE -O1 -gline-tables-only -w ${sanitizers})
# Models are read but never run, so what the ops need for running may stay unresolved. The
# loader accepts that only in a program with fixed addresses.
target_link_options(pumice_fuzz PRIVATE ${sanitizers} LINKER:--wrap=crc32_z
                    LINKER:--unresolved-symbols=ignore-all -no-pie)
target_link_libraries(
  pumice_fuzz PRIVATE ${PUMICE_LIBRARY} ${PUMICE_LASZIP} ${PUMICE_LZF} FastFloat::fast_float
                      nlohmann_json::nlohmann_json ZLIB::ZLIB)
