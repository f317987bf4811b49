"""Which parameters a plot shows, and their true values."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ordfit.model.wording import quote, suggestion
from ordfit.plots.options import PlotOptions, refusal
from ordfit.results.fit import StoredFit
from ordfit.results.schema import ParameterSummary
from ordfit.results.selection import Selection, class_of, select
from ordfit.stats.arrays import Floats


@dataclass(frozen=True)
class Preference:
    """Which parameters to keep where a model has too many to show."""

    words: str
    rank: Callable[[ParameterSummary], float]  # the lowest are kept


@dataclass(frozen=True)
class Shown:
    selection: Selection
    truth: Floats  # (parameters,); NaN where none was given
    note: str  # a sentence on what was left out, or nothing


LEAST_MIXED = Preference(
    "with the smallest effective sample size", lambda p: min(p.ess_bulk or 0, p.ess_tail or 0)
)
CLEAREST = Preference(
    "furthest from zero in standard errors, thresholds last",
    lambda p: 1 if class_of(p.name) == "threshold" else -abs(p.estimate) / (p.se or np.inf),
)


def shown(fit: StoredFit, options: PlotOptions, usual: int, most: int, preference: Preference) -> Shown:
    """Those asked for, up to `most`; else those with a true value; else all, or the `usual` number."""
    everything, note = fit.result.parameters, ""
    asked = any(options.parameters)
    if asked:
        selection = select(fit.model, options.parameters, "/query/parameters")
    else:
        selection = Selection([each.name for each in everything], np.arange(len(everything)))
    truth = true_values(fit, options, selection.names)
    if truth and not asked:
        selection = select(fit.model, list(truth), "/query/truth")
    elif not asked and len(everything) > usual:
        kept = np.sort(np.argsort([preference.rank(each) for each in everything], kind="stable")[:usual])
        selection = Selection([everything[place].name for place in kept], kept)
        note = f" Shown are the {usual} of {len(everything):,} parameters {preference.words}."
    if not 0 < len(selection) <= most:
        detail = (
            f"That is {len(selection):,} parameters, and this plot holds from 1 to {most}. Name some in "
            "`parameters`, or see all of a grouping's effects in `intervals` with `group`."
        )
        raise refusal("parameters", detail)
    return Shown(selection, np.array([truth.get(name, np.nan) for name in selection.names]), note)


def true_values(fit: StoredFit, options: PlotOptions, names: list[str]) -> dict[str, float]:
    """By name, each of which the fit has."""
    truth = options.true_values(names)
    known = select(fit.model, (), "").names if truth else []
    for name in sorted(truth.keys() - known):
        raise refusal("truth", f"This fit has no parameter {quote(name)}.{suggestion(name, known[:2000])}")
    return truth
