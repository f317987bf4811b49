"""The working coordinates that maximum likelihood and the sampler share.

Columns are centred and scaled, and the parameters form one vector:
theta = [alpha, b, b_cs (column, then threshold), b_disc], with thresholds = `threshold_basis` @ alpha.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate, pairwise
from math import prod
from typing import Self

import numpy as np

from ordfit.arrays import Floats, Ints, chunks
from ordfit.families import family_of
from ordfit.families.structure import Structure
from ordfit.likelihood.blocks import SLOPE_BLOCKS, SlopeBlock
from ordfit.likelihood.threshold_sets import (
    cut_of_threshold,
    fitted_cuts,
    nearest_below,
    neighbours,
    submodels,
    threshold_count,
)
from ordfit.likelihood.values import Cells, Parameters, Predictors


@lru_cache(maxsize=256)
def threshold_basis(structure: Structure) -> Floats:
    """(thresholds, free), read-only. A set's first column is a location, and its others are gaps.

    A cumulative model's gaps must be positive. Other families' flexible thresholds are their own basis.
    """
    basis = np.zeros((threshold_count(structure), alpha_of_sets(structure)[-1].stop))
    for one, alpha in zip(submodels(structure), alpha_of_sets(structure), strict=True):
        if len(one.fitted):
            basis[one.thresholds, alpha] = _basis_of_one_set(one.structure)[one.repeats]
    basis.flags.writeable = False
    return basis


@lru_cache(maxsize=256)
def alpha_of_sets(structure: Structure) -> tuple[slice, ...]:
    """Where each set's free thresholds lie in theta."""
    counts = (one.structure.categories - 1 for one in submodels(structure))
    free = [{"flexible": n, "equidistant": min(n, 2), "symmetric": min(n, n // 2 + 1)} for n in counts]
    ends = accumulate((sizes[structure.thresholds] for sizes in free), initial=0)
    return tuple(slice(*pair) for pair in pairwise(ends))


def _basis_of_one_set(structure: Structure) -> Floats:
    count = structure.categories - 1
    index = np.arange(count)
    from_centre = index - (count - 1) / 2
    if structure.thresholds == "equidistant":
        gaps = [from_centre] if count > 1 else []
    elif structure.thresholds == "symmetric":
        # Outwards from the centre. With an even count the first gap straddles it, half on each side.
        outer, sides = from_centre[from_centre > 0], np.sign(from_centre)
        gaps = [np.where(np.abs(from_centre) >= edge, sides * min(edge, 1), 0) for edge in outer]
    else:
        middle = (count - 1) // 2  # a gap moves the thresholds on its far side from this one
        gaps = [np.where(index <= k, -1, 0) for k in range(middle)]
        gaps += [np.where(index > k, 1, 0) for k in range(middle, count - 1)]
    is_free = structure.thresholds == "flexible" and not family_of(structure).has_ordered_thresholds
    return np.eye(count) if is_free else np.column_stack([np.ones(count), *gaps]).astype(np.float64)


def gap_elements(structure: Structure) -> Ints:
    """For each gap between neighbouring thresholds, the element of theta that widens it."""
    basis, (lower, upper) = threshold_basis(structure), neighbours(structure)
    return (basis[upper] - basis[lower]).argmax(axis=1)


@dataclass(frozen=True)
class Layout:
    """Where the free thresholds, and each of `SLOPE_BLOCKS`, lie in theta."""

    alpha: slice
    b: slice
    b_cs: slice
    b_disc: slice

    @classmethod
    def of(cls, structure: Structure, predictors: Predictors) -> Self:
        cuts, free = len(fitted_cuts(structure)), alpha_of_sets(structure)[-1].stop
        sizes = [prod(block.shape(block.design(predictors).shape[1], cuts)) for block in SLOPE_BLOCKS]
        return cls(*(slice(*ends) for ends in pairwise(accumulate([0, free, *sizes]))))

    def slopes(self, block: SlopeBlock) -> slice:
        return getattr(self, block.kind)

    @property
    def all_but_disc(self) -> slice:
        """The thresholds and slopes, which the discrimination multiplies."""
        return slice(self.b_disc.start)

    @property
    def size(self) -> int:
        return self.b_disc.stop


def unpack(structure: Structure, theta: Floats, predictors: Predictors) -> Parameters:
    """`theta` is one vector, which gives one draw, or (draws, size)."""
    theta, layout = np.atleast_2d(theta), Layout.of(structure, predictors)
    cuts = fitted_cuts(structure)
    b_cs = theta[:, layout.b_cs].reshape(len(theta), predictors.cs.shape[1], len(cuts))
    if len(cuts) < structure.categories - 1:  # a slope that no probability reads repeats its neighbour
        b_cs = b_cs[..., nearest_below(cuts, np.arange(structure.categories - 1))]
    return Parameters(
        thresholds=theta[:, layout.alpha] @ threshold_basis(structure).T,
        b=theta[:, layout.b],
        b_cs=b_cs,
        b_disc=theta[:, layout.b_disc],
    )


def pack(structure: Structure, point: Parameters) -> Floats:
    """The inverse of `unpack`, for one draw."""
    alpha = np.linalg.lstsq(threshold_basis(structure), point.thresholds[0])[0]
    point = replace(point, b_cs=point.b_cs[..., fitted_cuts(structure)])
    return np.concatenate([alpha, *(getattr(point, block.kind)[0].ravel() for block in SLOPE_BLOCKS)])


def unit_parameters(structure: Structure, predictors: Predictors) -> Parameters:
    """One draw for each element of theta, which holds the derivatives of `unpack` by that element."""
    return unpack(structure, np.eye(Layout.of(structure, predictors).size), predictors)


def gap_map(structure: Structure, predictors: Predictors) -> Floats:
    """(gaps, 1 + cs columns, theta): at a row, neighbouring thresholds are [1, −cs] @ this @ theta apart."""
    unit = unit_parameters(structure, predictors)
    by_threshold = np.concatenate(
        [unit.thresholds[:, None], unit.b_cs[..., cut_of_threshold(structure)]], 1
    ).T
    lower, upper = neighbours(structure)
    return by_threshold[upper] - by_threshold[lower]


def theta_of_set(structure: Structure, predictors: Predictors, number: int) -> Ints:
    """The elements of theta that make up the theta of that set's submodel."""
    layout, cuts = Layout.of(structure, predictors), fitted_cuts(structure)
    places = np.arange(layout.size)
    b_cs = places[layout.b_cs].reshape(-1, len(cuts))[:, cuts.searchsorted(submodels(structure)[number].cuts)]
    alpha = alpha_of_sets(structure)[number]
    return np.concatenate([places[alpha], places[layout.b], b_cs.ravel(), places[layout.b_disc]])


@dataclass(frozen=True)
class Scaling:
    """Each working column is (column − mean) / scale. `disc` is only scaled, since d is 1 where it is 0."""

    x_mean: Floats
    x_scale: Floats
    cs_mean: Floats
    cs_scale: Floats
    disc_scale: Floats
    cuts: Ints  # of each threshold

    @classmethod
    def of(cls, cells: Cells, structure: Structure) -> Self:
        """Centring a `cs()` column moves each threshold by its own amount, which would break equidistant or
        symmetric ones. With those, `cs_mean` is 0.
        """
        predictors, shares = cells.predictors, cells.counts / cells.counts.sum()
        x_mean, cs_mean = shares @ predictors.x, shares @ predictors.cs
        if structure.thresholds != "flexible":
            cs_mean = np.zeros_like(cs_mean)
        return cls(
            x_mean,
            _root_mean_square(predictors.x, x_mean, shares),
            cs_mean,
            _root_mean_square(predictors.cs, cs_mean, shares),
            _root_mean_square(predictors.disc, shares @ predictors.disc, shares),
            cut_of_threshold(structure),
        )

    def apply(self, cells: Cells) -> Cells:
        raw = cells.predictors
        x, cs = raw.x - self.x_mean, raw.cs - self.cs_mean
        x /= self.x_scale
        cs /= self.cs_scale
        return replace(cells, predictors=replace(raw, x=x, cs=cs, disc=raw.disc / self.disc_scale))

    def undo(self, working: Parameters) -> Parameters:
        """The same model in the user's units: a linear map. Group parameters pass through."""
        b, b_cs = working.b / self.x_scale, working.b_cs / self.cs_scale[:, None]
        slopes = replace(working, b=b, b_cs=b_cs, b_disc=working.b_disc / self.disc_scale)
        return replace(slopes, thresholds=working.thresholds + self.eta_at_means(slopes))

    def eta_at_means(self, user: Parameters) -> Floats:
        """(draws, thresholds): what centring takes from each threshold."""
        return (user.b @ self.x_mean)[:, None] + (self.cs_mean @ user.b_cs)[:, self.cuts]


def _root_mean_square(columns: Floats, centre: Floats, shares: Floats) -> Floats:
    """About `centre`, or 1 where that is 0."""
    squares = np.zeros(len(centre))
    for rows in chunks(len(columns), len(centre)):
        squares += shares[rows] @ np.square(columns[rows] - centre)
    return np.where(squares > 0, np.sqrt(squares), 1.0)
