"""The interval of an observed proportion."""

from math import sqrt

from scipy.special import ndtri


def wilson_interval(share: float, trials: float, level: float) -> tuple[float, float]:
    """Wilson's (1927) score interval, which stays inside [0, 1] and has a width even at 0 and at 1."""
    added = float(ndtri(0.5 + level / 2)) ** 2 / trials
    middle, margin = share + added / 2, sqrt(added * share * (1 - share) + added**2 / 4)
    lower, upper = (middle - margin) / (1 + added), (middle + margin) / (1 + added)
    return min(max(lower, 0.0), share), max(min(upper, 1.0), share)
