"""A stored fit's scores on new rows whose responses are known."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from pydantic import Field

from ordfit.analysis.extrapolation import extrapolations
from ordfit.analysis.predictions.estimability import dependence, is_determined
from ordfit.analysis.scoring.pointwise import Outcomes, Scorer
from ordfit.analysis.scoring.summary import NO_CLUSTER, Sample, summarise
from ordfit.analysis.uncertainty import affordable_draws, uncertainty_of
from ordfit.arrays import Floats, Ints, Map
from ordfit.data.column import UNUSABLE, Column
from ordfit.data.labels import Lookup
from ordfit.data.markers import blank_table
from ordfit.data.request_table import RequestTable
from ordfit.data.table import Table
from ordfit.errors import Fault, InvalidInput
from ordfit.likelihood.collapse import distinct_rows
from ordfit.likelihood.probabilities import MOST_DRAWS, Groups, costs, unknown_terms, with_groups
from ordfit.likelihood.threshold_sets import declared_sets, rows_by_set
from ordfit.likelihood.values import Predictors
from ordfit.limits import Limits
from ordfit.model.design.continuous import interval_of
from ordfit.model.design.encoding import encode
from ordfit.model.design.fitted_rows import read_counts
from ordfit.model.formula.expansion import parse_response
from ordfit.model.request import DataRequest
from ordfit.model.spec import Model
from ordfit.results.fit import StoredFit
from ordfit.results.scores import Scores
from ordfit.wording import counted, listing, quote


class ScoresRequest(DataRequest):
    """Rows that the fit has not seen, with their responses: either `data` or `dataset`."""

    groups: Groups = Field("conditional", description="As for predictions.")
    draws: int | None = Field(
        None, ge=2, le=MOST_DRAWS, description="Posterior draws to use. Unless set, fewer for many rows."
    )


def score(
    fit: StoredFit, table: Table, request: ScoresRequest, limits: Limits, parallel_map: Map = map
) -> Scores:
    """A row that lacks a value is left out and counted. A value that the fit cannot take is refused."""
    model, pointer = fit.model, "/data" if request.dataset is None else "/dataset"
    given = blank_table(table, model.missing_values)
    data, counts, notes = _observations(model, RequestTable(given, pointer), limits)
    complete = _complete_rows(model, data, counts)
    unscored = np.nansum(counts) - counts[complete].sum()
    if lacking := int((counts != 0).sum()) - len(complete):
        notes.append(f"The scores leave out {counted(lacking, 'row')} with a missing value.")

    rows = with_groups(encode(model, data.table.take(complete), pointer), request.groups)
    determined = is_determined(dependence(model, data.table.take(complete), rows, request.groups, False))
    if not determined.all():
        unscored += counts[complete[~determined]].sum()
        amount = counted(int((~determined).sum()), "row")
        notes.append(f"The scores leave out {amount} at a combination of levels that no fitted row shows.")
    kept, rows = complete[determined], rows[np.flatnonzero(determined)]
    if not len(kept):
        raise InvalidInput(Fault(pointer, f"There is no row to score. {' '.join(notes)}".strip()))
    data = replace(data, table=data.table.take(kept))

    outcomes = _outcomes(model, data)
    _check_own_categories(model, data, rows, outcomes.y)
    work = int(costs(model.structure, distinct_rows(rows)[1]).sum())
    uncertainty = uncertainty_of(fit, request.draws or affordable_draws(work))
    subject, advice = "These scores take about {} probabilities", "Send fewer rows, or set `draws` lower."
    limits.check("analysis_values", work * (uncertainty.draws or 1), pointer, subject, advice)
    scorer = Scorer.of(model, fit.design.cells)
    scored = scorer.of_fit(uncertainty, rows, outcomes, parallel_map)
    if not np.isfinite(scored.mean).all():
        _, words = data.table.locate(pointer, "", np.flatnonzero(~np.isfinite(scored.mean)))
        raise InvalidInput(Fault(pointer, f"The predictors are too large to predict from in {words}."))

    averaged = [model.groups[term].name for term in np.flatnonzero(unknown_terms(rows).any(axis=0))]
    notes += _notes(model, data, list(dict.fromkeys(averaged)))
    return summarise(
        model,
        scorer,
        outcomes,
        _sample(model, data, counts[kept], notes),
        scored,
        scorer.of_shares(fit.design.cells, outcomes),
        rows=len(kept),
        unscored=round(unscored),
        notes=notes,
    )


def _observations(model: Model, data: RequestTable, limits: Limits) -> tuple[RequestTable, Floats, list[str]]:
    """The rows with a column of responses, how many observations each stands for, and notes on that."""
    columns = [column.name for column in parse_response(model.formula, limits).columns]
    for name in columns:
        if name not in data.table:
            detail = f"Scores need the observed responses, but {data.absence(name)}"
            raise InvalidInput(Fault(data.pointer, f"{detail} For rows without them, ask for /predictions."))
    notes = []
    if len(columns) > 1:
        counts = np.column_stack([read_counts(name, data, "cbind() takes") for name in columns])
        counts[np.isnan(counts.sum(axis=1))] = np.nan
        row, category = np.nonzero(counts)
        stacked = data.table.take(row).replace({model.response: Column(category, model.categories)})
        data, counts = replace(data, table=stacked), counts[row, category]
    elif model.weights is not None and model.weights in data.table:
        counts = read_counts(model.weights, data)
    else:
        counts = np.ones(len(data.table))
        if model.weights is not None:
            notes.append(f"There is no column {quote(model.weights)}, so each row is one observation.")
    limits.check("observations", int(np.nansum(counts)), data.pointer, "The counts sum to {}")
    return data, counts, notes


def _complete_rows(model: Model, data: RequestTable, counts: Floats) -> Ints:
    """A row without a group is predicted as for a new one."""
    needed = [model.response, *(variable.name for variable in model.variables if variable.kind != "group")]
    complete = counts > 0
    for name in needed:
        if name in data.table:
            complete &= ~data.table[name].missing()
    if model.survey is not None and (name := model.survey.weights or "") in data.table:
        weights = data.numbers(name, "It holds the sampling weights.")
        data.refuse(name, weights < 0, "is negative", "A sampling weight is zero or more.")
        complete &= weights > 0
    return np.flatnonzero(complete)


def _outcomes(model: Model, data: RequestTable) -> Outcomes:
    name = model.response
    data.check_usable(name)
    if model.is_continuous:
        values = data.numbers(name, "The fitted responses are numbers.")
        return Outcomes(interval_of(model, values), values)
    advice = "If the value means that there is no answer, leave its cell empty."
    return Outcomes.of(data.strict_codes(name, model.categories, Lookup(model.categories), advice), None)


def _check_own_categories(model: Model, data: RequestTable, rows: Predictors, y: Ints) -> None:
    is_foreign = np.zeros(len(y), bool)
    for number, own in rows_by_set(model.structure, rows):
        is_foreign[own] = ~np.isin(y[own], declared_sets(model.structure)[number].categories)
    problem = f"has a category that `levels_by` does not give to that row's {quote(model.thresholds_by)}"
    data.refuse(model.response, is_foreign, problem, "Correct it, or leave its cell empty.")


def _sample(model: Model, data: RequestTable, counts: Floats, notes: list[str]) -> Sample:
    """A survey's weights and clusters apply if the rows have them. Adds to `notes` where they do not."""
    survey, table = model.survey, data.table
    weights, cluster = counts, np.full(len(counts), NO_CLUSTER)
    if survey is not None and survey.weights is not None:
        if survey.weights in table:
            weights = counts * survey.relative_weights(table, counts)
        else:
            notes.append(f"There is no column {quote(survey.weights)}, so the scores are not weighted.")
    if survey is not None and survey.cluster is not None and survey.cluster in table:
        data.refuse(
            survey.cluster, table[survey.cluster].missing(), "is missing", "Each row needs its cluster."
        )
        stratum = np.zeros_like(cluster)
        if survey.strata is not None and survey.strata in table:
            stratum = table[survey.strata].coded[0] - UNUSABLE  # new rows may have strata of their own
        cluster, _ = survey.cluster_of(table, stratum)
    return Sample(counts, weights, cluster, np.zeros(len(counts), np.int64))


def _notes(model: Model, data: RequestTable, averaged: list[str]) -> Iterator[str]:
    if averaged:
        yield f"Rows without a known level of {listing(averaged)} were averaged over its effects."
    if outside := extrapolations(model, data.table):
        _, words = data.table.locate(data.pointer, "", np.array(list(outside)))
        first = next(iter(outside.values()))
        yield f"The scores include {words}, outside the fitted data. In the first: {first}"
