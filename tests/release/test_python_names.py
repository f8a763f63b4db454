"""Each public Python name of the release is still there, and takes the arguments that it took."""

import functools
import json
import os
import sys
import sysconfig
from pathlib import Path

import pytest

import places
from commands import output_of

SURFACE = Path(__file__).with_name("python_surface.py")
FRAMEWORKS = ["torch", "jax", "mlx", "mlx.core"]
BY_POSITION = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
BY_KEYWORD = ("POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY")


def names_in(tree, *arguments, **variables):
    surface = json.loads(output_of(sys.executable, *arguments, **variables))
    assert Path(surface["file"]).resolve() == tree / "python/loadstone/__init__.py"
    assert surface["names"]
    return surface["names"]


@functools.cache
def released_names():
    """Its native module is not built. -S leaves out the hook of today's editable install."""
    source = places.released_source()
    path = os.pathsep.join([str(source / "python"), sysconfig.get_path("purelib")])
    return names_in(source, "-S", SURFACE, "loadstone._native", *FRAMEWORKS, PYTHONPATH=path)


@pytest.fixture(scope="module")
def todays_names():
    return names_in(places.CHECKOUT, SURFACE, *FRAMEWORKS)


def breaks(released, today):
    """Says how a call that fits the released parameters may not fit today's."""
    positional = [each for each in today if each["kind"] in BY_POSITION]
    keywords = {each["name"]: each for each in today if each["kind"] in BY_KEYWORD}
    kinds = {each["kind"] for each in today}
    successors = []
    for place, old in enumerate(released):
        name, kind = old["name"], old["kind"]
        if kind.startswith("VAR_"):
            if kind not in kinds:
                yield f"*{name} is gone"
            continue
        at_its_place = positional[place] if place < len(positional) else None
        new = keywords.get(name) if kind in BY_KEYWORD else at_its_place
        if new is None:
            yield f"{name} is gone"
            continue
        successors.append(new)
        if kind in BY_POSITION and new is not at_its_place:
            yield f"{name} has moved"
        if new["required"] and not old["required"]:
            yield f"{name} has lost its default"
        elif old["default"] not in (None, new["default"]):
            yield f"the default of {name} was {old['default']}, and is {new['default']}"
    for new in today:
        if new["required"] and new not in successors:
            yield f"{new['name']} is new, and required"


@pytest.mark.parametrize("name", released_names())
def test_it_takes_what_it_took(todays_names, name):
    assert name in set(todays_names), f"{name} is gone"
    if (released := released_names()[name]) is not None:
        assert todays_names[name] is not None, f"{name} can no longer be called"
        assert list(breaks(released, todays_names[name])) == []
