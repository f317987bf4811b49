"""The likelihood of each cell at each draw.

It is arithmetic, mostly in place, on the odds G(uₖ) / (1 − G(uₖ)) at each threshold. The few entries on which
that overflows or underflows are worked out again on the log scale.
"""

from itertools import pairwise

import numpy as np

from ordfit.arrays import CHUNK_VALUES, Floats, Map, chunks
from ordfit.families import family_of
from ordfit.families.base import UNDERFLOWS_BELOW
from ordfit.families.structure import Structure
from ordfit.likelihood.distances import Distances
from ordfit.likelihood.threshold_sets import IMPOSSIBLE, rows_by_set, submodels
from ordfit.likelihood.values import Cells, Parameters

_PASS_DRAWS = 512  # with more, a pass has too few cells for its matrix product to run at full speed
_TASK_PASSES = 4
_FACTORS = 32  # multiplied together before one logarithm is taken


def log_likelihood(structure: Structure, parameters: Parameters, cells: Cells) -> Floats:
    """Of one observation in each cell, (cells, draws). It is −∞ where the cell's own two thresholds cross,
    or its threshold set lacks its category.
    """
    return _pointwise(structure, parameters, cells, log=True)


def likelihood(structure: Structure, parameters: Parameters, cells: Cells) -> Floats:
    """The exponential of `log_likelihood`, but faster than it. It underflows to 0 below about 1e-308."""
    return _pointwise(structure, parameters, cells, log=False)


def total_log_likelihood(
    structure: Structure, parameters: Parameters, cells: Cells, parallel_map: Map = map
) -> Floats:
    """Of all the observations, (draws,)."""
    parts = [parameters[some] for some in chunks(len(parameters), values=_PASS_DRAWS)]

    def of_task(task: slice) -> Floats:
        own = cells[task]
        passes = [own[rows] for rows in chunks(len(own), len(parts[0]))]
        return np.sum(
            [np.concatenate([_total(structure, at, some) for at in parts]) for some in passes], axis=0
        )

    tasks = list(chunks(len(cells), len(parameters), _TASK_PASSES * CHUNK_VALUES * len(parts)))
    return sum(parallel_map(of_task, tasks), np.zeros(len(parameters)))


def _total(structure: Structure, parameters: Parameters, cells: Cells) -> Floats:
    if (cells.counts == 1).all():
        each, whole = likelihood(structure, parameters, cells), len(cells) - len(cells) % _FACTORS
        products = np.vstack([each[:whole].reshape(-1, _FACTORS, len(parameters)).prod(axis=1), each[whole:]])
        if products.min() > UNDERFLOWS_BELOW:
            return np.log(products, out=products).sum(axis=0)
    return cells.counts @ log_likelihood(structure, parameters, cells)


def _pointwise(structure: Structure, parameters: Parameters, cells: Cells, log: bool) -> Floats:
    values = np.empty((len(cells), len(parameters)))
    if structure.sets:
        for number, rows in rows_by_set(structure, cells.predictors):
            one = submodels(structure)[number]
            values[rows] = _pointwise(one.structure, one.parameters(parameters), one.cells(cells[rows]), log)
        return values
    family = family_of(structure)
    with np.errstate(all="ignore"):
        changes = (np.flatnonzero(cells.y[1:] != cells.y[:-1]) + 1).tolist()
        for start, stop in pairwise([0, *changes, len(cells)] if len(cells) else []):
            y, run = int(cells.y[start]), values[start:stop]
            if y == IMPOSSIBLE or structure.categories == 1:
                probability = float(y != IMPOSSIBLE)
                run.fill(np.log(probability) if log else probability)
                continue
            distances = Distances(structure, parameters, cells.predictors[start:stop])
            family.likelihood(distances.odds, y, run)
            is_exact = run.min() >= UNDERFLOWS_BELOW  # and so not NaN
            doubtful = None if is_exact else np.flatnonzero(~(run >= UNDERFLOWS_BELOW))
            if log:
                np.log(run, out=run)
            if doubtful is not None:
                exact = distances.exact_log_likelihood(y, doubtful)
                run.put(doubtful, exact if log else np.exp(exact))
    return values
