"""The draws of single parameters: `trace` and `histogram`."""

import math
from itertools import cycle, islice

import numpy as np

from ordfit.analysis.intervals import from_draws
from ordfit.arrays import Floats, Ints
from ordfit.limits import Limits
from ordfit.plots import vega_lite as vl
from ordfit.plots.captions import distribution, interval_name
from ordfit.plots.figure import Figure
from ordfit.plots.labels import fitted
from ordfit.plots.layout import letters_above
from ordfit.plots.options import PlotOptions
from ordfit.plots.parameter_choice import CLEAREST, LEAST_MIXED, choose_parameters
from ordfit.plots.style import ACCENT, ALERT, CHAINS, INK, PALE
from ordfit.results.export.selection import selected_draws
from ordfit.results.fit import StoredFit

_TRACE_POINTS = 800  # in a panel, over all chains
_MOST_DIVERGENCES = 100  # ticks in a panel
_MOST_PANELS = 48
_NARROWEST_TRACE = 155  # pixels
_BINS = 32
_TAIL = 0.001  # left out of a histogram at each end, where a heavy tail would squeeze the rest into one bar


def trace(fit: StoredFit, options: PlotOptions, limits: Limits) -> Figure:
    chosen = choose_parameters(fit, options, default=10, most=_MOST_PANELS, preference=LEAST_MIXED)
    chains, length = fit.layout.chains, fit.layout.draws
    stretch = math.ceil(2 * length / max(_TRACE_POINTS // chains, 20))
    diverged = np.flatnonzero(fit.statistics["diverging"].any(axis=0)) + 1
    ticks = diverged[vl.evenly_spaced(len(diverged), _MOST_DIVERGENCES)].tolist()
    data: list[vl.Row] = []
    for panel, draws in enumerate(selected_draws(fit, chosen.selection)):
        digits = 4 - math.floor(math.log10(np.ptp(draws) or 1))
        for chain, values in enumerate(draws.astype(float).reshape(chains, length)):
            kept = _extremes(values, stretch)
            line = {"draw": (kept + 1).tolist(), "value": values[kept].round(digits).tolist()}
            data.append({"panel": panel, "chain": chain, **line})
        data += [{"panel": panel, "divergence": draw} for draw in ticks]
        if not np.isnan(chosen.truth[panel]):
            data.append({"panel": panel, "truth": float(chosen.truth[panel])})

    numbers = [str(chain + 1) for chain in range(chains)]
    colour = vl.colour("chain", numbers, "Chain", list(islice(cycle(CHAINS), chains)), lines=True)
    x, y = vl.number_axis("draw", ticks=2, domain=[0, length]), vl.number_axis("value", ticks=3, padding=6)
    y["axis"] |= {"minExtent": 30, "labelFlush": True}  # so that the panels line up
    lines = vl.mark("line", "chain", x=x, y=y, color=colour, strokeWidth=0.6, opacity=0.7, strokeJoin="round")
    lines["transform"].append({"flatten": ["draw", "value"]})
    layers, caption = [lines], "Chains that have mixed overlap, with no trend and no flat stretch."
    if stretch > 2:
        caption += f" Each line joins the lowest and highest of every {stretch} draws."
    if ticks:
        foot = {"y": {"value": 80}, "y2": {"value": 73}}
        layers.append(vl.mark("rule", "divergence", x=vl.field("divergence"), color=INK, **foot))
        caption += " Black ticks mark divergent draws."
    if options.truth:
        layers.append(vl.mark("rule", "truth", y=vl.field("truth"), color=INK, strokeDash=[4, 3]))
        caption += " A dashed line is a true value."
    columns = options.layout.columns(len(chosen.selection), _NARROWEST_TRACE)
    view = vl.faceted(
        vl.layered(data, layers, 80, options.layout.panel_width(columns, axis=24)), columns, free="y"
    )
    names = fitted(chosen.selection.names, letters_above(view["spec"]["width"]))
    labels = {"panel": names, "chain": numbers}
    return Figure("Draws of each chain, in order", caption + chosen.note, view, labels)


def _extremes(values: Floats, stretch: int) -> Ints:
    """Where each stretch is lowest and highest. Unlike thinning, this hides no excursion."""
    blocks = np.pad(values, (0, -len(values) % stretch), mode="edge").reshape(-1, stretch)
    starts = stretch * np.arange(len(blocks))
    return np.union1d(starts + blocks.argmin(axis=1), starts + blocks.argmax(axis=1))


def histogram(fit: StoredFit, options: PlotOptions, limits: Limits) -> Figure:
    chosen = choose_parameters(fit, options, default=12, most=_MOST_PANELS, preference=CLEAREST)
    model, data = fit.model, []
    for panel, stored in enumerate(selected_draws(fit, chosen.selection)):
        draws = stored.astype(float)
        summary = from_draws(draws, model.interval)
        low, high = np.quantile(draws, [_TAIL, 1 - _TAIL])
        counts, edges = np.histogram(draws, _BINS, (low, high))
        data += vl.rows(panel=panel, start=edges[:-1], end=edges[1:], count=counts)
        data += vl.rows(panel=panel, truth=chosen.truth[panel], **vars(summary))

    floor = {"y": {"value": 77}}
    x, y = vl.number_axis("start", ticks=3, padding=4), vl.hidden_axis("count", range=[72, 0])
    bar = {"x": x, "x2": {"field": "end"}, "y": y, "y2": {"datum": 0}}
    layers = [
        vl.mark("rect", "count", color=PALE, stroke="white", strokeWidth=0.4, **bar),
        vl.mark("rule", "lower", x=vl.field("lower"), x2={"field": "upper"}, color=ACCENT, size=2, **floor),
        vl.mark("circle", "estimate", x=vl.field("estimate"), color=ACCENT, size=45, opacity=1, **floor),
    ]
    caption = f"Under each histogram are the mean and the central {interval_name(model)}."
    if options.truth:
        layers.append(vl.mark("rule", "truth", x=vl.field("truth"), color=ALERT, size=2))
        caption += " A red line is a true value."
    columns = options.layout.columns(len(chosen.selection))
    names = fitted(chosen.selection.names, options.layout.heading_letters(columns))
    view = vl.faceted(vl.layered(data, layers, 84, options.layout.panel_width(columns)), columns, free="xy")
    title = f"{distribution(model).capitalize()} of each parameter"
    return Figure(title, caption + chosen.note, view, {"panel": names})
