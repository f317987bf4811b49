"""The pieces of Vega-Lite that the plots are put together from."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ordfit.arrays import Ints
from ordfit.model.spec import Model
from ordfit.plots.figure import Spec
from ordfit.plots.labels import LINE_BREAK, category_names, column_title, fitted, line_count, longest_line
from ordfit.plots.layout import GAP
from ordfit.plots.style import INK, LETTER, LINE, RULE, palette
from ordfit.results.fit import StoredFit

Row = dict[str, Any]

MOST_IN_LEGEND = 12
_MOST_BASELINES = 25  # with a label each
_NUMBER = "format(datum.value, !datum.value || inrange(abs(datum.value), [1e-4, 1e11]) ? ',.12~r' : '.11~e')"


def rows(**columns: ArrayLike) -> list[Row]:
    """One row for each element of the broadcast columns. What is not finite becomes null."""
    arrays = [array.ravel() for array in np.broadcast_arrays(*map(np.asarray, columns.values()))]
    lists = [np.where(np.isfinite(array), array.astype(object), np.array(None)).tolist() for array in arrays]
    return [dict(zip(columns, values, strict=True)) for values in zip(*lists, strict=True)]


def evenly_spaced(count: int, most: int) -> Ints:
    """At most so many evenly spaced positions, the first and last among them."""
    return np.unique(np.rint(np.linspace(0, count - 1, min(count, most))).astype(np.int64))


def mark(type: str, where: str | None = None, /, **settings: Any) -> Spec:
    """A layer. Settings that are objects are channels; `where` keeps the rows that have that field."""
    channels = {key: value for key, value in settings.items() if isinstance(value, dict)}
    properties = {key: value for key, value in settings.items() if key not in channels}
    layer: Spec = {"mark": {"type": type, **properties}, "encoding": channels}
    return layer | {"transform": [{"filter": {"field": where, "valid": True}}]} if where else layer


def filtered(layer: Spec, test: str) -> Spec:
    """The layer with the rows that pass a test, which must hold none of a user's text."""
    return layer | {"transform": [*layer.get("transform", ()), {"filter": test}]}


def field(name: str, type: str = "quantitative") -> Spec:
    return {"field": name, "type": type}


def number_axis(name: str, title: str | None = None, ticks: int = 6, **scale: Any) -> Spec:
    axis = {"title": title, "tickCount": ticks, "labelExpr": _NUMBER}
    return {**field(name), "axis": axis, "scale": {"zero": False, "nice": False, **scale}}


def percent_axis(name: str, title: str | None, ticks: int = 5, **scale: Any) -> Spec:
    axis = {"title": title, "tickCount": ticks, "format": "~%"}
    return {**field(name), "axis": axis, "scale": scale, "stack": None}


def hidden_axis(name: str, **scale: Any) -> Spec:
    """A position whose values mean nothing to a reader, such as a density's height."""
    return {**field(name), "axis": None, "scale": {"nice": False, **scale}, "stack": None}


def _label_axis(name: str, title: str | None = None, **axis: Any) -> Spec:
    """A field of positions in the figure's labels of the same name."""
    axis = {"title": title, "labelExpr": label_lines(name), "labelColor": INK, **axis}
    return {**field(name, "ordinal"), "axis": axis}


def labels_on_y(name: str, title: str | None = None, **axis: Any) -> Spec:
    """`_label_axis` along y, where a label of several lines is centred on its row."""
    lift = {"expr": f"{-LINE / 2} * (length({label_lines(name)}) - 1)"}
    return _label_axis(name, title, labelOffset=lift, **axis)


def labels_above_rows(name: str, title: str | None, thickness: int) -> Spec:
    """`_label_axis` along y, where each label lies above its row and so takes none of the width."""
    lift = {"expr": f"{-3 - thickness / 2} - {LINE} * (length({label_lines(name)}) - 1)"}
    place = {"labelAlign": "left", "labelBaseline": "bottom", "labelPadding": 0}
    return _label_axis(name, title, labelOffset=lift, **place)


def labels_on_x(name: str, labels: Sequence[str], title: str | None, width: float) -> Spec:
    """`_label_axis` along x: slanted where the labels would touch, and thinned where they still would."""
    room, longest = width / len(labels), LETTER * longest_line(labels) + 6
    slanted = longest > room and longest > 30
    step = math.ceil((4 + LINE * line_count(labels) if slanted else longest) / room)
    values = list(range(0, len(labels), step))
    return _label_axis(name, title, labelAngle=-45 if slanted else 0, values=values, ticks=step > 1)


def categories_on_x(labels: Sequence[str], title: str | None, width: int) -> tuple[Spec, bool]:
    """An x axis, and whether it leaves the labels to a legend: slanted ones crowd a plot."""
    x = labels_on_x("category", labels, title, width)
    if in_legend := len(labels) <= MOST_IN_LEGEND and x["axis"]["labelAngle"] != 0:
        x["axis"] |= {"labels": False, "title": None}
    return x, in_legend


def baselines(field: str, name: str, labels: Sequence[str], title: str | None, rise: float) -> Spec:
    """A y axis on which the density in row i stands on i, and rises towards i − `rise`."""
    values = evenly_spaced(len(labels), _MOST_BASELINES if len(labels) <= _MOST_BASELINES else 11).tolist()
    axis = labels_on_y(name, title, values=values, grid=True, labelOverlap=False, labelPadding=8)["axis"]
    return hidden_axis(field, domain=[-rise, len(labels) - 1], reverse=True) | {"axis": axis}


def colour(
    name: str, labels: Sequence[str], title: str | None, colours: Sequence[str], lines: bool = False
) -> Spec:
    """With a legend that samples the labels where they are many."""
    shown = evenly_spaced(len(labels), MOST_IN_LEGEND if len(labels) <= MOST_IN_LEGEND else 8).tolist()
    legend = {"title": title, "labelExpr": label_lines(name), "values": shown}
    if lines:
        legend |= {"symbolType": "stroke", "symbolStrokeWidth": 3, "symbolSize": 200}
    scale = {"domain": list(range(len(labels))), "range": list(colours)}
    return {**field(name, "ordinal"), "scale": scale, "legend": legend}


def category_labels(fit: StoredFit) -> list[str]:
    return fitted(category_names(fit), 36, 2)


def category_colour(fit: StoredFit, legend: bool = True, lines: bool = False) -> Spec:
    colours = palette(len(fit.model.categories))
    channel = colour("category", category_labels(fit), column_title(fit, fit.model.response), colours, lines)
    return channel if legend else channel | {"legend": None}


def layered(data: list[Row], layers: Sequence[Spec], height: float, width: float) -> Spec:
    return {"data": {"values": data}, "width": width, "height": height, "layer": list(layers)}


def faceted(view: Spec, columns: int, free: str = "") -> Spec:
    """A `layered` view repeated for each value of `panel`. The axes in `free` have a scale in each."""
    header = {"title": None, "labelExpr": label_lines("panel"), "labelLimit": 0}
    return {
        "data": view["data"],
        "facet": {**field("panel", "ordinal"), "header": header},
        "columns": columns,
        "spacing": {"row": 14, "column": GAP},
        "spec": {key: value for key, value in view.items() if key != "data"},
        "resolve": {"scale": dict.fromkeys(free, "independent"), "axis": {"x": "independent"}},
    }


def on_categories(model: Model, text: Spec, **position: Any) -> Spec:
    """Text that can be read on the categories' colours."""
    dark = {"test": f"inrange(datum.category, [0, {0.55 * (len(model.categories) - 1)}])", "value": "white"}
    return mark("text", text=text, color={"condition": dark, "value": INK}, **position)


def line_at(axis: str, value: float) -> Spec:
    """A reference line across the view."""
    once = [{"aggregate": [{"op": "count", "as": "rows"}]}, {"calculate": repr(value), "as": "reference"}]
    return mark("rule", color=RULE, **{axis: field("reference")}) | {"transform": once}


def label_lines(name: str, position: str = "value") -> str:
    """An expression for the lines of the label whose place is in the field `position`."""
    return f"split({name}_labels[datum.{position}] || '', {LINE_BREAK!r})"
