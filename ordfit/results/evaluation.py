"""A fit's predictions for some rows at each of its draws, a few rows at a time."""

from collections.abc import Iterator

import numpy as np

from ordfit.model.collapse import rank_rows
from ordfit.model.spec import Model
from ordfit.results.uncertainty import Uncertainty
from ordfit.stats.arrays import Ints, Predictors
from ordfit.stats.curves import Curve, common_profiles, profile_columns
from ordfit.stats.families import eta
from ordfit.stats.predictions import Outcome, Scale, chunks, on_scale, predict, unknown_terms

_FEWEST_ON_A_CURVE = 256
_CURVE_VALUES = 2**20  # more than usual at once, since each draw has a matrix product of its own
_SMALLEST_IN_A_RATIO = 1e-3  # a curve's error is absolute, and dividing by less would magnify it too much


def evaluate(model: Model, source: Uncertainty, predictors: Predictors, scale: Scale) -> Outcome:
    """All of these rows at once."""
    parameters, predictors = source.at_rows(predictors)
    return predict(model.structure, parameters, predictors, scale, source.needs_complement)


def outcomes(
    model: Model, source: Uncertainty, predictors: Predictors, scale: Scale
) -> Iterator[tuple[Ints, Outcome]]:
    """Each row once, in no set order."""
    direct = np.ones(len(predictors), bool)
    averaged = np.flatnonzero(unknown_terms(predictors).any(axis=1))
    if len(averaged) >= _FEWEST_ON_A_CURVE:
        profile, _ = rank_rows(profile_columns(predictors[averaged]), len(averaged))
        for sharing in common_profiles(profile, _FEWEST_ON_A_CURVE)[0]:
            for rows, outcome in _along_curve(model, source, predictors, averaged[sharing], scale):
                direct[rows] = False
                yield rows, outcome
    rest = np.flatnonzero(direct)
    for some in chunks(len(rest), model.structure.categories * source.points):
        yield rest[some], evaluate(model, source, predictors[rest[some]], scale)


def _along_curve(
    model: Model, source: Uncertainty, predictors: Predictors, rows: Ints, scale: Scale
) -> Iterator[tuple[Ints, Outcome]]:
    """Those of the rows that a curve serves, which may be none."""
    structure = model.structure
    parts = [rows[some] for some in chunks(len(rows), structure.categories * source.points, _CURVE_VALUES)]
    etas = (eta(*source.at_rows(predictors[part])) for part in parts)
    ends = np.array([(values.min(), values.max()) for values in etas])
    parameters, _ = source.at_rows(predictors[:0])
    with np.errstate(all="ignore"):
        curve = Curve.through(structure, parameters, source.prepare(predictors[rows]), ends.min(), ends.max())
    if curve is None:
        return
    for part in parts:
        parameters, some = source.at_rows(predictors[part])
        probability = curve(eta(parameters, some))
        value, _ = on_scale(structure, parameters, some, probability, scale)
        kept: slice | Ints = slice(None)
        if scale == "conditional":
            kept = np.flatnonzero(
                (probability[:-1] + probability[1:]).min(axis=(0, 2)) > _SMALLEST_IN_A_RATIO
            )
        crossed = np.broadcast_to(curve.crossed, probability.shape[1:])
        yield part[kept], Outcome(probability[:, kept], value[:, kept], None, crossed[kept])
