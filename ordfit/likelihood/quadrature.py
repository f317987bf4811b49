"""Category probabilities averaged over a normal shift of the linear predictor, or of log d.

The trapezoid rule converges geometrically on a smooth integrand that dies away (Trefethen and Weideman 2014),
and its nodes nest. So each entry gets a rule fitted to its own SD, which is halved in step until two answers
agree. Gauss–Hermite offers no such check, and its nodes grow with the square of the SD.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ordfit.arrays import Floats, Ints, chunks
from ordfit.families import family_of
from ordfit.families.links import LINKS
from ordfit.families.structure import Structure

_REACH = 5.6  # SDs on each side, beyond which lies 2e-8 of the mass
_AGREEMENT = 2e-4  # halving the step about squares the error, so this leaves about 1e-7
_NORMAL_STEP = 1.45  # at which the coarse rule meets that for the density alone; each link has its own too
_INTERVALS = np.array([8, 10, 12, 16, 20, 24, 32, 48, 64, 96, 128, 256, 512, 1024, 2048])
_MOST_EVEN = 64  # past this many intervals it pays to crowd the nodes around the thresholds
_MOST_REFINED = 8192
_SHARPEST = 6  # anything steeper is rare, and is left to the refinement
_MARGIN = 3  # in the link's units beyond the outer thresholds, where the probabilities still change
_CHUNK_VALUES = 2**17
# A probability is analytic in log d within π/4 of the real axis, so this step errs by exp(−π²/2 step) = 1e-7.
_LOG_D_STEP = 0.3
_FINE_NORMAL_STEP = 1.0  # at which one rule, unrefined, meets that for the density alone
_LARGEST_LOG_D = 100.0  # keeps the distances finite; by then every probability has reached its limit

Rule = Callable[[Floats, Floats, Floats], tuple[Floats, Floats]]
"""Takes places in [−1, 1], distances and SDs, and returns the shifts and their unnormalised weights."""


def averaged(structure: Structure, distances: Floats, sd: Floats) -> Floats:
    """(categories, entries): the mean over shifts from normal(0, sd). No entry affects another's answer."""
    family = family_of(structure)
    if family.has_ordered_thresholds and family.link is LINKS["probit"]:
        return family.probabilities(distances / np.hypot(1, sd))  # a normal latent variable stays normal
    step = family.link.quadrature_step / sharpness(structure)
    needed = 2 * _REACH * np.sqrt(_NORMAL_STEP**-2 + (sd / step) ** 2)
    wide = needed > _MOST_EVEN
    if wide.any():
        _, width, first, last = _stretch(distances[:, wide], sd[wide])
        needed[wide] = np.maximum(_MOST_EVEN, (last - first) * np.maximum(1.5 * width / step, 4))
    rung = np.minimum(np.searchsorted(_INTERVALS, needed), len(_INTERVALS) - 1)
    out = np.empty((structure.categories, len(sd)))
    for rule, applies in ((_even, ~wide), (_crowded, wide)):
        for one in np.flatnonzero(np.bincount(rung[applies])):
            intervals, entries = int(_INTERVALS[one]), np.flatnonzero(applies & (rung == one))
            for chunk in chunks(len(entries), intervals * structure.categories, _CHUNK_VALUES):
                some = entries[chunk]
                out[:, some] = _refined(structure, rule, intervals, distances[:, some], sd[some])
    return out


def averaged_over_scale(structure: Structure, distances: Floats, sd: Floats, log_d_sd: Floats) -> Floats:
    """`averaged`, and then the mean over changes of log d from normal(0, log_d_sd)."""
    needed = 2 * _REACH * np.hypot(1 / _FINE_NORMAL_STEP, log_d_sd / _LOG_D_STEP)
    rung = np.minimum(np.searchsorted(_INTERVALS, needed), len(_INTERVALS) - 1)
    out = np.zeros((structure.categories, len(sd)))
    for one in np.unique(rung):
        entries, nodes = np.flatnonzero(rung == one), np.linspace(-_REACH, _REACH, _INTERVALS[one] + 1)
        for some in (entries[chunk] for chunk in chunks(len(entries), len(nodes) * len(out), _CHUNK_VALUES)):
            d = np.exp(np.minimum(np.outer(nodes, log_d_sd[some]), _LARGEST_LOG_D))
            scaled = (distances[:, None, some] * d).reshape(len(distances), -1)
            if sd[some].any():
                at_nodes = averaged(structure, scaled, (sd[some] * d).ravel())
            else:
                at_nodes = family_of(structure).probabilities(scaled)
            out[:, some] = np.exp(-0.5 * nodes**2) @ at_nodes.reshape(len(out), *d.shape)
    return out / out.sum(axis=0)


def sharpness(structure: Structure) -> float:
    return min(family_of(structure).steepness, _SHARPEST)


def _refined(structure: Structure, rule: Rule, intervals: int, distances: Floats, sd: Floats) -> Floats:
    weighted_sum = partial(_weighted_sum, structure, rule, distances, sd)
    pending = np.arange(len(sd))
    sums = weighted_sum(np.linspace(-1, 1, intervals + 1), pending)
    while len(pending) and intervals < _MOST_REFINED:
        coarse = sums[:, pending]
        fine = coarse + weighted_sum((2 * np.arange(intervals) + 1) / intervals - 1, pending)
        sums[:, pending] = fine
        change = np.abs(fine / fine.sum(axis=0) - coarse / coarse.sum(axis=0)).max(axis=0)
        pending, intervals = pending[change > _AGREEMENT], 2 * intervals
    return sums / sums.sum(axis=0)


def _weighted_sum(
    structure: Structure, rule: Rule, distances: Floats, sd: Floats, places: Floats, entries: Ints
) -> Floats:
    family, sums = family_of(structure), []
    for chunk in chunks(len(entries), (len(places) - 1) * structure.categories, _CHUNK_VALUES):
        centres = distances.take(entries[chunk], axis=1)
        shifts, weights = rule(places[:, None], centres, sd[entries[chunk]])
        sums.append(np.einsum("kne,ne->ke", family.probabilities(centres[:, None] - shifts), weights))
    return np.concatenate(sums, axis=1)


def _even(places: Floats, _distances: Floats, sd: Floats) -> tuple[Floats, Floats]:
    nodes = _REACH * places
    return nodes * sd, np.broadcast_to(np.exp(-0.5 * nodes**2), (len(places), len(sd)))


def _crowded(places: Floats, distances: Floats, sd: Floats) -> tuple[Floats, Floats]:
    """shift = centre + width × sinh(t), evenly in t: the nodes grow only with the logarithm of the SD."""
    centre, width, first, last = _stretch(distances, sd)
    t = (first + last) / 2 + places * (last - first) / 2
    shifts = centre + width * np.sinh(t)
    return shifts, np.cosh(t) * np.exp(-0.5 * (shifts / sd) ** 2)


def _stretch(distances: Floats, sd: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The centre and width of the region where the probabilities change, and the two ends of t."""
    reach = _REACH * sd
    low, high = np.clip([distances.min(axis=0), distances.max(axis=0)], -reach, reach)
    centre, width = (low + high) / 2, (high - low) / 2 + _MARGIN
    return centre, width, np.arcsinh((-reach - centre) / width), np.arcsinh((reach - centre) / width)
