# The environment in .env/lint, which only `make lint` needs. clang-tidy 22 skips system headers,
# which makes it many times faster than 21, but it needs a newer libxml2 than the SYCL runtime allows.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-22=22.1.0 # For its own headers, and to precompile the standard ones.
  - clang-tools=22.1.0
