"""The prior of theta, the vector of thresholds and slopes in working coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from ordfit.arrays import Floats
from ordfit.families import family_of
from ordfit.families.structure import Structure
from ordfit.inference.posterior.distributions import IndependentPriors
from ordfit.likelihood.blocks import SLOPE_BLOCKS
from ordfit.likelihood.coordinates import Scaling, gap_elements, unit_parameters, unpack
from ordfit.likelihood.derivatives import Derivatives, relaxed_derivatives
from ordfit.likelihood.pointwise import log_likelihood
from ordfit.likelihood.threshold_sets import (
    cut_of_threshold,
    possible_cells,
    submodels,
    threshold_count,
)
from ordfit.likelihood.values import Cells, Predictors
from ordfit.model.parameters import priors_of
from ordfit.model.priors.defaults import slope_weights
from ordfit.model.spec import Model, Prior

# The `spacing` prior's fixed parts. Two gaps may well differ twentyfold, and seldom a thousandfold.
LOG_GAP_SD = 2.5
_SPACING_DEGREES_OF_FREEDOM = 3.0
_RANGE_OVER_SCALE = 4.0


@dataclass(frozen=True)
class ThetaPrior:
    """Independent priors on linear functions of theta, times at most a joint prior of each threshold set."""

    structure: Structure
    quantities: Floats  # (priors, theta)
    log_d_map: Floats  # (first priors, theta): each of those quantities is multiplied by exp(its row @ theta)
    independent: IndependentPriors  # one for each quantity
    classes: list[str]  # of each quantity: `threshold`, `b`, `b_cs` or `b_disc`
    spaced_gaps: tuple[Floats, ...]  # each (gaps, theta): a set's, whose logarithms `spacing` holds together
    concentration: float  # of the Dirichlet prior, or 0
    anchor: Predictors  # the one row at which the thresholds' prior applies

    @classmethod
    def of(
        cls,
        model: Model,
        cells: Cells,
        scaling: Scaling,
        to_user: Floats,
        set_log_d: Floats,
        log_user_scale: Floats,
    ) -> Self:
        """`to_user` is (parameters, theta): the thresholds and slopes in the user's units, but for the
        factor of `log_user_scale`. `set_log_d` is (sets, theta): each threshold set's mean log d.
        """
        structure = model.structure
        priors: Sequence[Prior] = priors_of(model, "threshold")
        first = priors[0]
        weights = slope_weights(model, cells) if first.distribution == "spacing" else cells.counts
        mean_row = _weighted_row(cells, weights / weights.sum(), scaling)
        anchor = mean_row if model.center else _weighted_row(cells, 0 * weights, scaling)
        quantities = _thresholds_at(structure, anchor)
        spaced_gaps, concentration = list[Floats](), 0.0
        log_d_map = np.tile(log_user_scale, (len(quantities), 1))
        if first.distribution == "dirichlet":
            priors, concentration = (Prior("flat"),) * len(priors), first.arguments[0]
        elif first.distribution == "spacing":
            at_means = _thresholds_at(structure, mean_row)
            each = [
                _spacing(one.structure, quantities[one.fitted], at_means[one.fitted], *first.arguments)
                for one in submodels(structure)
                if len(one.fitted)
            ]
            quantities = np.concatenate([own for own, _, _ in each])
            priors = [prior for _, own, _ in each for prior in own]
            spaced_gaps = [own for _, _, own in each if len(own)]
            log_d_map = log_d_map[: len(quantities)]
            if model.thresholds_by is not None:
                # As they stand, many sets' wide priors would pull every d down, and outweigh the data on the
                # one whose d is 1. So each set's is about its thresholds times its d.
                own_log_d = set_log_d[[len(one.fitted) > 0 for one in submodels(structure)]]
                log_d_map = own_log_d.repeat([len(own) for own, _, _ in each], axis=0)

        by_class = {"threshold": priors} | {one.kind: priors_of(model, one.kind) for one in SLOPE_BLOCKS}
        slopes = len(by_class["b"]) + len(by_class["b_cs"])
        log_d_map = np.vstack([log_d_map, np.tile(log_user_scale, (slopes, 1))])
        return cls(
            structure,
            np.concatenate([quantities, to_user[threshold_count(structure) :]]),
            log_d_map if log_d_map.any() else log_d_map[:0],
            IndependentPriors([prior for own in by_class.values() for prior in own]),
            [name for name, own in by_class.items() for _ in own],
            tuple(spaced_gaps),
            concentration,
            anchor,
        )

    @property
    def pseudo_observations(self) -> Cells:
        """A Dirichlet prior is the likelihood of this many observations in each category, at the anchor."""
        sets, y = possible_cells(self.structure)
        return Cells(replace(self.anchor[0 * y], threshold_set=sets), y, np.full(len(y), self.concentration))

    def log_densities(self, thetas: Floats) -> dict[str, Floats]:
        """By class, each (draws,), up to a constant.

        A joint prior's is relative to one that is flat in the logarithms of the gaps or the probabilities,
        since that is the prior under which a posterior follows the maximum-likelihood estimate.
        """
        values, log_d = thetas @ self.quantities.T, thetas @ self.log_d_map.T
        values[:, : log_d.shape[1]] *= np.exp(log_d)
        each, classes = self.independent.log_densities(values), np.array(self.classes)
        found = {name: each[:, classes == name].sum(axis=1) for name in dict.fromkeys(self.classes)}
        for gaps in self.spaced_gaps:
            logs = np.log(np.maximum(thetas @ gaps.T, np.finfo(float).tiny))
            found["threshold"] -= logs.var(axis=1) * logs.shape[1] / (2 * LOG_GAP_SD**2)
        if self.concentration:
            found["threshold"] += self.concentration * self._log_probabilities(thetas)
        return found

    def log_density(self, thetas: Floats) -> Floats:
        """Of theta itself, (draws,), up to a constant: `log_densities`, with the Jacobians that they lack."""
        total = sum(self.log_densities(thetas).values(), thetas @ self.log_d_map.sum(axis=0))
        for gaps in (thetas @ own.T for own in self.spaced_gaps):
            total += np.log(gaps.sum(axis=1)) - np.log(gaps).sum(axis=1)
        if not self.concentration:
            return total
        # Over the product of the probabilities, their Jacobian is ∏ f / ∏ p where thresholds are ordered,
        # and otherwise ∏ f / (F (1 − F)).
        family = family_of(self.structure)
        thresholds = thetas @ self.quantities[: self.classes.count("threshold")].T
        total += family.link.log_pdf(thresholds).sum(axis=1)
        if family.has_ordered_thresholds:
            return total - self._log_probabilities(thetas)
        return total - (family.link.log_cdf(thresholds) + family.link.log_survival(thresholds)).sum(axis=1)

    def _log_probabilities(self, thetas: Floats) -> Floats:
        """Their sum over the categories at the anchor, (draws,)."""
        parameters = unpack(self.structure, thetas, self.anchor)
        return log_likelihood(self.structure, parameters, self.pseudo_observations).sum(axis=0)

    def derivatives(self, theta: Floats) -> Derivatives:
        """With a stand-in for the negative Hessian, since a heavy tail is convex."""
        values, jacobian = self.quantities @ theta, self.quantities.copy()
        rescaled, log_d = slice(len(self.log_d_map)), self.log_d_map @ theta
        jacobian[rescaled] = (jacobian[rescaled] + values[rescaled, None] * self.log_d_map) * np.exp(log_d)[
            :, None
        ]
        values[rescaled] *= np.exp(log_d)
        gradients, curvatures = self.independent.derivatives(values)
        total = Derivatives(
            float(self.independent.log_densities(values).sum() + log_d.sum()),
            gradients @ jacobian + self.log_d_map.sum(axis=0),
            (jacobian.T * curvatures) @ jacobian,
        )
        if self.spaced_gaps:
            total += _log_normal_shares(self.spaced_gaps, theta)
        if self.concentration:
            total += relaxed_derivatives(self.structure, theta, self.pseudo_observations)
        return total


def _log_normal_shares(spaced_gaps: Sequence[Floats], theta: Floats) -> Derivatives:
    """The function of that name in priors.stan, summed over the threshold sets."""
    value, gradients, informations = 0.0, [], []
    for gaps in (own @ theta for own in spaced_gaps):
        logs, total = np.log(gaps), gaps.sum()
        scores = (logs.mean() - logs) / LOG_GAP_SD**2  # by the logarithms
        in_logs = (np.eye(len(gaps)) - 1 / len(gaps)) / LOG_GAP_SD**2 + np.diag(np.maximum(scores, 0) - 1)
        value += float(scores @ logs / 2 + np.log(total) - logs.sum())
        gradients.append((scores - 1) / gaps + 1 / total)
        informations.append(in_logs / np.outer(gaps, gaps) + total**-2)
    to_gaps = np.concatenate(spaced_gaps)
    return Derivatives(
        value, np.concatenate(gradients) @ to_gaps, to_gaps.T @ block_diag(*informations) @ to_gaps
    )


def _spacing(
    structure: Structure, thresholds: Floats, at_means: Floats, location: float, scale: float
) -> tuple[Floats, tuple[Prior, ...], Floats]:
    """For one set: its quantities, their priors, and the gaps whose logarithms it holds together.

    A prior on each of many thresholds acts many times over on their common scale, and so on the slopes.
    This one acts on that scale once, through the range; or, where thresholds are not ordered, on the
    differences between neighbours, which stay small as the thresholds grow many.
    """

    def student_t(location: float, scale: float) -> Prior:
        return Prior("student_t", (_SPACING_DEGREES_OF_FREEDOM, location, scale))

    gaps = np.diff(at_means, axis=0)
    middle = (thresholds[(len(thresholds) - 1) // 2] + thresholds[len(thresholds) // 2]) / 2
    free = gaps[np.unique(gap_elements(structure), return_index=True)[1]]  # structured ones repeat
    if not family_of(structure).has_ordered_thresholds or not len(gaps):
        priors = (student_t(location, scale), *[student_t(0.0, scale)] * len(free))
        return np.vstack([middle, free]), priors, gaps[:0]
    priors = (student_t(location, scale), student_t(0.0, _RANGE_OVER_SCALE * scale))
    return np.vstack([middle, gaps.sum(axis=0)]), priors, free if len(free) > 1 else gaps[:0]


def _weighted_row(cells: Cells, shares: Floats, scaling: Scaling) -> Predictors:
    """In working coordinates."""
    raw = cells.predictors
    row = Predictors(shares[None] @ raw.x, shares[None] @ raw.cs, 0 * raw.disc[:1], np.zeros(1))
    return scaling.apply(replace(cells[:1], predictors=row)).predictors


def _thresholds_at(structure: Structure, row: Predictors) -> Floats:
    """(thresholds, theta): each threshold less the row's linear predictor."""
    unit = unit_parameters(structure, row)
    return (unit.thresholds - unit.b @ row.x.T - (row.cs[0] @ unit.b_cs)[:, cut_of_threshold(structure)]).T
