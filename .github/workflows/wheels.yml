# Builds a wheel for each system and release of torch, and tries it in a new environment.
name: wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15] # x86-64 and arm64
        torch: ["2.11", "2.12", "2.13", "2.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - name: Choose the release of torch
        env:
          TORCH: ${{ matrix.torch }}
        run: perl -pi -e 's/pytorch-cpu=.*/pytorch-cpu=$ENV{TORCH}/' environment.yml
      - run: make test-dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}-torch${{ matrix.torch }}
          path: dist/*.whl
          if-no-files-found: error
