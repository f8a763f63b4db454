"""What the pages point at exists, and no example escapes the other tests in this folder."""

import json
import re
import subprocess

import pytest

from manual import FENCED, PAGES, ROOT, examples, examples_in

CHECKED = {"c", "cmake", "console", "cpp", "go", "json", "python", "sh"}
FOLDERS = r"\.ci|bench|capi|cli|cmake|examples|fuzz|go|include|python|scripts|src|tests"

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_every_block_is_checked_or_is_text(page):
    assert not re.search("```|~~~", prose(page)), "a fence is not understood"
    unchecked = [str(each) for each in examples_in(page) if each.language not in {*CHECKED, "text"}]
    assert unchecked == [], "mark output as ```text, or write a check for the language"


@each_page
def test_links_resolve(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / (path or page.name)
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https?://)([^)]*)\)", prose(page))
    assert [link for link in links if not resolves(link)] == []


@each_page
def test_the_paths_in_this_repository_exist(page):
    paths = re.findall(rf"(?<![\w./<-])(?:{FOLDERS})/[\w./-]*\w", page.read_text())
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_readme_leads_to_every_page():
    readme, *others = PAGES
    assert [page.name for page in others if f"(docs/{page.name})" not in prose(readme)] == []


@pytest.mark.parametrize("example", examples("sh"), ids=str)
def test_shell_parses(example):
    subprocess.run(["bash", "-n"], input=example.text, text=True, check=True)


@pytest.mark.parametrize("example", examples("json"), ids=str)
def test_json_parses(example):
    assert json.loads(example.text)


def test_the_page_on_the_command_line_has_the_programs_flags(cli):
    def flags(text):
        return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))

    page = (ROOT / "docs/cli.md").read_text()
    commands = re.findall(r"^  ([a-z]+)  ", cli("--help").stdout, re.MULTILINE)
    commands += re.findall(r"^`loadstone (\w+)`", cli("--help").stdout, re.MULTILINE)  # The footer.
    assert set(commands) == set(re.findall(r"^\| \[`loadstone (\w+)", page, re.MULTILINE))
    helps = [cli("--help"), *(cli(command, "--help") for command in commands)]
    assert flags(page) == flags("".join(each.stdout for each in helps))


def test_the_families_are_the_programs(cli):
    known = json.loads(cli("architectures", "--json").stdout)["architectures"]
    rows = re.findall(r"^\| (\w+) \| (`.*`) \|$", (ROOT / "docs/families.md").read_text(), re.M)
    listed = [(kind.lower(), name) for kind, names in rows for name in names.split(", ")]
    assert sorted(listed) == sorted((each["kind"], f"`{each['name']}`") for each in known)
    assert f"[{len(known)} families]" in PAGES[0].read_text()


def test_the_tables_and_the_chart_of_speed_are_those_of_the_figures(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    from harness import publish

    pages = publish.pages(json.loads(publish.FIGURES.read_text()))
    assert pages == {path: path.read_text() for path in pages}
    assert sum(len(publish.GENERATED.findall(text)) for text in pages.values()) == 4


def test_the_tables_and_the_chart_of_quality_are_those_of_the_figures(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    from harness import quality_publish as publish

    pages = publish.pages(json.loads(publish.FIGURES.read_text()))
    assert pages == {path: path.read_text() for path in pages}
    assert len(publish.GENERATED.findall(pages[publish.PAGE])) == 1
