"""What a netCDF file holds for each observation, so that ArviZ can work out LOO and predictive checks.

A row with a count becomes that many observations. Leaving one out then means what it does in ordfit's LOO.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from ordfit.arrays import Ints, chunks
from ordfit.data.labels import spell
from ordfit.likelihood.pointwise import log_likelihood
from ordfit.likelihood.probabilities import category_probabilities
from ordfit.likelihood.replicates import draw_counts
from ordfit.likelihood.values import Parameters
from ordfit.model.design.design import Design
from ordfit.model.parameters import unflatten
from ordfit.results.fit import StoredFit

Part = Literal["observed_data", "log_likelihood", "replicates"]
PARTS: tuple[Part, ...] = get_args(Part)

_SEED = 0  # so that a fit always gives the same file


@dataclass(frozen=True)
class Observations:
    """In the order of the input rows."""

    row_numbers: Ints  # from 1
    categories: list[str]
    groups: dict[str, NDArray[Any]]  # by ArviZ's name; (observations,) or (draws, observations)


def values_in(part: Part, observations: int, draws: int) -> int:
    return observations * (1 if part == "observed_data" else draws)


def observations_of(fit: StoredFit, parts: Collection[Part], chosen: Ints) -> Observations:
    """At the `chosen` draws. A response is its category's number, from 1."""
    design, model = fit.design, fit.model
    counts = design.row_observations.astype(np.int64)
    cell, groups = design.cell_of_kept.repeat(counts), dict[str, NDArray[Any]]()
    if "observed_data" in parts:
        groups["observed_data"] = design.cells.y[cell] + 1
    if "log_likelihood" in parts or "replicates" in parts:
        parameters = _parameters(fit, chosen)
    if "log_likelihood" in parts:
        pieces = chunks(len(design.cells), len(chosen))
        by_cell = [log_likelihood(model.structure, parameters, design.cells[some]) for some in pieces]
        groups["log_likelihood"] = np.concatenate(by_cell).T[:, cell]
    if "replicates" in parts:
        name = "prior_predictive" if model.prior_only else "posterior_predictive"
        groups[name] = np.hstack(list(_replicates(design, parameters, cell)))
    row_numbers = (np.flatnonzero(design.cell_of_row >= 0) + 1).repeat(counts)
    return Observations(row_numbers, [spell(category) for category in model.categories], groups)


def _parameters(fit: StoredFit, chosen: Ints) -> Parameters:
    effects = [
        fit.effects(term, np.arange(len(group.levels)), keep=False)[..., chosen]
        for term, group in enumerate(fit.model.groups)
    ]
    return unflatten(fit.model, fit.draws[chosen], effects)


def _replicates(design: Design, parameters: Parameters, cell: Ints) -> Iterator[NDArray[np.int16]]:
    """(draws, some observations). Groups keep their effects."""
    structure, random = design.model.structure, np.random.default_rng(_SEED)
    for some in chunks(len(cell), structure.categories * len(parameters)):
        probability, _ = category_probabilities(structure, parameters, design.cells.predictors[cell[some]])
        drawn = draw_counts(probability, np.ones(len(cell[some]), np.int64), random)
        yield (drawn.argmax(axis=0).T + 1).astype(np.int16)
