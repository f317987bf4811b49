"""Tests of a fit's assumptions: which additions to the model are tried.

`score_tests` does the arithmetic. A number enters every addition by its rank, so that no outlier,
origin or unit sways a test.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ordfit.analysis.checks.covariate_patterns import (
    DISPERSION_DEGREE,
    MOST_INTERACTION_COLUMNS,
    MOST_LEVELS,
    PARALLEL_DEGREE,
    CovariatePatterns,
)
from ordfit.analysis.checks.row_scores import LOCATION, Directions, RowScores, category_scores, row_scores
from ordfit.analysis.checks.score_tests import Coefficients, score_tests, standardise_effects
from ordfit.analysis.checks.survey_score_tests import survey_score_tests
from ordfit.analysis.disc_centring import centre_rows
from ordfit.analysis.uncertainty import uncertainty_of
from ordfit.analysis.wald import by_strength
from ordfit.arrays import chunks
from ordfit.inference.multiplicity import min_p
from ordfit.likelihood.distances import threshold_distances
from ordfit.likelihood.values import Predictors
from ordfit.results.fit import StoredFit

Assumption = Literal["shape", "parallel", "dispersion", "within", "interaction", "link", "thresholds"]

_MOST_INTERACTING_LEVELS = 5  # of a factor: the commonest
_CHUNK_VALUES = 2**21
_SEED = 0


@dataclass(frozen=True)
class MisfitTest:
    assumption: Assumption
    subjects: tuple[str, ...]  # one predictor, several that interact, or none
    statistic: float
    df: int
    p_value: float
    adjusted_p_value: float  # allows for all the tests


@dataclass(frozen=True)
class Misfit:
    tests: list[MisfitTest]  # the clearest misfit first
    observations: int  # on which they were made: all, unless the fit is large
    prior_p_value: float  # small where the priors hold the estimates far from the likelihood's maximum


@dataclass(frozen=True)
class _Addition(Coefficients):
    assumption: Assumption
    subjects: tuple[str, ...]


def misfit(fit: StoredFit) -> Misfit:
    """Not for a `prior_only` fit. The same fit always gets the same answer."""
    random, structure = np.random.default_rng(_SEED), fit.model.structure
    directions = Directions(fit.design)
    rows = CovariatePatterns(fit.design, len(directions), random)
    additions = list(_additions(fit, rows, directions))
    observations = int(fit.design.row_observations[rows.of_row >= 0].sum())

    uncertainty = uncertainty_of(fit, rows.affordable_draws)
    parameters, predictors = uncertainty.with_effects_drawn(random), uncertainty.centre(rows.predictors)
    if not fit.model.offsets:
        parameters, predictors = centre_rows(parameters, predictors)
    each_draw = -(-rows.affordable_replicates // len(parameters))

    def scores() -> Iterator[RowScores]:
        size = len(directions) * (structure.categories * len(parameters) + rows.affordable_replicates)
        for some in chunks(len(rows), size, _CHUNK_VALUES):
            distances = threshold_distances(structure, parameters, predictors[some])
            moves = directions.at(parameters, predictors[some])
            yield row_scores(
                structure, predictors[some], distances, moves, rows.counts[:, some], each_draw, random
            )

    estimated = _estimated(predictors, directions, has_offset=bool(fit.model.offsets))
    if fit.model.survey is None:
        effects = standardise_effects(parameters, predictors)
        found = score_tests(scores(), estimated, additions, effects, observations, random)
    else:
        distances = threshold_distances(structure, parameters, predictors)
        probability, each = category_scores(
            structure, predictors, distances, directions.at(parameters, predictors)
        )
        found = survey_score_tests(fit.design, rows, probability[..., 0], each[..., 0], estimated, additions)
    made, tests = np.flatnonzero(found.df), []
    if len(made):
        # Each assumption gets an equal share of the level, so that many pairs do not drown one link.
        sizes = Counter(additions[test].assumption for test in made)
        shares = np.array([1 / (len(sizes) * sizes[additions[test].assumption]) for test in made])
        adjusted = min_p(found.p_value[made], found.simulated_p_values[made], shares)
        for place in np.lexsort((-found.statistic[made], found.p_value[made] / shares)):
            test, addition = made[place], additions[made[place]]
            figures = float(found.statistic[test]), int(found.df[test]), float(found.p_value[test])
            tests.append(MisfitTest(addition.assumption, addition.subjects, *figures, float(adjusted[place])))
    return Misfit(tests, observations, found.estimates_p_value if uncertainty.has_prior else 1.0)


def _additions(fit: StoredFit, rows: CovariatePatterns, directions: Directions) -> Iterator[_Addition]:
    """Those that the model already holds are tried too, and turn out to have no degrees of freedom."""
    model, ones = fit.model, np.ones((len(rows), 1))
    uneven = directions.degrees[1 : PARALLEL_DEGREE + 1]
    with_slope = {name for column in model.b for name in column.variables}
    with_slope |= {name for part in model.offsets for name in part.variables}
    interacting = {}
    for name in by_strength(fit):
        variable = model.variable(name)
        basis, is_number = rows.basis(variable), variable.kind == "number"
        yield _Addition([LOCATION], basis, "shape", (name,))
        if name in with_slope:
            yield _Addition(uneven, basis[:, :1] if is_number else basis, "parallel", (name,))
        dispersion = basis[:, :DISPERSION_DEGREE] if is_number else basis
        yield _Addition(directions.dispersion, dispersion, "dispersion", (name,))
        if directions.within:
            yield _Addition(directions.within, rows.within_groups(dispersion), "within", (name,))
        interacting[name] = basis[:, : 1 if is_number else _MOST_INTERACTING_LEVELS]

    for subjects in dict.fromkeys(column.variables for column in model.b if len(column.variables) > 1):
        columns = [j for j, column in enumerate(model.b) if column.variables == subjects][:MOST_LEVELS]
        yield _Addition(uneven, rows.centred(rows.predictors.x[:, columns]), "parallel", subjects)

    names, room = list(interacting), MOST_INTERACTION_COLUMNS
    joined = {frozenset(column.variables) for column in model.b + model.b_cs}
    for pair in ((first, second) for place, second in enumerate(names) for first in names[:place]):
        if frozenset(pair) not in joined:
            products = interacting[pair[0]][:, :, None] * interacting[pair[1]][:, None]
            if (room := room - products[0].size) < 0:
                break
            yield _Addition([LOCATION], products.reshape(len(rows), -1), "interaction", pair)

    if names:
        yield _Addition(directions.tails, ones, "link", ())
    fixed = [degree for degree in directions.degrees if degree not in directions.free]
    yield _Addition(fixed, ones, "thresholds", ())


def _estimated(predictors: Predictors, directions: Directions, has_offset: bool) -> list[Coefficients]:
    sets = predictors.set_of_row
    return [
        Coefficients(directions.free, (sets[:, None] == np.unique(sets)).astype(float)),
        # Stretching every threshold and slope alike stays within the model, unless an offset fixes the scale.
        Coefficients(directions.dispersion, np.ones((len(sets), 0 if has_offset else 1))),
        Coefficients([LOCATION], predictors.x),
        Coefficients(directions.degrees, predictors.cs),
        Coefficients(directions.dispersion, predictors.disc),
    ]
