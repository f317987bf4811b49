"""Likelihood-ratio tests of parallel slopes: each term in turn is refitted as if it stood in `cs()`."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy import special

from ordfit.arrays import Map
from ordfit.errors import FitError
from ordfit.inference.ml.limit import Limit
from ordfit.inference.ml.objective import Objective
from ordfit.inference.ml.separation import NoEstimate
from ordfit.likelihood.threshold_sets import fitted_cuts
from ordfit.likelihood.values import Parameters
from ordfit.model.design.design import Design
from ordfit.model.spec import Model
from ordfit.results.schema import ParallelTest, with_adjusted_p_values
from ordfit.results.summaries.infinite import limit_of
from ordfit.results.summaries.ml_failures import NoMaximum, explain
from ordfit.results.summaries.ml_maximum import find_maxima
from ordfit.results.summaries.refit import refit
from ordfit.results.summaries.survey import wald_parallel_test

_MOST_DF = 1000  # time grows with the cube of the parameters, and so wide a test has no power


def parallel_tests(
    design: Design,
    estimate: Parameters,
    log_likelihood: float,
    parallel_map: Map,
    quadrature: int | None = None,
    limit: Limit | None = None,
) -> list[ParallelTest]:
    """A continuous response is tested across the thresholds between its intervals."""
    if design.model.is_continuous:
        design = replace(design, cells=replace(design.cells, response=None))
        try:
            top = find_maxima(design.model, design.cells, parallel_map)[0]
        except NoMaximum as error:
            reason = f"The model of the response's intervals cannot be fitted. {error.cause}"
            return [_untested(term, reason) for term in dict.fromkeys(c.term for c in design.model.b)]
        estimate, log_likelihood = top.objective.parameters(top.result.theta), top.result.value
        limit = limit_of(design.model, top.objective.recession)
    null = _Null(estimate, log_likelihood, 0 if limit is None else limit.directions.shape[1], quadrature)
    terms = dict.fromkeys(column.term for column in design.model.b)
    return with_adjusted_p_values([_test(design, term, null, parallel_map) for term in terms])


@dataclass(frozen=True)
class _Null:
    """The fit with parallel slopes."""

    estimate: Parameters
    log_likelihood: float
    flat_directions: int  # under separation
    quadrature: int | None


def _test(design: Design, term: str, null: _Null, parallel_map: Map) -> ParallelTest:
    model, given, estimate = design.model, design.cells.predictors, null.estimate
    freed, thresholds = np.array([column.term == term for column in model.b]), model.structure.categories - 1
    columns = int(freed.sum())
    df = columns * (len(fitted_cuts(model.structure)) - 1)
    if any(column.is_penalised for column in compress(model.b, freed)):
        return _untested(term, "A smooth has no separate slopes to free. Test it as ns().")
    if df == 0:
        return _untested(
            term, "With two categories there is one threshold, so there are no slopes to compare."
        )
    if df > _MOST_DF:
        return _untested(term, f"The test would add {df:,} parameters, and at most {_MOST_DF:,} are tried.")

    predictors = replace(given, x=given.x[:, ~freed], cs=np.hstack([given.cs, given.x[:, freed]]))
    cells = replace(design.cells, predictors=predictors)
    b, moved = tuple(compress(model.b, ~freed)), tuple(compress(model.b, freed))
    wider = replace(model, b=b, b_cs=model.b_cs + moved)
    b_cs = np.concatenate([estimate.b_cs, np.repeat(estimate.b[:, freed, None], thresholds, axis=2)], axis=1)
    start = replace(estimate, b=estimate.b[:, ~freed], b_cs=b_cs)
    try:
        if model.groups or model.smooths:
            mixed = refit(wider, cells, parallel_map, null.quadrature, start)
            _require_no_more_separation(wider, mixed.objective, term, null)
            value = mixed.log_likelihood
        else:
            top = find_maxima(wider, cells, parallel_map, start)[0]
            _require_no_more_separation(wider, top.objective, term, null)
            if model.survey is not None:
                return wald_parallel_test(design, term, top, columns)
            value = top.result.value
    except FitError as error:
        cause = error.cause if isinstance(error, NoMaximum) else error.message
        return _untested(term, f"The model with a slope at each threshold cannot be fitted. {cause}")
    statistic = max(2 * (value - null.log_likelihood), 0.0)
    return ParallelTest(term=term, statistic=statistic, df=df, p_value=float(special.chdtrc(df, statistic)))


def _require_no_more_separation(model: Model, freed: Objective, term: str, null: _Null) -> None:
    """Slopes that the data do not determine would leave the test with too many degrees of freedom."""
    if freed.recession and len(freed.recession.directions) > null.flat_directions:
        raise explain(model, NoEstimate("separation", [term]))


def _untested(term: str, reason: str) -> ParallelTest:
    return ParallelTest(term=term, statistic=None, df=None, p_value=None, reason=reason)
