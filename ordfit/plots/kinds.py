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
class Kind:
    draw: Callable[[StoredFit, PlotOptions, Limits], Figure]
    options: tuple[str, ...] = ()
    instead_for_ml: str | None = None  # set where the plot needs draws


_COLUMNS = ("along", "by")
_EFFECTS = (*_COLUMNS, "at", "average", "groups")

KINDS: dict[KindName, Kind] = {
    "observed": Kind(shares.observed, _COLUMNS),
    "trace": Kind(draws.trace, ("parameters", "truth"), "Its `diagnostics` say whether it converged."),
    "histogram": Kind(draws.histogram, ("parameters", "truth"), "Plot `intervals`, which takes `truth` too."),
    "energy": Kind(diagnostics.energy, (), "Its `diagnostics` say whether it converged."),
    "intervals": Kind(intervals.intervals, ("parameters", "group", "truth")),
    "effects": Kind(effects.effects, _EFFECTS),
    "bands": Kind(effects.bands, _EFFECTS),
    "curves": Kind(effects.curves, (*_EFFECTS, "scale", "probs")),
    "check": Kind(shares.check, _COLUMNS),
    "ridge": Kind(ridge.ridge, (*_COLUMNS, "at", "groups"), "Plot `effects` for the probabilities."),
    "latent": Kind(latent.latent, (*_COLUMNS, "at")),
    "pareto_k": Kind(diagnostics.pareto_k, (), "Plot `check` to see how well it fits."),
    "forest": Kind(odds_ratios.odds_ratios, ("parameters",)),
    "shift": Kind(shift.shift, _COLUMNS),
    "contrasts": Kind(contrasts.contrasts, (*_EFFECTS, "scale", "probs", "contrast", "measure")),
    "calibration": Kind(calibration.calibration),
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
