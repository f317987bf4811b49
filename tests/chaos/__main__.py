"""Run every fault once, in a seeded order, under a stream of jobs, and count what must be zero."""

import argparse
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from random import Random

from ordfit.cli.server_commands import exit_on_signals, interactive_settings
from tests.chaos import database_faults, faults, work_faults
from tests.chaos.audit import KINDS, Auditor
from tests.chaos.callers import CHEAP, OTHER_WORK, Callers
from tests.chaos.cluster import running_cluster
from tests.support.postgres import PGBOUNCER
from tests.support.webhooks import AUDIT_KINDS, audited_webhooks

JOBS_PER_FAULT = 14
FAULTS = {fault.__name__: fault for fault in (*faults.ALL, *database_faults.ALL, *work_faults.ALL)}


def one_caller(callers, delay, kind):
    time.sleep(delay)
    callers.wait(callers.submit(kind))


def run(seed, chosen, finish_compile, directory, cache):
    random = Random(seed)
    plan = random.sample([FAULTS[name] for name in chosen], len(chosen))
    if database_faults.kill_pgbouncer in plan and not PGBOUNCER:
        print("NOT RUN: kill_pgbouncer, which needs `pgbouncer`")
        plan.remove(database_faults.kill_pgbouncer)
    if faults.fill_scratch_disk in plan and not faults.can_mount_a_small_disk(directory):
        print("NOT RUN: fill_scratch_disk, which needs Linux's `unshare` and user namespaces")
        plan.remove(faults.fill_scratch_disk)
    with (
        running_cluster(directory, cache) as cluster,
        audited_webhooks(cluster.database_url) as webhooks,
        closing(Callers([api.url for api in cluster.apis])) as callers,
    ):
        auditor, started = Auditor(cluster, callers), time.monotonic()
        for fault in plan:
            print(f"{time.monotonic() - started:5.0f} s  {fault.__name__}", flush=True)
            # A stream of its own: how often a fault draws depends on timing, and must not shift the next.
            stage = faults.Stage(cluster, callers, Random(random.getrandbits(64)), finish_compile)
            kinds = random.choices([*CHEAP, *OTHER_WORK, "short"], k=JOBS_PER_FAULT)
            pool = ThreadPoolExecutor(JOBS_PER_FAULT)
            others = [pool.submit(one_caller, callers, random.uniform(0, 2), kind) for kind in kinds]
            pool.shutdown(wait=False)
            fault(stage)
            for other in others:
                other.result()
        findings = auditor.findings()
        for worker in list(cluster.workers):
            cluster.retire(worker)
        findings |= auditor.findings()
        findings |= webhooks.findings(deleted=[t.id for t in callers.tickets if t.may_end == {"deleted"}])
        print(f"\n{webhooks.summary()}")
        report(cluster, callers, findings)
        print(f"Seed {seed} took {time.monotonic() - started:.0f} s.")
    return not findings


def report(cluster, callers, findings):
    endings = Counter(dict(cluster.query("SELECT status, count(*) FROM jobs GROUP BY 1 ORDER BY 2 DESC")))
    endings["deleted"] = len(callers.tickets) - endings.total()
    attempts = dict(cluster.query("SELECT outcome, sum(jobs) FROM tallies GROUP BY 1"))
    print(f"\n{len(callers.tickets)} jobs:", ", ".join(f"{count} {name}" for name, count in endings.items()))
    print(f"{attempts.get('retried', 0)} attempts retried, {attempts.get('handed_back', 0)} handed back")
    print(f"{len(callers.statuses)} answers, {callers.statuses.count(503)} of them 503\n")
    for kind in (*KINDS, *AUDIT_KINDS):
        print(f"{len(findings.get(kind, [])):4} {kind}", *findings.get(kind, []), sep="\n       ")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=list(FAULTS), help="only these")
    parser.add_argument(
        "--finish-compile", action="store_true", help="also see a killed compile through to a fitted job"
    )
    options = parser.parse_args()
    exit_on_signals()
    directory = Path(tempfile.mkdtemp(prefix="ordfit-chaos-"))
    print(f"Logs are in {directory}, which is kept unless the run is clean.")
    cache = interactive_settings().cache_dir
    if not run(options.seed, options.faults, options.finish_compile, directory, cache):
        sys.exit(1)
    shutil.rmtree(directory)


main()
