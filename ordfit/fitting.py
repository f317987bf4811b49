"""From a design to a finished fit, by either method. This is all that a worker calls."""

import re
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

from ordfit.analysis.intraclass import intraclass_correlations
from ordfit.analysis.predictions.new_rows import predict
from ordfit.analysis.term_tests.table import term_tests
from ordfit.arrays import keep_freed_memory
from ordfit.inference.phases import Phases, ever_nearer
from ordfit.inference.run import Run
from ordfit.local.toolchain import ensure_toolchain
from ordfit.model.design.design import Design
from ordfit.model.methods import METHODS
from ordfit.results.fit import Fit, StoredFit
from ordfit.results.summaries.mixed import fit_by_ml
from ordfit.results.summaries.mixed_estimate import has_random_effects
from ordfit.sampling import fit_by_sampling


def fit(design: Design, run: Run) -> Fit:
    """Raises FitError where the model and data admit no answer, and Stopped when `run.stop` is set."""
    phases = Phases(run)
    fitted = _estimated(design, phases, is_refit=False)
    with phases.phase("summarising", 0.3, ever_nearer) as testing:
        stored = StoredFit.of(fitted, design)
        tests, correlations = term_tests(stored, testing.map), intraclass_correlations(stored)
    update = {"term_tests": tests, "intraclass_correlations": correlations}
    fitted = replace(fitted, result=fitted.result.model_copy(update=update))
    if design.predict is not None:
        with phases.phase("predicting", 0.5) as predicting:
            stored, progress = StoredFit.of(fitted, design), partial(predicting.report, "predicting")
            predictions = predict(stored, design.predict, progress=progress, parallel_map=predicting.map)
        fitted = replace(fitted, predictions=predictions.model_dump_json().encode())

    versions = _versions(fitted.result.diagnostics.algorithm == "nuts", run.cache)
    model = fitted.result.model.model_copy(update={"versions": versions})
    result = fitted.result.model_copy(update={"model": model, "timings": phases.timings})
    return replace(fitted, result=result)


def refit(design: Design, run: Run) -> Fit:
    """As `fit`, for a fold or a replicate, which needs only the estimates and their uncertainty."""
    return _estimated(design, Phases(run), is_refit=True)


def _estimated(design: Design, phases: Phases, is_refit: bool) -> Fit:
    keep_freed_memory()
    if METHODS[design.model.method].has_draws:
        return fit_by_sampling(design, phases, is_refit)
    by_steps = None if has_random_effects(design.model) else ever_nearer
    with phases.phase("optimising", 0.9, by_steps) as run:
        return fit_by_ml(design, run.map, partial(run.report, "optimising"))


@cache
def _versions(used_stan: bool, toolchain_cache: Path) -> dict[str, str]:
    versions = {package: version(package) for package in ("ordfit", "numpy", "scipy")}
    if used_stan:
        makefile = (ensure_toolchain(toolchain_cache).cmdstan / "makefile").read_text()
        versions["cmdstan"] = re.findall(r"CMDSTAN_VERSION := (\S+)", makefile)[0]
    return versions
