"""The kinds of plot, with the options that each takes and the fits that it has a meaning for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from ordfit.errors import Fault, InvalidInput
from ordfit.limits import Limits
from ordfit.model.methods import METHODS
from ordfit.plots.appearance import Appearance
from ordfit.plots.charts import (
    calibration,
    contrasts,
    diagnostics,
    draws,
    effects,
    intervals,
    latent,
    odds_ratios,
    ridge,
    shares,
    shift,
)
from ordfit.plots.figure import Figure
from ordfit.plots.options import PlotOptions, refusal
from ordfit.results.fit import StoredFit
from ordfit.wording import child, listing

KindName = Literal[
    "observed", "trace", "histogram", "energy", "intervals", "effects",
    "bands", "curves", "check", "ridge", "latent", "pareto_k", "forest", "shift", "contrasts", "calibration",
]  # fmt: skip


@dataclass(frozen=True)
class PlotKind:
    draw: Callable[[StoredFit, PlotOptions, Limits], Figure]
    options: tuple[str, ...] = ()
    instead_for_ml: str | None = None  # set where the plot needs draws


_COLUMNS = ("along", "by")
_EFFECTS = (*_COLUMNS, "at", "average", "groups")

KINDS: dict[KindName, PlotKind] = {
    "observed": PlotKind(shares.observed, _COLUMNS),
    "trace": PlotKind(draws.trace, ("parameters", "truth"), "Its `diagnostics` say whether it converged."),
    "histogram": PlotKind(
        draws.histogram, ("parameters", "truth"), "Plot `intervals`, which takes `truth` too."
    ),
    "energy": PlotKind(diagnostics.energy, (), "Its `diagnostics` say whether it converged."),
    "intervals": PlotKind(intervals.intervals, ("parameters", "group", "truth")),
    "effects": PlotKind(effects.effects, _EFFECTS),
    "bands": PlotKind(effects.bands, _EFFECTS),
    "curves": PlotKind(effects.curves, (*_EFFECTS, "scale", "probs")),
    "check": PlotKind(shares.check, _COLUMNS),
    "ridge": PlotKind(ridge.ridge, (*_COLUMNS, "at", "groups"), "Plot `effects` for the probabilities."),
    "latent": PlotKind(latent.latent, (*_COLUMNS, "at")),
    "pareto_k": PlotKind(diagnostics.pareto_k, (), "Plot `check` to see how well it fits."),
    "forest": PlotKind(odds_ratios.odds_ratios, ("parameters",)),
    "shift": PlotKind(shift.shift, _COLUMNS),
    "contrasts": PlotKind(contrasts.contrasts, (*_EFFECTS, "scale", "probs", "contrast", "measure")),
    "calibration": PlotKind(calibration.calibration),
}


def plot(fit: StoredFit, name: KindName, options: PlotOptions, limits: Limits) -> Figure:
    """Raises InvalidInput where the plot has no meaning for this fit, or would ignore an option."""
    kind, model = KINDS[name], fit.model
    if kind.instead_for_ml and not METHODS[model.method].has_draws:
        detail = f"`{name}` needs draws, and this job was fitted by maximum likelihood. {kind.instead_for_ml}"
        raise InvalidInput(Fault("/path/kind", detail))
    if model.prior_only and name == "pareto_k":
        detail = "This job samples only the prior, so no observation sways it and it has no Pareto k."
        raise InvalidInput(Fault("/path/kind", detail))
    if name == "energy" and fit.result.diagnostics.algorithm == "metropolis":
        detail = "Only NUTS has an energy, and this job ran Metropolis chains. Plot `trace` instead."
        raise InvalidInput(Fault("/path/kind", detail))
    taken = [*kind.options, *Appearance.model_fields]
    for option, field in PlotOptions.model_fields.items():
        if option not in taken and getattr(options, option) != field.default:
            takes = listing([*kind.options, "format", *Appearance.model_fields], most=len(taken) + 1)
            raise refusal(option, f"`{option}` does not apply to `{name}`, which takes {takes}.")
    try:
        return kind.draw(fit, options, limits).with_appearance(options)
    except InvalidInput as error:
        raise InvalidInput(*(_in_query(fault, options) for fault in error.faults)) from None


def _in_query(fault: Fault, options: PlotOptions) -> Fault:
    """Effects place their faults in a body, which a plot's caller never wrote; and `along` may mean `by`."""
    option = fault.pointer.removeprefix("/query").removeprefix("/").partition("/")[0] or "at"
    if options.by is not None and fault.pointer == child("/along", options.by):
        option = "by"
    elif option == "by" and options.by is None and options.along is not None:
        option = "along"
    return Fault(f"/query/{option}", fault.detail)
