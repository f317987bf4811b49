"""What must never happen, looked for in the callers' notes, the database, the process table and the disks."""

import time
from collections import defaultdict

import numpy as np
import polars as pl

from tests.chaos.callers import BODIES, PATIENCE_SECONDS
from tests.support.jobs import FINAL
from tests.support.processes import chains, survivors

KINDS = (
    "lost jobs",
    "stuck jobs",
    "doubly finished jobs",
    "duplicated jobs",
    "wrong or partial results",
    "500s",
    "orphan processes",
    "leftover files",
)

# Postgres itself notes every write of a final status, so a second one cannot hide behind the first.
_WITNESS = """
    CREATE TABLE endings (job uuid);
    CREATE FUNCTION note_ending() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN INSERT INTO endings VALUES (NEW.id); RETURN NULL; END $$;
    CREATE TRIGGER witness AFTER UPDATE ON jobs FOR EACH ROW
        WHEN (OLD.finished_at IS NOT NULL OR NEW.finished_at IS NOT NULL) EXECUTE FUNCTION note_ending();
"""


class Auditor:
    """Make it before the first fault: it learns each kind of job's right answer from an undisturbed run."""

    def __init__(self, cluster, callers):
        self._cluster, self._callers = cluster, callers
        self._audited = 0
        cluster.query(_WITNESS)
        tickets = [callers.submit(kind) for kind in BODIES if kind != "endless"]
        self._answers = {t.kind: (self._figures(callers.wait(t)), self._parts(t)) for t in tickets}

    def findings(self):
        """By kind, what went wrong with the jobs since the last call. It waits for them to end."""
        cluster, callers = self._cluster, self._callers
        found = defaultdict(list)
        tickets, self._audited = callers.tickets[self._audited :], len(callers.tickets)
        deadline = time.monotonic() + PATIENCE_SECONDS
        for ticket in tickets:
            job = callers.wait(ticket, deadline - time.monotonic())
            if kind := self._fault_of(ticket, job):
                found[kind].append(f"{ticket}: {job and (job['status'], job['attempt'], job['error'])}")
        found["doubly finished jobs"] += cluster.query(
            "SELECT job FROM endings GROUP BY 1 HAVING count(*) > 1"
        )
        found["duplicated jobs"] += cluster.query("SELECT name FROM jobs GROUP BY 1 HAVING count(*) > 1")
        found["500s"] += callers.server_errors
        idle_chains = [chain for worker in cluster.workers for chain in chains(worker.family())]
        found["orphan processes"] += cluster.orphans + survivors(idle_chains)
        found["leftover files"] += self._leftover_files()
        return {kind: faults for kind, faults in found.items() if faults}

    def _fault_of(self, ticket, job):
        if job is None:
            if "deleted" not in ticket.may_end:
                return "lost jobs"
            return "wrong or partial results" if self._parts(ticket) else None
        if job["status"] not in FINAL:
            return "stuck jobs"
        if len(ticket.endings) > 1:
            return "doubly finished jobs"
        if job["status"] not in ticket.may_end:
            return "lost jobs"
        return None if self._is_whole(ticket, job) else "wrong or partial results"

    def _is_whole(self, ticket, job):
        if job["status"] != "succeeded":
            return job["result"] is None and {name for name, _ in self._parts(ticket)} <= {"design"}
        estimates, parts = self._answers[ticket.kind]
        if self._parts(ticket) != parts:
            return False
        if ticket.own_build:
            # The cache's path shifts Stan's heap, and with it the order of vectorised sums. A last bit then
            # sends the chain another way, so the two runs are independent samples of one posterior.
            errors = np.array([parameter["mcse"] for parameter in job["result"]["parameters"]])
            return bool(
                np.all(np.abs(np.subtract(_estimates(job), estimates)[:, 0]) < 5 * np.sqrt(2) * errors)
            )
        return np.allclose(self._figures(job), estimates, rtol=1e-9, atol=0)

    def _figures(self, job):
        result = job["result"]
        if job["kind"] == "scoring":
            file = self._callers.call("GET", job["links"]["rows"], params={"format": "parquet"})
            return pl.read_parquet(file.content).select(pl.selectors.numeric()).to_numpy()
        if job["kind"] == "power":
            return [(item["power"], item["mean_estimate"], item["mean_se"]) for item in result["items"]]
        return _estimates(job) + ([(result["cv"]["elpd"], result["cv"]["se"])] if result["cv"] else [])

    def _parts(self, ticket):
        return set(self._cluster.query("SELECT name, block FROM parts WHERE job = %s", ticket.id))

    def _leftover_files(self):
        deadline = time.monotonic() + 20  # a dead process's files go at the next sweep
        while (files := self._files()) and time.monotonic() < deadline:
            time.sleep(0.1)
        return files

    def _files(self):
        """Whatever the temporary directories hold, beyond the one directory of locks of each live worker."""
        cluster, files = self._cluster, []
        live = {worker.disk for worker in cluster.workers}
        for directory in cluster.directory.glob("*/tmp"):
            entries = list(directory.iterdir())
            if directory.parent in live and len(entries) == 1:
                entries = list(entries[0].glob("job-*"))
            files += entries
        for pattern in ("*/cache/*.downloads", "*/cache/programs/*.build"):
            files += cluster.directory.glob(pattern)
        return files


def _estimates(job):
    return [(parameter["estimate"], parameter["se"]) for parameter in job["result"]["parameters"]]
