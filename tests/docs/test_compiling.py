"""The C and C++ examples compile against the public headers, and the CMake ones configure."""

import subprocess

import pytest

from manual import HERE, ROOT, examples

PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(engine CXX)
add_executable(engine engine.cpp)
"""


def check_syntax(source, *compiler):
    flags = ["-fsyntax-only", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include", f"-I{HERE}", "-"]
    subprocess.run([*compiler, *flags], input=source, text=True, check=True)


def located(example):
    return f'#line {example.line} "{example.page}"\n{example.text}'


@pytest.mark.parametrize("example", examples("c"), ids=str)
def test_c(example):
    check_syntax(located(example), "cc", "-xc", "-std=c99", "-Wpedantic")


def test_cpp():
    """Most are the body of a function. They are one unit, since the headers take the time."""
    source = '#include "assumed.h"\n'
    for number, each in enumerate(examples("cpp")):
        if "int main()" in each.text:
            source += located(each).replace("int main()", f"void program_{number}()")
            continue
        page = each.page.stem.lower().replace("-", "_")
        source += f"namespace {page}_md {{ void example_{number}() {{\n{located(each)}}} }}\n"
    # A fragment's results are for the reader to use.
    unused = ["-Wno-unused-variable", "-Wno-unused-but-set-variable"]
    check_syntax(source, "c++", "-xc++", "-std=c++20", *unused)


@pytest.mark.parametrize("example", examples("cmake"), ids=str)
def test_cmake(example, program, tmp_path):
    """scripts/test-install goes on to build and run such projects."""
    prefix = tmp_path / "prefix"
    if "find_package" in example.text:
        subprocess.run(["cmake", "--install", program.parents[1], "--prefix", prefix], check=True)
    (tmp_path / "engine.cpp").touch()
    (tmp_path / "CMakeLists.txt").write_text(PROJECT + example.text)
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DFETCHCONTENT_SOURCE_DIR_LOADSTONE={ROOT}"]
    options += ["-DFETCHCONTENT_FULLY_DISCONNECTED=ON", "-GNinja"]
    subprocess.run(["cmake", "-S", tmp_path, "-B", tmp_path / "build", *options], check=True)
