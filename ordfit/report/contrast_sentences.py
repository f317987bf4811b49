"""A predictor's key contrast in words, as changes in percentage points."""

from ordfit.analysis.effects.key_contrasts import KeyContrast, Shift
from ordfit.data.labels import Label, spell
from ordfit.model.spec import Model
from ordfit.plots.captions import interval_name
from ordfit.plots.labels import column_name
from ordfit.report.formats import format_estimate
from ordfit.results.fit import StoredFit
from ordfit.wording import joined, quoted

_GROUPED_FROM = 10_000  # digits are grouped by commas, which would spoil a year


def contrast_claim(fit: StoredFit, contrast: KeyContrast) -> str:
    model = fit.model
    name, (first, *later) = contrast.predictor, contrast.legs
    largest = max(contrast.legs, key=lambda leg: abs(leg.estimate))

    def span(shift: Shift) -> str:
        return f"from {_value(model, name, shift.start)} to {_value(model, name, shift.end)}"

    def where(shift: Shift) -> str:
        return joined([f"{column_name(fit, k)} is {_value(model, k, v)}" for k, v in shift.setting.items()])

    opening = f"Where {where(first)}, as" if first.setting else "As"
    event = f"{column_name(fit, model.response)} being above {quoted(model.categories)[contrast.category]}"
    claim = f"{opening} {column_name(fit, name)} goes {span(first)}, the chance of {event} "
    claim += f"{_moves(first)} percentage points"
    claim += "".join(f"; {span(leg)} it {_moves(leg)}" for leg in later) + "."
    for shift in contrast.elsewhere:
        moves = _moves(shift) if shift.is_clear else f"shows no clear change ({_points(shift)[0]} points)"
        claim += f" Where {where(shift)}, {span(largest) + ' ' if later else ''}it {moves}."
    return claim


def contrast_support(fit: StoredFit, contrast: KeyContrast) -> str:
    model = fit.model
    ranges = [" to ".join(_points(shift)[1:]) for shift in (*contrast.legs, *contrast.elsewhere)]
    support = f"The {interval_name(model)}{' is' if len(ranges) == 1 else 's are'} {joined(ranges)}. "
    support += "This is the threshold" if contrast.among == 2 else "These are the threshold and the values"
    support += " where the change is largest"
    if contrast.held:
        held = [f"{column_name(fit, k)} at {_value(model, k, v)}" for k, v in contrast.held.items()]
        support += f", with {joined(held)}, and any other predictor at its mean or first level"
    elif sum(variable.kind != "group" for variable in model.variables) > 1 + len(contrast.legs[0].setting):
        support += ", with the other predictors at their mean or first level"
    if model.groups:
        support += f", averaged over {joined(model.groupings)}"
    return f"{support}."


def _value(model: Model, name: str, value: Label) -> str:
    variable = model.variable(name)
    if variable.kind == "number":
        return f"{value:,}" if abs(float(value)) >= _GROUPED_FROM else spell(value)
    return quoted(variable.levels)[variable.lookup.find(value)]


def _moves(shift: Shift) -> str:
    return f"{'rises' if shift.estimate >= 0 else 'falls'} by {_points(shift)[0].lstrip('−')}"


def _points(shift: Shift) -> list[str]:
    """The estimate and its interval in percentage points. A clear fall is given by its size."""
    sign = -100 if shift.upper < 0 else 100
    ends = sorted([sign * shift.lower, sign * shift.upper])
    return [format_estimate(value, max(100 * shift.se, 0.01)) for value in (sign * shift.estimate, *ends)]
