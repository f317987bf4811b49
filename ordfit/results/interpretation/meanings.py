"""What each parameter means, in words that are true for the model's family and link."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ordfit.arrays import Floats
from ordfit.data.labels import spell
from ordfit.families import family_of
from ordfit.families.structure import LinkName
from ordfit.likelihood.blocks import SLOPE_BLOCKS
from ordfit.model.design.design import Design
from ordfit.model.parameters import (
    Parameter,
    Slope,
    SmoothSd,
    StepShare,
    Threshold,
    VarianceComponent,
    model_parameters,
    slope_columns,
    stand_ins,
)
from ordfit.model.spec import DesignColumn, Group, Model
from ordfit.model.terms.categorical import sum_coded
from ordfit.results.interpretation.changes import Change, Changes
from ordfit.wording import joined, quote, quoted

# The scale on which eta adds to the probability of the upper side, by that side's distribution function.
_SCALES: dict[LinkName, str] = {
    "logit": "log(p / (1 − p))",
    "probit": "the z-score of p",
    "cloglog": "log(−log(1 − p))",
    "loglog": "−log(−log p)",
    "cauchit": "tan(π(p − ½))",
}
_STANDS_IN = (
    "This has no meaning alone, since it also takes up the effect of a column that an empty cell left out. "
    "Read effects or predictions instead."
)
_BULK = (0.05, 0.95)  # half the range between these quantiles is 1.6 SDs of a normal column
_SAMPLED_ROWS = 2000
_SMALLEST_LOG_RATIO, _LARGEST_LOG_RATIO = 1e-3, 9  # past these a ratio prints as 1, or as a power of ten


@dataclass(frozen=True)
class Interpretation:
    meaning: str
    label: str | None = None  # of a threshold
    has_odds_ratio: bool = False
    step: float = 1.0  # the units of its column that `meaning` speaks of
    # Whether it measures a change that the data can show. A column of a basis does not.
    stands_alone: bool = False
    is_interaction: bool = False

    @property
    def odds_ratio_step(self) -> float | None:
        return self.step if self.has_odds_ratio and self.stands_alone else None


def without_outliers(design: Design) -> Model:
    """The model, with its columns' SDs held to what most rows show. A step that suits an SD which one
    millionaire has inflated would suit nobody's income.
    """
    sample = slice(None, None, 1 + len(design.cells) // _SAMPLED_ROWS)
    columns: dict[str, Any] = {}
    for block in SLOPE_BLOCKS:
        low, high = np.quantile(block.design(design.cells.predictors)[sample], _BULK, axis=0)
        pairs = zip(design.model.columns(block), ((high - low) / 2).tolist(), strict=True)
        columns[block.kind] = tuple(replace(each, sd=min(each.sd, most or each.sd)) for each, most in pairs)
    return replace(design.model, **columns)


def interpretations(model: Model, estimates: Floats) -> dict[str, Interpretation]:
    """By name. `estimates` are in the order of `parameter_names`."""
    interpreter = _Interpreter(model)
    return {
        parameter.name: interpreter.interpret(parameter, value)
        for parameter, value in zip(model_parameters(model), estimates.tolist(), strict=True)
    }


class _Interpreter:
    def __init__(self, model: Model) -> None:
        self._model, self._wording = model, family_of(model.structure).wording
        self._labels, self._link = model.threshold_labels, family_of(model.structure).link
        self._categories = quoted(model.categories)
        whole, self._stand_ins = model.with_left_out, stand_ins(model)
        self._in_groups = [Changes(model, group.columns) for group in whole.groups]
        b, b_cs, b_disc = ([column for column, _ in slope_columns(whole, block)] for block in SLOPE_BLOCKS)
        self._in_eta, self._in_disc = Changes(model, b + b_cs, model.offsets), Changes(model, b_disc)
        self._variables = {name for column in model.b + model.b_cs for name in column.variables}
        self._has_odds = model.structure.link == "logit" and not model.has_discrimination
        self._factors_at_zero = _factors_at_zero(model)
        groups = joined(model.groupings)
        self._typical = f" for a typical {groups} (one whose random effects are 0)" if groups else ""

    def interpret(self, parameter: Parameter, value: float) -> Interpretation:
        usual = self._interpret(parameter, value)
        return (
            replace(usual, meaning=_STANDS_IN, stands_alone=False)
            if parameter.name in self._stand_ins
            else usual
        )

    def _interpret(self, parameter: Parameter, value: float) -> Interpretation:
        match parameter:
            case Threshold(sides=sides):
                label = "|".join(spell(self._model.categories[k]) for k in sides)
                return Interpretation(self._threshold(parameter, value), label=label)
            case StepShare():
                return self._step_share(parameter, value)
            case SmoothSd(curve=curve):
                return Interpretation(
                    f"This SD, {value:.3g}, is how freely the curve {curve.name} bends. Near 0 it is a "
                    "straight line. Read the curve itself from effects or plots."
                )
            case VarianceComponent(term=term, coefficients=(column,)):
                step = math.prod(map(self._in_groups[term].unit, column.components))
                return Interpretation(_sd(self._model.groups[term], column, value, step), step=step)
            case VarianceComponent(term=term, coefficients=columns):
                group, effects = self._model.groups[term].name, " and the ".join(map(_random_effect, columns))
                effects += " in log d" if parameter.kind == "cor_disc" else ""
                return Interpretation(
                    f"Across the levels of {group}, the {effects} have a correlation of {value:.2f}."
                )
        assert isinstance(parameter, Slope)
        return self._interpret_slope(parameter, value)

    def _interpret_slope(self, parameter: Slope, value: float) -> Interpretation:
        in_eta = parameter.kind != "b_disc"
        change = (self._in_eta if in_eta else self._in_disc).of(parameter.column)
        if in_eta:
            meaning = self._slope(parameter.column, change, parameter.threshold, value * change.size)
        else:
            meaning = _discrimination(parameter.column, change, value * change.size)
        return Interpretation(
            meaning,
            label=None if parameter.threshold is None else self._labels[parameter.threshold],
            has_odds_ratio=in_eta and self._has_odds and not parameter.column.is_spline,
            step=change.size,
            stands_alone=bool(change.steps) and not change.outside_data,
            is_interaction=len(change.steps) > 1,
        )

    def _step_share(self, share: StepShare, value: float) -> Interpretation:
        name = share.effect.ordered
        levels = self._model.variable(name).levels
        own = slice(share.step, share.step + 2)
        below, above = quoted(levels)[own]
        meaning = f"The step in {name} from {below} to {above} is {value:.0%} of {share.effect.column.name}."
        return Interpretation(meaning, label="|".join(map(spell, levels[own])))

    def _event(self, template: str, sides: tuple[int, int]) -> str:
        below, above = (self._categories[k] for k in sides)
        return template.format(y=self._model.response, below=below, above=above)

    def _threshold(self, threshold: Threshold, value: float) -> str:
        model = self._model
        with np.errstate(all="ignore"):
            p = float(np.exp(self._link.log_cdf(np.array(value))))
        shown = "over 0.999" if p > 0.999 else "under 0.001" if p < 0.001 else f"{p:.3f}"
        has_terms = model.b or model.b_cs or model.b_disc or model.offsets
        where = f", where every term is 0 ({self._factors_at_zero})" if has_terms else ""
        event = self._event(self._wording.lower, threshold.sides)
        subject = (
            "This"
            if threshold.level is None
            else f"Where {model.thresholds_by} is {quote(threshold.level)}, this"
        )
        return f"{subject} threshold puts the probability of {event} at {shown}{self._typical}{where}."

    def _slope(self, column: DesignColumn, change: Change, k: int | None, value: float) -> str:
        model = self._model
        template, cut = (self._wording.upper_of_any, 0) if k is None else (self._wording.upper, k)
        event = self._event(template, (cut, cut + 1))
        rest = self._typical
        if self._variables - set(column.variables):
            rest += ", other predictors held fixed"
        scale, way, size = _SCALES[self._link.mirror_name], "higher" if value >= 0 else "lower", abs(value)
        if len(change.steps) != 1:
            measure = (
                f"η (a higher η favours {event})"
                if model.has_discrimination
                else f"{scale}, with p the probability of {event}"
            )
            return _additive(change, column, measure, value, rest)
        if model.has_discrimination:
            claim = f"η is {way} by {size:.3g}, which counts {'for' if value >= 0 else 'against'} {event}"
        elif self._has_odds and _is_readable_ratio(value):
            claim = f"the odds of {event} are {_multiplied(value)}"
        else:
            claim = f"the probability p of {event} is {way}, by {size:.3g} in {scale}"
        return _sentence(change, claim, rest)


def _factors_at_zero(model: Model) -> str:
    components = [one for column in model.b + model.b_cs + model.b_disc for one in column.components]
    if not (summed := sum_coded(components)):
        return "a factor at its reference level"
    words = f"{joined(summed)} at the mean of {'its' if len(summed) == 1 else 'their'} levels"
    has_others = any(one.takes == "levels" and one.variable not in summed for one in components)
    return f"{words}, and any other factor at its reference level" if has_others else words


def _discrimination(column: DesignColumn, change: Change, value: float) -> str:
    if len(change.steps) == 1 and _is_readable_ratio(value):
        width = "narrower" if value > 0 else "wider"
        claim = f"the discrimination d is {_multiplied(value)}, so the latent scatter is {width}"
        return _sentence(change, claim, "")
    return _additive(change, column, "log d (a higher d narrows the latent scatter)", value, "")


def _sentence(change: Change, claim: str, rest: str) -> str:
    where = f" where {joined(change.conditions)}" if change.conditions else ""
    return f"For {change.steps[-1]}{where}, {claim}{rest}."


def _additive(change: Change, column: DesignColumn, measure: str, value: float, rest: str) -> str:
    if not change.steps:
        return (
            f"Read the column {column.name} together with the others made from {joined(column.variables)}, "
            f"as effects or predictions: each unit of it adds {value:.3g} to {measure}{rest}."
        )
    inner = change.steps[:-1]
    if not inner:
        return _sentence(change, f"{value:.3g} is added to {measure}", rest)
    subject = f"the {'effect of' if len(inner) == 1 else 'interaction between'} {joined(inner)}"
    shift = f"{'rises' if value >= 0 else 'falls'} by {abs(value):.3g}"
    return _sentence(change, f"{subject} {shift} in {measure}", rest)


def _is_readable_ratio(value: float) -> bool:
    return _SMALLEST_LOG_RATIO < abs(value) < _LARGEST_LOG_RATIO


def _multiplied(value: float) -> str:
    ratio = math.exp(value)
    percent = f" ({abs(ratio - 1):.1%} {'higher' if value > 0 else 'lower'})" if 0.01 < ratio < 2 else ""
    return f"multiplied by {float(f'{ratio:.{4 if abs(value) < 0.02 else 3}g}'):g}{percent}"


def _sd(group: Group, column: DesignColumn, value: float, step: float) -> str:
    per = "" if step == 1 else f" for each {step:,.12g} units"
    scale = "η" if group.target == "location" else "log d, the log of the discrimination"
    return (
        f"From one {group.name} to another, the {_random_effect(column)} varies with a standard deviation of "
        f"{value * step:.3g}{per} on the scale of {scale}."
    )


def _random_effect(column: DesignColumn) -> str:
    coding = " (in sum coding)" if sum_coded(column.components) else ""
    return f"slope of {column.name}{coding}" if column.components else "intercept"
