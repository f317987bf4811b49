"""Every threshold of a continuous response, with a covariance that is never formed.

The thresholds at the ends of the response's intervals, and the slopes, are the *listed* parameters. The
others lie *between* those. Given the listed ones they have the tridiagonal information T = U′U, and they
follow the listed ones by regression. So a root of the whole covariance is [`loadings`, U⁻¹], whose product
with a gradient takes one banded solve.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.linalg import lapack

from ordfit.arrays import Floats, Ints
from ordfit.inference.ml.maximum import Maximum
from ordfit.likelihood.values import Predictors

_ADRIFT = 1e3  # the standard error of a threshold that separation leaves between two infinitely distant rows


@dataclass(frozen=True)
class Continuum:
    """P(Y ≤ `values`[k]) = F(d(τₖ − η)), with the columns of η and of log d measured from their centres."""

    values: Floats  # (thresholds + 1,), rising
    listed: Ints  # the places of the thresholds at the model's `cuts`
    estimate: Floats  # (parameters,): the thresholds, `b` and `b_disc`
    loadings: Floats  # (parameters, listed parameters)
    factor: Floats  # (2, thresholds): U in LAPACK's banded form, with a row of the identity where listed
    x_centre: Floats
    disc_centre: Floats
    is_infinite: NDArray[np.bool_]  # (thresholds,): under separation, as they are stated

    @property
    def thresholds(self) -> Floats:
        return self.estimate[: len(self.values) - 1]

    @property
    def slopes(self) -> slice:
        """The place of `b` and `b_disc` among the parameters."""
        return slice(len(self.values) - 1, None)

    def centred(self, rows: Predictors) -> tuple[Floats, Floats]:
        """The columns of η and of log d."""
        return rows.x - self.x_centre, rows.disc - self.disc_centre

    def eta_and_d(self, rows: Predictors) -> tuple[Floats, Floats]:
        (x, z), (b, b_disc) = self.centred(rows), np.split(self.estimate[self.slopes], [len(self.x_centre)])
        return x @ b + rows.offset, np.exp(z @ b_disc)

    def stated_thresholds(self, places: Ints) -> tuple[Floats, Floats]:
        """Where every column is 0, as a result states them; and their standard errors."""
        at_origin = linalg.block_diag(self.x_centre[None], self.disc_centre[None])
        (eta, log_d), (by_eta, by_log_d) = (
            at_origin @ own[self.slopes] for own in (self.estimate, self.loadings)
        )
        centred = self.thresholds[places] + eta
        listed = self.loadings[places] + by_eta - np.outer(centred, by_log_d)
        errors = np.hypot(np.linalg.norm(listed, axis=1), self.own_errors()[places])
        return centred * np.exp(-log_d), errors * np.exp(-log_d)

    def along_root(self, gradients: Floats) -> Floats:
        """From derivatives by the parameters, (functions, parameters), to those along the root's columns.

        Their norm is the standard error.
        """
        between = gradients[:, : len(self.thresholds)].copy()
        between[:, self.listed] = 0
        return np.hstack([gradients @ self.loadings, lapack.dtbtrs(self.factor, between.T, trans="T")[0].T])

    def own_covariance_times(self, columns: Floats) -> Floats:
        """That of the thresholds given the listed parameters, times (thresholds, columns)."""
        between = columns.copy(order="F")
        between[self.listed] = 0
        return lapack.dpbtrs(self.factor, between)[0]

    def own_errors(self) -> Floats:
        """Each threshold's standard error given the listed parameters: the norms of the rows of U⁻¹."""
        above, diagonal = self.factor
        # vₖ = 1 / uₖₖ² + (uₖ,ₖ₊₁ / uₖₖ)² vₖ₊₁, which is itself a bidiagonal system.
        recurrence = np.array([-np.square(above / np.roll(diagonal, 1)), np.ones(len(diagonal))])
        variances = lapack.dtbtrs(recurrence, 1 / np.square(diagonal))[0]
        variances[self.listed] = 0
        return np.sqrt(variances)


def continuum_of(maximum: Maximum) -> Continuum | None:
    """None unless the response is continuous. The thresholds stay in the working coordinates."""
    objective, root = maximum.objective, maximum.result.inverse.root
    if (likelihood := objective.concentrated) is None:
        return None
    theta, scaling = maximum.result.theta + objective.shift, objective.scaling
    solution = likelihood.solve(theta)
    assert solution is not None
    points = scaling.undo(objective.scaled(np.vstack([theta, objective.shift, root.T])))
    slopes = np.hstack([points.b, points.b_disc])
    continuum = Continuum(
        values=likelihood.values,
        listed=likelihood.listed,
        estimate=np.r_[solution.thresholds, slopes[0]],
        loadings=np.vstack([solution.regression @ root, slopes[2:].T]),
        factor=solution.factor,
        x_centre=scaling.x_mean,
        disc_centre=objective.disc_mean * scaling.disc_scale,
        is_infinite=np.abs(solution.regression @ objective.shift + points.b[1] @ scaling.x_mean) > 1,
    )
    if objective.recession is None:
        return continuum
    return replace(continuum, is_infinite=continuum.is_infinite | (continuum.own_errors() > _ADRIFT))
