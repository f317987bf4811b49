"""The sampler's settings for each run."""

from dataclasses import asdict, replace
from math import erfc, sqrt

import numpy as np

from ordfit.inference.laplace.approximation import Mode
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
_CAREFUL_ADAPT_DELTA = 0.9
_NEAR_CROSSING = 5.0  # posterior SDs: chains reach a gap that narrow, where the posterior curves sharply

# With this much data the posterior is near enough to normal for the longest steps.
_ROWS_PER_PARAMETER, _ROWS_PER_EFFECT, _MANY_LEVELS = 20, 10, 100
# On a standard normal, a step of size e turns the state by 2 asin(e / 2), and NUTS stops at half a turn.
# These sizes get there in 3, 7, 15, 31 and 63 steps. A bit less takes twice as many, for no more ESS.
_HALF_TURN_STEPS = (1.02, 0.47, 0.225, 0.118, 0.059)
_SHORT_STEP = 0.25  # safe with little data too: it is the number of dimensions that keeps the step this short
_LEAST_ACCEPTANCE = 0.62
_ENERGY_ERROR = 0.075  # its SD over step² √dimensions, over √8, as measured on a standard normal
# A short warm-up ends with an acceptance rate about this far above its target. For short steps it is less,
# and `_ENERGY_ERROR` understates their acceptance by more, as measured with 5,000 effects.
_OVERSHOOT, _SHORT_OVERSHOOT = 0.09, -0.03


def tuning_for(density: PosteriorDensity, mode: Mode, requested: SamplerSettings, effort: int) -> Tuning:
    """What the caller set always wins."""
    tuning = EFFORTS[effort]
    if effort == 0 and not len(density.cells):  # a prior has heavier tails than the approximation knows
        tuning = replace(tuning, warmup=METRIC_WARMUP, adapt_delta=_CAREFUL_ADAPT_DELTA)
    elif effort == 0 and _thresholds_may_meet(density, mode):
        tuning = replace(tuning, adapt_delta=_CAREFUL_ADAPT_DELTA)
    elif effort == 0:
        step, adapt_delta = _half_turn(density.layout.size + density.effects)
        if step <= _SHORT_STEP or _nearly_gaussian(density):
            tuning = replace(tuning, adapt_delta=min(tuning.adapt_delta, adapt_delta))
    if density.effects > _MANY_EFFECTS:
        tuning = replace(tuning, draws=DEFAULT_DRAWS)
    chosen = {name: value for name, value in asdict(requested).items() if value is not None}
    return replace(tuning, **{name: chosen[name] for name in chosen.keys() & asdict(tuning).keys()})


def _thresholds_may_meet(density: PosteriorDensity, mode: Mode) -> bool:
    """Whether the slopes of a cumulative `cs()` model could close a gap at some observed row."""
    ordering = density.ordering
    if not ordering.depends_on_slopes:
        return False
    rows, roots = ordering.extreme_rows, ordering.gaps @ mode.root
    errors = np.sqrt(np.einsum("ra,gab,rb->gr", rows, roots @ roots.swapaxes(1, 2), rows))
    return bool((ordering.widths(mode.theta) < _NEAR_CROSSING * errors).any())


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


def _half_turn(dimensions: int) -> tuple[float, float]:
    """The longest of those steps that is accepted often enough, and the target at which warm-up finds it."""
    for step in _HALF_TURN_STEPS:
        # The energy error is normal, with an SD that grows as step² √dimensions.
        acceptance = erfc(_ENERGY_ERROR * step**2 * sqrt(dimensions))
        if acceptance >= _LEAST_ACCEPTANCE:
            return step, round(acceptance - (_OVERSHOOT if step > _SHORT_STEP else _SHORT_OVERSHOOT), 2)
    return 0.0, 1.0
