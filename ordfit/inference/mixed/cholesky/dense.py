"""The Cholesky factor of what is left once the sparse part of a matrix has been eliminated."""

import numpy as np
from scipy import linalg

from ordfit.arrays import Floats


class DenseFactor:
    def __init__(self, upper: Floats) -> None:
        """Reads the upper triangle alone, and overwrites it. Raises LinAlgError unless positive definite."""
        self._lower = linalg.cholesky(upper.T, lower=True, overwrite_a=True, check_finite=False)
        self.log_determinant = 2 * float(np.log(np.diag(self._lower)).sum())

    def solve(self, right: Floats) -> Floats:
        return linalg.cho_solve((self._lower, True), right, check_finite=False)

    def root_times(self, noise: Floats) -> Floats:
        return linalg.solve_triangular(self._lower, noise, trans="T", lower=True, check_finite=False)

    def inverse(self) -> Floats:
        if not len(self._lower):
            return self._lower
        inverse = linalg.lapack.dpotri(self._lower, lower=True)[0].T
        inverse += np.triu(inverse, 1).T
        return inverse
