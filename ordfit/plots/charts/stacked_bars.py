"""Bars that are each divided among the response's categories."""

from collections.abc import Sequence

from ordfit.plots import vega_lite as vl
from ordfit.plots.figure import Spec
from ordfit.plots.labels import fitted, line_count, longest_line
from ordfit.plots.layout import FigureLayout
from ordfit.plots.style import LETTER, LINE
from ordfit.results.fit import StoredFit

_LONGEST_BESIDE = 13  # letters of a label that stands beside its bar
_FEW_BARS = 6
_THICK, _THIN, _SPACE = 30, 19, 5  # pixels
_PERCENTAGE = 30  # pixels that one needs


def stacked_bars(
    fit: StoredFit,
    data: list[vl.Row],
    name: str,
    bars: Sequence[str],
    titles: tuple[str, str | None],
    size: str,
    layout: FigureLayout,
) -> tuple[Spec, list[str]]:
    """With the labels of `bars`. Rows have `start`, `middle` and `end`, and their `size` is written on."""
    thickness = _THICK if len(bars) <= _FEW_BARS else _THIN
    if longest_line(bars) <= max(_LONGEST_BESIDE, layout.label_letters // 2):
        labels = fitted(bars, layout.label_letters, 1)
        y, width, space = vl.labels_on_y(name, titles[1]), layout.width_beside(labels), _SPACE
        align = 0.5
    else:
        width = layout.inner_width - _PERCENTAGE
        labels = fitted(bars, int(width / LETTER), 2)
        y = vl.labels_above_rows(name, titles[1], thickness)
        space = _SPACE + 3 + LINE * line_count(labels)
        align = 1
    step = thickness + space
    y |= {"scale": {"paddingInner": space / step, "paddingOuter": space / step / 2, "align": align}}
    x = vl.percent_axis("start", titles[0], domain=[0, 1])
    edge = {"stroke": "white", "strokeWidth": 1 if len(fit.model.categories) <= vl.MOST_IN_LEGEND else 0}
    segments = vl.mark("bar", x=x, x2={"field": "end"}, y=y, color=vl.category_colour(fit), **edge)
    text = vl.on_categories(fit.model, vl.field(size) | {"format": ".0%"}, x=vl.field("middle"), y=y)
    layers = [segments, vl.filtered(text, f"datum.{size} >= {_PERCENTAGE / width}")]
    return vl.layered(data, layers, len(bars) * step, width), labels
