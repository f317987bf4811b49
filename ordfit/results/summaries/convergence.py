"""Whether a run of the sampler has converged."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ordfit.arrays import Floats, Ints, Map
from ordfit.inference.diagnostics.convergence import Summaries, summarise
from ordfit.inference.posterior.draws import Posterior
from ordfit.inference.posterior.level_modes import unvisited_levels
from ordfit.model.design.design import Design
from ordfit.model.parameters import flatten
from ordfit.results.schema import SamplerRun

# Vehtari et al. (2021) advise these two. Random effects are many, so their extremes get more room.
MAX_RHAT = 1.01
MIN_ESS = 400
MAX_EFFECT_RHAT = 1.03
MIN_EFFECT_ESS = 100
MAX_BOUNDARY_SHARE = 0.05

_MASS_ERROR = 4.0  # the factor by which Laplace's method may overstate a mode's share
_STUCK_ESS = MIN_ESS / 10  # no rerun is ten times as efficient
_SEEN_TAIL = 0.025  # a later run must reach these quantiles of every earlier one, from each end


@dataclass(frozen=True)
class AssessedRun:
    """One run of the sampler, with just enough worked out to decide whether to keep it."""

    posterior: Posterior
    summaries: Summaries  # in the order of `parameter_names`
    groups: tuple[Summaries, ...]  # of each term's effects
    run: SamplerRun
    ranges: Floats  # (2, parameters): the least and greatest values at which the chains spent real time
    missed: NDArray[np.bool_]  # (parameters,): where this run never reached an earlier one's `ranges`
    unmixed_modes: bool
    is_stuck_in_modes: bool
    unvisited: tuple[Ints, ...]  # for each group term, the levels with a mode that no draw is near

    @property
    def worth_another_run(self) -> bool:
        """Care cannot help where the chains hardly ever change mode, or where two thresholds of a
        cumulative `cs()` model nearly meet at some row.
        """
        is_hopeless = self.is_stuck_in_modes or self.posterior.boundary_share > MAX_BOUNDARY_SHARE
        return not self.run.converged and not is_hopeless


def assess(
    design: Design, posterior: Posterior, seen: Sequence[Floats], seconds: float, parallel_map: Map
) -> AssessedRun:
    """`seen` holds the `ranges` of earlier runs, so that one which stays in one mode cannot overrule them."""
    model = design.model
    tuning, draws = posterior.tuning, flatten(model, posterior.parameters).T
    summaries = summarise(draws, tuning.chains, model.interval, parallel_map)
    groups = tuple(
        summarise(group.effects.reshape(-1, draws.shape[1]), tuning.chains, model.interval, parallel_map)
        for group in posterior.parameters.groups
    )
    missed = np.zeros(len(draws), bool)
    for least, greatest in seen:
        missed |= (least < draws.min(axis=1)) | (greatest > draws.max(axis=1))
    mode_ess = _mode_ess(posterior)
    unmixed_modes = not mode_ess >= MIN_ESS

    # A NaN carries through each extreme and fails each test: what cannot be judged has not converged.
    rhat, bulk, tail = summaries.rhat.max(), summaries.ess_bulk.min(), summaries.ess_tail.min()
    mixed = rhat <= MAX_RHAT and bulk >= MIN_ESS and tail >= MIN_ESS
    effect_rhat = effect_ess = None
    if groups:
        effect_rhat = np.max([group.rhat.max() for group in groups])
        effect_ess = np.min([np.minimum(group.ess_bulk, group.ess_tail).min() for group in groups])
        mixed = mixed and effect_rhat <= MAX_EFFECT_RHAT and effect_ess >= MIN_EFFECT_ESS
    divergences = int(posterior.statistics["diverging"].sum())
    unvisited = (
        () if model.prior_only else unvisited_levels(model.structure, design.cells, posterior.parameters)
    )
    has_unvisited = any(map(len, unvisited))
    multimodal = unmixed_modes or bool(missed.any()) or has_unvisited
    run = SamplerRun(
        **vars(tuning),
        converged=bool(mixed) and not divergences and not multimodal,
        max_rhat=rhat,
        min_ess_bulk=bulk,
        min_ess_tail=tail,
        max_effect_rhat=effect_rhat,
        min_effect_ess=effect_ess,
        divergences=divergences,
        multimodal=multimodal,
        seconds=seconds,
    )
    ranges = np.empty((2, 0)) if run.converged else np.quantile(draws, [_SEEN_TAIL, 1 - _SEEN_TAIL], axis=1)
    is_stuck = mode_ess < _STUCK_ESS or has_unvisited
    return AssessedRun(posterior, summaries, groups, run, ranges, missed, unmixed_modes, is_stuck, unvisited)


def _mode_ess(posterior: Posterior) -> float:
    """The least effective sample size of being at a mode; NaN if one gets far too few draws."""
    if not posterior.modes:
        return np.inf
    visits = summarise(np.array([mode.is_near for mode in posterior.modes]), posterior.tuning.chains, 0.95)
    expected = np.array([mode.mass * mode.coverage for mode in posterior.modes])
    has_shares = (visits.estimate >= expected / _MASS_ERROR).all()
    least = float(np.nan_to_num(visits.ess_bulk, nan=np.inf).min())
    return least if has_shares or least < _STUCK_ESS else np.nan
