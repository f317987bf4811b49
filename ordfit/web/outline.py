"""The few facts of a result that tell its job from the others of the same formula."""

import msgspec

from ordfit.families import FAMILIES
from ordfit.families.structure import FamilyName
from ordfit.report.formats import format_estimate
from ordfit.results.power import PowerResult
from ordfit.results.scoring import ScoringResult
from ordfit.store.records import POWER, SCORING
from ordfit.wording import counted

_SHOWN_SLOPES = 2
_CRITERION_PRECISION = 1.0  # so that AIC and elpd get one decimal


class Outline(msgspec.Struct, frozen=True):
    summary: str
    figures: list[str]
    warnings: list[str]  # their codes
    converged: bool = True


# The parts of a `Result` that are read. Decoding skips the rest, which may be megabytes.


class _Model(msgspec.Struct):
    family: FamilyName
    link: str
    thresholds: str
    observations: int
    dropped_rows: int = 0
    prior_only: bool = False
    seed: int | None = None
    thresholds_by: str | None = None
    survey: dict[str, object] | None = None


class _Parameter(msgspec.Struct):
    name: str
    estimate: float | None
    se: float | None
    infinite: str | None = None

    def __str__(self) -> str:
        value = (
            {"+": "+∞", "-": "−∞"}[self.infinite]
            if self.infinite
            else format_estimate(self.estimate, self.se)
        )
        return f"{self.name} {value}"


class _Diagnostics(msgspec.Struct):
    converged: bool


class _Loo(msgspec.Struct):
    elpd: float | None


class _Warning(msgspec.Struct):
    code: str


class _Result(msgspec.Struct):
    model: _Model
    parameters: list[_Parameter]
    diagnostics: _Diagnostics
    warnings: list[_Warning] = []
    loo: _Loo | None = None
    aic: float | None = None


def outline(kind: str, result: bytes) -> Outline:
    if kind == POWER:
        power = PowerResult.model_validate_json(result)
        summary = power.summary.removesuffix(".")
        return Outline(summary, [f"seed {power.seed}"], [warning.code for warning in power.warnings])
    if kind == SCORING:
        scoring = ScoringResult.model_validate_json(result)
        summary = f"Scored {scoring.scored:,} of {counted(scoring.rows, 'row')}"
        return Outline(summary, [f"{scoring.scale} scale"], [warning.code for warning in scoring.warnings])
    return _of_fit(msgspec.json.decode(result, type=_Result))


def _of_fit(result: _Result) -> Outline:
    model = result.model
    words = [f"{FAMILIES[model.family].wording.title.capitalize()} {model.link}"]
    if model.thresholds != "flexible":
        words.append(f"{model.thresholds} thresholds")
    if any(parameter.name.startswith(("b_disc[", "sd_disc[")) for parameter in result.parameters):
        words.append("unequal variances")
    if model.thresholds_by:
        words.append(f"thresholds by {model.thresholds_by}")
    if model.survey:
        words.append("survey design")
    if model.prior_only:
        words.append("prior only")

    dropped = f" ({counted(model.dropped_rows, 'row')} dropped)" if model.dropped_rows else ""
    figures = [counted(model.observations, "observation") + dropped]
    slopes = [parameter for parameter in result.parameters if parameter.name.startswith("b[")]
    figures += map(str, slopes[:_SHOWN_SLOPES])
    criteria = {"AIC": result.aic, "elpd": result.loo.elpd if result.loo else None}
    for name, value in criteria.items():
        if value is not None:
            figures.append(f"{name} {format_estimate(value, _CRITERION_PRECISION)}")
    if model.seed is not None:
        figures.append(f"seed {model.seed}")
    codes = list(dict.fromkeys(one.code for one in result.warnings if one.code != "dropped_rows"))
    return Outline(", ".join(words), figures, codes, result.diagnostics.converged)
