"""Every threshold of a continuous response, with a covariance that is never formed.

The thresholds at the ends of the response's intervals, and the slopes, are the *listed* parameters. The others
lie *between* those. Given the listed ones they have the tridiagonal information T = U′U, and they follow the
listed ones by regression. So a root of the whole covariance is [`loadings`, U⁻¹], whose product with a gradient
takes one banded solve.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from ordfit.arrays import Floats, Ints
from ordfit.likelihood.values import Predictors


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

    def along_root(self, gradients: Floats) -> Floats:
        """From derivatives by the parameters, (functions, parameters), to those along the root's columns.

        Their norm is the standard error.
        """
        between = gradients[:, : len(self.thresholds)].copy()
        between[:, self.listed] = 0
        return np.hstack([gradients @ self.loadings, lapack.dtbtrs(self.factor, between.T, trans="T")[0].T])

    def own_errors(self) -> Floats:
        """Each threshold's standard error given the listed parameters: the norms of the rows of U⁻¹."""
        above, diagonal = self.factor
        # vₖ = 1 / uₖₖ² + (uₖ,ₖ₊₁ / uₖₖ)² vₖ₊₁, which is itself a bidiagonal system.
        recurrence = np.array([-np.square(above / np.roll(diagonal, 1)), np.ones(len(diagonal))])
        variances = lapack.dtbtrs(recurrence, 1 / np.square(diagonal))[0]
        variances[self.listed] = 0
        return np.sqrt(variances)
