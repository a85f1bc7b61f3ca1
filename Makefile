# Every target builds what it needs in .env/ and build/. Nothing has to be activated.

ENV := $(CURDIR)/.env
BIN := $(ENV)/bin
# `make CONDA=` uses a venv, pip and the system's libraries even where there is a conda tool.
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
PYTHON ?= python3
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
WORKERS ?= 2

# An environment stays the kind that it was made as.
ifneq ($(wildcard .env/pyvenv.cfg),)
override CONDA :=
endif

# In a shell, not through `export`: make 3.81 on macOS looks for commands on its original PATH.
IN_ENV = PATH="$(BIN):$$PATH" CMAKE_PREFIX_PATH="$(ENV)" CMAKE_GENERATOR=Ninja \
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) CCACHE_SLOPPINESS=pch_defines,time_macros \
	$(if $(shell ls .env/bin/clang++ 2>/dev/null),CXX="$(BIN)/clang++") \
	CMAKE_CXX_COMPILER_LAUNCHER="$$(PATH="$(BIN):$$PATH" command -v ccache)"
PYTEST = OMP_NUM_THREADS=1 "$(BIN)/python" -m pytest -q -n $(WORKERS)

CPP_FILES := $(shell find src tests -name '*.cpp')
FORMATTED := $(CPP_FILES) $(shell find src tests -name '*.h' -o -name '*.glsl' -o -name '*.comp')

.PHONY: help setup demo bench dist test test-core test-asan test-tsan test-python test-modes \
	test-dist test-drivers test-macos test-portability test-integrations conformance lint format clean
.DELETE_ON_ERROR:

help:
	@echo "make demo    train PyTorch's quickstart on Keel"
	@echo "make test    run the tests: test-core, test-asan, test-tsan, test-python, test-modes"
	@echo "make bench   time Keel beside CUDA, MPS or the CPU"
	@echo "make conformance   run PyTorch's operator and module databases against the CPU"
	@echo "make test-drivers   compile the kernels with AMD's, Intel's and Apple's drivers"
	@echo "make test-macos   compile the sources for macOS, on Linux"
	@echo "make test-portability   run the tests as on Apple, and at other subgroup sizes"
	@echo "make test-integrations   train with Transformers, Lightning, torchtune and others"
	@echo "make setup   only build; then use .env/bin/python and .env/bin/keel"
	@echo "make dist    write a wheel for every supported torch, or TORCH=2.13, and an sdist to dist/"
	@echo "make lint    check formatting, clang-tidy, ruff and mypy (make format fixes the first)"
	@echo "Pass options to demo, bench, conformance, test-python, test-drivers and test-integrations with ARGS='...'."

ifneq ($(CONDA),)
PACKAGES := $(shell sed -n '/^dependencies:/,$$s/^  - //p' environment.yml)
ifeq ($(shell uname -s),Darwin)
PACKAGES += moltenvk
FROM_PIP := expecttest delocate
else
# With GCC 12's headers, a wheel runs on the libstdc++ of Debian 12 and Ubuntu 22.04.
PLATFORM := linux-$(patsubst x86_64,64,$(shell uname -m))
PACKAGES += mesa-lavapipe patchelf libstdcxx-devel_$(PLATFORM)=12 libgcc-devel_$(PLATFORM)=12
FROM_PIP := expecttest auditwheel
endif
.env/.ready: environment.yml
	"$(CONDA)" $(if $(wildcard .env/conda-meta),install,create) --yes --prefix "$(ENV)" \
		--override-channels --channel conda-forge $(foreach name,$(PACKAGES),"$(name)")
	"$(BIN)/python" -m pip install --quiet $(FROM_PIP)
	touch $@
else
.env/.ready: requirements.txt
	@command -v $${CXX:-c++} >/dev/null || \
		{ echo "Keel needs a C++20 compiler: install g++, or Xcode's command line tools."; exit 1; }
	$(PYTHON) -m venv "$(ENV)" || { echo "On Debian and Ubuntu, install python3-venv."; exit 1; }
	"$(BIN)/python" -m pip install --requirement requirements.txt
	touch $@
endif

# Folders are listed too, so that deleting a file rebuilds, as does installing another torch.
build/.installed: .env/.ready CMakeLists.txt pyproject.toml tools/target_torch.py \
		$(shell find cmake src) $(wildcard .env/lib/python*/site-packages/torch-*.dist-info)
	$(IN_ENV) python -m pip install --verbose --no-build-isolation --no-deps --editable . \
		--config-settings build-dir=build/release
	touch $@

setup: build/.installed

demo bench: setup
	"$(BIN)/keel" $@ $(ARGS)

dist: setup
	$(IN_ENV) python tools/make_dist.py $(or $(TORCH),all)

test: test-core test-asan test-tsan test-python test-modes

build/release/keel_core_tests: setup
	$(IN_ENV) cmake --build build/release --target keel_core_tests

test-core: build/release/keel_core_tests
	$< --gtest_brief=1

# The Vulkan driver is not instrumented, so what it does itself is left out.
test-asan: SANITIZE := address,undefined
test-tsan: SANITIZE := thread
test-asan test-tsan: test-%: .env/.ready
	$(IN_ENV) cmake -S . -B build/$* -DKEEL_BUILD_EXTENSION=OFF -DKEEL_SANITIZE=$(SANITIZE)
	$(IN_ENV) cmake --build build/$* --target keel_core_tests
	LSAN_OPTIONS=suppressions=tests/device/core/driver_leaks.txt:print_suppressions=0 \
		TSAN_OPTIONS=ignore_noninstrumented_modules=1:halt_on_error=1 \
		build/$*/keel_core_tests --gtest_brief=1

test-python: setup
	$(PYTEST) $(ARGS)

# One release of torch, which `make setup` has compiled for. TORCH=all builds and tries each.
test-dist: TORCH ?= installed
test-dist: dist
	$(IN_ENV) python -m pytest -q tests/wheel/test_wheel.py

AS_APPLE = rm -rf build/apple && KEEL_EMULATE=apple KEEL_CACHE_DIR="$(CURDIR)/build/apple"
END_TO_END = tests/device/test_workloads.py tests/device/cases tests/device/conformance
EMULATED := $(if $(filter Linux,$(shell uname -s)),rdna3 xe2)  # only lavapipe emulates them
AT_EACH_WIDTH = for gpu in $(EMULATED); do KEEL_DEVICE=llvmpipe $(PYTEST) --like $$gpu

test-modes: setup
	KEEL_CHECK=1 KEEL_VALIDATE=1 $(PYTEST) -m modes
	$(AS_APPLE) $(PYTEST) -m modes
	$(IN_ENV) python tests/drivers/portability.py build/apple
	LP_NATIVE_VECTOR_WIDTH=128 $(PYTEST) -m modes -k "reduce or softmax or norm or scan"
	$(AT_EACH_WIDTH) tests/drivers/test_widths.py || exit; done

# The whole of what test-modes samples. Lavapipe's widths give subgroups of 4, and none.
test-portability: setup
	$(AS_APPLE) $(PYTEST)
	$(IN_ENV) python tests/drivers/portability.py build/apple --complete
	for width in 128 64; do LP_NATIVE_VECTOR_WIDTH=$$width $(PYTEST) $(END_TO_END) || exit; done
	$(AT_EACH_WIDTH) $(patsubst %,tests/device/ops/test_%.py,attention norm reduce softmax) || exit; done

# It unpacks Mesa from Debian into build/drivers/, and installs nothing.
test-drivers: setup
	$(IN_ENV) python tests/drivers/compilers.py $(ARGS)

test-macos: .env/.ready
	$(IN_ENV) python tests/drivers/macos.py build/macos

# torchtune needs old releases of some packages, so the libraries get a venv that sees .env/'s.
# PyPI's torchaudio links CUDA, which a CPU-only torch lacks, so its optional extension is removed.
LIBRARIES := build/integrations
SITE = -c 'import sysconfig; print(sysconfig.get_path("purelib"))'
$(LIBRARIES)/.ready: tests/integrations/requirements.txt .env/.ready
	"$(BIN)/python" -m venv --clear --without-pip $(LIBRARIES)
	echo "import site; site.addsitedir('$$("$(BIN)/python" $(SITE))')" \
		> "$$($(LIBRARIES)/bin/python $(SITE))/keel_environment.pth"
	$(LIBRARIES)/bin/python -m pip install --quiet --no-compile --requirement $<
	rm -f $(LIBRARIES)/lib/*/site-packages/torchaudio/lib/*.so
	touch $@

test-integrations: setup $(LIBRARIES)/.ready
	OMP_NUM_THREADS=1 $(LIBRARIES)/bin/python -m pytest -q tests/integrations $(ARGS)

conformance: setup
	PYTHONPATH=tests/device "$(BIN)/python" -m conformance $(or $(ARGS),--support docs/reference/support.md)

# clang-tidy reads the build's precompiled headers, so the build comes first.
lint: build/release/keel_core_tests
	"$(BIN)/ruff" format --check
	"$(BIN)/ruff" check
	"$(BIN)/mypy"
	@echo clang-format && "$(BIN)/clang-format" --dry-run --Werror $(FORMATTED)
	@echo clang-tidy && echo $(CPP_FILES) | \
		xargs -n 4 -P $(JOBS) "$(BIN)/clang-tidy" --quiet -p build/release

format: .env/.ready
	"$(BIN)/ruff" format
	@"$(BIN)/clang-format" -i $(FORMATTED)

clean:
	rm -rf build
