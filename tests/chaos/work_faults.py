"""Faults that strike a scoring job between its blocks, and a cross-validation within a fold.

The audit then holds the scored rows and the cross-validated elpd to those of an undisturbed run. So a block
that is lost or doubled shows, and so does a fold that was written off as failed.
"""

import signal

import psutil

from ordfit.analysis.scoring import cross_validation, whole_table
from tests.chaos.faults import kill_task
from tests.support.jobs import FINAL
from tests.support.processes import alive, chains, family, signal_all
from tests.support.waiting import eventually


def _midway(stage, kind, phase, pause):
    """A new job that is part of the way through `phase`: as it then was, its ticket, task and paused process.

    `pause` takes the task, and gives a process that it has stopped, if it can. A job that ends first is let
    be, and another takes its place.
    """
    while True:
        ticket = stage.callers.submit(kind)

        def caught(ticket=ticket):
            job = stage.callers.read(ticket)
            if job["status"] in FINAL:
                return [None]
            progress, holder = job["progress"], stage.cluster.task_of(ticket.id)
            is_midway = holder and progress["phase"] == phase and 0 < progress["fraction"] < 1
            if is_midway and (paused := pause(holder[1])):
                if stage.cluster.task_of(ticket.id) == holder:
                    return [(job, ticket, holder[1], paused)]
                signal_all([paused], signal.SIGCONT)
            return None

        if found := eventually(caught, 900)[0]:
            return found


def _paused(process):
    signal_all([process], signal.SIGSTOP)
    try:
        eventually(lambda: not alive(process) or process.status() == psutil.STATUS_STOPPED)
    except psutil.NoSuchProcess:
        return None
    return process if alive(process) else None


def _paused_chain(task):
    return next(filter(None, map(_paused, chains(family(task.pid)))), None)


def _in_a_fold(stage):
    return _midway(stage, "sampled folds", cross_validation.PHASE, _paused_chain)


def kill_scoring_job(stage):
    """Its finished blocks die with it. The next attempt must give every row once, in order."""
    _, ticket, task, _ = _midway(stage, "long scoring", whole_table.PHASE, _paused)
    kill_task(stage, task)
    # No later attempt is asked for: the paused task may have sent its last commit already.
    assert stage.callers.wait(ticket)["result"]["unscored"] == 0


def kill_cross_validation(stage):
    """The whole fit is done by then, but must not be stored without its folds."""
    job, ticket, task, _ = _in_a_fold(stage)
    kill_task(stage, task)
    _ends_with_every_fold(stage, job, ticket)


def kill_chain_of_fold(stage):
    """A fold that cannot be fitted is left out of the scores. One whose chain was killed must not be."""
    job, ticket, _, chain = _in_a_fold(stage)
    stage.pause()
    chain.kill()
    _ends_with_every_fold(stage, job, ticket)


def _ends_with_every_fold(stage, before, ticket):
    job = stage.callers.wait(ticket)
    assert job["attempt"] > before["attempt"]
    assert (job["result"]["cv"]["failed_folds"], job["result"]["cv"]["unscored"]) == (0, 0)


ALL = (kill_scoring_job, kill_cross_validation, kill_chain_of_fold)
