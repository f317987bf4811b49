"""A predictor's key contrast in words: in percentage points, or for a continuous response in its mean."""

from dataclasses import replace

import numpy as np

from ordfit.analysis.effects.key_contrasts import KeyContrast, Shift
from ordfit.analysis.effects.marginal import effects
from ordfit.analysis.effects.reference_grid import EffectsRequest
from ordfit.data.labels import Label, spell
from ordfit.limits import Limits
from ordfit.model.spec import Model
from ordfit.plots.captions import interval_name
from ordfit.plots.labels import column_name
from ordfit.report.formats import format_estimate
from ordfit.results.fit import StoredFit
from ordfit.wording import joined, quoted

_GROUPED_FROM = 10_000  # digits are grouped by commas, which would spoil a year


def in_means(fit: StoredFit, contrast: KeyContrast, limits: Limits) -> KeyContrast | None:
    """The same comparisons, in the response's mean. None where one of them has no interval."""

    def moved(shift: Shift) -> Shift:
        compared = {contrast.predictor: [shift.start, shift.end]}
        request = EffectsRequest.model_validate(
            {"contrast": compared, "at": contrast.held | shift.setting, "scale": "mean"}
        )
        [item] = effects(fit, request, limits).items
        figures = np.array([item.estimate, item.se, item.lower, item.upper], float).ravel().tolist()
        return Shift(shift.start, shift.end, shift.setting, *figures)

    legs, elsewhere = [*map(moved, contrast.legs)], [*map(moved, contrast.elsewhere)]
    is_known = np.isfinite([shift.se for shift in legs + elsewhere]).all()
    return replace(contrast, legs=legs, elsewhere=elsewhere) if is_known else None


def contrast_claim(fit: StoredFit, contrast: KeyContrast) -> str:
    model = fit.model
    name, (first, *later) = contrast.predictor, contrast.legs
    largest = max(contrast.legs, key=lambda leg: abs(leg.estimate))

    def span(shift: Shift) -> str:
        return f"from {_value(model, name, shift.start)} to {_value(model, name, shift.end)}"

    def where(shift: Shift) -> str:
        return joined([f"{column_name(fit, k)} is {_value(model, k, v)}" for k, v in shift.setting.items()])

    opening = f"Where {where(first)}, as" if first.setting else "As"
    response = column_name(fit, model.response)
    subject = f"chance of {response} being above {quoted(model.categories)[contrast.category]}"
    subject, unit = (f"mean of {response}", "") if model.is_continuous else (subject, " percentage points")
    claim = (
        f"{opening} {column_name(fit, name)} goes {span(first)}, the {subject} {_moves(model, first)}{unit}"
    )
    claim += "".join(f"; {span(leg)} it {_moves(model, leg)}" for leg in later) + "."
    for shift in contrast.elsewhere:
        unclear = f"shows no clear change ({_figures(model, shift)[0]}{' points' if unit else ''})"
        moves = _moves(model, shift) if shift.is_clear else unclear
        claim += f" Where {where(shift)}, {span(largest) + ' ' if later else ''}it {moves}."
    return claim


def contrast_support(fit: StoredFit, contrast: KeyContrast) -> str:
    model = fit.model
    ranges = [" to ".join(_figures(model, shift)[1:]) for shift in (*contrast.legs, *contrast.elsewhere)]
    support = f"The {interval_name(model)}{' is' if len(ranges) == 1 else 's are'} {joined(ranges)}"
    if not model.is_continuous:
        support += (
            ". This is the threshold" if contrast.among == 2 else ". These are the threshold and the values"
        )
        support += " where the change is largest"
    if contrast.held:
        held = [f"{column_name(fit, k)} at {_value(model, k, v)}" for k, v in contrast.held.items()]
        support += f", with {joined(held)}, and any other predictor at its mean or first level"
    elif sum(variable.kind != "group" for variable in model.variables) > 1 + len(contrast.legs[0].setting):
        support += ", with the other predictors at their mean or first level"
    if model.groups:
        support += f", averaged over {joined([column_name(fit, name) for name in model.groupings])}"
    return f"{support}."


def _value(model: Model, name: str, value: Label) -> str:
    variable = model.variable(name)
    if variable.kind == "number":
        return f"{value:,}" if abs(float(value)) >= _GROUPED_FROM else spell(value)
    return quoted(variable.levels)[variable.lookup.find(value)]


def _moves(model: Model, shift: Shift) -> str:
    return f"{'rises' if shift.estimate >= 0 else 'falls'} by {_figures(model, shift)[0].lstrip('−')}"


def _figures(model: Model, shift: Shift) -> list[str]:
    """The estimate and its interval, in points or the response's units. A clear fall is given by its size."""
    scale, precision = (1, shift.se) if model.is_continuous else (100, max(100 * shift.se, 0.01))
    sign = -scale if shift.upper < 0 else scale
    ends = sorted([sign * shift.lower, sign * shift.upper])
    return [format_estimate(value, precision) for value in (sign * shift.estimate, *ends)]
