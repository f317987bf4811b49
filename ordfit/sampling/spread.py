"""A group term's SDs and correlations, and the search for their marginal mode."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ordfit.sampling.priors import pull
from ordfit.sampling.target import Term
from ordfit.stats.arrays import Floats

_NUDGE = 1e-6


@dataclass(frozen=True)
class Spread:
    """`values` are the log SDs, then Stan's unconstrained partial correlations, row by row."""

    term: Term
    values: Floats
    variance: Floats  # (values, values), of their approximate posterior
    moved: float = np.inf  # the last step, in posterior SDs, squared

    @classmethod
    def first_guess(cls, term: Term) -> Self:
        squares = np.square(term.rows.z).mean(axis=0) if len(term.rows.z) else np.ones(term.size)
        sds = 0.7 / np.sqrt(np.where(squares > 0, squares, 1))
        values = np.concatenate([np.log(sds), np.zeros(term.pairs)])
        return cls(term, values, np.eye(len(values)))

    @property
    def sds(self) -> Floats:
        return np.exp(self.values[: self.term.size])

    @cached_property
    def covariance(self) -> Floats:
        return _covariances(self.term, self.values[None])[0]

    @cached_property
    def precision(self) -> Floats:
        return inverse(self.covariance)

    def improved(self, moments: Floats, conditional: Floats) -> Self:
        """One step of Fisher scoring.

        `moments` is the sum over levels of E[r r'], and `conditional` each level's Var(r | theta).
        """
        term, precision, count = self.term, self.precision, len(self.values)
        slopes = (_covariances(term, self.values + _NUDGE * np.eye(count)) - self.covariance) / _NUDGE
        slopes = slopes.reshape(count, -1)
        score = slopes @ (precision @ (moments - term.rows.levels * self.covariance) @ precision).ravel() / 2

        # With W the inverse of a level's marginal covariance, the information is Σ tr(W dΣ W dΣ) / 2.
        w = (precision - precision @ conditional @ precision).reshape(term.rows.levels, -1)
        paired = (w.T @ w).reshape((term.size,) * 4).swapaxes(1, 2).reshape(term.size**2, -1)
        information = slopes @ paired @ slopes.T / 2

        prior_score, stiffness = self._prior()
        # Near zero the expected information in a log SD vanishes, and the observed is minus twice the score.
        stiffness[: term.size] += np.clip(-2 * score[: term.size], 0.1, 2)
        variance = inverse(information + np.diag(stiffness))
        step = variance @ (score + prior_score)
        values = self.values + step / max(1, np.abs(step).max())
        values[term.size :] = values[term.size :].clip(-4, 4)
        return type(self)(term, values, variance, float(step @ (score + prior_score)))

    def _prior(self) -> tuple[Floats, Floats]:
        """The slope and curvature of the prior of `values`. Under LKJ each is an independent beta."""
        term, sds = self.term, self.sds
        slope, curvature = np.array([pull(*pair) for pair in zip(term.sd_priors, sds, strict=True)]).T
        column = np.tril_indices(term.size, -1)[1][: term.pairs]
        power = 2 * term.lkj_shape + term.size - 2 - column
        score = np.concatenate([1 + slope * sds, -power * np.tanh(self.values[term.size :])])
        return score, np.concatenate([np.maximum(curvature * sds**2, -2 * slope * sds), power])


def inverse(matrices: Floats) -> Floats:
    return np.asarray(np.linalg.inv(matrices), np.float64)


def _covariances(term: Term, values: Floats) -> Floats:
    """(points, coefficients, coefficients) at each of `values` (points, values)."""
    partial = np.tile(np.eye(term.size), (len(values), 1, 1))
    if term.pairs:
        partial[:, *np.tril_indices(term.size, -1)] = np.tanh(values[:, term.size :])
    left = np.cumprod(1 - partial**2, axis=2)  # of each row's unit length, after each column
    partial[:, :, 1:] *= np.sqrt(left[:, :, :-1])
    root = np.exp(values[:, : term.size, None]) * partial
    return root @ root.swapaxes(1, 2)
