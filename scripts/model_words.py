"""Checks that the byte engine names no tensor and no config key: model_words.py SOURCE...

The words that it refuses come from the tables of families and schemes, so a new row extends the
check. It is run from the repository's root, and the paths are relative to that.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from layers import LIBRARY

BYTE_ENGINE = LIBRARY[1 : LIBRARY.index("src/schemes")]
TABLES = ("src/schemes", "src/models")
# Of the tables' other words, only those with an underscore are taken: `norm` is also plain English.
PLAIN_WORDS = {"weight", "bias", "scales", "biases", "qweight", "qzeros", "layers", "blk"}
COMMENT_OR_LITERAL = re.compile(r"""//.*|'(?:\\.|[^'\\])'|"((?:\\.|[^"\\])*)\"""")
NAME = re.compile(r"[\w.*{}]+")


def words_in_literals(source: Path) -> Iterator[tuple[int, str]]:
    """The words between the dots of each string that is one name, and not a message or a file's."""
    for number, line in enumerate(source.read_text().splitlines(), 1):
        for literal in COMMENT_OR_LITERAL.findall(line):
            if NAME.fullmatch(literal) and not literal.endswith((".json", ".jinja")):
                yield from ((number, word.strip("*")) for word in literal.split("."))


def main() -> int:
    sources = [Path(argument) for argument in sys.argv[1:]]

    def within(folders: list[str] | tuple[str, ...]) -> list[Path]:
        return [source for source in sources if any(map(source.is_relative_to, folders))]

    tabled = {word for source in within(TABLES) for _, word in words_in_literals(source)}
    refused = PLAIN_WORDS | {word for word in tabled if "_" in word.strip("_") and word.islower()}
    refused.remove("metadata_bytes")  # One of `Limits`, which errors name in every layer.
    found = [
        f'{source}:{number}: "{word}" names a tensor or a config key; it belongs in a table'
        for source in within(BYTE_ENGINE)
        for number, word in words_in_literals(source)
        if word in refused
    ]
    print(*found, f"model words: {len(refused)} words, {len(found)} faults", sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
