"""A monotonic effect's steps in theta: their prior, and the free coordinates in which they keep one sign.

The steps' slopes are b × sizes × shares. The free coordinates are b, and the logarithm of each later share
over the first. The mode that is sought is theirs, as the sampler moves in them.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from ordfit.arrays import Floats, Ints
from ordfit.likelihood.coordinates import Layout, Scaling
from ordfit.likelihood.derivatives import Derivatives
from ordfit.model.parameters import step_shares
from ordfit.model.spec import Model, MonotonicEffect

# At b = 0 theta says nothing of the shares. So b stays this far away, on the link's scale.
_LEAST_EFFECT = 1e-4
_MOST_CHANGE = 2.0  # of a share's logarithm, in one of Newton's steps
_LEAST_SHARE = 0.05  # of an equal one, in a start


@dataclass(frozen=True)
class MonotonicSteps:
    at: Ints  # among theta
    sizes: Floats
    concentrations: Floats  # of the shares' Dirichlet prior

    @classmethod
    def of(cls, model: Model, effect: MonotonicEffect, layout: Layout, scaling: Scaling) -> Self:
        steps = np.array(effect.steps)
        scales = scaling.x_scale if effect.block.target == "location" else scaling.disc_scale
        priors = [model.priors[share.name] for share in step_shares(model) if share.effect == effect]
        concentrations = np.array([prior.arguments[0] for prior in priors])
        return cls(layout.slopes(effect.block).start + steps, len(steps) * scales[steps], concentrations)

    def split(self, thetas: Floats) -> tuple[Floats, Floats]:
        """b (...) and the shares (..., steps)."""
        steps = thetas[..., self.at] / self.sizes
        b = steps.sum(axis=-1)
        return b, steps / b[..., None]

    def free(self, theta: Floats) -> Floats:
        b, shares = self.split(theta)
        return np.concatenate([[b], np.log(shares[1:] / shares[0])])

    def free_jacobian(self, theta: Floats) -> Floats:
        """(steps, steps): the derivatives of `free` by the steps' slopes."""
        jacobian = np.diag(1 / theta[self.at])
        jacobian[:, 0] = -jacobian[0, 0]
        jacobian[0] = 1 / self.sizes
        return jacobian

    def log_densities(self, thetas: Floats) -> Floats:
        """Of the shares' prior, up to a constant."""
        return np.log(np.maximum(self.split(thetas)[1], np.finfo(float).tiny)) @ (self.concentrations - 1)

    def log_density(self, thetas: Floats) -> Floats:
        """Likewise, as a density of the steps' slopes, with its Jacobian. NaN where they differ in sign."""
        b, shares = self.split(thetas)
        return np.log(shares) @ (self.concentrations - 1) - (len(self.at) - 1) * np.log(np.abs(b))

    def derivatives(self, theta: Floats) -> Derivatives:
        """Of the log prior of the free coordinates, Σ α log share, with Σ α (d log share)² as information."""
        b, shares = self.split(theta)
        by_theta = np.zeros((len(self.at), len(theta)))  # of each share's logarithm
        by_theta[:, self.at] = np.diag(1 / theta[self.at]) - 1 / (b * self.sizes)
        value, weighted = float(self.concentrations @ np.log(shares)), by_theta.T * self.concentrations
        return Derivatives(value, weighted.sum(axis=1), weighted @ by_theta)

    def moved(self, theta: Floats, step: Floats) -> Floats:
        """The steps' slopes after that step of theta, taken along a straight line in the free coordinates."""
        change = self.free_jacobian(theta) @ step[self.at]
        change[1:] /= max(1, np.abs(change[1:]).max() / _MOST_CHANGE)
        b, *log_ratios = self.free(theta) + change
        return self._slopes(b, softmax([0, *log_ratios]))

    def nearest(self, theta: Floats, sign: float | None = None) -> Floats:
        """Slopes near those in theta that all have this sign, or else the sign of their sum."""
        steps = theta[self.at] / self.sizes
        sign = sign or float(np.copysign(1, steps.sum()))
        kept = np.maximum(sign * steps, 0)
        if (kept > 0).all():
            return self._slopes(steps.sum(), kept / kept.sum())
        shares = np.maximum(kept / (kept.sum() or 1), _LEAST_SHARE / len(kept))
        return self._slopes(np.copysign(kept.sum(), sign), shares / shares.sum())

    def _slopes(self, b: float, shares: Floats) -> Floats:
        return np.copysign(max(abs(b), _LEAST_EFFECT / self.sizes.mean()), b) * self.sizes * shares
