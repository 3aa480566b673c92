cmake_minimum_required(VERSION 3.25)
project(pumice VERSION 0.2.0 LANGUAGES CXX)

option(PUMICE_CUDA "Build the CUDA plug-in if nvcc is found" ON)
option(PUMICE_SYCL "Build the SYCL plug-in if icpx is found" ON)
option(PUMICE_PYTHON "Build the Python module" ON)
option(PUMICE_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(PUMICE_CONDA "Fetch the libraries into .env, if there is a conda tool" OFF)
option(PUMICE_BUNDLE "Install copies of the libraries that came from a conda environment" ON)
option(PUMICE_UNITY "Compile each folder of the front end as one unit" ON)
option(PUMICE_DEMO "Build only the command, and the plug-ins for this machine's GPUs" OFF)

include(cmake/settings.cmake)
include(cmake/gpus.cmake)
include(cmake/dependencies.cmake)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_subdirectory(src)
add_subdirectory(cli)
if(PUMICE_PYTHON)
  add_subdirectory(python)
endif()
if(PUMICE_TESTS)
  add_subdirectory(bench)
  add_subdirectory(examples)
  add_subdirectory(tests/cpp)
  add_subdirectory(tests/interop)
endif()

# The library looks here for a model that is given by name.
configure_file(models/aerial.safetensors share/pumice/models/aerial.safetensors COPYONLY)

include(cmake/install.cmake)
