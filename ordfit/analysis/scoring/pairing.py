"""The held-out scores of several fits, lined up observation by observation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ordfit.analysis.scoring.cross_validation import HeldOutScores
from ordfit.analysis.scoring.summary import Sample, has_elpd
from ordfit.arrays import Floats
from ordfit.errors import Fault, InvalidInput
from ordfit.results.fit import StoredFit
from ordfit.wording import child


@dataclass(frozen=True)
class PairedScores:
    """Of the observations that every fit scored. The arrays are (entries, fits)."""

    sample: Sample
    left_out: int  # observations that some fit could not score
    log_probability: Floats | None  # None unless every fit has an elpd
    ranked_probability_score: Floats


def share_folds(fits: Sequence[StoredFit]) -> bool:
    return _fault(fits) is None


def paired_scores(fits: Sequence[StoredFit]) -> PairedScores:
    """Raises InvalidInput unless all were cross-validated on the same folds of the same observations."""
    if fault := _fault(fits):
        raise InvalidInput(fault)
    held_out = [HeldOutScores.of(fit.cv) for fit in fits]
    sample = held_out[0].sample
    logs = np.column_stack([one.log_probability for one in held_out])
    ranked = np.column_stack([one.ranked_probability_score for one in held_out])
    shared = ~np.isnan(ranked.sum(axis=1))
    if not shared.any():
        raise InvalidInput(Fault("/jobs", "No observation was scored by every job. See their warnings."))
    by_elpd = has_elpd(logs[shared].sum(axis=1), sample[shared])
    if by_elpd:
        shared &= ~np.isnan(logs.sum(axis=1))
    left_out = round(sample.counts[~shared].sum())
    return PairedScores(sample[shared], left_out, logs[shared] if by_elpd else None, ranked[shared])


def _fault(fits: Sequence[StoredFit]) -> Fault | None:
    for index, fit in enumerate(fits):
        if not fit.cv:
            detail = f'Job {index + 1} in the list has no `cv`. Fit it with "cross_validation": {{}}.'
            return Fault(child("/jobs", index), detail)
    for index, fit in enumerate(fits[1:], 1):
        is_same = all(np.array_equal(fit.cv[name], fits[0].cv[name]) for name in ("row", "fold", "weights"))
        if not (is_same and _responses(fit) == _responses(fits[0])):
            detail = (
                f"Jobs 1 and {index + 1} in the list were not scored on the same folds. Fit them to the same "
                "rows in the same order, with the same categories, weights and `cross_validation`."
            )
            return Fault(child("/jobs", index), detail)
    return None


def _responses(fit: StoredFit) -> tuple[str, int]:
    """A continuous response's intervals do not compare with its values taken as categories."""
    return fit.design.fingerprint, len(fit.model.categories)
