"""Callers who behave as a careful client does, and write down everything that they are told."""

import itertools
import time
import uuid
from dataclasses import dataclass, field
from functools import cached_property

import httpx

from tests.support.data import columns
from tests.support.jobs import FINAL
from tests.support.service import client

PATIENCE_SECONDS = 900  # only to end a hang

_WINE = {"formula": "rating ~ temperature + contact", "data": columns("wine")}
_JUDGES = _WINE | {"formula": "rating ~ temperature + contact + (1 | judge)"}

_ROWS = {name: _WINE["data"][name] * 400 for name in ("temperature", "contact", "judge")}
_POWER = {"hypothesis": "b[contact=yes] = 0", "sizes": [40, 80], "seed": 1}

OTHER_WORK = ("folds", "scoring", "power")
CHEAP = ("cumulative", "sratio", "cratio", "acat")
BODIES = {
    **{family: _WINE | {"method": "ml", "family": family} for family in CHEAP},
    "folds": _WINE | {"method": "ml", "cross_validation": {"by": "judge"}},
    "scoring": {"data": _ROWS, "id_columns": ["judge"]},  # several blocks
    "long scoring": {"data": {name: own * 3 for name, own in _ROWS.items()}, "id_columns": ["judge"]},
    "power": _POWER | {"replicates": 20},
    "long power": _POWER | {"replicates": 300},
    "short": _JUDGES | {"sampler": {"chains": 2, "warmup": 200, "draws": 200, "seed": 1}},
    "long": _JUDGES | {"sampler": {"chains": 1, "warmup": 15_000, "draws": 500, "seed": 1}},
    "sampled folds": _JUDGES
    | {"sampler": {"chains": 1, "warmup": 2000, "draws": 200, "seed": 1}, "cross_validation": {"folds": 3}},
    # Minutes of sampling: a chain of this that is gone was stopped, and did not merely finish.
    "endless": _JUDGES | {"sampler": {"chains": 1, "warmup": 1_000_000, "adapt_delta": 0.999, "seed": 1}},
}


@dataclass
class Ticket:
    """A job that the service has accepted."""

    id: str
    kind: str
    may_end: set = field(default_factory=lambda: {"succeeded"})  # a status, or "deleted"
    endings: set = field(default_factory=set)  # each (status, finished_at) that a caller was told
    own_build: bool = False  # sampled by a program that its worker compiled in another cache


class Callers:
    def __init__(self, urls):
        self._clients = [client(url, limits=httpx.Limits(max_connections=None)) for url in urls]
        self._turns = itertools.count()
        self.tickets = []
        self.statuses = []
        self.server_errors = []

    def close(self):
        for http in self._clients:
            http.close()

    def call(self, method, path, **options):
        """Try the APIs in turn until one gives an answer other than "come back later"."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            try:
                response = self._clients[next(self._turns) % len(self._clients)].request(
                    method, path, **options
                )
            except httpx.TransportError:
                time.sleep(0.2)
                continue
            self.statuses.append(response.status_code)
            if response.status_code < 500:
                return response
            if response.status_code != 503 or "Retry-After" not in response.headers:
                self.server_errors.append(f"{method} {path}: {response.text}")
            time.sleep(0.2)
        raise TimeoutError(f"No API answered {method} {path}")

    def submit(self, kind):
        key = str(uuid.uuid4())
        path, body = "/v1/jobs", BODIES[kind] | {"name": key}
        if "id_columns" in body:
            path = f"/v1/jobs/{self._fit}/scorings"
        elif "hypothesis" in body:
            path, body = "/v1/power", body | {"job": self._fit}
        job = self.call("POST", path, json=body, headers={"Idempotency-Key": key}).raise_for_status().json()
        ticket = Ticket(job["id"], kind)
        self.tickets.append(ticket)
        return ticket

    @cached_property
    def _fit(self):
        """The id of the fit from which the other kinds of job start."""
        return self.wait(self.submit("cumulative"))["id"]

    def read(self, ticket, wait=0):
        """The job, or None if the service knows of none."""
        headers = {"Prefer": f"wait={wait}"} if wait else {}
        return self._noted(ticket, self.call("GET", f"/v1/jobs/{ticket.id}", headers=headers))

    def wait(self, ticket, seconds=PATIENCE_SECONDS):
        """The job once it has ended, or as it stands when patience does."""
        deadline = time.monotonic() + seconds
        while (job := self.read(ticket, wait=10)) and job["status"] not in FINAL:
            if time.monotonic() > deadline:
                break
        return job

    def cancel(self, ticket):
        ticket.may_end.add("cancelled")
        return self._noted(ticket, self.call("POST", f"/v1/jobs/{ticket.id}/cancel"))

    def delete(self, ticket):
        ticket.may_end = {"deleted"}
        self.call("DELETE", f"/v1/jobs/{ticket.id}")

    def _noted(self, ticket, response):
        if response.status_code == 404:
            return None
        job = response.raise_for_status().json()
        if job["status"] in FINAL:
            ticket.endings.add((job["status"], job["finished_at"]))
        return job
