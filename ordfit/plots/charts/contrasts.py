"""`contrasts`: how a predictor's values differ in what the model predicts, each with its interval."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from ordfit.analysis.effects import marginal
from ordfit.analysis.effects.contrasts import Scheme
from ordfit.analysis.effects.measures import MEASURES, PROBABILITY_SCALES, Measure
from ordfit.analysis.effects.reference_grid import percentiles
from ordfit.analysis.predictions.scales import Scale
from ordfit.data.labels import Label, spell
from ordfit.limits import Limits
from ordfit.plots import vega_lite as vl
from ordfit.plots.captions import (
    crossing_note,
    has_several_scales,
    limits_note,
    points_and_intervals,
    response_symbol,
    scale_entries,
    short_interval_name,
)
from ordfit.plots.charts.contrast_curve import contrast_curve
from ordfit.plots.charts.forest import ForestAxis, ForestRow, ForestSection, forest
from ordfit.plots.estimates import Estimate
from ordfit.plots.figure import Figure
from ordfit.plots.labels import column_name, column_title
from ordfit.plots.options import PlotOptions, refusal
from ordfit.plots.predictor_grid import default_predictor, nothing_determined, predictor_grid
from ordfit.results.fit import StoredFit
from ordfit.wording import quote

_QUARTILES = (0.25, 0.75)
_MOST_PAIRED = 5  # levels whose every pair is shown unasked
_MOST_LEVELS = {"pairwise": 10, "reference": 46}  # each makes 45 contrasts
_USUAL_ROWS, _MOST_ROWS = 30, 300
_EXACT = 1e-8  # an interval so narrow is rounding error


@dataclass(frozen=True)
class _Quantity:
    """What is plotted."""

    scale: Scale
    measure: Measure

    @property
    def in_points(self) -> bool:
        return self.measure == "difference" and self.scale in PROBABILITY_SCALES

    def axis(self, interval: str) -> ForestAxis:
        kind = MEASURES[self.measure]
        is_ratio, name = kind.neutral == 1, kind.title.capitalize()
        subject = {"mean": "means", "quantile": "quantiles", "latent": "η"}.get(self.scale, "probabilities")
        if self.measure in ("difference", "ratio") and not self.in_points:
            name += f" of {subject}"
        unit = " (log scale)" if is_ratio else " (percentage points)" if self.in_points else ""
        short = "Probability" if self.measure == "superiority" else kind.title.capitalize()
        return ForestAxis(name + unit, f"{short} ({interval})", kind.neutral, is_ratio, self.in_points)


def contrasts(fit: StoredFit, options: PlotOptions, limits: Limits) -> Figure:
    model, name = fit.model, default_predictor(fit, options) if options.along is None else options.along
    if name is None:
        raise refusal("along", "The model has no predictor whose values could be compared.")
    if options.contrast == ("reference",) and any(
        v.name == name and v.kind == "number" for v in model.variables
    ):
        return contrast_curve(fit, name, options, limits)
    measure = options.measure or "difference"
    usual: Scale = "mean" if model.is_continuous and measure != "odds_ratio" else "exceedance"
    quantity = _Quantity(
        options.scale or ("probability" if MEASURES[measure].is_of_distributions else usual), measure
    )
    grid = predictor_grid(fit, options, limits, name, options.by, quantity.scale)
    compared, note = _compared(fit, name, options)
    answer = marginal.effects(fit, grid.contrasting(compared, measure), limits)

    entries = (
        answer.labels
        if MEASURES[measure].is_of_distributions
        else scale_entries(fit, quantity.scale, options.probs)
    )
    entries = entries[:-1] if quantity.scale == "cumulative" else entries  # the last is certain
    wanted = _on_scale(answer, len(entries)) if has_several_scales(model) else list(range(len(entries)))
    shown = [wanted[k] for k in vl.evenly_spaced(len(wanted), max(_USUAL_ROWS // len(answer.items), 2))]
    if len(shown) * len(answer.items) > _MOST_ROWS:
        detail = f"That is {len(answer.items):,} contrasts. Use `contrast=reference`, or leave out `by`."
        raise refusal("by", detail)
    if len(shown) < len(wanted):
        note += f" Shown are {len(shown)} of the {len(wanted):,} entries of each contrast, evenly spaced."
    sections = list(_sections(fit, name, options.by, answer, {k: entries[k] for k in shown}, quantity))
    if all(row.estimate is None or np.isnan(row.estimate.value) for each in sections for row in each.rows):
        raise nothing_determined()
    picture = forest(sections, quantity.axis(short_interval_name(model)), options.layout)
    caption = points_and_intervals(model)
    if (symbol := response_symbol(fit)) != model.response and not MEASURES[measure].is_of_distributions:
        caption += f" {symbol} is {column_name(fit, model.response)}."
    if len(answer.items) > 1:
        caption += " Each interval is for its own contrast, with no allowance for their number."
    caption += note + grid.setting + crossing_note(any(item.crossing for item in answer.items)) + picture.note
    caption += limits_note(fit.limit is not None and any(None in item.lower for item in answer.items))
    title = f"Contrasts in {column_name(fit, model.response)} between values of {column_name(fit, name)}"
    return Figure(title, caption, picture.view, picture.labels)


def _on_scale(answer: marginal.Effects, entries: int) -> list[int]:
    """Without the entries of other items' scales, at which every contrast is exact or undefined."""
    widths = np.array([item.upper for item in answer.items], float)
    widths -= np.array([item.lower for item in answer.items], float)
    return np.flatnonzero((widths[:, :entries] > _EXACT).any(axis=0)).tolist() or list(range(entries))


def _compared(fit: StoredFit, name: str, options: PlotOptions) -> tuple[Scheme | list[Label], str]:
    """A scheme for a factor or two values, and a sentence on any that the caller did not choose."""
    variable, asked = fit.model.variable(name), options.contrast
    if len(asked) == 2:
        return list(asked), ""
    if len(asked) > 2 or (asked and asked[0] not in _MOST_LEVELS):
        raise refusal("contrast", "Give `contrast` as `pairwise` or `reference`, or twice for two values.")
    if variable.kind == "number":
        if asked:
            detail = f"{quote(name)} is a number. Give `contrast` twice for two values, or `reference`."
            raise refusal("contrast", detail)
        ends = percentiles(fit.design, name, (0, 1))
        is_binary = len(np.unique(fit.design.table[name].numbers())) == 2
        if is_binary or len(quartiles := percentiles(fit.design, name, _QUARTILES)) < 2:
            return ends, ""
        return quartiles, f" The values of {column_name(fit, name)} are its quartiles."
    is_paired = asked[0] == "pairwise" if asked else len(variable.levels) <= _MOST_PAIRED
    scheme: Scheme = "pairwise" if is_paired else "reference"
    if len(variable.levels) > _MOST_LEVELS[scheme]:
        most = _MOST_LEVELS[scheme]
        detail = f"{quote(name)} has {len(variable.levels):,} levels, and `{scheme}` can show {most}."
        raise refusal("contrast", f"{detail} Give `contrast` twice, for two of them.")
    return scheme, ""


def _sections(
    fit: StoredFit,
    name: str,
    by: str | None,
    answer: marginal.Effects,
    entries: dict[int, str],
    quantity: _Quantity,
) -> Iterator[ForestSection]:
    """A heading for each contrast, or, where each has one entry, for each value of `by`."""

    def estimate(item: marginal.Effect, entry: int) -> Estimate:
        figures = np.array([each[entry] for each in (item.estimate, item.lower, item.upper)], float)
        return Estimate(*figures.tolist()).times(100 if quantity.in_points else 1)

    def pair(item: marginal.Effect) -> str:
        first, second = map(spell, (item.contrast or {})[name])
        return f"{second} vs {first}"

    def where(item: marginal.Effect) -> str:
        return f", where {column_title(fit, by)} = {spell(item.at[by])}" if by else ""

    if len(entries) > 1:
        for item in answer.items:
            rows = [ForestRow(label, estimate(item, entry)) for entry, label in entries.items()]
            yield ForestSection(pair(item) + where(item), rows)
        return
    [(entry, label)] = entries.items()
    for place, items in groupby(answer.items, where):
        rows = [ForestRow(pair(item), estimate(item, entry)) for item in items]
        is_axis_title = MEASURES[quantity.measure].is_of_distributions and not place
        yield ForestSection("" if is_axis_title else label[0].upper() + label[1:] + place, rows)
