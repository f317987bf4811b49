"""The long lists that a result leaves out, a page at a time: random effects, LOO by input row,
and a continuous response's thresholds.
"""

import msgspec
import numpy as np
import polars as pl

from ordfit.data.labels import Label
from ordfit.errors import Fault, InvalidInput
from ordfit.inference.reference_distributions import critical_value
from ordfit.model.parameters import effect_names
from ordfit.model.spec import Model
from ordfit.results.fit import StoredFit
from ordfit.results.schema import Loo, Number, Record, Summary
from ordfit.wording import listing, quote


class GroupEffect(Summary):
    group: str
    level: Label
    coefficient: str


class GroupEffects(Record):
    items: list[GroupEffect]
    total: int
    """On all pages."""
    next: str | None
    """The `cursor` of the next page."""


class RowLoo(Record):
    """One observation of an input row. A row that was dropped or has weight 0 has nulls."""

    row: int
    """Its place in the data, from 0."""
    row_number: int
    """From 1, as messages and scoring jobs number rows."""
    weight: int
    """The observations that the row stands for: the result's `elpd` is the sum of weight × elpd."""
    elpd: Number
    p_loo: Number
    pareto_k: Number
    """Also null where the importance ratios have no tail to fit."""
    reliable: bool | None
    """Whether the row counts as `good`."""


class RowsLoo(Loo):
    items: list[RowLoo]
    total: int
    """On all pages."""
    next: str | None
    """The `cursor` of the next page."""


class ValueThreshold(Record):
    """The threshold between one of a continuous response's values and the next."""

    value: float
    estimate: Number
    se: Number
    lower: Number
    upper: Number


class ValueThresholds(Record):
    items: list[ValueThreshold]
    highest: float
    """The last value, which has no threshold above it."""
    total: int
    """On all pages."""
    next: str | None
    """The `cursor` of the next page."""


def value_thresholds(fit: StoredFit, start: int, limit: int) -> ValueThresholds:
    """With Wald intervals."""
    continuum, model = fit.continuum, fit.model
    if continuum is None:
        detail = "This job's response is not continuous, so its result lists all the thresholds."
        raise InvalidInput(Fault("", detail))
    total = len(continuum.thresholds)
    places = np.arange(min(start, total), min(start + limit, total))
    estimates, errors = continuum.stated_thresholds(places)
    margins = critical_value(model.interval, model.design_df) * errors
    figures = np.array([estimates, errors, estimates - margins, estimates + margins])
    figures[:, continuum.is_infinite[places]] = np.nan
    items = [
        ValueThreshold(value=value, estimate=estimate, se=se, lower=lower, upper=upper)
        for value, estimate, se, lower, upper in np.vstack([continuum.values[places], figures]).T.tolist()
    ]
    return ValueThresholds(
        items=items, highest=continuum.values[-1], total=total, next=_next(start + limit, total)
    )


def terms_of_grouping(model: Model, group: str | None, pointer: str) -> list[int]:
    """The indices of the group terms that have this grouping, or of them all."""
    if group is not None and group not in model.groupings:
        known = f"It has {listing(model.groupings)}." if model.groups else "It has no group terms."
        raise InvalidInput(Fault(pointer, f"This model has no grouping {quote(group)}. {known}"))
    return [term for term, each in enumerate(model.groups) if group in (None, each.name)]


def group_effects(fit: StoredFit, group: str | None, start: int, limit: int, pointer: str) -> GroupEffects:
    """The random effects by term, then level, then coefficient."""
    model, items, total = fit.model, [], 0
    for term in terms_of_grouping(model, group, pointer):
        each = model.groups[term]
        size = len(each.levels) * len(each.columns)
        if wanted := range(max(start - total, 0), min(start + limit - total, size)):
            names, summaries = effect_names(model, term), fit.group_summaries(term)
            for index in wanted:
                level, column = divmod(index, len(each.columns))
                effect = GroupEffect(
                    name=names[index],
                    group=each.name,
                    level=each.levels[level],
                    coefficient=each.columns[column].name,
                    **summaries.row(index),
                )
                items.append(effect)
        total += size
    return GroupEffects(items=items, total=total, next=_next(start + limit, total))


def rows_loo(fit: StoredFit, start: int, limit: int | None) -> bytes:
    """A `RowsLoo` as JSON, written by column because it may have a million items."""
    pointwise, totals = fit.loo, fit.result.loo
    if pointwise is None or totals is None:
        reason = "samples only the prior" if fit.model.prior_only else "was fitted by maximum likelihood"
        advice = "Set `prior_only` to false." if fit.model.prior_only else "Use its `aic`, or `method: nuts`."
        raise InvalidInput(Fault("", f"This job {reason}, so it has no LOO. {advice}"))

    design = fit.design
    total = len(design.cell_of_row)
    stop = total if limit is None else min(start + limit, total)
    rows = np.arange(min(start, stop), stop)
    weights = np.zeros(total, np.int64)
    weights[design.cell_of_row >= 0] = design.row_counts
    cells = pl.DataFrame({**vars(pointwise), "reliable": ~(pointwise.pareto_k > totals.k_threshold)})
    at_rows = cells.select(pl.all().gather(pl.Series(design.cell_of_row[rows]).replace(-1, None)))
    items = pl.DataFrame({"row": rows, "row_number": rows + 1, "weight": weights[rows]}).hstack(at_rows)
    page = {"items": msgspec.Raw(items.write_json().encode()), "total": total, "next": _next(stop, total)}
    return msgspec.json.encode(totals.model_dump() | page)


def _next(stop: int, total: int) -> str | None:
    return str(stop) if stop < total else None
