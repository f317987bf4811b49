"""From a file to a report through the form, in a real browser."""

import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from uuid import UUID

import pytest

from ordfit.results.storage.design_format import decode_design
from ordfit.store.queue import parts
from tests.support.browser import WIDTHS, assert_fits, visiting
from tests.support.plots import SCRIPT

DATA = Path(__file__).parents[1] / "data"
FORMULA = "rating ~ group + age"
AGREEMENT = ["Strongly disagree", "Disagree", "Neither agree nor disagree", "Agree", "Strongly agree"]
# The survey's 135 complete rows, by clm.
SLOPES, LOG_LIKELIHOOD = [1.3846, 0.0352], -186.151


def form(browser, http, width=WIDTHS["desk"]):
    return visiting(browser, str(http.base_url.join("/fit")), width)


def choose(page, file):
    page.set_input_files("#file", file)
    page.wait_for_selector("#columns td")


def editor(page, column):
    return page.locator(f"[data-column={json.dumps(column)}]")


def refused(page, place):
    """Press Fit, and return the error that appears in this place."""
    page.click("#fit")
    place.locator("p").first.wait_for()
    return place.inner_text()


def reported(page, http):
    """The job whose report the page arrives at."""
    page.wait_for_url("**/report")
    page.wait_for_selector("#trust")
    return http.get(re.search(r"/v1/jobs/[\w-]+", page.url)[0]).json()


def run(command, directory=None, **variables):
    environment = os.environ | {"NO_PROXY": "127.0.0.1"} | variables
    return subprocess.check_output(command, cwd=directory, env=environment, text=True)


def assert_right(job):
    slopes = [one["estimate"] for one in job["result"]["parameters"] if one["name"].startswith("b[")]
    assert slopes == pytest.approx(SLOPES, abs=1e-4)
    assert job["result"]["log_likelihood"] == pytest.approx(LOG_LIKELIHOOD, abs=1e-3)


def test_an_spss_file_needs_only_a_formula_and_the_choice_to_drop_rows(browser, http):
    with form(browser, http) as page:
        choose(page, DATA / "survey" / "labelled.sav")
        assert " < ".join(AGREEMENT) in page.inner_text("#columns")
        page.fill("#formula", FORMULA)
        assert "Drop incomplete rows" in refused(page, page.locator("#missing-error"))
        page.keyboard.press("Space")  # the error has put the focus on its checkbox
        page.keyboard.press("Enter")
        result = reported(page, http)["result"]
        assert (result["model"]["categories"], result["model"]["observations"]) == (AGREEMENT, 135)
        slopes = [one for one in result["parameters"] if one["name"].startswith("b[")]
        for slope, expected in zip(slopes, SLOPES, strict=True):
            assert slope["estimate"] == pytest.approx(expected, abs=0.25 * slope["se"])

        page.go_back()
        page.wait_for_selector("#columns td")
        assert page.input_value("#formula") == FORMULA and page.is_checked("#missing")
        page.select_option("#method", "ml")
        page.click("#fit")
        assert_right(reported(page, http))


def test_text_is_put_in_order_by_keyboard_on_a_phone_and_a_non_answer_is_not_taken_for_a_rating(
    browser, http
):
    with form(browser, http, WIDTHS["phone"]) as page:
        choose(page, DATA / "dont_know.csv")
        for name in ("rating", "group", "age"):
            page.get_by_role("button", name=name, exact=True).press("Enter")
        assert page.input_value("#formula") == FORMULA
        page.check("#missing")
        page.select_option("#method", "ml")
        rating = editor(page, "rating")
        assert '"levels"' not in page.inner_text("#curl")  # no order is assumed

        rating.get_by_role("button", name="Reverse the order").click()
        for level in reversed(AGREEMENT):
            rating.get_by_role("button", name=f"Move {level} up", exact=True).focus()
            for _ in AGREEMENT:
                page.keyboard.press("Enter")
        assert "Don't know" in refused(page, rating.locator(".error"))
        assert_fits(page)
        rating.get_by_label("Don't know means missing").press("Space")
        page.click("#check")
        page.get_by_text("135 observations").wait_for()
        assert_right(json.loads(run(["sh", "-c", page.text_content("#curl")])))
        assert "1.385" in run([sys.executable, "-c", page.text_content("#python")])
        page.click("#fit")
        job = reported(page, http)
        assert job["result"]["model"]["categories"] == AGREEMENT
        assert_right(job)


def test_each_error_stands_beside_its_field_and_loses_nothing(browser, http):
    with form(browser, http) as page:
        page.fill("#formula", "rating ~ group + aeg")
        assert refused(page, page.locator("#file-error")) == "Choose a file first."
        page.get_by_text("Change how the file is read").click()
        page.fill("#read-header_row", "first")
        page.set_input_files("#file", DATA / "coded.csv")
        page.wait_for_selector("#read-header_row[aria-invalid]")
        page.fill("#read-header_row", "")
        page.keyboard.press("Enter")
        page.wait_for_selector("#columns td")

        page.select_option("#method", "ml")
        page.check("#missing")
        assert 'Did you mean "age"?' in refused(page, page.locator("#formula-error"))
        assert page.evaluate("document.activeElement.id") == "formula"
        page.fill("#formula", FORMULA)
        assert "-99" in refused(page, editor(page, "age").locator(".error"))
        assert "has 8" in editor(page, "rating").locator(".error").inner_text()
        editor(page, "rating").get_by_label("8 means missing").check()
        editor(page, "age").get_by_label("Codes that mean missing").fill("-99")

        page.get_by_text("More options").click()
        page.fill("#interval", "95")
        page.get_by_text("More options").click()
        assert "less than 1" in refused(page, page.locator("#interval-error"))
        page.fill("#interval", "0,9")
        page.reload()
        page.wait_for_selector("#columns td")
        page.click("#fit")
        job = reported(page, http)
        assert job["result"]["model"]["interval"] == 0.9
        assert_right(job)


def test_the_pages_link_to_each_other(browser, http):
    home = str(http.base_url.join("/"))
    with visiting(browser, home) as page:
        page.get_by_role("navigation").get_by_role("link", name="Fit a model").click()
        page.wait_for_selector("#weights", state="attached")
        page.wait_for_load_state()
        choose(page, DATA / "wine.csv")
        page.fill("#formula", "rating ~ contact")
        page.get_by_text("More options").click()
        page.select_option("#survey-cluster", "judge")
        page.select_option("#method", "ml")
        page.click("#fit")
        job = reported(page, http)
        assert job["result"]["model"]["survey"]["cluster"] == "judge"
        with page.expect_download() as download:
            page.get_by_role("link", name="Download").click()
        assert download.value.path().read_bytes() == http.get(job["links"]["report"]).content
        page.get_by_role("link", name="Jobs").click()
        assert re.search("survey design.*wine.csv", page.inner_text(f"#row-{job['id']}"), re.S)
        assert page.locator(f"#open-{job['id']}").evaluate("link => link.pathname") == job["links"]["report"]
        page.get_by_role("link", name="API reference").click()
        assert page.get_by_role("link", name="Your jobs").evaluate("link => link.href") == home


def test_with_a_key_the_code_sends_what_the_form_does_whatever_the_text(browser, workerless, tmp_path):
    response, predictor = 'it\'s "$(touch run)" `touch run` \\', "__proto__"
    categories = ["'; touch run #", SCRIPT, "naïve \u202e!! %s \\n 日本"]
    file = tmp_path / "-a 'b' $(touch run);type=x.csv"
    with file.open("w", newline="", encoding="utf-8") as out:
        rows = [(label, group) for label in [*categories, "$HOME"] for group in ("a", "b", "b")]
        csv.writer(out, delimiter=";").writerows([(response, predictor), *rows])

    key = workerless.new_key()
    address = workerless.url.replace("//", f"//any:{key}@")  # a login in the address works like a typed one
    with visiting(browser, f"{address}/fit") as page, workerless.client(key) as http:
        page.get_by_text("Change how the file is read").click()
        page.select_option("#read-separator", "semicolon")
        choose(page, file)
        for button in page.locator("#columns button").all():
            button.click()
        page.get_by_label("$HOME means missing").check()
        page.get_by_label("This order is right").check()
        page.check("#missing")
        page.fill("#name", f"'{SCRIPT}")
        snippets = [page.text_content("#curl"), page.text_content("#python")]
        page.check("#with-upload")
        snippets += [page.text_content("#curl"), page.text_content("#python")]
        with page.expect_request("**/v1/jobs") as sent:
            page.click("#fit")
        page.get_by_text("No worker is running").wait_for()
        page.get_by_role("button", name="Cancel the job").click()
        page.get_by_text("The job was cancelled").wait_for()

        body = sent.value.post_data_json
        assert sorted(body["levels"][response]) == sorted(categories)
        assert body["missing_values"] == {response: ["$HOME"]} and key not in "".join(snippets)
        # No worker will end these jobs, so the code is kept from waiting for that.
        shell = "\n".join(code.replace("wait=60", "wait=0") for code in snippets[::2])
        python = "\n".join(code.replace("client.fit(", "client.submit(") for code in snippets[1::2])
        for command in (["sh", "-ec", shell], [sys.executable, "-c", python]):
            run(command, tmp_path, ORDFIT_API_KEY=key)
        jobs = http.get("/v1/jobs").json()["items"]

    designs = workerless.write(lambda on: [parts.read(on, UUID(job["id"]), [parts.INPUT]) for job in jobs])
    assert len(jobs) == 5 and not (tmp_path / "run").exists()
    assert {(job["formula"], job["name"], *job["tags"]) for job in jobs} == {
        (body["formula"], f"'{SCRIPT}", file.name)
    }
    models = [decode_design(design[parts.INPUT]).model for design in designs]
    assert {(model.response, *model.categories) for model in models} == {
        (response, *body["levels"][response])
    }
