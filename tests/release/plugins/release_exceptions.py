"""A pytest plugin that applies exceptions.txt to one whole suite: each test there must fail."""

import re
from pathlib import Path

import pytest

LISTS = Path(__file__).resolve().parents[1]
LINE = re.compile(
    r"(?P<commit>\S+) +(?P<test>(?P<suite>tests/(cli|python|remote|release))/\S.*?)"
    r" +# *(?P<reason>\S.*)"
)


def entries(name):
    lines = map(str.strip, (LISTS / name).read_text().splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def exceptions():
    """Every line is checked in every run, since a mistyped one may belong to none."""
    commits = [line.split()[0] for line in entries("commits.txt")]
    for line in entries("exceptions.txt"):
        if not (exception := LINE.fullmatch(line)):
            raise pytest.UsageError(f"exceptions.txt: this is not `COMMIT TEST  # REASON`: {line}")
        if exception["commit"] not in commits:
            raise pytest.UsageError(f"exceptions.txt: commits.txt lacks the commit of: {line}")
        yield exception


def pytest_addoption(parser):
    parser.addoption("--release", help="the commit whose exceptions apply")


def pytest_collection_modifyitems(config, items):
    for exception in exceptions():
        if (exception["commit"], [exception["suite"]]) != (config.option.release, config.args):
            continue
        name = exception["test"]
        named = [item for item in items if name in (item.nodeid, item.nodeid.partition("[")[0])]
        if not named:
            raise pytest.UsageError(f"exceptions.txt: there is no test {name}")
        for item in named:
            reason = f"exceptions.txt expects a failure: {exception['reason']}"
            runs = not exception["reason"].startswith("Not run:")
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True, run=runs))
