"""`power`: a power job's curve, with the size at which it reaches its target."""

from itertools import pairwise

import numpy as np
from scipy.special import ndtr, ndtri

from ordfit.number_formats import format_percent
from ordfit.plots import vega_lite as vl
from ordfit.plots.appearance import Appearance
from ordfit.plots.figure import Figure
from ordfit.plots.labels import shorten
from ordfit.plots.style import ACCENT, ALERT, MUTED
from ordfit.results.power import PowerResult
from ordfit.wording import counted

_POINTS = 16  # between two sizes


def power_figure(result: PowerResult, appearance: Appearance) -> Figure:
    data = [item.model_dump(include={"size", "power", "lower", "upper"}) for item in result.items]
    required, target = result.required_size.estimate, format_percent(result.target)
    data += _curve(result)
    data.append({"target": result.target, "required": required})
    x = vl.number_axis("size", f"Number of {result.unit}", ticks=5, padding=14)
    x["axis"] |= {"tickMinStep": 1} if len(result.items) > 1 else {"values": [result.items[0].size]}
    y = vl.percent_axis("power", "Power", domain=[0, 1])
    span = {"x": vl.field("size"), "y": vl.field("lower"), "y2": {"field": "upper"}}
    reached = {"x": vl.field("required"), "y": vl.field("target"), "y2": {"datum": 0}}
    layers = [
        vl.mark("rule", "target", y=vl.field("target"), color=MUTED, strokeDash=[4, 3]),
        vl.mark("rule", "required", color=ALERT, size=1.5, **reached),
        vl.mark("line", "between", x=x, y=y | vl.field("between"), color=ACCENT, size=2),
        vl.mark("rule", "power", color=ACCENT, size=1.3, **span),
        vl.mark("circle", "power", x=vl.field("size"), y=vl.field("power"), color=ACCENT, size=50, opacity=1),
    ]
    caption = (
        f"At a significance level of {result.alpha:g}, from {counted(result.replicates, 'replicate')} at "
        f"each size, with 95% intervals for the Monte Carlo error. The dashed line is the target of {target}"
    )
    if required is not None:
        caption += f", and the red line the size that reaches it: about {required:,}."
    else:
        is_past = result.items[0].power >= result.target
        caption += (
            f", which {'even the smallest size reaches' if is_past else 'no size that was tried reaches'}."
        )
    if failed := sum(item.failed for item in result.items):
        caption += f" {counted(failed, 'failed fit')} counted as not significant."
    view = vl.layered(data, layers, 240, appearance.layout.data_width)
    return Figure(f"Power of the test of {shorten(result.hypothesis)}", caption, view, {}, appearance)


def _curve(result: PowerResult) -> list[vl.Row]:
    """On the scale on which the required size is interpolated, Φ⁻¹(power) against √size, so they meet."""
    least, rows = 0.5 / result.replicates, []
    for pair in pairwise(result.items):
        roots = np.sqrt([item.size for item in pair])
        probits = ndtri(np.clip([item.power for item in pair], least, 1 - least))
        between = np.linspace(roots[0], roots[1], _POINTS)
        rows += vl.rows(size=between**2, between=ndtr(np.interp(between, roots, probits)))
    return rows
