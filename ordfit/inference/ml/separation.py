"""Why maximum likelihood found no estimate, and which columns are to blame.

Throughout, `terms` holds the term of each design column: those of x, then of cs, then of disc.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Literal

import numpy as np

from ordfit.arrays import Floats
from ordfit.inference.ml.limit import Recession
from ordfit.inference.ml.maximum import FAR_OUT, Maximum, local_maximum
from ordfit.inference.ml.objective import Objective
from ordfit.inference.ml.ordering import MEETING, can_cross, cuts_of_gaps, narrowest_gaps
from ordfit.likelihood.outliers import OUTLYING, column_outlyingness
from ordfit.likelihood.values import Cells

_MOST_SUSPECTS = 12  # terms that are tried one by one
_ALL_BUT_CONSTANT = 1e-4  # the range of a column whose root mean square is 1
_VAST_LOG_FACTOR = -np.log(np.finfo(float).eps) / 4  # information goes as d², and this takes half its digits
_ADRIFT = 1e-4  # of the largest standard error, which separation makes vast


@dataclass(frozen=True)
class NoEstimate:
    """What stands in the way of an estimate.

    `separation`: the likelihood rises for ever with these slopes; with no terms, with some thresholds.
    `disc`: likewise with d. `crossing`: the maximum lies where `cs()` closes the gap that is this `category`.
    `distant`: these `cs()` columns lie too far from 0, where structured thresholds have their structure.
    `far`: a few values of these terms lie so far from the others that rounding hides the maximum.
    `uneven`: a few outlying values of these `disc` terms give their rows a vast discrimination.
    `stalled`: none of those, but rows so far into this link's tails that rounding hides the maximum.
    """

    kind: Literal["separation", "disc", "crossing", "distant", "far", "uneven", "stalled"]
    terms: list[str]
    category: int = 0


def diagnose(found: Maximum, terms: Sequence[str]) -> NoEstimate | None:
    """None if `found` is the estimate."""
    if found.result.converged:
        return _crossing(found, terms)
    if disc := len(found.objective.disc_mean):
        plain = local_maximum(found.objective.without_disc())
        if plain.result.converged:
            disc_terms = terms[-disc:]
            return _crossing(found, terms) or _uneven(found, disc_terms) or _runaway_disc(found, disc_terms)
        found, terms = plain, terms[:-disc]
    objective = found.objective
    if distant := _distant_cs(objective, terms):
        return distant
    if crossing := _crossing(found, terms):
        # Parallel slopes cross nothing. If even they run off, the crossing is beside the point.
        cells, raw = objective.raw_cells, objective.raw_cells.predictors
        cells = replace(cells, predictors=replace(raw, x=np.hstack([raw.x, raw.cs]), cs=raw.cs[:, :0]))
        parallel = local_maximum(Objective.of(objective.structure, cells, objective.map))
        return diagnose(parallel, terms) or crossing
    if far := _far_values(objective, terms):
        return far
    logit = _logit_fit(objective, terms, terms)
    if logit.result.converged:
        return NoEstimate("stalled", [])
    return NoEstimate("separation", _separating(logit, terms))


def response_in_disguise(cells: Cells, terms: Sequence[str]) -> NoEstimate | None:
    """Columns that put a continuous response's every value in order, which a search is slow to find out."""
    if cells.response is None:
        return None
    x, firsts = cells.predictors.x, np.flatnonzero(np.diff(cells.response, prepend=-np.inf))
    low, high = np.minimum.reduceat(x, firsts), np.maximum.reduceat(x, firsts)
    is_in_order = np.logical_or((high[:-1] < low[1:]).all(axis=0), (low[:-1] > high[1:]).all(axis=0))
    return (
        NoEstimate("separation", _each_once(terms[j] for j in np.flatnonzero(is_in_order).tolist()))
        if is_in_order.any()
        else None
    )


def far_curves(
    terms: Sequence[str], is_far: Sequence[bool], recession: Recession | None
) -> NoEstimate | None:
    """The curves that only seem to separate. `is_far` marks the columns of x and cs that have far values.

    A basis that reaches out to a far value keeps its bend among the other rows in its last digits. The far
    row then seems to have a coefficient to itself, which runs off. The columns alone cannot tell that apart
    from a level with one row.
    """
    is_blamed = np.array(is_far, bool)
    if recession is not None:
        is_blamed &= np.r_[recession.directions.b.any(axis=0), recession.directions.b_cs.any(axis=(0, 2))]
    return NoEstimate("far", _each_once(compress(terms, is_blamed))) if is_blamed.any() else None


def _far_values(objective: Objective, terms: Sequence[str]) -> NoEstimate | None:
    """More rows never bring separation, so if the rows with no far value have an estimate, all rows do."""
    cells = objective.raw_cells
    columns = [*cells.predictors.x.T, *cells.predictors.cs.T]
    far = [np.flatnonzero(column_outlyingness(column) > FAR_OUT) for column in columns]
    if not (blamed := _each_once(term for term, rows in zip(terms, far, strict=True) if len(rows))):
        return None
    near = cells[np.setdiff1d(np.arange(len(cells)), np.concatenate(far))]
    is_finite = len(near) and _logit_fit(replace(objective, raw_cells=near), terms, terms).result.converged
    return NoEstimate("far", blamed) if is_finite else None


def _crossing(found: Maximum, terms: Sequence[str]) -> NoEstimate | None:
    """The relaxed maximum is the true one if nothing crosses. Otherwise the true one is on the edge."""
    objective, theta = found.objective, found.result.theta
    if not can_cross(objective):
        return None
    gaps, worst = narrowest_gaps(objective, theta)
    gap = int(gaps.argmin())
    if gaps[gap] > MEETING:
        return None
    cuts = cuts_of_gaps(objective.structure)[:, gap]
    narrowing = worst[gap] * np.diff(objective.scaled(theta).b_cs[0][:, cuts])[:, 0]
    return NoEstimate("crossing", _leading(_cs_terms(objective, terms), narrowing), int(cuts[1]))


def _distant_cs(objective: Objective, terms: Sequence[str]) -> NoEstimate | None:
    """Structured thresholds leave `cs()` columns uncentred, and one far from 0 is then all but a constant."""
    ranges, cs_terms = np.ptp(objective.cells.predictors.cs, axis=0), _cs_terms(objective, terms)
    if not (distant := _each_once(compress(cs_terms, ranges < _ALL_BUT_CONSTANT))):
        return None
    flexible = replace(objective, structure=replace(objective.structure, thresholds="flexible"))
    return NoEstimate("distant", distant) if _logit_fit(flexible, terms, terms).result.converged else None


def _uneven(found: Maximum, disc_terms: Sequence[str]) -> NoEstimate | None:
    """Where d is vast at a column's outliers and moderate among its other rows, nothing is running away."""
    objective, blamed = found.objective, []
    slopes = found.result.theta[objective.layout.b_disc]
    for term, column, slope in zip(disc_terms, objective.cells.predictors.disc.T, slopes, strict=True):
        log_d, is_typical = column * slope, column_outlyingness(column) <= OUTLYING
        if np.ptp(log_d[is_typical]) > _VAST_LOG_FACTOR:
            return None
        if log_d.max() - log_d[is_typical].max() > _VAST_LOG_FACTOR:
            blamed.append(term)
    return NoEstimate("uneven", _each_once(blamed)) if blamed else None


def _runaway_disc(found: Maximum, disc_terms: Sequence[str]) -> NoEstimate:
    b_disc, ranges = found.objective.layout.b_disc, np.ptp(found.objective.cells.predictors.disc, axis=0)
    errors = np.linalg.norm(found.result.inverse.root[b_disc], axis=1)
    return NoEstimate("disc", _leading(disc_terms, (np.abs(found.result.theta[b_disc]) + errors) * ranges))


def _separating(found: Maximum, terms: Sequence[str]) -> list[str]:
    """Once one term fits every row perfectly, all the others are adrift too. So of the terms that are adrift,
    blame those that separate by themselves, or failing that the fewest that do together.
    """
    objective, root = found.objective, found.result.inverse.root
    point, axes = objective.scaled(found.result.theta), objective.scaled(root.T)
    sizes = np.concatenate([np.abs(point.b[0]), np.abs(point.b_cs[0]).max(axis=1)])
    errors = np.concatenate([np.linalg.norm(axes.b, axis=0), np.linalg.norm(axes.b_cs, axis=0).max(axis=1)])
    adrift = errors > _ADRIFT * np.linalg.norm(root, axis=1).max()
    suspects = _each_once(terms[j] for j in np.argsort(-sizes, kind="stable") if adrift[j])
    if len(suspects) < 2:
        return suspects

    def separate(chosen: Sequence[str]) -> bool:
        return not _logit_fit(objective, terms, chosen).result.converged

    if alone := [term for term in suspects[:_MOST_SUSPECTS] if separate([term])]:
        return alone
    counts = range(2, min(len(suspects), _MOST_SUSPECTS))
    return next((suspects[:count] for count in counts if separate(suspects[:count])), suspects)


def _logit_fit(objective: Objective, terms: Sequence[str], chosen: Sequence[str]) -> Maximum:
    """Of the chosen terms, in the model that shows separation most plainly: logit, with no offset."""
    cells, raw = objective.raw_cells, objective.raw_cells.predictors
    in_x, in_cs = np.split(np.isin(terms, chosen), [raw.x.shape[1]])
    plain = replace(
        cells, predictors=replace(raw, x=raw.x[:, in_x], cs=raw.cs[:, in_cs], offset=0 * raw.offset)
    )
    return local_maximum(Objective.of(replace(objective.structure, link="logit"), plain, objective.map))


def _cs_terms(objective: Objective, terms: Sequence[str]) -> Sequence[str]:
    return terms[objective.cells.predictors.x.shape[1] :]


def _leading(terms: Sequence[str], sizes: Floats) -> list[str]:
    """The terms whose size is at least half of the largest, largest first."""
    order = np.argsort(-sizes, kind="stable")
    return _each_once(terms[j] for j in order if j == order[0] or sizes[j] >= sizes.max() / 2)


def _each_once(terms: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(terms))
