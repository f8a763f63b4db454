# shellcheck shell=bash
# shellcheck disable=SC2034  # The scripts that source this file use its variables.
#
# What the scripts share. They read these variables from the environment:
#   LOADSTONE_BUILD_ROOT   where the builds go, one folder each (default: build/)
#   LOADSTONE_WERROR       ON makes compiler warnings errors (default: OFF)
#   XDG_CACHE_HOME         Python environments and benchmark models go in its loadstone/ folder

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build_root=$(realpath -m "${LOADSTONE_BUILD_ROOT:-$root/build}")
cache=$(realpath -m "${XDG_CACHE_HOME:-$HOME/.cache}/loadstone")
tools_env=$cache/tools # Light: pytest, numpy, safetensors and the Python linters.
peers_env=$cache/peers # Heavy: torch, MLX and the other loaders.
gpu_env=$cache/gpu     # torch with CUDA.
package_envs=$cache/package # Each Python that the wheel is built with, and an old glibc.
sources=$cache/sources # Of the dependencies, for builds that compile them.
huge_pages=glibc.malloc.hugetlb=1 # Spares the compilers many page faults.

# ccache then sees relative paths, so that a clone elsewhere can use this checkout's objects.
export CCACHE_BASEDIR=$root
# scripts/setup leaves Python's modules to be compiled on their first import, which must be kept.
unset PYTHONDONTWRITEBYTECODE

step() { printf '\n== %s\n' "$*"; }

fail() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

# Prints the comment at the top of the running script.
usage() { sed -n '2,/^$/s/^# \?//p' "$0"; }

# Runs a command, and shows its output only if it fails.
quietly() {
  local output status=0
  output=$("$@" 2>&1) || status=$?
  ((status == 0)) || printf '%s\n' "$output" >&2
  return "$status"
}

# Sets $scratch to a new folder that goes when the script ends.
make_scratch() {
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
}

# configure PRESET [CMAKE_OPTION...]: in $build_root/PRESET, unless an option is another -B.
configure() {
  quietly cmake -S "$root" --preset "$1" -B "$build_root/$1" \
    -DLOADSTONE_WERROR="${LOADSTONE_WERROR:-OFF}" "${@:2}"
}

# build PRESET [TARGET...]
build() {
  step "Building $*"
  configure "$1"
  GLIBC_TUNABLES=$huge_pages \
    cmake --build "$build_root/$1" --parallel "$(nproc)" ${2:+--target "${@:2}"}
}

# pip_build ENVIRONMENT FOLDER COMMAND ARGUMENT...: a pip command that builds this project in
# FOLDER. It has the compiler and the flags of `build`, so ccache serves the library's objects.
pip_build() {
  CXX=${CXX:-c++} CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) quietly "$1/bin/python" -m pip "${@:3}" \
    --config-settings=build-dir="$2" \
    --config-settings=cmake.define.LOADSTONE_WERROR="${LOADSTONE_WERROR:-OFF}"
}

# install_package ENVIRONMENT: an editable install. Only changes to C++ need another.
install_package() {
  step "Building the Python package for $1"
  pip_build "$1" "$build_root/python-${1##*/}" install --no-build-isolation --no-deps \
    --editable "$root"
}

# run_ctest PRESET [LAUNCHER...]
run_ctest() {
  step "C++ tests ($1)"
  "${@:2}" ctest --test-dir "$build_root/$1" --parallel "$(nproc)" --output-on-failure \
    --no-tests=error
}

# run_pytest ENVIRONMENT PRESET ARGUMENT...: against that preset's loadstone program.
run_pytest() {
  (cd "$root" &&
    LOADSTONE_BIN=$build_root/$2/bin/loadstone "$1/bin/python" -m pytest -q -rfEs "${@:3}")
}
