"""Starting values for the search of a likelihood that may have several maxima.

Maxima differ in which rows they give up on. A heavy-tailed link, or a discrimination near zero, lets a fit
miss a few rows at a bounded cost and suit the others better. So the starts are pilot fits to subsets of the
rows, as in robust regression: without those of outlying predictors, and without those that contradict a fit.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product

import numpy as np
from numpy.typing import NDArray

from ordfit.arrays import Floats, Map
from ordfit.families.structure import Structure
from ordfit.inference.ml.objective import Objective
from ordfit.inference.ml.ordering import crosses, with_parallel_slopes
from ordfit.inference.ml.starts import EMPTY_COUNT, is_hopeless, start_without_slopes, usual_scale
from ordfit.inference.optimiser import maximise
from ordfit.likelihood import outliers
from ordfit.likelihood.coordinates import unpack
from ordfit.likelihood.derivatives import Derivatives
from ordfit.likelihood.pointwise import log_likelihood
from ordfit.likelihood.threshold_sets import counts_by_set, fitted_cuts, possible_cells
from ordfit.likelihood.values import Cells, Parameters, Predictors

_SAMPLE_CELLS = 2000  # a pilot fit sees about this many cells,
_SAMPLE_CELLS_PER_PARAMETER = 20  # or this many for each parameter if that is more
_PILOT_PRECISION = 0.02  # of a normal prior, of SD 7 on the link's scale, that keeps a pilot fit finite
_PILOT_DECREMENT = 0.1  # a pilot fit ends within a third of a standard error of its maximum
_TRIMMED_SHARES = (0.1, 0.25)  # of the cells, those that fit worst
_STEEPER = 4.0  # times the pilot fit: a fit that all but separates most rows and gives up the rest
_DISC_SLOPE = 1.0  # for one SD of the column
_STEEP_DISC_SLOPES = (2.0, 4.0, 8.0, 16.0)  # likewise: at the last, a few rows decide the whole fit
_HELD_QUANTILES = (0, 0.05, 0.25, 0.5, 0.75, 0.95, 1)
_LARGEST_LOG_FACTOR = 100.0  # between one start and the next; its square is still a double
_FAR_IN_DISC = 20.0  # median absolute deviations: there a modest slope makes d about e⁵ times the usual
_WALL_LOG_DISCS = (1.0, 2.0, 4.0, 6.0, 9.0)
_WALL_WEIGHTS = (30.0, 10.0, 3.0, 1.0)  # of a far row, after the first step
_SHRINKING = (1, 0.25, 1e-2, 1e-4)  # the shares of a hopeless start's slopes that are tried
_PILOT_STEPS = 30
_MAX_DISPERSED = 10

# Each random start draws from these ranges.
_SUBSET_CELLS_PER_PARAMETER = (2, 8)
_LARGEST_SUBSET_SHARE = (0.5, 0.9)
_LOG_SLOPE_SD = (-1, 2)
_OUTLIER_CHANCE = 0.5  # of being in a subset


def dispersed_starts(structure: Structure, cells: Cells, map: Map) -> list[Parameters]:
    """A few starts in the units of `cells`, each as one draw. The first has no slopes.

    Group terms are ignored. Each start gives the data a finite likelihood, unless the offset leaves none to
    be had, and keeps cumulative thresholds in order at every row.
    """
    cells = replace(cells, predictors=replace(cells.predictors, groups=()))
    outlyingness = outliers.outlyingness(cells)
    objective = Objective.of(structure, cells, map, outliers.leverage_weights(outlyingness))
    thetas = [start_without_slopes(objective)]
    for theta in islice(chosen_starts(objective, outlyingness), _MAX_DISPERSED):
        if not any(np.array_equal(theta, other) for other in thetas):
            thetas.append(theta)
    with np.errstate(all="ignore"):  # a distant origin of `disc` may put a start beyond floating point
        starts = [objective.parameters(theta) for theta in thetas]
        possible = [np.isfinite(log_likelihood(structure, start, cells)).all() for start in starts[1:]]
    return [starts[0], *(start for start, keep in zip(starts[1:], possible, strict=True) if keep)]


def subsample(objective: Objective, outlyingness: Floats) -> tuple[Objective, Floats]:
    """A smaller likelihood with much the same maxima, in the same coordinates; and its `outlyingness`.

    This is a systematic sample, weighted by the inverse of each cell's chance. That chance grows with the
    cell's leverage and with its category's rarity, so the cells that make maxima are almost sure to be in it.
    """
    cells, columns = objective.cells, objective.cells.predictors
    size = max(_SAMPLE_CELLS, _SAMPLE_CELLS_PER_PARAMETER * objective.layout.size)
    if len(cells) <= size:
        return objective.rough(), outlyingness
    leverage = sum(np.einsum("ij,ij->i", part, part) for part in (columns.x, columns.cs, columns.disc))
    shares = [cells.counts, cells.counts / np.bincount(cells.y, cells.counts)[cells.y]]
    shares.append(cells.counts * (1 + leverage))
    chances = np.minimum(size / len(shares) * sum(share / share.sum() for share in shares), 1)
    rows = np.flatnonzero(np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0))
    sample = replace(cells[rows], counts=cells.counts[rows] / chances[rows])
    return objective.rough(sample), outlyingness[rows]


def chosen_starts(objective: Objective, outlyingness: Floats) -> Iterator[Floats]:
    """Thetas, the most promising first. `objective` is standardised under `leverage_weights`."""
    sample, outlyingness = subsample(objective, outlyingness)
    layout, typical = objective.layout, outlyingness <= outliers.OUTLYING
    if not typical.any():
        typical = ~typical
    robust = _pilot_fit(sample, typical)
    yield _made_possible(objective, robust)
    if not typical.all():
        yield _made_possible(objective, _pilot_fit(sample, np.ones_like(typical)))

    trimmed = robust
    for share in _TRIMMED_SHARES:
        with np.errstate(all="ignore"):
            point = unpack(sample.structure, trimmed, sample.cells.predictors)
            fits = log_likelihood(sample.structure, point, sample.cells)[:, 0]
        # Within each category, lest a rare one go whole.
        ranks = np.empty(len(fits))
        for category in np.unique(sample.cells.y):
            rows = np.flatnonzero(sample.cells.y == category)
            ranks[rows[np.argsort(fits[rows], kind="stable")]] = (np.arange(len(rows)) + 1) / len(rows)
        kept = typical & (ranks > share)
        trimmed = _pilot_fit(sample, kept if kept.any() else typical, trimmed)
        yield _made_possible(objective, trimmed)

    yield _made_possible(objective, objective.steepened(robust, _STEEPER))
    for column in range(layout.b_disc.start, layout.b_disc.stop):
        for sign in (1, -1):
            uneven = robust.copy()
            uneven[column] += sign * _DISC_SLOPE
            yield _made_possible(objective, uneven)


def uneven_starts(objective: Objective) -> Iterator[Floats]:
    """Fits with one `disc` slope held ever farther from 0, each from the last.

    Such a fit suits the rows at one end of the column and gives up the rest. Its other parameters are of
    quite another size than an even fit's, so no run gets there unless they are fitted first.
    """
    layout, even = objective.layout, start_without_slopes(objective)
    for (number, column), sign in product(enumerate(objective.cells.predictors.disc.T), (1, -1)):
        theta, at = even, layout.b_disc.start + number
        for slope in sign * np.array([_DISC_SLOPE, *_STEEP_DISC_SLOPES]):
            # Each guess keeps the last fit as it was at one value of the column.
            changes = (slope - theta[at]) * np.quantile(column, _HELD_QUANTILES)
            factors = np.exp(-np.clip(changes, -_LARGEST_LOG_FACTOR, _LARGEST_LOG_FACTOR))
            guesses = np.array([objective.steepened(theta, factor) for factor in factors])
            guesses[:, at] = slope
            values = np.nan_to_num(objective.scores(guesses)[0], nan=-np.inf, neginf=-np.inf)
            if not np.isfinite(values.max()):
                break
            theta = _fit_with_held(objective, guesses[values.argmax()], layout.b_disc.start)
            yield theta


def starts_at_walls(objective: Objective, outlyingness: Floats) -> Iterator[Floats]:
    """Fits that get right the rows that lie far out on one side of a `disc` column.

    A modest slope gives those rows so vast a d that each is either certain or impossible, and no derivative
    shows the wall between. So here they have a log d of their own, which is raised step by step, as in a
    barrier method (Nocedal and Wright, section 19.6). At first they outweigh all others.
    """
    cells, size = objective.cells, objective.layout.size
    for column, sign in product(cells.predictors.disc.T, (1, -1)):
        is_far = outliers.column_outlyingness(column) > _FAR_IN_DISC
        if not (far := is_far & (sign * column > 0)).any():
            continue
        disc = np.column_stack([cells.predictors.disc * ~is_far[:, None], far])
        apart = replace(cells, predictors=replace(cells.predictors, disc=disc))
        typical = outlyingness <= outliers.OUTLYING
        origins = [
            start_without_slopes(objective),
            *([_pilot_fit(objective, typical)] if typical.any() else []),
        ]
        for theta in (np.append(origin, 0) for origin in origins):
            for log_d, weight in zip(_WALL_LOG_DISCS, [cells.counts.sum(), *_WALL_WEIGHTS], strict=True):
                theta[size] = log_d
                weighted = replace(apart, counts=cells.counts * np.where(far, weight, 1.0))
                theta = _fit_with_held(replace(objective, cells=weighted), theta, size)
            yield theta[:size]


def _fit_with_held(objective: Objective, theta: Floats, first_held: int) -> Floats:
    """A rough maximum over the coordinates before `first_held`."""
    free, held = slice(first_held), theta[first_held:]

    def derivatives(rest: Floats) -> Derivatives:
        found = objective.derivatives(np.concatenate([rest, held]))
        return Derivatives(found.value, found.gradient[free], found.information[free, free])

    scale = usual_scale(objective)[free]
    fit = maximise(derivatives, theta[free], scale, lambda _, gain: gain < _PILOT_DECREMENT, _PILOT_STEPS)
    return np.concatenate([fit.theta, held])


def random_starts(objective: Objective, outlyingness: Floats) -> Iterator[Floats]:
    """Thetas without end, the same on every call: in turn a pilot fit to a random subset of the cells, as in
    Rousseeuw and Van Driessen's (2006) FAST-LTS, and a point with random slopes.
    """
    random, layout, cells = np.random.default_rng(0), objective.layout, len(objective.cells)
    centre = start_without_slopes(objective)
    while True:
        wanted = random.uniform(*_SUBSET_CELLS_PER_PARAMETER) * layout.size
        share = min(wanted / cells, random.uniform(*_LARGEST_SUBSET_SHARE))
        rows = random.random(cells) < np.where(outlyingness > outliers.OUTLYING, _OUTLIER_CHANCE, share)
        rows[random.integers(cells)] = True
        yield _made_possible(objective, _pilot_fit(objective, rows))

        size, theta = np.exp(random.uniform(*_LOG_SLOPE_SD)), centre.copy()
        theta[layout.alpha] *= 1 + size
        theta[layout.b] += random.normal(0, size, layout.b.stop - layout.b.start)
        cs_slopes = random.normal(0, size, objective.cells.predictors.cs.shape[1])
        theta[layout.b_cs] = np.repeat(cs_slopes, len(fitted_cuts(objective.structure)))
        theta[layout.b_disc] = random.normal(0, _DISC_SLOPE, len(objective.disc_mean))
        yield _made_possible(objective, theta)


def _pilot_fit(objective: Objective, rows: NDArray[np.bool_], start: Floats | None = None) -> Floats:
    """A rough maximum for some of the cells, kept finite by a weak normal prior."""
    part = objective.rough(_with_every_category(objective, objective.cells[np.flatnonzero(rows)]))
    part = replace(part, recession=None)  # which the cells that were added need not obey
    centre = start_without_slopes(part)

    def penalised(theta: Floats) -> Derivatives:
        found, away = part.derivatives(theta), theta - centre
        return replace(
            found,
            value=found.value - _PILOT_PRECISION * float(away @ away) / 2,
            gradient=found.gradient - _PILOT_PRECISION * away,
            information=found.information + _PILOT_PRECISION * np.eye(len(away)),
        )

    start = centre if start is None else start
    return maximise(
        penalised, start, usual_scale(part), lambda _, gain: gain < _PILOT_DECREMENT, _PILOT_STEPS
    ).theta


def _with_every_category(objective: Objective, cells: Cells) -> Cells:
    """Each empty category gets a cell at the centre of the columns, which keeps its thresholds apart."""
    structure, columns, (sets, y) = objective.structure, cells.predictors, possible_cells(objective.structure)
    if not (is_empty := counts_by_set(structure, cells)[sets, y] == 0).any():
        return cells
    sets, y = sets[is_empty], y[is_empty]
    places = np.searchsorted(
        columns.set_of_row * structure.categories + cells.y, sets * structure.categories + y
    )
    x, cs, disc = (np.insert(part, places, 0, axis=0) for part in (columns.x, columns.cs, columns.disc))
    offset = np.insert(columns.offset, places, np.median(columns.offset))
    predictors = Predictors(x, cs, disc, offset, threshold_set=np.insert(columns.set_of_row, places, sets))
    counts = np.insert(cells.counts.astype(float), places, EMPTY_COUNT)
    return Cells(predictors, np.insert(cells.y, places, y), counts)


def _made_possible(objective: Objective, theta: Floats) -> Floats:
    """`theta`, or the first point on the way from it to no slopes that is in order and not hopeless."""
    if crosses(objective, theta):
        theta = with_parallel_slopes(objective, theta)
    centre = start_without_slopes(objective)
    points = centre + np.outer([*_SHRINKING, 0], theta - centre)
    values = objective.scores(points)[0]
    for point, value in zip(points, values, strict=True):
        if not (is_hopeless(value, values[-1]) or crosses(objective, point)):
            return point
    return centre
