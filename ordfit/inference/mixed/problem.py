"""A model with random effects as the search sees it, and the way back to the user's parameters."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from typing import Self

import numpy as np

from ordfit.arrays import Floats, Ints
from ordfit.inference.mixed.distinct_levels import distinct_levels
from ordfit.inference.mixed.marginal import MarginalLikelihood
from ordfit.inference.mixed.profiles import Quantity
from ordfit.inference.mixed.terms import EffectTerm
from ordfit.inference.ml.maximum import Maximum, local_maximum
from ordfit.inference.ml.objective import Objective
from ordfit.likelihood.outliers import leverage_weights
from ordfit.likelihood.values import Cells
from ordfit.model.free_columns import drop_penalised
from ordfit.model.spec import Model

_FAR_IN_A_SLOPE = 20.0  # median absolute deviations, from which one row can decide a slope
_ZERO = 1e-2  # standard errors: setting so short a column of Λ to 0 costs 0.00005 of the log-likelihood
_SMALL = 0.1  # on the link's scale: a longer column is not 0, however uncertain


def effect_terms(model: Model, cells: Cells) -> list[EffectTerm]:
    """The group terms, and then the smooths."""
    terms = [
        EffectTerm(g.level, g.levels, g.z, "correlated" if g.correlated else "uncorrelated", g.target)
        for g in cells.predictors.groups
    ]
    for curve in model.smooths:
        z = curve.block.design(cells.predictors)[:, curve.columns]
        terms.append(EffectTerm(np.zeros(len(cells), np.int64), 1, z, "shared", curve.block.target))
    return terms


def fixed_part(model: Model, cells: Cells) -> tuple[Model, Cells]:
    """Without the random effects."""
    model, cells = drop_penalised(model, cells)
    return replace(model, groups=()), replace(cells, predictors=replace(cells.predictors, groups=()))


def fixed_starts(fixed: Maximum, terms: list[EffectTerm]) -> tuple[Objective, list[Floats]]:
    """The coordinates for theta, and where to start it.

    An outlier can hold a fixed slope at 0, whereas its own level's random slope could take it up. That makes
    a second maximum, which is found from a fit that all but ignores the outliers.
    """
    objective, outlyingness = fixed.objective, np.max([term.outlyingness for term in terms], axis=0)
    if outlyingness.max() < _FAR_IN_A_SLOPE or objective.recession is not None:
        return objective, [fixed.result.theta]
    weights, cells = leverage_weights(outlyingness), objective.raw_cells
    pilot = local_maximum(
        Objective.of(objective.structure, replace(cells, counts=cells.counts * weights), objective.map)
    )
    robust = objective.weighted(weights)
    return robust, [robust.theta(one.objective.parameters(one.result.theta)) for one in (pilot, fixed)]


@dataclass(frozen=True)
class MixedProblem:
    objective: Objective  # of the fixed effects alone, whose coordinates theta has
    terms: list[EffectTerm]  # standardised
    to_user: list[Floats]  # see `EffectTerm.standardised`
    likelihood: MarginalLikelihood  # of the distinct levels
    kind: Ints  # see `distinct_levels`
    check: Callable[[], None]

    @classmethod
    def of(cls, objective: Objective, given: list[EffectTerm], check: Callable[[], None]) -> Self:
        terms, to_user = map(
            list, zip(*(term.standardised(objective.cells.counts) for term in given), strict=True)
        )
        cells, distinct, kind = distinct_levels(objective.cells, terms)
        copies = np.bincount(kind).astype(np.float64)
        likelihood = MarginalLikelihood(objective, cells, distinct, check, copies)
        return cls(objective, terms, to_user, likelihood, kind, check)

    @cached_property
    def at_every_level(self) -> MarginalLikelihood:
        if len(self.kind) == len(self.likelihood.copies) and (np.diff(self.kind) > 0).all():
            return self.likelihood
        return MarginalLikelihood(self.objective, self.objective.cells, self.terms, self.check)

    def expanded(self, effects: Floats) -> Floats:
        """From (effects, ...) of the distinct levels to those of them all."""
        first = self.likelihood.design.groupings[0]
        return np.concatenate([effects[first.places(self.kind).ravel()], effects[first.effects.stop :]])

    def without_limit(self) -> MarginalLikelihood:
        """Under separation `likelihood` is that of the limiting model. This is the plain one."""
        own, plain = self.likelihood, replace(self.objective, recession=None)
        return MarginalLikelihood(plain, own.rows.cells, own.design.terms, self.check, own.copies)

    def start(self, theta: Floats) -> Floats:
        return np.concatenate([theta, *(term.start for term in self.terms)])

    def theta(self, phi: Floats) -> Floats:
        return phi[..., : self.likelihood.fixed_size]

    def place(self, term: int) -> slice:
        """Of a term's parameters in phi."""
        own, first = self.likelihood.design.parameters[term], self.likelihood.fixed_size
        return slice(first + own.start, first + own.stop)

    def on_the_boundary(self, phi: Floats, to_standard: Floats) -> Floats:
        """With exact zeros for the columns of Λ that the search left beside 0."""
        phi = phi.copy()
        for number, term in enumerate(self.terms):
            _, columns, parameter = term.entries
            for column in range(term.size):
                own = self.place(number).start + np.unique(parameter[columns == column])
                if np.linalg.norm(to_standard[:, own] @ phi[own]) < _ZERO and np.abs(phi[own]).max() < _SMALL:
                    phi[own] = 0
        return phi

    def log_factor_gradient(self, term: int) -> Floats:
        """(phi,): like the slopes, a term's effects are exp(this · phi) times as large in user's units."""
        gradient = np.zeros(self.likelihood.size)
        if self.terms[term].target == "location":
            gradient[: self.likelihood.fixed_size] = -self.objective.disc_centring
        return gradient

    def loadings(self, term: int, phi: Floats) -> Floats:
        """From a level's standard effects to the user's: a root of the term's covariance."""
        return self._to_user(term, phi) @ self.terms[term].root(phi[self.place(term)])

    def loading_tangents(self, term: int, phi: Floats, directions: Floats) -> Floats:
        """The derivatives of `loadings` along `directions` (directions, phi)."""
        own = self._to_user(term, phi) @ self.terms[term].root(directions[:, self.place(term)])
        return own + (directions @ self.log_factor_gradient(term))[:, None, None] * self.loadings(term, phi)

    def _to_user(self, term: int, phi: Floats) -> Floats:
        return np.exp(self.log_factor_gradient(term) @ phi) * self.to_user[term]

    def coefficient(self, row: Floats) -> Quantity:
        """A threshold or slope: but for the factor of `disc_centring`, it is `row` times theta."""
        others = (0, self.likelihood.size - self.likelihood.fixed_size)
        row, centring = np.pad(row, others), np.pad(self.objective.disc_centring, others)

        def at(phi: Floats) -> tuple[float, Floats]:
            factor = np.exp(-centring @ phi)
            return float(factor * row @ phi), factor * (row - centring * (row @ phi))

        return Quantity(at)

    def sds(self, term: int) -> list[Quantity]:
        count = 1 if self.terms[term].covariance == "shared" else self.terms[term].size
        return [Quantity(partial(self._sd, term, coefficient), lowest=0) for coefficient in range(count)]

    def correlations(self, term: int) -> dict[tuple[int, int], Quantity]:
        pairs = (
            combinations(range(self.terms[term].size), 2)
            if self.terms[term].covariance == "correlated"
            else ()
        )
        return {pair: Quantity(partial(self._correlation, term, list(pair)), -1, 1) for pair in pairs}

    def _sd(self, term: int, coefficient: int, phi: Floats) -> tuple[float, Floats]:
        loadings = self.loadings(term, phi)
        sd, by_loadings = float(np.linalg.norm(loadings[coefficient])), np.zeros(loadings.shape)
        by_loadings[coefficient] = loadings[coefficient] / (sd or 1)
        return sd, self._by_phi(term, phi, by_loadings) + sd * self.log_factor_gradient(term)

    def _correlation(self, term: int, pair: list[int], phi: Floats) -> tuple[float, Floats]:
        """0 where either SD is, since any would fit alike."""
        loadings = self.loadings(term, phi)
        sds, by_loadings = np.linalg.norm(loadings[pair], axis=1, keepdims=True), np.zeros(loadings.shape)
        if not sds.all():
            return 0.0, np.zeros(len(phi))
        units = loadings[pair] / sds
        correlation = float(units[0] @ units[1])
        if np.count_nonzero(units.any(axis=0)) == 1:  # exactly, where rounding might leave it short
            correlation = float(np.sign(correlation))
        by_loadings[pair] = (units[::-1] - correlation * units) / sds
        return min(max(correlation, -1), 1), self._by_phi(term, phi, by_loadings)

    def _by_phi(self, term: int, phi: Floats, by_loadings: Floats) -> Floats:
        gradient = np.zeros(len(phi))
        gradient[self.place(term)] = self.terms[term].by_parameter(self._to_user(term, phi).T @ by_loadings)
        return gradient
