"""A number's every value against its median, as a curve with a band: how papers show a spline."""

import numpy as np

from ordfit.analysis.effects import marginal
from ordfit.analysis.effects.measures import why_meaningless
from ordfit.analysis.effects.reference_grid import percentiles
from ordfit.limits import Limits
from ordfit.plots import vega_lite as vl
from ordfit.plots.captions import points_and_intervals
from ordfit.plots.charts.forest import on_log_scale
from ordfit.plots.figure import Figure
from ordfit.plots.labels import column_name
from ordfit.plots.layout import panel_height
from ordfit.plots.options import PlotOptions, refusal
from ordfit.plots.predictor_grid import nothing_determined, predictor_grid
from ordfit.plots.style import ACCENT
from ordfit.results.fit import StoredFit
from ordfit.wording import quote


def contrast_curve(fit: StoredFit, name: str, options: PlotOptions, limits: Limits) -> Figure:
    model, layout = fit.model, options.layout
    for option in ("scale", "measure", "probs", "average"):
        if getattr(options, option):
            raise refusal(option, f"A number's curve is of η. With `{option}`, give `contrast` two values.")
    if any(name in column.variables for column in model.b_cs + model.b_disc):
        detail = f"{quote(name)} is in cs() or `disc`, so no one curve tells its effect. Plot `curves`."
        raise refusal("contrast", detail)
    is_ratio = why_meaningless(model, "odds_ratio", "latent", interaction=False) is None
    grid = predictor_grid(fit, options, limits, name, options.by, "latent")
    [median] = percentiles(fit.design, name, [0.5])
    data = []
    for value in sorted({*grid.along.values, median}, key=float):
        request = grid.contrasting([median, value], "difference")
        for panel, item in enumerate(marginal.effects(fit, request, limits).items):
            figures = np.array([item.estimate[0], item.lower[0], item.upper[0]], float)
            estimate, lower, upper = np.exp(figures.clip(-300, 300)) if is_ratio else figures
            data += vl.rows(panel=panel, along=float(value), estimate=estimate, lower=lower, upper=upper)
    drawn = [row[key] for row in data for key in ("estimate", "lower", "upper") if row[key] is not None]
    if not drawn:
        raise nothing_determined()

    columns, height = layout.columns(len(grid.by)), panel_height(len(grid.by))
    x = vl.number_axis("along", grid.along.title(fit), ticks=layout.ticks(columns))
    y = vl.number_axis("estimate", "Odds ratio" if is_ratio else "Difference in η", ticks=5) | {"stack": None}
    if is_ratio:
        y = on_log_scale(y, min(drawn) / 1.05, max(drawn) * 1.05, height)
    layers = [
        vl.mark("area", x=x, y=y | vl.field("lower"), y2={"field": "upper"}, color=ACCENT, opacity=0.17),
        vl.line_at("y", float(is_ratio)),
        vl.mark("line", x=x, y=y, color=ACCENT, size=2.2),
    ]
    view = vl.layered(data, layers, height, layout.panel_width(columns))
    headings = grid.by.headings(fit, layout.heading_letters(columns))
    subject = "Odds ratio" if is_ratio else "Linear predictor"
    caption = f"Each value against the median, {median}. {points_and_intervals(model)}"
    return Figure(
        f"{subject} for {column_name(fit, model.response)}, along {column_name(fit, name)}",
        caption + grid.caption + headings.note,
        vl.faceted(view, columns) if grid.by.name else view,
        {"panel": headings.labels},
    )
