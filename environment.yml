# Everything that Pumice builds and tests with, apart from the C++ compiler and the CUDA toolkit.
# The first word of a comment names a group: a build by pip fetches only Libraries and SYCL, and
# `make demo` only Build, Libraries and Python. A group that says "x86-64 only" is skipped elsewhere.
# A package marked no-deps is installed without its dependencies.
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Build
  - ccache=4.14
  - cmake=4.4.3
  - ninja=1.13.2
  # Libraries
  - cli11=2.7.2
  - dlpack=1.3
  - fast_float=8.1.0
  - laszip=3.4.3
  - libgomp=16.2
  - libhwy=1.4.0
  - liblzf=3.6
  - libpng=1.6.59
  - nlohmann_json=3.12.0
  - openblas=0.3.34=openmp*
  - patchelf=0.19.2
  - utfcpp=4.09
  - zlib=1.3
  # SYCL, x86-64 only. Later releases need a newer libstdc++ than Debian 12's, and find no device.
  - dpcpp_impl_linux-64=2025.1.0
  - tbb=2022.1.0
  # Python
  - nanobind=2.12.0
  - numpy=2.5.4
  - pip=26.2.1
  - python=3.12
  # Tests and their independent references
  - gtest=1.18.0
  - hypothesis=6.170.1
  - libusb=1.0.30  # For Open3D
  - pillow=12.3.0
  - pytest=9.1.1
  - pytorch-cpu=2.13.0
  - safetensors=0.8.0
  # Lint
  - clang-format=21.1.0
  - mypy=1.20.0
  - ruff=0.16.9
  - pip:
      - auditwheel==6.8.2
      - dask==2026.11.0
      - distributed==2026.11.0
      - laspy==2.7.0
      - lazrs==0.8.2
      - ml_dtypes==0.7.0
      - plyfile==1.1.5
      - pyyaml==6.0.5
      - scikit-build-core==1.2.1
  # References, x86-64 only
      - open3d-cpu==0.20.0  # no-deps
      - spconv==2.3.8
