"""The phrases that captions and the report share."""

from dataclasses import replace

from ordfit.analysis.predictions import scales
from ordfit.families import family_of
from ordfit.model.methods import METHODS
from ordfit.model.spec import Model
from ordfit.number_formats import format_percent
from ordfit.plots.labels import column_name, column_title, letters
from ordfit.results.fit import StoredFit
from ordfit.wording import joined

_LONGEST_SYMBOL = 10  # letters


def distribution(model: Model) -> str:
    return "prior" if model.prior_only else "posterior"


def has_several_scales(model: Model) -> bool:
    """Whether levels of `thresholds_by` differ in their categories, so that no row can take them all."""
    return len({one.categories for one in model.structure.sets}) > 1


def estimates_name(model: Model) -> str:
    has_draws = METHODS[model.method].has_draws
    return f"{distribution(model)} means" if has_draws else "maximum-likelihood estimates"


def interval_name(model: Model) -> str:
    """Such as `95% credible interval`."""
    name = "prior interval" if model.prior_only else METHODS[model.method].interval
    return f"{format_percent(model.interval)} {name}"


def short_interval_name(model: Model) -> str:
    """Such as `95% CrI`."""
    name = "interval" if model.prior_only else "CrI" if METHODS[model.method].has_draws else "CI"
    return f"{format_percent(model.interval)} {name}"


def points_and_intervals(model: Model) -> str:
    return f"{estimates_name(model).capitalize()} with {interval_name(model)}s."


def empty_cells_note(is_left_out: object) -> str:
    note = " What rests on a combination of levels that no row shows is left out."
    return note if is_left_out else ""


def limits_note(lacks_interval: object) -> str:
    note = " Some estimates are the limits that an infinite coefficient gives, and have no interval."
    return note if lacks_interval else ""


def crossing_note(is_crossed: object) -> str:
    note = " The cumulative curves cross at some of these values, where the model cannot be relied on."
    return note if is_crossed else ""


def response_symbol(fit: StoredFit) -> str:
    """The response in a formula such as P(y ≤ 2), which a long name or a variable label would swamp."""
    name = fit.model.response
    return name if column_title(fit, name) == name and letters(name) <= _LONGEST_SYMBOL else "Y"


def scale_entries(fit: StoredFit, scale: scales.Scale, probs: list[float] | None) -> list[str]:
    entries = scales.labels(replace(fit.model, response=response_symbol(fit)), scale, probs)
    return [entry.replace(" ∈ ", " in ") for entry in entries]  # the renderer's own font has no ∈


def shares_name(model: Model, noun: str = "share") -> str:
    is_weighted = model.survey is not None and model.survey.weights is not None
    return f"{'weighted ' if is_weighted else ''}{noun} of observations"


def slope_scale(model: Model) -> str:
    return "latent scale" if model.has_discrimination else f"{model.structure.link} scale"


def ratio_notes(fit: StoredFit, has_ratios: bool, has_interactions: bool) -> list[str]:
    """How to read odds ratios, or else slopes, in a plot or a table that stands alone."""
    model = fit.model
    event = family_of(model.structure).wording.upper_of_any.format(y=column_name(fit, model.response))
    if has_ratios:
        notes = [f"An odds ratio above 1 means higher odds of {event}."]
    else:
        notes = [f"A positive slope means a higher chance of {event}."]
    if len({name for column in model.b + model.b_cs for name in column.variables}) > 1:
        notes.append("Each holds the other predictors fixed.")
    if model.groups:
        groupings = joined([column_name(fit, name) for name in model.groupings])
        notes.append(f"They are conditional on the random effects of {groupings}.")
    if has_ratios and has_interactions:
        notes.append("An interaction's is a ratio of odds ratios.")
    return notes
