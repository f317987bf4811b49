"""Densities drawn one above another: `ridge` and `latent`."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ordfit.model.limits import Limits
from ordfit.model.spec import Model
from ordfit.plots import grammar as g
from ordfit.plots.figure import Figure, Spec, shorten
from ordfit.plots.options import PlotOptions
from ordfit.plots.scenes import groups_caption, scene, usual_predictor
from ordfit.plots.style import INK, MUTED, RULE
from ordfit.plots.words import distribution
from ordfit.results.evaluation import evaluate
from ordfit.results.fit import StoredFit
from ordfit.results.uncertainty import uncertainty
from ordfit.stats.arrays import Floats
from ordfit.stats.families import discrimination, eta, split_values
from ordfit.stats.links import Link
from ordfit.stats.splits import split_link

_MOST_POINTS = 6000  # in a plot
_MOST_LABELS = 25
_MOST_SPLITS = 12
_TAIL = 0.004
_WIDEST = 7.0  # of a link's range on either side, which only Cauchy's tails pass


def ridge(fit: StoredFit, options: PlotOptions, limits: Limits) -> Figure:
    model, labels = fit.model, g.category_labels(fit.model)
    shown = scene(fit, options, limits, None, options.column(), "probability")
    assert shown.predictors is not None
    draws = evaluate(
        model, uncertainty(fit, shown.request.draws), shown.predictors, "probability"
    ).probability
    points = min(120, max(12, _MOST_POINTS // (len(labels) * len(shown.by))))
    step = max(4, min(46, 420 // len(labels)))
    rise = max(1.15, 24 / step)
    data = []
    for category, panel in np.ndindex(draws.shape[:2]):
        grid, density = _smoothed(draws[category, panel], points)
        top = category - rise * density / density.max()
        data += g.rows(panel=panel, category=category, probability=grid, top=top.round(4))
        data += g.rows(panel=panel, category=category, mean=draws[category, panel].mean())

    columns = g.columns_for(len(shown.by), 3)
    width = g.panel_width(columns) - (g.panel_width(1) - g.beside(labels)) // columns
    x = g.share("probability", "Probability", ticks=6 // columns + 1, zero=True)
    y = _baselines("top", "category", labels, model.response, rise)
    outline = {"stroke": "white", "strokeWidth": 0.6, "fillOpacity": 0.85}
    colour = g.category_colour(model, legend=False)
    layers = [
        g.mark("area", "top", x=x, y=y, y2={"field": "category"}, color=colour, **outline),
        g.mark("point", "mean", x=g.field("mean"), y=g.field("category"), **_DOT, size=min(step, 30)),
    ]
    view = g.single(data, layers, step * (len(labels) - 1 + rise), width)
    caption = "Each density is scaled to the same height, and a dot marks its mean."
    return Figure(
        f"{distribution(model).capitalize()} of the probability of each {shorten(model.response)} category",
        caption + shown.caption + groups_caption(model, shown.request),
        g.panels(view, columns) if shown.by.name else view,
        {"category": labels, "panel": shown.by.headings},
    )


_DOT = {"fill": "white", "stroke": INK, "strokeWidth": 1, "opacity": 1}


def _smoothed(draws: Floats, points: int) -> tuple[Floats, Floats]:
    """A kernel estimate with Silverman's bandwidth, reflected at 0 and 1 so that no mass leaks past them."""
    spread = min(draws.std(), np.ptp(np.quantile(draws, [0.25, 0.75])) / 1.34)
    bandwidth = max(spread * len(draws) ** -0.2, 1e-9)
    ends = max(draws.min() - 3 * bandwidth, 0), min(draws.max() + 3 * bandwidth, 1)
    counts, edges = np.histogram(draws.clip(0, 1), points, ends)
    density = gaussian_filter1d(
        counts.astype(float), max(bandwidth / (edges[1] - edges[0]), 1), mode="reflect"
    )
    return np.r_[edges[0], (edges[1:] + edges[:-1]) / 2, edges[-1]], np.pad(density, 1, mode="edge")


def _baselines(field: str, name: str, labels: Sequence[str], title: str | None, rise: float) -> Spec:
    """A y axis on which the density in row i stands on i, and rises towards i − `rise`."""
    values = g.sample_of(len(labels), _MOST_LABELS if len(labels) <= _MOST_LABELS else 11).tolist()
    axis = g.labelled(name, title, values=values, grid=True, labelOverlap=False, labelPadding=8)["axis"]
    return g.bare(field, domain=[-rise, len(labels) - 1], reverse=True) | {"axis": axis}


def latent(fit: StoredFit, options: PlotOptions, limits: Limits) -> Figure:
    """The latent variable is η + ε / d, where ε follows the link, and lies below τₖ with chance G(uₖ)."""
    model, structure = fit.model, fit.model.structure
    name = options.column()
    shown = scene(
        fit, options, limits, None, usual_predictor(fit, options) if name is None else name, "latent"
    )
    assert shown.predictors is not None
    parameters, predictors = fit.at_rows(shown.predictors)
    # η, τₖ − ηₖ and log d are linear in the parameters, so their means are their values at the mean.
    d = discrimination(parameters, predictors)
    margins = (split_values(structure, parameters, predictors) / d).mean(axis=-1)
    d, thresholds = np.exp(np.log(d).mean(axis=-1)), parameters.thresholds.mean(axis=0)
    link, cuts = split_link(structure), model.threshold_labels

    caption = f"At the {'estimates' if model.method == 'ml' else distribution(model) + ' means'}. "
    if whole := structure.family == "cumulative" or len(cuts) == 1:
        centres = eta(parameters, predictors).mean(axis=-1)
        pieces = [(centres, np.maximum.accumulate(centres + margins), np.arange(structure.categories))]
        headings = [""]
        caption += "Dashed lines are the thresholds, and the area between two is a category's probability."
        if (np.diff(margins, axis=0) < 0).any():
            caption += " The thresholds cross at some of these values, where the model cannot be relied on."
    else:
        splits, adjacent = g.sample_of(len(cuts), _MOST_SPLITS), structure.family == "acat"
        beyond = splits + 1 if adjacent else np.where(splits == len(cuts) - 1, len(cuts), -1)
        pieces = [
            (thresholds[k] - margins[k], np.full((1, len(d)), thresholds[k]), np.array([k, upper]))
            for k, upper in zip(splits, beyond, strict=True)
        ]
        headings = [f"Threshold {shorten(cuts[k])}" for k in splits]
        caption += "Each threshold has a latent variable of its own. "
        caption += _ADJACENT if adjacent else _SEQUENTIAL
        caption += f" Shown are {len(splits)} of the {len(cuts)} thresholds." * (len(splits) < len(cuts))

    data = _cut_densities(link, pieces, d)
    view = _latent_view(model, data, shown.by.labels, shown.by.name, 1 if whole else 2)
    return Figure(
        f"Latent {shorten(model.response)}, cut into categories by the thresholds",
        caption + shown.caption + groups_caption(model, shown.request),
        view if whole else g.panels(view, 2),
        {"category": g.category_labels(model), "row": shown.by.labels, "panel": headings},
    )


_ADJACENT = "Its two sides are the chances of the two categories that meet there, given one or the other."
_SEQUENTIAL = "For those who get that far, its left side is the chance of stopping and its right of going on."


def _cut_densities(link: Link, pieces: Sequence[tuple[Floats, Floats, Floats]], d: Floats) -> list[g.Row]:
    """Each piece is a panel: its centres (rows,), its cuts (cuts, rows) and the categories between them."""
    low, high = np.clip(link.quantile(np.array([_TAIL, 1 - _TAIL])), -_WIDEST, _WIDEST)
    left = min(min((centres + low / d).min(), cuts.min() - 0.3) for centres, cuts, _ in pieces)
    right = max(max((centres + high / d).max(), cuts.max() + 0.3) for centres, cuts, _ in pieces)
    steps = np.linspace(1.5 * low, 1.5 * high, min(140, max(30, _MOST_POINTS // (len(pieces) * len(d)))))
    data = []
    with np.errstate(all="ignore"):
        peak = d.max() * np.exp(link.log_pdf(np.zeros(1)))
        for panel, (centres, all_cuts, categories) in enumerate(pieces):
            for row, (centre, cuts) in enumerate(zip(centres, all_cuts.T, strict=True)):
                grid = np.union1d(centre + steps / d[row], np.linspace(left, right, 20))
                edges = np.r_[left, cuts, right]
                chances = np.diff(np.r_[0, np.exp(link.log_cdf(d[row] * (cuts - centre))), 1])
                for place, (category, chance) in enumerate(zip(categories, chances, strict=True)):
                    start, end = edges[place : place + 2]
                    x = np.r_[start, grid[(start < grid) & (grid < end)], end]
                    height = 0.88 * d[row] * np.exp(link.log_pdf(d[row] * (x - centre))) / peak
                    where = {"panel": panel, "row": row, "category": category}
                    data += g.rows(**where, latent=x, top=(row - height).round(4))
                    # The figure stands at the area's median, if the area is wide and high enough there.
                    half = np.exp(link.log_cdf(d[row] * (x[-1:] - centre))) - chance / 2
                    middle = np.clip(centre + link.quantile(half) / d[row], start, end)
                    room = 2 * np.minimum(middle - start, end - middle) / (right - left)
                    data += g.rows(
                        **where, chance=chance, middle=middle, room=room, height=np.interp(middle, x, height)
                    )
                data += g.rows(panel=panel, row=row, threshold=cuts, above=row - 1)
    return data


def _latent_view(model: Model, data: list[g.Row], labels: list[str], name: str | None, columns: int) -> Spec:
    width = g.panel_width(columns) - (g.panel_width(1) - g.beside(labels)) // columns
    step = max(40, min(190, 230 // len(labels))) if columns == 1 else max(34, 100 // len(labels))
    x, y = g.number("latent", "Latent scale", ticks=8 // columns), _baselines("top", "row", labels, name, 1)
    base, row = {"field": "row"}, g.field("row")
    shape = {"x": x, "y": y, "y2": base, "detail": g.field("row", "ordinal")}
    within = g.mark("area", "top", color=g.category_colour(model), **shape)
    within["transform"].append({"filter": "datum.category >= 0"})
    beyond = g.mark("area", "top", color=RULE, opacity=0.45, **shape)
    beyond["transform"].append({"filter": "datum.category < 0"})
    figures = g.percentages(model, "chance", 0.005, x=g.field("middle"), y=row, dy=-8)
    figures["transform"].append({"filter": f"datum.room > {24 / width} && datum.height > {16 / step}"})
    layers = [within, beyond, figures]
    if columns > 1 or len(model.categories) <= _MOST_LABELS:
        dashes = {"color": MUTED, "strokeDash": [3, 3]}
        layers.insert(
            2, g.mark("rule", "threshold", x=g.field("threshold"), y=g.field("above"), y2=base, **dashes)
        )
    return g.single(data, layers, step * len(labels), width)
