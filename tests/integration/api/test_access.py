import json
import re

import pytest

from ordfit.service.routes.examples import TRIAL, TRIAL_BY_LINK
from ordfit.store import keys
from tests.support.api import api, json_examples, migrated_database, problem
from tests.support.jobs import submit
from tests.support.service import ordfit
from tests.support.waiting import eventually

OPEN = {"/healthz", "/readyz"}


def operations(client):
    for path, methods in client.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            yield method.upper(), path, operation


def test_every_route_needs_a_key(idle):
    with idle.client() as stranger, idle.client("ordfit_wrong") as guesser:
        guarded = [each for each in operations(stranger) if each[1] not in OPEN]
        assert len(guarded) > 20
        for method, path, operation in guarded:
            assert operation["security"] == [{"bearer": []}, {"basic": []}], path
            for client in (stranger, guesser):
                response = client.request(method, re.sub(r"\{\w+\}", "x", path))
                problem(response, 401)
                assert "Basic" in response.headers["www-authenticate"]


def test_every_route_hides_another_owners_ids(alice, bob):
    ids = {
        "job_id": submit(alice, TRIAL),
        "batch_id": alice.post("/v1/batches", json=TRIAL_BY_LINK).json()["id"],
        "dataset_id": alice.post("/v1/datasets", json=TRIAL["data"]).json()["id"],
        "kind": "trace",
    }
    for method, path, operation in operations(bob):
        if "{" in path:
            problem(
                bob.request(method, path.format(**ids), json=next(iter(json_examples(operation)), None)), 404
            )
        elif method == "GET":
            assert not any(id in bob.get(path).text for id in ids.values() if id != "trace"), path
    assert bob.get("/v1/jobs", params={"batch": ids["batch_id"]}).json()["items"] == []
    by_dataset = {"formula": "patients ~ 1", "dataset": ids["dataset_id"]}
    for path, body in [
        ("/v1/jobs", by_dataset),
        ("/v1/validations", by_dataset),
        ("/v1/batches", {"jobs": [by_dataset]}),
        ("/v1/batches", {"job": by_dataset, "split_by": "treatment"}),
        ("/v1/comparisons", {"jobs": [ids["job_id"], submit(alice, TRIAL)]}),
    ]:
        problem(bob.post(path, json=body), 404)
    assert alice.get("/v1/jobs/{job_id}".format(**ids)).json()["status"] == "queued"
    assert alice.get("/v1/batches/{batch_id}".format(**ids)).json()["counts"]["queued"] == 2
    assert alice.get("/v1/datasets/{dataset_id}".format(**ids)).status_code == 200


def test_idempotency_keys_belong_to_their_owner(alice, bob):
    key = {"Idempotency-Key": "same"}
    assert (
        len({client.post("/v1/jobs", json=TRIAL, headers=key).json()["id"] for client in (alice, bob)}) == 2
    )


def test_a_browser_can_give_the_key_by_basic(idle):
    key = idle.new_key()
    with idle.client() as browser:
        challenge = browser.get("/v1/jobs", headers={"Accept": "text/html"}).headers["www-authenticate"]
        assert challenge.startswith("Basic ")
        assert browser.get("/v1/jobs", auth=("anyone", key)).status_code == 200
        assert browser.get("/v1/jobs", auth=(key, "")).status_code == 200
        for malformed in (b"Basic !", b"Basic /w==", b"Basic \xff", b"Bearer", b"Token " + key.encode()):
            problem(browser.get("/v1/jobs", headers={b"Authorization": malformed}), 401)


def test_loopback_is_open_until_a_key_is_made_and_stays_shut_when_it_is_revoked(backends, tmp_path):
    database = migrated_database(backends)
    with api(tmp_path, database, backends.redis_url, keyless=True) as fresh, fresh.client() as keyless:
        job = submit(keyless, TRIAL)
        key, secret = fresh.write(keys.create, "local")
        eventually(lambda: keyless.get("/v1/jobs").status_code == 401)
        with fresh.client(secret) as keyed:
            assert keyed.get(f"/v1/jobs/{job}").status_code == 200
            fresh.write(keys.revoke, key.id)
            eventually(lambda: keyed.get("/v1/jobs").status_code == 401)
        problem(keyless.get("/v1/jobs"), 401)


def test_the_api_refuses_to_start_off_loopback_without_keys(backends):
    urls = {"database_url": migrated_database(backends), "redis_url": backends.redis_url}
    ended = ordfit("api", "--host", "0.0.0.0", "--port", "0", **urls)
    assert ended.returncode != 0 and "ordfit keys create" in ended.stderr


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.test"},
        {"Host": "localhost.example.test:8000"},
        {"Host": "127.0.0.1.example.test"},
        {"Origin": "https://example.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
    ],
    ids=str,
)
def test_another_sites_page_can_neither_read_nor_post(alice, headers):
    problem(alice.get("/v1/jobs", headers=headers), 403)
    problem(alice.post("/v1/jobs", json=TRIAL, headers=headers), 403)
    assert alice.get("/v1/jobs").json()["items"] == []


def test_the_services_own_pages_and_links_to_it_are_let_in(idle, alice):
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    own_page = {"Origin": idle.url, "Sec-Fetch-Site": "same-origin"}
    for headers in (link, own_page, {"Host": "[::1]:8000"}, {"Host": "LOCALHOST"}):
        assert alice.get("/v1/jobs", headers=headers).status_code == 200
    problem(alice.post("/v1/jobs", json=TRIAL, headers=link), 403)


def test_the_log_has_ids_and_neither_keys_nor_data(idle, alice):
    key = alice.headers["authorization"].split()[1]
    job = alice.post("/v1/jobs", json=TRIAL | {"name": "confidential"}, headers={"X-Request-Id": "trace-1"})
    assert job.headers["x-request-id"] == "trace-1"
    alice.post("/v1/jobs", json=TRIAL | {"data": [{"relief": "confidential"}]})
    last = alice.get(f"/confidential/{key}?key={key}").headers["x-request-id"]
    log = eventually(lambda: last in (text := idle.log.read_text()) and text)
    [line] = [line for line in map(json.loads, log.splitlines()) if line.get("request") == "trace-1"]
    assert (line["operation"], line["status"], line["job"]) == ("create_job", 202, job.json()["id"])
    assert "confidential" not in log and key[-20:] not in log
