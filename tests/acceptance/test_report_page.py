"""The report, in a real browser."""

import re

import pytest

from tests.support.browser import WIDTHS, opened
from tests.support.data import columns
from tests.support.jobs import fit
from tests.support.plots import JAPANESE, ODD, SCRIPT
from tests.support.posteriors import fetch, parameters, sampled

WINE = {"formula": "rating ~ temperature + contact + (1 | judge)", "data": columns("wine")}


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


ELEVEN = {
    "formula": "y ~ x + arm",
    "weights": "n",
    "data": [
        {"y": y, "x": x, "arm": arm, "n": 5 + (x * y + len(arm) * y) // 9}
        for y in range(11)
        for x in range(8)
        for arm in ("drug", "placebo")
    ],
}
SMALLEST_TEXT = """() => Math.min(...[...document.querySelectorAll("figure text")].map(
    text => parseFloat(text.getAttribute("font-size")) * text.ownerSVGElement.getScreenCTM().a))"""
POINTS_IN_PIXEL = 0.75


@pytest.mark.parametrize("body", [ELEVEN, JAPANESE], ids=["11 categories", "Japanese"])
def test_plot_text_is_legible_on_a_phone_and_in_print(browser, http, body):
    with opened(browser, report_url(http, fit(http, body | {"method": "ml"})), WIDTHS["phone"]) as page:
        assert page.evaluate(SMALLEST_TEXT) >= 10.5
        page.emulate_media(media="print")
        assert page.evaluate(SMALLEST_TEXT) * POINTS_IN_PIXEL >= 8


def test_a_served_report_links_to_the_service_and_to_its_table_and_plots(browser, http, wine):
    with opened(browser, report_url(http, wine)) as page:
        links = page.locator("a").evaluate_all("links => links.map(link => link.href)")
    root = str(http.base_url.join("/"))
    assert {root, f"{root}docs"} <= set(links)
    chosen = [link for link in links if "format=png" not in link and "format=svg" not in link]
    assert len(chosen) > 12 and all(http.get(link).status_code == 200 for link in chosen)
    assert "<a " not in fetch(http, wine, "report").text  # a saved copy could follow none


def test_the_methods_paragraph_gives_the_sampler_and_the_versions(browser, http, wine):
    result = wine["result"]
    with opened(browser, report_url(http, wine)) as page:
        paragraph = page.inner_text("#methods")
    assert "4 chains of 1,000 draws" in paragraph and "(seed 1)" in paragraph
    assert f"R-hat was {result['diagnostics']['max_rhat']:.3f}" in paragraph
    assert all(words in paragraph for words in [*result["model"]["priors"].values(), "Carpenter, B."])
    assert all(version in paragraph for version in result["model"]["versions"].values())
