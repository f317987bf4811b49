"""The list of jobs and a job's own page, in a real browser. The tests play the worker's part."""

import re
import uuid

import pytest
from bs4 import BeautifulSoup
from sqlalchemy import true

from ordfit.store import keys
from ordfit.store.queue import batches, jobs, leases, workers
from ordfit.store.queue.job_overview import PAGE_SIZE
from ordfit.store.records import Failure, NewJob
from tests.support.api import problem
from tests.support.browser import WIDTHS, visiting
from tests.support.data import columns
from tests.support.jobs import finished, fit
from tests.support.plots import SCRIPT
from tests.support.store import ROOMY

WINE = {"formula": "rating ~ temperature + contact", "data": columns("wine"), "method": "ml"}
BROWSER = {"Accept": "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"}
FAILURE = Failure("separation", f"No estimate exists for {SCRIPT}.")


class Owner:
    def __init__(self, service):
        self.service, self.name = service, uuid.uuid4().hex
        key = service.write(keys.create, self.name)[1]
        self.http = service.client(key)
        self.login = {"http_credentials": {"username": "any", "password": key}}

    def queue(self, input=b"design", formula="y ~ x", **fields):
        return self.service.write(jobs.submit, self.name, NewJob(input, "ml", formula, **fields), ROOMY)

    def queue_batch(self, inputs, name):
        members = [NewJob(input, "ml", "y ~ x", f"site {number}") for number, input in enumerate(inputs)]
        return self.service.write(lambda on: batches.submit(on, self.name, members, ROOMY, name=name))

    def start(self):
        return self.service.write(leases.claim, "worker", 600)

    def finish(self, result):
        self.service.write(leases.succeed, self.start(), result, tuple)

    def page(self, path="/", **query):
        return BeautifulSoup(self.http.get(path, params=query).raise_for_status().text, "html.parser")

    def titles(self, **query):
        return [link.text for link in self.page(**query).select(".jobs h3 a")]


@pytest.fixture
def owner(workerless):
    """With one core, and nobody else's job in the queue."""
    workerless.write(jobs.delete_where, true())
    workerless.write(workers.register, "worker", 1, 600)
    owner = Owner(workerless)
    yield owner
    owner.http.close()
    workerless.write(workers.deregister, "worker")


@pytest.fixture(scope="module")
def results(http):
    """Real results of one formula, as they are stored."""
    hasty = {"method": "nuts", "sampler": {"chains": 2, "draws": 20, "warmup": 20, "seed": 1}}
    changes = {"logit": {}, "probit": {"link": "probit"}, "hasty": hasty}
    replies = {name: http.get(fit(http, WINE | own)["links"]["self"]) for name, own in changes.items()}
    return {name: reply.content.partition(b',"result":')[2][:-1] for name, reply in replies.items()}


def test_a_batch_is_one_row_and_the_running_job_stays_in_view(browser, owner, results):
    owner.queue(name="Slow")
    owner.service.write(leases.renew, owner.start(), 600, ("sampling", 0.4))
    owner.queue_batch([FAILURE if number % 100 == 50 else b"design" for number in range(300)], SCRIPT)
    owner.finish(results["logit"])
    owner.finish(results["hasty"])

    with visiting(browser, owner.service.url, WIDTHS["phone"], **owner.login) as page:
        slow, batch = page.locator(".jobs li").all_inner_texts()
        assert "Slow" in slow and "sampling, 40%" in slow
        for words in (SCRIPT, "5 of 300", "3 failed", "1 not converged", f"site 150: {FAILURE.message}"):
            assert words in batch
        with page.expect_download() as download:
            page.get_by_role("link", name="CSV").click()
        assert download.value.path().read_text().count("separation") == 3

        page.get_by_role("link", name="3 failed").click()
        page.wait_for_url("**status=failed")
        assert page.locator("#entries h3").all_inner_texts() == ["site 50", "site 150", "site 250"]
        page.get_by_role("button", name="Cancel the rest").click()
        page.get_by_role("link", name="295 cancelled").wait_for()


def test_pages_hold_every_job_and_batch_once_and_an_old_running_job_comes_first(owner):
    owner.queue(name="Slow")
    owner.start()
    names = [f"entry {number}" for number in range(PAGE_SIZE + 5)]
    for number, name in enumerate(names):
        if number % 4:
            owner.service.write(jobs.cancel, owner.name, owner.queue(name=name).id)
        else:
            owner.queue_batch([FAILURE] * 2, name)
    cursor = owner.page().select_one("#next-page")["href"].partition("cursor=")[2]
    assert owner.titles() + owner.titles(cursor=cursor) == ["Slow", *reversed(names)]


def test_search_and_filters_find_jobs_inside_and_outside_batches(owner, results):
    first = owner.queue(name="100% sure", formula="pain ~ dose", tags=("trial", "draft"))
    owner.finish(results["hasty"])
    owner.queue(name="Pilot", kind="power")
    owner.queue_batch([b"design", FAILURE], "Trial sites")
    stranger = Owner(owner.service)
    foreign = stranger.queue_batch([FAILURE], "Trial of another owner")

    assert owner.titles(status="failed") == owner.titles(search="no estimate") == ["site 1"]
    assert owner.titles(search="TRIAL") == ["Trial sites", "100% sure"]
    assert owner.titles(kind="power") == ["Power: Pilot"]
    for query in ({"status": "unconverged"}, {"tag": "draft"}, {"search": "%"}, {"search": "dose pain"}):
        assert owner.titles(**query) == ["100% sure"]
    assert owner.titles(search=first.id.hex[-8:], status="", method="") == ["100% sure"]
    assert owner.titles(method="nuts") == owner.titles(search="_") == owner.titles(tag="tri") == []
    assert owner.page(search=f'">{SCRIPT}').select_one("#search")["value"] == f'">{SCRIPT}'
    problem(owner.http.get("/", params={"batch": str(foreign.id)}), 404)
    for query in ({"status": "broken"}, {"search": "\0"}):
        problem(owner.http.get("/", params=query), 422)


def test_fits_of_one_formula_can_be_told_apart(owner, results):
    for result in results.values():
        owner.queue(formula=WINE["formula"])
        owner.finish(result)
    hasty, probit, logit = (" ".join(row.text.split()) for row in owner.page().select(".jobs li"))
    # clm's figures for the wine data, from Christensen's tutorial of the ordinal package.
    assert "Cumulative logit · 72 observations" in logit and "1.53 · AIC 185.0" in logit
    assert "Cumulative probit" in probit and "AIC 183.5" in probit
    assert hasty.endswith("not converged") and "seed 1" in hasty and "succeeded" not in hasty
    assert logit.endswith("succeeded")


def test_a_waiting_job_says_why(owner):
    def waits():
        return [line.text for line in owner.page().select(".wait")]

    for _ in range(3):
        owner.queue()
    lease = owner.start()
    first, second = waits()
    assert first == "Waiting for a free core: 1 job is running on 1 core."
    assert second == f"{first} It is behind 1 job of yours."
    owner.service.write(leases.retry, lease, Failure("worker_lost", "Its worker died."))
    assert waits()[0].startswith("Its last attempt was lost")
    owner.queue_batch([b"design"], "Batch")
    owner.service.write(workers.deregister, "worker")
    assert [line.partition(".")[0] for line in waits()] == ["No worker is running"] * 4


def test_a_refresh_keeps_the_focus_and_what_was_typed(browser, owner):
    above, running, _ = (owner.queue(name=name) for name in ("First", "Second", "Third"))
    _, lease = owner.start(), owner.start()
    with visiting(browser, owner.service.url, **owner.login) as page:
        page.fill("#search", "half a wor")
        while page.evaluate("document.activeElement.id") != f"open-{running.id}":
            page.keyboard.press("Tab")
        page.evaluate("document.activeElement.addEventListener('blur', () => { window.blurred = true })")
        owner.service.write(leases.renew, lease, 600, ("sampling", 0.7))
        owner.service.write(jobs.cancel, owner.name, above.id)
        page.get_by_text("sampling, 70%").wait_for()
        page.locator("#entries").get_by_text("First").wait_for()
        assert not page.evaluate("window.blurred")

        owner.service.write(leases.fail, lease, FAILURE)  # which moves its row to the other list
        page.locator("#entries").get_by_text(FAILURE.message).wait_for()
        assert page.evaluate("document.activeElement.id") == f"open-{running.id}"
        assert page.input_value("#search") == "half a wor"


def test_the_report_of_an_unfinished_job_follows_it(browser, owner):
    job = owner.queue(name=SCRIPT)
    owner.service.write(workers.deregister, "worker")
    url = f"{owner.service.url}/v1/jobs/{job.id}/report"
    with visiting(browser, url, WIDTHS["phone"], **owner.login) as page:
        assert page.inner_text("h1") == SCRIPT and "No worker is running" in page.inner_text(".wait")
        owner.service.write(leases.renew, owner.start(), 600, ("sampling", 0.4))
        page.get_by_text("sampling, 40%").wait_for()
        page.get_by_role("button", name="Cancel the job").click()
        page.get_by_text("The job was cancelled").wait_for()
        page.get_by_role("link", name="Jobs").click()
        page.wait_for_url(f"{owner.service.url}/")


def test_a_browser_gets_a_page_where_a_program_gets_the_same_status_as_json(owner):
    failed = owner.queue()
    owner.service.write(leases.fail, owner.start(), FAILURE)
    cases = [
        (owner.queue().id, 409, "job_unfinished", "The report opens here"),
        (failed.id, 409, "job_failed", FAILURE.message),
        (uuid.uuid4(), 404, "not_found", "There is no job with this id."),
    ]
    for id, status, code, words in cases:
        path = f"/v1/jobs/{id}/report"
        for accept in ("*/*", "application/json", "text/html, application/json", "text/html;q=0"):
            assert problem(owner.http.get(path, headers={"Accept": accept}), status)["code"] == code
        reply = owner.http.get(path, headers=BROWSER)
        assert reply.status_code == status and words in BeautifulSoup(reply.text, "html.parser").text
        assert SCRIPT not in reply.text and "Prefer" not in reply.text
    with owner.service.client() as stranger:
        reply = stranger.get("/fit", headers=BROWSER)
        assert reply.status_code == 401 and reply.headers["www-authenticate"].startswith("Basic")
        assert "A key is needed" in reply.text


def test_the_empty_list_offers_the_form_and_a_request_that_works(owner):
    page = owner.page()
    assert page.h1.text == "No jobs yet" and page.select_one("main a")["href"] == "fit"
    example = re.search(r"-d '(.*)'", page.pre.text)[1]
    reply = owner.http.post("/v1/jobs", content=example, headers={"Content-Type": "application/json"})
    assert reply.status_code == 202


def test_the_page_of_an_unfinished_fit_goes_on_to_its_report(browser, owner, results):
    job = owner.queue()
    with visiting(browser, f"{owner.service.url}/jobs/{job.id}", **owner.login) as page:
        page.get_by_text("Waiting for a worker to take it").wait_for()
        page.route("**/report", lambda route: route.fulfill(body="Its report"))  # no design was stored
        owner.finish(results["logit"])
        page.wait_for_url(f"**/v1/jobs/{job.id}/report")


def test_power_and_scoring_jobs_show_their_own_results(browser, http):
    scored = {"data": {"temperature": ["low", "tepid"], "contact": ["no", "no"]}}
    scoring = http.post(f"/v1/jobs/{fit(http, WINE)['id']}/scorings", json=scored).json()
    study = {
        "formula": "y ~ x",
        "levels": {"y": [0, 1]},
        "data": {"x": [0, 1]},
        "parameters": {"threshold[1]": 0, "b[x]": 1},
        "hypothesis": "b[x] = 0",
        "sizes": [40, 200],
        "replicates": 20,
        "seed": 1,
    }
    power = finished(http, http.post("/v1/power", json=study).raise_for_status().json()["id"])
    finished(http, scoring["id"])
    with visiting(browser, str(http.base_url), WIDTHS["phone"]) as page:
        assert "Scored 1 of 2 rows" in page.inner_text(f"#row-{scoring['id']}")
        assert power["result"]["summary"].rstrip(".") in page.inner_text(f"#row-{power['id']}")
        page.click(f"#open-{power['id']}")
        page.wait_for_url(f"**/jobs/{power['id']}")
        assert page.locator("#power img").evaluate("image => image.naturalWidth") > 0
        shown = page.locator("#power td:nth-child(2)").all_inner_texts()
        assert shown == [f"{item['power']:.2f}" for item in power["result"]["items"]]
