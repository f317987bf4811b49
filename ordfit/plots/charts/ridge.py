"""The distribution, over the draws, of each category's probability."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ordfit.analysis.predictions.evaluation import evaluate
from ordfit.analysis.uncertainty import uncertainty_of
from ordfit.arrays import Floats
from ordfit.limits import Limits
from ordfit.plots import vega_lite as vl
from ordfit.plots.captions import crossing_note, distribution
from ordfit.plots.figure import Figure
from ordfit.plots.labels import category_names, column_name, column_title, fitted
from ordfit.plots.layout import letters_above
from ordfit.plots.options import PlotOptions
from ordfit.plots.predictor_grid import predictor_grid, require_finite
from ordfit.plots.style import INK
from ordfit.results.fit import StoredFit

_MOST_POINTS = 6000  # in a plot
_NORMAL_IQR = 1.34  # the interquartile range of the standard normal
_DOT = {"fill": "white", "stroke": INK, "strokeWidth": 1, "opacity": 1}


def ridge(fit: StoredFit, options: PlotOptions, limits: Limits) -> Figure:
    model, layout = fit.model, options.layout
    labels = fitted(category_names(fit), layout.label_letters, 2)
    grid = predictor_grid(fit, options, limits, None, options.column(), "probability")
    assert grid.predictors is not None
    outcome = evaluate(uncertainty_of(fit, grid.request.draws), grid.predictors, "probability")
    draws = outcome.probability
    require_finite(draws)
    points = min(120, max(12, _MOST_POINTS // (len(labels) * len(grid.by))))
    step = max(4, min(46, 420 // len(labels)))  # pixels from one baseline to the next
    rise = max(1.15, 24 / step)
    data = []
    for category, panel in np.ndindex(draws.shape[:2]):
        values, density = _smoothed(draws[category, panel], points)
        top = category - rise * density / density.max()
        data += vl.rows(panel=panel, category=category, probability=values, top=top.round(4))
        data += vl.rows(panel=panel, category=category, mean=draws[category, panel].mean())

    columns = layout.columns(len(grid.by), labels=labels)
    x = vl.percent_axis("probability", "Probability", ticks=6 // columns, zero=True)
    y = vl.baselines("top", "category", labels, column_title(fit, model.response), rise)
    outline = {"stroke": "white", "strokeWidth": 0.6, "fillOpacity": 0.85}
    colour = vl.category_colour(fit, legend=False)
    layers = [
        vl.mark("area", "top", x=x, y=y, y2={"field": "category"}, color=colour, **outline),
        vl.mark("point", "mean", x=vl.field("mean"), y=vl.field("category"), **_DOT, size=min(step, 30)),
    ]
    view = vl.layered(data, layers, step * (len(labels) - 1 + rise), layout.width_beside(labels, columns))
    caption = f"Each density is scaled to the same height, and a dot marks its mean.{grid.caption}"
    headings = grid.by.headings(fit, letters_above(view["width"]))
    response = column_name(fit, model.response)
    return Figure(
        f"{distribution(model).capitalize()} probability of each category of {response}",
        caption + crossing_note(outcome.crossed.any()) + headings.note,
        vl.faceted(view, columns) if grid.by.name else view,
        {"category": labels, "panel": headings.labels},
    )


def _smoothed(draws: Floats, points: int) -> tuple[Floats, Floats]:
    """A kernel estimate with Silverman's (1986) bandwidth, reflected at 0 and 1 to keep its mass."""
    sd = min(draws.std(), np.ptp(np.quantile(draws, [0.25, 0.75])) / _NORMAL_IQR)
    bandwidth = max(sd * len(draws) ** -0.2, 1e-9)
    ends = max(draws.min() - 3 * bandwidth, 0), min(draws.max() + 3 * bandwidth, 1)
    counts, edges = np.histogram(draws.clip(0, 1), points, ends)
    bins = max(bandwidth / (edges[1] - edges[0]), 1)
    density = gaussian_filter1d(counts.astype(float), bins, mode="reflect")
    return np.r_[edges[0], (edges[1:] + edges[:-1]) / 2, edges[-1]], np.pad(density, 1, mode="edge")
