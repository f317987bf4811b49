"""The size at which the power reaches its target, and what to say of the curve."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import ndtri

from ordfit.analysis.power.replicates import MONTE_CARLO_LEVEL
from ordfit.analysis.power.study import Plan, Study
from ordfit.analysis.proportions import wilson_interval
from ordfit.arrays import Floats
from ordfit.results.power import PowerAtSize, PowerResult, RequiredSize
from ordfit.results.schema import FitWarning
from ordfit.wording import joined, quote

_RESAMPLES = 2000
_MANY_FAILED = 0.05
_LOW_COVERAGE = 0.02  # below the intervals' level, even allowing for the Monte Carlo error
_FEWEST_MISSES = 3  # replicates without significance, for a power to say how far above the target it is
_ZERO = 1e-12


def power_result(study: Study, items: list[PowerAtSize]) -> PowerResult:
    plan = study.plan
    unit = "observations" if plan.group is None else f"levels of {quote(plan.group)}"
    required = _required_size(plan, items)
    return PowerResult(
        summary=_summary(plan, items, required, unit),
        hypothesis=plan.hypothesis.text,
        true_value=plan.true_value,
        method=study.model.method,
        alpha=plan.alpha,
        interval=study.model.interval,
        replicates=plan.replicates,
        seed=plan.seed,
        group=plan.group,
        unit=unit,
        parameters=plan.truth,
        items=items,
        target=plan.target,
        required_size=required,
        notes=list(plan.notes),
        warnings=list(_warnings(plan, items, required, study.model.interval)),
    )


def _has_effect(plan: Plan) -> bool:
    """Otherwise a significant result is an error of the first kind."""
    value = plan.true_value
    return {"=": abs(value), ">": value, "<": -value}[plan.hypothesis.relation] > _ZERO


def _required_size(plan: Plan, items: Sequence[PowerAtSize]) -> RequiredSize:
    """Its interval is a parametric bootstrap of the replicates."""
    if not _has_effect(plan):
        return RequiredSize(estimate=None, lower=None, upper=None)
    powers = np.array([item.power for item in items])
    drawn = np.random.default_rng(0).binomial(plan.replicates, powers, (_RESAMPLES, len(items)))
    crossings = [_crossing(plan, one) for one in drawn / plan.replicates]
    tails = [0.5 - MONTE_CARLO_LEVEL / 2, 0.5 + MONTE_CARLO_LEVEL / 2]
    sizes = _crossing(plan, powers), *np.quantile(crossings, tails, method="inverted_cdf")
    estimate, lower, upper = (math.ceil(size) if math.isfinite(size) else None for size in sizes)
    return RequiredSize(estimate=estimate, lower=lower, upper=upper)


def _crossing(plan: Plan, powers: Floats) -> float:
    """From which the power stays at the target; ±∞ beyond the sizes.

    A normal test's Φ⁻¹(power) is linear in √size, so that is the scale of interpolation. Only the two nearest
    sizes are used, since a curve may level off, as when rows are added to a fixed number of groups.
    """
    short = np.flatnonzero(powers < plan.target)
    if not len(short):
        return -math.inf
    if short[-1] == len(powers) - 1:
        return math.inf
    pair = slice(short[-1], short[-1] + 2)
    probits = ndtri(np.clip(powers[pair], 0.5 / plan.replicates, 1 - 0.5 / plan.replicates))
    return min(np.interp(ndtri(plan.target), probits, np.sqrt(plan.sizes[pair])) ** 2, plan.sizes[pair][1])


def _summary(plan: Plan, items: Sequence[PowerAtSize], required: RequiredSize, unit: str) -> str:
    target = f"{100 * plan.target:g}%"
    if not _has_effect(plan):
        return (
            "At the true values there is nothing for this test to find, so `power` is its rate of false "
            f"positives, which should be at most {plan.alpha:g}."
        )
    if required.estimate is not None:
        ends = required.lower, required.upper
        error = "" if None in ends else " (Monte Carlo interval {:,} to {:,})".format(*ends)
        return f"The power reaches {target} at about {required.estimate:,} {unit}{error}."
    is_short = items[-1].power < plan.target
    item, side, more = (items[-1], "below", "larger") if is_short else (items[0], "at or above", "smaller")
    return (
        f"The power is {item.power:.1%} at {item.size:,} {unit}, which is {side} the target of {target}. "
        f"To find the size that reaches it, try {more} ones{_guess(plan, item)}."
    )


def _guess(plan: Plan, item: PowerAtSize) -> str:
    """From the standard error, as if it fell with the square root of the size.

    With few replicates or biased estimates that can point the other way from the power, and is then withheld.
    """
    if not item.mean_se or _often_fails(item, plan.replicates):
        return ""
    critical = -ndtri(plan.alpha / 2 if plan.hypothesis.relation == "=" else plan.alpha)
    size = item.size * ((critical + ndtri(plan.target)) * item.mean_se / plan.true_value) ** 2
    rounded = round(max(float(f"{size:.2g}"), 2))
    agrees = rounded > item.size if item.power < plan.target else rounded < item.size
    return f", around {rounded:,}" if agrees else ""


def _warnings(
    plan: Plan, items: Sequence[PowerAtSize], required: RequiredSize, interval: float
) -> Iterator[FitWarning]:
    def sizes(some: Sequence[PowerAtSize]) -> str:
        return f"At {'size' if len(some) == 1 else 'sizes'} {joined([f'{item.size:,}' for item in some])}"

    if failing := [item for item in items if _often_fails(item, plan.replicates)]:
        [(code, _)] = sum((Counter(item.failures) for item in failing), Counter[str]()).most_common(1)
        message = (
            f"{sizes(failing)}, over {_MANY_FAILED:.0%} of the fits failed, most often with `{code}`. They "
            "count as not significant, and are left out of bias and coverage. A real study would fail as "
            "often: plan a larger one, or a simpler model."
        )
        if code == "separation":
            message += (
                " A very large effect separates the data too. Wald's test then has no value, but a "
                "likelihood-ratio test or `nuts` may well find the effect, and so have more power than this."
            )
        yield FitWarning(code="failed_fits", message=message)
    if rough := [item for item in items if item.unconverged > _MANY_FAILED * plan.replicates]:
        message = (
            f"{sizes(rough)}, over {_MANY_FAILED:.0%} of the fits did not converge, and their draws were "
            "used all the same. Ask for more draws, or leave `sampler` to its defaults."
        )
        yield FitWarning(code="not_converged", message=message)
    if narrow := [item for item in items if _undercovers(item, plan.replicates, interval)]:
        message = (
            f"{sizes(narrow)}, the intervals miss the true value too often, so the test is also significant "
            "more often than `alpha` allows, and its power is overstated. That is usual with few groups."
        )
        yield FitWarning(code="low_coverage", message=message)
    above = next((item for item in items if item.size >= (required.estimate or math.inf)), None)
    if above is not None and (1 - above.power) * plan.replicates < _FEWEST_MISSES:
        message = (
            f"The power at {above.size:,} is too near 1 to interpolate from, so `required_size` may be too "
            f"large. Try sizes nearer to it{_guess(plan, above)}."
        )
        yield FitWarning(code="coarse_sizes", message=message)


def _often_fails(item: PowerAtSize, replicates: int) -> bool:
    return item.failed > _MANY_FAILED * replicates


def _undercovers(item: PowerAtSize, replicates: int, interval: float) -> bool:
    """Where many fits fail, the rest are a biased selection, whose coverage says nothing of the test."""
    if item.coverage is None or _often_fails(item, replicates):
        return False
    _, upper = wilson_interval(item.coverage, replicates - item.failed, MONTE_CARLO_LEVEL)
    return upper < interval - _LOW_COVERAGE
