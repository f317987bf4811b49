"""Weighted category shares that the model could have produced under a survey's design.

The model says nothing of how a cluster's responses hang together, so responses cannot be drawn one by one.
A share is drawn whole: as a binomial share of its effective sample size (Korn and Graubard 1998), which is
the size that gives it the design-based variance of the residuals.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ordfit.analysis.segments import Segments
from ordfit.analysis.uncertainty import uncertainty_of
from ordfit.arrays import Floats, Ints, chunks
from ordfit.inference.linearisation import SamplingUnits
from ordfit.inference.reference_distributions import critical_value
from ordfit.likelihood.collapse import totals
from ordfit.likelihood.probabilities import category_probabilities
from ordfit.likelihood.values import Parameters
from ordfit.model.design.design import Design
from ordfit.results.fit import StoredFit

_HELD_VALUES = 2**21  # categories × segments × draws at once


def replicate_weighted(
    fit: StoredFit, divided: Segments, parameters: Parameters, random: np.random.Generator
) -> Iterator[tuple[slice, Floats]]:
    """A few segments at a time, with weighted counts (categories, segments, draws)."""
    design, segments = fit.design, len(divided.labels)
    categories, shape = design.model.structure.categories, (segments, len(design.cells))
    weights = totals(divided.of_row, design.row_counts, segments)
    shares = sparse.csr_array(
        (design.row_counts / weights[divided.of_row], (divided.of_row, design.cell_of_kept)), shape
    )
    sizes = _effective_sizes(fit, divided.of_row, weights)[..., None]
    for some in chunks(segments, categories * len(parameters), _HELD_VALUES):
        expected = np.clip(_expected(design, parameters, sparse.csc_array(shares[some])), 0, 1)
        yield some, random.binomial(sizes[:, some], expected) / sizes[:, some] * weights[some, None]


def _expected(design: Design, parameters: Parameters, shares: sparse.csc_array) -> Floats:
    """(categories, segments, draws), from each cell's share of each segment."""
    structure, cells = design.model.structure, np.flatnonzero(np.diff(shares.indptr))
    expected = np.zeros((structure.categories, shares.shape[0], len(parameters)))
    for some in chunks(len(cells), structure.categories * len(parameters)):
        probability, _ = category_probabilities(structure, parameters, design.cells.predictors[cells[some]])
        own = shares[:, cells[some]]
        expected += [own @ each for each in probability]
    return expected


def _effective_sizes(fit: StoredFit, segment: Ints, weights: Floats) -> Ints:
    """(categories, segments). A few rows can show almost no variance by chance, so independent responses
    set its floor.
    """
    design, model, count = fit.design, fit.model, len(weights)
    estimate = uncertainty_of(fit, centred=False).fitted_parameters()
    by_cell, _ = category_probabilities(model.structure, estimate, design.cells.predictors)
    units, y = SamplingUnits(design), design.cells.y[design.cell_of_kept]
    squared_weights = design.squared_weights
    widening = (critical_value(model.interval, model.design_df) / critical_value(model.interval)) ** 2
    sizes = np.empty((len(by_cell), count))
    for category, probability in enumerate(by_cell[..., 0]):
        expected = probability[design.cell_of_kept]
        [by_design] = units.variances(((y == category) - expected)[None], segment, count)
        independent = totals(segment, squared_weights * expected * (1 - expected), count)
        total = totals(segment, design.row_counts * expected, count)
        variance = np.maximum(np.maximum(widening * by_design, independent), np.finfo(float).eps * weights**2)
        sizes[category] = total * (weights - total) / variance
    return np.maximum(np.rint(sizes), 1).astype(np.int64)
