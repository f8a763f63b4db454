# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154  # It shares variables with common.sh and with its users.
#
# Builds for other systems, for scripts/cross and scripts/package.

# use_target TARGET: sets $target, its build $tree, its $program and that program's $emulator.
use_target() {
  target=$1 tree=$build_root/cross-$1 toolchain=$1 level=zig emulator=()
  program=$tree/bin/loadstone
  case $1 in
    arm64 | windows) level=$1 emulator=("$root/scripts/emulate" "$1") ;;&
    windows) program+=.exe ;;
    plain) toolchain=manylinux ;;
  esac
  fetch_prefix=$cache/dependencies/$toolchain
  target_options=(-DCMAKE_TOOLCHAIN_FILE="$root/cmake/toolchains/$toolchain.cmake"
    -DLOADSTONE_FETCH_PREFIX="$fetch_prefix"
    -DCMAKE_CROSSCOMPILING_EMULATOR="$(IFS=';' && echo "${emulator[*]:-env}")")
  [[ $target != plain ]] || target_options+=(-DLOADSTONE_SYSTEM=plain)
  # Of the CUDA toolkit only one header is needed, which is the same for every system.
  local cuda=${CUDA_HOME:-/usr/local/cuda}/include
  [[ $target != manylinux || ! -f $cuda/cuda.h ]] ||
    target_options+=(-DLOADSTONE_CUDA_INCLUDE_DIR="$cuda")
}

# set_up_target: installs its tools, and adds the dependencies' sources to $target_options.
set_up_target() {
  "$root/scripts/setup" "$level"
  [[ ! -d $sources ]] || target_options+=(-DLOADSTONE_FETCH_SOURCES="$sources")
}

# configure_target FOLDER CMAKE_OPTION...
configure_target() {
  set_up_target
  step "Configuring for $target, and building the dependencies if they are not built"
  configure release -B "$1" "${target_options[@]}" "${@:2}"
}

# build_target FOLDER [CMAKE_TARGET...]
build_target() {
  step "Building for $target"
  GLIBC_TUNABLES=$huge_pages cmake --build "$1" --parallel "$(nproc)" ${2:+--target "${@:2}"}
}

build_program() {
  [[ -f $program ]] || configure_target "$tree"
  build_target "$tree" loadstone_cli
}

# build_wheel PYTHON_VERSION SOURCE BUILD_FOLDER OUT: after `scripts/setup package`. The module
# leaves Python's symbols to the program that loads it, so this machine's Python serves for macOS too.
build_wheel() {
  local environment=$package_envs/$1 options
  set_up_target
  step "Building a wheel for $target, with Python $1"
  options=("${target_options[@]}" -Dnanobind_DIR="$("$environment/bin/python" -m nanobind --cmake_dir)")
  [[ $target != macos ]] || options+=(-DPython_NumPy_INCLUDE_DIR="$package_envs/macos/numpy/_core/include")
  pip_build "$environment" "$3" wheel --no-build-isolation --no-deps --wheel-dir "$4" "$2" \
    --config-settings=wheel.py-api=cp312 "${options[@]/#-D/--config-settings=cmake.define.}"
}
