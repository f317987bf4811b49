"""Variances of weighted totals under a survey's design, and from them of estimates (Binder 1983).

With zₕᵢ the weighted total of unit i among the nₕ that were sampled from stratum h, at the fraction fₕ,

    V = Σₕ (1 − fₕ) nₕ / (nₕ − 1) Σᵢ (zₕᵢ − z̄ₕ)(zₕᵢ − z̄ₕ)′.

A unit with no fitted row has z = 0, and still counts in nₕ: that makes the fitted rows a domain. An estimate
sets the total of its scores to 0, so with information H its covariance is H⁻¹ V H⁻¹.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from ordfit.arrays import Floats, Ints, chunks
from ordfit.likelihood.collapse import rank_rows, representatives, totals
from ordfit.model.design.design import Design

_HELD_VALUES = 2**21  # of the kinds' values at once

Values = Callable[[slice], Floats]
"""Gives (kinds, width): what one observation of each of these kinds adds to the totals, before its weight."""


class SamplingUnits:
    """Where each of a design's rows stands in its survey."""

    def __init__(self, design: Design) -> None:
        survey = design.model.survey
        assert survey is not None
        self._weights = design.row_counts
        self._stratum = survey.stratum_of(design.table)
        self._sampled = np.array(survey.sampled, np.float64)
        self._factors = (1 - np.array(survey.fractions)) * self._sampled / np.maximum(self._sampled - 1, 1)
        self._squared_weights = self._factors[self._stratum] * design.squared_weights  # where rows are units
        self._clusters = survey.cluster_of(design.table, self._stratum) if survey.cluster else None

    def covariance(self, kind_of_row: Ints, kinds: int, values: Values, width: int) -> Floats:
        """(width, width), of totals to which rows of one kind add alike. A row of kind −1 adds nothing."""
        rows = np.flatnonzero(kind_of_row >= 0)
        group, groups = self._clusters or (self._stratum, len(self._sampled))
        by_group = sparse.csc_array((self._weights[rows], (group[rows], kind_of_row[rows])), (groups, kinds))
        squares = totals(kind_of_row[rows], self._squared_weights[rows], kinds)
        sums, products = np.zeros((groups, width)), np.zeros((width, width))
        for some in chunks(kinds, width, _HELD_VALUES):
            own = values(some)
            sums += np.asarray(by_group[:, some] @ own)
            if self._clusters is None:
                products += (own.T * squares[some]) @ own
        if self._clusters is not None:
            stratum = self._stratum[representatives(group, groups)]
            products = (sums.T * self._factors[stratum]) @ sums
            by_stratum = sparse.csc_array(
                (np.ones(groups), (stratum, range(groups))), (len(self._sampled), groups)
            )
            sums = np.asarray(by_stratum @ sums)
        return products - (sums.T * (self._factors / self._sampled)) @ sums

    def variances(self, values: Floats, domain_of_row: Ints, domains: int) -> Floats:
        """(width, domains), of the totals of `values` (width, rows) within each domain."""
        rows = len(domain_of_row)
        part, parts = rank_rows([domain_of_row, self._stratum], rows)
        first = representatives(part, parts)
        factors, sampled = self._factors[self._stratum[first]], self._sampled[self._stratum[first]]
        if self._clusters is not None:
            unit, units = rank_rows([domain_of_row, self._clusters[0]], rows)
            first_of_unit = representatives(unit, units)
        found = np.empty((len(values), domains))
        for own, variance in zip(values, found, strict=True):
            if self._clusters is None:
                squares = totals(domain_of_row, self._squared_weights * own**2, domains)
            else:
                each = (
                    self._factors[self._stratum[first_of_unit]]
                    * totals(unit, self._weights * own, units) ** 2
                )
                squares = totals(domain_of_row[first_of_unit], each, domains)
            means = factors / sampled * totals(part, self._weights * own, parts) ** 2
            variance[:] = squares - totals(domain_of_row[first], means, domains)
        return found


def design_based_root(design: Design, root: Floats, scores: Values) -> Floats:
    """R with R R′ = H⁻¹ V H⁻¹, from `root` with root root′ = H⁻¹ and the scores of the design's cells."""
    units, width = SamplingUnits(design), root.shape[1]
    middle = units.covariance(design.cell_of_kept, len(design.cells), lambda some: scores(some) @ root, width)
    values, vectors = np.linalg.eigh(middle)
    return root @ (vectors * np.sqrt(np.maximum(values, 0)))
