"""Which parameters a plot shows, and their true values."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ordfit.arrays import Floats, Ints
from ordfit.likelihood.threshold_sets import threshold_count
from ordfit.model.parameters import spline_coefficients
from ordfit.plots.options import PlotOptions, refusal
from ordfit.plots.vega_lite import evenly_spaced
from ordfit.results.export.selection import NAMES_TO_SUGGEST, Selection, select
from ordfit.results.fit import StoredFit
from ordfit.wording import quote, suggestion


@dataclass(frozen=True)
class Preference:
    """Which parameters to keep where a model has too many to show."""

    words: str
    choose: Callable[[StoredFit, Ints, int], Ints]  # so many of these indices
    shows_splines: bool = True


@dataclass(frozen=True)
class ChosenParameters:
    selection: Selection
    truth: Floats  # (parameters,); NaN where none was given
    note: str  # a sentence on what was left out, or nothing


def _least_mixed(fit: StoredFit, among: Ints, count: int) -> Ints:
    sizes = np.array([min(each.ess_bulk or 0, each.ess_tail or 0) for each in fit.result.parameters])
    return among[np.argsort(sizes[among])[:count]]


def _clearest(fit: StoredFit, among: Ints, count: int) -> Ints:
    thresholds = threshold_count(fit.model.structure)  # they come first, and keep up to a quarter of the room
    by_z = np.argsort([-fit.result.parameters[index].absolute_z() for index in among[thresholds:]])
    others = by_z[: count - min(thresholds, count // 4)]
    return np.r_[evenly_spaced(thresholds, count - len(others)), among[thresholds + others]]


LEAST_MIXED = Preference("those with the smallest effective sample size", _least_mixed)
CLEAREST = Preference(
    "evenly spaced thresholds, and the others that are most clearly not zero", _clearest, shows_splines=False
)


def choose_parameters(
    fit: StoredFit, options: PlotOptions, default: int, most: int, preference: Preference
) -> ChosenParameters:
    """Those asked for, up to `most`; else those with a true value; else all, or the `default` number."""
    everything, note = fit.result.parameters, ""
    asked = any(options.parameters)
    if asked:
        selection = select(fit.model, options.parameters, "/query/parameters")
    else:
        selection = Selection([each.name for each in everything], np.arange(len(everything)))
    truth = true_values(fit, options, selection.names)
    if truth and not asked:
        selection = select(fit.model, list(truth), "/query/truth")
    elif not asked:
        splines = {} if preference.shows_splines else spline_coefficients(fit.model)
        kept = np.flatnonzero([each.name not in splines for each in everything])
        if len(kept) > default:
            kept = np.sort(preference.choose(fit, kept, default))
            note = f" Shown are {default} of the {len(everything):,} parameters: {preference.words}."
        if splines:
            note += " Splines are left out: the effects plot shows their curves."
        selection = Selection([everything[index].name for index in kept], kept)
    if not 0 < len(selection) <= most:
        detail = (
            f"That is {len(selection):,} parameters, and this plot holds from 1 to {most}. Name some in "
            "`parameters`, or see all of a grouping's random effects in `intervals` with `group`."
        )
        raise refusal("parameters", detail)
    return ChosenParameters(selection, np.array([truth.get(name, np.nan) for name in selection.names]), note)


def true_values(fit: StoredFit, options: PlotOptions, names: list[str]) -> dict[str, float]:
    """By name, each of which the fit has."""
    truth = options.true_values(names)
    known = select(fit.model, (), "").names if truth else []
    for name in sorted(truth.keys() - known):
        raise refusal(
            "truth", f"This fit has no parameter {quote(name)}.{suggestion(name, known[:NAMES_TO_SUGGEST])}"
        )
    return truth
