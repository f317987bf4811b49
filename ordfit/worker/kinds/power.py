"""The power of a test at several sizes, by fitting replicates of a study."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from threading import Event

from ordfit.analysis.power.curve import power_result
from ordfit.analysis.power.job_input import decode_study
from ordfit.analysis.power.replicates import Replicate, ReplicateKey, power_by_size, replicate, tasks
from ordfit.arrays import Answer, Item
from ordfit.fitting import refit
from ordfit.inference.run import Run
from ordfit.worker.job_kind import JobKind, JobOutput
from ordfit.worker.processes import map_in_processes

PHASE = "simulating"


def run_power(stored: bytes, run: Run) -> JobOutput:
    study, progress = decode_study(stored), partial(run.report, PHASE)
    progress(0.0)
    prepare = partial(_replicator, stored, run.scratch, run.cache)
    found = map_in_processes(prepare, tasks(study.plan), run, progress)
    result = power_result(study, power_by_size(study.plan, found))
    return JobOutput(result.model_dump_json().encode(), list)


def _replicator(
    stored: bytes, scratch: Path, cache: Path, stop: Event
) -> Callable[[ReplicateKey], Replicate]:
    return partial(replicate, decode_study(stored), refit, Run(scratch, cache, _in_order, _ignore, stop))


def _in_order(function: Callable[[Item], Answer], items: Sequence[Item], /) -> list[Answer]:
    """A fit keeps to one core, since the replicates fill them all."""
    return list(map(function, items))


def _ignore(phase: str, fraction: float) -> None:
    pass


KIND = JobKind(run=run_power, advice="Ask for fewer replicates or sizes, or for maximum likelihood.")
