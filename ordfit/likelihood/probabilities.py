"""What a model predicts for some rows at each draw, on each scale."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ordfit.arrays import Floats
from ordfit.families import family_of
from ordfit.families.base import UNDERFLOWS_BELOW, running_sum
from ordfit.families.structure import Structure
from ordfit.likelihood.distances import discrimination, eta, threshold_distances
from ordfit.likelihood.quadrature import averaged, averaged_over_scale, sharpness
from ordfit.likelihood.threshold_sets import rows_by_submodel, submodels
from ordfit.likelihood.values import UNSEEN, GroupRows, GroupTarget, Parameters, Predictors

Scale = Literal["probability", "cumulative", "conditional", "latent"]
Groups = Literal["conditional", "zero", "marginal"]

MOST_DRAWS = 20_000  # that a prediction uses
QUADRATURE_COST = 20  # what averaging over groups typically multiplies the work by
_LARGEST = 1e100  # of a distance or an SD: as good as infinite, yet it can be squared


@dataclass(frozen=True)
class Predicted:
    """Predictions at each draw. In an average over rows, `rows` are the points of the grid."""

    probability: Floats  # (categories, rows, draws)
    value: Floats  # (entries of the scale, rows, draws)
    complement: Floats | None  # 1 − value with all its digits, where it was asked for and has a meaning
    crossed: NDArray[np.bool_]  # (rows, draws)

    def __getitem__(self, rows: slice) -> "Predicted":
        complement = None if self.complement is None else self.complement[:, rows]
        return Predicted(self.probability[:, rows], self.value[:, rows], complement, self.crossed[rows])


def with_groups(predictors: Predictors, groups: Groups) -> Predictors:
    """The rows as this setting sees them. A level that is UNSEEN will be averaged over."""
    if groups == "conditional":
        return predictors
    unseen = np.full(len(predictors), UNSEEN)
    terms = [replace(term, level=unseen) for term in predictors.groups]
    if groups == "zero":
        terms = [replace(term, z=np.zeros_like(term.z)) for term in terms]
    return replace(predictors, groups=tuple(terms))


def unknown_terms(predictors: Predictors) -> NDArray[np.bool_]:
    """(rows, terms): whether the row is averaged over that group term."""
    unknown = np.zeros((len(predictors), len(predictors.groups)), bool)
    for term, rows in enumerate(predictors.groups):
        unknown[:, term] = (rows.level == UNSEEN) & rows.z.any(axis=1)
    return unknown


def unknown_z(term: GroupRows) -> Floats:
    """The term's columns at the rows whose level is UNSEEN, and zeros at the others."""
    return term.z * (term.level == UNSEEN)[:, None]


def costs(structure: Structure, predictors: Predictors) -> Floats:
    """About how many probabilities each row takes at each draw."""
    shifted, scaled = _is_averaged(predictors, "location"), _is_averaged(predictors, "discrimination")
    nodes = np.where(shifted, QUADRATURE_COST * sharpness(structure), 1) * np.where(
        scaled, QUADRATURE_COST, 1
    )
    return structure.categories * nodes


def _is_averaged(predictors: Predictors, target: GroupTarget) -> NDArray[np.bool_]:
    """(rows,): whether some group term of that target has an unknown effect."""
    own = [number for number, term in enumerate(predictors.groups) if term.target == target]
    return np.logical_or.reduce(unknown_terms(predictors)[:, own], axis=1)


def predict(
    structure: Structure,
    parameters: Parameters,
    predictors: Predictors,
    scale: Scale,
    complement: bool = False,
) -> Predicted:
    with np.errstate(all="ignore"):
        probability, crossed = category_probabilities(structure, parameters, predictors)
        values = on_scale(structure, parameters, predictors, probability, scale, complement)
    return Predicted(probability, *values, crossed)


def on_scale(
    structure: Structure,
    parameters: Parameters,
    predictors: Predictors,
    probability: Floats,
    scale: Scale,
    complement: bool = False,
) -> tuple[Floats, Floats | None]:
    """The values and their complements. A ratio is of probabilities that are already averaged over groups."""
    if scale == "latent":
        return _latent(parameters, predictors), None
    if scale == "probability":
        return probability, _below(probability) + above(probability) if complement else None
    if scale == "cumulative":
        value, others = running_sum(probability.copy()), above(probability)
    else:
        value, others = _sides(structure, parameters, predictors, probability)
    total = value + others
    return value / total, others / total if complement else None


def category_probabilities(
    structure: Structure, parameters: Parameters, predictors: Predictors
) -> tuple[Floats, NDArray[np.bool_]]:
    """The probabilities (categories, rows, draws), and where cumulative curves crossed (rows, draws)."""
    if structure.sets:
        return _probabilities_by_set(structure, parameters, predictors)
    distances, crossed = _ordered_distances(structure, parameters, predictors)
    unknown = unknown_terms(predictors).any(axis=1)
    if not unknown.any():
        return family_of(structure).probabilities(distances), crossed
    out = np.empty((structure.categories, *crossed.shape))
    if not unknown.all():
        out[:, ~unknown] = family_of(structure).probabilities(distances[:, ~unknown])
    rows = predictors[np.flatnonzero(unknown)]
    sd = np.fmin(_unknown_sd(parameters, rows, "location") * discrimination(parameters, rows), _LARGEST)
    bounded = np.clip(distances[:, unknown].reshape(len(distances), -1), -_LARGEST, _LARGEST)
    if _is_averaged(rows, "discrimination").any():
        log_d_sd = _unknown_sd(parameters, rows, "discrimination")
        found = averaged_over_scale(structure, bounded, sd.ravel(), log_d_sd.ravel())
    else:
        found = averaged(structure, bounded, sd.ravel())
    out[:, unknown] = found.reshape(-1, *sd.shape)
    return out, crossed


def _probabilities_by_set(
    structure: Structure, parameters: Parameters, predictors: Predictors
) -> tuple[Floats, NDArray[np.bool_]]:
    out = np.zeros((structure.categories, len(predictors), len(parameters)))
    crossed = np.zeros(out.shape[1:], bool)
    for one, rows in rows_by_submodel(structure, predictors):
        at = one.categories[:, None], np.arange(len(predictors))[rows]
        if len(one.fitted):
            own = one.parameters(parameters)
            out[at], crossed[rows] = category_probabilities(one.structure, own, predictors[rows])
        else:
            out[at] = 1
    return out, crossed


def probabilities_at(structure: Structure, predictors: Predictors, distances: Floats) -> Floats:
    """(categories, rows, ...), from these rows' `threshold_distances` or from others near them."""
    if all(len(one.categories) == structure.categories for one in submodels(structure)):
        return family_of(structure).probabilities(distances)
    out = np.zeros((structure.categories, *distances.shape[1:]))
    for one, rows in rows_by_submodel(structure, predictors):
        own = family_of(one.structure).probabilities(distances[:, rows][one.cuts]) if len(one.cuts) else 1
        out[one.categories[:, None], np.arange(len(predictors))[rows]] = own
    return out


def _ordered_distances(
    structure: Structure, parameters: Parameters, predictors: Predictors
) -> tuple[Floats, NDArray[np.bool_]]:
    """Cumulative curves that cross are made to meet halfway, which leaves nothing to the category between."""
    distances = threshold_distances(structure, parameters, predictors)
    crossed = np.zeros(distances[0].shape, bool)
    if family_of(structure).has_ordered_thresholds:
        np.any(distances[1:] < distances[:-1], axis=0, out=crossed)
    if crossed.any():
        distances[:, crossed] = met_halfway(np.clip(distances[:, crossed], -_LARGEST, _LARGEST))
    return distances, crossed


def met_halfway(values: Floats) -> Floats:
    """In order along the first axis. Values that are in order already stay as they are."""
    return (np.maximum.accumulate(values) + np.minimum.accumulate(values[::-1])[::-1]) / 2


def _unknown_sd(parameters: Parameters, predictors: Predictors, target: GroupTarget) -> Floats:
    """(rows, draws): the SD of what the unknown effects add to η, or to log d. The terms are independent."""
    variance = np.zeros((len(predictors), len(parameters)))
    for rows, term in zip(predictors.groups, parameters.groups, strict=True):
        if rows.target == target:
            variance += term.variances(unknown_z(rows))
    return np.sqrt(np.maximum(variance, 0))


def _latent(parameters: Parameters, predictors: Predictors) -> Floats:
    """η; with `cs()`, one for each threshold."""
    shared = eta(parameters, predictors)[None]
    return shared + predictors.cs @ parameters.b_cs.T if predictors.cs.shape[1] else shared


def _below(probability: Floats) -> Floats:
    """P(Y < k)."""
    return running_sum(np.concatenate([np.zeros_like(probability[:1]), probability[:-1]]))


def above(probability: Floats) -> Floats:
    """P(Y > k)."""
    return _below(probability[::-1])[::-1]


def _sides(
    structure: Structure, parameters: Parameters, predictors: Predictors, probability: Floats
) -> tuple[Floats, Floats]:
    """The two sides of the family's own ratio at each threshold. For `cumulative`, of the stopping ratio."""
    family = family_of(structure)
    lower, upper = family.conditional_sides(probability)
    lost = lower + upper < UNDERFLOWS_BELOW
    if lost.any():  # the ratio is 0 / 0 where nobody gets that far, but the link still defines it
        distances, _ = _ordered_distances(structure, parameters, predictors)
        passes = family.log_conditional_upper(distances)
        lower[lost], upper[lost] = -np.expm1(passes[lost]), np.exp(passes[lost])
    return (upper, lower) if family.is_mirrored else (lower, upper)
