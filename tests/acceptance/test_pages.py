"""The report and the home page, in a real browser."""

import os
import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from ordfit.store import leases
from ordfit.store.records import Failure
from tests.support.api import api, migrated_database, problem
from tests.support.data import columns
from tests.support.jobs import submit
from tests.support.plots import ODD, SCRIPT
from tests.support.posteriors import fetch, parameters, sampled

WIDTHS = {"phone": 360, "desk": 1280}
WINE = {"formula": "rating ~ temperature + contact + (1 | judge)", "data": columns("wine")}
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


@pytest.fixture(scope="module")
def wine(http):
    return sampled(http, WINE | {"name": "Bitterness of wine"})


@pytest.fixture(scope="module")
def odd(http):
    return sampled(http, ODD)


def report_url(http, job):
    return str(http.base_url.join(job["links"]["report"]))


@pytest.mark.parametrize("width", WIDTHS.values(), ids=WIDTHS)
def test_the_report_opens_with_trust_and_findings_and_then_gives_the_figures(browser, http, wine, width):
    with opened(browser, report_url(http, wine), width) as page:
        trust, findings = page.locator("h2").all_inner_texts()[:2]
        assert "can be trusted" in trust and findings == "What it found"
        slope = parameters(wine)["b[contact=yes]"]
        assert slope["meaning"] in page.inner_text("#findings")
        cells = page.locator("tr", has_text="b[contact=yes]").locator("td").all_inner_texts()
        assert cells[0] == f"{slope['estimate']:.2f}"
        assert cells[2] == f"{slope['lower']:.2f} to {slope['upper']:.2f}"
        assert page.locator("figure svg").count() == page.locator("figure").count() == 8


@pytest.mark.parametrize("width", WIDTHS.values(), ids=WIDTHS)
def test_a_column_named_script_stays_text(browser, http, odd, width):
    with opened(browser, report_url(http, odd), width) as page:
        assert page.inner_text("h1") == SCRIPT and page.title().startswith(SCRIPT)
        assert f"b[{SCRIPT}=datum.x + 1]" in page.inner_text("table")
        assert "{{ 7 * 7 }}" in page.inner_text("table")
        assert SCRIPT in page.locator("svg text").all_text_contents()
    with opened(browser, str(http.base_url), width) as page:
        assert page.locator(f"h2 a[href*='{odd['id']}']").inner_text() == SCRIPT


def test_a_saved_report_needs_no_service_and_prints(browser, http, wine, tmp_path):
    response = fetch(http, wine, "report")
    assert "default-src 'none'" in response.headers["content-security-policy"]
    assert "unsafe" not in response.headers["content-security-policy"]
    saved = tmp_path / "report.html"
    saved.write_bytes(response.content)
    with opened(browser, saved.as_uri(), offline=True) as page:
        assert page.evaluate("getComputedStyle(document.querySelector('.verdict')).borderLeftWidth") == "4px"
        assert 3 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 7


def test_an_svg_opens_by_itself(browser, http, odd):
    page = browser.new_page()
    page.goto(str(http.base_url.join(f"/v1/jobs/{odd['id']}/plots/effects")))
    assert SCRIPT in page.locator("text").all_text_contents()
    assert page.locator("script, parsererror").count() == 0


def test_the_home_page_leads_to_a_report(browser, http, wine):
    with opened(browser, str(http.base_url)) as page:
        page.locator(f"a[href*='{wine['id']}']", has_text="Report").click()
        page.wait_for_url("**/report")
        assert page.inner_text("h1") == "Bitterness of wine"


def test_the_home_page_guides_a_newcomer_and_follows_their_own_jobs(browser, backends, tmp_path):
    with api(tmp_path, migrated_database(backends), backends.redis_url) as service:
        key = service.new_key()
        login = {"http_credentials": {"username": "any", "password": key}}
        with service.client(service.new_key()) as stranger:
            submit(stranger, WINE | {"name": "Another owner's"})
        service.write(leases.claim, "another worker", 600)
        with opened(browser, service.url, WIDTHS["phone"], **login) as page, service.client(key) as http:
            assert page.inner_text("h1") == "No jobs yet"
            example = re.search(r"-d '(.*)'", page.locator("pre").first.inner_text())[1]
            job = http.post("/v1/jobs", content=example, headers={"Content-Type": "application/json"}).json()
            problem(http.get(f"/v1/jobs/{job['id']}/report"), 409)

            lease = service.write(leases.claim, "worker", 600)
            service.write(leases.renew, lease, 600, ("sampling", 0.4))
            page.reload()
            assert page.locator(".jobs li").count() == 1 and "sampling, 40%" in page.inner_text(".jobs")
            assert page.get_attribute("progress", "value") == "0.4"

            service.write(leases.fail, lease, Failure("separation", f"No estimate exists for {SCRIPT}."))
            page.wait_for_selector(".status.failed")  # the page reloads itself until every job has ended
            assert f"No estimate exists for {SCRIPT}." in page.inner_text(".jobs")
            assert page.locator("meta[http-equiv=refresh]").count() == 0
