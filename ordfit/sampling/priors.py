"""Prior distributions as the Stan program takes them, and their slopes for the search for the mode."""

from collections.abc import Callable
from dataclasses import dataclass
from math import log, tanh

from ordfit.model.spec import Prior


@dataclass(frozen=True)
class _Kind:
    code: int  # as in priors.stan
    pull: Callable[..., tuple[float, float]]  # (value, *arguments) → the log density's slope, and a curvature


def _towards(location: float, value: float, precision: float) -> tuple[float, float]:
    """The slope of the normal density that touches a bell-shaped one at `value`, and its curvature."""
    return precision * (location - value), precision


def _student_t(value: float, nu: float, location: float, scale: float) -> tuple[float, float]:
    return _towards(location, value, (nu + 1) / (nu * scale**2 + (value - location) ** 2))


def _logistic(value: float, location: float, scale: float) -> tuple[float, float]:
    distance = max(abs(value - location) / scale, 1e-6)
    return _towards(location, value, tanh(distance / 2) / (distance * scale**2))


def _lognormal(value: float, location: float, scale: float) -> tuple[float, float]:
    return ((location - log(value)) / scale**2 - 1) / value, (scale * value) ** -2


_KINDS = {
    "flat": _Kind(0, lambda _value: (0.0, 0.0)),
    "normal": _Kind(1, lambda value, location, scale: _towards(location, value, scale**-2)),
    "student_t": _Kind(2, _student_t),
    "logistic": _Kind(3, _logistic),
    "gamma": _Kind(4, lambda value, shape, rate: ((shape - 1) / value - rate, rate / value)),
    "lognormal": _Kind(5, _lognormal),
}


def _general(prior: Prior) -> Prior:
    """Special cases as their general distribution. `dirichlet` is a joint prior, and enters elsewhere."""
    return {
        "cauchy": Prior("student_t", (1.0, *prior.arguments)),
        "exponential": Prior("gamma", (1.0, *prior.arguments)),
        "dirichlet": Prior("flat"),
    }.get(prior.distribution, prior)


def stan_prior(prior: Prior) -> tuple[int, list[float]]:
    """Its code, and its arguments padded to three."""
    general = _general(prior)
    return _KINDS[general.distribution].code, [*general.arguments, 0.0, 0.0, 0.0][:3]


def pull(prior: Prior, value: float) -> tuple[float, float]:
    """The slope of the log density at `value`, and a positive stand-in for minus its second derivative."""
    general = _general(prior)
    return _KINDS[general.distribution].pull(value, *general.arguments)
