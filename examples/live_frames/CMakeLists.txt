# A project of its own: configure it with -DCMAKE_PREFIX_PATH=<where Pumice is installed>.
cmake_minimum_required(VERSION 3.25)
project(live_frames LANGUAGES C)

find_package(pumice 0.2 REQUIRED)

add_executable(live_frames main.c)
target_link_libraries(live_frames PRIVATE pumice::c)
