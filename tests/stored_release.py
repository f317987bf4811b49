"""Stores one of everything, for later versions to open: `python -m tests.stored_release 0.2.0`.

It starts a service of its own, and writes the database and the answers that it gave to
tests/reference/stored/. A released pair is never made again.
"""

import argparse
import json
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from ordfit.local.processes import Child, Command
from ordfit.local.servers import embedded_servers
from ordfit.settings import Settings
from tests.support.api import api
from tests.support.data import TESTS, columns, path
from tests.support.jobs import WAIT, finished, fit, submit
from tests.support.service import ORDFIT, environment, ordfit
from tests.support.waiting import eventually
from tests.support.webhooks import receiving

STORED = TESTS / "reference" / "stored"
OWNER = "archive"
NOWHERE = "https://receiver.invalid/ordfit"  # stored once no sender runs; the test names its own receiver

WINE = {"data": columns("wine"), "levels": {"temperature": ["low", "high"]}}
WINES = [{"temperature": "high", "contact": "no", "judge": 7}, {"temperature": "low", "contact": "yes"}]
BOYS = {name: values[::3] for name, values in columns("boys").items()}
SHORT = {"chains": 2, "draws": 30, "seed": 1}
ML = {"method": "ml"}
SIMPLE = WINE | ML | {"formula": "rating ~ temperature + contact"}
POWER = {"hypothesis": "b[contact=yes] = 0", "sizes": [40, 80], "replicates": 10, "seed": 1}


def answer_of(response):
    """JSON as it is, a CSV file as its rows, and nothing of a page but that it was served."""
    kind = response.raise_for_status().headers["content-type"]
    if "csv" in kind:
        return pl.read_csv(response.content).to_dicts()
    return response.json() if "json" in kind else None


def created(http, url, **request):
    return http.post(url, **request).raise_for_status().json()["id"]


def upload(http, file):
    return created(http, "/v1/datasets", files={"file": (file.name, file.read_bytes())})


def fits(http):
    """For each kind of fit: its request, rows to predict, and the further paths that it has."""
    wine = {
        "formula": "rating ~ temperature + cs(contact) + (1 + contact | judge)",
        "family": "sratio",
        "disc": "temperature",
        "predict": WINES,
        "keep": ["bottle"],
    }
    yield WINE | wine | {"sampler": SHORT}, WINES, ["draws", "groups", "loo", "predictions", "report"]
    wine = {
        "formula": "rating ~ temperature + (1 | judge)",
        "thresholds_by": "contact",
        "disc": "(1 | judge)",
    }
    yield WINE | wine | {"sampler": SHORT}, WINES, ["groups"]
    wine = {"formula": "rating ~ contact", "prior_only": True, "priors": {"b": "normal(0, 1)"}}
    yield WINE | wine | {"sampler": SHORT, "thresholds": "equidistant"}, WINES, []
    auto = {"algorithm": "auto", "seed": 1}
    soup = {"formula": "sureness ~ product", "data": columns("soup"), "sampler": auto}
    yield soup, [{"product": "Test"}], ["draws?thin=100", "loo?limit=5", "report"]
    too_short = {"formula": "rating ~ contact + (1 | judge)", "sampler": auto | SHORT}  # so NUTS takes over
    yield WINE | too_short, WINES, []
    wine = {"contrasts": {"contact": "sum"}, "test_parallel": True, "cross_validation": {"folds": 3}}
    yield SIMPLE | wine, WINES, ["covariance", "report"]
    wine = {"formula": "rating ~ temperature + (1 + contact | judge)"}
    yield WINE | ML | wine, WINES, ["groups", "covariance"]
    wine = {"formula": "rating ~ temperature + (1 | judge) + (1 | bottle)", "link": "probit"}
    yield WINE | ML | wine, WINES, ["groups"]

    miners = {"dataset": upload(http, path("miners")), "weights": "n", "formula": "severity ~ mo(exposure)"}
    miners |= {"levels": {"severity": ["normal", "mild", "severe"]}, "sampler": SHORT}
    yield miners | {"cross_validation": {"folds": 2}}, [{"exposure": 15}], ["draws"]
    schools = {"data": columns("schools_clustered"), "missing": "drop"}
    school = [{"parent_education": 2.5, "type": "M"}]
    yield schools | {"formula": "meals ~ s(parent_education, k = 5)", "sampler": SHORT}, school, []
    yield schools | ML | {"formula": "meals ~ s(parent_education, k = 5)"}, school, []
    survey = {"weights": "weight", "cluster": "district", "fpc": "population"}
    yield schools | ML | {"formula": "meals ~ ns(parent_education, 2) + type", "survey": survey}, school, []
    boys = {"formula": "height ~ rcs(age, 4)", "data": BOYS, "missing": "drop"}
    yield boys | ML, [{"age": 10}], ["thresholds"]
    sites = {"formula": "y ~ arm + site", "data": columns("small_site")}
    yield sites | ML, [{"arm": 1, "site": "s1"}, {"arm": 1, "site": "s3"}], []


def finished_work(http):
    """Yields the requests that read it, as (method, url, body)."""
    for request, rows, parts in fits(http):
        url = f"/v1/jobs/{fit(http, request)['id']}"
        yield from (("GET", each, None) for each in [url, *(f"{url}/{part}" for part in parts)])
        yield "POST", f"{url}/predictions", {"data": rows}

    simple = fit(http, SIMPLE | {"name": "simple", "tags": ["wine"]})["id"]
    yield "POST", f"/v1/jobs/{simple}/effects", {"contrast": {"contact": ["no", "yes"]}, "average": True}
    scoring = created(http, f"/v1/jobs/{simple}/scorings", json={"data": [*WINES, {"contact": "no"}]})
    power = created(http, "/v1/power", json=POWER | {"job": simple})
    failed = submit(http, ML | {"formula": "y ~ x", "data": {"y": [1, 1, 2, 2], "x": [1, 2, 3, 4]}})
    for job in (scoring, power, failed):
        finished(http, job)
        yield "GET", f"/v1/jobs/{job}", None
    yield "GET", f"/v1/jobs/{scoring}/rows", None

    split = {"job": SIMPLE | {"formula": "rating ~ contact"}, "split_by": "temperature"}
    batch = created(http, "/v1/batches", json=split)
    eventually(lambda: http.get(f"/v1/batches/{batch}", headers=WAIT).json()["finished"])
    yield from (("GET", f"/v1/batches/{batch}{part}", None) for part in ("", "/results"))

    labelled = upload(http, TESTS / "data" / "survey" / "labelled.sav")
    yield "GET", f"/v1/datasets/{labelled}", None
    request = ML | {"formula": "rating ~ group + age", "missing": "drop", "dataset": labelled}
    yield "GET", f"/v1/jobs/{fit(http, request)['id']}", None
    yield "POST", "/v1/validations", request


def queued_work(http):
    """The ids of a job of each kind, for which no worker runs."""
    [simple] = [job["id"] for job in http.get("/v1/jobs?name=simple").json()["items"]]
    return [
        created(http, "/v1/jobs", json=SIMPLE, headers={"Idempotency-Key": "first"}),
        submit(http, WINE | {"formula": "rating ~ contact + (1 | judge)", "sampler": SHORT}),
        created(http, f"/v1/jobs/{simple}/scorings", json={"data": WINES}),
        created(http, "/v1/power", json=POWER | {"job": simple}),
    ]


def lasting_part(job):
    """Of a job that a later version will compute itself: what does not depend on its random numbers."""
    result = job["result"]
    if job["kind"] == "fit":
        fields = ["name", "estimate"] if job["method"] == "ml" else ["name"]
        result = {"parameters": [{field: one[field] for field in fields} for one in result["parameters"]]}
    elif job["kind"] == "power":
        result = {"true_value": result["true_value"]}
    return {"status": "succeeded", "kind": job["kind"], "result": result}


@contextmanager
def worker(directory, **settings):
    child = Child(
        Command("worker", [*ORDFIT, "worker"], environment(**settings), log=directory / "worker.log")
    )
    try:
        yield
    finally:
        child.stop()


def record(backup, directory, database_url, redis_url):
    """Writes the backup, and returns what the test needs to know of it."""

    def command(*arguments):
        ended = ordfit(*arguments, database_url=database_url)
        assert ended.returncode == 0, ended.stderr
        return ended.stdout.strip()

    urls = {"database_url": database_url, "redis_url": redis_url}
    command("migrate")
    key = command("keys", "create", OWNER)
    with api(directory, **urls) as running, running.client(key) as http, receiving(lambda _: 503) as receiver:
        with worker(directory, **urls):
            calls = [
                (method, url, body, answer_of(http.request(method, url, json=body)))
                for method, url, body in finished_work(http)
            ]
        secret = command("webhooks", "add", OWNER, receiver.url)
        queued, cancelled = queued_work(http), submit(http, SIMPLE)
        http.post(f"/v1/jobs/{cancelled}/cancel").raise_for_status()  # its message is refused, and waits
        eventually(lambda: receiver.requests)

    command("webhooks", "update", OWNER, "--url", NOWHERE)
    command("backup", backup)
    backup.chmod(0o644)
    command("webhooks", "remove", OWNER)
    with api(directory, **urls) as running, running.client(key) as http, worker(directory, **urls):
        outcomes = {job: lasting_part(finished(http, job)) for job in queued}
    webhook = {"owner": OWNER, "secret": secret, "waiting": [["job.cancelled", cancelled]]}
    return {"key": key, "webhook": webhook, "queued": outcomes, "calls": calls}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", help="its name, such as 0.2.0")
    backup = STORED / f"{parser.parse_args().release}.dump"
    if backup.exists():
        parser.error(f"{backup.name} exists. Delete it first, and only if it has never been released.")
    with TemporaryDirectory() as name, embedded_servers(Path(name), Settings().cache_dir) as servers:
        recorded = record(backup, Path(name), servers.database_url, servers.redis_url)
    backup.with_suffix(".json").write_text(json.dumps(recorded, separators=(",", ":")) + "\n")
    print(f"Wrote {backup.name} ({backup.stat().st_size:,} bytes) and {len(recorded['calls'])} answers.")


if __name__ == "__main__":
    main()
