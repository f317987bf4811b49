"""The report: one page that holds all that a colleague needs to judge a fit."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from markupsafe import Markup

from ordfit.errors import InvalidInput
from ordfit.model.limits import Limits
from ordfit.plots import pages
from ordfit.plots.figure import Figure
from ordfit.plots.findings import findings, verdict
from ordfit.plots.kinds import KindName, plot
from ordfit.plots.options import PlotOptions
from ordfit.plots.scenes import axis, by_strength
from ordfit.plots.shares import check_figure
from ordfit.results.checks import Check, CheckOptions, check
from ordfit.results.effects import Effects, effects
from ordfit.results.fit import StoredFit
from ordfit.results.points import EffectsRequest

_MOST_PREDICTORS = 4
_MOST_GROUPINGS = 3
_BINS = 6


@dataclass(frozen=True)
class Origin:
    """The job that made the fit."""

    id: str
    name: str | None
    finished_at: datetime | None


@dataclass(frozen=True)
class _Picture:
    title: str
    caption: str
    svg: Markup | None = None

    @classmethod
    def of(cls, figure: Figure) -> "_Picture":
        return cls(figure.title, figure.caption, Markup(figure.svg(titled=False)))  # Vega escapes its text


def report(fit: StoredFit, origin: Origin, limits: Limits) -> str:
    model, result, predictors = fit.model, fit.result, by_strength(fit)

    def picture(kind: KindName, **options: str) -> _Picture:
        try:
            return _Picture.of(plot(fit, kind, PlotOptions.model_validate(options), limits))
        except InvalidInput as error:  # one plot past a limit must not cost the reader the rest
            return _Picture(f"The {kind} plot is left out", str(error))

    def explaining() -> Iterator[_Picture]:
        if model.prior_only:
            yield picture("ridge")
        yield from (picture("effects", along=name) for name in predictors[:_MOST_PREDICTORS])
        if not predictors and not model.prior_only:
            yield picture("effects")
        if model.b_cs:
            yield picture("curves", along=model.b_cs[0].variables[0])
        if model.b_disc:
            yield picture("latent", by=model.b_disc[0].variables[0])

    def sampling() -> Iterator[_Picture]:
        if model.method == "nuts":
            yield picture("trace")
        if any(warning.code == "low_ebfmi" for warning in result.warnings):
            yield picture("energy")
        if result.loo:
            yield picture("pareto_k")

    checked = _check(fit, predictors, limits)
    groupings = list(dict.fromkeys(group.name for group in model.groups))[:_MOST_GROUPINGS]
    return pages.render(
        "report.html",
        origin=origin,
        model=model,
        result=result,
        verdict=verdict(result, checked),
        findings=list(findings(fit, _contrast(fit, predictors, limits))),
        explaining=list(explaining()),
        unplotted=max(0, len(predictors) - _MOST_PREDICTORS),
        estimates=picture("intervals"),
        groups=[picture("intervals", group=name) for name in groupings],
        data=[picture("observed"), *([_Picture.of(check_figure(model, checked))] if checked else [])],
        sampling=list(sampling()),
    )


def _check(fit: StoredFit, predictors: list[str], limits: Limits) -> Check | None:
    """By the strongest predictor, since free thresholds match the overall shares in any model."""
    with suppress(InvalidInput):
        return check(fit, CheckOptions(by=next(iter(predictors), None), bins=_BINS), limits)
    return None


def _contrast(fit: StoredFit, predictors: list[str], limits: Limits) -> Effects | None:
    """Between the first and last of the strongest predictor's plotted values that have rows."""
    if not predictors:
        return None
    empty = fit.model.variable(predictors[0]).empty
    if len(values := [value for value in axis(fit, predictors[0]).values if value not in empty]) > 1:
        request = EffectsRequest(contrast={predictors[0]: [values[0], values[-1]]}, scale="cumulative")
        with suppress(InvalidInput):
            answer = effects(fit, request, limits)
            return None if answer.items[0].crossing else answer
    return None
