"""From draws in working coordinates to a `Posterior` in the user's units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ordfit.arrays import Floats, chunks
from ordfit.inference.posterior.density import PosteriorDensity
from ordfit.inference.posterior.draws import Posterior, RunLength
from ordfit.inference.posterior.group_terms import SampledTerm, recoded
from ordfit.likelihood.blocks import SIMPLEXES
from ordfit.likelihood.coordinates import unpack
from ordfit.likelihood.values import GroupParameters, Parameters
from ordfit.model.spec import SmoothCurve

_DISTANT_ORIGIN = 100.0  # in SDs of the column: single precision keeps five digits up to here


@dataclass(frozen=True)
class TermDraws:
    """One random term's draws. Its effects are too many to copy, and so are in the user's units already."""

    sds: Floats  # (draws, coefficients), on the working columns
    correlations: Floats  # (draws, pairs): likewise, the lower triangle row by row
    effects: NDArray[np.floating]  # (levels, coefficients, draws)


def effect_precision(term: SampledTerm) -> type[np.floating]:
    """Far from its columns' origin a level's effects are large and all but cancel, so need more digits."""
    sizes = term.random.column_sizes
    growth = np.abs(term.to_user) * sizes[:, None] / sizes
    return np.float64 if growth.max() > _DISTANT_ORIGIN else np.float32


def user_effects(density: PosteriorDensity, term: SampledTerm, theta: Floats, working: Floats) -> Floats:
    """`working` is (levels, coefficients, draws), at these draws of theta."""
    if density.is_rescaled(term):
        working = working * _user_scale(density, theta)
    return term.to_user @ working if term.random.pairs else working


def posterior_of(
    density: PosteriorDensity,
    theta: Floats,
    term_draws: Sequence[TermDraws],
    tuning: RunLength,
    statistics: dict[str, Floats],
) -> Posterior:
    """`theta` is (draws, size), chain after chain."""
    parts = [density.prior.log_densities(theta[some]) for some in chunks(*theta.shape)]
    groups, log_priors = {}, {kind: np.concatenate([one[kind] for one in parts]) for kind in parts[0]}
    for steps in (steps for steps in density.monotonic if (steps.concentrations != 1).any()):
        log_priors[SIMPLEXES.kind] = log_priors.get(SIMPLEXES.kind, 0) + steps.log_densities(theta)
    parameters = _coefficients(density, theta)
    for term, own in zip(density.terms, term_draws, strict=True):
        sds = own.sds * _user_scale(density, theta)[:, None] if density.is_rescaled(term) else own.sds
        cor = np.tile(np.eye(term.random.size), (len(theta), 1, 1))
        if term.random.pairs:
            below, above = np.tril_indices(term.random.size, -1)
            cor[:, below, above] = cor[:, above, below] = own.correlations
        if term.curve is None:
            groups[term.index] = GroupParameters(*recoded(term.to_user, sds, cor), own.effects)
        else:
            parameters = _with_smooth(parameters, term.curve, own.effects[:, 0].T, sds[:, 0])
        for kind, values in term.prior.log_densities(sds, cor).items():
            log_priors[kind] = log_priors.get(kind, 0) + values
    parameters = replace(parameters, groups=tuple(groups[index] for index in range(len(groups))))
    return Posterior(parameters, tuning, statistics, density.ordering.boundary_share(theta), log_priors)


def _user_scale(density: PosteriorDensity, theta: Floats) -> Floats:
    """(draws,)."""
    return np.exp(theta @ density.log_user_scale)


def _coefficients(density: PosteriorDensity, theta: Floats) -> Parameters:
    """A few draws at a time, since each step makes a copy."""
    parts = []
    for own in (theta[some] for some in chunks(*theta.shape)):
        if density.log_user_scale.any():
            scale, own = _user_scale(density, own), own.copy()
            own[:, density.layout.all_but_disc] *= scale[:, None]
        parts.append(density.scaling.undo(unpack(density.structure, own, density.cells.predictors)))
    blocks = zip(*((one.thresholds, one.b, one.b_cs, one.b_disc) for one in parts), strict=True)
    thresholds, b, b_cs, b_disc = map(np.concatenate, blocks)
    return Parameters(thresholds, b, b_cs, b_disc)


def _with_smooth(
    parameters: Parameters, curve: SmoothCurve, coefficients: NDArray[np.floating], sd: Floats
) -> Parameters:
    """With its penalised coefficients among the slopes. Its columns are a run, and earlier ones are in."""
    before, after = np.split(getattr(parameters, curve.block.kind), [curve.columns[0]], axis=1)
    slopes: dict[str, Any] = {curve.block.kind: np.hstack([before, coefficients, after])}
    return replace(parameters, **slopes, smooth_sds=(*parameters.smooth_sds, sd))
