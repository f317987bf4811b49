"""The log-likelihood with the random effects integrated out, and its analytic gradient.

Its argument is phi: theta, and then the parameters of each term's Λ. An `Integral` depends on phi directly,
through the information H, and through the mode û, which moves by H⁻¹ ∂²f/∂u∂phi. One solve with H serves
every element of phi (Kristensen, Nielsen, Berg, Skaug and Bell 2016), so the gradient costs about as much as
the value. H holds the cells' second derivatives, so its own derivative needs their third. That alone is a
central difference, taken cell by cell, so that a family need give only two.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from ordfit.arrays import Floats, Ints, chunks
from ordfit.inference.laplace.covariance import covariance_information
from ordfit.inference.mixed.conditional_mode import ConditionalMode, JointPoint, conditional_mode
from ordfit.inference.mixed.effect_design import EffectDesign
from ordfit.inference.mixed.integrals import Integral, LevelIntegrals, laplace
from ordfit.inference.mixed.rows import Rows
from ordfit.inference.mixed.terms import EffectTerm, sharing_levels
from ordfit.inference.ml.objective import Objective
from ordfit.likelihood.collapse import distinct_rows, rank_rows, representatives
from ordfit.likelihood.derivatives import with_cell_derivatives
from ordfit.likelihood.values import Cells

EXACT = 1e-7  # how near each effect comes to its mode. The value then errs by the square of this
TEMPERED_POINTS = 17  # enough to cover an integrand with nodes that are two or three times too wide
_FEW_OBSERVATIONS = 20  # a level with more seldom has two modes or a flat top, whatever the link
_THIRD_STEP = 1e-4  # in η and log d: it leaves eight digits of a third derivative
_CROSS_VALUES = 2**21  # of (cells, theta) at a time


@dataclass(frozen=True)
class Evaluation:
    """Where `value` is −∞ the rest means nothing."""

    phi: Floats
    value: float
    gradient: Floats
    effects: Floats  # û


class MarginalLikelihood:
    def __init__(
        self,
        objective: Objective,
        cells: Cells,
        terms: Sequence[EffectTerm],
        check: Callable[[], None],
        copies: Floats | None = None,
    ) -> None:
        """Of these `cells`, in the `objective`'s coordinates and under separation in its limit.

        `check` is called before each evaluation, and may raise to end the fit.
        """
        self.design, self._check = EffectDesign(terms), check
        self._shift, self._pinning = (
            objective.shift,
            None if objective.recession is None else objective.pinning,
        )
        shift = None if self._pinning is None else self._shift
        self.rows = Rows(objective.structure, cells, self.design.targets, shift)
        self.fixed_size = self.rows.layout.size
        self.size = self.fixed_size + self.design.parameters[-1].stop
        first, *others = self.design.groupings
        self.copies = np.ones(first.levels) if copies is None else copies
        self._by_level = None if others else LevelIntegrals(first.level, self.copies)
        self._tempered = None
        sizes = np.bincount(first.level, cells.counts, first.levels)[first.level]
        self.is_concave = self.rows.family.is_log_concave and self.design.targets == 1
        if not (others or self.is_concave or sizes.min() >= _FEW_OBSERVATIONS):
            counts = cells.counts * np.minimum(sizes / _FEW_OBSERVATIONS, 1) ** 2
            self._tempered = Rows(
                objective.structure, replace(cells, counts=counts), self.design.targets, shift
            )

    def is_tempered(self, points: int) -> bool:
        """Whether the nodes are placed by a mode at which the levels with few rows count for less.

        Where the likelihood is not concave, their own modes can jump, or be so flat that the nodes fly apart.
        """
        return self._tempered is not None and points >= TEMPERED_POINTS

    @np.errstate(all="ignore")
    def mode(
        self, phi: Floats, start: Floats, tolerance: float = EXACT, points: int = 1
    ) -> ConditionalMode | None:
        self._check()
        rows = self._tempered if self._tempered and self.is_tempered(points) else self.rows
        fixed, roots = rows.at(phi[: self.fixed_size]), self.design.roots(phi[self.fixed_size :])
        return conditional_mode(JointPoint(self.design, fixed, roots, start), tolerance)

    @np.errstate(all="ignore")
    def evaluate(self, phi: Floats, points: int, start: Floats, tolerance: float = EXACT) -> Evaluation:
        """With so many `points` of quadrature. The search for û begins at `start`."""
        if mode := self.mode(phi, start, tolerance, points):
            fixed = (
                replace(mode.point.fixed, rows=self.rows) if self.is_tempered(points) else mode.point.fixed
            )
            integral = laplace(mode) if self._by_level is None else self._by_level(mode, points, fixed)
            value, gradient = self._total_derivative(mode, integral)
            if self._pinning is not None:
                penalty_gradient = self._pinning @ phi[: self.fixed_size]
                value -= float(penalty_gradient @ phi[: self.fixed_size]) / 2
                gradient[: self.fixed_size] -= penalty_gradient
            if np.isfinite(value + gradient.sum()):
                return Evaluation(phi, value, gradient, mode.effects)
        return Evaluation(phi, -np.inf, np.zeros(len(phi)), start)

    @np.errstate(all="ignore")
    def rough_information(self, at: Evaluation) -> Floats:
        """As if the cells' information did not change with phi: that of a linear mixed model."""
        if (mode := self.mode(at.phi, at.effects, np.inf)) is None:
            return np.eye(self.size) * self.rows.cells.counts.sum()
        own = zip(self.design.meetings, mode.factor.inverse_blocks(), strict=True)
        conditional = [block for one, block in own if one.first == one.second]
        by_term = {}
        for grouping, root, blocks in zip(self.design.groupings, mode.point.roots, conditional, strict=True):
            copies = self.copies if self._by_level else np.ones(grouping.levels)
            for number, own_columns in grouping.columns.items():
                learned = (np.eye(grouping.size) - blocks)[:, own_columns, own_columns]
                term, own_root = self.design.terms[number], root[own_columns, own_columns]
                by_term[number] = _variance_information(term, own_root, learned, copies)
        parts = [self._fixed_information(at.phi, mode), *(by_term[number] for number in sorted(by_term))]
        return np.nan_to_num(linalg.block_diag(*parts))

    def _fixed_information(self, phi: Floats, mode: ConditionalMode) -> Floats:
        """The Schur complement of the effects in the joint information."""
        design, cells, size = self.design, self.rows.cells, self.fixed_size
        copies = self.copies[design.groupings[0].level]
        predictors = replace(cells.predictors, offset=cells.predictors.offset + mode.point.shifts[0, 0])
        cells = replace(cells, predictors=predictors, counts=cells.counts * copies)
        information, totals = np.zeros((size, size)), [np.zeros((own.z.shape[1], size)) for own in design.own]
        for rows in chunks(len(cells), size, _CROSS_VALUES):
            by_theta, by_cell = with_cell_derivatives(
                self.rows.structure, phi[:size] + self._shift, cells[rows]
            )
            information += by_theta.information
            for total, own in zip(totals, design.own, strict=True):
                total += own.z[rows].T @ (by_cell.cross[0] / np.sqrt(copies[rows, None]))
        pairs = zip(totals, mode.point.roots, strict=True)
        cross = np.vstack(
            [(root.T @ total.reshape(-1, len(root), size)).reshape(-1, size) for total, root in pairs]
        )
        if self._pinning is not None:
            information += self._pinning
        return information - cross.T @ mode.factor.solve(cross)

    def _total_derivative(self, mode: ConditionalMode, integral: Integral) -> tuple[float, Floats]:
        design, rows, point, roots = self.design, self.rows, mode.point, mode.point.roots
        leverages, through_roots = design.trace_derivatives(roots, mode.products, integral.by_information)
        through_weights = _third_derivatives(point, leverages) / 2
        by_effect = design.by_effect(roots, rows.by_target(through_weights))
        adjoint = mode.factor.solve((by_effect + integral.by_mode)[:, None])[:, 0]
        moved = through_weights + point.rows.change(design.shifts(roots, adjoint)[:, None])[:, 0]

        parts = zip(
            integral.by_root,
            through_roots,
            design.by_root(rows.by_target(moved), point.effects),
            design.by_root(point.scores, adjoint),
            strict=True,
        )
        by_root = [direct - trace / 2 + by_rows + by_scores for direct, trace, by_rows, by_scores in parts]
        # As if at the very mode.
        value = integral.value + float((by_effect + integral.by_mode / 2) @ mode.step)
        return value, np.concatenate([rows.by_theta(integral.by_row + moved), design.by_parameter(by_root)])


def _variance_information(term: EffectTerm, root: Floats, learned: Floats, copies: Floats) -> Floats:
    """In standard effects a level's precision is the share of its variance that the data have `learned`, and
    each parameter changes that variance relative to itself. One is added, for SDs near 0.
    """
    relative = np.linalg.pinv(root) @ term.root(np.eye(term.parameters))
    return covariance_information(relative + relative.mT, learned, copies) + np.eye(term.parameters)


def _third_derivatives(point: JointPoint, leverages: Floats) -> Floats:
    """The row gradient of −Σ leverage · W, with `leverages` (targets, targets, cells) held fixed."""
    total = np.zeros(1)
    for unit, direction in zip(np.eye(len(leverages)), leverages, strict=True):
        steps = np.outer(unit, [_THIRD_STEP, -_THIRD_STEP])[:, :, None]
        changes = point.fixed.shifted(point.shifts + steps).change(direction[:, None])
        total = total + (changes[:, 0] - changes[:, 1]) / (2 * _THIRD_STEP)
    return total


def distinct_levels(cells: Cells, terms: Sequence[EffectTerm]) -> tuple[Cells, list[EffectTerm], Ints]:
    """With a single grouping, levels with the same rows have the same integral. This keeps one of each kind,
    and gives the kind of every level of the largest grouping.
    """
    largest, *others = sharing_levels(terms)
    level, levels = terms[largest[0]].level, terms[largest[0]].levels
    if others:
        return cells, list(terms), np.arange(levels)
    z = [column for term in terms for column in term.z.T]
    row, count = rank_rows([distinct_rows(cells.predictors)[0], cells.y, cells.counts, *z], len(cells))
    # A level is known by two sums of random 64-bit numbers, one for each of its rows, in any order.
    marks, sums = np.random.default_rng(0).integers(2**64, size=(2, count), dtype=np.uint64), []
    for mark in marks:
        sums.append(np.zeros(levels, np.uint64))
        np.add.at(sums[-1], level, mark[row])
    kind, kinds = rank_rows(sums, levels)
    kept = np.flatnonzero(representatives(kind, kinds)[kind[level]] == level)
    kept_terms = [replace(term, level=kind[level[kept]], levels=kinds, z=term.z[kept]) for term in terms]
    return cells[kept], kept_terms, kind
