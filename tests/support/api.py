"""An API process with no worker, whose jobs therefore stay queued until a test does something about it."""

import json
import socket
import uuid
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from ordfit.local.processes import Child, Command
from ordfit.store import keys, schema
from ordfit.store.postgres.database import Database
from tests.support.service import ORDFIT, client, environment


@dataclass(frozen=True)
class Api:
    url: str
    database_url: str
    child: Child
    log: Path

    def write(self, query, *arguments):
        with closing(Database(self.database_url)) as database:
            return database.write(query, *arguments)

    def new_key(self):
        """The secret of a new owner's key."""
        return self.write(keys.create, uuid.uuid4().hex)[1]

    def client(self, key=None, **options):
        return client(self.url, headers={"Authorization": f"Bearer {key}"} if key else {}, **options)


def migrated_database(backends):
    url = backends.new_database()
    schema.migrate(url)
    return url


@contextmanager
def api(directory, database_url, redis_url, keyless=False, **settings):
    """Its socket listens from the start, so a first request simply waits for it.

    With `keyless` it is the API that `ordfit serve` runs.
    """
    variables = environment(database_url=database_url, redis_url=redis_url, **settings)
    log = directory / f"api-{uuid.uuid4().hex}.log"
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        url, fd = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
        arguments = [*ORDFIT, "api", "--fd", str(fd), *(["--keyless"] if keyless else [])]
        child = Child(Command("api", arguments, variables, files=(fd,), log=log))
    try:
        httpx.get(f"{url}/healthz", timeout=120, trust_env=False).raise_for_status()
        yield Api(url, database_url, child, log)
    finally:
        child.stop()


def problem(response, status):
    """The body of an error, which must be a problem with this status."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    body = response.json()
    assert body["status"] == status and body["title"] and body["detail"] and body["code"]
    return body


def faults(response):
    """Of a 422: each pointer's detail."""
    return {fault["pointer"]: fault["detail"] for fault in problem(response, 422)["errors"]}


def events(response):
    """The name and the data of each server-sent event, as it comes."""
    name = None
    for line in response.iter_lines():
        field, _, value = line.partition(": ")
        if field == "event":
            name = value
        elif field == "data":
            yield name, json.loads(value)


def json_examples(operation):
    """The JSON bodies that the OpenAPI document shows for an operation."""
    content = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
    return [example["value"] for example in content.get("examples", {}).values()]
