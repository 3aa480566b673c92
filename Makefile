# Front door for a checkout. `make demo` and `make test` set up everything that they need.

ENV := $(CURDIR)/.env
BUILD := build
# Extra arguments for CMake, such as CMAKE_FLAGS=-DPUMICE_SYCL=OFF. They stick until changed.
CMAKE_FLAGS :=
JOBS := $(shell nproc)

PYTHON := $(ENV)/bin/python
CONDA := $(firstword $(shell command -v micromamba mamba conda) $(MAMBA_EXE) $(CONDA_EXE))

export PATH := $(ENV)/bin:$(PATH)
export CCACHE_BASEDIR := $(CURDIR)
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)

.PHONY: build demo test lint format clean

build: $(ENV)/.ready
	@if [ ! -f $(BUILD)/build.ninja ] || [ -n "$(CMAKE_FLAGS)" ]; then \
	  cmake -S . -B $(BUILD) -G Ninja -DCMAKE_PREFIX_PATH="$(ENV)" -DPython_EXECUTABLE="$(PYTHON)" \
	    -DCMAKE_CXX_COMPILER_LAUNCHER="$(ENV)/bin/ccache" \
	    -DCMAKE_CUDA_COMPILER_LAUNCHER="$(ENV)/bin/ccache" $(CMAKE_FLAGS); \
	fi
	cmake --build $(BUILD)

$(ENV)/.ready:
	touch $@
