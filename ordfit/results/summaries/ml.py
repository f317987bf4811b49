"""A maximum-likelihood fit: estimates with their errors and intervals, or the reason why there are none."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from ordfit.arrays import Floats, Map
from ordfit.errors import FitError
from ordfit.inference.ml.maximum import Maximum, local_maximum, maximise_likelihood, restarted
from ordfit.inference.ml.objective import Objective
from ordfit.inference.ml.profiles import HigherPoint, profile_intervals
from ordfit.inference.ml.separation import diagnose
from ordfit.likelihood.threshold_sets import counts_by_set, fitted_cuts, possible_cells
from ordfit.model.design.design import Design
from ordfit.model.empty_categories import without_empty_categories
from ordfit.model.free_columns import free_columns
from ordfit.model.parameters import flatten, model_parameters, parameter_names
from ordfit.model.spec import Model
from ordfit.results.fit import Fit
from ordfit.results.schema import Diagnostics, FitWarning, ParameterSummary, Result
from ordfit.results.summaries.ml_failures import explain, terms_of
from ordfit.results.summaries.overview import model_summary, parameter_summaries
from ordfit.results.summaries.parallel_slopes import parallel_tests
from ordfit.results.summaries.survey import linearised, survey_warnings, t_inference
from ordfit.results.summaries.warnings import data_warnings
from ordfit.wording import listing, quote

_LARGEST_LOG_FACTOR = 250.0  # past a factor of e²⁵⁰, a variance in the user's units overflows


def fit_ml(design: Design, parallel_map: Map) -> Fit:
    """Raises FitError where no finite estimate exists."""
    model = design.model
    if model.survey is not None:
        return _fit_survey(design, parallel_map)
    z = -float(special.ndtri((1 - model.interval) / 2))
    maxima, slope_ends = _maxima_and_profiles(design, z, parallel_map)
    top = maxima[0].result
    parameters, root = maxima[0].objective.parameters(top.theta), _covariance_root(model, maxima[0])
    estimates, errors = flatten(model, parameters)[0], np.linalg.norm(root, axis=1)
    rivals = [one for one in maxima[1:] if one.result.value > top.value - z * z / 2]
    ends = _wald_intervals(model, [maxima[0], *rivals], top.value - z * z / 2)
    ends[:, [parameter.kind == "b" for parameter in model_parameters(model)]] = slope_ends
    p_values = 2 * special.ndtr(-np.abs(estimates / errors))
    fields = {"estimate": estimates, "se": errors, "lower": ends[0], "upper": ends[1], "p_value": p_values}
    summaries = parameter_summaries(design, fields)
    tests = parallel_tests(design, parameters, top.value, parallel_map) if model.test_parallel else None
    result = Result(
        model=model_summary(design),
        parameters=summaries,
        diagnostics=Diagnostics(converged=True, iterations=top.steps),
        log_likelihood=top.value,
        aic=2 * len(top.theta) - 2 * top.value,
        bic=math.log(design.observations) * len(top.theta) - 2 * top.value,
        parallel_test=tests,
        warnings=[
            *data_warnings(design),
            *_rival_warnings(model, summaries, top.value, rivals),
            *_interval_warnings(summaries),
        ],
    )
    return Fit(model, result, parameters, covariance_root=root)


def _fit_survey(design: Design, parallel_map: Map) -> Fit:
    """A weighted likelihood gives estimates, but no profile, AIC or likelihood ratio."""
    model = design.model
    maximum = maximise_likelihood(Objective.of(model.structure, design.cells, parallel_map))[0]
    _require_estimate(model, maximum)
    top = maximum.result
    parameters, root = (
        maximum.objective.parameters(top.theta),
        _covariance_root(model, linearised(design, maximum)),
    )
    fields = t_inference(model, flatten(model, parameters)[0], np.linalg.norm(root, axis=1))
    result = Result(
        model=model_summary(design),
        parameters=parameter_summaries(design, fields),
        diagnostics=Diagnostics(converged=True, iterations=top.steps),
        parallel_test=parallel_tests(design, parameters, top.value, parallel_map)
        if model.test_parallel
        else None,
        warnings=[*data_warnings(design), *survey_warnings(design)],
    )
    return Fit(model, result, parameters, covariance_root=root)


def separated(design: Design, parallel_map: Map = map) -> list[str]:
    """The terms whose size the data alone leave unbounded. Group terms and empty categories are ignored."""
    model, cells = free_columns(design.model, design.cells)
    structure = model.structure
    if not counts_by_set(structure, cells)[possible_cells(structure)].all():
        structure = without_empty_categories(replace(structure, thresholds="flexible"), cells)
    if not len(fitted_cuts(structure)) or not (model.b or model.b_cs or model.b_disc):
        return []
    cells = replace(cells, predictors=replace(cells.predictors, groups=()))
    found = diagnose(local_maximum(Objective.of(structure, cells, parallel_map)), terms_of(model))
    return found.terms if found is not None and found.kind in ("separation", "disc") else []


def _maxima_and_profiles(design: Design, z: float, parallel_map: Map) -> tuple[list[Maximum], Floats]:
    """The maxima, highest first, and the slopes' intervals."""
    maxima = maximise_likelihood(Objective.of(design.model.structure, design.cells, parallel_map))
    while True:
        _require_estimate(design.model, maxima[0])
        try:
            return maxima, profile_intervals(maxima, z)
        except HigherPoint as higher:
            maxima = restarted(maxima, higher.objective, higher.theta)


def _require_estimate(model: Model, top: Maximum) -> None:
    if found := diagnose(top, terms_of(model)):
        raise explain(model, found)
    log_factors = (top.objective.disc_centring * top.result.theta)[top.objective.layout.b_disc]
    if abs(log_factors.sum()) > _LARGEST_LOG_FACTOR:
        farthest = model.b_disc[int(np.abs(log_factors).argmax())]
        raise FitError(
            "disc_origin",
            f"Thresholds and slopes are stated where the `disc` column {quote(farthest.name)} is 0. That is "
            "so far from its values that they are too large or too small to write down. Centre the column, "
            "as scale() does: the fitted probabilities stay the same.",
        )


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


def _interval_warnings(summaries: list[ParameterSummary]) -> list[FitWarning]:
    unbounded = [summary.name for summary in summaries if summary.lower is None or summary.upper is None]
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
