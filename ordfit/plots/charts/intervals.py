"""Estimates with their intervals: of parameters, or of one grouping's random effects."""

from collections.abc import Mapping

import numpy as np

from ordfit.analysis.intervals import from_draws
from ordfit.arrays import Floats
from ordfit.data.labels import spell
from ordfit.limits import Limits
from ordfit.model.methods import METHODS
from ordfit.model.parameters import effect_names, model_parameters
from ordfit.number_formats import format_percent, format_step
from ordfit.plots import vega_lite as vl
from ordfit.plots.captions import points_and_intervals
from ordfit.plots.figure import Figure, Spec
from ordfit.plots.labels import column_name, column_title, fitted
from ordfit.plots.layout import Y_TITLE, letters_above, row_height
from ordfit.plots.options import PlotOptions, refusal
from ordfit.plots.parameter_choice import CLEAREST, choose_parameters, true_values
from ordfit.plots.style import ACCENT, ALERT, FONT_SIZE, PALE
from ordfit.results.export.listings import terms_of_grouping
from ordfit.results.export.selection import Selection, selected_draws
from ordfit.results.fit import StoredFit

_CLASSES = {
    "b": "Slopes",
    "b_cs": "Slopes at each threshold",
    "b_disc": "Discrimination",
    "simplex": "Shares of the steps",
    "sd": "SDs between groups",
    "cor": "Correlations within groups",
    "sd_disc": "SDs of log discrimination",
    "cor_disc": "Their correlations",
    "sd_smooth": "SDs of penalised splines",
    "r": "Random effects",
    "threshold": "Thresholds",
}
_ROW_HEIGHT = 21  # pixels
_MOST_NAMED = 40  # levels
_MOST_RANKS = 240
_FIELDS = ("estimate", "lower", "upper")
_DOT = {"stroke": ACCENT, "fill": "white", "size": 45, "opacity": 1, "strokeWidth": 1.6}
_ARROW = {"color": ACCENT, "filled": True, "size": 60, "opacity": 1}


def intervals(fit: StoredFit, options: PlotOptions, limits: Limits) -> Figure:
    if options.group is None:
        return parameter_intervals(fit, options, {})
    if any(options.parameters):
        raise refusal("group", "Give `group` or `parameters`, not both.")
    return _random_effects(fit, options.group, options)


def parameter_intervals(fit: StoredFit, options: PlotOptions, steps: Mapping[str, float]) -> Figure:
    """The slopes in `steps` are shown for so many units. One per dollar would sit on zero, however clear."""
    chosen, model = choose_parameters(fit, options, default=40, most=300, preference=CLEAREST), fit.model
    names = chosen.selection.names
    factors = np.array([steps.get(name, 1) for name in names])
    summaries = {key: factors * values for key, values in _summaries(fit, chosen.selection).items()}
    kinds = {parameter.name: parameter.kind for parameter in model_parameters(model)}
    unbounded = _unbounded(summaries)
    data = vl.rows(parameter=range(len(names)), truth=chosen.truth, **summaries | unbounded)
    sides = {each.name: each.label for each in fit.result.parameters if kinds[each.name] == "threshold"}
    shown = [(not model.thresholds_by and sides.get(name)) or name for name in names]
    per = [format_step(steps.get(name, 1)) for name in names]
    labels = fitted([*map(str.__add__, shown, per)], options.layout.label_letters + 3)
    views = []
    for kind, heading in _CLASSES.items():
        if some := [row for row, name in zip(data, names, strict=True) if kinds.get(name, "r") == kind]:
            y = vl.labels_on_y("parameter", grid=True) | {"scale": {"domain": [r["parameter"] for r in some]}}
            layers = _forest(y, zero=kind != "threshold")
            above = {"text": heading, "fontSize": FONT_SIZE, "offset": 6, "frame": "group"}
            height = row_height([labels[row["parameter"]] for row in some], _ROW_HEIGHT) * len(some) + 6
            views.append(
                vl.layered(some, layers, height, options.layout.width_beside(labels) + Y_TITLE)
                | {"title": above}
            )
    caption = points_and_intervals(model)
    if METHODS[model.method].has_draws:
        caption += " Thick lines are 50% intervals."
    if np.isfinite([unbounded["open_below"], unbounded["open_above"]]).any():
        caption += " A triangle points the way in which an interval has no end."
    if np.isnan(summaries["estimate"]).any():
        caption += " A row without a point has no finite estimate."
    caption += _truth_note(options) + chosen.note
    title = "Estimates of the parameters" if not model.prior_only else "Priors of the parameters"
    return Figure(title, caption, {"vconcat": views, "spacing": 16}, {"parameter": labels})


def _unbounded(summaries: Mapping[str, Floats]) -> dict[str, Floats]:
    """An interval that lacks an end is drawn as far as its estimate, or else its other end."""
    estimate, lower, upper = (summaries[key] for key in _FIELDS)
    has_interval = ~(np.isnan(lower) & np.isnan(upper))
    start, end = np.fmin.reduce([lower, estimate, upper]), np.fmax.reduce([lower, estimate, upper])
    return {
        "lower": start,
        "upper": end,
        "open_below": np.where(has_interval & np.isnan(lower), start, np.nan),
        "open_above": np.where(has_interval & np.isnan(upper), end, np.nan),
    }


def _truth_note(options: PlotOptions) -> str:
    return " A red cross is a true value." if options.truth else ""


def _summaries(fit: StoredFit, selection: Selection) -> dict[str, Floats]:
    if not METHODS[fit.model.method].has_draws:
        effects = [fit.group_summaries(term) for term in range(len(fit.model.groups))]
        return {
            key: np.concatenate(
                [np.array([getattr(each, key) for each in fit.result.parameters], float)]
                + [getattr(each, key) for each in effects]
            )[selection.indices]
            for key in _FIELDS
        }
    draws = np.array(selected_draws(fit, selection), float)
    outer, inner = from_draws(draws, fit.model.interval), from_draws(draws, 0.5)
    return {**vars(outer), "lower_quartile": inner.lower, "upper_quartile": inner.upper}


def _forest(y: Spec, zero: bool) -> list[Spec]:
    x = vl.number_axis("lower", ticks=4, padding=14, zero=zero)
    y = y | {"scale": {**y.get("scale", {}), "padding": 0.6}}
    quartiles = {"x": vl.field("lower_quartile"), "x2": {"field": "upper_quartile"}}
    layers = [
        vl.mark("rule", x=x, x2={"field": "upper"}, y=y, color=ACCENT, size=1.3),
        vl.mark("rule", "lower_quartile", y=y, color=ACCENT, size=4, **quartiles),
        vl.mark("point", x=vl.field("estimate"), y=y, **_DOT),
        vl.mark(
            "point", "open_below", x=vl.field("open_below"), y=y, shape="triangle-left", xOffset=-8, **_ARROW
        ),
        vl.mark(
            "point", "open_above", x=vl.field("open_above"), y=y, shape="triangle-right", xOffset=8, **_ARROW
        ),
        _crosses(x=vl.field("truth"), y=y, size=70),
    ]
    return [vl.line_at("x", 0), *layers] if zero else layers


def _crosses(**settings: object) -> Spec:
    return vl.mark("point", "truth", shape="M-1,-1L1,1M-1,1L1,-1", color=ALERT, opacity=1, **settings)


def _random_effects(fit: StoredFit, name: str, options: PlotOptions) -> Figure:
    """A panel for each coefficient. Named levels keep the first one's order; ranked ones, their own."""
    model = fit.model
    terms = terms_of_grouping(model, name, "/query/group")
    levels = model.groups[terms[0]].levels
    names = {term: effect_names(model, term) for term in terms}
    truth = true_values(fit, options, [each for term in terms for each in names[term]])
    named, ranks = len(levels) <= _MOST_NAMED, vl.evenly_spaced(len(levels), _MOST_RANKS)
    data, headings, order = [], list[str](), None
    for term in terms:
        summaries, columns = fit.group_summaries(term), model.groups[term].columns
        table = {key: vars(summaries)[key] for key in _FIELDS}
        table["truth"] = np.array([truth.get(each, np.nan) for each in names[term]])
        for index, column in enumerate(columns):
            values = {key: each[index :: len(columns)] for key, each in table.items()}
            if order is None or not named:
                order = np.argsort(values["estimate"] * (-1 if named else 1), kind="stable")
            where = {"level": ranks} if named else {"rank": ranks + 1}
            drawn = {key: each[order[ranks]] for key, each in values.items()}
            data += vl.rows(panel=len(headings), **where, **drawn)
            in_disc = model.groups[term].target == "discrimination"
            headings.append(column.name + (", in log discrimination" if in_disc else ""))

    title = f"Effect of each {column_name(fit, name)}" + (", under the prior" if model.prior_only else "")
    figures = (
        f"Conditional modes, with {format_percent(model.interval)} intervals from their conditional SDs."
    )
    caption = points_and_intervals(model) if METHODS[model.method].has_draws else figures
    caption += f" Zero stands for a typical {column_name(fit, name)}."
    caption += _truth_note(options)
    if named and order is not None:
        labels = fitted([spell(levels[level]) for level in order], options.layout.label_letters)
        across = options.layout.columns(len(headings), labels=labels)
        width = options.layout.width_beside(labels, across)
        height = row_height(labels, 18) * len(levels) + 6
        y = vl.labels_on_y("level", column_title(fit, name), grid=True)
        view = vl.layered(data, _forest(y, zero=True), height, width)
        headings = fitted(headings, letters_above(width))
        return Figure(
            title, caption, vl.faceted(view, across, free="x"), {"panel": headings, "level": labels}
        )
    if len(ranks) < len(levels):
        caption += f" Of the {len(levels):,} levels, {len(ranks)} are drawn, at evenly spaced ranks."
    x = vl.number_axis("rank", "Rank", ticks=4, padding=6)
    y = vl.number_axis("lower", "Effect", ticks=5, padding=6)
    layers = [
        vl.mark("rule", x=x, y=y, y2={"field": "upper"}, color=PALE, size=1.3),
        vl.line_at("y", 0),
        vl.mark("circle", x=x, y=vl.field("estimate"), color=ACCENT, size=10, opacity=1),
        _crosses(x=x, y=vl.field("truth"), size=14, strokeWidth=1),
    ]
    view = vl.faceted(vl.layered(data, layers, 190, options.layout.data_width), 1, free="y")
    return Figure(title, caption, view, {"panel": fitted(headings, options.layout.heading_letters(1), 2)})
