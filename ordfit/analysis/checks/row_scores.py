"""Each row's score and Fisher information in a few directions.

A *direction* v moves a row's threshold distances to u + εv. The score of category y is ∂ log P(y) / ∂ε at
ε = 0. It is a finite difference of the category probabilities, so every family and link is served alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial.legendre import legvander

from ordfit.arrays import Floats, Ints
from ordfit.families.base import running_sum
from ordfit.families.structure import Structure
from ordfit.likelihood.distances import discrimination, eta, threshold_distances
from ordfit.likelihood.probabilities import probabilities_at
from ordfit.likelihood.values import Parameters, Predictors
from ordfit.model.design.design import Design
from ordfit.results.summaries.overview import category_counts

LOCATION = 0  # the direction in which η and the random effects move the distances

_THRESHOLD_DEGREE = 7  # of the polynomials, which stand for all the thresholds beyond nine categories
_FARTHEST = 8.0  # distance in the test of the link, whose direction is a square
_STEP = 1e-6  # for directions of size 1, which leaves about six digits
_IMPOSSIBLE = 1e-100  # a smaller probability is given no score, since the ratio would be rounding error


class Directions:
    """Polynomials across the thresholds, of which the constant is `LOCATION`; the distances themselves, as
    `disc` moves them; and their squares on each side of zero, which change the link's tails (Stukel 1988).
    With group terms, there are also the distances with each draw's random effects.
    """

    def __init__(self, design: Design) -> None:
        self._structure = structure = design.model.structure
        cuts = structure.categories - 1
        position = np.linspace(-1, 1, cuts)
        if structure.thresholds == "flexible":  # by the share below, so that rare categories lie close
            position = 2 * np.cumsum(category_counts(design))[:-1] / design.observations - 1
        orthonormal = np.linalg.qr(legvander(position, min(cuts - 1, _THRESHOLD_DEGREE)))[0]
        self._polynomials = (orthonormal / orthonormal[0, 0]).T
        self.degrees = degrees = range(len(self._polynomials))
        self.free = {
            "flexible": list(degrees),
            "equidistant": list(degrees[:2]),
            "symmetric": [LOCATION, *degrees[1::2]],
        }[structure.thresholds]
        self.dispersion, self.tails = [len(degrees)], [len(degrees) + 1, len(degrees) + 2]
        self.within = [len(degrees) + 3] if design.model.groups else []

    def __len__(self) -> int:
        return self.tails[-1] + 1 + len(self.within)

    def at(self, parameters: Parameters, predictors: Predictors) -> list[Floats]:
        """Each is (thresholds, rows, 1), at the mean of the draws; but `within` has each draw's effects.

        A direction that followed their mean would follow the responses, and bias its test.
        """
        means = {
            name: getattr(parameters, name).mean(axis=0)[None]
            for name in ("thresholds", "b", "b_cs", "b_disc")
        }
        mean, without_effects = Parameters(**means), replace(parameters, groups=())
        d = discrimination(mean, predictors)[:, 0]
        distances = threshold_distances(self._structure, mean, predictors)[..., 0]
        near = np.clip(distances, -_FARTHEST, _FARTHEST)
        tails = np.square([np.minimum(near, 0), np.maximum(near, 0)]) / _FARTHEST
        polynomials = -self._polynomials[:, :, None] * d
        directions = [each[..., None] for each in (*polynomials, distances, *tails)]
        if self.within:
            effects = eta(parameters, predictors) - eta(without_effects, predictors)
            directions.append(distances[..., None] - d[:, None] * effects)
        if any(term.target == "discrimination" for term in predictors.groups):
            own_d = discrimination(parameters, predictors) / discrimination(without_effects, predictors)
            directions = [direction * own_d for direction in directions]
        return directions


@dataclass(frozen=True)
class RowScores:
    """Each is summed over the row's observations."""

    information: Floats  # (directions, directions, rows): expected, and averaged over the draws
    observed: Floats  # (directions, rows, draws)
    simulated: Floats  # (directions, rows, draws × replicates): of responses drawn from the model


def category_scores(
    structure: Structure, rows: Predictors, distances: Floats, directions: Sequence[Floats]
) -> tuple[Floats, Floats]:
    """Each category's probability, and its score in each direction."""
    probability = probabilities_at(structure, rows, distances)
    inverse = np.divide(1 / _STEP, probability, np.zeros_like(probability), where=probability > _IMPOSSIBLE)
    scores = np.empty((len(directions), *probability.shape))  # (directions, categories, rows, draws)
    for score, direction in zip(scores, directions, strict=True):
        np.subtract(probabilities_at(structure, rows, distances + _STEP * direction), probability, score)
        score *= inverse
    return probability, scores


def row_scores(
    structure: Structure,
    predictors: Predictors,
    distances: Floats,
    directions: Sequence[Floats],
    counts: Floats,
    replicates: int,
    random: np.random.Generator,
) -> RowScores:
    """`distances` is (thresholds, rows, draws), and each direction broadcasts to that. `counts` is
    (categories, rows). Each draw gets `replicates` simulated data sets.
    """
    probability, scores = category_scores(structure, predictors, distances, directions)
    sizes, draws = counts.sum(axis=0).astype(np.int64), distances.shape[-1]
    by_row = (scores * np.sqrt(probability)).transpose(2, 0, 1, 3).reshape(len(sizes), len(directions), -1)
    information = (by_row @ by_row.swapaxes(1, 2)).transpose(1, 2, 0) * (sizes / draws)

    simulated = np.empty((len(directions), len(sizes), draws, replicates))
    few = sizes <= structure.categories
    for rows, simulate in ((few, _by_observation), (~few, _by_multinomial)):
        if rows.any():
            part = slice(None) if rows.all() else rows
            simulated[:, part] = simulate(
                scores[:, :, part], probability[:, part], sizes[part], replicates, random
            )
    observed = np.einsum("pkrd,kr->prd", scores, counts)
    return RowScores(information, observed, simulated.reshape(len(directions), len(sizes), -1))


def _by_observation(
    scores: Floats, probability: Floats, sizes: Ints, replicates: int, random: np.random.Generator
) -> Floats:
    """Inverts the distribution function once for each observation: quicker while a row has few."""
    categories, rows, draws = probability.shape
    cumulative = running_sum(probability[:-1].copy())[..., None]
    first = categories * np.arange(rows * draws).reshape(rows, draws, 1)  # each distribution's place
    table = np.moveaxis(scores, 1, -1).reshape(len(scores), -1)

    def one_observation(some: slice | Ints) -> Floats:
        uniform = random.random((len(first[some]), draws, replicates))
        category = np.zeros(uniform.shape, np.min_scalar_type(categories))
        for below in cumulative[:, some]:
            category += uniform >= below
        return table.take(first[some] + category, axis=1, mode="clip")

    totals = one_observation(slice(None))
    for drawn in range(1, min(categories, int(sizes.max()))):
        more = np.flatnonzero(sizes > drawn)
        totals[:, more] += one_observation(more)
    return totals


def _by_multinomial(
    scores: Floats, probability: Floats, sizes: Ints, replicates: int, random: np.random.Generator
) -> Floats:
    shares = np.moveaxis(probability / probability.sum(axis=0), 0, -1)[:, :, None]
    drawn = random.multinomial(sizes[:, None, None], shares, (*shares.shape[:2], replicates))
    return np.moveaxis(drawn @ scores.transpose(2, 3, 1, 0), -1, 0)
