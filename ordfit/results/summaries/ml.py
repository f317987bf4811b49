"""A maximum-likelihood fit: estimates with their errors and intervals, or the reason why there are none."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from ordfit.arrays import Floats, Map
from ordfit.inference.ml.continuum import continuum_of
from ordfit.inference.ml.maximum import Maximum, local_maximum, restarted
from ordfit.inference.ml.objective import Objective
from ordfit.inference.ml.profile_region import HigherPoint
from ordfit.inference.ml.profiles import profile_intervals
from ordfit.inference.ml.separation import diagnose
from ordfit.likelihood.threshold_sets import counts_by_set, fitted_cuts, possible_cells
from ordfit.model.design.design import Design
from ordfit.model.drop_columns import drop_columns
from ordfit.model.empty_categories import without_empty_categories
from ordfit.model.free_columns import free_columns
from ordfit.model.parameters import flatten, model_parameters, parameter_names
from ordfit.model.spec import Model
from ordfit.results.fit import Fit
from ordfit.results.schema import Diagnostics, FitWarning, ParameterSummary, Result
from ordfit.results.summaries.infinite import limit_of, limit_warning, limiting_summaries, profile_bounds
from ordfit.results.summaries.ml_failures import terms_of
from ordfit.results.summaries.ml_maximum import find_maxima, require_estimate
from ordfit.results.summaries.overview import model_summary, parameter_summaries
from ordfit.results.summaries.parallel_slopes import parallel_tests
from ordfit.results.summaries.survey import linearised, survey_warnings, t_inference, with_design_effect
from ordfit.results.summaries.warnings import data_warnings
from ordfit.wording import listing, quote


def fit_ml(design: Design, parallel_map: Map) -> Fit:
    """Raises FitError where no slope has a finite estimate."""
    model = design.model
    maxima = find_maxima(model, design.cells, parallel_map)
    inference = _by_likelihood(design, maxima) if model.survey is None else _by_survey(design, maxima[0])
    maximum, fields = inference.maximum, inference.fields
    objective, top = maximum.objective, maximum.result
    limit = limit_of(model, objective.recession)
    if limit is None:
        summaries, warnings = parameter_summaries(design, fields), []
    else:
        bounds = profile_bounds(model, maximum, limit, _z(model)) if model.survey is None else None
        summaries = limiting_summaries(design, fields, limit, bounds)
        warnings = [limit_warning(design, summaries, limit)]
    result = Result(
        model=model_summary(design),
        parameters=summaries,
        diagnostics=Diagnostics(converged=True, iterations=top.steps),
        **inference.criteria,
        parallel_test=parallel_tests(
            design, objective.parameters(top.theta), top.value, parallel_map, limit=limit
        )
        if model.test_parallel
        else None,
        warnings=[*data_warnings(design), *warnings, *inference.warnings(summaries)],
    )
    far = replace(maximum, result=replace(top, theta=top.theta + objective.shift))
    parameters, root = objective.parameters(far.result.theta), _covariance_root(model, far)
    return Fit(
        model,
        result,
        parameters,
        covariance_root=root,
        continuum=with_design_effect(design, continuum_of(maximum)),
        limit=limit,
    )


@dataclass(frozen=True)
class _Inference:
    maximum: Maximum  # whose inverse information is the covariance
    fields: dict[str, Floats]  # of the parameters' summaries
    criteria: dict[str, Any]  # the result's fields that rest on a likelihood
    warnings: Callable[[list[ParameterSummary]], list[FitWarning]]


def _by_likelihood(design: Design, maxima: list[Maximum]) -> _Inference:
    model, z = design.model, _z(design.model)
    maxima, slope_ends = _profiled(model, maxima, z)
    top, size = maxima[0].result, maxima[0].objective.free_parameters
    estimates = _estimates(model, maxima[0])
    errors = np.linalg.norm(_covariance_root(model, maxima[0]), axis=1)
    rivals = [one for one in maxima[1:] if one.result.value > top.value - z * z / 2]
    ends = _wald_intervals(model, [maxima[0], *rivals], top.value - z * z / 2)
    ends[:, [parameter.kind == "b" for parameter in model_parameters(model)]] = slope_ends
    p_values = 2 * special.ndtr(-np.abs(estimates / errors))
    fields = {"estimate": estimates, "se": errors, "lower": ends[0], "upper": ends[1], "p_value": p_values}
    criteria = {
        "log_likelihood": top.value,
        "aic": 2 * size - 2 * top.value,
        "bic": math.log(design.observations) * size - 2 * top.value,
    }

    def warnings(summaries: list[ParameterSummary]) -> list[FitWarning]:
        return [*_rival_warnings(model, summaries, top.value, rivals), *interval_warnings(summaries)]

    return _Inference(maxima[0], fields, criteria, warnings)


def _by_survey(design: Design, maximum: Maximum) -> _Inference:
    """A weighted likelihood gives estimates, but no profile, AIC or likelihood ratio."""
    model, maximum = design.model, linearised(design, maximum)
    errors = np.linalg.norm(_covariance_root(model, maximum), axis=1)
    fields = t_inference(model, _estimates(model, maximum), errors)
    return _Inference(maximum, fields, {}, lambda _: list(survey_warnings(design)))


def _z(model: Model) -> float:
    return -float(special.ndtri((1 - model.interval) / 2))


def separated(design: Design, parallel_map: Map = map) -> list[str]:
    """The terms whose size the data alone leave unbounded. Group terms and empty categories are ignored."""
    model, cells = free_columns(design.model, design.cells)
    if model.thresholds_by is not None and model.groups:  # which may be all that shows a set's d
        model, predictors = drop_columns(
            model, cells.predictors, lambda _column, kind, _term: kind == "b_disc"
        )
        cells = replace(cells, predictors=predictors)
    structure = model.structure
    if not counts_by_set(structure, cells)[possible_cells(structure)].all():
        structure = without_empty_categories(replace(structure, thresholds="flexible"), cells)
    if not len(fitted_cuts(structure)) or not (model.b or model.b_cs or model.b_disc):
        return []
    cells = replace(cells, predictors=replace(cells.predictors, groups=()))
    found = diagnose(local_maximum(Objective.of(structure, cells, parallel_map)), terms_of(model))
    return found.terms if found is not None and found.kind in ("separation", "disc") else []


def _profiled(model: Model, maxima: list[Maximum], z: float) -> tuple[list[Maximum], Floats]:
    """The maxima with any higher ones that the profiles come upon, and the slopes' intervals."""
    while True:
        try:
            return maxima, profile_intervals(maxima, z)
        except HigherPoint as higher:
            maxima = restarted(maxima, higher.objective, higher.theta)
            require_estimate(model, maxima[0])


def _estimates(model: Model, maximum: Maximum) -> Floats:
    return flatten(model, maximum.objective.parameters(maximum.result.theta))[0]


def _covariance_root(model: Model, maximum: Maximum) -> Floats:
    return flatten(model, maximum.objective.tangents(maximum.result.theta, maximum.result.inverse.root.T)).T


@np.errstate(all="ignore")
def _wald_intervals(model: Model, maxima: list[Maximum], level: float) -> Floats:
    """(2, parameters): the range over which the quadratic approximation at any maximum is above `level`."""
    ends = []
    for maximum in (one for one in maxima if one.result.converged):
        z = np.sqrt(2 * (maximum.result.value - level))
        margin = z * np.linalg.norm(_covariance_root(model, maximum), axis=1)
        ends += [_estimates(model, maximum) - margin, _estimates(model, maximum) + margin]
    return np.array([np.fmin.reduce(ends), np.fmax.reduce(ends)])


def interval_warnings(summaries: list[ParameterSummary]) -> list[FitWarning]:
    unbounded = [one.name for one in summaries if one.estimate is not None and None in (one.lower, one.upper)]
    names = listing(unbounded, among=[summary.name for summary in summaries] if unbounded else ())
    message = (
        f"The likelihood of {names} is so flat or so ragged on one side that no end of the "
        "interval was found there. That end is null, and the standard error understates the doubt. Use a "
        'simpler model, or `method: "nuts"`, whose priors bound it.'
    )
    return [FitWarning(code="unbounded_interval", message=message)] if unbounded else []


@np.errstate(all="ignore")
def _rival_warnings(
    model: Model, summaries: list[ParameterSummary], top: float, rivals: list[Maximum]
) -> list[FitWarning]:
    if not rivals:
        return []
    rival, there = rivals[0].result, _estimates(model, rivals[0])
    estimates, errors = np.array([[summary.estimate, summary.se] for summary in summaries], float).T
    moved = int(np.nan_to_num(np.abs(there - estimates) / errors).argmax())
    name, here = quote(summaries[moved].name, parameter_names(model)), f"{estimates[moved]:.3g}"
    where = (
        f"has another maximum, where {name} is {there[moved]:.3g} and not {here}"
        if rival.converged
        else f"rises again towards the edge of the model, as {name} moves far from {here}"
    )
    message = (
        f"The likelihood {where}. The log-likelihood there is only {top - rival.value:.2f} lower, so the "
        "data hardly choose between the two. The slopes' intervals cover both, but standard errors, p-values "
        "and predictions describe the highest maximum alone. Look for outlying rows, or use a simpler model."
    )
    return [FitWarning(code="multimodal", message=message)]
