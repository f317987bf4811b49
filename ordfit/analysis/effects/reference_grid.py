"""The reference grid: the values of the predictors at which effects are taken."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, product
from math import floor, inf, log10, prod
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    FailFast,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from ordfit.analysis.effects.contrasts import (
    ComparedPredictor,
    Contrast,
    Point,
    Scheme,
    count_contrasts,
    list_contrasts,
)
from ordfit.analysis.effects.measures import Measure, why_meaningless
from ordfit.analysis.predictions.estimability import dependence, is_determined
from ordfit.analysis.predictions.new_rows import PredictionOptions
from ordfit.arrays import Floats
from ordfit.data.column import Column, Mask
from ordfit.data.labels import Label, as_number, meaning
from ordfit.data.markers import unmarked
from ordfit.data.request_table import LARGEST, RequestTable
from ordfit.data.table import Table
from ordfit.errors import Fault, InvalidInput
from ordfit.inference.multiplicity import Adjustment
from ordfit.likelihood.collapse import rank_rows
from ordfit.likelihood.probabilities import Groups
from ordfit.likelihood.threshold_sets import submodels
from ordfit.limits import Limits
from ordfit.model.design.design import Design
from ordfit.model.design.encoding import encode, read_frame
from ordfit.model.frame import ModelFrame, Variable
from ordfit.model.methods import METHODS
from ordfit.model.request import Level, Levels
from ordfit.model.spec import Model
from ordfit.wording import child, listing, quote, suggestion

_Pair = Annotated[list[Level], Field(min_length=2, max_length=2)]


def _expecting(choices: str) -> WrapValidator:
    """One fault for a value that fits no member of a union, in place of one for each member."""

    def validate(value: object, handler: ValidatorFunctionWrapHandler) -> object:
        try:
            return handler(value)
        except ValidationError:
            raise PydanticCustomError("choice", "Give {choices}", {"choices": choices}) from None

    return WrapValidator(validate)


_Average = Annotated[bool | Literal["balanced"], _expecting('true, false or "balanced"')]
_Compared = Annotated[_Pair | Scheme, _expecting('a list of two values, "pairwise" or "reference"')]


class EffectsRequest(PredictionOptions):
    along: Annotated[dict[str, Annotated[Levels, Field(min_length=1)] | None], FailFast()] = Field(
        default_factory=dict,
        max_length=2,
        description="One or two predictors → their values. Null is a grid over the data, or all levels.",
    )
    at: Annotated[dict[str, Level], FailFast()] = Field(
        default_factory=dict,
        description="Predictor → the value to hold it at. Others stay at their mean or first level.",
    )
    average: _Average = Field(
        False,
        description="True: leave the other predictors as observed, and average the rows. `balanced`: give "
        "equal weights to the other factors' levels, with numbers at their means.",
    )
    contrast: Annotated[dict[str, _Compared], FailFast()] = Field(
        default_factory=dict,
        description="Predictor → two values, for the second's answer against the first's. For a factor also "
        "`pairwise`, every pair of levels, or `reference`, each level against the first.",
    )
    interaction: bool = Field(
        False,
        description="With two predictors in `contrast`: the difference of differences.",
    )
    measure: Measure = Field(
        "difference",
        description="Of a contrast. `superiority`, P(Y₂ > Y₁) + ½ P(Y₂ = Y₁), and its odds, `win_odds`, "
        "compare the whole distributions.",
    )
    adjust: Adjustment | None = Field(
        None,
        description="Of the contrasts' p-values, at each point of `along`. Unless set, `tukey` for pairwise "
        "contrasts, `holm` for their interactions, and otherwise `none`.",
    )
    points: int | None = Field(
        None, ge=2, le=1000, description="In a grid: 50 unless set, or 20 with `average` or two predictors."
    )

    @model_validator(mode="before")
    @classmethod
    def _take_interaction_from_contrast(cls, body: Any) -> Any:
        """It may stand beside the two predictors. No predictor's entry is a boolean."""
        contrast = body.get("contrast") if isinstance(body, dict) else None
        if not isinstance(contrast, dict) or not isinstance(contrast.get("interaction"), bool):
            return body
        predictors = {name: values for name, values in contrast.items() if name != "interaction"}
        return body | {"contrast": predictors, "interaction": contrast["interaction"]}


@dataclass(frozen=True)
class ReferenceGrid:
    points: list[Point]  # the values of `along`, with those that are held
    compared: dict[str, ComparedPredictor]
    contrasts: list[Contrast]  # at each point. Without any, one whose only side sets nothing
    balanced: dict[str, list[Label]]  # the factors whose levels get equal weights

    @property
    def example(self) -> Point:
        return {**self.points[-1], **self.contrasts[-1].sides[-1]}


def typical_values(model: Model) -> dict[str, Label]:
    return first_values(model) | varying_set(model)


def first_values(model: Model) -> dict[str, Label]:
    """Each predictor at its mean or its first level. A grouping has no typical level."""
    return {v.name: v.levels[0] if v.mean is None else v.mean for v in model.variables if v.kind != "group"}


def varying_set(model: Model) -> Point:
    """The first level of `thresholds_by` with two categories or more: at another, nothing has an effect."""
    if model.thresholds_by is None:
        return {}
    first = next(number for number, one in enumerate(submodels(model.structure)) if len(one.fitted))
    return {model.thresholds_by: model.variable(model.thresholds_by).levels[first]}


def commonest_cell(design: Design, every_factor: bool = False) -> Point:
    """Of the factors that have empty cells: where to hold them if their first levels determine nothing."""
    names = list(dict.fromkeys(name for one in design.model.left_out for name in one.cell))
    if every_factor:  # as under separation, where any first level may be the one at fault
        names = [variable.name for variable in design.model.variables if variable.kind == "category"]
    rank, _ = rank_rows((design.table[name].values for name in names), len(design.table))
    row = design.table.take(np.flatnonzero(rank == np.bincount(rank, design.row_counts).argmax())[:1])
    frame = read_frame(design.model, RequestTable(row, ""))
    numbers = {name: meaning(float(own[0])) for name, own in frame.numbers.items()}  # such as 0/1 codes
    return {
        name: numbers[name] if name in numbers else frame.variables[name].levels[frame.codes[name][0]]
        for name in names
    }


def determined(model: Model, points: Sequence[Point], groups: Groups = "conditional") -> Mask:
    """Whether the data determine the probabilities at each point."""
    if not model.left_out:
        return np.ones(len(points), bool)
    table = table_of(points)
    return is_determined(dependence(model, table, encode(model, table, ""), groups, is_latent=False))


def percentiles(design: Design, name: str, shares: Sequence[float]) -> list[Label]:
    """A number's distinct values at these shares of the observations, rounded."""
    numbers = design.table[name].numbers()
    marks = np.quantile(numbers, shares, weights=design.row_counts, method="inverted_cdf").tolist()
    variable = design.model.variable(name)
    return list(dict.fromkeys(rounded(mark, variable, marks[-1] - marks[0]) for mark in marks))


def rounded(value: float, variable: Variable, span: float = 0) -> Label:
    """To three digits of `span` or of the predictor's range; never out of that, where a log might fail."""
    low, high = variable.minimum or 0, variable.maximum or 0
    scale = min(span or high - low, abs(value) if low > 0 else inf) or 1
    short = round(value, 2 - floor(log10(scale)))
    return meaning(short if low <= short <= high else value)


def table_of(points: Sequence[Point]) -> Table:
    return Table.of({name: Column.of([point[name] for point in points]) for name in points[0]}, len(points))


def reference_grid(model: Model, request: EffectsRequest, limits: Limits) -> ReferenceGrid:
    if faults := list(_naming_faults(model, request)) or list(_missing_value_faults(model, request)):
        raise InvalidInput(*faults)
    if faults := list(_contrast_faults(model, request)):
        raise InvalidInput(*faults)
    size = request.points or (20 if request.average or len(request.along) > 1 else 50)
    stated = {name: values or _grid(model.variable(name), size) for name, values in request.along.items()}
    count = prod(map(len, stated.values()))
    limits.check("prediction_rows", count, "/along", "`along` has {} combinations", "List fewer values.")
    along = {name: _checked(model, name, values, child("/along", name)) for name, values in stated.items()}
    compared = {name: _compared(model, name, own) for name, own in request.contrast.items()}
    count *= count_contrasts(compared, request.interaction)
    limits.check("prediction_rows", count, "/contrast", "There are {} contrasts", "Compare fewer values.")
    balanced = _balanced(model, request, limits) if request.average == "balanced" else {}
    held = {} if request.average is True else typical_values(model)
    for name, value in request.at.items():
        [held[name]] = _checked(model, name, [value], child("/at", name))
    held = {name: value for name, value in held.items() if name not in along | compared | balanced}
    points = [dict(zip(along, values, strict=True)) | held for values in product(*along.values())]
    contrasts = list_contrasts(compared, request.interaction) if compared else [Contrast(({},))]
    return ReferenceGrid(points, compared, contrasts, balanced)


def _compared(model: Model, name: str, stated: list[Label] | Scheme) -> ComparedPredictor:
    if isinstance(stated, str):
        return ComparedPredictor(model.variable(name).levels, stated)
    return ComparedPredictor(_checked(model, name, stated, child("/contrast", name)), None)


def _balanced(model: Model, request: EffectsRequest, limits: Limits) -> dict[str, list[Label]]:
    """The factors that the request does not name, each with the levels that some row shows."""
    named = {*request.along, *request.at, *request.contrast}
    factors = [one for one in model.variables if one.kind == "category" and one.name not in named]
    balanced = {one.name: [level for level in one.levels if level not in one.empty] for one in factors}
    advice = 'Hold some of them with `at`, or use "average": true.'
    count = prod(map(len, balanced.values()))
    limits.check("rows", count, "/average", "The other factors' levels have {} combinations", advice)
    return balanced


def _contrast_faults(model: Model, request: EffectsRequest) -> Iterator[Fault]:
    contrast = request.contrast
    if not contrast:
        given = {"measure": request.measure != "difference", "interaction": request.interaction}
        for field, is_given in (given | {"adjust": request.adjust not in (None, "none")}).items():
            if is_given:
                yield Fault(
                    f"/{field}", f"`{field}` applies to a contrast. Say what to compare in `contrast`."
                )
        return
    for name, stated in contrast.items():
        variable = model.variable(name)
        if isinstance(stated, str) and len(variable.levels) < 2:
            detail = f"{quote(name)} has no levels for `{stated}` to compare. Give two values"
            example = "" if variable.mean is None else f", as [{variable.minimum:g}, {variable.maximum:g}]"
            yield Fault(child("/contrast", name), f"{detail}{example}, or fit it as a factor.")
    schemes = {stated if isinstance(stated, str) else None for stated in contrast.values()}
    if request.interaction and len(contrast) != 2:
        yield Fault(
            "/interaction", f"An interaction takes two predictors in `contrast`, not {len(contrast)}."
        )
    elif not request.interaction and len(schemes) > 1:
        detail = "Predictors that change together all take two values, or all `pairwise`, or all `reference`."
        yield Fault("/contrast", f"{detail} Put one in `along`, or set `interaction`.")
    if reason := why_meaningless(model, request.measure, request.scale, request.interaction):
        yield Fault("/measure", reason)
    if request.scale == "latent" and model.thresholds_by in contrast and not request.interaction:
        detail = f"The levels of {quote(model.thresholds_by)} differ in their thresholds, which η leaves out."
        yield Fault("/scale", f"{detail} Compare them on another scale.")
    if request.adjust not in (None, "none") and METHODS[model.method].has_draws:
        detail = "Under `nuts` a contrast has `probability_positive`, and no p-value to adjust."
        yield Fault("/adjust", f'{detail} Leave `adjust` out, or use "method": "ml".')
    elif request.adjust == "tukey" and (request.interaction or schemes != {"pairwise"}):
        yield Fault("/adjust", "`tukey` is for `pairwise` contrasts without `interaction`. Use `holm`.")


def _naming_faults(model: Model, request: EffectsRequest) -> Iterator[Fault]:
    known = [variable.name for variable in model.variables]
    first_use: dict[str, str] = {}
    for field in ("along", "contrast", "at"):
        for name in getattr(request, field):
            pointer = child("", field, name)
            if name not in known:
                choices = f" Its predictors are {listing(known)}." if known else " It has none."
                detail = f"The model has no predictor {quote(name)}.{suggestion(name, known) or choices}"
                yield Fault(pointer, detail)
                return  # each suggestion searches every name
            if first_use.setdefault(name, field) != field:
                yield Fault(pointer, f"{quote(name)} is in both `{first_use[name]}` and `{field}`. Keep one.")


def _missing_value_faults(model: Model, request: EffectsRequest) -> Iterator[Fault]:
    """A grouping may be missing, as in a prediction: its effects are then averaged over."""
    at = {name: [value] for name, value in request.at.items()}
    pairs = {name: pair for name, pair in request.contrast.items() if isinstance(pair, list)}
    for field, stated in (("along", request.along), ("contrast", pairs), ("at", at)):
        for name, values in stated.items():
            markers = model.missing_values.get(name)
            if values and markers and model.variable(name).kind != "group":
                real = set(unmarked(values, markers))
                if marked := [value for value in values if value not in real]:
                    detail = f"By the job's `missing_values`, {quote(name)} is missing at {listing(marked)}."
                    yield Fault(child("", field, name), f"{detail} Give a real value.")


def _grid(variable: Variable, size: int) -> list[Label]:
    if variable.minimum is None or variable.maximum is None:
        return list(variable.levels)
    return np.unique(np.linspace(variable.minimum, variable.maximum, size)).tolist()


def _checked(model: Model, name: str, values: Sequence[Label], pointer: str) -> list[Label]:
    """The values as the fit spells them. A grouping may take a level that the fit did not see."""
    variable, checked = model.variable(name), list[Label]()
    for value in values:
        if variable.kind == "number":
            if (number := as_number(value)) is None:
                detail = f"{quote(name)} takes numbers, and {quote(value)} is not one."
                raise InvalidInput(Fault(pointer, detail))
            checked.append(number)
        elif (level := variable.lookup.find(value)) >= 0:
            checked.append(variable.levels[level])
        elif variable.kind == "group":
            checked.append(value)
        else:
            detail = f"{quote(name)} has no level {quote(value)}. Its levels are {listing(variable.levels)}."
            raise InvalidInput(Fault(pointer, detail))
    if variable.kind == "number":
        _check_domain(model, name, np.array(checked, dtype=float), pointer)
    return checked


def _check_domain(model: Model, name: str, numbers: Floats, pointer: str) -> None:
    """Encoding would refuse the same numbers, but by rows that the caller never wrote."""

    def refuse(_name: str, marked: Mask, problem: str, advice: str) -> None:
        if marked.any():
            raise InvalidInput(Fault(pointer, f"{quote(name)} {problem} at {numbers[marked][0]:g}. {advice}"))

    refuse(name, np.abs(numbers) > LARGEST, "is beyond ±1e100", "Use larger units.")
    values = ModelFrame(len(numbers), {}, refuse, {name: numbers})
    for part in chain(model.offsets, *(column.components for column in model.all_columns)):
        if part.variables == (name,):
            part.encode(values)
