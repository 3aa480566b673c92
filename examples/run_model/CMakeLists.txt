# A project of its own: configure it with -DCMAKE_PREFIX_PATH=<where Pumice is installed>.
cmake_minimum_required(VERSION 3.25)
project(run_model LANGUAGES CXX)

find_package(pumice 0.1 REQUIRED)

add_executable(run_model main.cpp)
target_link_libraries(run_model PRIVATE pumice::pumice)
