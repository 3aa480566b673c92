# Programs with CUDA or SYCL code of their own, which tests/python/test_interop.py runs.

if(PUMICE_CUDA)
  enable_language(CUDA)
  add_executable(interop_cuda interop_cuda.cu)
  set_target_properties(interop_cuda PROPERTIES CUDA_STANDARD 20 LINK_DEPENDS_NO_SHARED ON)
  target_link_libraries(interop_cuda PRIVATE pumice::pumice)
endif()

if(PUMICE_SYCL)
  # These belong to the project that icpx compiles, and only `make test` needs them.
  add_custom_target(
    sycl_test_programs
    COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR}/sycl --target emulated interop_sycl
    USES_TERMINAL)
  add_dependencies(sycl_test_programs pumice_sycl)
else()
  add_custom_target(sycl_test_programs)
endif()
