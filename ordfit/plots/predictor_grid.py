"""The values of the predictors at which a plot shows the model."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from ordfit.analysis.effects.contrasts import Scheme
from ordfit.analysis.effects.measures import Measure
from ordfit.analysis.effects.reference_grid import (
    EffectsRequest,
    commonest_cell,
    determined,
    percentiles,
    reference_grid,
    rounded,
    table_of,
)
from ordfit.analysis.predictions.scales import Scale
from ordfit.analysis.uncertainty import affordable_draws
from ordfit.analysis.wald import by_strength
from ordfit.arrays import Floats
from ordfit.data.labels import Label, spell
from ordfit.data.markers import unmarked
from ordfit.errors import InvalidInput
from ordfit.likelihood.probabilities import QUADRATURE_COST, with_groups
from ordfit.likelihood.values import Predictors
from ordfit.limits import Limits
from ordfit.model.design.encoding import encode
from ordfit.model.spec import Model
from ordfit.plots.captions import empty_cells_note
from ordfit.plots.labels import Headings, column_name, column_title, headings, shorten, side_by_side
from ordfit.plots.options import PlotOptions, refusal
from ordfit.results.fit import StoredFit
from ordfit.wording import joined

_MOST_LEVELS = 24  # along an axis
_MOST_PANELS = 12
_MOST_CELLS = 48  # combinations of levels
_MOST_POINTS = 10_000  # on curves
_MOST_HELD = 5  # named in a caption
_CURVE_POINTS, _COARSE_CURVE_POINTS = 61, 25
_MANY_CATEGORIES = 20
_QUANTILES = (0.1, 0.5, 0.9)
_BULK, _OUTLIER_REACH = (0.05, 0.95), 3  # an outlier is so many times the bulk's width beyond it
_MOST_DISTINCT = 5  # values of a number that get a panel each, in place of its quantiles
_BUDGET_DIVISOR = 8  # a plot needs fewer draws than a table, and a report holds several


@dataclass(frozen=True)
class PredictorValues:
    """One predictor's values. Without a predictor there is one value, which sets nothing."""

    name: str | None = None
    values: tuple[Label, ...] = (0,)
    continuous: bool = False
    note: str = ""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def spelt(self) -> list[str]:
        return [spell(value) if self.name else "" for value in self.values]

    def title(self, fit: StoredFit) -> str | None:
        return self.name and column_title(fit, self.name)

    def labels_across(self, width: int) -> list[str] | None:
        """For an x axis of so many letters, if they can stand upright."""
        return side_by_side(self.spelt, max(width // len(self) - 1, 1))

    def headings(self, fit: StoredFit, width: int) -> Headings:
        """For panels that are so many letters wide."""
        return headings(fit, self.name, self.spelt, width) if self.name else Headings([""])


@dataclass(frozen=True)
class PredictorGrid:
    """Points at each value of `along`, within each value of `by`."""

    along: PredictorValues
    by: PredictorValues
    request: EffectsRequest
    predictors: Predictors | None  # (by × along); None for averages over the fitted rows
    setting: str  # sentences on all but `along`

    @property
    def names_a_level(self) -> bool:
        """Of any grouping."""
        return self.predictors is None or any((rows.level >= 0).any() for rows in self.predictors.groups)

    @property
    def caption(self) -> str:
        return self.setting + self.along.note

    def contrasting(self, compared: Scheme | list[Label], measure: Measure) -> EffectsRequest:
        """The request for a contrast of the predictor `along`, at each value of `by`."""
        others = {name: values for name, values in self.request.along.items() if name != self.along.name}
        contrast = {"along": others, "contrast": {self.along.name: compared}, "measure": measure}
        return EffectsRequest.model_validate(dict(self.request) | contrast)


def default_predictor(fit: StoredFit, options: PlotOptions) -> str | None:
    taken = {options.by, *options.held()}
    return next((name for name in by_strength(fit) if name not in taken), None)


def predictor_grid(
    fit: StoredFit, options: PlotOptions, limits: Limits, along: str | None, by: str | None, scale: Scale
) -> PredictorGrid:
    if along is not None and along == by:
        raise refusal("by", "`along` and `by` name the same predictor. Keep one.")
    model = fit.model
    is_slow = options.average or len(model.categories) > _MANY_CATEGORIES
    inner = _values(fit, along, _MOST_LEVELS, _COARSE_CURVE_POINTS if is_slow else _CURVE_POINTS)
    room = _MOST_POINTS // model.structure.categories if inner.continuous else _MOST_CELLS
    outer = _values(fit, by, min(_MOST_PANELS, max(2, room // len(inner))))
    request = EffectsRequest(
        along={each.name: list(each.values) for each in (outer, inner) if each.name is not None},
        at=options.held(),
        average=options.average,
        groups=options.groups or "conditional",
        scale=scale,
        probs=options.probs,
        # A continuous response would otherwise have an entry for each of its values.
        cuts=list(model.cuts) if model.is_continuous and scale == "exceedance" else None,
    )
    if model.left_out and not request.average:
        request, outer = _around_empty_cells(fit, request, outer, limits)
    points, predictors = reference_grid(model, request, limits).points, None
    if not request.average:
        predictors = with_groups(encode(model, table_of(points), "/at"), request.groups)
        work = model.structure.categories * len(points) * (QUADRATURE_COST if model.groups else 1)
        request = request.model_copy(update={"draws": affordable_draws(_BUDGET_DIVISOR * work)})
    held = {name: value for name, value in points[0].items() if name not in request.along}
    caption = _held_caption(fit, held, request) + outer.note + _groups_caption(fit, request)
    return PredictorGrid(inner, outer, request, predictors, caption)


def _around_empty_cells(
    fit: StoredFit, request: EffectsRequest, by: PredictorValues, limits: Limits
) -> tuple[EffectsRequest, PredictorValues]:
    """Without the panels in which the data determine nothing. If that is all, factors are held elsewhere."""
    elsewhere = {
        name: level for name, level in commonest_cell(fit.design).items() if name not in request.along
    }
    for at in (request.at, elsewhere | request.at):
        request = request.model_copy(update={"at": at})
        points = reference_grid(fit.model, request, limits).points
        shown = determined(fit.model, points, request.groups).reshape(len(by), -1).any(axis=1)
        if shown.any():
            by = replace(
                by,
                values=tuple(compress(by.values, np.ravel(shown))),
                note=by.note + empty_cells_note(not shown.all()),
            )
            along = request.along | ({} if by.name is None else {by.name: list(by.values)})
            return request.model_copy(update={"along": along}), by
    raise nothing_determined()


def nothing_determined() -> InvalidInput:
    detail = (
        "All of this plot rests on combinations of levels that no row shows. Set `at` to one that occurs."
    )
    return refusal("at", detail)


def _groups_caption(fit: StoredFit, request: EffectsRequest) -> str:
    """What became of the groupings whose level the request does not set."""
    model = fit.model
    known = {*request.along, *request.at} if request.groups == "conditional" else set()
    names = dict.fromkeys(
        column_name(fit, group.name) for group in model.groups if not known >= {*group.variables}
    )
    if not names or (request.average and request.groups == "conditional"):
        return ""
    if request.groups == "zero" or request.scale == "latent":
        return f" The random effects of {joined(list(names))} are set to zero."
    return f" Averaged over the distribution of the random effects of {joined(list(names))}."


def require_finite(values: Floats) -> None:
    if not np.isfinite(values).all():
        raise refusal("at", "The predictors' values are too large to plot. Give values nearer to the data.")


def _values(fit: StoredFit, name: str | None, most: int, points: int | None = None) -> PredictorValues:
    """With `points` for a curve, a number that has more than two values is continuous."""
    variable = next((each for each in fit.model.variables if each.name == name), None)
    if name is None or variable is None:
        return PredictorValues(name)  # `reference_grid` refuses a name that the model lacks
    if variable.kind != "number":
        note = (
            f" Shown are the first {most} of the {len(variable.levels):,} levels of {column_name(fit, name)}."
        )
        return PredictorValues(name, variable.levels[:most], note=note if len(variable.levels) > most else "")
    column = fit.design.table[name]
    numbers = column.numbers()
    values = np.unique(numbers)
    if len(values) <= (2 if points else _MOST_DISTINCT):
        return PredictorValues(name, column.take(np.unique(numbers, return_index=True)[1]).levels())
    if points:
        return _curve_values(fit, name, values, points)
    note = f" The values of {column_name(fit, name)} are its 10th, 50th and 90th percentiles."
    return PredictorValues(name, _real(fit.model, name, percentiles(fit.design, name, _QUANTILES)), note=note)


def _curve_values(fit: StoredFit, name: str, distinct: Floats, points: int) -> PredictorValues:
    """Over the number's range, but for outliers that would squeeze the other rows into a corner."""
    low, high = np.array(percentiles(fit.design, name, _BULK), float)[[0, -1]]
    reach = _OUTLIER_REACH * (high - low) or np.inf
    kept = distinct[(low - reach <= distinct) & (distinct <= high + reach)]
    note = (
        f" The axis leaves out far outliers of {column_name(fit, name)}." if len(kept) < len(distinct) else ""
    )
    values = _real(fit.model, name, np.linspace(kept[0], kept[-1], points).tolist())
    return PredictorValues(name, values, continuous=True, note=note)


def _real(model: Model, name: str, values: list[Label]) -> tuple[Label, ...]:
    """A grid may happen on a code for a missing value, which effects refuse."""
    return tuple(unmarked(values, model.missing_values.get(name, ())))


def _held_caption(fit: StoredFit, held: dict[str, Label], request: EffectsRequest) -> str:
    named = held if len(held) <= _MOST_HELD else request.at
    words = []
    for variable in map(fit.model.variable, named):
        at_mean = variable.mean is not None and variable.name not in request.at
        value = f"{rounded(variable.mean or 0, variable)} (its mean)" if at_mean else held[variable.name]
        words.append(f"{column_name(fit, variable.name)} = {shorten(spell(value))}")
    if len(named) < len(held):
        words.append("other predictors at their mean or first level")
    averaged = " Averaged over the fitted rows." if request.average else ""
    return f"{averaged} With {joined(words)}." if words else averaged
