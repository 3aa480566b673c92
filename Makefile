# Front door for a checkout. Each target sets up what it needs, with its dependencies in .env.
#
#   make demo [CLOUD=path]   classify a generated aerial scan, or your own; builds only what that needs
#   make build               leave build/bin/pumice, and a .env/bin/python that imports pumice
#   make test                the C++ and Python tests; test-large runs those that need gigabytes
#   make wheel               leave a wheel for each Python in dist; test-wheel also tries them
#   make test-arm            cross-build for aarch64, and run the C++ tests and a model under qemu
#   make test-sanitized      the tests on the CPU, under ASan and UBSan
#   make fuzz [PARSERS=...]  libFuzzer on each parser for FUZZ_SECONDS of CPU time; needs clang
#   make lint [FILES=...]    or one part: lint-format, lint-includes, lint-python, lint-tidy
#   make format [FILES=...]
#   make clean               remove the build, and keep .env

ENV := $(CURDIR)/.env
BUILD := build
# Extra arguments for CMake, such as CMAKE_FLAGS=-DPUMICE_SYCL=OFF. They stick until changed.
CMAKE_FLAGS :=
JOBS := $(shell nproc)
# `make demo` narrows these: the groups of environment.yml to fetch, and the option PUMICE_DEMO.
ENV_GROUPS :=
DEMO_ONLY := OFF

PYTHON := "$(ENV)/bin/python"
DEMO := $(BUILD)/demo
WITH_BUILD := PYTHONPATH="$(abspath $(BUILD))/python"
# A wheel's build shares the cache only if it calls the compiler by the same name.
WITH_CCACHE := CXX="$${CXX:-c++}" \
  $(foreach language,CXX CUDA,CMAKE_$(language)_COMPILER_LAUNCHER="$$(command -v ccache)")
HAS_MODULE := [ -d $(BUILD)/python/pumice ]
is_configured = { [ -f $(BUILD)/build.ninja ] && grep -qx PUMICE_DEMO:BOOL=$(1) $(BUILD)/CMakeCache.txt; }

SOURCE_FOLDERS := $(wildcard bench cli examples include python src tests tools)
FILES = $(sort $(shell find $(SOURCE_FOLDERS) -type f))
CXX_FILES = $(filter %.cpp %.hpp %.cu %.cuh,$(FILES))
FORMATTED_FILES = $(CXX_FILES) $(filter %.c %.h,$(FILES))
PYTHON_FILES = $(filter %.py,$(FILES))
TYPED_FILES = $(filter python/% tools/%.py,$(FILES))
# In a full run, clang-tidy sees each header through the files that include it.
TIDY_FILES = $(if $(filter file,$(origin FILES)),$(filter %.cpp %.cu,$(FILES)),$(CXX_FILES))

export PATH := $(ENV)/bin:$(PATH)
export CCACHE_BASEDIR := $(CURDIR)
# Without these, ccache passes over every file that uses a precompiled header.
export CCACHE_SLOPPINESS := pch_defines,time_macros
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)

.PHONY: build stubs configure env conda-env pdal demo test test-large test-sanitized test-arm fuzz
.PHONY: wheel test-wheel format clean lint lint-format lint-includes lint-python lint-tidy
# Two runs of Ninja must not share the build folder.
.NOTPARALLEL:

build: configure
	"$(ENV)/bin/cmake" --build $(BUILD)

stubs: configure
	"$(ENV)/bin/cmake" --build $(BUILD) --target pumice_stubs

configure: env
	@if ! $(call is_configured,$(DEMO_ONLY)) || [ -n "$(CMAKE_FLAGS)" ]; then \
	  $(WITH_CCACHE) cmake -S . -B $(BUILD) -G Ninja -DCMAKE_PREFIX_PATH="$(ENV)" \
	    $(if $(filter OFF,$(DEMO_ONLY)),-DPython_EXECUTABLE=$(PYTHON)) -DPUMICE_DEMO=$(DEMO_ONLY) \
	    $(CMAKE_FLAGS); \
	fi

# The .pth file is relative, so that it names no checkout.
env:
	@sh tools/environment.sh "$(ENV)" environment.yml $(ENV_GROUPS) || \
	  { [ $$? = 3 ] && sh tools/virtual_environment.sh "$(ENV)" tools/requirements.txt; }
	@[ -L .env ] || for folder in .env/lib/python3.*/site-packages; do \
	  echo ../../../../build/python > $$folder/pumice.pth; done

conda-env: env
	@[ -d .env/conda-meta ] || \
	  { echo "This target needs micromamba, mamba or conda; install one, and remove .env." >&2; false; }

# Without a conda tool, the tests that need PDAL are skipped.
pdal: env
	@[ ! -d .env/conda-meta ] || sh tools/environment.sh "$(ENV)/pdal" tools/pdal.yml || [ $$? = 3 ]

# A full build stays one. Otherwise this makes a part of it, which `make build` completes.
demo:
	@if $(call is_configured,OFF); then $(MAKE) --no-print-directory build; else \
	  $(MAKE) --no-print-directory build DEMO_ONLY=ON \
	    ENV_GROUPS="Build Libraries Python $$(sh tools/gpus.sh | sed -n s/intel/SYCL/p)"; fi
	@mkdir -p $(DEMO)
	$(if $(CLOUD),,$(PYTHON) examples/make_scene.py $(DEMO)/scene.ply)
	$(BUILD)/bin/pumice run aerial "$(if $(CLOUD),$$CLOUD,$(DEMO)/scene.ply)" \
	  -o $(DEMO)/out.ply --png $(DEMO)/out.png
	@cat $(BUILD)/left-out.txt

test: build pdal
	"$(ENV)/bin/cmake" --build $(BUILD) --target sycl_test_programs
	$(BUILD)/bin/pumice_tests --gtest_brief=1 --gtest_filter='-*.Large*'
	! $(HAS_MODULE) || $(WITH_BUILD) $(PYTHON) -m pytest
	@cat $(BUILD)/left-out.txt

test-large: build
	$(BUILD)/bin/pumice_tests --gtest_brief=1 --gtest_filter='*.Large*'
	! $(HAS_MODULE) || $(WITH_BUILD) $(PYTHON) -m pytest -m large

# Machine code for each family from Turing to Blackwell, and PTX for later GPUs. sm_86's also serves
# Ada; Jetson Orin needs its own.
WHEEL_GPUS := 75-real 80-real 86-real $(if $(filter aarch64,$(shell uname -m)),87-real) 90a-real \
  100-real 120
# The stable ABI starts at 3.12, so that wheel serves every later Python too.
WHEEL_PYTHONS := 3.10 3.11 3.12

wheel: conda-env
	@sh tools/environment.sh "$(ENV)/cuda" tools/wheel-cuda.yml
	rm -rf dist/pumice-*.whl
	for version in $(WHEEL_PYTHONS); do \
	  $(WITH_CCACHE) sh tools/wheel.sh "$(ENV)" $$version $(BUILD)-wheel "$(WHEEL_GPUS)" \
	    $(CMAKE_FLAGS) || exit; \
	done

test-wheel: build wheel
	PUMICE_TEST_WHEELS=dist $(WITH_BUILD) $(PYTHON) -m pytest tests/python/test_wheel.py

ARM := $(BUILD)/aarch64
ARM_CXX := aarch64-linux-gnu-g++
ARM_RUN = qemu-aarch64 -L "$(abspath $(ARM))/root"

# The libraries are Debian's, unpacked in the build folder, so only the tools need installing. One
# test is left out: it starts its own program again, which would be outside qemu.
test-arm: env
	@sh tools/arm_libraries.sh "$(abspath $(ARM))/root" $(ARM_CXX)
	cmake -S . -B $(ARM) -G Ninja --toolchain cmake/aarch64.cmake -DCMAKE_CXX_COMPILER=$(ARM_CXX) \
	  -DCMAKE_CXX_COMPILER_LAUNCHER="$$(command -v ccache)" -DPUMICE_ARM_ROOT="$(abspath $(ARM))/root" \
	  -DPUMICE_CUDA=OFF -DPUMICE_SYCL=OFF -DPUMICE_PYTHON=OFF
	cmake --build $(ARM) --target pumice_command pumice_tests
	PUMICE_TEST_DEVICES=cpu $(ARM_RUN) $(ARM)/bin/pumice_tests --gtest_brief=1 \
	  --gtest_filter='-*.Large*:*.ExitIsClean*'
	PYTHONPATH=examples $(PYTHON) tests/arm/main_job.py $(ARM_RUN) $(ARM)/bin/pumice

SANITIZED := $(BUILD)/sanitized
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
# These measure memory, build programs without the sanitizers, read the type stubs, or fork beside
# running threads.
UNSANITIZED := $(patsubst %,--ignore=tests/python/test_%.py,cli_memory install manual stubs wheel) \
  -k 'not (data_loader_workers or pieces_give_the_same_scores or copc_that_pdal_wrote or \
  (all_options_together and tiled) or wrong_in_a_run_in_pieces)'

test-sanitized fuzz: export LSAN_OPTIONS := suppressions="$(CURDIR)/tests/known_leaks.txt"

# Python is not instrumented, so it needs the runtimes preloaded, and it never frees everything.
test-sanitized: export ASAN_OPTIONS := allocator_may_return_null=1:verify_asan_link_order=0:handle_sigbus=0
test-sanitized: export PUMICE_POOL := off
test-sanitized:
	$(MAKE) build BUILD=$(SANITIZED) CMAKE_FLAGS="-DPUMICE_CUDA=OFF -DPUMICE_SYCL=OFF \
	  -DCMAKE_CXX_FLAGS='$(SANITIZERS)' -DCMAKE_CXX_FLAGS_RELEASE='-O1 -g1'"
	$(SANITIZED)/bin/pumice_tests --gtest_brief=1 --gtest_filter='-*.Large*'
	LD_PRELOAD="$$(c++ -print-file-name=libasan.so) $(ENV)/lib/libstdc++.so.6" \
	  ASAN_OPTIONS=$$ASAN_OPTIONS:detect_leaks=0 PYTHONPATH="$(abspath $(SANITIZED))/python" \
	  PUMICE_COMMAND=$(SANITIZED)/bin/pumice $(PYTHON) -m pytest --capture=sys $(UNSANITIZED)

PARSERS := model numpy scan ply pcd table las pickle
FUZZ_SECONDS := 600
FUZZ := $(BUILD)/fuzz

# A finding stops the run, and is saved in $(FUZZ). The corpus there grows from run to run.
fuzz: build
	cmake -S tests/fuzz -B $(FUZZ) -G Ninja -DCMAKE_CXX_COMPILER=clang++ \
	  -DCMAKE_PREFIX_PATH="$(abspath $(BUILD));$(ENV)" -DCMAKE_CXX_COMPILER_LAUNCHER=ccache
	cmake --build $(FUZZ)
	$(WITH_BUILD) $(PYTHON) tests/fuzz/seeds.py $(FUZZ)/corpus
	for parser in $(PARSERS); do \
	  $(FUZZ)/pumice_fuzz --parser=$$parser --cpu-seconds=$(FUZZ_SECONDS) $(FUZZ)/corpus/$$parser \
	    -dict=tests/fuzz/dictionaries/$$parser -max_len=4096 -malloc_limit_mb=256 -timeout=300 \
	    -artifact_prefix=$(FUZZ)/$$parser- -print_final_stats=1 || exit; \
	done

lint: lint-format lint-includes lint-python lint-tidy

lint-format: conda-env
	@$(if $(strip $(FORMATTED_FILES)),"$(ENV)/bin/clang-format" --dry-run --Werror $(FORMATTED_FILES))
	@$(if $(PYTHON_FILES),$(PYTHON) -m ruff format --diff $(PYTHON_FILES))

lint-includes: env
	@$(PYTHON) tools/check_includes.py $(CXX_FILES)

lint-python: conda-env $(if $(TYPED_FILES),stubs)
	@$(if $(PYTHON_FILES),$(PYTHON) -m ruff check $(PYTHON_FILES))
	@$(if $(TYPED_FILES),MYPYPATH=$(BUILD)/stubs $(PYTHON) -m mypy)

lint-tidy: conda-env
	@sh tools/environment.sh "$(ENV)/lint" tools/clang-tidy.yml
	@$(PYTHON) tools/clang_tidy.py --program "$(ENV)/lint/bin/clang-tidy" \
	  --compiler "$(ENV)/lint/bin/clang-22" --jobs $(JOBS) $(TIDY_FILES)

format: conda-env
	@$(if $(strip $(FORMATTED_FILES)),"$(ENV)/bin/clang-format" -i $(FORMATTED_FILES))
	@$(if $(PYTHON_FILES),$(PYTHON) -m ruff check --quiet --fix-only --select I $(PYTHON_FILES))
	@$(if $(PYTHON_FILES),$(PYTHON) -m ruff format $(PYTHON_FILES))

clean:
	rm -rf $(BUILD) $(BUILD)-wheel dist .hypothesis .mypy_cache .pytest_cache .ruff_cache
