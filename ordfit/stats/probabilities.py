"""Every category's probability from the splits, by way of their odds, which keep both tails' digits."""

from collections.abc import Callable

import numpy as np

from ordfit.stats.arrays import FamilyName, Floats, Structure
from ordfit.stats.splits import split_link, split_terms


def split_probabilities(structure: Structure, u: Floats) -> Floats:
    """(categories, ...) from the splits (categories − 1, ...), which in `cumulative` must not cross."""
    flat = u.reshape(len(u), -1)
    shares = np.empty((len(u) + 1, flat.shape[1]))
    with np.errstate(all="ignore"):
        _FAMILIES[structure.family](structure, flat, shares)
    return shares.reshape(len(shares), *u.shape[1:])


def _both_sides(structure: Structure, u: Floats) -> tuple[Floats, Floats]:
    """G(u) = 1 / (1 + 1 / odds) and 1 − G(u) = 1 / (1 + odds)."""
    odds = split_link(structure).odds(u.copy())
    lower = 1 / odds
    lower += 1
    odds += 1
    return np.divide(1, lower, out=lower), np.divide(1, odds, out=odds)


def _cumulative(structure: Structure, u: Floats, out: Floats) -> None:
    # Gₖ − Gₖ₋₁ = Gₖ (1 − Gₖ₋₁) − Gₖ₋₁ (1 − Gₖ), and the second form cancels in neither tail.
    lower, upper = _both_sides(structure, u[0])
    out[0] = lower
    for k in range(1, len(u)):
        next_lower, next_upper = _both_sides(structure, u[k])
        upper *= next_lower
        lower *= next_upper
        upper -= lower
        np.abs(upper, out=out[k])  # splits that all but touch can round to a negative difference
        lower, upper = next_lower, next_upper
    out[-1] = upper


def _sequential(structure: Structure, u: Floats, out: Floats) -> None:
    reached = out[-1]
    reached.fill(1)
    for k, split in enumerate(u):
        stops, goes_on = _both_sides(structure, split)
        np.multiply(reached, stops, out=out[k])
        reached *= goes_on


def _adjacent(structure: Structure, u: Floats, out: Floats) -> None:
    # 1 / pₖ = Σ pⱼ / pₖ, and the odds at split k are pₖ / pₖ₊₁: Horner's rule from each end gives every sum.
    odds = split_link(structure).odds(u.copy())
    out[0] = 1
    for k, ratio in enumerate(odds):
        np.multiply(out[k], ratio, out=out[k + 1])
        out[k + 1] += 1
    above = np.zeros_like(out[0])
    for k in reversed(range(len(odds))):
        above += 1
        above /= odds[k]
        out[k] += above
    np.divide(1, out, out=out)
    overflowed = np.flatnonzero(~(np.abs(out.sum(axis=0) - 1) < 1e-12))
    if len(overflowed):
        for y, category in enumerate(out):
            category[overflowed] = np.exp(
                split_terms(structure, u[:, None, overflowed], np.array([y])).value[0]
            )


_FAMILIES: dict[FamilyName, Callable[[Structure, Floats, Floats], None]] = {
    "cumulative": _cumulative,
    "sratio": _sequential,
    "cratio": _sequential,
    "acat": _adjacent,
}
