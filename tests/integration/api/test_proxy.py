"""Keyless access is for one person on one machine, also when someone puts nginx in front of it."""

import os
import shutil
import socket
from contextlib import contextmanager

import httpx
import pytest

from ordfit.local.processes import Child, Command
from ordfit.service.routes.examples import TRIAL
from tests.support.api import api, migrated_database, problem
from tests.support.service import client
from tests.support.waiting import eventually

# Apart from where nginx keeps its files, everything is at its default.
CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    server {{
        listen 127.0.0.1:{port};
        location / {{ proxy_pass {upstream}; }}
    }}
}}
"""


@contextmanager
def behind_nginx(directory, upstream):
    """A client of an nginx on loopback that passes everything to `upstream`."""
    program = shutil.which("nginx")
    if program is None and not os.environ.get("CI"):
        pytest.skip("nginx is not on PATH.")
    assert program, "CI must have nginx on PATH."
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (directory / "nginx.conf").write_text(CONFIGURATION.format(port=port, upstream=upstream))
    arguments = [program, "-p", directory, "-c", "nginx.conf", "-e", "stderr"]
    child = Child(Command("nginx", arguments, {}, log=directory / "nginx.log"))

    def listening():
        assert child.alive, child.exit_report()
        return (directory / "nginx.pid").exists()  # which it writes once it has bound the port

    try:
        eventually(listening)
        with client(f"http://127.0.0.1:{port}") as outside:
            yield outside
    finally:
        child.stop()


def test_a_keyless_serve_answers_its_own_machine_and_not_nginx(service, tmp_path):
    with behind_nginx(tmp_path, service.url) as outside, client(service.url) as local:
        for reply in (outside.get("/v1/jobs"), outside.post("/v1/jobs", json=TRIAL), outside.get("/metrics")):
            assert problem(reply, 403)["code"] == "proxy_without_keys"
        page = outside.get("/", headers={"Accept": "text/html"})
        assert page.status_code == 403 and "ordfit keys create" in page.text
        assert local.get("/v1/jobs").status_code == outside.get("/healthz").status_code == 200


@pytest.mark.parametrize("name", ["Forwarded", "X-Forwarded-For", "X-Forwarded-Prefix", "X-Real-IP", "Via"])
def test_a_keyless_serve_refuses_each_header_of_a_proxy(service, name):
    reply = httpx.get(f"{service.url}/v1/jobs", headers={name: "127.0.0.1"}, trust_env=False, timeout=120)
    assert name.lower() in problem(reply, 403)["detail"].lower()


def test_a_serve_answers_a_proxy_once_it_has_keys(backends, tmp_path):
    database, hosts = migrated_database(backends), '["ordfit.example.org"]'
    public = {"Host": "ordfit.example.org"}
    with (
        api(tmp_path, database, backends.redis_url, keyless=True, allowed_hosts=hosts) as served,
        served.client() as local,
        behind_nginx(tmp_path, served.url) as outside,
    ):
        assert problem(local.get("/v1/jobs", headers=public), 403)["code"] == "proxy_without_keys"
        key = {"Authorization": f"Bearer {served.new_key()}"}
        assert outside.post("/v1/jobs", json=TRIAL, headers=key).status_code == 202
        assert local.get("/v1/jobs", headers=public | key).status_code == 200
        eventually(lambda: outside.get("/v1/jobs").status_code == 401)


def test_the_api_alone_needs_a_key_though_none_was_ever_made(backends, tmp_path):
    with (
        api(tmp_path, migrated_database(backends), backends.redis_url) as alone,
        alone.client() as local,
        behind_nginx(tmp_path, alone.url) as outside,
    ):
        for caller in (local, outside):
            assert "ordfit keys create" in problem(caller.get("/v1/jobs"), 401)["detail"]
