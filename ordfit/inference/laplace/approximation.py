"""Laplace's approximation of a penalised likelihood that may have random effects.

Newton's method moves theta and the effects together, and after each whole step Fisher scoring moves the
effects' covariances. The penalty is a log prior, or zero. Nothing here knows which.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Protocol, Self

import numpy as np

from ordfit.arrays import Floats
from ordfit.families.structure import Structure
from ordfit.inference.laplace.covariance import CovariancePenalty, GroupCovariance
from ordfit.inference.laplace.joint_likelihood import JointDerivatives, joint_derivatives
from ordfit.inference.laplace.random_effects import RandomDesign, Sparse, conjugate_gradients
from ordfit.inference.optimiser import InverseInformation, Iterate, newton_iterates
from ordfit.likelihood.derivatives import Derivatives, relaxed_derivatives
from ordfit.likelihood.values import Cells

_MAX_STEPS = 100  # an ordinary fit takes under 10, and an outlier adds one for each factor of 1.6 in its size
_SMALL_DECREMENT = 0.05  # within a quarter of a standard error: the sampler needs no more
_STEADY_VOLUME = 0.2  # the growth, in one step, of the log determinant of the standard errors


class PenalisedModel(Protocol):
    @property
    def structure(self) -> Structure: ...

    @property
    def cells(self) -> Cells: ...

    @property
    def random_design(self) -> RandomDesign | None: ...

    @property
    def covariance_penalties(self) -> Sequence[CovariancePenalty]: ...

    def penalty(self, theta: Floats) -> Derivatives: ...

    def moved(self, theta: Floats, step: Floats) -> Floats:
        """theta + step to first order, on a path that may bend to keep theta possible."""


@dataclass(frozen=True)
class JointParameters:
    """Everything that the search moves."""

    theta: Floats
    effects: Floats
    covariances: list[GroupCovariance]
    eta_losses: Floats | None = None  # (cells,): see `joint_derivatives`


@dataclass(frozen=True)
class RandomEffectsMode:
    """Each term's levels, given theta and the earlier terms, with the later terms integrated out."""

    design: RandomDesign
    covariances: list[GroupCovariance]
    effects: Floats  # (effects,)
    regression: Floats  # (effects, theta): how far the effects fall as theta rises
    information: list[Floats]  # for each term, (levels, coefficients, coefficients)
    coupling: Sparse  # (effects, effects): the information between a level and those of earlier terms
    effect_information: Sparse  # (effects, effects): the log-likelihood's, with nothing integrated out


@dataclass(frozen=True)
class Mode:
    theta: Floats
    step: Floats  # Newton's next, which was too short to be worth taking
    root: Floats  # root @ root.T is the covariance of theta, with the effects integrated out
    penalty_information: Floats  # (theta, theta)
    random: RandomEffectsMode | None
    log_mass: float = 0.0  # the log of the integral around it, up to a constant that all modes share


@np.errstate(all="ignore")
def approximate(
    model: PenalisedModel,
    start: JointParameters,
    check: Callable[[], None],
    is_known: Callable[[Mode], bool] = lambda _: False,
) -> Mode | None:
    """At the mode above `start`. None if the start is impossible, or leads to a mode that `is_known`.

    `check` is called before each evaluation, and may raise to end the search.
    """
    first = _Point.at(model, start, check)
    if not first.is_finite:
        return None
    log_volume = -np.inf
    for point, _ in islice(newton_iterates(first), _MAX_STEPS):
        if is_known(point.mode):
            return None
        # Steps are short also while an outlier's curvature dies away, far from the mode.
        growth, log_volume = point.log_volume - log_volume, point.log_volume
        decrements = [point.decrement, *(covariance.decrement for covariance in point.position.covariances)]
        if max(decrements) < _SMALL_DECREMENT and growth < _STEADY_VOLUME:
            break
    return replace(point.mode, log_mass=point.log_mass)


@dataclass
class _Point(Iterate):
    """Its steps and gradients are of theta and then the effects."""

    model: PenalisedModel
    check: Callable[[], None]
    position: JointParameters
    penalty: Derivatives
    by_theta: Derivatives  # with the penalty
    joint: JointDerivatives | None

    @classmethod
    def at(cls, model: PenalisedModel, position: JointParameters, check: Callable[[], None]) -> Self:
        check()
        penalty, design, joint = model.penalty(position.theta), model.random_design, None
        if design is None:
            likelihood = relaxed_derivatives(model.structure, position.theta, model.cells)
        else:
            joint = joint_derivatives(
                model.structure, model.cells, design, position.theta, position.effects, position.eta_losses
            )
            likelihood = joint.by_theta
        return cls(model, check, position, penalty, likelihood + penalty, joint)

    def __post_init__(self) -> None:
        self.theta, self.is_finite = self.position.theta, self.by_theta.is_finite
        self.value, self.gradient = self.by_theta.value, self.by_theta.gradient
        if self.joint and (design := self.model.random_design):
            # Add the effects' log density, without what depends on the covariances alone.
            effects, covariances = self.position.effects, self.position.covariances
            parts = [each.precision @ each.term.by_level(effects).T for each in covariances]
            shrinkage = np.concatenate([part.ravel() for part in parts])  # Σ⁻¹ r for every level
            shrinkage += design.held_means @ effects @ design.held_means
            self.value -= float(effects @ shrinkage) / 2
            self.gradient = np.concatenate([self.gradient, self.joint.effect_gradient - shrinkage])

    @property
    def step(self) -> Floats:
        return self._solution[0]

    @property
    def mode(self) -> Mode:
        return self._solution[1]

    def moved(self, step: Floats) -> Self:
        by_theta, by_effect = np.split(step, [len(self.theta)])
        theta, effects = self.model.moved(self.theta, by_theta), self.position.effects + by_effect
        return self.at(self.model, replace(self.position, theta=theta, effects=effects), self.check)

    def revised(self, previous: Self) -> Self:
        """With each covariance one step of Fisher scoring further."""
        if (random := previous.mode.random) is None:
            return self
        # Beside each effect stand its responses to theta's independent directions, so squares sum to E[r r′].
        responses = np.column_stack([self.position.effects, random.regression @ previous.mode.root])
        covariances = []
        for covariance, information, penalty in zip(
            random.covariances, random.information, self.model.covariance_penalties, strict=True
        ):
            own, conditional = covariance.term.by_level(responses), covariance.conditional(information)
            moments = np.einsum("jak,jbk->ab", own, own) + conditional.sum(axis=0)
            covariances.append(covariance.improved(moments, conditional, penalty))
        position = replace(self.position, covariances=covariances)
        if self.joint is None or self.joint.unit_information is None:
            return replace(self, position=position)
        z = random.design.z[0]
        pairs = zip(covariances, random.information, strict=True)
        conditional_covariance = random.design.block_diagonal([each.conditional(own) for each, own in pairs])
        eta_variances = (z @ conditional_covariance).multiply(z).sum(axis=1)
        position = replace(position, eta_losses=self.joint.unit_information * eta_variances)
        return self.at(self.model, position, self.check)

    @cached_property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.mode.root)[1])

    @property
    def log_mass(self) -> float:
        total, penalties = self.value + self.log_volume, self.model.covariance_penalties
        total += self.joint.variance_loss if self.joint else 0  # the determinants below stand for that
        if random := self.mode.random:
            for each, information, penalty in zip(
                random.covariances, random.information, penalties, strict=True
            ):
                total += penalty.value(each) + np.linalg.slogdet(each.uncertainty)[1] / 2
                total -= np.linalg.slogdet(np.eye(each.term.size) + information @ each.matrix)[1].sum() / 2
        return float(total)

    @cached_property
    def _solution(self) -> tuple[Floats, Mode]:
        """Newton's step, and the approximation here."""
        by_theta, joint, design = self.by_theta, self.joint, self.model.random_design
        if joint is None or design is None:
            inverse = InverseInformation.of(by_theta.information)
            step = inverse.times(by_theta.gradient)
            return step, Mode(self.theta, step, inverse.root, self.penalty.information, None)

        # Eliminate the effects, solve the Schur complement for theta, and substitute back.
        covariances, gradient = self.position.covariances, self.gradient[len(self.theta) :]
        blocks = design.diagonal_blocks(joint.effect_information)
        pairs = zip(covariances, blocks, strict=True)
        conditional = design.block_diagonal([each.conditional(block) for each, block in pairs])
        precision = joint.effect_information + design.block_diagonal([each.precision for each in covariances])
        solved = conjugate_gradients(
            precision, design.held_means, conditional, np.column_stack([gradient, joint.cross])
        )
        regression = solved[:, 1:]
        inverse = InverseInformation.of(by_theta.information - joint.cross.T @ regression)
        step = inverse.times(by_theta.gradient - gradient @ regression)

        shares = design.unabsorbed_share(joint.effect_information, conditional)
        roots = design.by_level(np.sqrt(shares))
        information = [
            block * root[:, None] * root[:, :, None] for block, root in zip(blocks, roots, strict=True)
        ]
        coupling = design.coupling(joint.effect_information, shares)
        random = RandomEffectsMode(
            design,
            covariances,
            self.position.effects,
            regression,
            information,
            coupling,
            joint.effect_information,
        )
        mode = Mode(self.theta, step, inverse.root, self.penalty.information, random)
        return np.concatenate([step, solved[:, 0] - regression @ step]), mode
