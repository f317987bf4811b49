"""From a design to a finished fit, by either method. This is all that a worker calls."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from threading import Lock

from ordfit.analysis.intraclass import intraclass_correlations
from ordfit.analysis.predictions.new_rows import predict
from ordfit.analysis.term_tests.table import term_tests
from ordfit.arrays import Answer, Floats, Item, keep_freed_memory
from ordfit.inference.nuts.sampler import Sampler
from ordfit.inference.nuts.tuning import EFFORTS
from ordfit.inference.run import Run
from ordfit.local.toolchain import ensure_toolchain
from ordfit.model.design.design import Design
from ordfit.model.methods import METHODS
from ordfit.results.fit import Fit, StoredFit
from ordfit.results.schema import SamplerRun
from ordfit.results.summaries import nuts
from ordfit.results.summaries.convergence import AssessedRun, assess
from ordfit.results.summaries.mixed import fit_by_ml
from ordfit.results.summaries.mixed_estimate import has_random_effects

_HALFWAY_STEPS = 20  # of a search, after which its phase shows as half done


def fit(design: Design, run: Run) -> Fit:
    """Raises FitError where the model and data admit no answer, and Stopped when `run.stop` is set."""
    keep_freed_memory()
    phases = _Phases(run)
    is_sampled = METHODS[design.model.method].has_draws
    fitted = _sampled(design, phases) if is_sampled else _maximised(design, phases)
    with phases.phase("summarising", 0.3, _ever_nearer) as testing:
        stored = StoredFit.of(fitted, design)
        tests, correlations = term_tests(stored, testing.map), intraclass_correlations(stored)
    update = {"term_tests": tests, "intraclass_correlations": correlations}
    fitted = replace(fitted, result=fitted.result.model_copy(update=update))
    if design.predict is not None:
        with phases.phase("predicting", 0.5) as predicting:
            stored, progress = StoredFit.of(fitted, design), partial(predicting.report, "predicting")
            predictions = predict(stored, design.predict, progress=progress, parallel_map=predicting.map)
        fitted = replace(fitted, predictions=predictions.model_dump_json().encode())

    model = fitted.result.model.model_copy(update={"versions": _versions(is_sampled, run.cache)})
    result = fitted.result.model_copy(update={"model": model, "timings": phases.timings})
    return replace(fitted, result=result)


def _maximised(design: Design, phases: "_Phases") -> Fit:
    by_steps = None if has_random_effects(design.model) else _ever_nearer
    with phases.phase("optimising", 0.9, by_steps) as run:
        return fit_by_ml(design, run.map, partial(run.report, "optimising"))


def _sampled(design: Design, phases: "_Phases") -> Fit:
    model = design.model
    kept, runs = _best_run(design, phases)
    pointwise = None
    if not model.prior_only:
        with phases.phase("loo", 0.8, _one_step) as run:
            pointwise = nuts.pointwise_loo(design, kept.posterior.parameters, run.map)
    with phases.phase("summarising", 0.3, _ever_nearer) as run:
        return nuts.assemble(design, kept, runs, pointwise, run.map)


def _best_run(design: Design, phases: "_Phases") -> tuple[AssessedRun, list[SamplerRun]]:
    """The first run that converges, or else the most careful; and the record of them all."""
    with phases.phase("sampling", 0.1, _ever_nearer) as run:
        sampler = Sampler(design, run)
    runs: list[SamplerRun] = []
    seen: list[Floats] = []
    while True:
        latest = _assessed_run(design, sampler, phases, seen)
        runs.append(latest.run)
        if len(runs) == len(EFFORTS) or not (design.model.sampler.automatic and latest.worth_another_run):
            return latest, runs
        seen.append(latest.ranges)
        del latest  # so that two runs' draws are never held together


def _assessed_run(design: Design, sampler: Sampler, phases: "_Phases", seen: Sequence[Floats]) -> AssessedRun:
    """`seen` holds the `ranges` of each earlier run."""
    started, effort = time.perf_counter(), len(seen)
    with phases.phase("resampling" if effort else "sampling", 0.6 if effort else 0.85) as run:
        posterior = sampler.sample(run, effort)
    seconds = round(time.perf_counter() - started, 4)
    tables = 1 + len(design.model.groups)  # the parameters, and each term's effects
    with phases.phase("summarising", 0.2, lambda steps: steps / tables) as run:
        return assess(design.model, posterior, seen, seconds, run.map)


def _one_step(steps: float) -> float:
    return steps


def _ever_nearer(steps: float) -> float:
    """For work whose number of steps is not known beforehand."""
    return steps / (steps + _HALFWAY_STEPS)


class _Phases:
    """Times each phase, and turns its progress into the job's, which never goes back."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._started = time.perf_counter()
        self._seconds: dict[str, float] = defaultdict(float)
        self._done = 0.0
        self._lock = Lock()

    @property
    def timings(self) -> dict[str, float]:
        seconds = {**self._seconds, "total": time.perf_counter() - self._started}
        return {phase: round(value, 4) for phase, value in seconds.items()}

    @contextmanager
    def phase(
        self, name: str, share: float, by_steps: Callable[[float], float] | None = None
    ) -> Iterator[Run]:
        """A `Run` whose fractions cover this share of what is left, since reruns cannot be foreseen.
        The shares are rough, and move only the progress bar.

        Each item of its `map` is a chance to stop. A phase that reports no progress itself gives `by_steps`,
        its fraction after so many steps. A step is one call of `map`, of which each item is an equal part.
        """
        start, width, steps = self._done, share * (1 - self._done), 0.0

        def report(phase: str, fraction: float) -> None:
            with self._lock:
                self._done = max(self._done, start + width * fraction)
                self._run.report(name if phase == "sampling" else phase, self._done)

        def parallel_map(function: Callable[[Item], Answer], items: Sequence[Item], /) -> Iterable[Answer]:
            def call(item: Item) -> Answer:
                nonlocal steps
                self._run.check()
                answer = function(item)
                if by_steps:
                    with self._lock:
                        steps += 1 / len(items)
                    report(name, min(by_steps(steps), 1))
                return answer

            return self._run.map(call, items)

        self._run.check()
        report(name, 0)
        began = time.perf_counter()
        yield replace(self._run, report=report, map=parallel_map)
        self._seconds[name] += time.perf_counter() - began
        self._done = start + width


@cache
def _versions(is_sampled: bool, toolchain_cache: Path) -> dict[str, str]:
    versions = {package: version(package) for package in ("ordfit", "numpy", "scipy")}
    if is_sampled:
        makefile = (ensure_toolchain(toolchain_cache).cmdstan / "makefile").read_text()
        versions["cmdstan"] = re.findall(r"CMDSTAN_VERSION := (\S+)", makefile)[0]
    return versions
