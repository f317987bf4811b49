"""Jobs of each kind, run in the test's own process."""

from threading import Event

from ordfit.results.fit import StoredFit
from ordfit.results.storage.design_format import encode_design
from ordfit.settings import Settings
from ordfit.worker.job_kind import JobRun
from ordfit.worker.kinds.fit import run_fit
from tests.support.fits import design_of


def job_run(scratch, report=lambda phase, fraction: None, parts=None):
    """`parts` are those of the one other job that it can read."""

    def read_parts(job, names):
        return {name: parts[name] for name in names if name in parts}

    def in_order(function, items):
        return list(map(function, items))

    return JobRun(scratch, Settings().cache_dir, in_order, report, Event(), read_parts)


def fit_parts(body, run):
    """All that the job would store. The method is `ml` unless the body says otherwise."""
    design = encode_design(design_of({"method": "ml"} | body))
    return {"design": design, **dict(run_fit(design, run).parts())}


def stored_fit(body, run):
    parts = fit_parts(body, run)
    return StoredFit(lambda names: {name: parts[name] for name in names})
