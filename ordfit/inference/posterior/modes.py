"""The search for every mode of the posterior that holds a share of its mass worth sampling.

Chains start beside a mode, so R-hat can see a second only if some chain starts there. Further starts are
tried for each thing that can make a second mode, and a model with none of them is optimised once:

- a likelihood that need not be concave;
- a narrow, heavy-tailed prior, which has a mode at its own centre and another where the data point. Under
  such priors collinear slopes have a mode for each set of them that can carry the effect;
- a group term that can absorb a conflict: either of those, or one between a slope within its levels and the
  slope across them;
- a smooth, which may follow a weak, quick wave or leave it to noise;
- a monotonic effect where the data both rise and fall.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy import linalg, sparse, special

from ordfit.arrays import Floats, Ints, Map
from ordfit.errors import FitError
from ordfit.inference.laplace.approximation import JointParameters, Mode, approximate
from ordfit.inference.laplace.correction import log_mass_correction
from ordfit.inference.laplace.covariance import GroupCovariance
from ordfit.inference.ml.search_starts import dispersed_starts
from ordfit.inference.ml.starts import is_log_concave, starting_point
from ordfit.inference.posterior.density import PosteriorDensity
from ordfit.inference.posterior.group_terms import SampledTerm
from ordfit.likelihood.coordinates import pack

_MOST_STARTS = 60
_SAME_MODE = 1.5  # in posterior SDs: a run that comes this near a known mode would end there
_ONE_PEAK = 2.0  # two normal densities that are nearer than this, in the SDs of each, add up to one peak
_WORTH_EXPLORING = np.log(1e-9)  # the mass, beside the heaviest's, of a mode from which to look for others
_LEAST_SHARE = 0.005  # less mass than this hardly moves the end of a 95% interval,
_LEAST_SHIFT = 0.1  # but far enough away it still moves a mean by this many SDs
_ROUGH_MASS = 100.0  # the factor by which a mass may be understated where a level's own posterior is bimodal
# A normal likelihood times Student's t has two modes only if the prior's scale is under half the standard
# error, and its centre over 2√2 standard errors from the estimate. The margins are for other likelihoods.
_NARROW_PRIOR, _CONFLICT = 4.0, 2.0
_STAND_IN = 2.0  # one slope can stand in for another if freeing it multiplies the other's variance by this
_REVERSED_STEP = 1.0  # standard errors: a smaller step against a monotonic effect makes no mode
_LEAST_DATA_SHARE = 1e-12  # of a precision, which keeps it positive
_SMALL_SD, _LARGE_SD = 1e-3, 4.0  # starts, on the link's scale
_LARGE_SMOOTH_SD = 30.0  # at which even its quickest wave is about as large as the link's noise
_SD_GRID = np.array([0.01, 0.1, 1, 3])  # over which the log density of a weak prior
_WEAK_SD_PRIOR = 4.0  # varies by less than this
# In a linear model the SD has two modes only if some slope has under a ninth of its variance within levels.
_WITHIN_SHARES = (1e-9, 0.2)


def find_modes(
    density: PosteriorDensity, map: Map = map, check: Callable[[], None] = lambda: None
) -> list[Mode]:
    """The modes that matter, heaviest first. `check` is called between steps, and may raise."""
    modes: list[Mode] = []

    def add_mode_above(start: JointParameters) -> None:
        start = replace(start, theta=density.made_monotonic(start.theta))
        if (mode := approximate(density, start, check, is_known)) and not shares_a_peak(mode):
            # The Jacobian moves the mode, and is no part of the density.
            log_mass = mode.log_mass - density.log_jacobian(mode.theta).value
            log_mass += sum(
                np.linalg.slogdet(steps.free_jacobian(mode.theta))[1] for steps in density.monotonic
            )
            if np.isfinite(log_mass) or not modes:
                modes.append(replace(mode, log_mass=log_mass))

    def starts() -> Iterator[JointParameters]:
        yield from _likelihood_starts(density, modes[0], map)
        for number, mode in enumerate(modes):  # which grows meanwhile
            if mode.log_mass - max(other.log_mass for other in modes) > _WORTH_EXPLORING or not number:
                yield from _sd_starts(density, mode)
                yield from _prior_starts(density, mode)
                yield from _reversed_starts(density, mode)

    def is_known(other: Mode) -> bool:
        return any(_sds_apart(other, mode) < _SAME_MODE for mode in modes)

    def shares_a_peak(other: Mode) -> bool:
        """Where Fisher scoring is slow, searches from either side of a mode both stop short of it."""
        return any(max(_sds_apart(other, mode), _sds_apart(mode, other)) < _ONE_PEAK for mode in modes)

    add_mode_above(_first_start(density, check))
    if not modes:
        raise FitError(
            "no_start",
            "The data have zero probability even with no slopes, so the chains cannot start. "
            "Check that any offset() is on the scale of the link, where values past 30 are extreme.",
        )
    for start in islice(starts(), _MOST_STARTS if len(density.cells) else 0):
        add_mode_above(start)

    if len(modes) > 1:
        modes = [replace(one, log_mass=one.log_mass + log_mass_correction(density, one)) for one in modes]
    modes.sort(key=lambda mode: -mode.log_mass)
    is_rough = bool(density.terms) and not is_log_concave(density.structure, density.cells)
    return [
        mode
        for mode, share in zip(modes, mass_shares(modes) * (_ROUGH_MASS if is_rough else 1), strict=True)
        if share >= _LEAST_SHARE or share * _sds_apart(mode, modes[0]) >= _LEAST_SHIFT
    ]


def _first_start(density: PosteriorDensity, check: Callable[[], None]) -> JointParameters:
    """With no slopes. An item model starts from its fit with d = 1: without effects, no d is determined."""
    covariances = [GroupCovariance.uncorrelated(term.random) for term in density.terms]
    theta = density.made_monotonic(starting_point(density.structure, density.observed))
    start = JointParameters(theta, np.zeros(density.effects), covariances)
    if density.is_item_model:
        predictors = replace(density.cells.predictors, disc=0 * density.cells.predictors.disc)
        cells = replace(density.cells, predictors=predictors)
        even = replace(density, cells=cells, set_log_d=0 * density.set_log_d)
        if mode := approximate(even, start, check):
            start = _from_mode(mode, mode.theta.copy())
            start.theta[density.layout.b_disc] = theta[density.layout.b_disc]
    return start


def mass_shares(modes: list[Mode]) -> Floats:
    return special.softmax([mode.log_mass for mode in modes]) if len(modes) > 1 else np.ones(1)


def centre_and_root(mode: Mode) -> tuple[Floats, Floats]:
    """Theta and then the log SDs, with a square root of their covariance."""
    covariances = mode.random.covariances if mode.random else []
    errors = [np.sqrt(np.diag(each.uncertainty))[: each.term.size] for each in covariances]
    centre = np.concatenate([mode.theta, *(np.log(each.sds) for each in covariances)])
    return centre, linalg.block_diag(mode.root, *map(np.diag, errors))


def _sds_apart(other: Mode, mode: Mode) -> float:
    """In the SDs of `mode`, along the direction in which they are furthest apart."""
    centre, root = centre_and_root(mode)
    return float(np.linalg.norm(np.linalg.solve(root, centre_and_root(other)[0] - centre)))


def _from_mode(mode: Mode, theta: Floats) -> JointParameters:
    if mode.random is None:
        return JointParameters(theta, np.zeros(0), [])
    covariances = [replace(each, decrement=np.inf) for each in mode.random.covariances]
    return JointParameters(
        theta, mode.random.effects - mode.random.regression @ (theta - mode.theta), covariances
    )


def _likelihood_starts(density: PosteriorDensity, first: Mode, map: Map) -> Iterator[JointParameters]:
    if is_log_concave(density.structure, density.cells) or density.is_item_model:
        return  # pilot fits have no random effects
    for start in dispersed_starts(density.structure, density.cells, map)[1:]:  # the first has been tried
        yield replace(_from_mode(first, pack(density.structure, start)), effects=np.zeros(density.effects))


def _leave_one_prior_out(density: PosteriorDensity, mode: Mode) -> tuple[Floats, Floats]:
    """The mean and SD of each prior's quantity under the Gaussian approximation without that prior."""
    prior = density.prior
    values, variances = prior.quantities @ mode.theta, np.square(prior.quantities @ mode.root).sum(axis=1)
    gradients, curvatures = prior.independent.derivatives(values)
    precisions = np.maximum(1 / variances - curvatures, _LEAST_DATA_SHARE / variances)
    steps = prior.quantities @ mode.step  # under a very narrow prior, these alone show where the data pull
    return values + steps - (gradients - curvatures * steps) / precisions, precisions**-0.5


def _narrow_priors(density: PosteriorDensity, errors: Floats) -> list[int]:
    """Those that are narrow beside the standard errors of their quantities. A last argument is a scale."""
    priors = density.prior.independent.priors
    return [j for j, p in enumerate(priors) if p.arguments and p.arguments[-1] < _NARROW_PRIOR * errors[j]]


def _leave_priors_out(density: PosteriorDensity, mode: Mode, which: Ints) -> tuple[Floats, Floats]:
    """The mean and SD of each prior's quantity under the Gaussian approximation without all of these."""
    values, rows = density.prior.quantities @ mode.theta, density.prior.quantities @ mode.root
    gradients, curvatures = density.prior.independent.derivatives(values)[:, which]
    shares, axes = np.linalg.eigh(np.eye(len(mode.theta)) - (rows[which].T * curvatures) @ rows[which])
    root = axes / np.sqrt(np.maximum(shares, _LEAST_DATA_SHARE))
    gradient = np.linalg.solve(mode.root, mode.step) - gradients @ rows[which]
    return values + rows @ root @ (gradient @ root), np.linalg.norm(rows @ root, axis=1)


def _conflicts(density: PosteriorDensity, estimates: Floats, errors: Floats) -> dict[int, float]:
    """The estimates that contradict a narrow, heavy-tailed prior, by quantity, the worst first."""
    priors = density.prior.independent.priors
    heavy = [j for j in _narrow_priors(density, errors) if priors[j].distribution == "student_t"]
    sizes = {j: abs(estimates[j] - priors[j].arguments[1]) / errors[j] for j in heavy}
    return {j: estimates[j] for j in sorted(heavy, key=lambda j: -sizes[j]) if sizes[j] > _CONFLICT}


def _prior_starts(density: PosteriorDensity, mode: Mode) -> Iterator[JointParameters]:
    """Where the data contradict heavy-tailed priors: on the other side of all at once, and of each."""
    prior, (estimates, errors) = density.prior, _leave_one_prior_out(density, mode)
    values, rows = prior.quantities @ mode.theta, prior.quantities @ mode.root
    priors = prior.independent.priors
    centres = {j: one.arguments[1] for j, one in enumerate(priors) if one.distribution == "student_t"}
    alone = _conflicts(density, estimates, errors)
    # Collinear slopes of opposite signs can contradict their priors together, though neither does alone.
    together = _conflicts(density, *_leave_priors_out(density, mode, np.array(list(centres), int)))
    escaped = [j for j in alone if abs(values[j] - centres[j]) >= abs(values[j] - estimates[j])]

    def moved(goals: dict[int, float]) -> JointParameters:
        """The mode given that these quantities have those values, or as far that way as keeps the order."""
        changes = np.array(list(goals.values())) - values[list(goals)]
        step = mode.root @ np.linalg.lstsq(rows[list(goals)], changes)[0]
        return _from_mode(mode, mode.theta + density.ordering.shortened(mode.theta, step))

    if together.keys() - alone.keys():
        yield moved(together)
    if len(alone) > 1:
        yield moved(alone)
        yield moved({j: centres[j] for j in alone})
    for j in alone:
        yield moved({j: centres[j] if j in escaped else estimates[j]})

    # An escaped slope may return to its centre while a collinear one, freed from its prior, takes its place.
    variances = np.square(rows).sum(axis=1)
    for j in escaped:
        regression = rows @ rows[j] / variances  # of j on each
        freed = variances[j] + regression**2 * (errors**2 - variances)  # j's variance, with each freed
        for k in centres.keys() - escaped:
            if freed[k] > _STAND_IN * variances[j]:
                change = (centres[j] - values[j]) * regression[k] * errors[k] ** 2 / freed[k]
                yield moved({j: centres[j], k: values[k] + change})


def _reversed_starts(density: PosteriorDensity, mode: Mode) -> Iterator[JointParameters]:
    """Each monotonic effect with the other sign, carried by the steps that the data take that way."""
    for steps in density.monotonic:
        prior, size = steps.derivatives(mode.theta), len(mode.theta)
        shares, axes = np.linalg.eigh(np.eye(size) - mode.root.T @ prior.information @ mode.root)
        root = mode.root @ axes / np.sqrt(np.maximum(shares, _LEAST_DATA_SHARE))  # without the shares' prior
        free, sign = mode.theta - prior.gradient @ root @ root.T, -np.sign(mode.theta[steps.at[0]])
        if (sign * free[steps.at] > _REVERSED_STEP * np.linalg.norm(root[steps.at], axis=1)).any():
            theta = mode.theta.copy()
            theta[steps.at] = steps.nearest(free, sign)
            yield _from_mode(mode, theta)


def _sd_starts(density: PosteriorDensity, mode: Mode) -> Iterator[JointParameters]:
    """Each doubtful term with SDs near zero, and with large ones."""
    if mode.random is None:
        return
    has_narrow_prior = bool(_narrow_priors(density, _leave_one_prior_out(density, mode)[1]))
    is_doubtful = has_narrow_prior or not is_log_concave(density.structure, density.cells)
    start = _from_mode(mode, mode.theta)
    for number, term in enumerate(density.terms):
        if (
            is_doubtful
            or term.curve
            or _has_strong_sd_prior(term)
            or _has_mostly_between_slope(density, term)
        ):
            for size in (_SMALL_SD, _LARGE_SMOOTH_SD if term.curve else _LARGE_SD):
                covariances, effects = start.covariances.copy(), start.effects.copy()
                covariances[number] = GroupCovariance.uncorrelated(term.random, size)
                effects[term.random.effects] = 0
                yield JointParameters(start.theta, effects, covariances)


def _has_strong_sd_prior(term: SampledTerm) -> bool:
    log_densities = term.prior.sds.log_densities(_SD_GRID[:, None] / term.random.column_sizes)
    return term.prior.has_other_columns or bool((np.ptp(log_densities, axis=0) > _WEAK_SD_PRIOR).any())


def _has_mostly_between_slope(density: PosteriorDensity, term: SampledTerm) -> bool:
    """Whether some combination of the predictors varies within the term's levels, but only a little."""
    if term.random.target != "location":
        return False
    cells, level = density.cells, term.random.rows.level
    x = np.hstack([cells.predictors.x, cells.predictors.cs])
    membership = sparse.csr_array((cells.counts, (level, np.arange(len(level)))))
    sums, sizes = membership @ x, np.maximum(membership.sum(axis=1), 1)
    total = (x.T * cells.counts) @ x
    within = total - (sums.T / sizes) @ sums
    shares = np.linalg.eigvals(np.linalg.pinv(total, hermitian=True) @ within).real
    return bool(((shares > _WITHIN_SHARES[0]) & (shares < _WITHIN_SHARES[1])).any())
