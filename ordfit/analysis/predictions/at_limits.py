"""What separation does to a row's predictions: it may hold some at an end, or leave them open."""

from dataclasses import replace

import numpy as np

from ordfit.analysis.predictions.scales import Scaler
from ordfit.arrays import Floats, chunks
from ordfit.data.column import Mask
from ordfit.families import family_of
from ordfit.families.structure import Structure
from ordfit.inference.ml.limit import Limit, cancelled
from ordfit.inference.ml.margins import distances_by_set, margins_of
from ordfit.likelihood.values import Parameters, Predictors
from ordfit.model.parameters import unflatten
from ordfit.results.fit import StoredFit

_REACHED = 50.0  # a margin from which the stored parameters give the limit


def at_limits(scaler: Scaler, rows: Predictors) -> tuple[Floats, Floats]:
    """The `infinite` and `at_limit` of a `Dependence`."""
    model, limit = scaler.uncertainty.model, scaler.uncertainty.fit.limit
    none = np.zeros((len(rows), 1))
    if limit is None:
        return none, none
    directions = unflatten(model, limit.directions.T)
    if scaler.scale == "latent":
        return cancelled(_etas(directions, rows), -_etas(*_sizes(directions, rows))), none
    possible, is_open = possible_categories(model.structure, limit, directions, rows)
    below, above = possible.cumsum(axis=1)[:, :-1] > 0, possible[:, ::-1].cumsum(axis=1)[:, -2::-1] > 0
    is_certain = possible.sum(axis=1, keepdims=True) == 1
    match scaler.scale:
        case "probability":
            is_end = ~possible | is_certain
        case "cumulative":  # whose last entry is 1 in any model
            is_end = np.hstack([~(below & above), none])
        case "exceedance" if not model.is_continuous:
            is_end = ~(below & above)[:, scaler.places]
        case "conditional":
            lower, upper = family_of(model.structure).conditional_sides(possible.T.astype(float))
            is_open |= (lower + upper == 0).any(axis=0)  # nobody gets that far
            is_end = (lower * upper == 0).T
        case _:
            is_end = is_certain
    return np.where(is_open, np.nan, 0)[:, None], is_end.astype(float)


def is_separated(fit: StoredFit, rows: Predictors) -> Mask:
    """Whether the limit makes a row's category certain, or leaves its probabilities open."""
    if (limit := fit.limit) is None:
        return np.zeros(len(rows), bool)
    directions = unflatten(fit.model, limit.directions.T)
    possible, is_open = possible_categories(fit.model.structure, limit, directions, rows)
    return is_open | (possible.sum(axis=1) == 1)


def possible_categories(
    structure: Structure, limit: Limit, directions: Parameters, rows: Predictors
) -> tuple[Mask, Mask]:
    """(rows, categories): those that the limit does not rule out; and the rows that it leaves open."""
    possible, is_open = np.ones((len(rows), structure.categories), bool), np.zeros(len(rows), bool)
    for some in chunks(len(rows), structure.categories * len(directions)):
        moves = distances_by_set(structure, directions, rows[some])
        sizes = distances_by_set(structure, *_sizes(directions, rows[some]))
        for (one, own, u), (*_, size) in zip(moves, sizes, strict=True):
            is_moved = cancelled(u, size).any(axis=(0, 2))
            moved = np.arange(some.start, some.stop)[own][is_moved]
            u = u[:, is_moved]
            size = size[:, is_moved]
            possible[moved] = False
            for place, category in enumerate(one.categories if len(moved) else ()):
                y = np.full(len(moved), place)
                margins = cancelled(margins_of(structure, u, y), np.abs(margins_of(structure, size, y)))
                ends = limit.limits(margins)
                ends[np.isinf(ends) & (np.abs(margins @ limit.far) < _REACHED)] = np.nan
                possible[moved, category] = ~np.isneginf(ends).any(axis=0)
                is_open[moved] |= possible[moved, category] & np.isnan(ends).any(axis=0)
    return possible, is_open


def _sizes(directions: Parameters, rows: Predictors) -> tuple[Parameters, Predictors]:
    """With which every term of τ − η is positive, so that their sum says how large its rounding can be."""
    thresholds, b, b_cs = np.abs(directions.thresholds), -np.abs(directions.b), -np.abs(directions.b_cs)
    rows = replace(rows, x=np.abs(rows.x), cs=np.abs(rows.cs))
    return replace(directions, thresholds=thresholds, b=b, b_cs=b_cs), rows


def _etas(directions: Parameters, rows: Predictors) -> Floats:
    """(rows, directions), with those at each threshold side by side under cs()."""
    etas = (rows.x @ directions.b.T)[None]
    return np.concatenate(etas + rows.cs @ directions.b_cs.T if rows.cs.shape[1] else etas, axis=1)
