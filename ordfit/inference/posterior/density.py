"""The posterior to be sampled, in working coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ordfit.arrays import Floats
from ordfit.families.structure import Structure
from ordfit.inference.laplace.random_effects import RandomDesign
from ordfit.inference.posterior.group_terms import CovariancePrior, SampledTerm
from ordfit.inference.posterior.latent_scale import centre_disc, log_d_of_sets
from ordfit.inference.posterior.monotonic import MonotonicSteps
from ordfit.inference.posterior.ordering import Ordering
from ordfit.inference.posterior.theta_prior import ThetaPrior
from ordfit.likelihood.coordinates import Layout, Scaling, alpha_of_sets, unit_parameters
from ordfit.likelihood.derivatives import Derivatives
from ordfit.likelihood.values import Cells
from ordfit.model.design.design import Design
from ordfit.model.free_columns import drop_penalised
from ordfit.model.parameters import flatten_coefficients


@dataclass(frozen=True)
class PosteriorDensity:
    """To Laplace's approximation it is a `PenalisedModel`."""

    structure: Structure
    scaling: Scaling
    cells: Cells  # centred and scaled; none when sampling the prior
    observed: Cells  # the same, and always there
    terms: tuple[SampledTerm, ...]  # smooths first; the largest last, as it alone is conditioned exactly
    to_user: Floats  # (parameters, theta): the thresholds and slopes in the user's units
    log_user_scale: Floats  # (theta,): see `centre_disc`; zeros in most models
    set_log_d: Floats  # (sets, theta): each threshold set's mean log d in the `cells`, without random effects
    prior: ThetaPrior
    ordering: Ordering
    monotonic: tuple[MonotonicSteps, ...]  # those with more than one step

    @classmethod
    def of(cls, design: Design) -> Self:
        """The penalised coefficients of smooths are random effects here, and so are no part of theta."""
        terms: list[SampledTerm] = []
        for index in range(len(design.model.smooths)):
            terms.append(SampledTerm.of_smooth(design, index, _effects(terms)))
        sizes = [rows.levels * rows.z.shape[1] for rows in design.cells.predictors.groups]
        for index in sorted(range(len(sizes)), key=sizes.__getitem__):
            terms.append(SampledTerm.of(design, index, _effects(terms)))

        model, cells = drop_penalised(design.model, design.cells)
        structure, scaling = model.structure, Scaling.of(cells, model.structure)
        observed = scaling.apply(replace(cells, predictors=replace(cells.predictors, groups=())))
        observed, log_user_scale = centre_disc(model, observed)
        to_user = flatten_coefficients(model, scaling.undo(unit_parameters(structure, cells.predictors))).T
        layout, effects = Layout.of(structure, cells.predictors), model.monotonic
        set_log_d = log_d_of_sets(structure, observed)
        return cls(
            structure,
            scaling,
            observed[:0] if model.prior_only else observed,
            observed,
            tuple(terms),
            to_user,
            log_user_scale,
            0 * set_log_d if model.prior_only else set_log_d,
            ThetaPrior.of(model, cells, scaling, to_user, set_log_d, log_user_scale),
            Ordering.of(structure, observed.predictors),
            tuple(MonotonicSteps.of(model, one, layout, scaling) for one in effects if len(one.steps) > 1),
        )

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.structure, self.cells.predictors)

    @property
    def effects(self) -> int:
        return _effects(self.terms)

    @cached_property
    def random_design(self) -> RandomDesign | None:
        return RandomDesign([term.random for term in self.terms]) if self.terms else None

    @property
    def covariance_penalties(self) -> list[CovariancePrior]:
        return [term.prior for term in self.terms]

    def is_rescaled(self, term: SampledTerm) -> bool:
        """Whether its SDs and effects take the factor of `log_user_scale`."""
        return term.random.target == "location" and bool(self.log_user_scale.any())

    def penalty(self, theta: Floats) -> Derivatives:
        shares = (steps.derivatives(theta) for steps in self.monotonic)
        return sum(shares, self.prior.derivatives(theta) + self.log_jacobian(theta))

    def log_jacobian(self, theta: Floats) -> Derivatives:
        """About that of the sampler's map onto the thresholds, so the mode is that of its coordinates."""
        barrier, slopes = self.ordering.barrier(theta), self._log_shrinkage
        return replace(
            barrier, value=barrier.value + float(slopes @ theta), gradient=barrier.gradient + slopes
        )

    @cached_property
    def _log_shrinkage(self) -> Floats:
        """(theta,): a set's free thresholds go as 1 / d. The barrier stands for those that are gaps."""
        if not self.structure.sets:
            return np.zeros(self.layout.size)
        is_free = ~np.isin(np.arange(self.layout.alpha.stop), self.ordering.gap_of)
        counts = np.array([is_free[alpha].sum() for alpha in alpha_of_sets(self.structure)])
        return -counts @ self.set_log_d

    @property
    def is_item_model(self) -> bool:
        """Whether it has threshold sets with `disc` slopes, which its random effects may be all that show."""
        has_effects = any(term.random.target == "location" for term in self.terms)
        return bool(self.structure.sets and self.cells.predictors.disc.shape[1] and has_effects)

    def moved(self, theta: Floats, step: Floats) -> Floats:
        moved = self.ordering.moved(theta, step)
        for steps in self.monotonic:
            moved[steps.at] = steps.moved(theta, step)
        return moved

    def made_monotonic(self, theta: Floats) -> Floats:
        theta = theta.copy()
        for steps in self.monotonic:
            theta[steps.at] = steps.nearest(theta)
        return theta


def _effects(terms: Sequence[SampledTerm]) -> int:
    return terms[-1].random.effects.stop if terms else 0
