"""The posterior to be sampled, in working coordinates."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from ordfit.model.design import Design
from ordfit.model.names import flatten
from ordfit.model.spec import Prior
from ordfit.stats.arrays import Cells, Floats, GroupRows, Ints, Parameters, Predictors, Structure
from ordfit.stats.coordinates import Layout, Scaling, threshold_basis, unpack

_HULL_COLUMNS = 3  # in more dimensions, a hull's facets can grow as the square of its points


@dataclass(frozen=True)
class Term:
    """One group term. Its effects lie by coefficient, then by level."""

    index: int  # among the model's terms
    rows: GroupRows
    effects: slice  # among all the effects
    sd_priors: tuple[Prior, ...]
    lkj_shape: float

    @property
    def size(self) -> int:
        return len(self.sd_priors)

    @property
    def pairs(self) -> int:
        return self.size * (self.size - 1) // 2 if self.rows.correlated else 0

    @property
    def effect_of(self) -> Ints:
        """(coefficients, cells)."""
        return self.effects.start + self.rows.levels * np.arange(self.size)[:, None] + self.rows.level


@dataclass(frozen=True)
class Target:
    structure: Structure
    scaling: Scaling
    cells: Cells  # centred and scaled; none when sampling the prior
    observed: Cells  # the same, and always there
    terms: tuple[Term, ...]  # the one with most effects last, since it alone is conditioned exactly
    to_user: Floats  # (parameters, theta): thresholds, b, b_cs and b_disc in the user's units
    priors: tuple[Prior, ...]  # one for each of those
    anchor: Predictors  # the one row at which the threshold prior applies

    @classmethod
    def of(cls, design: Design) -> Self:
        model, given = design.model, design.cells.predictors
        scaling = Scaling.of(design.cells, model.structure)
        observed = scaling.apply(design.cells)
        cells = observed[:0] if model.prior_only else observed

        terms: list[Term] = []
        sizes = [rows.levels * rows.z.shape[1] for rows in given.groups]
        for index in sorted(range(len(sizes)), key=sizes.__getitem__):
            start = terms[-1].effects.stop if terms else 0
            rows, (shape,) = cells.predictors.groups[index], model.priors.cor[index].arguments
            terms.append(Term(index, rows, slice(start, start + sizes[index]), model.priors.sd[index], shape))

        each = unpack(model.structure, np.eye(Layout.of(model.structure, given).size), given)
        to_user = flatten(replace(model, groups=()), scaling.undo(each)).T
        weights = design.cells.counts[None] / design.observations * model.center
        row = Predictors(weights @ given.x, weights @ given.cs, 0 * given.disc[:1], np.zeros(1))
        anchor = scaling.apply(Cells(row, observed.y[:1], observed.counts[:1])).predictors
        priors = model.priors.threshold + model.priors.b + model.priors.b_cs + model.priors.b_disc
        return cls(model.structure, scaling, cells, observed, tuple(terms), to_user, priors, anchor)

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.structure, self.cells.predictors)

    @property
    def effects(self) -> int:
        return self.terms[-1].effects.stop if self.terms else 0

    @property
    def concentration(self) -> float:
        """Of the Dirichlet-induced threshold prior, or 0."""
        return self.priors[0].arguments[0] if self.priors[0].distribution == "dirichlet" else 0.0

    @cached_property
    def prior_map(self) -> Floats:
        """(priors, theta): the quantities that `priors` are about."""
        each = self._each
        thresholds = each.thresholds - each.b @ self.anchor.x.T - self.anchor.cs[0] @ each.b_cs
        return np.concatenate([thresholds.T, self.to_user[self.structure.categories - 1 :]])

    @cached_property
    def gaps(self) -> Floats:
        """(gaps, 1 + cs columns, theta). `corners @ gaps[k] @ theta` parts thresholds k and k + 1.

        Only a cumulative model has gaps, which must all be positive.
        """
        by_threshold = np.concatenate([self._each.thresholds[:, None], self._each.b_cs], axis=1).T
        return np.diff(by_threshold if self.structure.family == "cumulative" else by_threshold[:1], axis=0)

    @cached_property
    def gap_of(self) -> Ints:
        """The element of theta that widens each gap."""
        return np.diff(threshold_basis(self.structure), axis=0).argmax(axis=1)[: len(self.gaps)]

    @cached_property
    def corners(self) -> Floats:
        """Rows [1, −cs] such that thresholds in order at each of them are in order at every observed row."""
        cs = self.observed.predictors.cs
        points = np.unique(cs, axis=0) if cs.shape[1] and len(self.gaps) else cs[:1]
        if cs.shape[1] == 1:
            points = points[[0, -1]]
        elif 1 < cs.shape[1] <= _HULL_COLUMNS:
            with suppress(QhullError):  # too few or too flat for a hull, and all the points serve as well
                points = points[ConvexHull(points).vertices]
        return np.column_stack([np.ones(len(points)), -points])

    @cached_property
    def _each(self) -> Parameters:
        """What each element of theta stands for."""
        return unpack(self.structure, np.eye(self.layout.size), self.cells.predictors)
