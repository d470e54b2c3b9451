# `demo`, `test`, `lint`, `fuzz`, `install` and `wheel` each install what is missing on Debian 12,
# and build.

PYTHON ?= python3
JOBS ?= $(shell nproc)
PREFIX ?= /usr/local
# For each of the five fuzzers.
FUZZ_SECONDS ?= 60
# The release that the tests run on; the package itself accepts later ones.
TORCH ?= torch==2.11.0

BUILD_PACKAGES := ccache clang-22 cmake libgmock-dev libgtest-dev libmlir-22-dev libzstd-dev \
	lld-22 llvm-22-dev llvm-22-tools mlir-22-tools ninja-build nlohmann-json3-dev python3-dev \
	python3-venv zlib1g-dev
LINT_PACKAGES := clang-format-22 clang-tidy-22
CXX_FILES = $(shell find cmake include lib python test tools -name '*.cpp' -o -name '*.h')
EXAMPLE_FILES = $(wildcard examples/*/*.c examples/*/*.cpp)

# An installed CUDA toolkit's ptxas if it knows Hopper, or else the one from PyPI.
PTXAS ?= $(shell PATH="$$PATH:$${CUDA_HOME:-/usr/local/cuda}/bin"; \
	ptxas --help 2>/dev/null | grep -q sm_90a && command -v ptxas)
PYPI_PTXAS = $$(echo "$(CURDIR)"/.venv/lib/python3*/site-packages/nvidia/cu13/bin/ptxas)

# Without this, ccache passes over every file that uses the precompiled header.
export CCACHE_SLOPPINESS := pch_defines,time_macros,include_file_mtime,include_file_ctime

.PHONY: demo test lint fuzz reference install wheel build configure build-packages lint-packages \
	fuzz-packages
.NOTPARALLEL:

demo: build
	build/bin/quant-compile examples/llama_mlp.mlir --target=sm_90a --emit=ptx -o build/llama_mlp.ptx
	build/bin/quant-run examples/llama_mlp.mlir --check

test: build .venv/installed-test
	ninja -C build -j $(JOBS) check-quant-opt
	ctest --test-dir build -j $(JOBS) --output-on-failure --no-tests=error
	OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses $(JOBS) --maxprocesses 8 --dist loadfile
	.venv/bin/pytest test/python/test_faults.py

# clang-tidy reads the generated headers and the precompiled one, hence the build.
lint: build lint-packages .venv/installed-lint
	scripts/generate-reference --check
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	@echo clang-format-22; clang-format-22 --dry-run --Werror $(CXX_FILES) $(EXAMPLE_FILES)
	@echo clang-tidy-22; printf '%s\n' $(filter %.cpp,$(CXX_FILES)) | \
		xargs -n 1 -P $(JOBS) clang-tidy-22 -p build --quiet

fuzz: configure fuzz-packages
	ninja -C build -j $(JOBS) fuzzers
	.venv/bin/python test/Fuzz/run.py build --seconds $(FUZZ_SECONDS)

reference: build-packages
	scripts/generate-reference

install: build
	cmake --install build --prefix "$(PREFIX)" --strip

# setuptools would also pack what earlier builds left in its folder.
wheel: .venv/bin/pip
	rm -rf build/wheel/lib.*
	CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) \
		.venv/bin/pip wheel --verbose --no-deps --wheel-dir build/dist .

build: configure
	ninja -C build -j $(JOBS)

configure: .venv/installed-build
	cmake -S . -B build -G Ninja -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 \
		-DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DPython_EXECUTABLE="$(CURDIR)/.venv/bin/python" \
		-DQUANT_OPT_PTXAS="$(or $(PTXAS),$(PYPI_PTXAS))"

# The package, editable, with one of its extras.
.venv/installed-%: pyproject.toml | .venv/bin/pip
	.venv/bin/pip install --no-compile --editable '.[$*]' '$(TORCH)'
	touch $@

.venv/bin/pip: | build-packages
	$(PYTHON) -m venv .venv

build-packages:
	@scripts/install-packages $(BUILD_PACKAGES)

lint-packages:
	@scripts/install-packages $(LINT_PACKAGES)

fuzz-packages:
	@scripts/install-packages libclang-rt-22-dev
