"""The manual's pages as they stand, and the examples in them."""

import re
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]

FENCED = re.compile(r"^ *```(.*)\n((?s:.*?))^ *```$", re.MULTILINE)
# The tables of cpp.md and python.md show calls on a checkpoint, in the page's language.
CALL = re.compile(r"(?<=[|,] )`((?:c\.\w+|loadstone\.open)\(.*?\))`")


@dataclass(frozen=True)
class Example:
    page: Path
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page.name}:{self.line}"


def examples_in(page):
    text = page.read_text()
    found = [(block.start(2), block[1], block[2]) for block in FENCED.finditer(text)]
    if page.stem in ("cpp", "python"):
        found += [(call.start(), page.stem, f"{call[1]};\n") for call in CALL.finditer(text)]
    return [Example(page, text.count("\n", 0, at) + 1, *rest) for at, *rest in sorted(found)]


def examples(*languages):
    found = [each for page in PAGES for each in examples_in(page) if each.language in languages]
    assert found, f"the manual has no example in {languages}"
    return found
