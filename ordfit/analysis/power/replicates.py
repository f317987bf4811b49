"""Fitting the replicates of a study, and what they add up to at each size (Morris et al. 2019)."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ordfit.analysis.hypotheses.answers import answer
from ordfit.analysis.power.study import Plan, Study
from ordfit.analysis.proportions import wilson_interval
from ordfit.analysis.refits import Fitter, Subsample
from ordfit.analysis.uncertainty import uncertainty_of
from ordfit.errors import FitError, InvalidInput
from ordfit.inference.run import Run
from ordfit.results.fit import StoredFit
from ordfit.results.power import PowerAtSize

MONTE_CARLO_LEVEL = 0.95

ReplicateKey = tuple[int, int]  # a size, and the number of a replicate


@dataclass(frozen=True, slots=True)
class Replicate:
    """All that is kept of one fit."""

    observations: float
    failure: str | None = None  # its code
    estimate: float = np.nan
    se: float = np.nan
    is_significant: bool = False
    covers: bool = False
    converged: bool = True


def tasks(plan: Plan) -> list[ReplicateKey]:
    """The sizes take turns, so that progress is even."""
    return [(size, number) for number in range(plan.replicates) for size in plan.sizes]


def power_by_size(plan: Plan, found: Sequence[Replicate]) -> list[PowerAtSize]:
    """`found` is in the order of `tasks`."""
    return [
        _summary(size, found[place :: len(plan.sizes)], plan.true_value)
        for place, size in enumerate(plan.sizes)
    ]


def replicate(study: Study, fitter: Fitter, run: Run, task: ReplicateKey) -> Replicate:
    """It depends on the seed and the task alone, and so not on which core runs it."""
    model, cells, table = study.replicate(task[0], np.random.default_rng([study.plan.seed, *task]))
    subsample, observations = Subsample.of(model, cells, table), float(cells.counts.sum())
    if subsample.unidentified().intersection(study.plan.hypothesis.names):
        return Replicate(observations, "not_identified")
    try:
        return _tested(study, subsample.fitted(fitter, run), observations)
    except FitError as error:
        return Replicate(observations, error.code)


def _tested(study: Study, fit: StoredFit, observations: float) -> Replicate:
    plan = study.plan
    try:
        [item] = answer(uncertainty_of(fit), [study.hypothesis]).items
    except InvalidInput:  # such as the log of an estimate that came out negative
        return Replicate(observations, "no_test")
    tail = item.p_value
    if item.probability is not None:
        tail = item.probability if plan.hypothesis.relation == "=" else 1 - item.probability
    if tail is None or item.estimate is None or item.se is None or item.lower is None or item.upper is None:
        return Replicate(observations, "no_test" if fit.limit is None else "separation")
    covers = item.lower <= plan.true_value <= item.upper
    converged = fit.result.diagnostics.converged
    return Replicate(observations, None, item.estimate, item.se, tail < plan.alpha, covers, converged)


def _summary(size: int, replicates: Sequence[Replicate], true_value: float) -> PowerAtSize:
    fitted = [one for one in replicates if one.failure is None]
    power = sum(one.is_significant for one in fitted) / len(replicates)
    lower, upper = wilson_interval(power, len(replicates), MONTE_CARLO_LEVEL)
    mean = sd = mean_se = coverage = np.nan
    if len(fitted) > 1:
        estimates, errors, covers = np.array([(one.estimate, one.se, one.covers) for one in fitted]).T
        mean, sd, coverage = estimates.mean(), estimates.std(ddof=1), covers.mean()
        mean_se = np.sqrt(np.square(errors).mean())
    return PowerAtSize(
        size=size,
        observations=float(np.mean([one.observations for one in replicates])),
        power=power,
        mcse=np.sqrt(power * (1 - power) / len(replicates)),
        lower=lower,
        upper=upper,
        mean_estimate=mean,
        bias=mean - true_value,
        bias_mcse=sd / np.sqrt(max(len(fitted), 1)),
        empirical_se=sd,
        mean_se=mean_se,
        coverage=coverage,
        unconverged=sum(not one.converged for one in fitted),
        failed=len(replicates) - len(fitted),
        failures=dict(Counter(one.failure for one in replicates if one.failure).most_common()),
    )
