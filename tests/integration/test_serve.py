"""`ordfit serve` as a process: its start, its children and its end; and backup and restore around it."""

import shlex
import signal
import socket
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from ordfit.local.discovery import running_service
from ordfit.local.stack import local_service
from ordfit.settings import Settings
from tests.support.data import columns
from tests.support.jobs import fit
from tests.support.processes import command_line, family, survivors
from tests.support.service import client, ordfit, serve
from tests.support.waiting import eventually

WINE = {"formula": "rating ~ temperature + contact", "method": "ml", "data": columns("wine")}
NEW_ROWS = {"data": [{"temperature": "high", "contact": "no"}]}


def child_running(served, words):
    children = psutil.Process(served.process.pid).children()
    return next((child for child in children if words in command_line(child)), None)


def refusal(ended):
    assert ended.returncode == 1
    assert "Traceback" not in ended.stderr
    return ended.stderr


def test_the_printed_curl_line_fits_a_model(service):
    eventually(lambda: "curl" in service.log.read_text())
    line = next(line for line in service.log.read_text().splitlines() if "curl" in line)
    _, url, _, first, _, second, _, body = shlex.split(line)
    with client(service.url) as http:
        job = http.post(url, headers=dict(header.split(": ") for header in (first, second)), content=body)
    assert job.json()["status"] == "succeeded"


def test_only_the_api_listens_on_tcp_and_only_on_loopback(service):
    addresses = set()
    for process in family(service.process.pid):
        with suppress(psutil.NoSuchProcess):
            addresses |= {c.laddr for c in process.net_connections("tcp") if c.status == psutil.CONN_LISTEN}
    assert addresses == {("127.0.0.1", urlsplit(service.url).port)}


def test_a_data_directory_in_use_is_refused_with_its_users_address(service):
    assert service.url in refusal(ordfit("serve", "--port", 0, "--data-dir", service.data_dir))


def test_a_busy_port_is_refused(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        assert f"Port {port} is in use" in refusal(ordfit("serve", "--port", port, "--data-dir", tmp_path))


@pytest.mark.parametrize(
    ("command", "settings", "named"),
    [
        ("worker", {}, "ORDFIT_DATABASE_URL"),
        ("api", {"database_url": "postgresql://host/name"}, "ORDFIT_REDIS_URL"),
        ("serve", {"limits__rows": "many"}, "ORDFIT_LIMITS__ROWS"),
    ],
)
def test_a_missing_or_malformed_setting_is_named(command, settings, named):
    assert named in refusal(ordfit(command, **settings))


@pytest.mark.parametrize("password", ["open@sesame", "open/sesame", "sesame/open", "open?x@sesame"])
def test_a_password_that_breaks_its_url_is_not_quoted(password, tmp_path):
    message = refusal(ordfit("migrate", database_url=f"postgresql://me:{password}@/name?host={tmp_path}"))
    assert "%40" in message
    assert "sesame" not in message


def test_a_command_uses_the_running_service(service):
    with local_service(Settings(data_dir=service.data_dir)) as found:
        assert found.url == service.url


def test_it_restarts_its_children_and_starts_again_after_being_killed(tmp_path):
    with serve(tmp_path) as served, client(served.url) as http:
        job = fit(http, WINE)
        roles = ("bin/postgres", "redis-server", "ordfit worker", "ordfit api")
        killed = {role: child_running(served, role) for role in roles}
        for process in killed.values():
            process.kill()
        eventually(lambda: all(child_running(served, role) not in (None, killed[role]) for role in roles))
        # A client of its own, since the first one's connection went with the API.
        with client(served.url) as again:
            eventually(lambda: again.get("/readyz").is_success)
            assert fit(again, WINE)["result"]["parameters"] == job["result"]["parameters"]

        processes = family(served.process.pid)
        served.process.kill()
        assert survivors(processes) == []
        assert running_service(served.data_dir) is None

    with local_service(Settings(data_dir=served.data_dir)) as service, client(service.url) as http:
        assert http.get(f"/v1/jobs/{job['id']}").json()["result"] == job["result"]
    assert not Path(urlsplit(served.redis_url).path).parent.exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda n: n.name)
def test_a_signal_stops_everything_cleanly(tmp_path, number):
    with serve(tmp_path, scratch_dir=tmp_path / "scratch") as served:
        processes = family(served.process.pid)
        served.process.send_signal(number)
        assert served.process.wait(120) == 0
        assert survivors(processes) == []
    assert "Traceback" not in served.log.read_text()
    assert not list((tmp_path / "scratch").glob("*"))
    assert not Path(urlsplit(served.redis_url).path).parent.exists()
    assert "database system is shut down" in (served.data_dir / "postgres.log").read_text()


def test_a_backup_of_a_running_service_restores_to_one_that_predicts_the_same(service, tmp_path):
    with client(service.url) as http:
        job = fit(http, WINE)
        predictions = f"/v1/jobs/{job['id']}/predictions"
        before = http.post(predictions, json=NEW_ROWS).raise_for_status().json()
    file, cut, data_dir = tmp_path / "whole.dump", tmp_path / "cut.dump", tmp_path / "data"
    ordfit("backup", file, "--data-dir", service.data_dir).check_returncode()
    assert file.stat().st_mode & 0o077 == 0

    cut.write_bytes(file.read_bytes()[:-200])
    assert "Nothing was changed" in refusal(ordfit("restore", cut, "--data-dir", data_dir))
    ordfit("restore", file, "--data-dir", data_dir).check_returncode()

    with serve(tmp_path) as restored, client(restored.url) as http:
        newer = fit(http, WINE)
        assert "Nothing was changed" in refusal(ordfit("restore", file, "--data-dir", data_dir))
        assert http.get(f"/v1/jobs/{newer['id']}").is_success
        assert http.get(f"/v1/jobs/{job['id']}").json()["result"] == job["result"]
        assert http.post(predictions, json=NEW_ROWS).json() == before


def test_a_backup_neither_overwrites_a_file_nor_invents_a_database(tmp_path):
    (tmp_path / "old").write_text("kept")
    assert "exists" in refusal(ordfit("backup", tmp_path / "old", "--data-dir", tmp_path))
    assert "no database" in refusal(ordfit("backup", tmp_path / "new", "--data-dir", tmp_path))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]
