"""A group term or a smooth as it is sampled: its working columns, and the prior of its covariance."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ordfit.arrays import Floats
from ordfit.inference.laplace.covariance import GroupCovariance, covariance_matrices
from ordfit.inference.laplace.random_effects import RandomTerm, SmoothTerm
from ordfit.inference.posterior.distributions import IndependentPriors
from ordfit.likelihood.blocks import GROUP_CORRELATIONS, GROUP_SDS, SMOOTH_SDS
from ordfit.likelihood.values import GroupRows, GroupTarget
from ordfit.model.design.design import Design
from ordfit.model.parameters import group_priors, priors_of
from ordfit.model.priors.standardising import centring, robust_weights
from ordfit.model.spec import SmoothCurve

# Centred effects have a mean whose prior SD is this over the root of the observations: about what the data
# would leave of it at a known scale. Any tighter would only narrow the sampler's steps.
_MEAN_SD = 1.5
_NEAR_ORIGIN = 2.0  # the most that a column may shrink by centring, for its origin to count as near


@dataclass(frozen=True)
class CovariancePrior:
    """Independent priors on the SDs and an LKJ prior on the correlations, of `to_prior` times the effects."""

    sds: IndependentPriors
    lkj_shape: float
    to_prior: Floats  # (coefficients, coefficients), with determinant 1
    sd_class: str
    cor_class: str = ""

    @property
    def has_other_columns(self) -> bool:
        return not _is_identity(self.to_prior)

    def log_densities(self, sds: Floats, correlations: Floats) -> dict[str, Floats]:
        """By class, at each draw of the working SDs and correlations; with no Jacobian."""
        sds, correlations = recoded(self.to_prior, sds, correlations)
        found = {self.sd_class: self.sds.log_densities(sds).sum(axis=1)}
        if self.lkj_shape != 1:
            found[self.cor_class] = (self.lkj_shape - 1) * np.linalg.slogdet(correlations)[1]
        return found

    def value(self, covariance: GroupCovariance) -> float:
        return float(self.of_values(covariance.term, covariance.values[None])[0])

    def of_values(self, term: RandomTerm, values: Floats) -> Floats:
        """The log density of each of `values` (points, `GroupCovariance.values`), up to a constant."""
        sds, log_sds = self._prior_sds(covariance_matrices(term, values)), values[:, : term.size]
        correlations = -np.log(np.cosh(values[:, term.size :])) @ self._beta_powers(term)
        jacobian = log_sds + self._change_of_columns_power * (log_sds - np.log(sds))
        return (self.sds.log_densities(sds) + jacobian).sum(axis=1) + correlations

    def derivatives(self, covariance: GroupCovariance) -> tuple[Floats, Floats]:
        sds, powers = self._prior_sds(covariance.matrix), self._beta_powers(covariance.term)
        size = len(sds)
        jacobian = np.einsum("ab,vbc,ac->va", self.to_prior, covariance.jacobian, self.to_prior)
        jacobian /= 2 * sds**2  # of those SDs' logarithms, (values, SDs)
        gradients, curvatures = self.sds.derivatives(sds)
        gradient = jacobian @ (gradients * sds - self._change_of_columns_power)
        gradient[:size] += 1 + self._change_of_columns_power
        gradient[size:] -= powers * np.tanh(covariance.values[size:])
        information = (jacobian * np.maximum(curvatures * sds**2, -2 * gradients * sds)) @ jacobian.T
        return gradient, information + np.diag(np.concatenate([np.zeros(size), powers]))

    def _prior_sds(self, covariances: Floats) -> Floats:
        return np.sqrt(np.diagonal(self.to_prior @ covariances @ self.to_prior.T, axis1=-2, axis2=-1))

    @property
    def _change_of_columns_power(self) -> float:
        """docs/sampler.md derives it."""
        return len(self.to_prior) + 2 * self.lkj_shape - 2 if self.has_other_columns else 0.0

    def _beta_powers(self, term: RandomTerm) -> Floats:
        """Under LKJ each partial correlation is an independent beta (Lewandowski, Kurowicka and Joe 2009)."""
        column = np.tril_indices(term.size, -1)[1][: term.pairs].astype(np.float64)
        return 2 * self.lkj_shape + term.size - 2 - column


@dataclass(frozen=True)
class SampledTerm:
    index: int  # among the model's group terms, or among its smooths
    random: RandomTerm  # on the working columns
    prior: CovariancePrior
    to_user: Floats  # (coefficients, coefficients): takes a level's effects to those on the user's columns
    curve: SmoothCurve | None = None

    @classmethod
    def of(cls, design: Design, index: int, first_effect: int) -> Self:
        """A correlated term works on centred columns, where its correlations stay clear of ±1.

        The exception is a term whose priors are about the user's columns, if their origin is near or there
        are no data: the posterior then has its simplest shape on those.
        """
        model, rows = design.model, design.cells.predictors.groups[index]
        group, identity = model.groups[index], np.eye(rows.z.shape[1])
        weights = robust_weights(group.columns, [rows.z], design.cells.counts)
        to_user = centring(group, rows.z, weights)
        is_near = (weights @ rows.z**2 <= _NEAR_ORIGIN**2 * weights @ (rows.z @ to_user) ** 2).all()
        if not group.has_centred_priors and (is_near or model.prior_only):
            to_user = identity
        cells = slice(0 if model.prior_only else None)
        working = replace(rows, level=rows.level[cells], z=rows.z[cells] @ to_user)
        prior = CovariancePrior(
            IndependentPriors(group_priors(model, index, "positive")),
            group_priors(model, index, "correlation")[0].arguments[0] if group.correlated else 1.0,
            identity if group.has_centred_priors else to_user,
            GROUP_SDS[group.target].kind,
            GROUP_CORRELATIONS[group.target].kind,
        )
        effects = slice(first_effect, first_effect + rows.levels * len(identity))
        precision = design.observations / _MEAN_SD**2 if group.has_centred_effects else 0.0
        return cls(index, RandomTerm(working, effects, precision), prior, to_user)

    @classmethod
    def of_smooth(cls, design: Design, index: int, first_effect: int) -> Self:
        model, curve = design.model, design.model.smooths[index]
        z = curve.block.design(design.cells.predictors)[: 0 if model.prior_only else None, curve.columns]
        target: GroupTarget = "location" if curve.block.target == "location" else "discrimination"
        rows = GroupRows(np.zeros(len(z), np.int64), z, len(curve.columns), False, target)
        sds = IndependentPriors([priors_of(model, SMOOTH_SDS.kind)[index]])
        prior = CovariancePrior(sds, 1.0, np.eye(1), SMOOTH_SDS.kind)
        return cls(
            index, SmoothTerm(rows, slice(first_effect, first_effect + rows.levels)), prior, np.eye(1), curve
        )


def recoded(matrix: Floats, sds: Floats, correlations: Floats) -> tuple[Floats, Floats]:
    """The SDs and correlations of `matrix` times the effects, at each draw."""
    if _is_identity(matrix):
        return sds, correlations
    covariance = matrix @ (correlations * sds[:, None] * sds[:, :, None]) @ matrix.T
    sds = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
    return sds, (covariance / sds[:, None] / sds[:, :, None]).clip(-1, 1)


def _is_identity(matrix: Floats) -> bool:
    return np.array_equal(matrix, np.eye(len(matrix)))
