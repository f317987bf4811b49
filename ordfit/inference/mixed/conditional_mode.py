"""The random effects that are most probable given the data and the parameters, by Newton's method.

They maximise f(u) = Σ log-likelihood − u′u / 2, whose negative Hessian is H = I + Λ′Z′WZΛ.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordfit.arrays import Floats
from ordfit.inference.mixed.blocks import Blocks, Factor
from ordfit.inference.mixed.effect_design import EffectDesign, Roots
from ordfit.inference.mixed.rows import FixedPart
from ordfit.inference.optimiser import VALUE_ROUNDING

_MOST_STEPS = 80  # a concave f takes under 10; one that is not can creep for a while
_MOST_HALVINGS = 20
_ARMIJO = 0.1  # as in `optimiser`


class JointPoint:
    """f and its gradient at some standard effects u."""

    def __init__(self, design: EffectDesign, fixed: FixedPart, roots: Roots, effects: Floats) -> None:
        self.design, self.fixed, self.roots, self.effects = design, fixed, roots, effects
        self.shifts = design.shifts(roots, effects)[:, None]
        self.rows = fixed.shifted(self.shifts)
        self.value = float(self.rows.values.sum() - effects @ effects / 2)

    @cached_property
    def scores(self) -> Floats:
        """By each cell's shifts, (targets, cells)."""
        return self.fixed.rows.by_target(self.rows.gradient)[:, 0]

    @cached_property
    def gradient(self) -> Floats:
        return self.design.by_effect(self.roots, self.scores) - self.effects

    def moved(self, step: Floats) -> "JointPoint":
        return JointPoint(self.design, self.fixed, self.roots, self.effects + step)


@dataclass(frozen=True)
class ConditionalMode:
    point: JointPoint
    products: Blocks  # Z′WZ
    factor: Factor  # of H
    step: Floats  # Newton's next, which was too short to be worth taking

    @property
    def effects(self) -> Floats:
        return self.point.effects + self.step


def conditional_mode(here: JointPoint, tolerance: float) -> ConditionalMode | None:
    """The one above `here`, to within `tolerance` in every effect and in f. None if there is none to find."""
    design, roots = here.design, here.roots
    for _ in range(_MOST_STEPS):
        weights = here.rows.information()
        if not np.isfinite(here.value + weights.sum()):
            return None
        products, is_concave = design.products(weights), True
        try:
            factor = design.factor(roots, products)
        except np.linalg.LinAlgError:
            try:
                factor, is_concave = design.factor(roots, design.products(_concave_part(weights))), False
            except np.linalg.LinAlgError:  # rounding, where some SD is vast
                return None
        step = factor.solve(here.gradient[:, None])[:, 0]
        if is_concave and max(np.abs(step).max(), step @ here.gradient) < tolerance:
            return ConditionalMode(here, products, factor, step)
        if (there := _higher(here, step)) is None:
            return None
        here = there
    return None


def _higher(here: JointPoint, step: Floats) -> JointPoint | None:
    lowest = here.value - VALUE_ROUNDING * (1 + abs(here.value))
    promised = _ARMIJO * float(step @ here.gradient)
    for share in 0.5 ** np.arange(_MOST_HALVINGS):
        if (there := here.moved(share * step)).value >= lowest + share * promised:
            return there
    return None


def _concave_part(weights: Floats) -> Floats:
    """Each cell's information without its negative eigenvalues, which a heavy tail or log d can give it."""
    if len(weights) == 1:
        return np.maximum(weights, 0)
    values, vectors = np.linalg.eigh(weights.transpose(2, 0, 1))
    return np.einsum("csk,ck,ctk->stc", vectors, np.maximum(values, 0), vectors)
