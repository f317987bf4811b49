"""Likelihood-ratio tests of parallel slopes: each term in turn is refitted as if it stood in `cs()`."""

from dataclasses import replace
from itertools import compress

import numpy as np
from scipy import special

from ordfit.arrays import Map
from ordfit.inference.ml.maximum import maximise_likelihood
from ordfit.inference.ml.objective import Objective
from ordfit.inference.ml.separation import diagnose
from ordfit.likelihood.threshold_sets import fitted_cuts
from ordfit.likelihood.values import Parameters
from ordfit.model.design.design import Design
from ordfit.results.schema import ParallelTest, with_adjusted_p_values
from ordfit.results.summaries.ml_failures import cause, terms_of
from ordfit.results.summaries.survey import wald_parallel_test

_MOST_DF = 1000  # time grows with the cube of the parameters, and so wide a test has no power


def parallel_tests(
    design: Design, estimate: Parameters, log_likelihood: float, parallel_map: Map
) -> list[ParallelTest]:
    terms = dict.fromkeys(column.term for column in design.model.b)
    return with_adjusted_p_values(
        [_test(design, term, estimate, log_likelihood, parallel_map) for term in terms]
    )


def _test(
    design: Design, term: str, estimate: Parameters, log_likelihood: float, parallel_map: Map
) -> ParallelTest:
    model, given = design.model, design.cells.predictors
    freed, thresholds = np.array([column.term == term for column in model.b]), model.structure.categories - 1
    columns = int(freed.sum())
    df = columns * (len(fitted_cuts(model.structure)) - 1)
    if df == 0:
        return _untested(
            term, "With two categories there is one threshold, so there are no slopes to compare."
        )
    if df > _MOST_DF:
        return _untested(term, f"The test would add {df:,} parameters, and at most {_MOST_DF:,} are tried.")

    predictors = replace(given, x=given.x[:, ~freed], cs=np.hstack([given.cs, given.x[:, freed]]))
    cells = replace(design.cells, predictors=predictors)
    b, moved = tuple(compress(model.b, ~freed)), tuple(compress(model.b, freed))
    terms = terms_of(replace(model, b=b, b_cs=model.b_cs + moved))
    b_cs = np.concatenate([estimate.b_cs, np.repeat(estimate.b[:, freed, None], thresholds, axis=2)], axis=1)
    start = replace(estimate, b=estimate.b[:, ~freed], b_cs=b_cs)
    top = maximise_likelihood(Objective.of(model.structure, cells, parallel_map), start)[0]
    if found := diagnose(top, terms):
        return _untested(
            term, f"The model with a slope at each threshold cannot be fitted. {cause(model, found)}"
        )
    if model.survey is not None:
        return wald_parallel_test(design, term, top, columns)
    statistic = max(2 * (top.result.value - log_likelihood), 0.0)
    return ParallelTest(term=term, statistic=statistic, df=df, p_value=float(special.chdtrc(df, statistic)))


def _untested(term: str, reason: str) -> ParallelTest:
    return ParallelTest(term=term, statistic=None, df=None, p_value=None, reason=reason)
