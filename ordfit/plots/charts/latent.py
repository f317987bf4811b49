"""The latent variable's density, cut by the thresholds.

The variable is η + ε / d, where ε follows the link G, so it lies below τₖ with chance G(d(τₖ − η)) = G(uₖ).
A cumulative model has one such variable. The other families have one for each threshold.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ordfit.analysis.uncertainty import uncertainty_of
from ordfit.arrays import Floats, Ints
from ordfit.errors import Fault, InvalidInput
from ordfit.families import family_of
from ordfit.families.links import Link
from ordfit.likelihood.distances import discrimination, eta, threshold_distances
from ordfit.likelihood.threshold_sets import submodels
from ordfit.likelihood.values import Predictors
from ordfit.limits import Limits
from ordfit.plots import vega_lite as vl
from ordfit.plots.captions import crossing_note, estimates_name
from ordfit.plots.figure import Figure, Spec
from ordfit.plots.labels import column_name, fitted
from ordfit.plots.layout import FigureLayout, letters_above, row_height
from ordfit.plots.options import PlotOptions, refusal
from ordfit.plots.predictor_grid import default_predictor, predictor_grid, require_finite
from ordfit.plots.style import MUTED, RULE
from ordfit.results.fit import StoredFit

_MOST_POINTS = 6000  # in a plot
_MOST_PANELS = 12
_MOST_LINES = 24
_TAIL = 0.004  # of a density, which may be left out at each end
_WIDEST = 7.0  # of a link's range on either side, which only Cauchy's tails pass
_PEAK = 0.88  # of the room between two baselines
_NO_THRESHOLD = 1e30  # a distance past this stands for a threshold that a row's set lacks
_BEYOND = -1  # the colour of "any higher category"

_WHOLE = "Dashed lines are the thresholds, and the area between two is a category's probability."
_OWN = "Each threshold has a latent variable of its own."
_ADJACENT = f"{_OWN} Its sides are the chances of the two categories that meet there, given one or the other."
_SEQUENTIAL = f"{_OWN} Once that far, its left side is the chance of stopping and its right that of going on."


@dataclass(frozen=True)
class _LatentVariable:
    """One latent variable at each row."""

    heading: str
    centres: Floats  # (rows,)
    thresholds: Floats  # (thresholds, rows), rising; infinite where a row's threshold set has none
    categories: Ints  # (areas, rows), from left to right


def latent(fit: StoredFit, options: PlotOptions, limits: Limits) -> Figure:
    model, name = fit.model, options.column()
    if fit.limit is not None:
        detail = (
            "Some estimates are infinite, so the latent variable has no place to be drawn. Plot `effects`."
        )
        raise InvalidInput(Fault("/path/kind", detail))
    name = default_predictor(fit, options) if name is None else name
    grid = predictor_grid(fit, options, limits, None, name, "latent")
    assert grid.predictors is not None
    variables, d, explanation = _variables(fit, grid.predictors, grid.names_a_level)
    layout = options.layout
    rows = fitted(grid.by.spelt, layout.label_letters)
    columns = layout.columns(len(variables), labels=rows)
    data = list(_rows(family_of(model.structure).link, variables, d))
    view = _view(fit, data, rows, grid.by.title(fit), len(variables), layout)
    headings = fitted([variable.heading for variable in variables], letters_above(view["width"]))
    labels = {"category": vl.category_labels(fit), "row": rows}
    return Figure(
        f"The latent variable behind {column_name(fit, model.response)}, cut by the thresholds",
        f"At the {estimates_name(model)}. {explanation}{grid.caption}",
        view if len(variables) == 1 else vl.faceted(view, columns),
        labels | {"panel": headings},
    )


def _variables(
    fit: StoredFit, predictors: Predictors, known_levels: bool
) -> tuple[list[_LatentVariable], Floats, str]:
    """With the discrimination at each row, and what to say of them."""
    structure, labels = fit.model.structure, fit.model.threshold_labels
    family = family_of(structure)
    uncertainty = uncertainty_of(fit, len(fit.draws), centred=False, known_levels=known_levels)
    (parameters, predictors), mean = uncertainty.at_rows(predictors), uncertainty.point_estimate
    with np.errstate(all="ignore"):
        # η, τₖ − ηₖ and log d are linear in the parameters, so their means are their values at the mean.
        d = discrimination(parameters, predictors)
        margins = mean(threshold_distances(structure, parameters, predictors) / d)
        centres, d = mean(eta(parameters, predictors)), np.exp(mean(np.log(d)))
        require_finite(np.square([*margins, centres, d, 1 / d]))
    margins = np.where(np.abs(margins) > _NO_THRESHOLD, np.copysign(np.inf, margins), margins)
    if family.has_ordered_thresholds or len(labels) == 1:
        thresholds = np.maximum.accumulate(centres + margins)
        whole = _LatentVariable("", centres, thresholds, np.indices((structure.categories, len(d)))[0])
        return [whole], d, _WHOLE + crossing_note((margins[1:] < margins[:-1]).any())

    variables, explanation = [], _SEQUENTIAL if family.is_sequential else _ADJACENT
    possible = [submodels(structure)[number].categories for number in predictors.set_of_row]
    cuts = np.flatnonzero(np.isfinite(margins).any(axis=1))
    for k in cuts[vl.evenly_spaced(len(cuts), _MOST_PANELS)].tolist():
        # With shared thresholds, a category-specific slope moves the density, as any other slope does.
        tau = centres + margins[k] if structure.sets else np.full(len(d), mean(parameters.thresholds[:, k]))
        higher = [own[own > k] for own in possible]
        upper = [
            own[0] if len(own) == 1 or (len(own) and not family.is_sequential) else _BEYOND for own in higher
        ]
        middles, sides = centres if structure.sets else tau - margins[k], np.array([[k] * len(d), upper])
        variables.append(_LatentVariable(f"Threshold {labels[k]}", middles, tau[None], sides))
    if not variables:
        raise refusal(
            "at", "There is only one category here, and so no threshold. Set `at` to another level."
        )
    if len(variables) < len(cuts):
        explanation += f" Shown are {len(variables)} of the {len(cuts)} thresholds."
    return variables, d, explanation


def _rows(link: Link, variables: Sequence[_LatentVariable], d: Floats) -> Iterator[vl.Row]:
    low, high = np.clip(link.quantile(np.array([_TAIL, 1 - _TAIL])), -_WIDEST, _WIDEST)
    cuts = np.concatenate([each.thresholds[np.isfinite(each.thresholds)] for each in variables])
    left = min(*((each.centres + low / d).min() for each in variables), cuts.min(initial=np.inf) - 0.3)
    right = max(*((each.centres + high / d).max() for each in variables), cuts.max(initial=-np.inf) + 0.3)
    points = min(140, max(30, _MOST_POINTS // (len(variables) * len(d))))
    for panel, variable in enumerate(variables):
        for row, (centre, thresholds) in enumerate(zip(variable.centres, variable.thresholds.T, strict=True)):
            if len(variables) > 1 and np.isinf(thresholds).all():
                continue
            density = _LatentCurve(link, centre, d[row], _PEAK * d[row] / d.max())
            near = centre + np.linspace(1.5 * low, 1.5 * high, points) / d[row]
            grid = np.union1d(near, np.linspace(left, right, 20))
            areas = density.areas(grid, np.r_[left, thresholds, right])
            for category, (x, heights, label) in zip(variable.categories[:, row], areas, strict=True):
                where = {"panel": panel, "row": row, "category": category}
                yield from vl.rows(**where, latent=x, top=(row - heights).round(4))
                yield from vl.rows(**where, **label)
            yield from vl.rows(panel=panel, row=row, threshold=thresholds, above=row - 1)


@dataclass(frozen=True)
class _LatentCurve:
    link: Link
    centre: float
    d: float
    peak: float

    def heights(self, x: Floats) -> Floats:
        log_pdf = self.link.log_pdf  # every link's is highest at zero
        return self.peak * np.exp(log_pdf(self.d * (x - self.centre)) - log_pdf(np.zeros(1)))

    @np.errstate(all="ignore")
    def areas(self, grid: Floats, edges: Floats) -> list[tuple[Floats, Floats, dict[str, float]]]:
        """Each one's outline, and its probability with the room that there is to write it at its median."""
        below = np.r_[0, np.exp(self.link.log_cdf(self.d * (edges[1:-1] - self.centre))), 1]
        medians = self.centre + self.link.quantile((below[1:] + below[:-1]) / 2) / self.d
        edges = edges.clip(edges[0], edges[-1])
        span, areas = edges[-1] - edges[0], []
        for start, end, probability, median in zip(edges, edges[1:], np.diff(below), medians, strict=False):
            x, middle = np.r_[start, grid[(start < grid) & (grid < end)], end], np.clip(median, start, end)
            room = 2 * min(middle - start, end - middle) / span
            height = self.heights(middle + span * np.array([-0.02, 0.02])).min()
            label = {"chance": probability, "middle": middle, "room": room, "height": height}
            areas.append((x, self.heights(x), label))
        return areas


def _view(
    fit: StoredFit, data: list[vl.Row], rows: list[str], title: str | None, panels: int, layout: FigureLayout
) -> Spec:
    model, columns = fit.model, layout.columns(panels, labels=rows)
    width = layout.width_beside(rows, columns)
    step = row_height(rows, max(40, min(170, 210 // len(rows))) if panels == 1 else max(44, 110 // len(rows)))
    x = vl.number_axis("latent", "Latent scale", ticks=7 // columns)
    base = {"field": "row"}
    shape = {"x": x, "y": vl.baselines("top", "row", rows, title, 1), "y2": base}
    shape["detail"] = vl.field("row", "ordinal")
    layers = [
        vl.filtered(vl.mark("area", "top", color=vl.category_colour(fit), **shape), "datum.category >= 0"),
        vl.filtered(vl.mark("area", "top", color=RULE, opacity=0.45, **shape), "datum.category < 0"),
    ]
    if panels > 1 or len(model.threshold_labels) <= _MOST_LINES:
        position = {"x": vl.field("threshold"), "y": vl.field("above"), "y2": base}
        layers.append(vl.mark("rule", "threshold", color=MUTED, strokeDash=[3, 3], **position))
    chance = vl.field("chance") | {"format": ".0%"}
    text = vl.on_categories(model, chance, x=vl.field("middle"), y=vl.field("row"), dy=-8)
    has_room = f"datum.chance >= 0.005 && datum.room > {28 / width} && datum.height > {14 / step}"
    layers.append(vl.filtered(text, has_room))
    return vl.layered(data, layers, step * len(rows), width)
