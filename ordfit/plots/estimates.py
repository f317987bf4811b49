"""A fit's estimates as a paper lists them: under their term, by level, and with the columns' titles."""

import math
import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from ordfit.data.labels import spell
from ordfit.likelihood.blocks import SLOPE_BLOCKS, ParameterClass
from ordfit.model.parameters import (
    Parameter,
    Slope,
    SmoothSd,
    StepShare,
    Threshold,
    VarianceComponent,
    model_parameters,
    slope_columns,
)
from ordfit.model.spec import DesignColumn
from ordfit.model.terms.base import Component
from ordfit.model.terms.categorical import Categorical, sum_coded
from ordfit.model.terms.monotonic import Monotonic
from ordfit.model.terms.scale import Standardised
from ordfit.number_formats import format_step
from ordfit.plots.labels import column_titles, printable
from ordfit.results.fit import StoredFit
from ordfit.results.interpretation.changes import Changes
from ordfit.results.interpretation.meanings import Interpretation, interpretations, without_outliers
from ordfit.results.schema import ParameterSummary
from ordfit.wording import joined

TIMES = " × "


@dataclass(frozen=True)
class Estimate:
    """With its interval. An end that does not exist is infinite, and a figure that is unknown is NaN."""

    value: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    se: float = math.nan

    @classmethod
    def of(cls, summary: ParameterSummary) -> "Estimate":
        limit = {"+": math.inf, "-": -math.inf}.get(summary.infinite or "", math.nan)
        value, lower, upper, se = np.array(
            [summary.estimate, summary.lower, summary.upper, summary.se], float
        )
        value = limit if summary.estimate is None else value
        if summary.lower is None and summary.upper is None and summary.se is None:
            return cls(value)
        return cls(
            value,
            -math.inf if summary.lower is None else lower,
            math.inf if summary.upper is None else upper,
            se,
        )

    def times(self, factor: float) -> "Estimate":
        """For a positive factor."""
        return Estimate(*(factor * each for each in (self.value, self.lower, self.upper, self.se)))

    @np.errstate(over="ignore")
    def exp(self) -> "Estimate":
        return Estimate(*np.exp([self.value, self.lower, self.upper]).tolist())


@dataclass(frozen=True)
class EstimateRow:
    label: str  # such as `high`, or `per 10,000`
    name: str | None = None  # of the parameter; None for a reference level
    estimate: Estimate = Estimate()
    p_value: float | None = None
    stands_alone: bool = False  # as in `Interpretation`
    has_odds_ratio: bool = False

    @property
    def is_reference(self) -> bool:
        return self.name is None


@dataclass(frozen=True)
class TermEstimates:
    kind: ParameterClass
    heading: str
    rows: list[EstimateRow]  # none for a spline, whose coefficients mean nothing one by one
    term: str | None = None  # as `term_tests` names it, if the heading is what that tests
    is_interaction: bool = False


def interpreted(fit: StoredFit) -> list[Interpretation]:
    """Of each parameter. They are written afresh, so that a fit stored by an earlier release gets today's."""
    summaries = fit.result.parameters
    values = np.array([each.estimate for each in summaries], float)
    by_name = interpretations(without_outliers(fit.design), values)
    return [
        replace(by_name[each.name], meaning=each.meaning) if each.estimate is None else by_name[each.name]
        for each in summaries
    ]


def term_estimates(
    fit: StoredFit, wanted: Container[str] | None = None, in_steps: bool = True
) -> list[TermEstimates]:
    """Slopes, then variance components, then thresholds. `in_steps` gives a slope per 10,000 dollars."""
    namer = _Namer(fit)
    described = zip(model_parameters(fit.model), fit.result.parameters, interpreted(fit), strict=True)
    chosen = [
        _Described(parameter, summary, words if in_steps else replace(words, step=1))
        for parameter, summary, words in described
        if wanted is None or parameter.name in wanted
    ]
    first_place: dict[tuple[str, str], int] = {}
    for each in sorted(chosen, key=lambda each: isinstance(each.parameter, Threshold)):
        first_place.setdefault(namer.section(each), len(first_place))
    chosen.sort(key=lambda each: first_place[namer.section(each)])
    return [namer.term(list(members)) for _, members in groupby(chosen, namer.section)]


@dataclass(frozen=True)
class _Described:
    parameter: Parameter
    summary: ParameterSummary
    words: Interpretation

    def row(self, label: str) -> EstimateRow:
        estimate, words = Estimate.of(self.summary).times(self.words.step), self.words
        # Nobody asks whether a threshold is zero.
        p_value = None if isinstance(self.parameter, Threshold) else self.summary.p_value
        has_ratio = words.odds_ratio_step is not None
        return EstimateRow(
            printable(label), self.summary.name, estimate, p_value, words.stands_alone, has_ratio
        )


class _Namer:
    def __init__(self, fit: StoredFit) -> None:
        self._model, self._titles = fit.model, column_titles(fit)
        whole = fit.model.with_left_out
        b, b_cs, b_disc = ([column for column, _ in slope_columns(whole, block)] for block in SLOPE_BLOCKS)
        self._in_eta = Changes(fit.model, b + b_cs, fit.model.offsets)
        self._in_disc = Changes(fit.model, b_disc)

    def section(self, each: _Described) -> tuple[str, str]:
        """What the parameters under one heading share."""
        match each.parameter:
            case Slope(column=column):
                return each.parameter.kind, column.term
            case VarianceComponent(term=term):
                return self._model.groups[term].target, self._model.groups[term].name
            case StepShare(name=name):
                return "simplex", name.rpartition(",")[0]
            case Threshold(level=level) if level is not None:
                return "threshold", spell(level)
        return each.parameter.kind, ""

    def term(self, members: list[_Described]) -> TermEstimates:
        first = members[0].parameter
        match first:
            case Slope():
                return self._slopes(first, members)
            case VarianceComponent(term=term):
                group = self._model.groups[term]
                heading = f"Random effects of {':'.join(map(self._title, group.variables))}"
                heading += "" if group.target == "location" else ", in log discrimination"
                return TermEstimates(first.kind, heading, [*map(self._component, members)])
            case SmoothSd():
                rows = [each.row(each.summary.name.partition("[")[2][:-1]) for each in members]
                return TermEstimates(first.kind, "SDs of the penalised splines", rows)
            case StepShare(effect=effect):
                heading = f"Each step's share of the effect of {self._effect(effect.column)}"
                heading += "" if effect.block.target == "location" else ", in log discrimination"
            case Threshold(level=level) if level is not None:
                heading = (
                    f"Thresholds, where {self._title(self._model.thresholds_by or '')} is {spell(level)}"
                )
            case Threshold() if self._model.is_continuous:
                cuts = [
                    self._model.cuts[p.index]
                    for each in members
                    if isinstance(p := each.parameter, Threshold)
                ]
                rows = [each.row(f"at {cut:.12g}") for each, cut in zip(members, cuts, strict=True)]
                return TermEstimates(first.kind, "Thresholds", rows)
            case _:
                heading = "Thresholds"
        return TermEstimates(
            first.kind, printable(heading), [each.row(each.words.label or "") for each in members]
        )

    def _title(self, name: str) -> str:
        return printable(self._titles.get(name, name))

    def _slopes(self, first: Slope, members: list[_Described]) -> TermEstimates:
        column, kind = first.column, first.kind
        heading = TIMES.join(map(self._subject, column.components))
        if column.is_spline and len(column.components) == 1:  # whose term also names the `by` of s()
            heading = self._titled(column.term, column.variables)
        term: str | None = {"b_cs": f"cs({column.term})", "b_disc": f"disc({column.term})"}.get(
            kind, column.term
        )
        if kind == "b_disc":
            heading = f"Log discrimination: {heading}"
        if column.is_spline:
            return TermEstimates(kind, heading, [], term)
        if sum_coded(column.components):
            heading += ", against the mean of the levels"
        if conditions := list(self._conditions(first)):
            heading, term = f"{heading}, where {joined(conditions)}", None
        rows = [each.row(self._slope_label(each)) for each in members]
        rows = [*self._reference(members), *rows]
        return TermEstimates(kind, printable(heading), rows, term, members[0].words.is_interaction)

    def _subject(self, component: Component) -> str:
        """A transformed column has its title beside the transformation."""
        if reads_plainly(component) or _is_plain_scale(component):
            return self._title(component.variable)
        return self._titled(call_of(component), component.variables)

    def _titled(self, call: str, variables: Sequence[str]) -> str:
        titles = [self._title(variable) for variable in variables if variable in self._titles]
        return f"{joined(titles)}, as {call}" if titles else printable(call)

    def _conditions(self, slope: Slope) -> Iterator[str]:
        """Where the term's interactions are zero. A level of its own is in a row's label instead."""
        changes = self._in_disc if slope.kind == "b_disc" else self._in_eta
        for condition in changes.of(slope.column).conditions:
            if not any(condition.startswith(f"{name} is ") for name in slope.column.variables):
                name, _, value = condition.partition(" is ")
                yield f"{self._title(name)} is " + re.sub(r'^"(.*)"$', r"“\1”", value)

    def _reference(self, members: Sequence[_Described]) -> Iterator[EstimateRow]:
        components = [one for each in members for one in each.parameter.columns[0].components]
        factor = components[0]
        if len(components) == len(members) and isinstance(factor, Categorical) and factor.minus is None:
            first = self._model.variable(factor.variable).levels[:1]
            if not any(one.marks_one_of(first) for one in components):
                has_ratio = any(each.words.odds_ratio_step is not None for each in members)
                yield EstimateRow(printable(spell(first[0])), has_odds_ratio=has_ratio)

    def _slope_label(self, each: _Described) -> str:
        slope = each.parameter
        assert isinstance(slope, Slope)
        parts = [_levels(slope.column), _step(slope.column, each.words.step)]
        if slope.threshold is not None:
            parts.append(f"at {self._model.threshold_labels[slope.threshold]}")
        return ", ".join(filter(None, parts))

    def _component(self, each: _Described) -> EstimateRow:
        effects = [self._effect(column) for column in each.parameter.columns]
        figure = "SD" if len(effects) == 1 else "Correlation"
        row = each.row(f"{figure} of {' and '.join(effects)}{format_step(each.words.step)}")
        lowest, highest = (0, math.inf) if len(effects) == 1 else (-1, 1)
        lower, upper = np.clip([row.estimate.lower, row.estimate.upper], lowest, highest)
        return replace(row, estimate=replace(row.estimate, lower=lower, upper=upper))

    def _effect(self, column: DesignColumn) -> str:
        if not column.components:
            return "the intercept"
        levels = _levels(column)
        return TIMES.join(map(self._subject, column.components)) + (f" ({levels})" if levels else "")


def reads_plainly(component: Component) -> bool:
    """Whether it takes a column's numbers or levels as they are."""
    return isinstance(component, Categorical | Monotonic) or not component.function


def call_of(component: Component) -> str:
    """As the formula has it: `poly(x, 2)`, for the column `poly(x, 2)1`."""
    return component.name.rpartition(")")[0] + ")" if component.is_basis else component.name


def _is_plain_scale(component: Component) -> bool:
    return isinstance(component, Standardised) and component.is_innermost


def _levels(column: DesignColumn) -> str:
    """Which of its term's columns it is."""
    return TIMES.join(
        spell(one.level) if isinstance(one, Categorical) else one.name
        for one in column.components
        if not (one.is_one_number or isinstance(one, Monotonic))
    )


def _step(column: DesignColumn, step: float) -> str:
    numbers = [one for one in column.components if one.is_one_number]
    if any(isinstance(one, Monotonic) for one in column.components):
        return f"per average step{format_step(step)}"
    if not numbers:
        return ""
    return format_step(step).strip() or ("per SD" if all(map(_is_plain_scale, numbers)) else "per unit")
