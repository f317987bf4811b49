"""Predictive checks: the category shares of data replicated from a fit, against the observed ones."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from ordfit.analysis.checks.survey_replicates import replicate_weighted
from ordfit.analysis.intervals import from_draws
from ordfit.analysis.segments import DEFAULT_BINS, Segments, observed_counts, segments
from ordfit.analysis.uncertainty import affordable_draws, uncertainty_of
from ordfit.arrays import Floats, chunks
from ordfit.data.labels import Label
from ordfit.likelihood.collapse import totals
from ordfit.likelihood.probabilities import MOST_DRAWS
from ordfit.likelihood.replicates import replicate
from ordfit.limits import Limits
from ordfit.results.fit import StoredFit
from ordfit.results.schema import Record

_MULTINOMIAL_COST = 8  # against drawing a single observation
_DIGITS = 8  # to which weighted counts must agree to be tied
_HELD_VALUES = 2**21  # categories × segments × draws at once


class CheckOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    by: str | None = Field(None, description="A column, for each of whose values the check is repeated.")
    bins: int = Field(
        DEFAULT_BINS, ge=2, le=1000, description="Numbers with more values than this are binned."
    )
    draws: int | None = Field(None, ge=2, le=MOST_DRAWS, description="Replicate at most this many data sets.")
    seed: int = Field(0, ge=0, le=2**32 - 1, description="The same seed gives the same replicates.")


class Shares(Record):
    """One set of observations. Each list has an entry for each category."""

    at: dict[str, Label | None]
    """The value or the bin of `by`; empty for all observations."""
    range: tuple[float, float] | None
    """The smallest and largest value in a bin."""
    observations: int
    observed: list[float]
    estimate: list[float]
    """The mean of the replicated shares, whose SD is `se` and whose interval is `lower` to `upper`."""
    se: list[float]
    lower: list[float]
    upper: list[float]
    p_value: list[float]
    """The share of replicates above the observed share, with ties as halves. Near 0 or 1 is a misfit."""


class Check(Record):
    categories: list[Label]
    kind: Literal["prior", "posterior", "ml"]
    """What the replicates' parameters were drawn from. For `ml`, the estimate's normal distribution."""
    by: str | None
    interval: float
    draws: int
    """The data sets replicated."""
    seed: int
    overall: Shares
    items: list[Shares]
    """One for each value or bin of `by`. Without `by`, just `overall`."""


def check(fit: StoredFit, options: CheckOptions, limits: Limits) -> Check:
    model, by = fit.model, options.by
    divided = segments(fit.design, by, options.bins)
    limits.check("prediction_rows", len(divided.labels), "/query/by", "This column has {} levels")
    observed = observed_counts(fit.design, divided)
    sizes = totals(divided.of_row, fit.design.row_observations, len(divided.labels))
    items: list[Shares] = []
    total = np.zeros((1, 1, 1))
    for some, counts in _replicates(fit, divided, options, limits):
        total = total + counts.sum(axis=1, keepdims=True)
        places = [{} if by is None else {by: label} for label in divided.labels[some]]
        items += _shares(observed[:, some], counts, sizes[some], model.interval, places, divided.ranges[some])
    if model.survey is not None and by is not None:  # segments that share clusters do not vary independently
        draws = options.model_copy(update={"draws": total.shape[-1]})
        [(_, total)] = _replicates(fit, segments(fit.design, None), draws, limits)
    overall = observed.sum(axis=1, keepdims=True), total, sizes.sum(keepdims=True)
    return Check(
        categories=list(model.categories),
        kind="prior" if model.prior_only else "posterior" if uncertainty_of(fit).has_prior else "ml",
        by=by,
        interval=model.interval,
        draws=total.shape[-1],
        seed=options.seed,
        overall=_shares(*overall, model.interval, [{}], [None])[0],
        items=items,
    )


def _replicates(
    fit: StoredFit, divided: Segments, options: CheckOptions, limits: Limits
) -> Iterator[tuple[slice, Floats]]:
    """A few segments at a time, with counts (categories, segments, draws). Groups keep their effects."""
    design, structure = fit.design, fit.model.structure
    segment_and_cell = divided.of_row * len(design.cells) + design.cell_of_kept
    units, unit_of_row = np.unique(segment_and_cell, return_inverse=True)
    segment, cell = np.divmod(units, len(design.cells))
    counts = np.bincount(unit_of_row, design.row_observations).astype(np.int64)
    work = structure.categories * int(np.where(counts > 1, _MULTINOMIAL_COST, 1).sum())
    random = np.random.default_rng(options.seed)
    uncertainty = uncertainty_of(fit, options.draws or affordable_draws(work), centred=False)
    parameters = uncertainty.random_parameters(random)
    subject, advice = "This check takes {} values", "Set `draws` lower."
    limits.check("analysis_values", work * len(parameters), "/query/draws", subject, advice)
    if fit.model.survey is not None:
        yield from replicate_weighted(fit, divided, parameters, random)
        return
    for some in chunks(len(divided.labels), structure.categories * len(parameters), _HELD_VALUES):
        part = slice(*np.searchsorted(segment, [some.start, some.stop]))
        rows = design.cells.predictors, cell[part], counts[part], segment[part] - some.start
        yield some, replicate(structure, parameters, *rows, random)


def _shares(
    observed: Floats,
    replicated: Floats,
    observations: Floats,
    interval: float,
    places: list[dict[str, Label | None]],
    ranges: list[tuple[float, float] | None],
) -> list[Shares]:
    sizes = observed.sum(axis=0)
    figures = vars(from_draws(replicated / sizes[:, None], interval)) | {
        "observed": observed / sizes,
        "p_value": (1 + np.sign(np.round(replicated - observed[..., None], _DIGITS)).mean(axis=-1)) / 2,
    }
    return [
        Shares(
            at=at,
            range=ends,
            observations=int(observations[i]),
            **{k: v[:, i].tolist() for k, v in figures.items()},
        )
        for i, (at, ends) in enumerate(zip(places, ranges, strict=True))
    ]
