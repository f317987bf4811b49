"""Debian's Chromium, driven by Playwright."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

WIDTHS = {"phone": 360, "desk": 1280}
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]

# The text that reaches past either side of the window, where it would be cut off or need scrolling.
SPILLING = """() => [...document.querySelectorAll("main *")].filter(element => {
    const box = element.getBoundingClientRect();
    return !element.children.length && element.textContent && (box.left < 0 || box.right > innerWidth);
}).map(element => element.textContent)"""


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None and not os.environ.get("CI"):
        pytest.skip("Chromium is not on PATH.")
    assert path, "CI must have Chromium on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@contextmanager
def opened(browser, url, width=WIDTHS["desk"], **options):
    """The page, which must fit the window, ask for nothing but itself, run nothing and log no error."""
    page = browser.new_page(viewport={"width": width, "height": 800}, **options)
    requests, noises = set(), []
    page.on("request", lambda request: request.is_navigation_request() or requests.add(request.url))
    page.on("console", lambda message: noises.append(message.text))
    page.on("dialog", lambda dialog: noises.append(dialog.message) or dialog.dismiss())
    assert page.goto(url).ok
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate(SPILLING) == []
    assert page.locator("script, img, link, iframe").count() == 0
    yield page
    assert not requests and not noises
    page.close()
