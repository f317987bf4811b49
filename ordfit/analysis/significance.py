"""From estimates and their covariance to tests. `design_df` is infinite except under a survey design."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from ordfit.arrays import Floats
from ordfit.inference.reference_distributions import joint_p_value
from ordfit.results.schema import JointTest

SINGULAR = 1e-12  # in a standardised root, a smaller singular value is rounding error
_ROUNDING = 1e-13  # relative: what a few hundred operations can lose


def difference(first: Floats, second: Floats, floor: float = 0) -> Floats:
    """first − second; exactly 0 where they are equal but for rounding all along the last axis.

    Rounding error over its own standard error would pass for evidence. It is taken to be at least that of a
    number the size of `floor`.
    """
    change = np.atleast_1d(first - second)
    is_rounding = np.abs(change) <= _ROUNDING * (np.abs(first) + np.abs(second) + floor)
    return np.where((is_rounding & np.isfinite(change)).all(axis=-1, keepdims=True), 0.0, change)


def joint_test(statistic: float, df: float, design_df: float) -> JointTest:
    """Of a Wald statistic."""
    if (denominator := design_df - df + 1) <= 0:
        detail = f"The survey design has {design_df:g} degrees of freedom, too few for this test."
        return JointTest(df=df, note=detail)
    p_value = joint_p_value(statistic, cast(int, df), design_df)
    return JointTest(statistic=statistic, df=df, denominator_df=denominator, p_value=p_value)


@dataclass(frozen=True)
class Whitened:
    """Estimates as independent z-scores, one for each direction in which they vary."""

    z: Floats  # (rank,)
    axes: Floats  # (rank, the root's columns), orthonormal
    unexplained: float  # the length of what is left of the estimates, in directions that have no variance

    @property
    def statistic(self) -> float:
        """Wald's, bᵀV⁻¹b."""
        return float(self.z @ self.z)


def standardise(estimate: Floats, root: Floats) -> tuple[Floats, Floats]:
    """In units of their standard errors, so that one tolerance suits every row. `root` is L, with V = LLᵀ."""
    errors = np.linalg.norm(root, axis=1)
    errors[errors == 0] = 1
    return estimate / errors, root / errors[:, None]


def whiten(estimate: Floats, root: Floats, singular: float) -> Whitened:
    """Of standardised estimates. Singular values below `singular` are rounding error.

    Working on the root keeps the digits that forming V would lose, as for an interaction with a date.
    """
    left, values, axes = np.linalg.svd(root, full_matrices=False)
    varies = values > singular
    along = estimate @ left[:, varies]
    unexplained = float(np.linalg.norm(estimate - left[:, varies] @ along))
    return Whitened(along / values[varies], axes[varies], unexplained)
