import json
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import psycopg
from prometheus_client.parser import text_string_to_metric_families
from psycopg.conninfo import conninfo_to_dict

from ordfit.service.routes.examples import TRIAL, TRIAL_BY_ML
from tests.support.api import api, events, migrated_database, problem
from tests.support.jobs import WAIT, fit, submit
from tests.support.waiting import eventually


def metrics(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_readiness_tells_whether_a_worker_is_alive(http, alice):
    eventually(lambda: http.get("/readyz").json() == {"status": "ready", "redis": True, "workers": 1})
    assert alice.get("/readyz").json() == {"status": "degraded", "redis": True, "workers": 0}


def test_metrics_count_the_queue_and_the_requests(alice):
    submit(alice, TRIAL)
    before = metrics(alice)
    submit(alice, TRIAL)
    after = metrics(alice)
    for name in [("ordfit_jobs_queued",), ("ordfit_http_requests_total", "create_job", "202")]:
        assert after[name] == before[name] + 1
    assert after["ordfit_queue_age_seconds",] > before["ordfit_queue_age_seconds",] > 0


def test_metrics_count_and_time_finished_jobs(http):
    before = metrics(http)
    fit(http, TRIAL_BY_ML)
    after = metrics(http)
    for name in [("ordfit_jobs_finished_total", "ml", "succeeded"), ("ordfit_job_seconds_count", "ml")]:
        assert after[name] == before.get(name, 0) + 1


def test_counters_start_at_zero_for_every_documented_failure(alice):
    """No worker has ever run here."""
    docs = Path(__file__).parents[3] / "docs"
    service_codes = re.search(r"^\| `error` \|.*a `code`:(.*)", (docs / "api.md").read_text("utf-8"), re.M)[1]
    table = (docs / "models.md").read_text("utf-8").partition("| `error.code` |")[2].partition("\n\n")[0]
    codes = re.findall(r"`(\w+)`", service_codes + "".join(re.findall(r"^\|(.*?)\|", table, re.M)))
    found = metrics(alice)
    assert {"separation", "time_limit"} <= set(codes)
    assert [code for code in codes if ("ordfit_job_failures_total", code) not in found] == []
    for name in [
        ("ordfit_job_failures_total", "separation"),
        ("ordfit_job_retries_total", "worker_lost"),
        ("ordfit_jobs_finished_total", "nuts", "failed"),
        ("ordfit_jobs_handed_back_total", "ml"),
        ("ordfit_job_seconds_count", "nuts"),
        ("ordfit_http_requests_total", "create_job", "500"),
    ]:
        assert found[name] == 0


def test_prefer_on_several_lines_is_one_list(http):
    lines = [
        ("Prefer", "respond-async"),
        ("Prefer", "wait=60"),
        ("Prefer", "wait=0"),
    ]  # the first wait counts
    assert http.post("/v1/jobs", json=TRIAL_BY_ML, headers=lines).json()["status"] == "succeeded"


def test_without_postgres_the_answer_is_503_and_without_redis_jobs_are_still_taken(backends, tmp_path):
    url = migrated_database(backends)
    name = conninfo_to_dict(url)["dbname"]
    with (
        api(tmp_path, url, f"redis+socket://{tmp_path}/absent", keyless=True) as lonely,
        lonely.client() as client,
        psycopg.connect(backends.database_url, autocommit=True) as admin,
    ):
        job = submit(client, TRIAL)
        assert client.get("/readyz").json()["redis"] is False
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        admin.execute(
            "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = %s", [name]
        )
        for response in (client.get("/readyz"), client.get("/v1/jobs"), client.post("/v1/jobs", json=TRIAL)):
            assert name not in problem(response, 503)["detail"]
            assert int(response.headers["retry-after"]) > 0
        assert client.get("/healthz").status_code == 200
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        assert client.get(f"/v1/jobs/{job}").json()["status"] == "queued"


def test_an_owner_may_hold_only_so_many_waits_and_streams(idle, backends, tmp_path):
    with (
        api(tmp_path, idle.database_url, backends.redis_url, limits__waiting_requests=1) as strict,
        strict.client(idle.new_key()) as alice,
        strict.client(idle.new_key()) as bob,
    ):
        brief, path = {"Prefer": "wait=0.01"}, f"/v1/jobs/{submit(alice, TRIAL)}"
        with alice.stream("GET", f"{path}/events"):
            for refused in (alice.get(f"{path}/events"), alice.post("/v1/jobs", json=TRIAL, headers=brief)):
                assert "`waiting_requests` of 1" in problem(refused, 429)["detail"]
            assert len(alice.get("/v1/jobs").json()["items"]) == 1
            assert bob.post("/v1/jobs", json=TRIAL, headers=brief).status_code == 202
        eventually(lambda: alice.get(path, headers=brief).status_code == 200)


def test_another_api_process_sees_an_ending_and_lets_its_clients_go_on_sigterm(idle, backends, tmp_path):
    key = idle.new_key()
    with (
        api(tmp_path, idle.database_url, backends.redis_url) as other,
        idle.client(key) as here,
        other.client(key) as there,
        ThreadPoolExecutor() as threads,
    ):
        ending, lasting = submit(here, TRIAL), submit(here, TRIAL)
        waiting = threads.submit(there.get, f"/v1/jobs/{lasting}", headers=WAIT)
        with there.stream("GET", f"/v1/jobs/{ending}/events") as response:
            stream = events(response)
            assert next(stream)[1]["status"] == "queued"
            here.post(f"/v1/jobs/{ending}/cancel")
            assert [(name, job["status"]) for name, job in stream] == [("end", "cancelled")]
        helpers = psutil.Process(other.child.process.pid).children()
        with there.stream("GET", f"/v1/jobs/{lasting}/events") as response:
            stream = events(response)
            next(stream)
            other.child.process.send_signal(signal.SIGTERM)
            assert list(stream) == []
        assert waiting.result().json()["status"] == "queued"
        other.child.process.wait()
        assert helpers and not any(helper.is_running() for helper in helpers)
        assert all(json.loads(line)["level"] == "info" for line in other.log.read_text().splitlines())
