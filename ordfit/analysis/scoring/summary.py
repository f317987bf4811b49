"""From each observation's scores to the figures of an answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from ordfit.analysis.predictions.scales import labels
from ordfit.analysis.scoring.calibration import bins, recalibration
from ordfit.analysis.scoring.concordance import concordance
from ordfit.analysis.scoring.pointwise import Outcomes, Pointwise, Scorer
from ordfit.arrays import Floats, Ints
from ordfit.data.column import Mask
from ordfit.model.spec import Model
from ordfit.results.scores import Calibration, ScoreFigures, Scores
from ordfit.wording import counted

_MOST_WITHOUT_PROBABILITY = 0.05  # of the observations: with more, the rest would give a flattering elpd
NO_CLUSTER = -1


@dataclass(frozen=True)
class Sample:
    """How much each scored response counts, and which depend on one another."""

    counts: Floats  # the identical observations that it stands for
    weights: Floats  # the same, or for a survey their sampling weights, which then average 1
    cluster: Ints  # NO_CLUSTER throughout, if the observations are independent
    fold: Ints

    def __getitem__(self, rows: Ints | Mask) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def mean(self, values: Floats) -> float:
        return float(self.weights @ values / self.weights.sum())

    def total(self, values: Floats) -> tuple[float, float]:
        """The sum over the observations, and its standard error, from the clusters if there are any."""
        deviations = self.weights * (values - self.mean(values))
        if self.cluster[0] == NO_CLUSTER:
            units, squares = self.counts.sum(), (deviations**2 / self.counts).sum()
        else:
            units = len(np.unique(self.cluster))
            squares = np.square(np.bincount(self.cluster, deviations)).sum()
        return float(self.weights @ values), float(
            np.sqrt(squares * units / (units - 1))
        ) if units > 1 else np.nan


def has_elpd(log_probability: Floats, sample: Sample) -> bool:
    lacking = np.isnan(log_probability)
    return sample.mean(lacking * 1.0) <= _MOST_WITHOUT_PROBABILITY and not np.isinf(log_probability).any()


def summarise(
    model: Model,
    scorer: Scorer,
    outcomes: Outcomes,
    sample: Sample,
    scored: Pointwise,
    baseline: Pointwise,
    *,
    rows: int,
    unscored: int,
    notes: Sequence[str],
) -> Scores:
    """The baseline's elpd covers the same observations as the model's."""
    alike = np.where(np.isnan(scored.log_probability), np.nan, baseline.log_probability)
    figures = [_figures(outcomes, sample, one) for one in (scored, replace(baseline, log_probability=alike))]
    return Scores(
        **dict(figures[0]),
        observations=round(sample.counts.sum()),
        rows=rows,
        unscored=unscored,
        baseline=figures[1],
        calibration=list(_calibration(model, scorer, outcomes, sample, scored, baseline)),
        notes=[*notes, *_notes_on_elpd(scored.log_probability, alike, sample), *_notes_on_intervals(model)],
    )


def _figures(outcomes: Outcomes, sample: Sample, scored: Pointwise) -> ScoreFigures:
    elpd = se = log_score = np.nan
    logs = scored.log_probability
    if has_elpd(logs, sample):
        counted_in = ~np.isnan(logs)
        elpd, se = sample[counted_in].total(logs[counted_in])
        log_score = sample[counted_in].mean(logs[counted_in])
    return ScoreFigures(
        elpd=elpd,
        se=se,
        log_score=log_score,
        ranked_probability_score=sample.mean(scored.ranked_probability_score),
        accuracy=sample.mean(scored.is_most_likely),
        mean_absolute_error=sample.mean(scored.absolute_error),
        concordance=concordance(scored.mean, outcomes.value, sample.weights, sample.fold),
    )


def _notes_on_elpd(log_probability: Floats, baseline: Floats, sample: Sample) -> Iterator[str]:
    def amount(marked: Mask) -> str:
        return counted(round(sample.counts[marked].sum()), "observation")

    instead = "so there is no elpd or log score. Judge by the ranked probability score."
    if (impossible := np.isinf(log_probability)).any():
        yield f"The fit gave probability zero to {amount(impossible)}, {instead}"
    elif (lacking := np.isnan(log_probability)).any():
        cause = f"Maximum likelihood had seen nothing in the category of {amount(lacking)}"
        if has_elpd(log_probability, sample):
            yield f"{cause}. The elpd and the log score leave them out, and the other scores include them."
        else:
            yield f"{cause}, {instead}"
    if (unseen := np.isinf(baseline)).any() and has_elpd(log_probability, sample):
        yield f"No fitted row is in the category of {amount(unseen)}, so the baseline has no log score."


def _notes_on_intervals(model: Model) -> Iterator[str]:
    if model.is_continuous:
        yield (
            "The response is continuous. Concordance and the mean absolute error are of its values, and the "
            f"other scores take its {len(model.categories)} intervals as categories."
        )


def _calibration(
    model: Model, scorer: Scorer, outcomes: Outcomes, sample: Sample, scored: Pointwise, baseline: Pointwise
) -> Iterator[Calibration]:
    names, events = model.threshold_labels, labels(model, "exceedance")
    for k, predicted, share in zip(
        scorer.thresholds.tolist(), scored.exceedance, baseline.exceedance, strict=True
    ):
        happened = outcomes.y > k
        intercept, slope = recalibration(predicted, happened, sample.weights)
        yield Calibration(
            threshold=k + 1,
            label=names[k],
            event=events[k],
            observed=sample.mean(happened * 1.0),
            predicted=sample.mean(predicted),
            brier_score=sample.mean(np.square(predicted - happened)),
            baseline_brier_score=sample.mean(np.square(share - happened)),
            intercept=intercept,
            slope=slope,
            bins=list(bins(predicted, happened, sample.weights, sample.counts, model.interval)),
        )
