"""Fits to the same observations, ranked by how well they predict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Literal

import numpy as np
from pydantic import Field
from scipy.special import softmax

from ordfit.analysis.comparison.alignment import Alignment, align
from ordfit.analysis.comparison.likelihoods import by_laplace, needs_laplace, ratio_p_value
from ordfit.analysis.comparison.nesting import nesting
from ordfit.analysis.comparison.stacking import stacking_weights
from ordfit.analysis.uncertainty import criterion_of
from ordfit.errors import Fault, InvalidInput
from ordfit.families.structure import FamilyName, LinkName
from ordfit.inference.diagnostics.loo import total
from ordfit.model.methods import MethodName
from ordfit.model.request import Request
from ordfit.results.fit import StoredFit
from ordfit.results.schema import FitWarning, Number, Record, Result
from ordfit.wording import child, listing, quote, quoted

MOST_JOBS = 50
SMALL_ELPD = 4  # below this a difference's SE is itself unreliable, and the models predict alike
_SMALL_AIC = 2  # a model this near the best has substantial support (Burnham and Anderson 2002)

Criterion = Literal["elpd", "aic", "cv"]


class ComparisonRequest(Request):
    jobs: list[str] = Field(min_length=2, max_length=MOST_JOBS, description="The ids of finished jobs.")
    criterion: Criterion | None = Field(
        None,
        description="What to rank on. Unless set: `cv` if all were cross-validated on the same folds, and "
        "otherwise LOO's `elpd` under `nuts` and `aic` under `ml`.",
    )


class LikelihoodRatio(Record):
    """The test of a model against a larger one in which it is nested. A small p favours the larger."""

    smaller: str
    larger: str
    statistic: float
    df: int
    p_value: float
    boundary: bool = False
    """Whether the smaller model sets a variance to 0, the edge of its range. The p-value allows for that."""


class Compared(Record):
    """One job. The fields of the other criteria are null."""

    job: str
    name: str | None
    formula: str
    family: FamilyName
    link: LinkName
    weight: float | None
    """The stacking weight, or for `aic` the Akaike weight. They sum to 1. Null if `cv` has no elpd."""
    elpd: Number = None
    se: Number = None
    p_loo: Number = None
    elpd_diff: Number = None
    """This job's elpd minus the best, so zero or less."""
    se_diff: Number = None
    ranked_probability_score: Number = None
    """Under `cv`, as are its difference from the best job's and the standard error of that."""
    rps_diff: Number = None
    rps_se_diff: Number = None
    aic: Number = None
    aic_diff: Number = None
    bic: Number = None
    log_likelihood: Number = None
    parameters: int | None = None
    """The free parameters that AIC counts."""
    likelihood_ratio: LikelihoodRatio | None = None
    """The test of the largest of the other models that is nested in this one."""


class Comparison(Record):
    criterion: Criterion
    method: MethodName | None
    """Null if the jobs' methods differ, as `cv` allows."""
    observations: int
    summary: str
    """Which model to prefer, or that the difference is too small to choose on."""
    items: list[Compared]
    """Best first."""
    tests: list[LikelihoodRatio]
    """Under `ml`, one for every nested pair."""
    warnings: list[FitWarning]


_Ranking = tuple[list[Compared], list[LikelihoodRatio]]


@dataclass(frozen=True)
class Candidate:
    job: str
    name: str | None
    fit: StoredFit

    @property
    def title(self) -> str:
        return f"Job {self.job} ({quote(self.name or self.fit.model.formula)})"

    def item(self, weight: float | None, **figures: object) -> Compared:
        model = self.fit.model
        identity = {"job": self.job, "name": self.name, "formula": model.formula, "weight": weight}
        form = {"family": model.structure.family, "link": model.structure.link}
        return Compared.model_validate(identity | form | figures)


def compare(candidates: Sequence[Candidate]) -> Comparison:
    if faults := list(_faults(candidates)):
        raise InvalidInput(*faults)
    alignment = align([one.fit.design for one in candidates], "/jobs")
    first = candidates[0].fit
    rank = {"elpd": _by_elpd, "aic": _by_aic}[criterion_of(first)]
    items, tests = rank(candidates, alignment)
    return Comparison(
        criterion=criterion_of(first),
        method=first.model.method,
        observations=int(alignment.counts.sum()),
        summary=_summary(*items[:2]) + _loo_question(candidates),
        items=items,
        tests=tests,
        warnings=list(_warnings(candidates)),
    )


def _faults(candidates: Sequence[Candidate]) -> Iterator[Fault]:
    first = candidates[0].fit.model.method
    for index, one in enumerate(candidates):
        model, loo, pointer = one.fit.model, one.fit.result.loo, child("/jobs", index)
        if any(one.job == earlier.job for earlier in candidates[:index]):
            yield Fault(pointer, f"{one.title} is listed twice.")
        elif model.prior_only:
            yield Fault(pointer, f"{one.title} sampled only the prior, so it has no fit to compare.")
        elif model.method != first:
            detail = f"{one.title} has method `{model.method}` and the first job `{first}`."
            yield Fault(pointer, f"{detail} AIC and elpd do not compare: fit every model by one method.")
        elif model.survey is not None:
            detail = (
                f"{one.title} has a `survey` design, whose weighted likelihood gives no AIC or likelihood"
            )
            advice = "Read `term_tests` in the larger model, test its /hypotheses jointly, or rank on `cv`."
            yield Fault(pointer, f"{detail} ratio. {advice}")
        elif criterion_of(one.fit) == "elpd" and (loo is None or loo.elpd is None):
            yield Fault(pointer, f"{one.title} has no finite elpd. See its warnings.")


def _by_elpd(candidates: Sequence[Candidate], alignment: Alignment) -> _Ranking:
    pointwise, summaries = [], []
    for one, cells in zip(candidates, alignment.cells, strict=True):
        assert one.fit.loo is not None and one.fit.result.loo is not None
        pointwise.append(one.fit.loo.elpd[cells])
        summaries.append(one.fit.result.loo.model_dump(include={"elpd", "se", "p_loo"}))
    elpd = np.column_stack(pointwise)
    weights = stacking_weights(elpd, alignment.counts)
    order = np.argsort(-(alignment.counts @ elpd), kind="stable")
    items = []
    for index in order:
        difference, se = total(elpd[:, index] - elpd[:, order[0]], alignment.counts)
        figures = summaries[index] | {"elpd_diff": difference, "se_diff": se}
        items.append(candidates[index].item(weights[index], **figures))
    return items, []


def _by_aic(candidates: Sequence[Candidate], alignment: Alignment) -> _Ranking:
    refitted = needs_laplace([one.fit for one in candidates])
    results = [
        by_laplace(one.fit, child("/jobs", index)) if refitted[index] else one.fit.result
        for index, one in enumerate(candidates)
    ]
    tests = list(_likelihood_ratios(candidates, results, alignment))
    aic = np.array([result.aic for result in results], dtype=float)
    weights, items = softmax(-aic / 2), []
    for index in np.argsort(aic, kind="stable"):
        one = candidates[index]
        own = (test for test in tests if test.larger == one.job)
        item = one.item(
            weights[index],
            aic_diff=aic[index] - aic.min(),
            parameters=one.fit.free_parameters,
            likelihood_ratio=min(own, key=lambda test: (test.df, test.statistic), default=None),
            **results[index].model_dump(include={"aic", "bic", "log_likelihood"}),
        )
        items.append(item)
    return items, tests


def _likelihood_ratios(
    candidates: Sequence[Candidate], results: Sequence[Result], alignment: Alignment
) -> Iterator[LikelihoodRatio]:
    for (small, null, small_cells), (large, wider, large_cells) in permutations(
        zip(candidates, results, alignment.cells, strict=True), 2
    ):
        df = large.fit.free_parameters - small.fit.free_parameters
        if df > 0 and (nested := nesting(small.fit.design, small_cells, large.fit.design, large_cells)):
            statistic = max(2 * ((wider.log_likelihood or 0) - (null.log_likelihood or 0)), 0)
            yield LikelihoodRatio(
                smaller=small.job,
                larger=large.job,
                statistic=statistic,
                df=df,
                p_value=ratio_p_value(statistic, df, nested),
                boundary=nested == "boundary",
            )


def _summary(best: Compared, second: Compared) -> str:
    first, other = titles(best, second)
    if second.aic_diff is not None:
        lead, clear = f"has the lowest AIC, {second.aic_diff:.1f} below", second.aic_diff >= _SMALL_AIC
    else:
        gap, se = abs(second.elpd_diff or 0), second.se_diff or 0
        lead, clear = f"has the highest elpd, {gap:.1f} (SE {se:.1f}) above", gap >= max(SMALL_ELPD, 2 * se)
    return f"The model {first} {lead} that of {other}. {verdict(clear)}"


def verdict(is_clear: bool) -> str:
    return "That is enough to prefer it." if is_clear else "That difference is too small to choose on."


def _loo_question(candidates: Sequence[Candidate]) -> str:
    """Random effects can absorb a term that is constant within their levels, and elpd then misses it."""
    groups = list(dict.fromkeys(group.name for one in candidates for group in one.fit.model.groups))
    if not groups or criterion_of(candidates[0].fit) != "elpd":
        return ""
    return (
        f" LOO asks how well a model predicts new rows of known levels of {listing(groups)}, not new levels. "
        "A term that is constant within those levels can matter and hardly change elpd, since the random "
        "effects take its place: judge such a term by `term_tests` in the larger model's result."
    )


def titles(*pair: Compared) -> list[str]:
    """The shortest descriptions that tell two jobs apart."""
    named = quoted([item.name or item.formula for item in pair])
    formed = [f"{title} ({item.family}, {item.link})" for title, item in zip(named, pair, strict=True)]
    numbered = [f"{title} (job {item.job})" for title, item in zip(named, pair, strict=True)]
    return next(titles for titles in (named, formed, numbered) if titles[0] != titles[1])


def _warnings(candidates: Sequence[Candidate]) -> Iterator[FitWarning]:
    for one, is_refitted in zip(candidates, needs_laplace([one.fit for one in candidates]), strict=True):
        result = one.fit.result
        if is_refitted:
            message = (
                f"{one.title} used quadrature, and another job Laplace's approximation. So that like is "
                "compared with like, its figures here are Laplace's too, and differ from its own result's."
            )
            yield FitWarning(code="laplace", message=message)
        if not result.diagnostics.converged:
            message = f"{one.title} has not converged, so its place is not to be trusted. See its warnings."
            yield FitWarning(code="not_converged", message=message)
        if result.loo is not None and (bad := result.loo.pareto_k.bad + result.loo.pareto_k.very_bad):
            message = f"{one.title} has a high Pareto k at {bad:,} of its observations"
            yield FitWarning(
                code="pareto_k", message=f"{message}, so its elpd may be too high. See its /loo."
            )
