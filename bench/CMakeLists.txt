add_executable(conv_kernels EXCLUDE_FROM_ALL conv_kernels.cpp)
target_link_libraries(conv_kernels PRIVATE pumice::pumice)

add_executable(layer_gradients layer_gradients.cpp)
target_link_libraries(layer_gradients PRIVATE pumice::pumice)

add_executable(small_add small_add.cpp)
target_link_libraries(small_add PRIVATE pumice::pumice)
