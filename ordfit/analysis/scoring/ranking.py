"""Comparisons that rank on cross-validation, which suits fits by either method, and surveys."""

from collections.abc import Iterator, Sequence

import numpy as np

from ordfit.analysis.comparison.ranking import (
    SMALL_ELPD,
    Candidate,
    Compared,
    Comparison,
    Criterion,
    compare,
    titles,
    verdict,
)
from ordfit.analysis.comparison.stacking import stacking_weights
from ordfit.analysis.scoring.pairing import PairedScores, paired_scores, share_folds
from ordfit.analysis.uncertainty import criterion_of
from ordfit.errors import Fault, InvalidInput
from ordfit.results.schema import FitWarning
from ordfit.wording import child, counted, quote

_CLEAR = 2  # standard errors


def compare_on(candidates: Sequence[Candidate], criterion: Criterion | None) -> Comparison:
    """With no criterion: `cv` if the fits share their folds, and otherwise their method's own."""
    fits = [one.fit for one in candidates]
    if criterion == "cv" or (criterion is None and share_folds(fits)):
        return _by_cross_validation(candidates)
    if criterion not in (None, own := criterion_of(fits[0])):
        detail = f"A fit by `{fits[0].model.method}` has no `{criterion}`. Rank on `{own}` or on `cv`."
        raise InvalidInput(Fault("/criterion", detail))
    return compare(candidates)


def _by_cross_validation(candidates: Sequence[Candidate]) -> Comparison:
    for index, one in enumerate(candidates):
        if any(one.job == earlier.job for earlier in candidates[:index]):
            raise InvalidInput(Fault(child("/jobs", index), f"Job {one.job} is listed twice."))
    paired = paired_scores([one.fit for one in candidates])
    items, methods = _items(candidates, paired), {one.fit.model.method for one in candidates}
    return Comparison(
        criterion="cv",
        method=methods.pop() if len(methods) == 1 else None,
        observations=round(paired.sample.counts.sum()),
        summary=_summary(*items[:2]),
        items=items,
        tests=[],
        warnings=list(_warnings(candidates, paired)),
    )


def _items(candidates: Sequence[Candidate], paired: PairedScores) -> list[Compared]:
    sample, logs, ranked = paired.sample, paired.log_probability, paired.ranked_probability_score
    order = np.argsort(sample.weights @ (ranked if logs is None else -logs), kind="stable")
    weights = None if logs is None else stacking_weights(logs, sample.weights)
    items = []
    for index in order:
        gap, se = np.divide(sample.total(ranked[:, index] - ranked[:, order[0]]), sample.weights.sum())
        figures = {
            "ranked_probability_score": sample.mean(ranked[:, index]),
            "rps_diff": gap,
            "rps_se_diff": se,
        }
        if logs is not None:
            figures["elpd"], figures["se"] = sample.total(logs[:, index])
            figures["elpd_diff"], figures["se_diff"] = sample.total(logs[:, index] - logs[:, order[0]])
        items.append(candidates[index].item(None if weights is None else weights[index], **figures))
    return items


def _summary(best: Compared, second: Compared) -> str:
    if second.elpd_diff is not None:
        gap, se = abs(second.elpd_diff), second.se_diff or 0
        lead = f"has the highest cross-validated elpd, {gap:.1f} (SE {se:.1f}) above"
        is_clear = gap >= max(SMALL_ELPD, _CLEAR * se)
    else:
        gap, se = second.rps_diff or 0, second.rps_se_diff or 0
        lead = f"has the lowest cross-validated ranked probability score, {gap:.2g} (SE {se:.2g}) below"
        is_clear = gap > _CLEAR * se
    first, other = titles(best, second)
    return f"The model {first} {lead} that of {other}. {verdict(is_clear)}"


def _warnings(candidates: Sequence[Candidate], paired: PairedScores) -> Iterator[FitWarning]:
    if paired.log_probability is None:
        message = (
            "Not every job has a cross-validated elpd, so they are ranked by the ranked probability score."
        )
        yield FitWarning(code="no_elpd", message=f"{message} See the `notes` of each job's `cv`.")
    if paired.left_out:
        message = (
            f"The ranking leaves out {counted(paired.left_out, 'observation')} that some job could not score."
        )
        yield FitWarning(code="cv_unscored", message=f"{message} See the `notes` of each job's `cv`.")
    for one in candidates:
        if any(warning.code == "cv_not_converged" for warning in one.fit.result.warnings):
            name = quote(one.name or one.fit.model.formula)
            message = f"Some folds of {name} did not converge, so its place is not to be trusted."
            yield FitWarning(code="not_converged", message=message)
