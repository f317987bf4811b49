"""The titles of a view's axes and legend, and the legend's columns, fitted to the room that the view has."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ordfit.plots.labels import LINE_BREAK, fitted, letters, longest_line
from ordfit.plots.layout import GAP
from ordfit.plots.style import LETTER, LINE

Spec = dict[str, Any]

TITLE_ALONE = {"labels": False, "ticks": False, "domain": False, "grid": False}
_MOST_TITLE_LINES = 4
_LEAST_X_ROOM = 230  # pixels: a narrow view has labels beside it, under which its title may reach
_SQUARE, _STROKE = 28, 34  # pixels, of a legend's symbol and the space around it
_SHORT_LEGEND_TITLE = 16  # letters, which leave room for entries beside them
_FEWEST_TITLE_LETTERS = 14  # in a line


@dataclass(frozen=True)
class Guides:
    titles: Mapping[str, str | None]  # by channel, in place of the view's own; None keeps that
    labels: Mapping[str, Sequence[str]]  # by field

    def fit(self, view: Spec) -> Spec:
        if "vconcat" in view:
            return view | {"vconcat": [self.fit(part) for part in view["vconcat"]]}
        if "facet" not in view:
            return self._fit_layers(view, view["width"], is_panel=False)
        # The panels share one title for x, which stands below them all.
        panel = view["spec"]
        width = view["columns"] * (panel["width"] + GAP) - GAP
        own = next(filter(None, (_own_title(layer["encoding"].get("x", {})) for layer in panel["layer"])), "")
        header = view["facet"]["header"] | {"title": _lines(self._title("x", own), width)}
        return view | {
            "facet": view["facet"] | {"header": header},
            "spec": self._fit_layers(panel, width, is_panel=True),
        }

    def _title(self, channel: str, own: str | None) -> str:
        stated = self.titles.get(channel)
        return (own or "") if stated is None else stated

    def _fit_layers(self, view: Spec, width: float, is_panel: bool) -> Spec:
        layers, rise = [], 0
        for layer in view["layer"]:
            encoding = dict(layer["encoding"])
            if "axis" in (x := encoding.get("x", {})):
                title = "" if is_panel else self._title("x", _own_title(x))
                encoding["x"] = _with_title(x, {"title": _lines(title, max(width, _LEAST_X_ROOM))})
            if "axis" in (y := encoding.get("y", {})):
                title = self._title("y", _own_title(y))
                placed = _y_title(title, y["axis"] or {}, view, is_panel)
                encoding["y"], rise = _with_title(y, placed), -placed.get("titleY", 0)
            if (colour := encoding.get("color", {})).get("legend"):
                clear_of_title = {"offset": rise + LINE + 8} if rise else {}
                encoding["color"] = colour | {"legend": self._legend(colour, width) | clear_of_title}
            layers.append(layer | {"encoding": encoding})
        return view | {"layer": layers}

    def _legend(self, colour: Spec, width: float) -> Spec:
        """On one line with its title if that fits, and otherwise in columns below it."""
        legend, labels = colour["legend"], self.labels[colour["field"]]
        title = self._title("color", legend["title"])
        symbol = _STROKE if legend.get("symbolType") == "stroke" else _SQUARE
        widths = [LETTER * longest_line([labels[index]]) + symbol for index in legend["values"]]
        if letters(title) <= _SHORT_LEGEND_TITLE and LETTER * letters(title) + sum(widths) <= width:
            return legend | {"title": title or None, "titleOrient": "left"}

        def table_width(columns: int) -> float:
            return sum(max(widths[column::columns]) for column in range(columns))

        most = max(count for count in range(1, len(widths) + 1) if count == 1 or table_width(count) <= width)
        return legend | {
            "title": _lines(title, width),
            "columns": math.ceil(len(widths) / math.ceil(len(widths) / most)),
        }


def _own_title(channel: Spec) -> str | None:
    return (channel.get("axis") or {}).get("title")


def _with_title(channel: Spec, title: Spec) -> Spec:
    if channel["axis"] is None and not title["title"]:
        return channel
    return channel | {"axis": (channel["axis"] or TITLE_ALONE) | title}


def _y_title(title: str, axis: Spec, view: Spec, is_panel: bool) -> Spec:
    """Along the axis. It lies above the view if it is too long for that, or if the axis's labels do."""
    along = _lines(title, view["height"])
    is_cramped = isinstance(along, list) or axis.get("labelAlign") == "left"
    if is_panel or not title or not is_cramped:
        return {"title": along}
    above = _lines(title, view["width"])
    rise = 8 + LINE * (len(above) - 1 if isinstance(above, list) else 0)
    place = {"titleAngle": 0, "titleAlign": "left", "titleBaseline": "bottom", "titleX": 0, "titleY": -rise}
    return {"title": above, **place}


def _lines(title: str, length: float) -> str | list[str] | None:
    if not title:
        return None
    room = max(int(length / LETTER) + 2, _FEWEST_TITLE_LETTERS)
    lines = fitted([title], room, _MOST_TITLE_LINES)[0].split(LINE_BREAK)
    return lines if len(lines) > 1 else lines[0]
