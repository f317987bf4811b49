"""The report: one page that holds all that a colleague needs to judge a fit."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import urlencode

from markupsafe import Markup

from ordfit.analysis.checks.predictive import Check, CheckOptions, check
from ordfit.analysis.effects.key_contrasts import key_contrast
from ordfit.analysis.wald import by_strength, moderators, wald_tests
from ordfit.data.labels import spell
from ordfit.errors import InvalidInput
from ordfit.families import family_of
from ordfit.limits import Limits
from ordfit.model.methods import METHODS
from ordfit.model.parameters import spline_coefficients
from ordfit.plots.captions import has_several_scales
from ordfit.plots.charts.effects import MOST_RIBBONS
from ordfit.plots.charts.intervals import parameter_intervals
from ordfit.plots.charts.shares import check_figure
from ordfit.plots.figure import Figure
from ordfit.plots.kinds import KindName, plot
from ordfit.plots.labels import column_name, column_titles
from ordfit.plots.layout import FigureLayout
from ordfit.plots.options import PlotOptions
from ordfit.report.findings import findings
from ordfit.report.methods import methods, survey_design
from ordfit.report.model_sentences import Split
from ordfit.report.parameter_rows import ParameterRow, parameter_rows
from ordfit.report.rendering import render
from ordfit.report.verdict import ASSUMPTIONS, verdict, with_example
from ordfit.results.fit import StoredFit

_MOST_PREDICTORS = 4
_MOST_SPLINES = 16  # that are plotted beyond those
_MOST_GROUPINGS = 3
_MOST_TESTS = 12
_LONGEST_NAME = 200  # of a job
_BINS = 6
_CHECK_VALUES = 200_000_000  # simulated for the check plot, which takes a second or two
_FEWEST_CHECK_DRAWS, _MOST_CHECK_DRAWS = 100, 4000


@dataclass(frozen=True)
class ReportedJob:
    """The job that made the fit."""

    id: str
    name: str | None
    finished_at: datetime | None
    split: Split | None = None
    served: bool = False  # to a browser, which can follow links to the service; a saved copy could not

    def title(self, unnamed: str) -> str:
        if self.split is None:
            return self.name or unnamed
        column, value = self.split[0], spell(self.split[1])
        # A member that the caller left unnamed is named for its split, perhaps cut short.
        is_named = self.name and self.name != f"{column}={value}"[:_LONGEST_NAME]
        return f"{self.name if is_named else unnamed}, where {column} = {value}"


@dataclass(frozen=True)
class _Inset:
    """A figure as the page holds it, or a note in its place."""

    title: str
    caption: str
    svg: Markup | None = None
    path: str | None = None  # of the same plot alone, from the report, and ready for one more option

    @classmethod
    def of(cls, figure: Figure, path: str | None = None) -> "_Inset":
        svg = Markup(figure.svg(titled=False))  # Vega escapes its text
        return cls(figure.title, figure.caption, svg, path)


_NO_CHECK = _Inset("The check plot is left out", "The fit is too large to draw it here. Ask for it alone.")


def report(fit: StoredFit, job: ReportedJob, limits: Limits) -> str:
    model, result, predictors = fit.model, fit.result, by_strength(fit)
    judged, rows = verdict(fit), parameter_rows(fit)
    plotted, splines = _plotted(fit, predictors, rows), spline_coefficients(model)

    def inset(kind: KindName, **options: object) -> _Inset:
        try:
            query = urlencode({name: value for name, value in options.items() if value is not None}, True)
            path = f"plots/{kind}?{query}{'&' if query else ''}"
            return _Inset.of(plot(fit, kind, PlotOptions.model_validate(options), limits), path)
        except InvalidInput as error:  # one plot past a limit must not cost the reader the rest
            return _Inset(f"The {kind} plot is left out", str(error))

    def explaining() -> Iterator[_Inset]:
        if model.prior_only:
            yield inset("ridge")
        for name in plotted:
            if model.is_continuous:
                yield inset("curves", **_effect_options(fit, name))
            elif len(model.categories) > MOST_RIBBONS:  # a curve for each would leave no room for bands
                yield inset("curves", scale="mean", **_effect_options(fit, name))
            else:
                yield inset("effects", **_effect_options(fit, name))
        if not predictors and not model.prior_only:
            yield inset("effects")
        if model.b_cs:
            yield inset("curves", along=model.b_cs[0].variables[0])
        if model.b_disc:
            yield inset("latent", by=model.b_disc[0].variables[0])

    def sampling() -> Iterator[_Inset]:
        if METHODS[model.method].has_draws:
            yield inset("trace")
        if any(warning.code == "low_ebfmi" for warning in result.warnings):
            yield inset("energy")
        if result.loo:
            yield inset("pareto_k")

    suspects = [name for test in judged.failed for name in test.subjects]
    checked = _check(fit, next(iter(suspects + predictors), None), limits)
    slopes = [row for row in rows if row.interpretation.stands_alone]
    steps = {row.summary.name: row.interpretation.step for row in rows}
    has_ratios = any(row.interpretation.has_odds_ratio for row in slopes)
    return render(
        "report.html",
        job=job,
        model=model,
        method=METHODS[model.method],
        family=family_of(model.structure).wording.title,
        result=result,
        verdict=with_example(judged, model, checked) if checked else judged,
        assumptions=ASSUMPTIONS,
        most_tests=_MOST_TESTS,
        findings=list(findings(fit, rows, judged.failed, limits)),
        parameters=[row for row in rows if row.summary.name not in splines],
        splines=list(dict.fromkeys(column.term for column in splines.values())),
        explaining=list(explaining()),
        unplotted=len(predictors) - len(plotted),
        estimates=inset("forest")
        if has_ratios
        else _Inset.of(parameter_intervals(fit, PlotOptions(), steps)),
        calibration=inset("calibration") if result.cv else None,
        titles=column_titles(fit),
        response=column_name(fit, model.response),
        design=survey_design(fit, result.model.survey) if result.model.survey else None,
        methods=methods(fit, job.split),
        has_several_scales=has_several_scales(model),
        groups=[inset("intervals", group=name) for name in model.groupings[:_MOST_GROUPINGS]],
        data=[
            inset("observed"),
            _Inset.of(check_figure(fit, checked, FigureLayout())) if checked else _NO_CHECK,
        ],
        sampling=list(sampling()),
    )


def _plotted(fit: StoredFit, predictors: list[str], rows: list[ParameterRow]) -> list[str]:
    """The strongest, and further numbers that no coefficient describes, such as one inside poly()."""
    tested = wald_tests(fit)
    curves = [
        name
        for name in predictors[_MOST_PREDICTORS:]
        if fit.model.variable(name).kind == "number"
        and not all(rows[index].interpretation.stands_alone for index in tested[name].indices)
    ]
    in_splines = {name for column in spline_coefficients(fit.model).values() for name in column.variables}
    splines = [name for name in curves[_MOST_PREDICTORS:] if name in in_splines]
    chosen = predictors[:_MOST_PREDICTORS] + curves[:_MOST_PREDICTORS] + splines[:_MOST_SPLINES]
    # It has no slope by which to rank it, but all its thresholds differ.
    return list(dict.fromkeys([*chosen, *filter(None, [fit.model.thresholds_by])]))


def _effect_options(fit: StoredFit, name: str) -> dict[str, object]:
    """A panel for each value of the first moderator. A second is held where the effect is largest."""
    others = moderators(fit, name)
    contrast = key_contrast(fit, name) if len(others) > 1 else None
    held = {others[1]: contrast.legs[0].setting[others[1]]} if contrast else {}
    return {"along": name, "by": next(iter(others), None), "at": [json.dumps(held)] if held else []}


def _check(fit: StoredFit, by: str | None, limits: Limits) -> Check | None:
    """By a predictor, since free thresholds match the overall shares in any model. None where it is slow."""
    draws = min(_CHECK_VALUES // (len(fit.design.cells) * fit.model.structure.categories), _MOST_CHECK_DRAWS)
    if draws >= _FEWEST_CHECK_DRAWS:
        with suppress(InvalidInput):
            return check(fit, CheckOptions(by=by, bins=_BINS, draws=draws), limits)
    return None
