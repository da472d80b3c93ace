"""Headless Chromium, from the PATH."""

import shutil
from contextlib import contextmanager

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
TIMEOUT = 30_000  # milliseconds; only a failing test waits this long
DOUBLE_TAP = 800  # milliseconds after a press, for which the page takes no command


@contextmanager
def chromium(*flags):
    if not CHROMIUM:
        pytest.skip("the page's tests need chromium or chromium-browser on the PATH")
    driver = pytest.importorskip("playwright.sync_api", reason="the page's tests need Playwright")
    driver.expect.set_options(timeout=TIMEOUT)
    with (
        driver.sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM, args=[*FLAGS, *flags]) as browser,
    ):
        yield browser


def press(page, name, within="body"):
    """A deliberate press: the page's clock first skips the time in which it would be a slip."""
    page.clock.fast_forward(DOUBLE_TAP)
    page.locator(within).get_by_role("button", name=name, exact=True).click()


@contextmanager
def visit(browser, link, **options):
    """A tab on the link. Any error in its console fails the test, but for a refused request."""
    errors = []

    def note(line):
        if line.type == "error" and not line.text.startswith("Failed to load resource"):
            errors.append(line.text)

    with browser.new_context(**options) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("console", note)
        page.clock.install()  # it keeps time as usual, but `press` can put it forward
        page.goto(link)
        yield page
    assert not errors
