"""Replicated data sets, and the segments of the rows over which they are checked."""

import numpy as np
import pytest

from ordfit.analysis.checks.predictive import CheckOptions, check
from ordfit.analysis.segments import observed_counts, segments
from ordfit.families.structure import Structure
from ordfit.likelihood.replicates import replicate
from ordfit.likelihood.values import Parameters, Predictors
from tests.support import oracle
from tests.support.fits import LIMITS, design_of, invented


@pytest.mark.parametrize("family", oracle.FAMILIES)
def test_replicates_hold_both_the_parameters_and_the_sampling_variation(family):
    data = {
        "y": [0, 1, 2] * 4,
        "x": np.linspace(-2, 2, 12).tolist(),
        "n": [1, 1, 9, 1] * 3,
        "side": ["p", "q"] * 6,
    }
    request = {"formula": "y ~ x", "family": family, "weights": "n", "keep": ["side"], "data": data}
    fit = invented(request, draws=4000, spread=8)
    gaps = fit.draws[:, None, :2] - fit.draws[:, None, 2:] * np.array(data["x"])[:, None]
    p = oracle.probabilities(family, "logit", np.sort(gaps) if family == "cumulative" else gaps)
    answer = check(fit, CheckOptions(by="side"), LIMITS)
    for item, side in zip([*answer.items, answer.overall], ("p", "q", "pq"), strict=True):
        n = np.array(data["n"]) * np.isin(data["side"], list(side))
        means, variances = n @ p / n.sum(), n @ (p * (1 - p)) / n.sum() ** 2
        assert item.observed == pytest.approx(np.bincount(data["y"], n) / n.sum())
        assert item.estimate == pytest.approx(means.mean(axis=0), abs=4 * np.sqrt(variances.mean() / 4000))
        assert item.se == pytest.approx(np.sqrt(means.var(axis=0) + variances.mean(axis=0)), rel=0.06)


def test_bins_have_about_equal_counts_and_never_part_equal_values():
    data = {"x": [1, 2, 3, 4, 4, 5, 6], "y": [1, 2, 1, 2, 1, 2, 1], "n": [2, 2, 2, 3, 3, 5, 1]}
    design = design_of({"formula": "y ~ x", "weights": "n", "data": data})
    divided = segments(design, "x", bins=3)
    assert (divided.labels, divided.ranges) == (["1 to 3", "4", "5 to 6"], [(1, 3), (4, 4), (5, 6)])
    assert observed_counts(design, divided).tolist() == [[4, 3, 1], [2, 3, 5]]
    assert segments(design, "x", bins=6).labels == [1, 2, 3, 4, 5, 6]


def test_a_column_outside_the_model_may_have_missing_values():
    data = {"y": [1, 2, 1, 2], "site": ["b", None, "a", "b"], "age": [None, 30, 40, 50]}
    design = design_of({"formula": "y ~ 1", "keep": ["site", "age"], "data": data})
    assert segments(design, "site").labels == ["a", "b", None]
    assert observed_counts(design, segments(design, "site")).tolist() == [[1, 1, 0], [0, 1, 1]]
    assert segments(design, "age").labels == [30, 40, 50, None]
    assert segments(design, "age", bins=2).labels[-1] is None


@pytest.mark.parametrize("link", ["logit", "loglog"])
def test_a_cumulative_replicate_inverts_its_distribution_function(link):
    rows, draws, random = 700, 30, np.random.default_rng(1)
    x, z = random.normal(size=(2, rows, 1))
    thresholds = np.sort(random.normal(size=(draws, 3)))
    b, b_disc = random.normal(0, 0.5, (2, draws, 1))
    parameters = Parameters(thresholds, b, np.zeros((draws, 0, 3)), b_disc)
    predictors, segment = Predictors(x, x[:, :0], z, np.zeros(rows)), np.arange(rows) // 400
    distances = (thresholds - (x @ b.T)[..., None]) * np.exp(z @ b_disc.T)[..., None]
    below = oracle.probabilities("cumulative", link, distances).cumsum(axis=-1)[..., :-1]
    y = (np.random.default_rng(2).random((rows, draws, 1)) >= below).sum(axis=-1)
    structure = Structure(family="cumulative", link=link, thresholds="flexible", categories=4)
    units = np.arange(rows), np.ones(rows, int), segment
    found = replicate(structure, parameters, predictors, *units, np.random.default_rng(2))
    assert (found == [[(y[segment == one] == k).sum(axis=0) for one in (0, 1)] for k in range(4)]).all()
