"""Scores on held-out rows."""

import json

import numpy as np
import polars as pl
import pytest
from pytest import approx

from ordfit.analysis.predictions.new_rows import PredictionOptions, predict
from ordfit.analysis.proportions import wilson_interval
from ordfit.analysis.scoring.concordance import concordance
from ordfit.analysis.scoring.held_out import ScoresRequest, score
from ordfit.errors import InvalidInput
from tests.support.data import TESTS, columns, frame
from tests.support.fits import LIMITS, by_ml, table

REFERENCE = json.loads((TESTS / "reference" / "scores.json").read_text())["wvs"]
HOUSING = {
    "formula": "satisfaction ~ influence + contact",
    "levels": {"satisfaction": ["Low", "Medium", "High"]},
}
FIGURES = list(REFERENCE["scores"])


def scores(fit, data, **options):
    return score(fit, table(data), ScoresRequest(data=data, **options), LIMITS)


def figures(found):
    return found.model_dump(include=set(FIGURES))


@pytest.fixture(scope="module")
def wine():
    return by_ml({"formula": "rating ~ temperature + bottle", "data": columns("wine")})


def test_scores_agree_with_r():
    wvs = frame("wvs").with_row_index(offset=1)
    train, test = (wvs.filter((pl.col("index") % 4 == 0) == side).to_dicts() for side in (False, True))
    levels = {"poverty": ["Too Little", "About Right", "Too Much"]}
    found = scores(
        by_ml({"formula": "poverty ~ country + gender + age + degree", "levels": levels, "data": train}), test
    )
    assert figures(found) == approx(REFERENCE["scores"], rel=1e-6)
    assert figures(found.baseline) == approx(REFERENCE["baseline"], rel=1e-6)
    for own, expected in zip(found.calibration, REFERENCE["calibration"], strict=True):
        assert own.model_dump(include=set(expected)) == approx(expected, abs=1e-5)
        assert len(own.bins) == 10 and sum(one.observations for one in own.bins) == len(test)
        assert sum(one.observed * one.observations for one in own.bins) == approx(own.observed * len(test))


def test_counts_score_as_the_rows_that_they_stand_for():
    housing = frame("housing")
    fit = by_ml(HOUSING | {"weights": "n", "data": housing.to_dicts()})
    expanded = housing.select(pl.exclude("n").repeat_by("n").explode())
    wide = housing.pivot("satisfaction", values="n").to_dicts()
    in_columns = by_ml({"formula": "cbind(Low, Medium, High) ~ influence + contact", "data": wide})
    counted, single = scores(fit, housing.to_dicts()), scores(fit, expanded.to_dicts())
    assert counted.observations == single.observations == 1681
    assert counted.elpd == approx(fit.result.log_likelihood)
    assert figures(single) == approx(figures(counted))
    assert figures(scores(in_columns, wide)) == approx(figures(counted))
    assert [one.observations for one in single.calibration[0].bins] == [
        one.observations for one in counted.calibration[0].bins
    ]
    assert "each row is one observation" in single.notes[0]


@pytest.mark.parametrize("family", ["sratio", "cratio", "acat"])
def test_scores_are_those_of_the_predictions(family):
    data = columns("wine") | {"rating": [10 * rating**2 for rating in columns("wine")["rating"]]}
    fit = by_ml({"formula": "rating ~ temperature + contact", "family": family, "data": data})
    probability = np.array([item.estimate for item in predict(fit, table(data)).items])
    values, observed = np.array([10, 40, 90, 160, 250]), np.array(data["rating"])
    medians = values[(probability.cumsum(axis=1) < 0.5).sum(axis=1)]
    found = scores(fit, data)
    assert found.elpd == approx(np.log(probability[observed[:, None] == values]).sum())
    assert found.mean_absolute_error == approx(np.abs(medians - observed).mean())


def test_a_continuous_response_is_scored_on_its_intervals_and_ordered_by_its_values():
    random = np.random.default_rng(1)
    x = random.normal(size=900)
    y = np.exp(2 * x + random.logistic(size=900))
    fit = by_ml({"formula": "y ~ x", "data": {"x": x[:600].tolist(), "y": y[:600].tolist()}})
    found = scores(fit, {"x": x[600:].tolist(), "y": y[600:].tolist()})
    agree = np.sign(np.subtract.outer(x[600:], x[600:]) * np.subtract.outer(y[600:], y[600:]))
    assert found.concordance == approx((agree > 0).sum() / (agree != 0).sum())
    medians = predict(fit, table({"x": x[600:].tolist()}), PredictionOptions(scale="quantile")).items
    assert found.mean_absolute_error == approx(np.abs([one.estimate[0] for one in medians] - y[600:]).mean())
    assert found.baseline.mean_absolute_error == approx(np.abs(np.sort(y[:600])[299] - y[600:]).mean())
    assert found.elpd > found.baseline.elpd + 4 * found.baseline.se and found.observations == 300
    for one in found.calibration:
        cut = float(one.event.removeprefix("P(y > ").removesuffix(")"))
        assert one.observed == approx((y[600:] > cut).mean())


def test_a_baseline_without_a_log_score_says_why():
    data = {"y": [1, 2, 4, 4, 1, 2, 2, 4], "x": [0, 0, 0, 1, 1, 1, 0, 1]}
    fit = by_ml(
        {"formula": "y ~ x", "data": data, "levels": {"y": [1, 2, 3, 4]}, "thresholds": "equidistant"}
    )
    found = scores(fit, {"y": [1, 3], "x": [0, 1]})
    assert found.elpd is not None and found.baseline.elpd is None
    assert "category of 1 observation, so the baseline has no log score" in found.notes[0]


def test_incomplete_rows_are_counted_and_far_ones_named(wine):
    rows = [{"rating": 2, "temperature": "low", "bottle": bottle} for bottle in (1, None, 2, 80)]
    found = scores(wine, [*rows, {"temperature": "low", "bottle": 1}])
    assert (found.observations, found.unscored) == (3, 2)
    assert "2 rows with a missing value" in found.notes[0] and "row 4" in found.notes[1]
    assert found.concordance is None and found.calibration[0].slope is None


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([{"temperature": "low", "bottle": 1}], 'no column "rating"'),
        ([{"rating": None, "temperature": "low", "bottle": 1}], "no row to score"),
        ([{"rating": 1, "temperature": "low"}], 'no column "bottle"'),
        (
            [{"rating": None}, {"rating": 9, "temperature": "low", "bottle": 1}],
            "has 9, not among its levels, in row 2",
        ),
        ([{"rating": None}, {"rating": 1, "temperature": "hot", "bottle": 1}], "in row 2"),
    ],
)
def test_bad_rows_are_refused_by_their_number(wine, rows, words):
    with pytest.raises(InvalidInput, match=words):
        scores(wine, rows)


def test_concordance_is_the_weighted_share_of_pairs_within_strata():
    random = np.random.default_rng(2)
    predicted, observed = random.integers(9, size=(2, 200)).astype(float)
    weights, stratum = random.random(200), random.integers(3, size=200)
    pairs = (
        np.outer(weights, weights) * np.equal.outer(stratum, stratum) * np.greater.outer(observed, observed)
    )
    right = (np.sign(np.subtract.outer(predicted, predicted)) + 1) / 2
    assert concordance(predicted, observed, weights, stratum) == approx((pairs * right).sum() / pairs.sum())


def test_wilsons_interval_is_newcombes():
    """Newcombe (1998), Statistics in Medicine 17, 857-872, table II."""
    assert wilson_interval(81 / 263, 263, 0.95) == approx((0.2553, 0.3662), abs=5e-5)
    assert wilson_interval(0, 20, 0.95) == approx((0, 0.1611), abs=5e-5)
