"""Fitting one model, by sampling or by maximum likelihood. The job's input is its design."""

from dataclasses import replace

from ordfit.analysis.scoring.cross_validation import with_cross_validation
from ordfit.errors import FitError
from ordfit.fitting import fit, refit
from ordfit.inference.nuts.program import ensure_program
from ordfit.inference.run import Run
from ordfit.model.design.design import Design
from ordfit.model.design.folds import FoldPlan
from ordfit.results.fit import Fit
from ordfit.results.storage.design_format import decode_design
from ordfit.settings import Settings
from ordfit.worker.job_kind import JobKind, JobOutput, PermanentJobError


def run_fit(stored: bytes, run: Run) -> JobOutput:
    design = decode_design(stored)
    plan = design.cross_validation
    try:
        fitted = fit(design, run) if plan is None else _cross_validated(design, plan, run)
    except FitError as error:
        raise PermanentJobError(error.code, error.message) from error
    return JobOutput(fitted.result.model_dump_json().encode(), fitted.parts)


def _cross_validated(design: Design, plan: FoldPlan, run: Run) -> Fit:
    own_share = 1 / (plan.folds + 1)
    fitted = fit(design, _reporting_between(run, 0, own_share))
    return with_cross_validation(fitted, design, plan, refit, _reporting_between(run, own_share, 1))


def _reporting_between(run: Run, start: float, end: float) -> Run:
    return replace(run, report=lambda phase, fraction: run.report(phase, start + (end - start) * fraction))


def compile_stan_program(settings: Settings) -> None:
    ensure_program(settings.cache_dir)


KIND = JobKind(
    run=run_fit,
    advice="Ask for fewer draws or folds, a smaller model or maximum likelihood.",
    warm_up=compile_stan_program,
)
