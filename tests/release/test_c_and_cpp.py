"""The release's C and C++ programs compile and run today, and its C binaries run as they are."""

import re

import pytest

import places
from commands import output_of, using

C = ["cc", "-Werror=implicit-function-declaration", "-Werror=incompatible-pointer-types"]
COMPILERS = {".c": [*C, "-std=c11"], ".cpp": ["c++", "-std=c++20"]}
# A name -> its sources in the release, its other packages, and its arguments after the model.
C_PROGRAMS = {
    "consumer.c": (["tests/install/consumer.c"], [], []),
    "capi_test": (["tests/capi/capi_test.c", "tests/capi/frozen.c"], [], []),
}
PROGRAMS = C_PROGRAMS | {
    "consumer.cpp": (["tests/install/consumer.cpp"], [], []),
    "tour": (["examples/tour.cpp"], [], ["half.safetensors"]),
    "decode": (
        ["examples/decode/main.cpp", "examples/decode/request.cpp"],
        ["eigen3"],
        ["--tokens", "1,2,3", "--generate", "4"],
    ),
}


def with_growth_allowed(source, folder):
    """frozen.c says that a struct which starts with `size` may grow, but asserts its exact size."""
    if source.name != "frozen.c":
        return source
    sized = r"^SIZE\((\w+), (\d+)\);(?=\nFIELD\(\1, size, 0, 8\))"
    at_least = r'_Static_assert(sizeof(\1) >= \2, "\1");'
    (folder / source.name).write_text(re.sub(sized, at_least, source.read_text(), flags=re.M))
    return folder / source.name


def build(name, prefix, folder):
    """With no rpath, so that LD_LIBRARY_PATH alone picks the library that it runs on."""
    names, packages, _ = PROGRAMS[name]
    cflags, libs = (
        output_of("pkg-config", option, "loadstone", *packages, **using(prefix)).split()
        for option in ("--cflags", "--libs")
    )
    sources = [with_growth_allowed(places.released_source() / each, folder) for each in names]
    compiler = COMPILERS[sources[0].suffix]
    objects = [f"{source.stem}.o" for source in sources]
    for source, target in zip(sources, objects, strict=True):
        # Paths relative to the temporary folder would differ from run to run.
        command = ["ccache", *compiler, *cflags, "-c", source, "-o", target]
        output_of(*command, cwd=folder, CCACHE_BASEDIR="")
    output_of(compiler[0], *objects, *libs, "-pthread", "-lm", "-o", "program", cwd=folder)
    return folder / "program"


def run_on_todays_library(program, *arguments):
    today = places.todays_prefix()
    variables = using(today) | {"LD_BIND_NOW": 1}
    assert f"=> {today}/lib/libloadstone.so" in output_of("ldd", program, **variables)
    output_of(program, *arguments, cwd=program.parent, **variables)


def c_symbols(prefix):
    """With their versions, which a linked program asks for too."""
    table = output_of("nm", "--dynamic", "--defined-only", prefix / "lib/libloadstone.so")
    return {word.replace("@@", "@") for word in table.split() if word.startswith("loadstone_")}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_released_source_compiles_and_runs(name, tiny_model, tmp_path):
    program = build(name, places.todays_prefix(), tmp_path)
    run_on_todays_library(program, tiny_model, *PROGRAMS[name][2])


@pytest.mark.parametrize("language", ["C", "CXX"])
def test_a_released_cmake_project_builds_and_runs(language, tiny_model, tmp_path):
    options = {
        "WAY": "find_package",
        "LANGUAGE": language,
        "CMAKE_PREFIX_PATH": places.todays_prefix(),
        f"CMAKE_{language}_COMPILER_LAUNCHER": "ccache",
    }
    project = places.released_source() / "tests/install"
    definitions = [f"-D{name}={value}" for name, value in options.items()]
    output_of("cmake", "-S", project, "-B", tmp_path, "-G", "Ninja", *definitions)
    output_of("cmake", "--build", tmp_path, CCACHE_BASEDIR="")
    run_on_todays_library(tmp_path / "consumer", tiny_model)


@pytest.mark.parametrize("name", C_PROGRAMS)
def test_a_c_binary_of_the_release_runs_without_relinking(name, tiny_model, tmp_path):
    program = build(name, places.released_prefix(), tmp_path)
    run_on_todays_library(program, tiny_model, *PROGRAMS[name][2])


def test_every_released_c_symbol_is_exported():
    released = c_symbols(places.released_prefix())
    assert released
    assert sorted(released - c_symbols(places.todays_prefix())) == []
