"""Critical values and p-values of Wald statistics. `df` is a survey design's, and otherwise infinite."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ordfit.arrays import Floats


def critical_value(interval: float, df: float = math.inf) -> float:
    """The standard errors from an estimate to each end of its interval."""
    tail = (1 - interval) / 2
    return -float(special.ndtri(tail) if math.isinf(df) else special.stdtrit(df, tail))


def lower_tail(z: ArrayLike, df: float = math.inf) -> Floats:
    """The normal or t distribution function."""
    values = np.asarray(z, np.float64)
    return np.asarray(special.ndtr(values) if math.isinf(df) else special.stdtr(df, values))


def two_sided_p_value(z: ArrayLike, df: float = math.inf) -> Floats:
    return 2 * lower_tail(-np.abs(np.asarray(z, np.float64)), df)


def joint_p_value(statistic: float, constraints: int, df: float = math.inf) -> float:
    """Of a Wald χ². With a design's `df` it is the adjusted F test of Korn and Graubard (1990), which
    allows for the noise in the covariance. That is NaN for more constraints than `df`, where none exists.
    """
    if math.isinf(df):
        return float(special.chdtrc(constraints, statistic))
    left = df - constraints + 1
    return (
        float(special.fdtrc(constraints, left, statistic * left / (df * constraints)))
        if left > 0
        else math.nan
    )
