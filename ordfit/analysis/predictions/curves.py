"""Rows that agree in everything but η, and so lie on one curve at each draw.

Averaging over groups costs some twenty evaluations of the model. For many such rows it is done at a few dozen
values of η instead, and the rows are read off the Chebyshev polynomial through those (Trefethen 2013,
Approximation Theory and Approximation Practice).
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander
from numpy.typing import NDArray

from ordfit.arrays import Floats, Ints, chunks
from ordfit.families.structure import Structure
from ordfit.likelihood.collapse import rank_rows
from ordfit.likelihood.probabilities import category_probabilities, unknown_z
from ordfit.likelihood.values import UNSEEN, Parameters, Predictors

_NEGLIGIBLE = 1e-11  # a coefficient, so that a row gets the same answer from the curve as it does alone
_NODES = (32, 64, 128, 256)  # tried in turn
_ROWS_PER_NODE = 4  # with fewer, the rows themselves are cheaper
_SPARE_TERMS = 3  # negligible coefficients at the end, which show that the series has converged
_LEAST_RADIUS = 1e-3  # for rows that all have one η
_MOST_VALUES = 2**23  # nodes × categories × draws
_CHUNK_VALUES = 2**13  # rows × draws at once


def shared_curves(predictors: Predictors, fewest: float) -> tuple[list[Ints], Ints]:
    """The rows on each curve that at least `fewest` lie on, and all other rows."""
    columns = [*predictors.cs.T, *predictors.disc.T, predictors.set_of_row]
    for term in predictors.groups:
        columns += [*unknown_z(term).T] if term.target == "location" else [term.level - UNSEEN, *term.z.T]
    curve, _ = rank_rows(columns, len(predictors))
    is_shared = np.bincount(curve) >= fewest
    sharing = [np.flatnonzero(curve == one) for one in np.flatnonzero(is_shared)]
    return sharing, np.flatnonzero(~is_shared[curve])


def at_etas(predictors: Predictors, etas: Floats) -> Predictors:
    """Rows on the first one's curve, with these values of η at every draw."""
    copies = predictors[np.zeros(len(etas), np.int64)]
    unseen = np.full(len(etas), UNSEEN)
    groups = tuple(
        replace(term, level=unseen, z=unknown_z(term)) if term.target == "location" else term
        for term in copies.groups
    )
    return replace(copies, x=np.zeros_like(copies.x), offset=etas, groups=groups)


@dataclass(frozen=True)
class Curve:
    """The category probabilities, for η within `radius` of `centre`."""

    centre: float
    radius: float
    coefficients: Floats  # (draws, terms, categories)
    crossed: NDArray[np.bool_]  # (draws,)

    @classmethod
    def through(
        cls, structure: Structure, parameters: Parameters, rows: Predictors, low: float, high: float
    ) -> Self | None:
        """None where no polynomial that is cheaper than the rows themselves is exact."""
        centre, radius = (low + high) / 2, (high - low) / 2 + _LEAST_RADIUS
        values_each = structure.categories * len(parameters)
        for nodes in _NODES:
            if _ROWS_PER_NODE * nodes > len(rows) or nodes * values_each > _MOST_VALUES:
                break
            places = chebpts1(nodes)
            at_nodes = at_etas(rows, centre + radius * places)
            parts = [
                category_probabilities(structure, parameters, at_nodes[s]) for s in chunks(nodes, values_each)
            ]
            values = np.concatenate([probability for probability, _ in parts], axis=1)
            coefficients = np.linalg.inv(chebvander(places, nodes - 1)) @ values
            needed = 1 + np.flatnonzero(~(np.abs(coefficients).max(axis=(0, 2)) < _NEGLIGIBLE))[-1]
            if needed <= nodes - _SPARE_TERMS:
                return cls(centre, radius, np.ascontiguousarray(coefficients[:, :needed].T), parts[0][1][0])
        return None

    def __call__(self, eta: Floats) -> Floats:
        """(categories, rows, draws), from η (rows, draws)."""
        draws, terms, categories = self.coefficients.shape
        places = np.ascontiguousarray((eta.T - self.centre) / self.radius)
        out = np.empty((categories, *eta.shape))
        for some in chunks(draws, len(eta), _CHUNK_VALUES):
            out[:, :, some] = (chebvander(places[some], terms - 1) @ self.coefficients[some]).T
        return np.clip(out, 0, 1, out=out)
