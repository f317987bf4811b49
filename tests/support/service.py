"""Real servers and a real `ordfit serve`, for tests."""

import os
import subprocess
import sys
import uuid
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
import psycopg

from ordfit.local.discovery import running_service
from ordfit.local.processes import Child, Command
from tests.support.waiting import eventually

ORDFIT = (sys.executable, "-m", "ordfit")


def environment(**settings):
    """The variables for a child with these settings and none of the developer's own, bar the cache."""
    ours = {f"ORDFIT_{name.upper()}": str(value) for name, value in settings.items()}
    kept = {k: v for k, v in os.environ.items() if not k.startswith("ORDFIT_") or k == "ORDFIT_CACHE_DIR"}
    return kept | ours


def ordfit(*arguments, **settings):
    """Run a command to its end."""
    command = [*ORDFIT, *map(str, arguments)]
    return subprocess.run(command, env=environment(**settings), capture_output=True, text=True, timeout=600)


def client(url, **options):
    return httpx.Client(base_url=url, timeout=120, trust_env=False, **options)


@dataclass(frozen=True)
class Backends:
    database_url: str
    redis_url: str

    def new_database(self):
        """The URL of another database on the same server, with no tables."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.database_url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.database_url.replace("@/postgres?", f"@/{name}?")


class Served:
    """An `ordfit serve` that is up: `url`, `database_url`, `redis_url`, `data_dir`, `log`, `process`."""

    def __init__(self, child, data_dir):
        self.process, self.log, self.data_dir = child.process, child.command.log, data_dir

        def announced():
            assert child.alive, self.log.read_text()
            return running_service(data_dir)

        service = eventually(announced, 600)
        self.url, self.database_url, self.redis_url = service.url, service.database_url, service.redis_url


@contextmanager
def serve(directory, **settings):
    """Run `ordfit serve` on a free port, with its data in `directory`/data and its output beside that."""
    data_dir = directory / "data"
    arguments = [*ORDFIT, "serve", "--port", "0", "--data-dir", data_dir]
    log = directory / "serve.log"
    child = Child(Command("ordfit serve", arguments, environment(**settings), log=log, stop_seconds=60))
    try:
        yield Served(child, data_dir)
    finally:
        child.stop()
