"""Probabilities along a predictor: `effects`, `bands` and `curves`."""

from dataclasses import dataclass, replace

import numpy as np

from ordfit.analysis.effects import marginal
from ordfit.analysis.predictions.scales import Scale
from ordfit.arrays import Floats
from ordfit.families import family_of
from ordfit.limits import Limits
from ordfit.model.spec import Model
from ordfit.plots import vega_lite as vl
from ordfit.plots.captions import (
    crossing_note,
    empty_cells_note,
    estimates_name,
    has_several_scales,
    limits_note,
    points_and_intervals,
    response_symbol,
    scale_entries,
)
from ordfit.plots.charts.stacked_bars import stacked_bars
from ordfit.plots.figure import Figure, Spec
from ordfit.plots.labels import LINE_BREAK, Headings, column_name, column_title, fitted
from ordfit.plots.layout import FigureLayout, panel_height
from ordfit.plots.options import PlotOptions, refusal
from ordfit.plots.predictor_grid import (
    PredictorGrid,
    PredictorValues,
    default_predictor,
    nothing_determined,
    predictor_grid,
)
from ordfit.plots.style import palette
from ordfit.results.fit import StoredFit

MOST_RIBBONS = 12
_DODGED = 11  # pixels for each of the intervals that stand side by side
_UPRIGHT_CATEGORY = 5  # pixels along an axis
_SLANTED_LETTERS, _SLANTED_PAIR = 22, 40  # in a line of a slanted label; the pixels that two lines need
_USUAL_QUANTILES = [0.1, 0.5, 0.9]
_KIND_FOR_SCALE = {"probability": "effects", "latent": "latent"}
_STACKED = "Probability, stacked"


@dataclass(frozen=True)
class _Predicted:
    """Each array is (entries of the scale, by, along)."""

    grid: PredictorGrid
    estimate: Floats
    lower: Floats
    upper: Floats
    caption: str

    def rows(self, **columns: Floats) -> list[vl.Row]:
        entries, panels, values = self.estimate.shape
        category, panel, value = np.ix_(range(entries), range(panels), range(values))
        along = self.grid.along
        where = np.array(along.values, float) if along.continuous else value
        rows = vl.rows(panel=panel, along=where, category=category, estimate=self.estimate, **columns)
        return [row for row in rows if row["estimate"] is not None]

    def title(self, fit: StoredFit, subject: str) -> str:
        names = [column_name(fit, axis.name) for axis in (self.grid.along, self.grid.by) if axis.name]
        return f"{subject}, by {' and '.join(names)}" if names else subject


@dataclass(frozen=True)
class _Series:
    """The entries of a scale, each of which has a colour."""

    labels: list[str]
    title: str | None  # of an axis along which they lie
    colour: Spec


def effects(fit: StoredFit, options: PlotOptions, limits: Limits) -> Figure:
    model = fit.model
    predicted = _evaluate(fit, options, limits, "probability")
    if has_several_scales(model):  # another item's category would be drawn as an answer that nobody gives
        predicted = replace(predicted, estimate=np.where(predicted.estimate == 0, np.nan, predicted.estimate))
    labels = vl.category_labels(fit)
    colour = vl.category_colour(fit, lines=predicted.grid.along.continuous)
    y = vl.percent_axis("estimate", "Probability")
    title = predicted.title(fit, f"Probability of each category of {column_name(fit, model.response)}")
    series = _Series(labels, column_title(fit, model.response), colour)
    return _with_intervals(fit, title, predicted, series, y, options.layout)


def curves(fit: StoredFit, options: PlotOptions, limits: Limits) -> Figure:
    model, family = fit.model, family_of(fit.model.structure)
    scale = options.scale or ("cumulative" if family.has_ordered_thresholds else "conditional")
    if scale in ("probability", "latent"):
        raise refusal("scale", f"`curves` has no scale `{scale}`. Plot `{_KIND_FOR_SCALE[scale]}`.")
    if model.is_continuous and options.scale is None:
        scale, options = "quantile", options.model_copy(update={"probs": options.probs or _USUAL_QUANTILES})
    predicted = _evaluate(fit, options, limits, scale)
    thresholds = len(predicted.estimate)
    short = scale_entries(fit, scale, options.probs)[:thresholds]
    labels = fitted(short, options.layout.heading_letters(1), 2)
    # A curve takes the colour of the category that it leads to.
    colours = palette(thresholds + 1)
    leads_up = scale == "exceedance" or (scale == "conditional" and family.is_mirrored)
    colours = colours[1:] if leads_up else colours[:-1]
    legend = None if response_symbol(fit) == model.response else f"Y is {column_name(fit, model.response)}"
    colour = vl.colour("category", labels, legend, colours, predicted.grid.along.continuous)
    if scale in ("mean", "quantile"):
        subject = f"{'Mean' if scale == 'mean' else 'Quantiles'} of {column_name(fit, model.response)}"
        y = vl.number_axis("estimate", scale.capitalize(), nice=True) | {"stack": None}
    else:
        events = {"cumulative": "each category or a lower one", "exceedance": "exceeding each category"}
        subject = f"Probability of {events.get(scale, family.wording.ratio_in_words)}"
        y = vl.percent_axis("estimate", f"{scale.capitalize()} probability", domain=[0, 1])
    series = _Series(labels, None, colour)
    return _with_intervals(fit, predicted.title(fit, subject), predicted, series, y, options.layout)


def bands(fit: StoredFit, options: PlotOptions, limits: Limits) -> Figure:
    model, layout = fit.model, options.layout
    predicted = _evaluate(fit, options, limits, "probability")
    along, by = predicted.grid.along, predicted.grid.by
    end = predicted.estimate.cumsum(axis=0)
    data = predicted.rows(start=end - predicted.estimate, end=end, middle=end - predicted.estimate / 2)
    if along.continuous:
        columns, ticks = layout.columns(len(by)), list[str]()
        x = vl.number_axis("along", along.title(fit), ticks=layout.ticks(columns))
        y = vl.percent_axis("start", _STACKED, domain=[0, 1])
        edge = {"stroke": "white", "strokeWidth": 0.6 if len(end) <= MOST_RIBBONS else 0}
        area = vl.mark("area", x=x, y=y, y2={"field": "end"}, color=vl.category_colour(fit), **edge)
        view = vl.layered(data, [area], panel_height(len(by)), layout.panel_width(columns))
    else:
        columns, title = 1, None if by.name else along.title(fit)
        view, ticks = stacked_bars(fit, data, "along", along.spelt, (_STACKED, title), "estimate", layout)
    headings = by.headings(fit, layout.heading_letters(columns))
    caption = f"{estimates_name(model).capitalize()} of each category's probability."
    return Figure(
        predicted.title(fit, f"Distribution of {column_name(fit, model.response)}"),
        caption + predicted.caption + headings.note,
        vl.faceted(view, columns) if by.name else view,
        {"category": vl.category_labels(fit), "along": ticks, "panel": headings.labels},
    )


def _evaluate(fit: StoredFit, options: PlotOptions, limits: Limits, scale: Scale) -> _Predicted:
    along = default_predictor(fit, options) if options.along is None else options.along
    grid = predictor_grid(fit, options, limits, along, options.by, scale)
    answer = marginal.effects(fit, grid.request, limits)
    values = np.array([[item.estimate, item.lower, item.upper] for item in answer.items], float)
    if np.isnan(values).all():
        raise nothing_determined()
    values = values.transpose(1, 2, 0).reshape(3, -1, len(grid.by), len(grid.along))
    caption = grid.caption + crossing_note(any(item.crossing for item in answer.items))
    if (note := empty_cells_note(fit.model.left_out and np.isnan(values[0]).any())) not in caption:
        caption += note
    caption += limits_note(fit.limit is not None and np.isnan(values[1]).any())
    estimate, lower, upper = values[:, :-1] if scale == "cumulative" else values  # the last is 1
    return _Predicted(grid, estimate, lower, upper, caption)


def _intervals_caption(model: Model, predicted: _Predicted) -> str:
    if predicted.grid.along.continuous and len(predicted.estimate) > MOST_RIBBONS:
        return f"Intervals are left out, since so many would hide one another.{predicted.caption}"
    return points_and_intervals(model) + predicted.caption


def _with_intervals(
    fit: StoredFit, title: str, predicted: _Predicted, series: _Series, y: Spec, layout: FigureLayout
) -> Figure:
    along, by, colour = predicted.grid.along, predicted.grid.by, series.colour
    data = predicted.rows(lower=predicted.lower, upper=predicted.upper)
    few = len(series.labels) <= MOST_RIBBONS
    low, high = vl.field("lower"), {"field": "upper"}
    ticks, has_own_panels = list[str](), False
    if along.continuous:
        columns = layout.columns(len(by))
        x = vl.number_axis("along", along.title(fit), ticks=layout.ticks(columns))
        layers = [vl.mark("line", x=x, y=y, color=colour, size=2.2 if few else 1)]
        if few:
            layers.insert(0, vl.mark("area", x=x, y=y | low, y2=high, color=colour, opacity=0.17))
    else:
        columns, ticks = _side_by_side(along, len(by), len(series.labels), layout)
        if ticks:
            x = vl.labels_on_x("along", ticks, along.title(fit), layout.panel_width(columns))
            position = {"x": x | {"scale": {"paddingInner": 0.3, "paddingOuter": 0.15}}}
            position["xOffset"] = vl.field("category", "ordinal")
        else:  # a panel for each value, with the categories along its axis
            data = [row | {"panel": row["panel"] * len(along) + row["along"]} for row in data]
            has_own_panels, count = True, len(by) * len(along)
            columns = layout.columns(count, _UPRIGHT_CATEGORY * len(series.labels))
            x, in_legend = vl.categories_on_x(series.labels, series.title, layout.panel_width(columns))
            position, colour = {"x": x}, colour if in_legend else colour | {"legend": None}
        size = 56 if few else 12
        layers = [
            vl.mark("rule", "lower", y=y | low, y2=high, color=colour, size=size**0.5 / 4, **position),
            vl.mark("circle", y=y, color=colour, size=size, opacity=1, **position),
        ]
    headings = by.headings(fit, layout.heading_letters(columns))
    if has_own_panels:
        headings = _crossed(along.headings(fit, layout.heading_letters(columns)), headings)
    height = panel_height(len(headings.labels))
    view = vl.layered(data, layers, height, layout.panel_width(columns))
    return Figure(
        title,
        _intervals_caption(fit.model, predicted) + headings.note,
        vl.faceted(view, columns) if any(headings.labels) else view,
        {"category": series.labels, "along": ticks, "panel": headings.labels},
    )


def _side_by_side(
    along: PredictorValues, panels: int, entries: int, layout: FigureLayout
) -> tuple[int, list[str]]:
    """The columns of panels and the labels of `along`, if each value has room for all its intervals."""
    needed = _DODGED * len(along) * entries
    if along.name is None or needed > layout.data_width:
        return 1, []
    for columns in dict.fromkeys([layout.columns(panels, needed), 1]):
        if upright := along.labels_across(layout.heading_letters(columns)):
            return columns, upright
    return 1, fitted(
        along.spelt, _SLANTED_LETTERS, 2 if layout.data_width > _SLANTED_PAIR * len(along) else 1
    )


def _crossed(inner: Headings, outer: Headings) -> Headings:
    labels = [LINE_BREAK.join(filter(None, (one, other))) for other in outer.labels for one in inner.labels]
    return Headings(labels, inner.note + outer.note)
