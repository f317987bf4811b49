"""The five links, each a distribution function F that stays exact far into both tails.

Infinities are answers here (the odds of a sure thing), so callers silence NumPy's warnings about them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ordfit.arrays import Floats
from ordfit.families.structure import LinkName

_LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)
_LOG_EPSILON = -37  # below this, 1 − exp(−eˣ) is eˣ to the last digit
_LARGEST_EXPONENT = 300.0  # a slope of e³⁰⁰ can still be squared


@dataclass(frozen=True)
class Link:
    """A distribution function F. Its mirror is the link 1 − F(−x)."""

    mirror_name: LinkName
    log_cdf: Callable[[Floats], Floats]
    slopes: Callable[[Floats, Floats], tuple[Floats, Floats]]  # (x, log F) → (log F)′ and −(log F)″
    log_pdf: Callable[[Floats], Floats]
    odds: Callable[[Floats], Floats]  # F / (1 − F), the fast way to both tails; may overwrite its argument
    quantile: Callable[[Floats], Floats]
    variance: float | None  # of F; the Cauchy has none
    quadrature_step: float = 1.0  # at which the trapezoid rule meets the tolerance in `likelihood.quadrature`
    is_log_concave: bool = True  # its density

    @property
    def mirror(self) -> "Link":
        return LINKS[self.mirror_name]

    def log_survival(self, x: Floats) -> Floats:
        return self.mirror.log_cdf(-x)

    def both_tails(self, x: Floats) -> tuple[Floats, Floats]:
        """F = 1 / (1 + 1 / odds) and 1 − F = 1 / (1 + odds), each with all its digits."""
        odds = self.odds(x.copy())
        lower = 1 / odds
        lower += 1
        odds += 1
        return np.divide(1, lower, out=lower), np.divide(1, odds, out=odds)

    def lower_tail(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """log F, its derivative, and its negative second derivative."""
        log_cdf = self.log_cdf(x)
        return log_cdf, *self.slopes(x, log_cdf)

    def either_tail(self, x: Floats, mirrored: NDArray[np.bool_]) -> tuple[Floats, Floats, Floats]:
        """`lower_tail` of the link, or of its mirror where `mirrored`."""
        plain = self.lower_tail(x)
        if self.mirror is self:
            return plain
        pairs = zip(self.mirror.lower_tail(x), plain, strict=True)
        value, slope, curvature = (np.where(mirrored, theirs, ours) for theirs, ours in pairs)
        return value, slope, curvature


def _logistic_log_cdf(x: Floats) -> Floats:
    return np.minimum(x, 0) - np.log1p(np.exp(-np.abs(x)))


def _logistic_slopes(x: Floats, log_cdf: Floats) -> tuple[Floats, Floats]:
    survival = np.exp(log_cdf - x)
    return survival, survival * np.exp(log_cdf)


def _normal_slopes(x: Floats, _log_cdf: Floats) -> tuple[Floats, Floats]:
    slope = np.sqrt(2 / np.pi) / special.erfcx(x * -np.sqrt(0.5))
    return slope, np.clip(slope * (x + slope), 0, 1)


def _normal_odds(x: Floats) -> Floats:
    tail = np.abs(x)
    special.ndtr(np.negative(tail, out=tail), out=tail)
    return _odds_from_smaller_tail(x, tail)


def _odds_from_smaller_tail(x: Floats, tail: Floats) -> Floats:
    # With s = 1 where x > 0, else 0: F = |s − tail| and 1 − F = |s − 1 + tail|. No branch, no cancellation.
    side = np.greater(x, 0, out=x)
    cdf = side - tail
    side -= 1
    side += tail
    cdf /= side
    return np.abs(cdf, out=cdf)


def _cloglog_log_cdf(x: Floats) -> Floats:
    return np.where(x < _LOG_EPSILON, x, np.log(-np.expm1(-np.exp(x))))


def _cloglog_slopes(x: Floats, log_cdf: Floats) -> tuple[Floats, Floats]:
    hazard = np.exp(np.minimum(x, _LARGEST_EXPONENT))
    slope = np.exp(x - log_cdf - hazard)
    return slope, slope * (hazard + slope - 1)


def _cloglog_odds(x: Floats) -> Floats:
    return np.expm1(np.exp(x, out=x), out=x)


def _loglog_slopes(_x: Floats, log_cdf: Floats) -> tuple[Floats, Floats]:
    slope = np.minimum(-log_cdf, np.exp(_LARGEST_EXPONENT))
    return slope, slope


def _loglog_odds(x: Floats) -> Floats:
    return np.divide(1, _cloglog_odds(np.negative(x, out=x)), out=x)


def _cauchy_slopes(x: Floats, log_cdf: Floats) -> tuple[Floats, Floats]:
    one_plus_square = 1 + x * x
    slope = np.exp(-log_cdf) / (np.pi * one_plus_square)
    return slope, slope * (slope + 2 * x / one_plus_square)


def _cauchy_odds(x: Floats) -> Floats:
    tail = np.abs(x)
    np.arctan(np.divide(1, tail, out=tail), out=tail)
    tail *= 1 / np.pi
    return _odds_from_smaller_tail(x, tail)


LINKS: dict[LinkName, Link] = {
    "logit": Link(
        mirror_name="logit",
        log_cdf=_logistic_log_cdf,
        slopes=_logistic_slopes,
        log_pdf=lambda x: 2 * _logistic_log_cdf(x) - x,
        odds=lambda x: np.exp(x, out=x),
        quantile=special.logit,
        variance=np.pi**2 / 3,
        quadrature_step=1.8,
    ),
    "probit": Link(
        mirror_name="probit",
        log_cdf=special.log_ndtr,
        slopes=_normal_slopes,
        log_pdf=lambda x: -0.5 * x * x - _LOG_ROOT_TWO_PI,
        odds=_normal_odds,
        quantile=special.ndtri,
        variance=1.0,
    ),
    "cloglog": Link(
        mirror_name="loglog",
        log_cdf=_cloglog_log_cdf,
        slopes=_cloglog_slopes,
        log_pdf=lambda x: x - np.exp(x),
        odds=_cloglog_odds,
        quantile=lambda p: np.log(-np.log1p(-p)),
        variance=np.pi**2 / 6,
    ),
    "loglog": Link(
        mirror_name="cloglog",
        log_cdf=lambda x: -np.exp(-x),
        slopes=_loglog_slopes,
        log_pdf=lambda x: -x - np.exp(-x),
        odds=_loglog_odds,
        quantile=lambda p: -np.log(-np.log(p)),
        variance=np.pi**2 / 6,
    ),
    "cauchit": Link(
        mirror_name="cauchit",
        log_cdf=lambda x: np.log(np.arctan2(1, -x) / np.pi),
        slopes=_cauchy_slopes,
        log_pdf=lambda x: -np.log(np.pi) - np.log1p(x * x),
        odds=_cauchy_odds,
        quantile=lambda p: np.tan(np.pi * (p - 0.5)),
        variance=None,
        quadrature_step=0.7,
        is_log_concave=False,
    ),
}
