"""The sampler's settings for each run."""

from dataclasses import asdict, replace
from math import erfc, sqrt

from ordfit.inference.posterior.density import PosteriorDensity
from ordfit.inference.posterior.draws import Tuning
from ordfit.likelihood.threshold_sets import counts_by_set, possible_cells
from ordfit.model.spec import DEFAULT_CHAINS, DEFAULT_DRAWS, SamplerSettings

# The first run trusts the Gaussian approximation and tunes only the step size. The others learn a metric.
EFFORTS = (
    Tuning(DEFAULT_CHAINS, DEFAULT_DRAWS, warmup=100, adapt_delta=0.8, max_treedepth=10),
    Tuning(DEFAULT_CHAINS, DEFAULT_DRAWS, warmup=500, adapt_delta=0.95, max_treedepth=10),
    Tuning(DEFAULT_CHAINS, 3 * DEFAULT_DRAWS, warmup=1000, adapt_delta=0.99, max_treedepth=11),
)
METRIC_WARMUP = 300  # fewer iterations estimate a metric worse than the approximation does
_MANY_EFFECTS = 10_000  # the limit on draws × parameters was checked at the default number of draws
_PRIOR_ADAPT_DELTA = 0.9

# With this much data the posterior is near enough to normal for the longest steps.
_ROWS_PER_PARAMETER, _ROWS_PER_EFFECT, _MANY_LEVELS = 20, 10, 100
# On a standard normal, a step of size e turns the state by 2 asin(e / 2), and NUTS stops at half a turn.
# These sizes get there in 3, 7 and 15 steps. One slightly smaller takes twice as many, for no more ESS.
_HALF_TURN_STEPS = (1.02, 0.47, 0.225)
_LEAST_ACCEPTANCE = 0.62
_ENERGY_ERROR = 0.075  # its SD over step² √dimensions, over √8, as measured on a standard normal
_OVERSHOOT = 0.09  # a short warm-up ends with an acceptance rate about this far above its target


def tuning_for(density: PosteriorDensity, requested: SamplerSettings, effort: int) -> Tuning:
    """What the caller set always wins."""
    tuning = EFFORTS[effort]
    if effort == 0 and not len(density.cells):  # a prior has heavier tails than the approximation knows
        tuning = replace(tuning, warmup=METRIC_WARMUP, adapt_delta=_PRIOR_ADAPT_DELTA)
    elif effort == 0 and _nearly_gaussian(density):
        dimensions = density.layout.size + density.effects
        tuning = replace(tuning, adapt_delta=min(tuning.adapt_delta, _half_turn_delta(dimensions)))
    if density.effects > _MANY_EFFECTS:
        tuning = replace(tuning, draws=DEFAULT_DRAWS)
    chosen = {name: value for name, value in asdict(requested).items() if value is not None}
    return replace(tuning, **{name: chosen[name] for name in chosen.keys() & asdict(tuning).keys()})


def _nearly_gaussian(density: PosteriorDensity) -> bool:
    """Whether every parameter has so much data behind it that long steps are safe."""
    counts = counts_by_set(density.structure, density.cells)[possible_cells(density.structure)]
    return bool(
        counts.min() >= _ROWS_PER_PARAMETER
        and counts.sum() >= _ROWS_PER_PARAMETER * density.layout.size + _ROWS_PER_EFFECT * density.effects
        and not density.monotonic
        and all(term.random.target == "location" for term in density.terms)
        and all(term.random.levels >= _MANY_LEVELS and term.random.size == 1 for term in density.terms)
    )


def _half_turn_delta(dimensions: int) -> float:
    """The target at which warm-up finds the longest of those steps that is still accepted often enough."""
    for step in _HALF_TURN_STEPS:
        # The energy error is normal, with an SD that grows as step² √dimensions.
        acceptance = erfc(_ENERGY_ERROR * step**2 * sqrt(dimensions))
        if acceptance >= _LEAST_ACCEPTANCE:
            return round(acceptance - _OVERSHOOT, 2)
    return 1.0
