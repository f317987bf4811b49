"""The linear predictor η, the discrimination d, and the distances uₖ = d(τₖ − ηₖ), at many draws at once."""

import numpy as np

from ordfit.arrays import Floats, Ints
from ordfit.families import family_of
from ordfit.families.structure import Structure
from ordfit.likelihood.threshold_sets import nearest_below, rows_by_submodel
from ordfit.likelihood.values import UNSEEN, GroupTarget, Parameters, Predictors

_ENDLESS = 1e100  # a distance as good as infinite, yet it can be squared
_WIDEST_SPAN = 300.0  # of thresholds whose odds can be had from each other's with no overflow that matters


def eta(parameters: Parameters, predictors: Predictors) -> Floats:
    """The linear predictor, (rows, draws): slopes, offset and the effects of known groups, but no `cs()`.

    An UNSEEN level adds nothing, and nor does any group term if `parameters.groups` is empty.
    """
    total = np.dot(predictors.x, parameters.b.T)
    if predictors.offset.any():
        total += predictors.offset[:, None]
    return _add_effects(total, parameters, predictors, "location")


def discrimination(parameters: Parameters, predictors: Predictors) -> Floats:
    """d, (rows, draws). Group terms count as they do in `eta`."""
    log_d = np.dot(predictors.disc, parameters.b_disc.T)
    return np.exp(_add_effects(log_d, parameters, predictors, "discrimination"))


def _add_effects(
    total: Floats, parameters: Parameters, predictors: Predictors, target: GroupTarget
) -> Floats:
    for rows, term in zip(predictors.groups, parameters.groups, strict=False):
        known = rows.level != UNSEEN
        if rows.target != target or not known.any():
            continue
        for column, z in enumerate((rows.z * known[:, None]).T):
            effects = term.effects[rows.level, column]
            total += effects if (z == 1).all() else effects * z[:, None]
    return total


class Distances:
    """The distances uₖ = d(τₖ − ηₖ) of some rows at every draw, one (rows, draws) array at a time.

    The structure has no threshold sets.
    """

    def __init__(self, structure: Structure, parameters: Parameters, predictors: Predictors) -> None:
        self._family, self._parameters, self._cs = family_of(structure), parameters, predictors.cs
        self._eta = eta(parameters, predictors)
        self._d = discrimination(parameters, predictors) if predictors.has_discrimination else None
        self._is_proportional = structure.link == "logit" and self._d is None and not self._cs.shape[1]
        self._anchor: tuple[int, Floats] | None = None

    def at(self, k: int, out: Floats | None = None) -> Floats:
        u = np.subtract(np.ascontiguousarray(self._parameters.thresholds[:, k]), self._eta, out=out)
        if self._cs.shape[1]:
            u -= np.dot(self._cs, self._parameters.b_cs[:, :, k].T)
        if self._d is not None:
            u *= self._d
        return u

    def odds(self, k: int) -> Floats:
        """A family's `Odds`."""
        link = self._family.link
        if not self._is_proportional:
            return link.odds(self.at(k))
        # Proportional odds: sₖ = sⱼ exp(τₖ − τⱼ), so one exponential of a whole array serves them all.
        if self._anchor is None:
            self._anchor = k, link.odds(self.at(k))
        j, anchor = self._anchor
        if k == j:
            return anchor
        span = self._parameters.thresholds[:, k] - self._parameters.thresholds[:, j]
        return anchor * np.exp(span) if np.abs(span).max() < _WIDEST_SPAN else link.odds(self.at(k))

    def exact_log_likelihood(self, y: int, entries: Ints) -> Floats:
        """Of category `y` at some `entries`, which index the flattened (rows, draws)."""
        needed = self._family.thresholds_needed(y, y)
        rows, draws = np.divmod(entries, len(self._parameters))
        u = self._parameters.thresholds[draws, needed].T - self._eta[rows, draws]
        for column, values in enumerate(self._cs.T):
            u -= self._parameters.b_cs[draws, column, needed].T * values[rows]
        if self._d is not None:
            u *= self._d[rows, draws]
        return self._family.derivatives(u[:, None], np.array([y - needed.start])).value[0]


def threshold_distances(structure: Structure, parameters: Parameters, predictors: Predictors) -> Floats:
    """uₖ = d(τₖ − ηₖ), (categories − 1, rows, draws).

    At a cut where a row's set has no threshold, it is the limit that empties the categories which it lacks.
    """
    u = np.empty((structure.categories - 1, len(predictors), len(parameters)))
    if not structure.sets:
        distances = Distances(structure, parameters, predictors)
        for k, out in enumerate(u):
            distances.at(k, out)
        return u
    cuts, is_ordered = np.arange(len(u)), family_of(structure).has_ordered_thresholds
    for one, rows in rows_by_submodel(structure, predictors):
        own = threshold_distances(one.structure, one.parameters(parameters), predictors[rows])
        filled = np.full((len(u), *own.shape[1:]), -_ENDLESS)
        if is_ordered and len(own):
            filled[one.cuts[0] :] = own[nearest_below(one.cuts, cuts[one.cuts[0] :])]
        filled[one.cuts], filled[one.categories[-1] :] = own, _ENDLESS
        u[:, rows] = filled
    return u
