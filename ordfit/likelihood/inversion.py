"""Responses drawn from a cumulative model by way of its latent variable, in time that hardly grows with K."""

import numpy as np

from ordfit.arrays import Ints, chunks
from ordfit.families import family_of
from ordfit.families.structure import Structure
from ordfit.likelihood.distances import discrimination, eta
from ordfit.likelihood.probabilities import category_probabilities
from ordfit.likelihood.replicates import draw_counts
from ordfit.likelihood.values import Parameters, Predictors


def draw_by_inversion(
    structure: Structure,
    parameters: Parameters,
    predictors: Predictors,
    counts: Ints,
    random: np.random.Generator,
) -> Ints:
    """Three arrays, sorted by row: the row, the category and the count of all that occurred.

    The parameters are one draw, of a model without `cs()` or threshold sets. A row with more observations
    than there are categories is quicker as a multinomial.
    """
    size, is_few = structure.categories, counts <= structure.categories
    rows = np.flatnonzero(is_few).repeat(counts[is_few])
    errors = family_of(structure).link.quantile(random.random(len(rows)))
    latent = eta(parameters, predictors)[rows, 0] + errors / discrimination(parameters, predictors)[rows, 0]
    cells = [np.unique(rows * size + parameters.thresholds[0].searchsorted(latent), return_counts=True)]
    many = np.flatnonzero(~is_few)
    for some in (many[part] for part in chunks(len(many), size)):
        probability, _ = category_probabilities(structure, parameters, predictors[some])
        drawn = draw_counts(probability, counts[some], random)[:, :, 0].T
        row, category = np.nonzero(drawn)
        cells.append((some[row] * size + category, drawn[row, category]))
    cell, count = map(np.concatenate, zip(*cells, strict=True))
    return np.array([*np.divmod(cell, size), count])[:, cell.argsort()]
