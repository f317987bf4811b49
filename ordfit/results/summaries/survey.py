"""What a survey's design changes in a maximum-likelihood fit: its covariance, intervals and warnings."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ordfit.arrays import Floats, Ints
from ordfit.data.request_table import RequestTable
from ordfit.inference.linearisation import SamplingUnits, design_based_root
from ordfit.inference.ml.continuum import Continuum
from ordfit.inference.ml.maximum import Maximum
from ordfit.inference.reference_distributions import critical_value, joint_p_value, two_sided_p_value
from ordfit.likelihood.collapse import rank_rows, representatives
from ordfit.likelihood.threshold_sets import fitted_cuts
from ordfit.model.design.design import Design
from ordfit.model.spec import Model
from ordfit.results.schema import FitWarning, ParallelTest
from ordfit.wording import counted, listing, quote

_FEWEST_DF = 10  # at 6, simulated 95% intervals cover only 90 to 93% of the time: see docs/surveys.md
_SINGULAR = 1e-6  # of a covariance's root, whose least singular value is then rounding error


def linearised(design: Design, maximum: Maximum) -> Maximum:
    """With the design-based covariance in place of the inverse information. Its cells are the design's."""
    result = maximum.result
    root = design_based_root(design, result.inverse.root, maximum.objective.cell_scores(result.theta))
    return replace(maximum, result=replace(result, inverse=replace(result.inverse, root=root)))


def with_design_effect(design: Design, continuum: Continuum | None) -> Continuum | None:
    """A continuous response's listed parameters have their design-based covariance already.

    The thresholds between those are too many for one. What is left of their variance comes from where the
    responses lie within their intervals, so it is scaled by the design effect of those places.
    """
    if continuum is None or design.model.survey is None:
        return continuum
    interval, weights = design.cells.y[design.cell_of_kept], design.row_counts
    rank = np.searchsorted(continuum.values, design.table[design.model.response].numbers())
    place = rank - (np.bincount(interval, weights * rank) / np.bincount(interval, weights))[interval]
    variance = SamplingUnits(design).variances(place[None], interval, int(interval.max()) + 1).sum()
    return replace(continuum, factor=continuum.factor * np.sqrt(weights @ place**2 / variance))


def t_inference(model: Model, estimates: Floats, errors: Floats) -> dict[str, Floats]:
    """The fields of a `ParameterSummary`. A weighted likelihood is not one that can be profiled."""
    margin = critical_value(model.interval, model.design_df) * errors
    with np.errstate(all="ignore"):
        p_values = two_sided_p_value(estimates / errors, model.design_df)
    ends = {"lower": estimates - margin, "upper": estimates + margin}
    return {"estimate": estimates, "se": errors, **ends, "p_value": p_values}


def wald_parallel_test(design: Design, term: str, freed: Maximum, columns: int) -> ParallelTest:
    """`freed` has the term's columns last among its `cs()` columns."""
    objective, result = freed.objective, linearised(design, freed).result
    points = objective.scaled(np.vstack([result.theta, result.inverse.root.T]))
    changes = np.diff(points.b_cs[:, -columns:, fitted_cuts(objective.structure)]).reshape(len(points), -1)
    estimate, root = changes[0], changes[1:].T
    errors = np.linalg.norm(root, axis=1)
    z, _, rank, _ = np.linalg.lstsq(root / errors[:, None], estimate / errors, _SINGULAR)
    df, design_df = len(estimate), design.model.design_df
    if df > min(rank, design_df):
        reason = f"The test has {df:,} degrees of freedom, and the design has too few clusters for so many."
        return ParallelTest(term=term, statistic=None, df=None, p_value=None, reason=reason)
    return ParallelTest(term=term, statistic=z @ z, df=df, p_value=joint_p_value(z @ z, df, design_df))


def survey_warnings(design: Design) -> Iterator[FitWarning]:
    survey = design.model.survey
    if survey is None:
        return
    if survey.cluster is not None and survey.df < _FEWEST_DF:
        message = (
            f"The errors rest on {counted(survey.fitted_units, 'cluster')} of {quote(survey.cluster)}, which "
            f"leave {counted(survey.df, 'degree')} of freedom. With so few, standard errors tend to be too "
            "small, and intervals too narrow. Treat marginal p-values with doubt."
        )
        yield FitWarning(code="few_clusters", message=message)
    unit = "observation" if survey.cluster is None else "cluster"
    for variable in design.model.variables:
        if variable.kind != "category":
            continue
        level = RequestTable(design.table, "").codes(variable.name, variable.lookup)
        if alone := [variable.levels[index] for index in np.flatnonzero(_units_at(design, level) == 1)]:
            message = (
                f"{quote(variable.name)} is at {listing(alone, among=variable.levels)} in only one {unit}"
                f"{'' if len(alone) == 1 else ' each'}. The design cannot show how such a level varies "
                f"between {unit}s, so comparisons with it have too small an error. Merge it with another."
            )
            yield FitWarning(code="level_in_one_cluster", message=message)


def _units_at(design: Design, level: Ints) -> Floats | Ints:
    """How many sampling units hold each level, from that of each row."""
    survey, table, counts = design.model.survey, design.table, design.model.weights
    assert survey is not None
    if survey.cluster is None:
        return np.bincount(level, None if counts is None else table[counts].numbers())
    cluster, _ = survey.cluster_of(table, survey.stratum_of(table))
    return np.bincount(level[representatives(*rank_rows([level, cluster], len(level)))])
