import shutil

import pytest
from playwright.sync_api import sync_playwright
from prerequisites import missing


@pytest.fixture(scope="session")
def browser():
    program = shutil.which("chromium")
    if not program:
        missing("Chromium is absent; `scripts/setup browser` installs it")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A script's error, a dialog or a request for anything but the page fails the test."""
    faults = []
    page = browser.new_page(viewport={"width": 1280, "height": 900}, offline=True)
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.url.endswith("page.html") or faults.append(request))
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def show(cli, page, tmp_path):
    """Runs a command with `--html`, and opens its page."""

    def run(*arguments, status=0):
        cli(*arguments, "--html", tmp_path / "page.html", status=status)
        page.goto((tmp_path / "page.html").as_uri())

    return run
