"""Debian's Chromium, driven by Playwright."""

import os
import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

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


@contextmanager
def visiting(browser, url, width=WIDTHS["desk"], **options):
    """A page that runs scripts. It must fit the window, ask no other host, and log no error of its own."""
    page = browser.new_page(viewport={"width": width, "height": 800}, **options)
    page.set_default_timeout(120_000)  # only ends a hang
    hosts, noises = set(), []
    page.on("request", lambda request: hosts.add(_host(request.url)))
    page.on("pageerror", lambda error: noises.append(str(error)))
    page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else noises.append(dialog))
    page.on("console", lambda line: line.text.startswith("Failed to load") or noises.append(line.text))
    page.goto(url)
    yield page
    assert_fits(page)
    assert hosts == {_host(url)} and not noises
    page.close()


def assert_fits(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.evaluate(SPILLING) == []


def _host(url):
    return urlsplit(url).netloc.rpartition("@")[2]
