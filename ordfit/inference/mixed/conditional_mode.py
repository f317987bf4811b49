"""The random effects that are most probable given the data and the parameters, by Newton's method.

They maximise f(u) = Σ log-likelihood − u′u / 2, whose negative Hessian is H = I + Λ′Z′WZΛ.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np

from ordfit.arrays import Floats
from ordfit.inference.mixed.cholesky.blocks import Blocks, Factor
from ordfit.inference.mixed.effect_design import EffectDesign, Roots
from ordfit.inference.mixed.rows import FixedPart
from ordfit.inference.optimiser import Iterate, newton_iterates

_MOST_STEPS = 80  # a concave f takes under 10; one that is not can creep for a while


class JointPoint(Iterate):
    """f and its gradient at some standard effects u."""

    def __init__(self, design: EffectDesign, fixed: FixedPart, roots: Roots, effects: Floats) -> None:
        self.design, self.fixed, self.roots = design, fixed, roots
        self.theta = self.effects = effects
        self.shifts = design.shifts(roots, effects)[:, None]
        self.rows = fixed.shifted(self.shifts)
        self.value = float(self.rows.values.sum() - effects @ effects / 2)
        self.is_finite = bool(np.isfinite(self.value))

    @cached_property
    def scores(self) -> Floats:
        """By each cell's shifts, (targets, cells)."""
        return self.fixed.rows.by_target(self.rows.gradient)[:, 0]

    @cached_property
    def gradient(self) -> Floats:  # type: ignore[override]
        return self.design.by_effect(self.roots, self.scores) - self.effects

    @cached_property
    def curvature(self) -> "_Curvature | None":
        """None where it is not finite, or rounding defeats it because some SD is vast."""
        design, weights = self.design, self.rows.information()
        if not np.isfinite(self.value + weights.sum()):
            return None
        products = design.products(weights)
        with suppress(np.linalg.LinAlgError):
            return _Curvature(products, design.factor(self.roots, products), is_concave=True)
        products = design.products(_concave_part(weights))
        with suppress(np.linalg.LinAlgError):
            return _Curvature(products, design.factor(self.roots, products), is_concave=False)
        return None

    @cached_property
    def step(self) -> Floats:
        assert self.curvature is not None
        return self.curvature.factor.solve(self.gradient[:, None])[:, 0]

    def moved(self, step: Floats) -> Self:
        return type(self)(self.design, self.fixed, self.roots, self.effects + step)


@dataclass(frozen=True)
class _Curvature:
    products: Blocks  # Z′WZ
    factor: Factor  # of H
    is_concave: bool  # otherwise both are of W's concave part


@dataclass(frozen=True)
class ConditionalMode:
    point: JointPoint
    products: Blocks  # Z′WZ
    factor: Factor  # of H
    step: Floats  # Newton's next, which was too short to be worth taking

    @property
    def effects(self) -> Floats:
        return self.point.effects + self.step


def conditional_mode(start: JointPoint, tolerance: float) -> ConditionalMode | None:
    """The one above `start`, to within `tolerance` in every effect and in f. None if none is found."""
    iterates = islice(newton_iterates(start), _MOST_STEPS)
    del start  # so that its factor, which may take half a gigabyte, is freed after the first step
    for here, _ in iterates:
        if (curvature := here.curvature) is None:
            break
        if curvature.is_concave and max(np.abs(here.step).max(), here.decrement) < tolerance:
            return ConditionalMode(here, curvature.products, curvature.factor, here.step)
    return None


def _concave_part(weights: Floats) -> Floats:
    """Each cell's information without its negative eigenvalues, which a heavy tail or log d can give it."""
    if len(weights) == 1:
        return np.maximum(weights, 0)
    values, vectors = np.linalg.eigh(weights.transpose(2, 0, 1))
    return np.einsum("csk,ck,ctk->stc", vectors, np.maximum(values, 0), vectors)
