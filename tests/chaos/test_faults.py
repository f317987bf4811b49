"""One quick case of each fault, on two APIs and two workers that share only Postgres and Redis."""

from contextlib import closing
from random import Random

import pytest

from tests.chaos import database_faults, faults, work_faults
from tests.chaos.audit import Auditor
from tests.chaos.callers import CHEAP, OTHER_WORK, Callers, Ticket
from tests.chaos.cluster import running_cluster


@pytest.fixture(scope="module")
def stage(tmp_path_factory, cache):
    with (
        running_cluster(tmp_path_factory.mktemp("cluster"), cache) as cluster,
        closing(Callers([api.url for api in cluster.apis])) as callers,
    ):
        yield faults.Stage(cluster, callers, Random(1))


@pytest.fixture(scope="module")
def auditor(stage):
    return Auditor(stage.cluster, stage.callers)


def test_jobs_spread_over_the_workers(stage, auditor):
    victims = [stage.victim("endless") for _ in range(3)]
    assert {victim.worker for victim in victims} == set(stage.cluster.workers)
    for victim in victims:
        stage.callers.cancel(victim.ticket)
    assert auditor.findings() == {}


@pytest.mark.parametrize("fault", faults.PORTABLE, ids=lambda fault: fault.__name__)
def test_every_job_ends_once_and_whole(stage, auditor, fault):
    for kind in (*CHEAP, OTHER_WORK[faults.PORTABLE.index(fault) % len(OTHER_WORK)], "short"):
        stage.callers.submit(kind)
    fault(stage)
    assert auditor.findings() == {}


@pytest.mark.parametrize("fault", database_faults.PORTABLE, ids=lambda fault: fault.__name__)
def test_a_fault_of_postgres_is_named_and_costs_no_job(stage, auditor, fault):
    fault(stage)
    assert auditor.findings() == {}


@pytest.mark.parametrize("fault", work_faults.ALL, ids=lambda fault: fault.__name__)
def test_scoring_and_folds_begin_afresh(stage, auditor, fault):
    fault(stage)
    assert auditor.findings() == {}


def test_a_full_scratch_disk_costs_no_job(stage, auditor, tmp_path):
    if not faults.can_mount_a_small_disk(tmp_path):
        pytest.skip("needs Linux's unshare and user namespaces")
    faults.fill_scratch_disk(stage)
    assert auditor.findings() == {}


def test_the_audit_notices_what_it_looks_for(stage, auditor):
    cluster, callers = stage.cluster, stage.callers
    twice, partial = callers.submit("short"), callers.submit("short")
    assert callers.wait(twice)["status"] == callers.wait(partial)["status"] == "succeeded"
    cluster.query("UPDATE jobs SET result = result WHERE id = %s", twice.id)
    cluster.query("DELETE FROM parts WHERE job = %s AND name <> 'design'", partial.id)
    callers.tickets.append(Ticket("00000000-0000-7000-8000-000000000000", "short"))
    found = {kind: len(cases) for kind, cases in auditor.findings().items()}
    cluster.query("DELETE FROM endings WHERE job = %s", twice.id)
    assert found == {"doubly finished jobs": 1, "wrong or partial results": 1, "lost jobs": 1}
