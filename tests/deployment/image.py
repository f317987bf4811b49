"""Build the Dockerfile with buildah, run Compose's commands from the image, and fit wine.

It needs root, buildah and debootstrap, but no container engine and no image registry. The containers share
this machine's network, and use a Postgres and a Redis of its own on loopback, the first over TLS.
"""

import argparse
import json
import os
import shutil
import ssl
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import numpy as np
import psutil

from ordfit.cli.server_commands import exit_on_signals, interactive_settings
from ordfit.local.processes import Child, Command
from tests.chaos.cluster import running_servers
from tests.deployment import compose
from tests.support.data import columns
from tests.support.jobs import fit
from tests.support.postgres import free_port
from tests.support.service import client
from tests.support.waiting import eventually

# Debian 13 and its Python 3.13 stand in for python:3.13-slim.
SUITE = "trixie"
PACKAGES = "python3,python3-venv,python-is-python3,ca-certificates"
BASE, IMAGE = "localhost/ordfit-base", "localhost/ordfit"
USER_ID = 10001
WINE = {
    "formula": "rating ~ temperature + contact",
    "data": columns("wine"),
    "levels": {"temperature": ["low", "high"]},
}
WINE_SLOPES = (2.5031, 1.5278)  # by R's ordinal::clm
POSTERIOR_TOLERANCE = 0.15  # under a third of a standard error, for the priors' pull and Monte Carlo error


class Buildah:
    """With a store of its own, and the drivers that work even inside another container."""

    def __init__(self, directory):
        self.command = ["buildah", "--storage-driver=vfs"]
        self.command += [f"--root={directory}/store", f"--runroot={directory}/run"]

    def __call__(self, *arguments):
        ended = subprocess.run([*self.command, *arguments], check=True, stdout=subprocess.PIPE, text=True)
        return ended.stdout.strip()

    def has(self, image):
        return any(f"{image}:latest" in each["names"] for each in json.loads(self("images", "--json")) or [])


def build_base(buildah, root):
    if not root.exists():
        subprocess.run(["debootstrap", "--variant=minbase", f"--include={PACKAGES}", SUITE, root], check=True)
    container = buildah("from", "scratch")
    buildah("add", "--quiet", container, root, "/")
    buildah("config", "--env=PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin", container)
    buildah("commit", "--quiet", "--rm", container, BASE)


def build_image(buildah):
    """The build trusts this machine's certificates, as one behind a proxy must. The image lacks them."""
    trusted = f"{Path(ssl.get_default_verify_paths().cafile).resolve()}:/etc/ssl/certs/ca-certificates.crt:ro"
    options = ["--isolation=chroot", "--pull-never", f"--volume={trusted}", f"--tag={IMAGE}"]
    arguments = ["build", *options, f"--build-arg=PYTHON_IMAGE={BASE}", compose.ROOT]
    subprocess.run([*buildah.command, *arguments], check=True)


class Container:
    """Runs a service of docker-compose.yml, with the image's own user, variables and entry point."""

    def __init__(self, buildah, directory, variables, certificate):
        self._directory, self._services = directory, compose.services()
        config = json.loads(buildah("inspect", "--type=image", IMAGE))["OCIv1"]["config"]
        self._entrypoint = config["Entrypoint"]
        variables = {"ORDFIT_CORES": self._services["worker"]["environment"]["ORDFIT_CORES"], **variables}
        self.name = buildah("from", "--pull-never", IMAGE)
        options = [f"--env={name}={value}" for name, value in variables.items()]
        options.append(f"--volume={certificate}:{certificate}:ro")
        self._run = [*buildah.command, "run", "--isolation=chroot", "--cap-drop=ALL", *options, self.name]

    def run(self, *command):
        return subprocess.run([*self._run, *command], check=True, stdout=subprocess.PIPE, text=True).stdout

    def ordfit(self, *arguments):
        return self.run(*self._entrypoint, *arguments).strip()

    @contextmanager
    def running(self, service, name):
        # Compose's API listens on every address of its container, which here would be this machine's.
        words = [word.replace("0.0.0.0", "127.0.0.1") for word in self._services[service]["command"]]
        arguments = [*self._run, *self._entrypoint, *words]
        child = Child(Command(name, arguments, os.environ, log=self._directory / f"{name}.log"))
        try:
            yield child
        finally:
            stop(child)

    def check_health(self, service, port):
        form, *words = self._services[service]["healthcheck"]["test"]
        words = [word.replace(":8000", f":{port}") for word in words]
        self.run(*(["sh", "-c"] if form == "CMD-SHELL" else []), *words)


def main_process(child):
    """What the container runs, below buildah's own processes."""
    processes = psutil.Process(child.process.pid).children(recursive=True)
    return next(process for process in processes if process.name() == "ordfit")


def stop(child):
    if child.alive:
        main_process(child).terminate()
        child.process.wait(60)
    child.stop()


def fit_wine(container, cluster, port):
    container.ordfit(*compose.services()["migrate"]["command"])
    key = container.ordfit("keys", "create", "image")
    with ExitStack() as stack:
        roles = {"api": "api", "worker-1": "worker", "worker-2": "worker"}
        children = [stack.enter_context(container.running(role, name)) for name, role in roles.items()]
        http = client(f"http://127.0.0.1:{port}", headers={"Authorization": f"Bearer {key}"})
        stack.enter_context(http)

        def ready():
            for child in children:
                assert child.alive, child.exit_report()
            try:
                return http.get("/readyz").json() == {"status": "ready", "redis": True, "workers": 2}
            except httpx.TransportError:
                return False

        eventually(ready, 600)
        assert {main_process(child).uids().effective for child in children} == {USER_ID}
        for service in ("api", "worker"):
            container.check_health(service, port)
        for method, tolerance in (("ml", 1e-4), ("nuts", POSTERIOR_TOLERANCE)):
            job = fit(http, WINE | {"method": method})
            slopes = [each["estimate"] for each in job["result"]["parameters"][-2:]]
            np.testing.assert_allclose(slopes, WINE_SLOPES, atol=tolerance)
            print(f"Wine by {method}: slopes {slopes[0]:.4f} and {slopes[1]:.4f}")
        http.get(f"/v1/jobs/{job['id']}/report").raise_for_status()
        picture = http.get(f"/v1/jobs/{job['id']}/plots/intervals", params={"format": "png"})
        assert picture.raise_for_status().content.startswith(b"\x89PNG")
        [(connections,)] = cluster.query("SELECT count(*) FROM pg_stat_activity WHERE client_port > 0")
        print(f"The API and two workers ran as user {USER_ID}, on {connections - 1} connections to Postgres")
    for worker in children[1:]:
        assert worker.process.returncode == 0, worker.exit_report()
        assert "Compiling" not in worker.command.log.read_text()


def check(buildah, directory):
    with running_servers(directory, interactive_settings().cache_dir) as cluster:
        port = free_port()
        settings = {"DATABASE_URL": cluster.database_url, "REDIS_URL": cluster.redis_url, "PORT": port}
        variables = {f"ORDFIT_{name}": value for name, value in settings.items()}
        container = Container(buildah, directory, variables, cluster.database.root_certificate)
        try:
            fit_wine(container, cluster, port)
        finally:
            buildah("rm", container.name)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.deployment.image", description=__doc__)
    parser.add_argument("--keep", type=Path, help="a directory in which to keep the base and the image")
    parser.add_argument("--no-build", action="store_true", help="check the image that --keep holds")
    options = parser.parse_args()
    if os.geteuid() != 0 or not (shutil.which("buildah") and shutil.which("debootstrap")):
        sys.exit("This needs root, buildah and debootstrap. On Debian: apt-get install buildah debootstrap")
    exit_on_signals()
    directory = Path(tempfile.mkdtemp(prefix="ordfit-image-"))
    print(f"Logs are in {directory}, which is kept unless the run is clean.", flush=True)
    images = (options.keep or directory).absolute()
    buildah = Buildah(images)
    if not buildah.has(BASE):
        build_base(buildah, images / "base")
    if not options.no_build:
        build_image(buildah)
    check(buildah, directory)
    shutil.rmtree(directory)


main()
