"""A forest plot: rows of estimates under headings, each with its label, its interval and its figures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ordfit.plots import vega_lite as vl
from ordfit.plots.estimates import Estimate
from ordfit.plots.figure import Spec
from ordfit.plots.guides import TITLE_ALONE
from ordfit.plots.labels import fitted, line_count, longest_line, wrap
from ordfit.plots.layout import FigureLayout, letters_above
from ordfit.plots.rounding import Rounded
from ordfit.plots.style import ACCENT, FAINT, LETTER, LINE, MUTED

_NARROWEST = 140  # pixels, of the intervals' axis
_FEWEST_LETTERS, _LINES_BESIDE = 12, 2  # of a row's label
_FIGURE_LETTER = 6.3  # pixels: points, spaces and brackets are narrow
_INDENT, _MARGIN, _ROW_SPACE, _SECTION_SPACE = 8, 12, 5, 9  # pixels
_REACH = 2  # an interval is cut short so many times the estimates' span beyond them
_TICK_ROOM = 38  # pixels


@dataclass(frozen=True)
class ForestRow:
    label: str
    estimate: Estimate | None  # None for a reference level


@dataclass(frozen=True)
class ForestSection:
    heading: str
    rows: Sequence[ForestRow]


@dataclass(frozen=True)
class ForestAxis:
    title: str
    figures: str  # the heading of the column of figures
    neutral: float  # the value that stands for no effect
    is_ratio: bool = False  # which has a log scale
    in_points: bool = False  # percentage points


@dataclass(frozen=True)
class Forest:
    view: Spec
    labels: dict[str, list[str]]
    note: str


def forest(sections: Sequence[ForestSection], axis: ForestAxis, layout: FigureLayout) -> Forest:
    rows = [row for section in sections for row in section.rows]
    figures = [
        Rounded(row.estimate, is_ratio=axis.is_ratio, in_points=axis.in_points).with_interval
        if row.estimate
        else "reference"
        for row in rows
    ]
    right = _MARGIN + _FIGURE_LETTER * longest_line(figures)
    room = min(int((layout.inner_width - right - _NARROWEST - _MARGIN) / LETTER), layout.label_letters)
    texts, room = [row.label for row in rows], max(room, _FEWEST_LETTERS)
    # Labels that would crowd their column lie above their intervals instead, across the whole figure.
    is_above = any(len(wrap(text, room)) > _LINES_BESIDE for text in texts)
    labels = fitted(texts, int((layout.inner_width - _INDENT) / LETTER) if is_above else room)
    left = _INDENT + _MARGIN + (0 if is_above else LETTER * longest_line(labels))
    width = max(int(layout.inner_width - left - right), _NARROWEST)
    headings = fitted([section.heading for section in sections], letters_above(layout.inner_width) - 2, 4)

    low, high = _domain([row.estimate for row in rows if row.estimate], axis)
    data = vl.rows(divider=[0.0])
    top, index = 0.0, 0
    for place, section in enumerate(sections):
        if section.heading:
            data += vl.rows(heading=place, top=top + _SECTION_SPACE / 2)
            top += _SECTION_SPACE + LINE * line_count([headings[place]])
        for row in section.rows:
            lines = LINE * line_count([labels[index]])
            start = top + (lines + _ROW_SPACE / 2 if is_above else 0)
            end = start + (LINE if is_above else lines + _ROW_SPACE)
            marks = _marks(row.estimate, low, high) if row.estimate else {"reference": axis.neutral}
            data += vl.rows(row=index, top=top + _ROW_SPACE / 2, middle=(start + end) / 2, **marks)
            data += vl.rows(neutral=axis.neutral, top=start, bottom=end)
            top, index = end + (_ROW_SPACE if is_above else 0), index + 1
            data += vl.rows(divider=[top] if is_above else [])

    layers = _layers(_x(axis, low, high, width), top + 4, -left, width + right)
    above = {"x": {"value": width + right}, "y": {"value": -8}, "align": "right", "color": MUTED}
    title: Spec = vl.mark("text", text={"value": axis.figures}, **above) | {"data": {"values": [{"once": 1}]}}
    is_cut = any(row.get(end) is not None for row in data for end in ("cut_below", "cut_above"))
    return Forest(
        vl.layered(data, [*layers, title], top + 4, width),
        {"row": labels, "figures": figures, "heading": headings},
        " An arrow marks an interval that goes on beyond the axis." if is_cut else "",
    )


@np.errstate(divide="ignore")
def _domain(estimates: Sequence[Estimate], axis: ForestAxis) -> tuple[float, float]:
    """It holds every estimate and the neutral value. One vast interval does not squeeze all the others."""
    table = np.array([[each.value, each.lower, each.upper] for each in estimates] + [[axis.neutral] * 3])
    table = np.log(table) if axis.is_ratio else table
    # Of each interval, what must be seen: its estimate, or else the end that it has.
    anchors = np.where(np.isfinite(table[:, :1]), table[:, :1], table[:, 1:])
    anchors, everything = anchors[np.isfinite(anchors)], table[np.isfinite(table)]
    widths = np.diff(table[np.isfinite(table[:, 1:]).all(axis=1), 1:])[:-1]
    reach = _REACH * max(np.ptp(anchors), np.median(widths) if widths.size else 0) or 1
    low, high = max(everything.min(), anchors.min() - reach), min(everything.max(), anchors.max() + reach)
    margin = (0.05 if np.isfinite(table).all() else 0.15) * (high - low or 1)
    ends = np.array([low - margin, high + margin])
    low, high = np.exp(ends.clip(-700, 700)) if axis.is_ratio else ends
    return float(low), float(high)


def _marks(estimate: Estimate, low: float, high: float) -> dict[str, float]:
    start, end = np.clip([estimate.lower, estimate.upper], low, high)
    return {
        "estimate": estimate.value if low <= estimate.value <= high else math.nan,
        "lower": estimate.lower,
        "upper": estimate.upper,
        "start": start,
        "end": end,
        "cut_below": low if estimate.lower < low else math.nan,
        "cut_above": high if estimate.upper > high else math.nan,
    }


def _x(axis: ForestAxis, low: float, high: float, width: int) -> Spec:
    x = vl.number_axis("start", axis.title, ticks=max(2, width // 55), domain=[low, high])
    return on_log_scale(x, low, high, width) if axis.is_ratio else x


def on_log_scale(channel: Spec, low: float, high: float, length: int) -> Spec:
    """For ratios, along an axis of so many pixels."""
    ticks = {"values": _ratio_ticks(low, high, length), "labelOverlap": False, "tickCount": length}
    scale = {"type": "log", "domain": [low, high], "nice": False}
    return channel | {"scale": scale, "axis": channel["axis"] | ticks}


def _ratio_ticks(low: float, high: float, width: int) -> list[float]:
    """1, and then the roundest numbers that have room beside those already taken."""
    pixels = width / math.log(high / low)
    powers = sorted(range(math.floor(math.log10(low)), math.ceil(math.log10(high))), key=abs)
    leads = [(1,), (2, 5), (3, 1.5, 4), (1.2, 8, 7, 6), (1.1, 9), (1.05, 9.5), (1.02, 9.8), (1.01, 9.9)]
    ticks = [1.0]
    for lead, power in (pair for some in leads for pair in product(some, powers)):
        tick = float(f"{lead}e{power}")
        room = max(_TICK_ROOM, LETTER * (len(f"{tick:,g}") + 2))
        if low <= tick <= high and all(pixels * abs(math.log(tick / other)) >= room for other in ticks):
            ticks.append(tick)
    return sorted(ticks)


def _layers(x: Spec, height: float, left: float, right: float) -> list[Spec]:
    unseen = {"axis": TITLE_ALONE | {"title": None, "titleX": left - _MARGIN}}
    top, middle, divider = (
        vl.hidden_axis(name, domain=[0, height], reverse=True) | unseen
        for name in ("top", "middle", "divider")
    )
    point = {"y": middle, "color": ACCENT, "opacity": 1}

    def text(labels: str, position: str, at: float, **settings: object) -> Spec:
        layer = vl.mark("text", position, x={"value": at}, **settings)
        layer["mark"]["text"] = {"expr": vl.label_lines(labels, position)}
        return layer

    across = {"x": {"value": left}, "x2": {"value": right}, "color": FAINT}
    return [
        vl.mark("rule", "divider", y=divider, **across),
        vl.mark("rule", "neutral", x=vl.field("neutral"), y=top, y2={"field": "bottom"}, color=MUTED),
        vl.mark("rule", "start", x=x, x2={"field": "end"}, y=middle, color=ACCENT, size=1.6),
        vl.mark("square", "estimate", x=vl.field("estimate"), size=56, **point),
        vl.mark(
            "point", "reference", x=vl.field("reference"), shape="square", size=40, fill="white", **point
        ),
        vl.mark("point", "cut_below", x=vl.field("cut_below"), shape="triangle-left", filled=True, **point),
        vl.mark("point", "cut_above", x=vl.field("cut_above"), shape="triangle-right", filled=True, **point),
        text("heading", "heading", left, y=top, align="left", baseline="line-top", fontWeight="bold"),
        text("row", "row", left + _INDENT, y=top, align="left", baseline="line-top"),
        text("figures", "row", right, y=middle, align="right"),
    ]
