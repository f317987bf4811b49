"""The pilot, which fits the proposal to the posterior or finds that it cannot."""

from dataclasses import dataclass

import numpy as np

from ordfit.arrays import Floats, Map
from ordfit.inference.laplace.approximation import Mode
from ordfit.inference.metropolis.lattice_choice import refine_for_centre, refine_for_tails
from ordfit.inference.metropolis.level_integrals import LATTICES
from ordfit.inference.metropolis.proposal import Proposal, effective_share
from ordfit.inference.metropolis.target import Evaluated, LogPosterior
from ordfit.inference.ml.starts import is_log_concave
from ordfit.inference.posterior.density import PosteriorDensity

_MOST_PARAMETERS = 500  # the pilot's memory grows as their square, and hardly any data make so many normal
_FIRST_PILOT = 48  # enough to see that Laplace's approximation needs no refit
_CHEAP_PILOT, _CHEAP_LIKELIHOODS = 1000, 2_000_000  # small data can afford a larger pilot than is needed
_MOST_REFITS = 6
_LEAST_POSSIBLE_SHARE = 0.5  # of a pilot's points, at which the posterior is not 0
_CLOSE_ENOUGH = 0.1  # an SD of the log weights at which 94% of proposals are accepted
_GAIN = 0.7  # refits go on while each leaves less than this share of that SD
_LEAST_EFFECTIVE_SHARE = 0.35  # with less, the chains would not reach the effective sample size required
# A likelihood that is not concave can have a curved ridge or a plateau that no probe meets. That takes few
# data, and then the weights are less even than this.
_LEAST_SHARE_IF_NOT_CONCAVE = 0.95
# The tails are probed this many SDs out. A normal density has fallen by r² / 2 there. One that has fallen by
# less than these has a tail, or a shoulder, that holds over 0.1% of the mass and is hardly ever proposed.
_PROBE_SDS, _LEAST_FALLS = np.array([4.5, 12, 40]), np.array([4.5, 9, 12])
_MONOTONIC_SDS, _MOST_MONOTONIC_FACTOR = 4.0, 20.0  # by which a weight may grow, so many SDs towards zero

NOT_NORMAL = "The posterior is too far from normal."


class Unsuited(Exception):
    """Metropolis chains cannot be trusted with this posterior. The message is a sentence that says why."""


@dataclass(frozen=True)
class Pilot:
    target: LogPosterior
    proposal: Proposal
    sample: Evaluated  # from the proposal's normal part
    weights: Floats  # its importance weights, which sum to 1


def run_pilot(
    density: PosteriorDensity, modes: list[Mode], random: np.random.Generator, parallel_map: Map
) -> Pilot:
    """Raises Unsuited."""
    _check_model(density, modes)
    try:
        return _checked_pilot(LogPosterior(density, modes[0]), random, parallel_map)
    except np.linalg.LinAlgError as error:
        raise Unsuited(NOT_NORMAL) from error


def _checked_pilot(target: LogPosterior, random: np.random.Generator, parallel_map: Map) -> Pilot:
    density, centre = target.density, target.coordinates.centre
    first = Proposal(centre, target.coordinates.root, len(centre) - density.layout.size)
    pilot = _fitted(target, first, random, parallel_map)
    is_concave = is_log_concave(density.structure, density.cells)
    least_share = _LEAST_EFFECTIVE_SHARE if is_concave else _LEAST_SHARE_IF_NOT_CONCAVE
    if effective_share(pilot.weights) < least_share:
        raise Unsuited(NOT_NORMAL)
    if not refine_for_tails(target, pilot.proposal, random, parallel_map):
        raise Unsuited("The group term's SD is too uncertain for its effects to be integrated out.")
    _check_tails(pilot, random, parallel_map)
    _check_monotonic_effects(pilot)
    return pilot


def _check_model(density: PosteriorDensity, modes: list[Mode]) -> None:
    if not len(density.cells):
        raise Unsuited("A prior alone is too far from normal.")
    if len(modes) > 1:
        raise Unsuited("The posterior has several modes.")
    if density.layout.size > _MOST_PARAMETERS:
        raise Unsuited(f"The model has more than {_MOST_PARAMETERS} parameters.")
    for term in density.terms:
        if term.curve:
            raise Unsuited("The model has a smooth.")
        if len(density.terms) > 1:
            raise Unsuited("The model has more than one group term.")
        if term.random.size > len(LATTICES):
            raise Unsuited(f"The group term has more than {len(LATTICES)} coefficients.")
        if term.random.target != "location" or density.is_rescaled(term) or term.random.mean_precision:
            raise Unsuited("The group term is in `disc`, or stands beside `thresholds_by` and `disc`.")


def _fitted(
    target: LogPosterior, proposal: Proposal, random: np.random.Generator, parallel_map: Map
) -> Pilot:
    """The best of the proposals that it tries."""
    refine_for_centre(target, proposal, random, parallel_map)
    likelihoods = len(target.density.cells) * (target.lattices[0].nodes if target.lattices else 1)
    size = max(proposal.pilot_size, _FIRST_PILOT, min(_CHEAP_PILOT, _CHEAP_LIKELIHOODS // likelihoods))
    tried: list[Pilot] = []
    last_sd = np.inf
    for count in (_FIRST_PILOT, *[size] * _MOST_REFITS):
        sample = target(proposal.draw(count, random, heavy_tails=False), random, parallel_map)
        log_weights = sample.log_density - proposal.log_density(sample.points, heavy_tails=False)
        is_possible = np.isfinite(log_weights)
        if is_possible.mean() < _LEAST_POSSIBLE_SHARE:
            break
        weights = np.exp(log_weights - log_weights.max())
        pilot = Pilot(target, proposal, sample, weights / weights.sum())
        sd = float(log_weights[is_possible].std())
        if sd < _CLOSE_ENOUGH * np.sqrt(1 + bool(target.lattices)):
            return pilot
        if count == size:
            tried = [max([*tried, pilot], key=lambda one: effective_share(one.weights))]
            if sd > _GAIN * last_sd:
                break
            proposal, last_sd = proposal.refitted(sample.points, log_weights), sd
    if not tried:
        raise Unsuited(NOT_NORMAL)
    return tried[0]


def _check_tails(pilot: Pilot, random: np.random.Generator, parallel_map: Map) -> None:
    """The weights show only where proposals have gone. This looks further, along each coordinate."""
    proposal, lines = pilot.proposal, pilot.proposal.lines
    steps = np.multiply.outer(_PROBE_SDS, np.vstack([lines, -lines])).reshape(-1, len(lines))
    points = np.vstack([proposal.centre, proposal.centre + steps])
    at_centre, *probed = pilot.target(points, random, parallel_map).log_density
    falls = at_centre - np.reshape(probed, (len(_PROBE_SDS), -1)).max(axis=1)
    nearest = points[: 1 + len(lines)]
    if not (falls >= _LEAST_FALLS).all() or pilot.target.coordinates.has_infinite_sd(nearest):
        raise Unsuited("The posterior has a long tail.")


def _check_monotonic_effects(pilot: Pilot) -> None:
    """As the effect b falls to 0 its steps close in on each other, so their density has the factor
    1 / |b|^(steps − 1), which no proposal can follow.
    """
    thetas = pilot.target.coordinates.values(pilot.sample.points[pilot.weights > 0]).theta
    for steps in pilot.target.density.monotonic:
        b = steps.split(thetas)[0]
        left = 1 - _MONOTONIC_SDS * b.std() / abs(b.mean())
        if left < _MOST_MONOTONIC_FACTOR ** (-1 / (len(steps.at) - 1)):
            raise Unsuited("A monotonic effect is too near to zero.")
