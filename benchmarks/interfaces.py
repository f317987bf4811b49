"""The same tasks through HTTP, the Python client, the command line and the browser, small and large."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import orjson
from playwright.sync_api import Page, sync_playwright

from benchmarks.datasets import flat
from benchmarks.session import BYTES, Options, Session, median_seconds
from benchmarks.tables import Table, figure
from benchmarks.workloads import TEN
from ordfit.client import Client, Fit
from tests.support.browser import QUIET
from tests.support.service import ordfit

SIZES = (1_000, 100_000)
CLAIM = "b[x1] = 0"
REPLICATES = 20  # of a power job


@dataclass(frozen=True)
class Study:
    """A CSV file, its fit by maximum likelihood, and each way to reach the service."""

    rows: int
    file: Path
    fit: Fit
    session: Session
    client: Client
    page: Page | None

    @property
    def job(self) -> str:
        return f"/v1/jobs/{self.fit.id}"

    def url(self, path: str = "") -> str:
        return str(self.session.http.base_url.join(path))

    def get(self, path: str) -> None:
        self.session.http.get(path).raise_for_status()

    def post(self, path: str, **fields: Any) -> None:
        self.session.post(self.job + path, orjson.dumps(fields))

    def uploaded(self) -> str:
        return self.session.post("/v1/datasets", self.file.read_bytes(), BYTES)["id"]

    def command(self, *arguments: object) -> None:
        done = ordfit(*arguments, "--url", self.url())
        assert done.returncode == 0, done.stderr

    def output(self, ending: str) -> Path:
        return self.file.with_name(f"output.{ending}")


Way = Callable[[Study], object]


def _fitting(flags: str = "", **fields: Any) -> tuple[Way, Way, Way]:
    return (
        lambda s: s.session.fit({"formula": TEN, "method": "ml", **fields}, s.uploaded()),
        lambda s: s.client.fit(TEN, s.file, method="ml", **fields),
        lambda s: s.command("fit", s.file, TEN, "--method", "ml", *flags.split()),
    )


def _score_by_http(study: Study) -> None:
    scoring = study.session.run(f"{study.job}/scorings", {"dataset": study.uploaded()})
    study.get(f"/v1/jobs/{scoring.job['id']}/rows")


def _power(study: Study) -> dict[str, Any]:
    return {"hypothesis": CLAIM, "sizes": [study.rows], "replicates": REPLICATES}


def _through_the_form(study: Study) -> None:
    page = study.page
    page.goto(study.url("/fit"))
    page.set_input_files("#file", study.file)
    page.wait_for_selector("#columns td")
    page.fill("#formula", TEN)
    page.select_option("#method", "ml")
    page.click("#fit")
    page.wait_for_selector("#trust")  # a section of the report


# Each task by HTTP, by the client, by the command line and, where a page does it, in the browser.
TASKS: dict[str, tuple[Way, ...]] = {
    "fit a file": (*_fitting(), _through_the_form),
    "with likelihood-ratio term tests": _fitting(
        "--test-terms likelihood_ratio", test_terms="likelihood_ratio"
    ),
    "with 10-fold cross-validation": _fitting("--cv", cross_validation={}),
    "test a hypothesis": (
        lambda s: s.post("/hypotheses", hypotheses=[CLAIM]),
        lambda s: s.fit.hypotheses(CLAIM),
        lambda s: s.command("test", s.fit.id, CLAIM),
    ),
    "average effects": (
        lambda s: s.post("/effects", along={"x1": None}, average=True),
        lambda s: s.fit.effects("x1", average=True),
        lambda s: s.command("effects", s.fit.id, "--along", "x1", "--average"),
    ),
    "score the file, to CSV": (
        _score_by_http,
        lambda s: s.client.score(s.fit, s.file).save(s.output("csv")),
        lambda s: s.command("score", s.fit.id, s.file, "-o", s.output("csv")),
    ),
    "evaluate on the file": (
        lambda s: s.post("/scores", dataset=s.uploaded()),
        lambda s: s.fit.scores(s.file),
        lambda s: s.command("score", s.fit.id, s.file, "--evaluate"),
    ),
    f"power, {REPLICATES} studies of that size": (
        lambda s: s.session.run("/v1/power", {"job": s.fit.id, **_power(s)}),
        lambda s: s.client.power(s.fit, **_power(s)),
        lambda s: s.command(
            "power", s.fit.id, "--hypothesis", CLAIM, "--sizes", s.rows, "--replicates", REPLICATES
        ),
    ),
    "table for a paper": (
        lambda s: s.get(f"{s.job}/table"),
        lambda s: s.fit.table(),
        lambda s: s.command("table", s.fit.id),
    ),
    "plot effects": (
        lambda s: s.get(f"{s.job}/plots/effects"),
        lambda s: s.fit.plot("effects").save(s.output("svg")),
        lambda s: s.command("plot", s.fit.id, "effects", "-o", s.output("svg")),
    ),
    "report": (
        lambda s: s.get(f"{s.job}/report"),
        lambda s: s.fit.report(s.output("html")),
        lambda s: s.command("fit", s.file, TEN, "--method", "ml", "--report", s.output("html")),
        lambda s: s.page.goto(s.url(f"{s.job}/report")),
    ),
    "list the jobs": (
        lambda s: s.get("/v1/jobs"),
        lambda s: next(iter(s.client.jobs())),
        lambda s: s.command("jobs"),
        lambda s: s.page.goto(s.url("/")),
    ),
}


def run(session: Session, options: Options) -> list[Table]:
    table = Table("interfaces", ("Milliseconds", "HTTP", "Client", "Command line", "Browser"))
    url = str(session.http.base_url)
    with TemporaryDirectory() as directory, Client(url, progress=False) as client, _browser() as page:
        studies = []
        for rows in SIZES:
            flat(rows).write_csv(file := Path(directory, f"{rows}.csv"))
            studies.append(Study(rows, file, client.fit(TEN, file, method="ml"), session, client, page))
        session.http.get(f"{studies[0].job}/report")  # starts the renderer of plots
        for name in filter(options.wants, TASKS):
            with table.attempt(name):
                ways = TASKS[name] if page else TASKS[name][:3]
                table.add(name, *(_milliseconds(way, studies) for way in ways))
    return [table]


def _milliseconds(way: Way, studies: list[Study]) -> str:
    return " / ".join(
        figure(1000 * median_seconds(partial(way, each), times=5, budget=0.8)) for each in studies
    )


@contextmanager
def _browser() -> Iterator[Page | None]:
    """None where Chromium is not installed."""
    if path := shutil.which("chromium") or shutil.which("chromium-browser"):
        with sync_playwright() as playwright:
            yield playwright.chromium.launch(executable_path=path, args=QUIET).new_page()
    else:
        yield None
