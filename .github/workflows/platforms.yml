# Builds, tests and packages on each real system. .ci/run has the peers and the linters.
name: Platforms

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: linux-x86_64, runner: ubuntu-24.04, target: linux }
          - { name: linux-arm64, runner: ubuntu-24.04-arm, target: linux }
          - { name: macos-arm64, runner: macos-26, target: macos }
          - { name: windows-x86_64, runner: windows-2025, target: windows, shell: "msys2 {0}" }
    defaults:
      run:
        shell: ${{ matrix.shell || 'bash' }}
    env:
      CMAKE_GENERATOR: Ninja
      LOADSTONE_TARGET: ${{ matrix.target }}
    steps:
      - run: git config --global core.autocrlf false
        shell: bash
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - if: matrix.target == 'linux'
        run: sudo apt-get update && sudo apt-get install --yes zsh fish
      - if: matrix.target == 'windows'
        uses: msys2/setup-msys2@v2
        with:
          msystem: UCRT64
          path-type: inherit
          pacboy: gcc:p cmake:p ninja:p curl:p openssl:p
      - name: Build, and fetch what is missing
        run: |
          cmake -B build/native -DCMAKE_BUILD_TYPE=Release -DLOADSTONE_BUILD_TESTS=ON
          cmake --build build/native
      - name: C++ and C tests
        run: ctest --test-dir build/native --parallel 2 --output-on-failure
      - name: Command-line tests
        run: |
          python -m pip install --requirement scripts/requirements/test.txt
          tests=(tests/cli)
          # The others drive the program through Unix's terminals and limits.
          [[ $LOADSTONE_TARGET != windows ]] || tests=(tests/cli/test_{convert,diff,formats,gguf,print,quantize,verify}.py)
          LOADSTONE_BIN=build/native/bin/loadstone python -m pytest -q -rfEs "${tests[@]}"
      - name: The wheel for this system, and its tests
        if: matrix.target != 'windows'
        run: |
          python -m pip wheel . --no-deps --wheel-dir dist --config-settings=wheel.py-api=cp312 \
            --config-settings=cmake.define.LOADSTONE_FETCH_PREFIX="$PWD/build/native/dependencies"
          python -m pip install dist/*.whl
          LOADSTONE_BIN=build/native/bin/loadstone python -m pytest -q -rfEs tests/python
      - run: cmake --install build/native --prefix dist/installed
      - uses: actions/upload-artifact@v4
        with:
          name: built-on-${{ matrix.name }}
          path: dist

  msvc:
    runs-on: windows-2025
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: ilammy/msvc-dev-cmd@v1
      - uses: ilammy/setup-nasm@v1
      - name: Build the library and the program, and run that
        shell: pwsh
        run: |
          $PSNativeCommandUseErrorActionPreference = $true
          cmake --preset release -DCMAKE_CXX_COMPILER=cl -DCMAKE_C_COMPILER=cl
          cmake --build --preset release
          build/release/bin/loadstone verify examples/tiny-model

  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: scripts/package dist
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: dist

  run-packages:
    needs: package
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: linux-x86_64, runner: ubuntu-24.04 }
          - { name: linux-arm64, runner: ubuntu-24.04-arm }
          - { name: macos-arm64, runner: macos-15 }
          - { name: windows-x86_64, runner: windows-2025 }
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
      - name: Convert a model from the Hub
        run: |
          cmake -E tar xf loadstone-*-${{ matrix.name }}.*
          cd loadstone-*-${{ matrix.name }}/
          ./loadstone convert hf://HuggingFaceTB/SmolLM2-135M-Instruct m.gguf --quantize Q4_K_M
          ./loadstone verify m.gguf
          cmake -E sha256sum m.gguf | cut -c1-64 >../hash
      - uses: actions/upload-artifact@v4
        with:
          name: hash-${{ matrix.name }}
          path: hash

  same-bytes:
    needs: run-packages
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: hash-*
      - run: test "$(cat hash-*/hash | sort -u | wc -l)" = 1
