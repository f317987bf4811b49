"""Each observation's scores under the distribution that a fit predicts for it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from ordfit.analysis.uncertainty import Uncertainty
from ordfit.arrays import Floats, Ints, Map, chunks
from ordfit.data.column import Mask
from ordfit.data.labels import meaning
from ordfit.families import family_of
from ordfit.likelihood.collapse import distinct_rows, totals
from ordfit.likelihood.probabilities import above, category_probabilities
from ordfit.likelihood.threshold_sets import declared_sets, rows_by_set
from ordfit.likelihood.values import Cells, Predictors
from ordfit.model.spec import Model

MOST_THRESHOLDS = 20  # at which calibration is shown
_LOG_OF_A_LIMIT = -20.0  # under separation, a probability below e to this power is on its way to zero
_HALF = np.array([0.5 - 1e-9])  # so that rounding does not hide that P(Y ≤ k) has reached one half


@dataclass(frozen=True)
class Outcomes:
    """Observed responses."""

    y: Ints  # the category, from zero
    value: Floats  # by which they are ordered: a continuous response's own, and otherwise `y`

    @classmethod
    def of(cls, y: Ints, continuous: Floats | None) -> Self:
        return cls(y, y.astype(np.float64) if continuous is None else continuous)

    def __getitem__(self, rows: Ints | Mask) -> Self:
        return type(self)(self.y[rows], self.value[rows])


@dataclass(frozen=True)
class Pointwise:
    """The last axis of each array runs over the observed responses."""

    log_probability: Floats  # NaN where maximum likelihood had no observation in the category
    ranked_probability_score: Floats
    is_most_likely: Floats
    absolute_error: Floats
    mean: Floats
    exceedance: Floats  # (calibrated thresholds, responses)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(one, f.name) for one in parts], axis=-1) for f in fields(cls)))

    def __getitem__(self, rows: Ints | Mask) -> Self:
        return type(self)(*(getattr(self, field.name)[..., rows] for field in fields(self)))


@dataclass(frozen=True)
class Scorer:
    values: Floats  # of the categories: their own numbers, or else 1 to K
    thresholds: Ints  # at which calibration is shown, from zero

    @classmethod
    def of(cls, model: Model, fitted: Cells) -> Self:
        counts = totals(fitted.y, fitted.counts, len(model.categories))
        thresholds = np.arange(len(counts) - 1)
        if len(thresholds) > MOST_THRESHOLDS:
            shares = np.arange(1, MOST_THRESHOLDS + 1) / (MOST_THRESHOLDS + 1)
            thresholds = np.unique(np.searchsorted(np.cumsum(counts)[:-2] / counts.sum(), shares))
        return cls(_category_values(model), thresholds)

    def of_fit(
        self, uncertainty: Uncertainty, rows: Predictors, outcomes: Outcomes, parallel_map: Map = map
    ) -> Pointwise:
        """Under the posterior predictive distribution, or at the maximum-likelihood estimate."""
        structure, parameters = uncertainty.model.structure, uncertainty.fitted_parameters()
        y, fit = outcomes.y, uncertainty.fit
        distinct_of_row, distinct = distinct_rows(uncertainty.centre(rows))
        order = np.argsort(distinct_of_row, kind="stable")
        starts = np.searchsorted(distinct_of_row[order], np.arange(len(distinct) + 1))

        def scored(some: slice) -> Pointwise:
            with np.errstate(all="ignore"):
                probability = category_probabilities(structure, parameters, distinct[some])[0].mean(axis=-1)
            own = order[starts[some.start] : starts[some.stop]]
            return self._scores(probability, distinct_of_row[own] - some.start, y[own])

        parts = list(chunks(len(distinct), structure.categories * len(parameters)))
        found = Pointwise.joined(list(parallel_map(scored, parts)))[np.argsort(order)]
        if fit.limit is not None:
            found.log_probability[found.log_probability < _LOG_OF_A_LIMIT] = -np.inf
        for number, own in rows_by_set(structure, rows):
            is_empty = np.isin(y[own], declared_sets(structure)[number].empty)
            found.log_probability[own] = np.where(is_empty, np.nan, found.log_probability[own])
        if (continuum := fit.continuum) is not None:
            eta, d = continuum.eta_and_d(rows)
            place = continuum.thresholds.searchsorted(eta + family_of(structure).link.quantile(_HALF) / d)
            return replace(found, absolute_error=np.abs(continuum.values[place] - outcomes.value))
        return found

    def of_shares(self, fitted: Cells, outcomes: Outcomes) -> Pointwise:
        """Under the distribution of the fitted responses, whatever the predictors."""
        shares = totals(fitted.y, fitted.counts, len(self.values)) / fitted.counts.sum()
        found = self._scores(shares[:, None], np.zeros_like(outcomes.y), outcomes.y)
        if fitted.response is None:
            return found
        [median] = np.quantile(fitted.response, _HALF, weights=fitted.counts, method="inverted_cdf")
        return replace(found, absolute_error=np.abs(median - outcomes.value))

    def _scores(self, probability: Floats, column: Ints, y: Ints) -> Pointwise:
        """`probability` is (categories, distributions), and `column` names each response's distribution."""
        cumulative, exceedance = np.cumsum(probability, axis=0)[:-1], above(probability)[:-1]
        # A response is above the thresholds before it, and not above the rest.
        errors = np.zeros_like(probability)
        errors[1:] += np.cumsum(np.square(cumulative), axis=0)
        errors[:-1] += np.cumsum(np.square(exceedance)[::-1], axis=0)[::-1]
        with np.errstate(divide="ignore"):
            log_probability = np.log(probability[y, column])
        median = self.values[(cumulative < _HALF).sum(axis=0)]
        return Pointwise(
            log_probability=log_probability,
            ranked_probability_score=errors[y, column] / len(cumulative),
            is_most_likely=(probability.argmax(axis=0)[column] == y).astype(np.float64),
            absolute_error=np.abs(median[column] - self.values[y]),
            mean=((self.values - self.values[0]) @ probability)[column],
            exceedance=exceedance[self.thresholds][:, column],
        )


def _category_values(model: Model) -> Floats:
    """Numbers that do not rise with the categories are only labels."""
    meanings = [*map(meaning, model.categories)]
    if not any(isinstance(one, str) for one in meanings):
        numbers = np.array(meanings, np.float64)
        if (np.diff(numbers) > 0).all():
            return numbers
    return np.arange(1.0, len(meanings) + 1)
