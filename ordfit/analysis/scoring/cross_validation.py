"""K-fold cross-validation: each observation is scored by a fit that never saw its fold."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ordfit.analysis.refits import Fitter, Subsample
from ordfit.analysis.scoring import folds
from ordfit.analysis.scoring.pointwise import Outcomes, Pointwise, Scorer
from ordfit.analysis.scoring.summary import NO_CLUSTER, Sample, summarise
from ordfit.analysis.uncertainty import affordable_draws, uncertainty_of
from ordfit.arrays import Floats, Ints
from ordfit.data.request_table import RequestTable
from ordfit.errors import FitError
from ordfit.inference.run import Run
from ordfit.likelihood.collapse import representatives, totals
from ordfit.likelihood.probabilities import costs
from ordfit.likelihood.values import UNSEEN, Predictors
from ordfit.model.design.design import Design
from ordfit.model.design.folds import FoldPlan
from ordfit.results.fit import Fit
from ordfit.results.schema import FitWarning
from ordfit.results.scores import CrossValidation, ScoreFigures, Scores
from ordfit.wording import counted, listing

PHASE = "cross-validating"


@dataclass(frozen=True)
class HeldOutScores:
    """Stored with the fit, for comparisons. An entry is a kept row in one fold; NaN if it was not scored."""

    row: Ints
    sample: Sample
    log_probability: Floats
    ranked_probability_score: Floats

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {name: own for name, own in (vars(self) | vars(self.sample)).items() if name != "sample"}

    @classmethod
    def of(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        sample = Sample(arrays["counts"], arrays["weights"], arrays["cluster"], arrays["fold"])
        return cls(arrays["row"], sample, arrays["log_probability"], arrays["ranked_probability_score"])


@dataclass(frozen=True)
class _ScoredFold:
    entries: Ints  # those that its refit could predict
    scored: Pointwise
    baseline: Pointwise
    converged: bool


def with_cross_validation(fit: Fit, design: Design, plan: FoldPlan, fitter: Fitter, run: Run) -> Fit:
    """A fold that cannot be fitted costs only its own observations' scores, and never the fit."""
    started = time.perf_counter()
    validation, new_piece = _Validation(design, plan, fitter), run.pieces(PHASE, plan.folds)

    def scored(fold: int) -> _ScoredFold | FitError | None:
        piece = new_piece()
        try:
            answer = validation.scored(fold, piece)
        except FitError as error:
            piece.report(PHASE, 1.0)
            return error
        piece.report(PHASE, 1.0)
        return answer

    run.report(PHASE, 0.0)
    answers = list(run.map(scored, range(plan.folds)))
    done = [one for one in answers if isinstance(one, _ScoredFold)]
    errors = [one for one in answers if isinstance(one, FitError)]
    scores, held_out = validation.summary(done, [fold for fold, one in enumerate(answers) if one in errors])
    cv = CrossValidation(**dict(scores), **vars(plan), failed_folds=len(errors))
    warnings = [*fit.result.warnings, *_warnings(cv, errors, sum(not one.converged for one in done))]
    seconds, timings = round(time.perf_counter() - started, 4), fit.result.timings
    timings = timings | {PHASE: seconds, "total": round(timings["total"] + seconds, 4)}
    result = fit.result.model_copy(update={"cv": cv, "warnings": warnings, "timings": timings})
    return replace(fit, result=result, cv=held_out.arrays())


class _Validation:
    def __init__(self, design: Design, plan: FoldPlan, fitter: Fitter) -> None:
        self._design, self._plan, self._fitter = design, plan, fitter
        model, cells, cell_of_kept = design.model, design.cells, design.cell_of_kept
        self._row, self._sample = _held_out(design, plan)
        self._cell = cell_of_kept[self._row]
        self._row_of_cell = representatives(cell_of_kept, len(cells))
        self._outcomes = Outcomes.of(cells.y, cells.response)[self._cell]
        self._scorer = Scorer.of(model, cells)

    def scored(self, fold: int, run: Run) -> _ScoredFold | None:
        """None if the refit can predict none of the fold. Raises FitError."""
        design, is_held_out = self._design, self._sample.fold == fold
        counts = totals(self._cell, self._sample.weights * ~is_held_out, len(design.cells))
        occupied = np.flatnonzero(counts)
        cells = replace(design.cells[occupied], counts=counts[occupied])
        # A survey's design bears only on the standard errors, and its weights are in the counts.
        model = replace(design.model, survey=None)
        subsample = Subsample.of(model, cells, design.table.take(self._row_of_cell[occupied]))
        entries = np.flatnonzero(is_held_out)
        entries = entries[subsample.determines(design.cells.predictors[self._cell[entries]])]
        if not len(entries):
            return None
        rows = _with_new_levels(
            subsample.encoded(design.cells.predictors[self._cell[entries]]), cells.predictors
        )
        fit = subsample.fitted(self._fitter, run)

        outcomes = self._outcomes[entries]
        draws = affordable_draws(int(costs(model.structure, rows).sum()))
        scored = self._scorer.of_fit(uncertainty_of(fit, draws), rows, outcomes, run.map)
        baseline = self._scorer.of_shares(cells, outcomes)
        return _ScoredFold(entries, scored, baseline, fit.result.diagnostics.converged)

    def summary(self, done: Sequence[_ScoredFold], failed: Sequence[int]) -> tuple[Scores, HeldOutScores]:
        sample, row = self._sample, self._row
        logs, ranked = np.full((2, len(row)), np.nan)
        is_scored = np.zeros(len(row), bool)
        for one in done:
            is_scored[one.entries] = True
            logs[one.entries] = one.scored.log_probability
            ranked[one.entries] = one.scored.ranked_probability_score
        held_out = HeldOutScores(row, sample, logs, ranked)
        unscored = round(sample.counts[~is_scored].sum())
        notes = list(self._notes(np.flatnonzero(~is_scored & ~np.isin(sample.fold, failed))))
        if not done:
            nothing = Scores(
                observations=0,
                rows=0,
                unscored=unscored,
                baseline=ScoreFigures(),
                calibration=[],
                notes=notes,
            )
            return nothing, held_out
        entries = np.concatenate([one.entries for one in done])
        scores = summarise(
            self._design.model,
            self._scorer,
            self._outcomes[entries],
            sample[entries],
            Pointwise.joined([one.scored for one in done]),
            Pointwise.joined([one.baseline for one in done]),
            rows=len(np.unique(row[entries])),
            unscored=unscored,
            notes=notes,
        )
        return scores, held_out

    def _notes(self, undetermined: Ints) -> Iterator[str]:
        model, plan = self._design.model, self._plan
        if len(undetermined):
            amount = counted(round(self._sample.counts[undetermined].sum()), "observation")
            yield (
                f"The scores leave out {amount} at a level, or a combination of levels, that no other fold "
                "has. Maximum likelihood cannot predict there: merge rare levels, or make them a group term."
            )
        if model.groups and plan.by is None:
            yield (
                f"The folds are of rows, so the scores are for new rows of known levels of "
                f"{listing(model.groupings)}. For new levels, set `cross_validation.by`."
            )


def _held_out(design: Design, plan: FoldPlan) -> tuple[Ints, Sample]:
    """The row of each entry, and the rest of what is known of it."""
    random, counts, group = np.random.default_rng(plan.seed), design.row_observations, _groups(design, plan)
    if group is None:
        found = folds.by_observations(design.cells.y[design.cell_of_kept], counts, plan.folds, random)
    else:
        found = folds.by_groups(group, counts, plan.folds, random)
    weights = found.counts * (design.row_counts / counts)[found.row]
    cluster = np.full(len(found.row), NO_CLUSTER) if group is None else group
    return found.row, Sample(found.counts, weights, cluster, found.fold)


def _groups(design: Design, plan: FoldPlan) -> Ints | None:
    """Of each kept row, where whole groups are held out."""
    survey, table = design.model.survey, design.table
    if plan.by is None:
        return None
    if survey is not None and plan.by == survey.cluster:
        return survey.cluster_of(table, survey.stratum_of(table))[0]
    # Numbered as they first appear, so that the folds do not depend on how a job orders the levels.
    _, first, codes = np.unique(RequestTable(table, "").observed(plan.by)[0], True, True)
    return np.argsort(np.argsort(first))[codes]


def _with_new_levels(rows: Predictors, fitted: Predictors) -> Predictors:
    """A level that has no fitted row is new to the refit, and is averaged over."""
    groups = (
        replace(term, level=np.where(np.isin(term.level, seen.level), term.level, UNSEEN))
        for term, seen in zip(rows.groups, fitted.groups, strict=True)
    )
    return replace(rows, groups=tuple(groups))


def _warnings(cv: CrossValidation, errors: Sequence[FitError], unconverged: int) -> Iterator[FitWarning]:
    if errors:
        [(commonest, _)] = Counter(error.message for error in errors).most_common(1)
        message = (
            f"The model could not be fitted without {len(errors):,} of the {cv.folds:,} folds, so `cv` "
            f"omits their observations and may flatter it. More folds leave each fit more rows. {commonest}"
        )
        yield FitWarning(code="cv_failed_folds", message=message)
    elif cv.unscored:
        yield FitWarning(code="cv_unscored", message=f"In cross-validation: {cv.notes[0]}")
    if unconverged:
        message = (
            f"The sampler did not converge for {unconverged:,} of the {cv.folds:,} folds, so `cv` has more "
            "error than its `se` shows. Ask for more draws, or leave `sampler` to its defaults."
        )
        yield FitWarning(code="cv_not_converged", message=message)
