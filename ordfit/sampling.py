"""A Bayesian fit: which algorithm runs, and how often, before the draws are summarised."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ordfit.arrays import Floats, Map
from ordfit.inference.laplace.approximation import Mode
from ordfit.inference.metropolis.chains import run_chains
from ordfit.inference.metropolis.pilot import Unsuited, run_pilot
from ordfit.inference.nuts.sampler import Sampler
from ordfit.inference.nuts.tuning import EFFORTS
from ordfit.inference.phases import Phases, ever_nearer, one_step
from ordfit.inference.posterior.density import PosteriorDensity
from ordfit.inference.posterior.draws import Posterior, RunLength
from ordfit.inference.posterior.modes import find_modes
from ordfit.inference.run import stopping_point
from ordfit.model.design.design import Design
from ordfit.model.spec import DEFAULT_CHAINS, DEFAULT_DRAWS
from ordfit.results.fit import Fit
from ordfit.results.schema import SamplerRun
from ordfit.results.summaries import posterior as summaries
from ordfit.results.summaries.convergence import AssessedRun, assess
from ordfit.results.summaries.warnings import FASTER_SAMPLER

# Cells × gradients of the kept draws, which take a few seconds. Unlike a time, it is the same in every run.
_SLOW_NUTS = 3e8


def fit_by_sampling(design: Design, phases: Phases, is_refit: bool) -> Fit:
    """A refit has no LOO, and its algorithm is `auto` unless the caller named one."""
    with phases.phase("sampling", 0.1, ever_nearer) as run:
        density = PosteriorDensity.of(design)
        sampling = _Sampling(design, phases, density, find_modes(density, run.map, stopping_point(run.map)))
    algorithm = design.model.sampler.algorithm or ("auto" if is_refit else "nuts")
    kept, runs, fallback = sampling.by_either() if algorithm == "auto" else (*sampling.by_nuts(), None)
    pointwise = None
    if not (design.model.prior_only or is_refit):
        with phases.phase("loo", 0.8, one_step) as run:
            pointwise = summaries.pointwise_loo(design, kept.posterior.parameters, run.map)
    with phases.phase("summarising", 0.3, ever_nearer) as run:
        fit = summaries.assemble(design, kept, runs, fallback, pointwise, run.map)
        if algorithm == "nuts" and not is_refit and sampling.could_be_faster(kept.posterior, run.map):
            warnings = [*fit.result.warnings, FASTER_SAMPLER]
            fit = replace(fit, result=fit.result.model_copy(update={"warnings": warnings}))
    return fit


@dataclass(frozen=True)
class _Sampling:
    """Both algorithms start from the same modes, with Laplace's approximation at each."""

    design: Design
    phases: Phases
    density: PosteriorDensity
    modes: list[Mode]

    def by_either(self) -> tuple[AssessedRun, list[SamplerRun], str | None]:
        """As `by_nuts`, but by Metropolis chains if they pass every check; or else with the reason."""
        try:
            kept = self._by_metropolis()
        except Unsuited as error:
            reason = str(error)
        else:
            return kept, [kept.run], None
        return *self.by_nuts(), reason

    def by_nuts(self) -> tuple[AssessedRun, list[SamplerRun]]:
        """The first run that converges, or else the most careful; and the record of them all."""
        with self.phases.phase("sampling", 0) as run:
            sampler = Sampler(self.design, self.density, self.modes, run)
        runs: list[SamplerRun] = []
        seen: list[Floats] = []
        while True:
            started, effort = time.perf_counter(), len(runs)
            with self.phases.phase("resampling" if effort else "sampling", 0.6 if effort else 0.85) as run:
                posterior = sampler.sample(run, effort)
            latest = self._assessed(posterior, started, seen)
            runs.append(latest.run)
            may_rerun = self.design.model.sampler.automatic and len(runs) < len(EFFORTS)
            if not (may_rerun and latest.worth_another_run):
                return latest, runs
            seen.append(latest.ranges)
            del latest, posterior  # so that two runs' draws are never held together

    def could_be_faster(self, by_nuts: Posterior, parallel_map: Map) -> bool:
        """Whether NUTS was slow, on a posterior that the pilot of Metropolis chains accepts."""
        if by_nuts.statistics["n_steps"].sum() * len(self.density.cells) < _SLOW_NUTS:
            return False
        try:
            run_pilot(self.density, self.modes, self._random(), parallel_map)
        except Unsuited:
            return False
        return True

    def _by_metropolis(self) -> AssessedRun:
        """Raises Unsuited."""
        started, settings, random = time.perf_counter(), self.design.model.sampler, self._random()
        length = RunLength(settings.chains or DEFAULT_CHAINS, settings.draws or DEFAULT_DRAWS, warmup=0)
        with self.phases.phase("sampling", 0.1, ever_nearer) as run:
            pilot = run_pilot(self.density, self.modes, random, run.map)
        with self.phases.phase("sampling", 0.4, one_step) as run:
            posterior = run_chains(pilot, length, random, run.map)
        assessed = self._assessed(posterior, started)
        if not assessed.run.converged:
            raise Unsuited("A trial of Metropolis chains mixed too slowly.")
        return assessed

    def _assessed(self, posterior: Posterior, started: float, seen: Sequence[Floats] = ()) -> AssessedRun:
        """`seen` holds the `ranges` of each earlier run."""
        seconds = round(time.perf_counter() - started, 4)
        tables = 1 + len(self.design.model.groups)  # the parameters, and each term's effects
        with self.phases.phase("summarising", 0.2, lambda steps: steps / tables) as run:
            return assess(self.design, posterior, seen, seconds, run.map)

    def _random(self) -> np.random.Generator:
        return np.random.default_rng(self.design.model.sampler.seed)
