"""Webhooks as an operator sets them up and a calling service gets them."""

import asyncio
import re
import time

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from ordfit.cli import app
from ordfit.local.errors import StartError
from ordfit.store import keys
from ordfit.webhooks.signatures import new_secret, serialise_secret, signed_headers
from tests.support.api import api, migrated_database
from tests.support.data import TESTS, columns
from tests.support.service import client, ordfit
from tests.support.waiting import eventually
from tests.support.webhooks import receiving

WINE = {"formula": "rating ~ contact", "method": "ml", "data": columns("wine")}


def test_ordfit_serve_announces_jobs_and_batches(service):
    with receiving() as receiver, client(service.url) as http:
        added = ordfit("webhooks", "add", "local", receiver.url, "--data-dir", service.data_dir)
        try:
            job = http.post("/v1/jobs", json=WINE).json()["id"]
            batch = http.post("/v1/batches", json={"job": WINE, "split_by": "temperature"}).json()["id"]
            eventually(lambda: {("job.succeeded", job), ("batch.finished", batch)} <= receiver.events())
            members = http.get("/v1/jobs", params={"batch": batch}).json()["items"]
            endings = {(f"job.{member['status']}", member["id"]) for member in members}
            assert len(endings) == 2 and eventually(lambda: endings <= receiver.events())
        finally:
            ordfit("webhooks", "remove", "local", "--data-dir", service.data_dir).check_returncode()
    assert all(request.is_signed_by(added.stdout.strip()) for request in receiver.requests)


@pytest.fixture(scope="module")
def running(backends, tmp_path_factory):
    """An API alone, which logs all that it can."""
    directory, database = tmp_path_factory.mktemp("webhooks"), migrated_database(backends)
    with api(directory, database, backends.redis_url, log_level="debug") as running:
        yield running


@pytest.fixture
def command(running, monkeypatch):
    """Runs `ordfit webhooks` in this process, whose logging it leaves alone."""
    monkeypatch.setenv("ORDFIT_DATABASE_URL", running.database_url)
    monkeypatch.setattr("ordfit.logs.configure", lambda settings: None)
    return lambda *arguments: CliRunner().invoke(app, ["webhooks", *arguments], catch_exceptions=False)


def test_an_operator_adds_inspects_rotates_and_removes_an_endpoint(running, command):
    def end_job():
        job = http.post("/v1/jobs", json=WINE).json()["id"]
        http.post(f"/v1/jobs/{job}/cancel").raise_for_status()
        return job

    def metrics():
        families = text_string_to_metric_families(http.get("/metrics").text)
        return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}

    answers = iter([410])
    key = running.write(keys.create, "ann")[1]
    with receiving(lambda request: next(answers, 204)) as receiver, running.client(key) as http:
        secret = command("add", "ann", f"{receiver.url}?token=hush").stdout.strip()
        job = end_job()
        eventually(lambda: metrics()["ordfit_webhook_endpoints_disabled",] == 1)
        assert metrics()["ordfit_webhooks_waiting",] == 1 and metrics()["ordfit_webhook_age_seconds",] > 0
        owner, url, waiting, _, delivered, dropped, status, *_ = (
            command("list").stdout.splitlines()[1].split()
        )
        assert (owner, url, status) == ("ann", f"{receiver.url}?***", "disabled")
        assert (waiting, delivered, dropped) == ("1", "0", "0")
        id, type, subject, attempts, _, _, *error = command("outbox", "ann").stdout.splitlines()[1].split()
        assert (id, type, subject) == (receiver.requests[0].id, "job.cancelled", job)
        assert (attempts, error) == ("1", ["HTTP", "410"])

        next_secret = command("rotate", "ann").stdout.strip()
        assert "two secrets until" in command("list").stdout
        command("retry", "ann")
        eventually(lambda: metrics()["ordfit_webhook_attempts_total", "delivered"] == 1)
        assert receiver.accepted[0].is_signed_by(secret) and receiver.accepted[0].is_signed_by(next_secret)

        last_secret = command("rotate", "ann", "--overlap-hours", "0").stdout.strip()
        command("update", "ann", "--url", f"{receiver.url}/new", "--no-batch-jobs")
        assert "active, no batch jobs\n" in command("list").stdout
        end_job()
        [last] = eventually(lambda: receiver.accepted[1:])
        assert last.path == "/hook/new"
        assert last.is_signed_by(last_secret) and not last.is_signed_by(next_secret)

        command("remove", "ann")
        end_job()
        assert metrics()["ordfit_webhooks_waiting",] == 0 and "no endpoints" in command("list").stderr
    log = running.log.read_text()
    assert id in log
    assert not any(text.removeprefix("whsec_") in log for text in ("hush", secret, next_secret, last_secret))


def test_an_operators_mistakes_are_named(running, command):
    running.write(keys.create, "bob")
    url = "http://127.0.0.1/never-called"  # Bob submits nothing
    with pytest.raises(StartError, match="no owner 'bobb'"):
        command("add", "bobb", url)
    assert command("add", "bob", "127.0.0.1/hook").exit_code == command("update", "bob").exit_code == 2
    for name, *options in (["rotate"], ["remove"], ["outbox"], ["retry"], ["update", "--url", url]):
        with pytest.raises(StartError, match="'bob' has no endpoint"):
            command(name, "bob", *options)
    command("add", "bob", url)
    with pytest.raises(StartError, match="has an endpoint already"):
        command("add", "bob", url)
    command("remove", "bob")


def test_the_manuals_receiver_takes_signed_messages_only(monkeypatch):
    [code] = re.findall(r"```python\n(.*?)```", (TESTS.parent / "docs/webhooks.md").read_text("utf-8"), re.S)
    secret, example = new_secret(), {}
    monkeypatch.setenv("SECRET", serialise_secret(secret))
    exec(code, example)
    body = b'{"type":"job.failed","data":{"id":"1"}}'
    for signer, status in ((new_secret(), 401), (secret, 204)):
        headers = signed_headers("msg_1", int(time.time()), body, [signer])
        request = httpx.Request("POST", "http://localhost/ordfit", content=body, headers=headers)
        answer = asyncio.run(httpx.ASGITransport(example["app"]).handle_async_request(request))
        assert answer.status_code == status
    assert example["ended"] == {"1": "job.failed"}
