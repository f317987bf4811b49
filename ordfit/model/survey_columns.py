"""Reads and checks the columns that a request's `survey` names."""

from dataclasses import replace

import numpy as np

from ordfit.arrays import Floats, Ints
from ordfit.data.column import Mask
from ordfit.data.request_table import RequestTable
from ordfit.data.table import Table
from ordfit.errors import Fault, Faults, InvalidInput
from ordfit.likelihood.collapse import representatives, totals
from ordfit.model.methods import METHODS
from ordfit.model.request import ModelRequest
from ordfit.model.spec import Model
from ordfit.model.survey import Survey
from ordfit.wording import listing, quote

_SAME_POPULATION = 1e-6  # relative: what single precision in a file may lose
_OUTSIDE = "Give a row that is outside the sample the weight 0."


def survey_columns(request: ModelRequest) -> list[str]:
    return [] if request.survey is None else Survey(**request.survey.model_dump()).columns


def check_survey_fields(request: ModelRequest, table: Table, faults: Faults) -> None:
    """What can be said before the formula is read."""
    assert request.survey is not None
    if METHODS[request.method].has_draws:
        detail = "A survey's design gives standard errors, and no posterior, so `survey` needs"
        advice = "To sample, leave `survey` out and model the design, as in y ~ x + stratum + (1 | cluster)."
        faults.add("/survey", f'{detail} "method": "ml". {advice}')
    for field, name in request.survey.model_dump(exclude_none=True).items():
        if name not in table:
            faults.add(f"/survey/{field}", f"For `survey.{field}`, {RequestTable(table, '').absence(name)}")
    faults.stop()


def read_survey(request: ModelRequest, data: RequestTable) -> Survey | None:
    """From every row, whether or not the model can use it."""
    if request.survey is None:
        return None
    survey = Survey(**request.survey.model_dump())
    if survey.weights is not None and survey.weights == request.weights:
        detail = f"{quote(survey.weights)} cannot hold both counts and sampling weights."
        raise InvalidInput(Fault("/weights", f"{detail} For sampling weights, give `survey.weights` alone."))
    counts = _counts(request.weights, data.table)
    rows = _sampled_rows(survey, data, counts != 0)
    if not len(rows):
        return survey  # the reader of the fitted rows says why none is left
    if len(rows) < len(counts):
        data, counts = replace(data, table=data.table.take(rows)), counts[rows]
    if survey.strata is not None:
        column = data.table[survey.strata]
        survey = replace(survey, levels=replace(column, ordered=False).take(slice(None)).levels())
    stratum = survey.stratum_of(data.table)
    sampled = _units_by_stratum(survey, data.table, stratum, counts)
    fractions = _fractions(survey, data, stratum, sampled)
    return replace(
        survey, sampled=tuple(sampled.astype(np.int64).tolist()), fractions=tuple(fractions.tolist())
    )


def with_domain(model: Model, fitted: Table) -> Model:
    """Counts the strata and units of the fitted rows, and refuses a design that gives no variance."""
    survey = model.survey
    if survey is None:
        return model
    units = _units_by_stratum(survey, fitted, survey.stratum_of(fitted), _counts(model.weights, fitted))
    survey = replace(survey, fitted_strata=int(np.count_nonzero(units)), fitted_units=int(units.sum()))
    faults = Faults()
    _check_model(model, survey, faults)
    _check_variance(survey, units > 0, faults)
    faults.stop()
    return replace(model, survey=survey)


def _counts(name: str | None, table: Table) -> Floats:
    """Faulty counts are refused later. A missing one stands for an observation at least."""
    if name is None:
        return np.ones(len(table))
    counts = table[name].numbers()
    return np.where(np.isfinite(counts) & (counts >= 0), np.ceil(counts), 1.0)


def _sampled_rows(survey: Survey, data: RequestTable, is_counted: Mask) -> Ints:
    """A row of weight 0 may lack its place in the design, and is then no part of it."""
    faults, is_placed = Faults(), is_counted.copy()
    for column in survey.columns:
        data.check_usable(column)
    if (name := survey.weights) is not None:
        weights = data.numbers(name, f"Sampling weights are numbers. {_OUTSIDE}")
        advice = f"A sampling weight says how much of the population a row stands for. Correct it. {_OUTSIDE}"
        with faults.gathering():
            data.refuse(name, is_counted & (weights < 0), "is negative", advice)
        with faults.gathering():
            data.refuse(name, is_counted & np.isnan(weights), "is missing", f"Fill it in. {_OUTSIDE}")
    needed = is_counted & survey.has_weight(data.table)
    advice = "The errors depend on every row's place in the design, so fill it in, or remove the row."
    for name in filter(None, (survey.strata, survey.cluster, survey.fpc)):
        is_placed &= ~data.table[name].missing()
        with faults.gathering():
            data.refuse(name, needed & data.table[name].missing(), "is missing", advice)
    faults.stop()
    return np.flatnonzero(is_placed)


def _units_by_stratum(survey: Survey, table: Table, stratum: Ints, counts: Floats) -> Floats:
    strata = max(len(survey.levels), 1)
    if survey.cluster is None:
        return totals(stratum, counts, strata)
    first = representatives(*survey.cluster_of(table, stratum))
    return totals(stratum[first], np.ones(len(first)), strata)


def _fractions(survey: Survey, data: RequestTable, stratum: Ints, sampled: Floats) -> Floats:
    """As in R's `survey`, the column holds populations if any value is above 1, and otherwise fractions."""
    name = survey.fpc
    if name is None:
        return np.zeros(len(sampled))
    units, place = _units(survey), "each stratum" if survey.strata else "the population"
    meaning = f"`survey.fpc` holds the number of {units} in {place}, or else the share that was sampled."
    values = data.numbers(name, meaning)
    data.refuse(name, values <= 0, "is not positive", meaning)
    largest = np.zeros(len(sampled))
    np.maximum.at(largest, stratum, values)
    varies = values < largest[stratum] * (1 - _SAME_POPULATION)
    advice = (
        "Give one value for each stratum." if survey.strata else "If it differs by stratum, give `strata`."
    )
    data.refuse(name, varies, "is below its value elsewhere in the same stratum", f"{meaning} {advice}")
    if largest.max() <= 1:
        return largest
    too_few = (largest < sampled * (1 - _SAME_POPULATION))[stratum]
    data.refuse(name, too_few, f"is below the number of {units} that were sampled", meaning)
    return np.minimum(sampled / largest, 1)


def _check_model(model: Model, survey: Survey, faults: Faults) -> None:
    if model.response in survey.columns:
        faults.add(
            "/survey", f"{quote(model.response)} is the response, so it cannot describe the design too."
        )
    if model.groups:
        faults.add(
            "/survey",
            "Group terms and `survey` are two ways to allow for clusters, and one weight for each row cannot "
            "serve a model of both levels. Take the group terms out and name the outermost grouping in "
            "`survey.cluster`, or leave `survey` out.",
        )
    if model.smooths and model.test_parallel:
        detail = "Beside s(), parallel slopes are tested by likelihood ratio, which a survey does not give."
        faults.add("/test_parallel", f"{detail} Use a spline of fixed size, such as ns(x, 4).")


def _check_variance(survey: Survey, is_fitted: Mask, faults: Faults) -> None:
    unit, is_sample = _units(survey).removesuffix("s"), is_fitted & (np.array(survey.fractions) < 1)
    lonely = np.flatnonzero(is_sample & (np.array(survey.sampled) == 1)).tolist()
    if lonely and survey.strata is not None:
        names = listing([survey.levels[index] for index in lonely])
        where = f"{'stratum' if len(lonely) == 1 else 'each of the strata'} {names}"
        faults.add(
            "/survey/strata",
            f"Column {quote(survey.strata)} has only one {unit} in {where}, and a variance needs two. Merge "
            f"such a stratum with a similar one. If its {unit} was certain to be sampled, give it a "
            "population of 1 in `survey.fpc`.",
        )
    elif not is_sample.any():
        detail = "By `survey.fpc` the whole population was sampled, so every standard error would be 0."
        faults.add("/survey/fpc", f"{detail} Leave it out, to ask about the process behind the population.")
    elif survey.df < 1:
        within = " of each stratum" if survey.strata else ""
        detail = (
            f"The fitted rows lie in one {unit}{within}, which leaves no degrees of freedom for a variance."
        )
        faults.add("/survey", f"{detail} Fit rows from more {unit}s, or merge strata.")


def _units(survey: Survey) -> str:
    return "observations" if survey.cluster is None else "clusters"
