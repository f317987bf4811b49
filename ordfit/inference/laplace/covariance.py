"""A random term's covariance, and Fisher scoring for it with the effects integrated out.

The steps are those for the variance components of a linear mixed model (Harville 1977), applied to the
quadratic approximation of the likelihood, as in Breslow and Clayton (1993).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from ordfit.arrays import Floats
from ordfit.inference.laplace.random_effects import RandomTerm

_USUAL_SD = 0.7  # on the link's scale: a start from which few steps reach both 0.1 and 3
_DIFFERENCE_STEP = 1e-6  # for the covariance's derivatives, which need few digits
_LOG_SD_INFORMATION = (0.1, 2.0)  # the range of what is added to a log SD's information
_LARGEST_STEP = 1.0  # in any one of the values
_LARGEST_CORRELATION = 4.0  # as its inverse tanh: 0.9993


class CovariancePenalty(Protocol):
    """What is added to the log-likelihood, as a function of `GroupCovariance.values`: a log prior."""

    def value(self, covariance: "GroupCovariance") -> float: ...

    def derivatives(self, covariance: "GroupCovariance") -> tuple[Floats, Floats]:
        """The gradient, and a positive definite stand-in for the negative Hessian."""


@dataclass(frozen=True)
class GroupCovariance:
    """`values` are the log SDs, then the partial correlations' inverse tanh, row by row as in Stan."""

    term: RandomTerm
    values: Floats
    uncertainty: Floats  # (values, values): their own covariance, by the last step's information
    decrement: float = np.inf  # the last step in standard errors, squared

    @classmethod
    def uncorrelated(cls, term: RandomTerm, size: float = _USUAL_SD) -> Self:
        """A start at which each coefficient moves η by about `size`."""
        values = np.concatenate([np.log(size / term.column_sizes), np.zeros(term.pairs)])
        return cls(term, values, np.eye(len(values)))

    @property
    def sds(self) -> Floats:
        return np.exp(self.values[: self.term.size])

    @cached_property
    def matrix(self) -> Floats:
        return covariance_matrices(self.term, self.values[None])[0]

    @cached_property
    def precision(self) -> Floats:
        return _inverse(self.matrix)

    @cached_property
    def jacobian(self) -> Floats:
        """(values, coefficients, coefficients): the derivatives of `matrix`."""
        moved = self.values + _DIFFERENCE_STEP * np.eye(len(self.values))
        return (covariance_matrices(self.term, moved) - self.matrix) / _DIFFERENCE_STEP

    def conditional(self, information: Floats) -> Floats:
        """The covariance of each level's effects, given the information of each."""
        return _inverse(information + self.precision)

    def improved(self, moments: Floats, conditional: Floats, penalty: CovariancePenalty) -> Self:
        """One step of Fisher scoring. `moments` is the sum over levels of E[r r′]."""
        term, precision = self.term, self.precision
        jacobian = self.jacobian.reshape(len(self.values), -1)
        score = jacobian @ (precision @ (moments - term.levels * self.matrix) @ precision).ravel() / 2

        marginal_precisions = precision - precision @ conditional @ precision
        information = covariance_information(self.jacobian, marginal_precisions)
        # Near zero the expected information in a log SD vanishes, and the observed is minus twice the score.
        information[np.diag_indices(term.size)] += np.clip(-2 * score[: term.size], *_LOG_SD_INFORMATION)

        penalty_gradient, penalty_information = penalty.derivatives(self)
        gradient, uncertainty = score + penalty_gradient, _inverse(information + penalty_information)
        step = uncertainty @ gradient
        values = self.values + step / max(1, np.abs(step).max() / _LARGEST_STEP)
        values[term.size :] = values[term.size :].clip(-_LARGEST_CORRELATION, _LARGEST_CORRELATION)
        return type(self)(term, values, uncertainty, float(step @ gradient))


def covariance_information(changes: Floats, precisions: Floats, copies: Floats | float = 1.0) -> Floats:
    """The expected information between some `changes` dΣ of a covariance: Σ tr(W dΣᵢ W dΣⱼ) / 2 over levels.

    W is the precision of what a level's data say of its effects, and it stands for `copies` levels. Both
    arrays are (..., coefficients, coefficients).
    """
    size, flat = changes.shape[-1], precisions.reshape(len(precisions), -1)
    paired = ((flat.T * copies) @ flat).reshape((size,) * 4).swapaxes(1, 2).reshape(size**2, -1)
    changes = changes.reshape(len(changes), -1)
    return changes @ paired @ changes.T / 2


def _inverse(matrices: Floats) -> Floats:
    return np.asarray(np.linalg.inv(matrices), np.float64)


def covariance_matrices(term: RandomTerm, values: Floats) -> Floats:
    """(points, coefficients, coefficients) at each of `values` (points, values)."""
    partial = np.tile(np.eye(term.size), (len(values), 1, 1))
    if term.pairs:
        partial[:, *np.tril_indices(term.size, -1)] = np.tanh(values[:, term.size :])
    left = np.cumprod(1 - partial**2, axis=2)  # of each row's unit length, after each column
    partial[:, :, 1:] *= np.sqrt(left[:, :, :-1])
    root = np.exp(values[:, : term.size, None]) * partial
    return root @ root.swapaxes(1, 2)
