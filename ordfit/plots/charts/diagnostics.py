"""How the sampler and leave-one-out fared: `energy` and `pareto_k`."""

import numpy as np

from ordfit.arrays import Floats, Ints
from ordfit.limits import Limits
from ordfit.plots import vega_lite as vl
from ordfit.plots.figure import Figure
from ordfit.plots.options import PlotOptions
from ordfit.plots.style import ACCENT, ALERT, MUTED, PALE
from ordfit.results.fit import StoredFit
from ordfit.results.summaries.warnings import MIN_EBFMI
from ordfit.wording import counted

_BINS = 30
_CROWDED, _MOST_POINTS = 300, 1500
_SERIES = ("Energy, less its mean", "Change between draws")


def energy(fit: StoredFit, options: PlotOptions, limits: Limits) -> Figure:
    energies = fit.statistics["energy"]
    series = energies - energies.mean(axis=1, keepdims=True), np.diff(energies)
    edges = np.histogram_bin_edges(np.concatenate(series, axis=1), _BINS)
    data = []
    for kind, chains in enumerate(series):
        for panel, values in enumerate(chains):
            shares = np.histogram(values, edges)[0] / max(len(values), 1)
            data += vl.rows(panel=panel, series=kind, energy=edges, share=np.append(shares, shares[-1]))

    position = {
        "x": vl.number_axis("energy", ticks=4),
        "y": vl.hidden_axis("share"),
        "interpolate": "step-after",
    }
    colour = vl.colour("series", _SERIES, None, [PALE, ALERT])
    layers = [
        vl.filtered(vl.mark("area", color=colour, **position), "datum.series == 0"),
        vl.filtered(vl.mark("line", color=colour, size=1.5, **position), "datum.series == 1"),
    ]
    names = [
        f"Chain {chain}" + ("" if value is None else f": E-BFMI {value:.2f}")
        for chain, value in enumerate(fit.result.diagnostics.ebfmi or (), 1)
    ]
    columns = options.layout.columns(len(names))
    caption = (
        "The two should be about equally wide. Where the changes are much narrower, and E-BFMI is below "
        f"{MIN_EBFMI}, the sampler reaches the tails only slowly."
    )
    view = vl.faceted(vl.layered(data, layers, 90, options.layout.panel_width(columns)), columns)
    return Figure("Energy of each chain", caption, view, {"panel": names, "series": _SERIES})


def pareto_k(fit: StoredFit, options: PlotOptions, limits: Limits) -> Figure:
    pointwise, totals, design = fit.loo, fit.result.loo, fit.design
    assert pointwise is not None and totals is not None
    limit = totals.k_threshold
    row = np.flatnonzero(design.cell_of_row >= 0)
    k = pointwise.pareto_k[design.cell_of_kept]
    row, k = row[~np.isnan(k)], k[~np.isnan(k)]
    top = max(1.1, 1.05 * float(k[np.isfinite(k)].max(initial=0)))
    unreliable = totals.pareto_k.bad + totals.pareto_k.very_bad
    caption = f"Leave-one-out is reliable for a row whose k is at most {limit:.2g}. "
    caption += f"It is higher for {counted(unreliable, 'observation')}." if unreliable else "None is higher."
    if np.isinf(k).any():
        caption += " A triangle is a row whose k is infinite."
    if len(k) > _MOST_POINTS:
        kept = _visible(row, np.minimum(k, top))
        row, k = row[kept], k[kept]
        caption += " Of rows that would be drawn on top of one another, the one with the highest k is shown."

    data = vl.rows(row=row + 1, k=np.minimum(k, top), reliable=k <= limit, finite=np.isfinite(k))
    data += vl.rows(limit=[limit, 1])
    rows, width = len(design.cell_of_row), options.layout.data_width - 14
    x = vl.number_axis("row", "Row of the data, from 1", ticks=min(4, rows), domain=[0, rows + 1], padding=4)
    y = vl.number_axis("k", "Pareto k", domain=[float(k.min(initial=0)) - 0.05, top])
    limits_y, limits_text = vl.field("limit"), vl.field("limit") | {"format": ".2~g"}
    point = {
        "color": {"condition": {"test": "datum.reliable", "value": ACCENT}, "value": ALERT},
        "shape": {"condition": {"test": "datum.finite", "value": "circle"}, "value": "triangle-up"},
        "size": 30 if len(k) < _CROWDED else 14,
    }
    layers = [
        vl.mark("rule", "limit", y=limits_y, color=MUTED, strokeDash=[4, 3]),
        vl.mark("text", "limit", y=limits_y, text=limits_text, x={"value": width + 14}),
        vl.mark("point", "row", x=x, y=y, filled=True, opacity=0.8, **point),
    ]
    return Figure("Influence of each row on the fit", caption, vl.layered(data, layers, 210, width))


def _visible(row: Ints, k: Floats) -> Ints:
    """The highest point in each cell of a grid over the plot, in order."""
    across, up = ((size * (v - v.min()) / (np.ptp(v) or 1)).astype(int) for size, v in ((90, row), (30, k)))
    highest_first = np.argsort(-k, kind="stable")
    return np.sort(highest_first[np.unique((across * 100 + up)[highest_first], return_index=True)[1]])
