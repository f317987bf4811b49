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

from ordfit.arrays import Floats
from ordfit.inference.mixed.conditional_mode import ConditionalMode, JointPoint, conditional_mode
from ordfit.inference.mixed.effect_design import EffectDesign
from ordfit.inference.mixed.integrals import AdaptiveQuadrature, Integral, laplace
from ordfit.inference.mixed.rows import Rows
from ordfit.inference.mixed.terms import EffectTerm
from ordfit.inference.ml.objective import Objective
from ordfit.likelihood.values import Cells

EXACT = 1e-7  # how near each effect comes to its mode. The value then errs by the square of this
TEMPERED_POINTS = 17  # enough to cover an integrand with nodes that are two or three times too wide
_FEW_OBSERVATIONS = 20  # a level with more seldom has two modes or a flat top, whatever the link
_THIRD_STEP = 1e-4  # in η and log d: it leaves eight digits of a third derivative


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
        self.shift = objective.shift
        self.pinning = None if objective.recession is None else objective.pinning
        shift = None if self.pinning is None else self.shift
        self.rows = Rows(objective.structure, cells, self.design.targets, shift)
        self.fixed_size = self.rows.layout.size
        self.size = self.fixed_size + self.design.parameters[-1].stop
        first, *others = self.design.groupings
        self.copies = np.ones(first.levels) if copies is None else copies
        self._by_level = None if others else AdaptiveQuadrature(first.level, self.copies)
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
            if self.pinning is not None:
                penalty_gradient = self.pinning @ phi[: self.fixed_size]
                value -= float(penalty_gradient @ phi[: self.fixed_size]) / 2
                gradient[: self.fixed_size] -= penalty_gradient
            if np.isfinite(value + gradient.sum()):
                return Evaluation(phi, value, gradient, mode.effects)
        return Evaluation(phi, -np.inf, np.zeros(len(phi)), start)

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


def _third_derivatives(point: JointPoint, leverages: Floats) -> Floats:
    """The row gradient of −Σ leverage · W, with `leverages` (targets, targets, cells) held fixed."""
    total = np.zeros(1)
    for unit, direction in zip(np.eye(len(leverages)), leverages, strict=True):
        steps = np.outer(unit, [_THIRD_STEP, -_THIRD_STEP])[:, :, None]
        changes = point.fixed.shifted(point.shifts + steps).change(direction[:, None])
        total = total + (changes[:, 0] - changes[:, 1]) / (2 * _THIRD_STEP)
    return total
