"""From a request to a checked study, before anything is queued."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from ordfit.analysis.hypotheses.parsing import Hypothesis, parse_hypothesis
from ordfit.analysis.power.request import DEFAULT_REPLICATES, PowerFromFit, PowerFromValues, PowerOptions
from ordfit.analysis.power.resampled import ResampledStudy
from ordfit.analysis.power.simulated import SimulatedStudy
from ordfit.analysis.power.study import Plan
from ordfit.analysis.simulation import stated_model, stated_parameters
from ordfit.arrays import Floats, Ints
from ordfit.data.table import Table
from ordfit.errors import Fault, Faults, InvalidInput
from ordfit.likelihood.blocks import EFFECT_CLASSES
from ordfit.likelihood.collapse import distinct_rows, representatives, totals
from ordfit.likelihood.values import Predictors
from ordfit.limits import Limits
from ordfit.model.design.design import Design
from ordfit.model.empty_categories import unfitted_parameters
from ordfit.model.free_columns import free_columns
from ordfit.model.methods import METHODS
from ordfit.model.parameters import model_parameters, parameter_names
from ordfit.model.priors.stated import parse_priors, with_priors
from ordfit.model.spec import Model, Prior, SamplerSettings
from ordfit.model.validation.identification import check_identified
from ordfit.model.validation.options import check_options, check_size
from ordfit.results.fit import StoredFit
from ordfit.wording import child, joined, listing, quote

_SEEDS = 2**31
_EFFECTS = tuple(f"{kind}[" for kind in EFFECT_CLASSES.values())
_UNUSED = {"predict", "test_parallel", "test_terms", "cross_validation", "keep"}
_NO_SURVEY = (
    "A model holds nothing of how alike a survey's clusters are, so data drawn from it would overstate the "
    "power. Start from a finished survey fit, as `job`; or leave out `survey`, and give the clusters a "
    "group term, such as (1 | school)."
)


def study_from_values(request: PowerFromValues, table: Table, limits: Limits) -> SimulatedStudy:
    faults = Faults()
    check_options(request, faults)
    if request.survey is not None:
        faults.add("/survey", _NO_SURVEY)
    if request.prior_only:
        faults.add("/prior_only", "A `prior_only` fit ignores the data, so no size gives it any power.")
    with faults.reporting():
        priors = parse_priors(request.priors)
    model, predictors, rows = stated_model(request, table, limits)
    kept = rows.kept.table
    counts = np.ones(len(kept)) if model.weights is None else kept[model.weights].numbers()
    pattern = _pattern(model, predictors, kept, rows.cell_of_row[rows.cell_of_row >= 0], counts)
    notes = kept.all_notes()
    if unused := request.model_dump(include=_UNUSED, exclude_defaults=True):
        notes.append(f"A power job has no use for {joined([f'`{name}`' for name in unused])}.")
    return _checked(model, *pattern, request.parameters, request, notes, priors, limits)


def study_from_fit(request: PowerFromFit, fit: StoredFit, limits: Limits) -> SimulatedStudy | ResampledStudy:
    """The estimates are taken as true: under `nuts`, the posterior means."""
    if detail := next(_obstacles(request, fit), None):
        raise InvalidInput(Fault("/job", detail))
    design, model, notes = fit.design, fit.model, []
    estimates = dict(zip(parameter_names(model), fit.draws.mean(axis=0).tolist(), strict=True))
    if model.is_continuous:
        model = replace(model, cuts=(), distinct_values=None)
        notes.append(
            f"The response is drawn as its {len(model.categories)} intervals, which carry nearly all the "
            "information of its values."
        )
    if not request.parameters:
        notes.append(
            "The fit's estimates are taken as true. A small study often overstates an effect, so give the "
            "smallest that would matter in `parameters`."
        )
    if model.survey is not None:
        return _resampled(design, model, estimates, request, notes, limits)
    pattern = _pattern(model, design.cells.predictors, design.table, design.cell_of_kept, design.row_counts)
    method = request.method or model.method
    # The fit's own, or else the defaults.
    priors: dict[str, Prior] | None = None if method == model.method else {}
    if request.sampler is not None:
        model = replace(model, sampler=SamplerSettings(0, **request.sampler.model_dump(exclude={"seed"})))
    model = replace(model, method=method)
    return _checked(model, *pattern, estimates | request.parameters, request, notes, priors, limits)


def _obstacles(request: PowerFromFit, fit: StoredFit) -> Iterator[str]:
    instead = "Send a simulation's body, with the values that you expect."
    if fit.model.survey is not None and request.method not in (None, fit.model.method):
        yield "A survey is fitted only by maximum likelihood. Leave out `method`."
    if fit.model.prior_only:
        yield f"This job sampled only the prior, so it has no estimates to take as true. {instead}"
    if fit.limit is not None:
        if fit.model.survey is not None:
            yield "This survey has infinite estimates, which its resamples would keep. Merge sparse levels."
        names = compress(parameter_names(fit.model), ~fit.limit.is_finite)
        if lacking := [name for name in names if name not in request.parameters]:
            yield (
                f"Separation leaves no finite estimate of {listing(lacking)} to take as true. Give the "
                "values that you expect in `parameters`."
            )
    cause = "This fit gives a category probability zero"
    if given := sorted(unfitted_parameters(fit.model).keys() & request.parameters):
        yield f"{cause}, so {listing(given)} can change nothing. {instead}"
    if request.method not in (None, fit.model.method) and any(one.empty for one in fit.model.structure.sets):
        yield f"{cause}, which `{request.method}` never does. {instead}"


def _resampled(
    design: Design,
    model: Model,
    estimates: dict[str, float],
    request: PowerFromFit,
    notes: Sequence[str],
    limits: Limits,
) -> ResampledStudy:
    survey = model.survey
    assert survey is not None
    if request.group != survey.cluster:
        detail = "This survey has no clusters, so the sizes count observations. Leave out `group`."
        if survey.cluster is not None:
            detail = f'The sizes must count this survey\'s clusters. Set "group": {quote(survey.cluster)}.'
        raise InvalidInput(Fault("/group", detail))
    note = (
        f"Each replicate resamples the survey's {'clusters' if request.group else 'observations'}, with "
        "their weights and responses. It takes no credit for strata or a finite population, and so errs "
        "towards less power."
    )
    plan = _plan(model, estimates | request.parameters, request, [*notes, note], limits)
    fitted_value = _hypothesis(model, request.hypothesis, estimates, limits).difference(estimates).item()
    rows = len(design.table) * plan.sizes[-1] // survey.fitted_units if request.group else len(design.table)
    _check_cells(rows, design.cells.predictors, child("/sizes", request.sizes.index(plan.sizes[-1])), limits)
    return ResampledStudy(design, fitted_value, plan)


def _pattern(
    model: Model, cells: Predictors, table: Table, cell_of_row: Ints, counts: Floats
) -> tuple[Table, Floats]:
    """The rows that differ in their predictors, and their counts."""
    distinct_of_cell, distinct = distinct_rows(cells)
    place = distinct_of_cell[cell_of_row]
    rows = table.take(representatives(place, len(distinct)))
    return rows.select(variable.name for variable in model.variables), totals(place, counts, len(distinct))


def _checked(
    model: Model,
    table: Table,
    counts: Floats,
    values: Mapping[str, float],
    options: PowerOptions,
    notes: Sequence[str],
    priors: Mapping[str, Prior] | None,
    limits: Limits,
) -> SimulatedStudy:
    """With `priors` None, the model keeps its own."""
    if options.group is not None and options.group not in model.groupings:
        known = f"It has {listing(model.groupings)}." if model.groups else "It has no group terms."
        raise InvalidInput(Fault("/group", f"This model has no grouping {quote(options.group)}. {known}"))
    study = SimulatedStudy(model, table, counts, _plan(model, values, options, notes, limits))
    largest, faults = study.plan.sizes[-1], Faults()
    _check_largest(study, child("/sizes", options.sizes.index(largest)), limits)
    # The pattern itself may be too small to identify anything, so a large study stands for the data.
    random = np.random.default_rng(0)
    sampled, cells, _ = study.drawn(study.pattern.covering(largest, random), random)
    with faults.reporting():
        check_identified(*free_columns(sampled, cells), faults)
        check_size(sampled, len(cells), limits)
    if priors is None:
        return study
    sampled = with_priors(sampled, cells, priors)
    groups = (
        replace(group, has_centred_priors=own.has_centred_priors)
        for group, own in zip(model.groups, sampled.groups, strict=True)
    )
    return replace(study, model=replace(model, priors=sampled.priors, groups=tuple(groups)))


def _plan(
    model: Model, values: Mapping[str, float], options: PowerOptions, notes: Sequence[str], limits: Limits
) -> Plan:
    limits.check(
        "categories", len(model.categories), "/levels", "The response has {} categories", "Merge some."
    )
    if model.monotonic and not METHODS[model.method].has_priors:
        raise InvalidInput(Fault("/method", 'Maximum likelihood cannot fit mo(). Use "method": "nuts".'))
    stated = {name: value for name, value in values.items() if not name.startswith(_EFFECTS)}
    if len(stated) < len(values):
        notes = [
            *notes,
            "Each replicate draws its own random effects, so those in `parameters` are not used.",
        ]
    _, used = stated_parameters(model, stated, np.random.default_rng(0))
    truth = {name: used[name] for name in parameter_names(model) if name in used}
    sizes, replicates = sorted(set(options.sizes)), options.replicates or DEFAULT_REPLICATES[model.method]
    subject, advice = "The job would make {} fits", "Ask for fewer sizes or replicates."
    limits.check("power_fits", len(sizes) * replicates, "/replicates", subject, advice)
    return Plan(
        truth=truth,
        hypothesis=_hypothesis(model, options.hypothesis, truth, limits),
        sizes=tuple(sizes),
        group=options.group,
        replicates=replicates,
        alpha=options.alpha,
        target=options.target,
        seed=secrets.randbelow(_SEEDS) if options.seed is None else options.seed,
        notes=tuple(notes),
    )


def _hypothesis(model: Model, text: str, truth: dict[str, float], limits: Limits) -> Hypothesis:
    hypothesis, detail = parse_hypothesis(text, truth, "/hypothesis", limits), None
    sds = {
        parameter.name for parameter in model_parameters(model) if parameter.block.constraint == "positive"
    }
    is_of_one_sd = len(hypothesis.names) == 1 and hypothesis.names[0] in sds
    if not np.isfinite(hypothesis.difference(truth)) or unfitted_parameters(model).keys() & hypothesis.names:
        detail = "This hypothesis has no finite value at the true parameters."
    elif is_of_one_sd and hypothesis.difference(dict.fromkeys(hypothesis.names, 0.0)) == 0:
        detail = "An SD cannot be below zero, so this is no test. Test it against a positive value."
    if detail:
        raise InvalidInput(Fault("/hypothesis", detail))
    return hypothesis


def _check_largest(study: SimulatedStudy, pointer: str, limits: Limits) -> None:
    size, pattern = study.plan.sizes[-1], study.pattern
    rows, observations = pattern.rows_at(size), size
    if study.plan.group is not None:
        limits.check("group_levels", size, pointer, "A replicate would have {} levels")
        observations = int(study.counts.sum()) * rows // len(study.counts)
    limits.check("observations", observations, pointer, "A replicate would have {} observations")
    _check_cells(min(observations, rows * len(study.model.categories)), pattern.predictors, pointer, limits)


def _check_cells(cells: int, like: Predictors, pointer: str, limits: Limits) -> None:
    width = sum(matrix.shape[1] for matrix in like.matrices)
    limits.check("rows", cells, pointer, "A replicate may have {} distinct rows")
    limits.check("design_cells", cells * width, pointer, "A replicate's design may have {} cells")
