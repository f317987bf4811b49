"""Responses drawn from a model."""

from collections.abc import Iterator
from itertools import pairwise, starmap

import numpy as np

from ordfit.arrays import Floats, Ints, chunks
from ordfit.families import family_of
from ordfit.families.structure import Structure
from ordfit.likelihood.distances import discrimination, eta
from ordfit.likelihood.probabilities import category_probabilities, met_halfway
from ordfit.likelihood.values import Parameters, Predictors

_LATENT_VALUES = 2**16  # rows × draws at once
_MOST_COUNTED = 255  # rows at once, so that one byte holds their count


def draw_counts(probability: Floats, counts: Ints, random: np.random.Generator) -> Ints:
    """How each row's observations fall, (categories, rows, draws) like `probability`."""
    if (counts == 1).all():  # one uniform number each, where a multinomial would take a binomial per category
        left = random.random(probability.shape[1:])
        passed = np.zeros((len(probability) + 1, *left.shape), np.int8)
        passed[0] = 1
        for k, share in enumerate(probability[:-1], 1):
            left -= share
            np.greater_equal(left, 0, out=passed[k])
        return passed[:-1] - passed[1:]
    return np.moveaxis(random.multinomial(counts[:, None], np.moveaxis(probability, 0, -1)), -1, 0)


def replicate(
    structure: Structure,
    parameters: Parameters,
    predictors: Predictors,
    rows: Ints,
    counts: Ints,
    segment: Ints,
    random: np.random.Generator,
) -> Floats:
    """Replicated counts, (categories, segments, draws), of `counts` observations at each of these `rows`.

    `segment` counts from zero. Every row has a known level of each group term.
    """
    totals = np.zeros((structure.categories, segment.max() + 1, len(parameters)))
    has_one_latent_variable = family_of(structure).has_ordered_thresholds and not (
        structure.sets or predictors.cs.shape[1]
    )
    for is_single in (True, False):
        kind = counts == 1 if is_single else counts > 1
        units = np.flatnonzero(kind)[np.argsort(segment[kind], kind="stable")]
        if is_single and has_one_latent_variable:
            _cut_latent(structure, parameters, predictors, rows[units], segment[units], totals, random)
            continue
        for chunk in chunks(len(units), structure.categories * len(parameters)):
            some = units[chunk]
            probability, _ = category_probabilities(structure, parameters, predictors[rows[some]])
            drawn = draw_counts(probability, counts[some], random)
            for one, part in _runs(segment[some]):
                totals[:, one] += drawn[:, part].sum(axis=1)
    return totals


def _cut_latent(
    structure: Structure,
    parameters: Parameters,
    predictors: Predictors,
    rows: Ints,
    segment: Ints,
    totals: Floats,
    random: np.random.Generator,
) -> None:
    """Adds one response of each row to `totals`, by cutting its latent variable η + F⁻¹(U) / d.

    From the same uniform numbers `draw_counts` gives the same responses, but needs F at every threshold.
    """
    link, thresholds = family_of(structure).link, np.ascontiguousarray(met_halfway(parameters.thresholds.T))
    for chunk in chunks(len(rows), values=min(_LATENT_VALUES // len(parameters), _MOST_COUNTED)):
        some = predictors[rows[chunk]]
        with np.errstate(all="ignore"):
            uniform = random.random((len(some), len(parameters)))
            # SciPy's logit takes three times as long.
            latent = np.log(uniform / (1 - uniform)) if structure.link == "logit" else link.quantile(uniform)
            if some.has_discrimination:
                latent /= discrimination(parameters, some)
            latent += eta(parameters, some)
        for one, part in _runs(segment[chunk]):
            is_above = (latent[part] >= thresholds[:, None]).view(np.uint8)
            above = is_above.sum(axis=1, dtype=np.uint8)  # (thresholds, draws)
            totals[0, one] += part.stop - part.start
            totals[:-1, one] -= above
            totals[1:, one] += above


def _runs(segment: Ints) -> Iterator[tuple[int, slice]]:
    """Each value of a sorted array, with its places."""
    present, starts = np.unique(segment, return_index=True)
    return zip(present.tolist(), starmap(slice, pairwise([*starts.tolist(), len(segment)])), strict=True)


def draw_effects(sd: Floats, cor: Floats, levels: int, random: np.random.Generator) -> Floats:
    """(levels, coefficients) from the groups' normal distribution. A correlation may be ±1."""
    values, vectors = np.linalg.eigh(cor)
    root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T  # the symmetric root has no arbitrary signs
    return random.standard_normal((levels, len(sd))) @ root * sd
