"""The shares of the categories in the data, alone and against the model's: `observed` and `check`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ordfit.analysis.checks import predictive as checks
from ordfit.analysis.segments import observed_counts, segments
from ordfit.arrays import Floats, Ints
from ordfit.data.labels import Label, spell
from ordfit.limits import Limits
from ordfit.number_formats import format_percent
from ordfit.plots import vega_lite as vl
from ordfit.plots.captions import shares_name
from ordfit.plots.charts.stacked_bars import stacked_bars
from ordfit.plots.figure import Figure, Spec
from ordfit.plots.labels import column_name, column_title, headings, with_count
from ordfit.plots.layout import FigureLayout
from ordfit.plots.options import PlotOptions
from ordfit.plots.predictor_grid import default_predictor
from ordfit.plots.style import INK, LETTER, MUTED
from ordfit.results.fit import StoredFit

_MOST_BARS = 30
_MOST_PANELS = 12
_MANY_CATEGORIES = 15
_BAR_OPACITY = 0.55  # so that black lines show on the darkest
_SOURCES = {"prior": "the prior", "posterior": "the posterior", "ml": "the fitted model"}


def observed(fit: StoredFit, options: PlotOptions, limits: Limits) -> Figure:
    model, design = fit.model, fit.design
    by = options.column() or default_predictor(fit, options)
    divided = segments(design, by)
    counts = observed_counts(design, divided)
    title, categories = f"Observed {column_name(fit, model.response)}", vl.category_labels(fit)
    caption = f"The {shares_name(model)} in each category, among {design.observations:,} in all."
    if by is None:
        return Figure(title, caption, _totals(fit, counts[:, 0], options.layout), {"category": categories})

    observations = np.bincount(divided.of_row, design.row_observations)
    kept, note = largest(observations, _MOST_BARS, column_name(fit, by))
    counts = np.column_stack([counts[:, kept], counts.sum(axis=1)])
    bars = [*spelt([divided.labels[index] for index in kept]), "All"]
    sizes = [*observations[kept], design.observations]
    shares = counts / counts.sum(axis=0)
    end = shares.cumsum(axis=0)
    category, bar = np.ix_(range(len(categories)), range(len(bars)))
    extent = {"start": end - shares, "middle": end - shares / 2, "end": end}
    data = vl.rows(by=bar, category=category, count=counts, share=shares, **extent)
    titles = shares_name(model).capitalize(), column_title(fit, by)
    margin = int(LETTER * len(f"{design.observations:,}"))
    view, labels = stacked_bars(fit, data, "by", bars, titles, "share", FigureLayout(options.width - margin))
    right = {"x": {"value": view["width"] + 8}, "y": view["layer"][0]["encoding"]["y"], "align": "left"}
    totals = vl.mark("text", text=vl.field("observations") | {"format": ",d"}, color=MUTED, **right)
    view["layer"].append(totals | {"data": {"values": vl.rows(by=bar, observations=sizes)}})
    caption += f" Counts are on the right.{note}"
    title += f", by {column_name(fit, by)}"
    return Figure(title, caption, view, {"category": categories, "by": labels})


def _totals(fit: StoredFit, counts: Floats, layout: FigureLayout) -> Spec:
    model = fit.model
    data = vl.rows(category=range(len(counts)), count=fit.result.model.counts, share=counts / counts.sum())
    response, width = column_title(fit, model.response), layout.data_width
    x, in_legend = vl.categories_on_x(vl.category_labels(fit), response, width)
    y = vl.percent_axis("share", shares_name(model).capitalize())
    layers = [vl.mark("bar", x=x, y=y, color=vl.category_colour(fit, legend=in_legend))]
    if len(counts) * LETTER * len(f"{counts.max():,.0f} ") <= width:
        layers.append(vl.mark("text", x=x, y=y, text=vl.field("count") | {"format": ",d"}, dy=-8))
    return vl.layered(data, layers, 210, width)


def check(fit: StoredFit, options: PlotOptions, limits: Limits) -> Figure:
    answer = checks.check(fit, checks.CheckOptions(by=options.column()), limits)
    return check_figure(fit, answer, options.layout)


def check_figure(fit: StoredFit, answer: checks.Check, layout: FigureLayout) -> Figure:
    model, by = fit.model, answer.by
    kept, note = largest(
        [item.observations for item in answer.items], _MOST_PANELS, column_name(fit, by or "")
    )
    items, labels = [answer.items[index] for index in kept], vl.category_labels(fit)
    data = []
    for panel, item in enumerate(items):
        shares = item.model_dump(include={"observed", "estimate", "lower", "upper"})
        data += vl.rows(panel=panel, category=range(len(labels)), **shares)

    few = len(labels) <= _MANY_CATEGORIES
    columns = layout.columns(len(items)) if few else 1
    width = layout.panel_width(columns)
    x, in_legend = vl.categories_on_x(labels, column_title(fit, model.response), width)
    y = vl.percent_axis("observed", "Share", ticks=5 if len(items) <= 3 else 3)
    colour = vl.category_colour(fit, legend=in_legend)
    if in_legend:
        colour["legend"]["symbolOpacity"] = _BAR_OPACITY
    span = {"x": x, "y": vl.field("lower"), "y2": {"field": "upper"}}
    layers = [
        vl.mark("bar", x=x, y=y, color=colour, opacity=_BAR_OPACITY),
        vl.mark("rule", color=INK, size=1.5 if few else 0.7, **span),
        vl.mark("circle", x=x, y=vl.field("estimate"), color=INK, size=30 if few else 8, opacity=1),
    ]
    view = vl.layered(data, layers, 210 if len(items) <= 2 else 110, width)
    title = f"Observed {column_name(fit, model.response)} against data simulated from {_SOURCES[answer.kind]}"
    caption = (
        f"Bars are the observed shares. Points and lines are the mean and the central "
        f"{format_percent(model.interval)} of the shares in {answer.draws:,} simulated data sets.{note}"
    )
    if by is None:
        return Figure(title, caption, view, {"category": labels})
    values = spelt([item.at[by] for item in items])
    panels = headings(fit, by, values, layout.heading_letters(columns))
    counted_panels = [
        with_count(label, item.observations, layout.heading_letters(columns))
        for label, item in zip(panels.labels, items, strict=True)
    ]
    names = {"category": labels, "panel": counted_panels}
    return Figure(title, caption + panels.note, vl.faceted(view, columns), names)


def largest(sizes: ArrayLike, most: int, by: str) -> tuple[Ints, str]:
    """The indices of the largest segments, in their own order, and a sentence if some are left out."""
    order = np.argsort(np.negative(sizes), kind="stable")
    note = f" Shown are the {most} of the {len(order):,} levels of {by} with the most observations."
    return np.sort(order[:most]), note if len(order) > most else ""


def spelt(labels: Sequence[Label | None]) -> list[str]:
    return ["(missing)" if label is None else spell(label) for label in labels]
