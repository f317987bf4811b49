"""What a result says of its model, its data and its parameters, whichever method fitted it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ordfit.arrays import Floats
from ordfit.model.design.design import Design
from ordfit.model.methods import METHODS
from ordfit.model.parameters import left_out_names
from ordfit.results.interpretation.equation import equation
from ordfit.results.interpretation.meanings import interpretations, without_outliers
from ordfit.results.schema import ModelSummary, OddsRatio, ParameterSummary, SurveySummary
from ordfit.results.summaries.empty_categories import without_unfitted


def category_counts(design: Design) -> list[int]:
    """The observations, without a survey's weights."""
    y, counts = design.cells.y, design.cells.counts
    if design.model.survey is not None:
        y, counts = y[design.cell_of_kept], design.row_observations
    return np.bincount(y, counts, design.model.structure.categories).astype(np.int64).tolist()


def survey_summary(design: Design) -> SurveySummary | None:
    survey, cells = design.model.survey, design.cells
    if survey is None:
        return None
    weights = np.bincount(cells.y, cells.counts, design.model.structure.categories)
    return SurveySummary(
        weights=survey.weights,
        strata=survey.strata,
        cluster=survey.cluster,
        fpc=survey.fpc,
        stratum_count=survey.fitted_strata,
        cluster_count=survey.fitted_units if survey.cluster else None,
        df=survey.df,
        shares=(weights / weights.sum()).tolist(),
        effective_observations=weights.sum() ** 2 / design.squared_weights.sum(),
    )


def model_summary(design: Design) -> ModelSummary:
    model = design.model
    method = METHODS[model.method]
    return ModelSummary(
        formula=model.formula,
        family=model.structure.family,
        link=model.structure.link,
        thresholds=model.structure.thresholds,
        thresholds_by=model.thresholds_by,
        method=model.method,
        prior_only=model.prior_only,
        interval=model.interval,
        categories=list(model.categories),
        counts=category_counts(design),
        distinct_values=model.distinct_values,
        cuts=list(model.cuts),
        observations=design.observations,
        rows=len(design.table),
        dropped_rows=design.dropped,
        notes=design.table.all_notes(),
        groups={group.name: len(group.levels) for group in model.groups},
        left_out=left_out_names(model),
        survey=survey_summary(design),
        equation=equation(model),
        priors={name: str(prior) for name, prior in model.priors.items()} if method.has_priors else {},
        seed=model.sampler.seed if method.has_draws else None,
    )


def parameter_summaries(design: Design, fields: Mapping[str, Floats]) -> list[ParameterSummary]:
    """`fields` are those of a `ParameterSummary` that the method gives, each (parameters,)."""
    with np.errstate(over="ignore"):
        odds = {key: np.exp(fields[key]) for key in OddsRatio.model_fields}
    by_name = interpretations(without_outliers(design), fields["estimate"])
    summaries = [
        ParameterSummary(
            name=name,
            label=interpretation.label,
            meaning=interpretation.meaning,
            odds_ratio=OddsRatio(**_row(odds, index)) if interpretation.has_odds_ratio else None,
            odds_ratio_step=interpretation.odds_ratio_step,
            **_row(fields, index),
        )
        for index, (name, interpretation) in enumerate(by_name.items())
    ]
    return without_unfitted(design.model, summaries)


def _row(columns: Mapping[str, Floats], index: int) -> dict[str, Any]:
    return {key: float(values[index]) for key, values in columns.items()}
