"""A result that Postgres has no room for."""

import threading
from contextlib import closing

from ordfit.settings import Settings
from ordfit.store.postgres.database import Database
from ordfit.store.queue import jobs
from ordfit.worker import outages
from ordfit.worker.attempt import Attempt, WorkerContext
from ordfit.worker.cores import Cores
from ordfit.worker.job_kind import JobKind, JobOutput
from ordfit.worker.workdir import Workdir
from tests.support.postgres import full_disk
from tests.support.store import claim, submit
from tests.support.waiting import eventually

KIND = JobKind(lambda _input, _run: JobOutput(b"{}", lambda: [("draws", b"1")]), "")


def test_the_job_fails_with_the_cause_and_its_process_waits_for_room(
    database, url, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(outages, "MAX_OUTAGE_SECONDS", 0.3)
    monkeypatch.setattr("ordfit.store.postgres.outages._logged_at", {})
    workdir = Workdir.new(tmp_path, 1)
    workdir.create()
    job = submit(database)
    cores = Cores(workdir)
    with closing(Database(url)) as own, cores.take() as seat:
        worker = WorkerContext(Settings(), own, workdir, cores, lambda: False)
        attempt = threading.Thread(target=Attempt(worker, claim(database), KIND, seat).run, daemon=True)
        with full_disk(url):
            attempt.start()
            error = eventually(lambda: database.read(jobs.get, "ann", job.id).error)
            eventually(lambda: "takes no jobs" in caplog.text)
            attempt.join(1)
            assert attempt.is_alive()
        eventually(lambda: not attempt.is_alive())
    workdir.remove()
    assert error.code == "database_full" and "disk is full" in error.message
    assert "SQLSTATE 53100" in caplog.text
