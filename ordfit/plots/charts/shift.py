"""`shift`: each arm's observed responses as a stacked bar, with lines that join the same thresholds."""

import numpy as np

from ordfit.analysis.segments import observed_counts, segments
from ordfit.errors import Fault, InvalidInput
from ordfit.limits import Limits
from ordfit.model.parameters import slopes
from ordfit.plots import vega_lite as vl
from ordfit.plots.captions import shares_name, short_interval_name
from ordfit.plots.charts.shares import largest, spelt
from ordfit.plots.estimates import term_estimates
from ordfit.plots.figure import Figure
from ordfit.plots.labels import column_name, fitted, line_count
from ordfit.plots.layout import Y_TITLE
from ordfit.plots.options import PlotOptions
from ordfit.plots.predictor_grid import default_predictor
from ordfit.plots.rounding import Rounded
from ordfit.plots.style import LINE, MUTED
from ordfit.results.fit import StoredFit
from ordfit.wording import quoted

_MOST_BARS = 12
_MOST_LINES = 24
_BAR, _SPACE = 42, 24  # pixels
_DIGIT = 8.5  # pixels that each digit of a percentage needs


def shift(fit: StoredFit, options: PlotOptions, limits: Limits) -> Figure:
    model, design, layout = fit.model, fit.design, options.layout
    by = options.column() or _arm(fit) or default_predictor(fit, options)
    if by is None:
        detail = "`shift` compares arms, and this model has no predictor. Give `by`, or plot `observed`."
        raise InvalidInput(Fault("/query/by", detail))
    divided = segments(design, by)
    sizes = np.bincount(divided.of_row, design.row_observations).astype(np.int64)
    kept, note = largest(sizes, _MOST_BARS, column_name(fit, by))
    counts = observed_counts(design, divided)[:, kept]
    shares = counts / counts.sum(axis=0)
    names = fitted(spelt([divided.labels[index] for index in kept]), layout.label_letters * 2 // 3)
    labels = [f"{name}\n(n = {size:,})" for name, size in zip(names, sizes[kept].tolist(), strict=True)]

    step = max(_BAR + _SPACE, LINE * line_count(labels) + 10)
    half, end = _BAR / step / 2, shares.cumsum(axis=0)
    category, bar = np.ix_(range(len(shares)), range(len(kept)))
    extent = {"start": end - shares, "middle": end - shares / 2, "end": end, "percent": 100 * shares}
    data = vl.rows(by=bar, category=category, share=shares, top=bar - half, bottom=bar + half, **extent)
    if len(shares) <= _MOST_LINES:
        gap = bar[:, :-1]
        data += vl.rows(above=end[:-1, :-1], below=end[:-1, 1:], top=gap + half, bottom=gap + 1 - half)

    width = layout.width_beside(labels) + Y_TITLE
    x = vl.percent_axis("start", shares_name(model).capitalize(), domain=[0, 1])
    y = vl.hidden_axis("top", domain=[-half, len(kept) - 1 + half + 4 / step], reverse=True)
    y["axis"] = vl.labels_on_y("by", values=list(range(len(kept))), grid=False, labelPadding=8)["axis"]
    bottom, edge = {"field": "bottom"}, {"stroke": "white", "strokeWidth": float(len(shares) <= _MOST_LINES)}
    percent = vl.field("percent") | {"format": ".0f"}
    text = vl.on_categories(model, percent, x=vl.field("middle"), y=vl.field("by"))
    line = {"x": vl.field("above"), "x2": {"field": "below"}, "y": vl.field("top"), "y2": bottom}
    layers = [
        vl.mark(
            "rect", "share", x=x, x2={"field": "end"}, y=y, y2=bottom, color=vl.category_colour(fit), **edge
        ),
        vl.mark("rule", "above", color=MUTED, strokeDash=[3, 2], **line),
    ]
    caption = f"The {shares_name(model, 'percentage')} in each category.{_odds_ratio(fit, by)}{note}"
    if len(shares) <= _MOST_LINES:
        layers.append(vl.filtered(text, f"datum.share * {width} >= (datum.percent < 9.5 ? 1 : 2) * {_DIGIT}"))
    return Figure(
        f"Distribution of {column_name(fit, model.response)}, by {column_name(fit, by)}",
        caption,
        vl.layered(data, layers, step * (len(kept) - 1) + _BAR + 4, width),
        {"category": vl.category_labels(fit), "by": labels},
    )


def _arm(fit: StoredFit) -> str | None:
    """The formula's first predictor that is a factor, or a number with two values."""
    for variable in fit.model.variables:
        if variable.kind == "category":
            return variable.name
        if variable.kind == "number" and len(np.unique(fit.design.table[variable.name].numbers())) == 2:
            return variable.name
    return None


def _odds_ratio(fit: StoredFit, by: str) -> str:
    """A sentence, where the model has one common odds ratio between two bars."""
    model = fit.model
    own = [slope for slope in slopes(model) if by in slope.column.variables]
    if len(own) != 1 or own[0].kind != "b" or model.prior_only or model.structure.family != "cumulative":
        return ""
    if not (rows := term_estimates(fit, {own[0].name})[0].rows):
        return ""
    *reference, row = rows
    variable = model.variable(by)
    is_indicator = own[0].column.name == by and (variable.maximum or 0) - (variable.minimum or 0) == 1
    if not row.has_odds_ratio or not (reference or is_indicator):
        return ""
    first, second = (
        quoted(variable.levels) if reference else (f"{variable.minimum:g}", f"{variable.maximum:g}")
    )
    adjusted = "conditional " if model.groups else "adjusted " if len(model.variables) > 1 else ""
    ratio = Rounded(row.estimate.exp(), is_ratio=True)
    return (
        f" The model's {adjusted}common odds ratio of a higher category, for {second} against {first}, "
        f"is {ratio.value} ({short_interval_name(model)} {ratio.interval})."
    )
