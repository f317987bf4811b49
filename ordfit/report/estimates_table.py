"""The table of estimates for a paper, apart from the format in which it is written."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl
from pydantic import Field

from ordfit.model.methods import METHODS
from ordfit.model.request import Request
from ordfit.number_formats import format_p_value
from ordfit.plots.appearance import Heading
from ordfit.plots.captions import interval_name, ratio_notes, short_interval_name, slope_scale
from ordfit.plots.estimates import Estimate, EstimateRow, TermEstimates, term_estimates
from ordfit.plots.labels import column_name, printable
from ordfit.plots.options import refusal
from ordfit.plots.rounding import Rounded
from ordfit.report.methods import interval_sentence, survey_design
from ordfit.report.model_sentences import model_name, sample_size
from ordfit.results.export.selection import select
from ordfit.results.fit import StoredFit
from ordfit.results.schema import Result, TermTest

PaperFormat = Literal["markdown", "latex", "html", "csv"]

_FIGURES = [
    "estimate",
    "se",
    "lower",
    "upper",
    "odds_ratio",
    "odds_ratio_lower",
    "odds_ratio_upper",
    "p_value",
]


class TableOptions(Request, strict=False):
    format: PaperFormat = Field("markdown", description="`csv` has the result's own figures, unrounded.")
    parameters: tuple[str, ...] = Field((), description="Names or classes (`b`, `sd`); by default all.")
    digits: int | None = Field(
        None, ge=0, le=10, description="Decimal places. By default two, or more where an interval is narrow."
    )
    title: Heading | None = Field(None, description="In place of the table's own. Empty text removes it.")


@dataclass(frozen=True)
class Line:
    label: str
    cells: list[str]
    is_heading: bool = False


@dataclass(frozen=True)
class EstimatesTable:
    """All of it is plain text, which a format must escape."""

    title: str
    headings: list[str]  # of the labels, and then of the cells
    lines: list[Line]
    notes: list[str]


def estimates_table(fit: StoredFit, options: TableOptions) -> EstimatesTable:
    model, method = fit.model, METHODS[fit.model.method]
    terms, interval = _terms(fit, options, in_steps=True), short_interval_name(model)
    has_ratios = any(row.has_odds_ratio for term in terms for row in term.rows)
    headings = {"value": method.estimate, "se": method.uncertainty, "interval": interval}
    headings |= {"ratio": f"Odds ratio ({interval})"} if has_ratios else {}
    headings |= {} if method.has_draws else {"p": "p-value"}

    tests = {} if method.has_draws else _joint_tests(fit.result, terms)
    lines = []
    for term in terms:
        if term.kind != "threshold" and [row.label.startswith("per ") for row in term.rows] == [True]:
            cells = _cells(term.rows[0], options.digits)  # a number's one slope needs no heading
            label = f"{term.heading}, {term.rows[0].label}"
            lines.append(Line(label, [cells.get(key, "") for key in headings], is_heading=True))
            continue
        cells = {"p": format_p_value(tests[term.term].p_value)} if term.term in tests else {}
        lines.append(Line(term.heading, [cells.get(key, "") for key in headings], is_heading=True))
        for row in term.rows:
            cells = _cells(row, options.digits)
            lines.append(Line(row.label, [cells.get(key, "") for key in headings]))
    name = model_name(model)
    title = f"{name[0].upper()}{name[1:]} of {column_name(fit, model.response)}"
    title = title if options.title is None else printable(options.title)
    return EstimatesTable(
        title, ["Term", *headings.values()], lines, list(_notes(fit, terms, has_ratios, [*tests.values()]))
    )


def estimates_frame(fit: StoredFit, options: TableOptions) -> pl.DataFrame:
    """A row for each parameter, for one unit of its column, and one for each reference level."""
    for option in ("digits", "title"):
        if getattr(options, option) is not None:
            raise refusal(option, f"`{option}` does not apply to CSV, which holds only unrounded figures.")
    records = []
    for term in _terms(fit, options, in_steps=False):
        for row in term.rows:
            own, ratio = row.estimate, row.estimate.exp() if row.has_odds_ratio else Estimate()
            figures = [own.value, own.se, own.lower, own.upper, ratio.value, ratio.lower, ratio.upper]
            known = [None if math.isnan(figure) else float(figure) for figure in figures]
            label = f"{row.label} (reference)" if row.is_reference else row.label
            records.append([row.name, term.heading, label, *known, row.p_value])
    texts = dict.fromkeys(["parameter", "term", "label"], pl.String())
    frame = pl.DataFrame(records, texts | dict.fromkeys(_FIGURES, pl.Float64()), orient="row")
    return frame.drop_nulls("parameter")


def _terms(fit: StoredFit, options: TableOptions, in_steps: bool) -> list[TermEstimates]:
    if not any(options.parameters):
        return term_estimates(fit, in_steps=in_steps)
    selection = select(fit.model, options.parameters, "/query/parameters")
    if (selection.indices >= len(fit.result.parameters)).any():
        raise refusal("parameters", "The table holds no single random effects. They are at /groups.")
    return term_estimates(fit, set(selection.names), in_steps)


def _cells(row: EstimateRow, digits: int | None) -> dict[str, str]:
    if row.is_reference:
        return {"ratio": "1 (reference)"} if row.has_odds_ratio else {"value": "reference"}
    own = Rounded(row.estimate, digits)
    ratio = Rounded(row.estimate.exp(), digits, is_ratio=True).with_interval if row.has_odds_ratio else ""
    cells = {"value": own.value, "se": own.se, "interval": own.interval, "ratio": ratio}
    return cells | {"p": format_p_value(row.p_value)}


def _joint_tests(result: Result, terms: Sequence[TermEstimates]) -> dict[str | None, TermTest]:
    """Of the terms that no one row tests."""
    several = {term.term for term in terms if sum(not row.is_reference for row in term.rows) != 1}
    return {
        test.term: test for test in result.term_tests if test.term in several and test.p_value is not None
    }


def _notes(
    fit: StoredFit, terms: Sequence[TermEstimates], has_ratios: bool, tests: Sequence[TermTest]
) -> Iterator[str]:
    model, result = fit.model, fit.result
    if not result.diagnostics.converged:
        yield "The fit has not converged, so these figures cannot be relied on."
    yield f"{sample_size(fit)}."
    if (survey := result.model.survey) is not None:
        yield f"Standard errors allow for {survey_design(fit, survey)}."
    if model.is_continuous:
        yield f"The thresholds are a few of those between {model.distinct_values:,} distinct values."
    source = "the prior" if model.prior_only else "the posterior"
    figures = f"Means and SDs are those of {source}," if METHODS[model.method].has_draws else "Estimates are"
    yield f"{figures} on the {slope_scale(model)}."
    if any(term.kind in ("b", "b_cs") and term.rows for term in terms):
        yield from ratio_notes(fit, has_ratios, any(term.is_interaction for term in terms))
    if any(not term.rows for term in terms):
        yield "A spline's coefficients are left out, since only its curve has a meaning."
    if result.model.left_out:
        yield "An interaction lacks the coefficients of combinations that did not occur."
    if any(math.isinf(row.estimate.value) for term in terms for row in term.rows):
        yield "Where an estimate is infinite, the likelihood has no maximum at any finite value."
    yield interval_sentence(fit)
    if kinds := sorted({"Wald" if test.method == "wald" else "likelihood-ratio" for test in tests}):
        yield f"A p-value without an estimate is the whole term's, by a Type II {' or '.join(kinds)} test."
    if not model.prior_only:
        yield f"{short_interval_name(model).split()[-1]}: {interval_name(model).partition(' ')[2]}."
