# The environment in .env/cuda, with which `make wheel` compiles. What CUDA 12 builds runs on drivers
# from 525 on, and 12.9 knows every GPU up to sm_120. Of cuBLAS and cuSOLVER it needs the headers.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cuda-version=12.9
  - cuda-cudart-static
  - cuda-nvcc-impl
  - libcublas-dev
  - libcusolver-dev
  - libcusparse-dev
