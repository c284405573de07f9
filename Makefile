# Each target installs what it needs. `make help` lists them.

ifeq ($(origin CXX),default)
CXX := clang++-19
endif
VENV := build/venv
ASAN := -DASSAY_SANITIZE=address,undefined
CTEST := ctest --output-on-failure --no-tests=error --parallel $(shell getconf _NPROCESSORS_ONLN)
PYTEST := $(VENV)/bin/pytest -q -rs
# ccache then serves every copy of the checkout.
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_NOHASHDIR := 1

# $(call configure,FOLDER,OPTIONS)
configure = cmake -S . -B $(1) -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=$(CXX) \
	-DASSAY_WERROR=$(if $(CI),ON,OFF) $(2)
install = @scripts/install_packages.sh $(1)

.PHONY: all run test lint format bench clean help test-all test-asan test-tsan test-neon test-avx512 test-fuzz test-gcc \
	test-highway
.NOTPARALLEL:

all: ## Build build/assay
	$(call install,build)
	@$(call configure,build)
	@cmake --build build --target assay

run: all ## Download a small chat model, stream an answer and show where the time goes
	@scripts/demo.sh build/assay

test: $(VENV)/ready ## Build and run the tests
	$(call install,build test)
	$(call configure,build,-DASSAY_TESTS=ON)
	cmake --build build
	$(CTEST) --test-dir build
	ASSAY_PROGRAM=$(CURDIR)/build/assay $(PYTEST) tests

lint: $(VENV)/ready ## Check layers, formatting, clang-tidy, ruff and mypy
	$(call install,build test lint)
	$(call configure,build,-DASSAY_TESTS=ON)
	$(VENV)/bin/python scripts/check_layers.py src
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/python scripts/lint_cpp.py build

format: $(VENV)/ready ## Format all C++ and Python
	$(call install,lint)
	find include src tests bench examples \( -name '*.[ch]pp' -o -name '*.cc' \) -exec clang-format-19 -i {} +
	$(VENV)/bin/ruff format

test-asan: $(VENV)/ready ## Run the tests under ASan and UBSan
	$(call install,build test sanitize)
	$(call configure,build-asan,-DASSAY_TESTS=ON $(ASAN))
	cmake --build build-asan
	$(CTEST) --test-dir build-asan
	ASSAY_PROGRAM=$(CURDIR)/build-asan/assay $(PYTEST) tests/cli --ignore tests/cli/test_real_models.py

test-tsan: ## Run the threaded code under TSan
	$(call install,build test sanitize)
	$(call configure,build-tsan,-DASSAY_TESTS=ON -DASSAY_SANITIZE=thread)
	cmake --build build-tsan --target threads_test backends_test same_bits_test
	$(CTEST) --test-dir build-tsan -L '^(threads|backends|same_bits)$$'

test-neon: ## Cross-build for aarch64, and check the kernels and their bits under qemu
	$(call install,build test neon)
	scripts/arm64_sysroot.sh build-neon/sysroot
	$(call configure,build-neon,-DASSAY_TESTS=ON --toolchain $(CURDIR)/cmake/aarch64.cmake)
	cmake --build build-neon --target backends_test same_bits_test
	$(CTEST) --test-dir build-neon -L '^(backends|same_bits)$$'
	QEMU_CPU=cortex-a53 $(CTEST) --test-dir build-neon -L '^backends$$'

test-avx512: ## Check the AVX-512 kernels and their bits by emulation on AVX2
	$(call install,build test python)
	$(call configure,build-avx512,-DASSAY_TESTS=ON -DASSAY_EMULATE_AVX512=ON)
	cmake --build build-avx512 --target backends_test same_bits_test
	$(CTEST) --test-dir build-avx512 -L '^(backends|same_bits)$$'
	WITHOUT_VNNI=1 $(CTEST) --test-dir build-avx512 -L '^backends$$'

FUZZ_SECONDS ?= 20
test-fuzz: ## Fuzz each parser for FUZZ_SECONDS
	$(call install,build test sanitize)
	$(call configure,build-fuzz,-DASSAY_TESTS=ON -DASSAY_FUZZ=ON $(ASAN))
	cmake --build build-fuzz --target fuzzers
	scripts/fuzz.sh build-fuzz/fuzz $(FUZZ_SECONDS)

test-gcc: CXX := g++
test-gcc: ## Build with GCC, and run the C++ tests
	$(call install,build test)
	$(call configure,build-gcc,-DASSAY_TESTS=ON)
	cmake --build build-gcc
	$(CTEST) --test-dir build-gcc

test-highway: ## Check the kernels on a current Highway (needs micromamba)
	$(call install,build test)
	test -d build-highway/env || micromamba create -q -y -p $(CURDIR)/build-highway/env -c conda-forge 'libhwy>=1.3'
	mkdir -p build-highway/include && ln -sfn ../env/include/hwy build-highway/include/hwy
	$(call configure,build-highway,-DASSAY_TESTS=ON -DHIGHWAY_INCLUDE_DIR=$(CURDIR)/build-highway/include)
	cmake --build build-highway --target backends_test same_bits_test
	$(CTEST) --test-dir build-highway -L '^(backends|same_bits)$$'

test-all: test lint test-asan test-tsan test-neon test-avx512 test-fuzz test-gcc test-highway ## Run every check

# PEER_PYTHON may name a Python that already has bench/requirements.txt.
bench: ## Measure assay beside llama.cpp, PyTorch, ONNX Runtime and tokenizers
	$(call install,build test python bench)
	$(call configure,build,-DASSAY_TESTS=ON)
	cmake --build build --target assay assay_logits tokenizer_speed
	python3 bench/peers.py $(if $(PEER_PYTHON),--python $(PEER_PYTHON))
	$(or $(PEER_PYTHON),build/peers/venv/bin/python) bench/scorecard.py $(SCORECARD)

clean: ## Remove the build folders
	rm -rf build build-*/

help: ## List these targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1|/p' Makefile | awk -F'|' '{ printf "%-14s%s\n", $$1, $$2 }'

$(VENV)/ready: scripts/requirements.txt
	$(call install,python)
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --requirement $<
	touch $@
