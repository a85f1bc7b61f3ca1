# What `make setup` installs into .env/ when micromamba, mamba or conda is on PATH.
# The Makefile adds what depends on the platform, such as lavapipe on Linux and MoltenVK on macOS.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch-cpu=2.13
  - torchvision
  - numpy
  - rich
  - pip
  # Build
  - clangxx=22
  - compiler-rt=22
  - lld=22
  - cmake
  - ninja
  - ccache
  - scikit-build-core>=1.1
  - python-build
  - pybind11
  - libvulkan-loader
  - libvulkan-headers
  - glslang
  - fmt
  - xxhash
  # Tests and linters
  - gtest
  - pytest
  - pytest-xdist
  - vulkan-validation-layers
  - spirv-tools
  - clang-format=22
  - clang-tools=22
  - ruff
  - mypy
