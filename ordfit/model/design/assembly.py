"""Puts a model together from its formula and its rows, checking each size before it is spent."""

import secrets
from collections import Counter
from collections.abc import Sequence
from math import prod
from typing import Any

from ordfit.arrays import Floats
from ordfit.data.labels import Label
from ordfit.data.request_table import RequestTable
from ordfit.data.table import Table
from ordfit.errors import Faults
from ordfit.families.structure import Structure
from ordfit.likelihood.blocks import SLOPE_BLOCKS, SlopeBlock
from ordfit.likelihood.values import GroupRows, Predictors
from ordfit.limits import Limits
from ordfit.model.design.coding import CodedTerm, Coder
from ordfit.model.design.continuous import in_intervals
from ordfit.model.design.count_columns import stack_counts
from ordfit.model.design.encoding import threshold_set, total_offset
from ordfit.model.design.fitted_rows import FittedRows, read_rows
from ordfit.model.design.formulas import read_formulas
from ordfit.model.design.monotonic import check_monotonic
from ordfit.model.design.preparation import prepare
from ordfit.model.design.threshold_sets import read_threshold_sets
from ordfit.model.frame import ModelFrame
from ordfit.model.methods import METHODS
from ordfit.model.parameters import parameter_names
from ordfit.model.request import JobRequest, ModelRequest
from ordfit.model.spec import Group, Model, SamplerSettings
from ordfit.model.survey import Survey
from ordfit.model.survey_columns import read_survey, survey_columns
from ordfit.model.terms.category_specific import CategorySpecific
from ordfit.model.terms.group import GroupTerm
from ordfit.model.validation.contrasts import check_contrasts
from ordfit.model.validation.size_of_names import check_group_names
from ordfit.wording import child, listing, quote

_SEEDS = 2**31  # so that a drawn seed fits a signed 32-bit integer


def assemble(
    request: ModelRequest,
    table: Table,
    limits: Limits,
    faults: Faults,
    observed: bool,
    screen: bool = True,
    survey: Survey | None = None,
) -> tuple[Model, Predictors, FittedRows]:
    """The model, as yet without priors, and its design matrices at the cells.

    Unless the response is `observed`, as in a simulation, it is not read. Without `screen`, columns
    are not searched for non-answers. `survey` is that of a whole sample, if these rows are a part of one.
    """
    stored = isinstance(request, JobRequest) and request.dataset is not None
    data = RequestTable(table, "/dataset" if stored else "/data")
    formulas = read_formulas(request, data, limits, observed)
    used = [formulas.response, *formulas.predictors, *filter(None, [formulas.weights])]
    request = request.model_copy(update={"weights": formulas.weights})
    numeric = [name for name, takes in formulas.takes.items() if "numbers" in takes]
    named = [*used, *formulas.count_columns, *request.keep, *survey_columns(request)]
    request, data = prepare(request, data, named, numeric)
    if formulas.count_columns:
        data = stack_counts(request, formulas, data, limits, observed)
        levels = request.levels | {formulas.response: list(formulas.count_columns)}
        request = request.model_copy(update={"levels": levels})
    if observed and survey is None:
        survey = read_survey(request, data)
    fitted = read_rows(request, formulas, data, limits, observed, screen, survey)
    frame, formula = fitted.frame, formulas.formula

    check_contrasts(request, formulas.response, data, frame, observed)
    check_monotonic(request, formulas, fitted, observed)
    sets = read_threshold_sets(request, formulas, fitted, limits, observed)
    coder = Coder(fitted, request.contrasts)
    terms = [*coder.code(formula.terms, intercept=True), *coder.code(formulas.disc.terms, intercept=True)]
    group_terms = [coder.code(group.terms, group.intercept) for group in formulas.groups]
    _check_widths(terms, group_terms, formulas.groups, fitted, limits)
    check_group_names(formulas.groups, frame, limits)
    if observed:
        every_term = [*terms, *(coded for own in group_terms for coded in own)]
        _check_levels(request, frame, every_term, formulas.thresholds_by)

    slopes: dict[str, Any] = {}
    matrices: dict[str, Floats] = {}
    for block in SLOPE_BLOCKS:
        slopes[block.kind], matrices[block.matrix] = coder.columns(_in_block(terms, block))
    offsets = tuple(coder.learn(offset)[0] for offset in formula.offsets)
    groups, rows = [], []
    for group, coded in zip(formulas.groups, group_terms, strict=True):
        level, members, labels = group.learn_levels(frame, limits)
        columns, z = coder.columns(coded, group.intercept)
        correlated = group.correlated and len(columns) > 1
        groups.append(
            Group(group.name, group.variables, members, labels, columns, correlated, target=group.target)
        )
        rows.append(GroupRows(level, z, len(labels), correlated, group.target))

    sampler = request.sampler.model_dump()
    sampler["seed"] = secrets.randbelow(_SEEDS) if request.sampler.seed is None else request.sampler.seed
    model = Model(
        structure=Structure(request.family, request.link, len(fitted.categories), request.thresholds, sets),
        formula=request.formula,
        disc=request.disc,
        response=formulas.response,
        categories=fitted.categories,
        weights=request.weights,
        method=request.method,
        center=request.center,
        prior_only=request.prior_only,
        interval=request.interval,
        test_parallel=request.test_parallel,
        test_terms=request.test_terms,
        quadrature=request.quadrature,
        sampler=SamplerSettings(**sampler),
        variables=tuple(frame.variables.values()),
        **slopes,
        offsets=offsets,
        groups=tuple(groups),
        priors={},
        missing_values={name: tuple(own) for name, own in request.missing_values.items() if name in used},
        survey=survey,
        thresholds_by=formulas.thresholds_by,
    )
    model, fitted = in_intervals(request, model, fitted, limits, observed)
    _check_names(model, faults)
    predictors = Predictors(
        **matrices,
        offset=total_offset(frame, offsets),
        groups=tuple(rows),
        threshold_set=threshold_set(model, frame),
    )
    return model, predictors, fitted


def _in_block(terms: Sequence[CodedTerm], block: SlopeBlock) -> list[CodedTerm]:
    return [coded for coded in terms if coded.term.target == block.target]


def _check_widths(
    terms: Sequence[CodedTerm],
    group_terms: Sequence[Sequence[CodedTerm]],
    groups: Sequence[GroupTerm],
    fitted: FittedRows,
    limits: Limits,
) -> None:
    width = sum(coded.width for coded in terms)
    if terms:
        widest = max(terms, key=lambda coded: coded.width).term.name
        advice = f"The widest term is {quote(widest)}. A column with many levels suits a group term, (1 | g)."
        limits.check("design_columns", width, "/formula", "The model has {} design columns", advice)
    thresholds = len(fitted.categories) - 1
    coefficients = sum(
        prod(block.shape(coded.width, thresholds))
        for block in SLOPE_BLOCKS
        for coded in _in_block(terms, block)
    )
    advice = f"Each {CategorySpecific.function}() column has one at every threshold."
    limits.check("coefficients", coefficients, "/formula", "The model has {} coefficients", advice)
    for group, coded_terms in zip(groups, group_terms, strict=True):
        coefficients = sum(coded.width for coded in coded_terms) + (1 if group.intercept else 0)
        subject = f"The group term of {quote(group.name)} has {{}} coefficients"
        limits.check("group_coefficients", coefficients, "/formula", subject)
        width += coefficients
    subject, advice = "The design has {} cells (distinct rows × columns)", "Use fewer terms or fewer rows."
    limits.check("design_cells", width * fitted.frame.rows, "/formula", subject, advice)


def _check_levels(
    request: ModelRequest, frame: ModelFrame, terms: Sequence[CodedTerm], thresholds_by: str | None
) -> None:
    """A factor needs rows at its reference and at another level. A prior can fill the rest."""
    with_reference = {one.variable for coded in terms for one in coded.components if one.takes == "levels"}
    in_terms = {name for coded in terms for one in coded.components for name in one.variables}
    faults = Faults()
    for name, variable in frame.variables.items():
        if variable.kind != "category":
            continue
        pointer, absence = child("/levels", name), f"No observation has {quote(name)} at"
        # One threshold set is a plain model, as in a split that holds one item of a questionnaire.
        only_names_sets = name == thresholds_by and name not in in_terms
        if len(variable.levels) - len(variable.empty) == 1 and not only_names_sets:
            detail = f"Column {quote(name)} has only the level {quote(variable.levels[frame.codes[name][0]])}"
            faults.add("/formula", f"{detail}, so it has no effect to estimate. Leave it out of the model.")
        elif name in with_reference and variable.levels[0] in variable.empty:
            detail = f"{absence} {quote(variable.levels[0])}, the reference for all its other levels."
            faults.add(pointer, f"{detail} Put a level that the data show first.")
        elif variable.empty and not METHODS[request.method].has_priors:
            detail = f"{absence} {listing(variable.empty)}, so maximum likelihood has no estimate there."
            faults.add(pointer, f'{detail} List only the levels that the data show, or use "method": "nuts".')
    faults.stop()


def _check_names(model: Model, faults: Faults) -> None:
    shared = _repeated(parameter_names(model))
    for group in model.groups:
        if len(group.variables) > 1:
            shared += [f"{group.name}={level}" for level in _repeated(group.levels)]
    if shared:
        detail = f"The model has {listing(shared, most=5)} twice. Remove the repeated term; or, if two"
        faults.add("/formula", f"{detail} different things get one name, rename a column or a level.")


def _repeated(names: Sequence[Label]) -> list[Label]:
    return [name for name, count in Counter(names).items() if count > 1]
