# A thin front for CMake's presets and pip. Everything it makes is in .venv/ and build/.

PYTHON ?= python3
ARGS ?=
# For each fuzzer.
FUZZ_SECONDS ?= 30
# CI sets it to ON.
WERROR ?= OFF
# Other versions format differently.
CLANG_FORMAT ?= clang-format-14
CLANG_TIDY ?= clang-tidy-14
# For the plugin's headers: a conda prefix or a release archive. This one is installed when it is needed.
ONNXRUNTIME_ROOT ?= $(CURDIR)/.venv/onnxruntime
# This one too is installed when it is needed.
OWN_NVCC := $(CURDIR)/.venv/cuda/bin/nvcc
NVCC ?= $(or $(shell command -v nvcc),$(wildcard /usr/local/cuda/bin/nvcc),$(OWN_NVCC))

BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
export KERNLET_LEROBOT_PYTHON ?= $(CURDIR)/.venv/lerobot/bin/python
PIP := "$(BIN)/python" -m pip --quiet --disable-pip-version-check
CONFIGURE := "$(BIN)/cmake" --log-level=WARNING -DKERNLET_WERROR=$(WERROR) "-DPython_EXECUTABLE=$(BIN)/python"
WITH_PLUGIN := "-DONNXRUNTIME_ROOT=$(ONNXRUNTIME_ROOT)"
BUILD := "$(BIN)/cmake" --build
INSTALL := sh tools/install_packages.sh
GOOGLETEST_SOURCE := /usr/src/googletest:googletest
ARM_BUILD := aarch64-linux-gnu-g++:g++-aarch64-linux-gnu $(GOOGLETEST_SOURCE)

.PHONY: run build onnx build-tests build-arm test test-oracles test-install test-wheel test-cuda bench-cuda cuda \
  test-sanitize test-arm test-old-cpus test-clang cross-compile fuzz logits lint format docs bench microbench wheel \
  googletest headers lerobot clean
.NOTPARALLEL:

run: build
	@"$(BIN)/kernlet" run $(or $(ARGS),-p "Explain in a few sentences why the sky is blue.")

build: .venv/installed
	@test -f build/dev/build.ninja || $(CONFIGURE) --preset dev
	@$(BUILD) build/dev --target _core

onnx: headers .venv/group-onnx
	@$(CONFIGURE) --preset dev $(WITH_PLUGIN)
	@$(BUILD) build/dev --target _core kernlet_onnx

build-tests: .venv/installed googletest headers
	$(CONFIGURE) --preset dev $(WITH_PLUGIN) -DKERNLET_BUILD_TESTS=ON
	$(BUILD) build/dev

test: build-tests .venv/group-test
	"$(BIN)/ctest" --test-dir build/dev --verbose
	"$(BIN)/pytest" --quiet

test-oracles: onnx .venv/group-test .venv/group-oracles lerobot
	"$(BIN)/pytest" --quiet tests/oracles

# Programs in C and C++ against installed copies, and the README's own.
test-install: build-tests .venv/group-test
	@$(INSTALL) pkg-config:pkg-config
	"$(BIN)/pytest" --quiet tests/packaging/test_cmake.py tests/packaging/test_readme.py

test-wheel: wheel .venv/group-test lerobot
	"$(BIN)/pytest" --quiet tests/packaging/test_pip.py

fuzz: build .venv/group-test
	@$(INSTALL) clang++-19:clang-19 llvm-symbolizer-19:llvm-19 /usr/share/doc/libclang-rt-19-dev:libclang-rt-19-dev
	$(CONFIGURE) --preset fuzz
	$(BUILD) build/fuzz
	PYTHONPATH=tests/support "$(BIN)/python" tests/fuzz/run.py build/fuzz $(FUZZ_SECONDS) $(ARGS)

# From then on, this checkout builds with CUDA.
cuda: .venv/installed $(NVCC)
	$(CONFIGURE) --preset dev -DKERNLET_CUDA=ON "-DCMAKE_CUDA_COMPILER=$(NVCC)"
	$(BUILD) build/dev --target _core

test-cuda: cuda build-tests .venv/group-test
	$(BUILD) build/dev --target kernlet_stand_in_tests
	build/dev/tests/cuda/kernlet_stand_in_tests --gtest_brief=1
	"$(BIN)/pytest" --quiet tests/python/test_cuda.py
	build/dev/tests/cuda/kernlet_gpu_tests --gtest_brief=1
	@"$(BIN)/python" tools/sanitize_gpu.py "$(NVCC)" build/dev/tests/cuda/kernlet_gpu_tests

bench-cuda: test-cuda .venv/group-bench
	"$(BIN)/kernlet" bench policy --device cuda --gate $(ARGS)

$(OWN_NVCC): | .venv/group-headers
	@echo "Installing the CUDA compiler"
	@"$(BIN)/python" tools/install_cuda.py .venv/cuda

# This machine's logits, which other architectures and compilers must match bit for bit.
LOGITS := $(CURDIR)/build/logits.json
logits: build-tests
	@rm -f "$(LOGITS)"
	KERNLET_WRITE_LOGITS="$(LOGITS)" build/dev/tests/kernlet_tests --gtest_brief=1 --gtest_filter='Logits.*'

build-arm: .venv/installed
	@$(INSTALL) $(ARM_BUILD) qemu-aarch64:qemu-user llvm-mca-19:llvm-19
	$(CONFIGURE) --preset arm
	$(BUILD) build/arm --target kernlet_tests kernlet_kernel_paths

test-arm: logits build-arm
	"$(BIN)/python" tools/write_kernel_table.py build/dev build/arm --check
	"$(BIN)/python" tools/estimate_arm.py build/arm
	"$(BIN)/python" tools/check_arm_dispatch.py build/arm/tests/kernlet_tests
	KERNLET_EXPECTED_LOGITS="$(LOGITS)" "$(BIN)/python" tools/emulate.py qemu-aarch64 build/arm/tests/kernlet_tests \
	  cortex-a53=neon-base cortex-a76=neon-dotprod max=neon-i8mm

# The same binary on CPUs without AVX and without AVX-512.
test-old-cpus: logits
	@$(INSTALL) qemu-x86_64:qemu-user
	KERNLET_EXPECTED_LOGITS="$(LOGITS)" "$(BIN)/python" tools/emulate.py qemu-x86_64 build/dev/tests/kernlet_tests \
	  Nehalem=portable Haswell=avx2-base

test-clang: logits
	@$(INSTALL) clang++-19:clang-19
	KERNLET_EXPECTED_LOGITS="$(LOGITS)" $(MAKE) --no-print-directory preset-clang

# Compiled and linked, but not run.
cross-compile: .venv/group-cross
	@$(INSTALL) $(GOOGLETEST_SOURCE) llvm-mca-19:llvm-19
	$(CONFIGURE) --preset macos
	$(BUILD) build/macos
	"$(BIN)/python" tools/estimate_arm.py build/macos
	$(CONFIGURE) --preset windows
	$(BUILD) build/windows

test-sanitize: preset-asan preset-tsan

preset-%: .venv/installed googletest
	$(CONFIGURE) --preset $*
	$(BUILD) build/$*
	"$(BIN)/ctest" --test-dir build/$* --verbose

SOURCES = $(shell git ls-files '*.h' '*.c' '*.cc' '*.cuh' '*.cu')
# What has, or includes, code that only Arm compiles.
ARM_SOURCES = $(shell git grep -l -e __aarch64__ -e KERNLET_HAS_PAIR_DOT -- '*.cc')

lint: .venv/installed .venv/group-test .venv/group-lint googletest headers
	@$(CLANG_FORMAT) --dry-run --Werror $(SOURCES)
	"$(BIN)/ruff" format --check .
	"$(BIN)/ruff" check .
	"$(BIN)/mypy"
	"$(BIN)/python" tools/check_layers.py
	$(CONFIGURE) --preset lint $(WITH_PLUGIN)
	$(BUILD) build/lint --target kernlet_loops kernlet_revision
	"$(BIN)/python" tools/check_weak_symbols.py build/lint
	"$(BIN)/python" tools/tidy.py $(CLANG_TIDY) build/lint
	@$(INSTALL) $(ARM_BUILD)
	$(CONFIGURE) --preset lint-arm
	$(BUILD) build/lint-arm --target kernlet_neon_dotprod kernlet_neon_i8mm
	"$(BIN)/python" tools/check_weak_symbols.py build/lint-arm
	"$(BIN)/python" tools/tidy.py $(CLANG_TIDY) build/lint-arm $(ARM_SOURCES)

format: .venv/group-lint
	@$(CLANG_FORMAT) -i $(SOURCES)
	"$(BIN)/ruff" format .

# The pages that are generated.
docs: build-tests build-arm
	"$(BIN)/python" tools/write_reference.py
	"$(BIN)/python" tools/write_kernel_table.py build/dev build/arm

bench: onnx .venv/group-bench
	"$(BIN)/kernlet" bench $(ARGS)

# Needs Google Benchmark: libbenchmark-dev on Debian.
microbench: .venv/installed
	@$(CONFIGURE) --preset dev -DKERNLET_BUILD_MICROBENCH=ON
	@$(BUILD) build/dev --target kernlet_microbench
	build/dev/benchmarks/kernlet_microbench $(ARGS)

# It is built from an sdist, which lands beside it.
wheel: headers
	rm -f dist/kernlet-*
	ONNXRUNTIME_ROOT="$(ONNXRUNTIME_ROOT)" "$(BIN)/python" -m build --outdir dist .

googletest:
	@sh tools/install_googletest.sh

headers: .venv/installed $(if $(filter file,$(origin ONNXRUNTIME_ROOT)),.venv/headers)

.venv/headers: | .venv/group-headers
	@"$(BIN)/python" tools/install_onnxruntime_headers.py .venv/onnxruntime
	@touch $@

lerobot: .venv/lerobot/installed

.venv/lerobot/installed: tools/install_lerobot.py | .venv/group-headers
	@echo "Installing LeRobot"
	@"$(BIN)/python" tools/install_lerobot.py .venv/lerobot
	@touch $@

clean:
	rm -rf build dist python/kernlet/*.so

# The package is installed in place, without CMake: the dev preset builds its module.
.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Kernlet needs Python 3.11 or later: make PYTHON=python3.11")'
	@echo "Setting up .venv"
	@$(PYTHON) -m venv .venv
	@$(PIP) install "pip>=25.1"
	@$(PIP) install --group build --editable . -C wheel.cmake=false -C wheel.py-api=py3
	@touch $@

# llama.cpp is built from source for this CPU, so that it is a fair peer.
.venv/group-%: .venv/installed
	@echo "Installing the $* dependencies"
	@CMAKE_ARGS="-DGGML_NATIVE=ON -DLLAVA_BUILD=OFF" $(PIP) install --no-binary llama-cpp-python --group $*
	@touch $@
