"""The values of the predictors at which a plot shows the model."""

import math
from dataclasses import dataclass

import numpy as np

from ordfit.model.labels import Label, meaning, spell
from ordfit.model.limits import Limits
from ordfit.model.names import slots
from ordfit.model.spec import Model, Variable
from ordfit.model.wording import joined
from ordfit.plots.figure import shorten
from ordfit.plots.options import PlotOptions, refusal
from ordfit.plots.parameters import clarity
from ordfit.results.fit import StoredFit
from ordfit.results.points import EffectsRequest, plan, table_of
from ordfit.results.uncertainty import affordable_draws
from ordfit.stats.arrays import Floats, Predictors
from ordfit.stats.predictions import QUADRATURE_COST, Scale, with_groups

_MOST_LEVELS = 24  # along an axis
_MOST_PANELS = 12
_MOST_CELLS = 48  # combinations of levels
_MOST_POINTS = 10_000  # on curves
_MOST_HELD = 5  # named in a caption
_GRID = 61
_COARSE_GRID = 25  # for averages, which are slow, and for more than so many categories
_MANY = 20
_QUANTILES = (0.1, 0.5, 0.9)
_HASTE = 8  # a picture needs fewer draws than a table of figures, and a report holds several


@dataclass(frozen=True)
class Axis:
    """One predictor's values. Without a predictor there is one value, which sets nothing."""

    name: str | None = None
    values: tuple[Label, ...] = (0,)
    continuous: bool = False
    note: str = ""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def labels(self) -> list[str]:
        return [shorten(spell(value), 24) if self.name else "" for value in self.values]

    @property
    def headings(self) -> list[str]:
        return [f"{shorten(self.name, 24)} = {label}" if self.name else "" for label in self.labels]


@dataclass(frozen=True)
class Scene:
    """Points at each value of `along`, within each value of `by`."""

    along: Axis
    by: Axis
    request: EffectsRequest
    predictors: Predictors | None  # (by × along); None for averages over the fitted rows
    caption: str


def by_strength(fit: StoredFit) -> list[str]:
    """The predictors, first the one with a coefficient furthest from zero in standard errors."""
    strength = {variable.name: 0.0 for variable in fit.model.variables if variable.kind != "group"}
    for slot, summary in zip(slots(fit.model), fit.result.parameters, strict=True):
        if slot.column and slot.term is None and not fit.model.prior_only:
            for name in slot.column.variables:
                strength[name] = max(strength[name], clarity(summary))
    return sorted(strength, key=lambda name: -strength[name])


def usual_predictor(fit: StoredFit, options: PlotOptions) -> str | None:
    taken = {options.by, *options.held()}
    return next((name for name in by_strength(fit) if name not in taken), None)


def scene(
    fit: StoredFit, options: PlotOptions, limits: Limits, along: str | None, by: str | None, scale: Scale
) -> Scene:
    if along is not None and along == by:
        raise refusal("by", "`along` and `by` name the same predictor. Keep one.")
    model, grid = (
        fit.model,
        _GRID if not options.average and len(fit.model.categories) <= _MANY else _COARSE_GRID,
    )
    inner = axis(fit, along, _MOST_LEVELS, grid)
    room = _MOST_POINTS // model.structure.categories if inner.continuous else _MOST_CELLS
    axes = axis(fit, by, min(_MOST_PANELS, max(2, room // len(inner)))), inner
    request = EffectsRequest(
        along={each.name: list(each.values) for each in axes if each.name is not None},
        at=options.held(),
        average=options.average,
        groups=options.groups or "conditional",
        scale=scale,
    )
    points, predictors = plan(model, request, limits).points, None
    if not request.average:
        predictors = with_groups(model.encode(table_of(points), "/at"), request.groups)
        work = model.structure.categories * len(points) * (QUADRATURE_COST if model.groups else 1)
        request = request.model_copy(update={"draws": affordable_draws(_HASTE * work)})
    held = {name: value for name, value in points[0].items() if name not in request.along}
    caption = _held(model, held, request) + axes[1].note + axes[0].note
    return Scene(axes[1], axes[0], request, predictors, caption)


def groups_caption(model: Model, request: EffectsRequest) -> str:
    """What became of the groupings whose level the request does not set."""
    known = {*request.along, *request.at} if request.groups == "conditional" else set()
    names = dict.fromkeys(shorten(group.name) for group in model.groups if not known >= {*group.variables})
    if not names or (request.average and request.groups == "conditional"):
        return ""
    if request.groups == "zero" or request.scale == "latent":
        return f" The effects of {joined(list(names))} are set to zero."
    return f" Averaged over the distribution of the effects of {joined(list(names))}."


def require_finite(values: Floats) -> None:
    if not np.isfinite(values).all():
        raise refusal("at", "The predictors' values are too large to plot. Give values nearer to the data.")


def axis(fit: StoredFit, name: str | None, most: int = _MOST_PANELS, grid: int | None = None) -> Axis:
    """With `grid`, a number that has more than two values is continuous."""
    variable = next((each for each in fit.model.variables if each.name == name), None)
    if name is None or variable is None:
        return Axis(name)  # `plan` refuses a name that the model lacks
    if variable.kind != "number":
        count = len(variable.levels)
        note = f" Shown are the first {most} of the {count:,} levels of {shorten(name)}." * (count > most)
        return Axis(name, variable.levels[:most], note=note)
    column = fit.design.table[name]
    numbers = column.numbers()
    values = np.unique(numbers)
    if len(values) <= (2 if grid else 5):
        return Axis(name, column.take(np.unique(numbers, return_index=True)[1]).levels())
    if grid:
        return Axis(name, tuple(np.linspace(values[0], values[-1], grid).tolist()), continuous=True)
    marks = np.quantile(numbers, _QUANTILES, weights=fit.design.row_counts, method="inverted_cdf")
    note = f" The values of {shorten(name)} are its 10th, 50th and 90th percentiles."
    return Axis(name, tuple(dict.fromkeys(_rounded(float(mark), variable) for mark in marks)), note=note)


def _rounded(value: float, variable: Variable) -> Label:
    """To three digits of the predictor's range, but never out of that range, where a log might fail."""
    low, high = variable.minimum or 0, variable.maximum or 0
    scale = min(high - low, abs(value) if low > 0 else math.inf) or 1
    rounded = round(value, 2 - math.floor(math.log10(scale)))
    return meaning(rounded if low <= rounded <= high else value)


def _held(model: Model, held: dict[str, Label], request: EffectsRequest) -> str:
    named = held if len(held) <= _MOST_HELD else request.at
    words = []
    for variable in map(model.variable, named):
        at_mean = variable.mean is not None and variable.name not in request.at
        value = (
            f"{_rounded(variable.mean or 0, variable)} (its mean)" if at_mean else spell(held[variable.name])
        )
        words.append(f"{shorten(variable.name)} = {shorten(value)}")
    words += ["other predictors at their mean or reference level"] * (len(named) < len(held))
    return " Averaged over the fitted rows." * request.average + f" With {joined(words)}." * bool(words)
