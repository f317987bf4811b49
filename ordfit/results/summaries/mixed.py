"""A maximum-likelihood fit with random effects: estimates, errors, intervals and the effects themselves."""

import math
from collections.abc import Callable
from dataclasses import fields, replace
from itertools import count, product

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ordfit.arrays import Floats, Map
from ordfit.inference.diagnostics.convergence import Summaries
from ordfit.inference.mixed.effects import TermEffects, conditional_effects
from ordfit.inference.mixed.profiles import HigherMaximum, MarginalRegion, Quantity
from ordfit.inference.ml.limit import Limit
from ordfit.inference.run import stopping_point
from ordfit.model.design.design import Design
from ordfit.model.parameters import flatten, model_parameters
from ordfit.results.fit import Fit
from ordfit.results.schema import Diagnostics, Result
from ordfit.results.summaries.infinite import limit_of, limit_warning, limiting_summaries
from ordfit.results.summaries.mixed_estimate import MixedEstimate, has_random_effects, shared_map
from ordfit.results.summaries.mixed_warnings import mixed_warnings
from ordfit.results.summaries.ml import fit_ml, interval_warnings
from ordfit.results.summaries.overview import model_summary, parameter_summaries
from ordfit.results.summaries.parallel_slopes import parallel_tests
from ordfit.results.summaries.survey_smooths import with_design
from ordfit.results.summaries.warnings import data_warnings

_USUAL_STEPS = (
    15  # evaluations of the search, beside four for each parameter; these move only the progress bar
)
_DISTANT_ORIGIN = (
    100.0  # how much a level's effects may cancel before single precision loses digits that show
)


def fit_by_ml(design: Design, parallel_map: Map, progress: Callable[[float], None] = lambda _: None) -> Fit:
    """With or without random effects. Raises FitError where no finite estimate exists."""
    if not has_random_effects(design.model):
        return fit_ml(design, parallel_map)
    model, stop, evaluations = design.model, stopping_point(parallel_map), count()
    expected = _USUAL_STEPS + 4 * len(model_parameters(model))

    def check() -> None:
        stop()
        progress(-math.expm1(-2 * next(evaluations) / expected))

    z = -float(special.ndtri((1 - model.interval) / 2))
    estimate = MixedEstimate.of(model, design.cells, model.quadrature, parallel_map, check)
    ceiling = estimate.maximum.ceiling
    while True:
        try:
            profiled = _profile_ends(estimate, z, ceiling)
            return with_design(design, _assembled(design, estimate, profiled, z, parallel_map))
        except HigherMaximum as higher:
            better = estimate.restarted(higher.phi)
            estimate, ceiling = better or estimate, better.maximum.ceiling if better else np.inf


def _assembled(design: Design, estimate: MixedEstimate, profiled: Floats, z: float, parallel_map: Map) -> Fit:
    model, maximum, parameters = design.model, estimate.maximum, estimate.parameters
    effects = conditional_effects(estimate.problem, maximum, estimate.phi, estimate.mode)
    root, values = _covariance_root(estimate, effects), flatten(model, parameters)[0]
    errors = np.linalg.norm(root, axis=1)
    ends = values + np.outer([-z, z], errors)
    errors[errors == 0] = np.nan  # on the boundary, where no normal approximation holds
    ends[:, _profiled_places(estimate)] = profiled
    is_tested = np.array([one.block.constraint in ("thresholds", "real") for one in model_parameters(model)])
    p_values = np.where(is_tested, 2 * special.ndtr(-np.abs(values / errors)), np.nan)
    figures = {"estimate": values, "se": errors, "lower": ends[0], "upper": ends[1], "p_value": p_values}
    if (limit := _limit(estimate)) is None:
        summaries, warnings = parameter_summaries(design, figures), []
    else:
        summaries = limiting_summaries(design, figures, limit, _one_sided_ends(estimate, limit, z))
        warnings = [limit_warning(design, summaries, limit)]
    top, free = maximum.top.value, len(estimate.phi)
    tests = None
    if model.test_parallel:
        tests = parallel_tests(design, parameters, top, parallel_map, maximum.points, limit)
    result = Result(
        model=model_summary(design).model_copy(update={"quadrature": maximum.points}),
        parameters=summaries,
        diagnostics=Diagnostics(converged=True, iterations=maximum.steps),
        log_likelihood=top,
        aic=2 * free - 2 * top,
        bic=math.log(design.observations) * free - 2 * top,
        parallel_test=tests,
        warnings=[
            *data_warnings(design),
            *warnings,
            *mixed_warnings(design, estimate, summaries),
            *interval_warnings(summaries),
        ],
    )
    in_groups = list(zip(effects, estimate.problem.to_user, strict=True))[: len(model.groups)]
    return Fit(
        model,
        result,
        parameters,
        covariance_root=root,
        limit=limit,
        effect_roots=tuple(_stored(own.root, to_user) for own, to_user in in_groups),
        loadings=tuple(own.loadings for own, _ in in_groups),
        groups=tuple(_effect_summaries(own, z) for own, _ in in_groups),
    )


def _covariance_root(estimate: MixedEstimate, effects: list[TermEffects]) -> Floats:
    """Its columns are the first of each term's root: those of phi, and of the penalised coefficients."""
    problem, phi, model = estimate.problem, estimate.phi, estimate.model
    axes = np.pad(estimate.maximum.root.T, [(0, sum(len(curve.columns) for curve in model.smooths)), (0, 0)])

    def tangents(quantity: Quantity) -> Floats:
        value, gradient = quantity.at(phi)
        return axes @ gradient * (quantity.lowest < value < quantity.highest)

    fixed = problem.objective.tangents(estimate.far_theta, problem.theta(axes))
    return flatten(model, estimate.joined(fixed, tangents, [own.root[..., : len(axes)] for own in effects])).T


def _profiled_places(estimate: MixedEstimate) -> list[int]:
    """Among the parameters: each `b` but those of smooths, then the SDs and correlations in their order."""
    every = model_parameters(estimate.model)
    slopes = np.flatnonzero([one.kind == "b" for one in every])[_profiled_slopes(estimate)]
    return [*slopes, *np.flatnonzero([one.block.constraint in ("positive", "correlation") for one in every])]


def _profiled_slopes(estimate: MixedEstimate) -> list[int]:
    """A spline's coefficients mean nothing one by one, and are not worth a profile."""
    return [j for j, column in enumerate(estimate.model.b) if not column.is_spline]


def _profile_ends(estimate: MixedEstimate, z: float, ceiling: float) -> Floats:
    """(2, `_profiled_places`), lower ends first."""
    problem, model, maximum = estimate.problem, estimate.model, estimate.maximum
    finer = [points for points in estimate.rules if points > maximum.points]
    on_the_boundary = replace(maximum, top=replace(maximum.top, phi=estimate.phi))
    region = MarginalRegion(problem.likelihood, on_the_boundary, z, finer, ceiling)

    def ends(quantities: list[Quantity]) -> Floats:
        found = shared_map(problem)(lambda task: region.end(*task), list(product(quantities, (-1, 1))))
        return np.array(list(found)).reshape(-1, 2)

    sds = [ends(problem.sds(term)) for term in range(len(problem.terms))]
    # If either SD can be 0, any correlation fits.
    correlations = [
        ends([quantity]) if sds[term][list(pair), 0].all() else np.array([[-1.0, 1.0]])
        for term in range(len(model.groups))
        for pair, quantity in problem.correlations(term).items()
    ]
    slopes = zip(estimate.fixed_model.b, problem.objective.slope_rows, strict=True)
    first = ends([problem.coefficient(row) for column, row in slopes if not column.is_spline])
    return np.vstack([first, *sds[: len(model.groups)], *correlations, *sds[len(model.groups) :]]).T


def _limit(estimate: MixedEstimate) -> Limit | None:
    if (recession := estimate.problem.objective.recession) is None:
        return None
    return limit_of(estimate.model, replace(recession, directions=estimate.widened(recession.directions)))


def _one_sided_ends(estimate: MixedEstimate, limit: Limit, z: float) -> Floats:
    """(parameters,): the finite end of the interval of each that is infinite, and otherwise NaN."""
    problem, objective = estimate.problem, estimate.problem.objective
    region = MarginalRegion.before_limit(problem.without_limit(), estimate.maximum, objective, z)
    units = objective.scaling.undo(objective.scaled(np.eye(objective.layout.size)))
    rows, limits = flatten(estimate.model, estimate.widened(units)).T, limit.limits(limit.directions)
    ends = np.full(len(limits), np.nan)
    for place in np.flatnonzero(np.isinf(limits)):
        ends[place] = region.end(problem.coefficient(rows[place]), -1 if limits[place] > 0 else 1)
    return ends


def _effect_summaries(effects: TermEffects, z: float) -> Summaries:
    modes, sds = effects.modes.ravel(), effects.conditional_sds.ravel()
    blank = Summaries(*np.full((len(fields(Summaries)), len(modes)), np.nan))
    return replace(blank, estimate=modes, se=sds, lower=modes - z * sds, upper=modes + z * sds)


def _stored(root: Floats, to_user: Floats) -> NDArray[np.floating]:
    """Far from its columns' origin a level's effects are large and all but cancel, so need more digits."""
    cancellation = np.abs(np.linalg.inv(to_user)) @ np.abs(to_user)
    return root if cancellation.max() > _DISTANT_ORIGIN else root.astype(np.float32)
