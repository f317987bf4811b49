"""`forest`: the odds ratios, or the slopes themselves where the model has none."""

from collections.abc import Sequence
from dataclasses import replace

from ordfit.errors import Fault, InvalidInput
from ordfit.limits import Limits
from ordfit.plots.captions import interval_name, ratio_notes, short_interval_name, slope_scale
from ordfit.plots.charts.forest import ForestAxis, ForestRow, ForestSection, forest
from ordfit.plots.estimates import EstimateRow, TermEstimates, term_estimates
from ordfit.plots.figure import Figure
from ordfit.plots.labels import column_name, shorten
from ordfit.plots.options import PlotOptions, refusal
from ordfit.results.export.selection import select
from ordfit.results.fit import StoredFit
from ordfit.wording import joined

_USUAL_ROWS, _MOST_ROWS = 40, 300
_MOST_NAMED = 4  # terms that a caption says are left out


def odds_ratios(fit: StoredFit, options: PlotOptions, limits: Limits) -> Figure:
    model, asked = fit.model, any(options.parameters)
    wanted = set(select(model, options.parameters, "/query/parameters").names) if asked else None
    terms = [term for term in term_estimates(fit, wanted) if term.kind in ("b", "b_cs")]
    drawn = {row.name: row for term in terms for row in term.rows if row.stands_alone}
    if not drawn:
        detail = (
            "There is no slope here that can be read alone, as those of a spline or of poly() cannot. "
            "Plot `effects` or `contrasts`, or `intervals` for any parameter."
        )
        raise InvalidInput(Fault("/query/parameters" if asked else "/path/kind", detail))
    if asked and len(drawn) > _MOST_ROWS:
        raise refusal("parameters", f"That is {len(drawn):,} slopes, and this plot holds {_MOST_ROWS}.")
    note = _curves_note([term for term in terms if not any(row.stands_alone for row in term.rows)])
    if not asked and len(drawn) > _USUAL_ROWS:
        note += f" Shown are the {_USUAL_ROWS} of the {len(drawn):,} slopes that are most clearly not zero."
        drawn = {row.name: row for row in sorted(drawn.values(), key=_nearness_to_zero)[:_USUAL_ROWS]}
    terms = [
        replace(term, rows=[row for row in term.rows if row.is_reference or row.name in drawn])
        for term in terms
        if any(row.name in drawn for row in term.rows)
    ]

    has_ratios = all(row.has_odds_ratio for row in drawn.values())
    figure, response = "Odds ratio" if has_ratios else "Slope", column_name(fit, model.response)
    title = "Odds ratio (log scale)" if has_ratios else f"Slope ({slope_scale(model)})"
    axis = ForestAxis(title, f"{figure} ({short_interval_name(model)})", float(has_ratios), has_ratios)
    picture = forest([_section(term, has_ratios) for term in terms], axis, options.layout)
    caption = f"With {interval_name(model)}s. "
    caption += " ".join(ratio_notes(fit, has_ratios, any(term.is_interaction for term in terms)))
    heading = f"{figure}s for {response}" + (", under the prior" if model.prior_only else "")
    return Figure(heading, caption + picture.note + note, picture.view, picture.labels)


def _section(term: TermEstimates, has_ratios: bool) -> ForestSection:
    rows = [
        ForestRow(row.label, None if row.is_reference else row.estimate.exp() if has_ratios else row.estimate)
        for row in term.rows
    ]
    return ForestSection(term.heading, rows)


def _nearness_to_zero(row: EstimateRow) -> float:
    return -abs(row.estimate.value) / row.estimate.se if row.estimate.se > 0 else 0


def _curves_note(terms: Sequence[TermEstimates]) -> str:
    names = [shorten(term.heading) for term in terms[:_MOST_NAMED]]
    if len(terms) > _MOST_NAMED:
        names.append(f"{len(terms) - _MOST_NAMED:,} more")
    return f" Left out, since no one coefficient tells the effect: {joined(names)}." if terms else ""
