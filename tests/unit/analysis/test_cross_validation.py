"""Folds, the scores that they give, and comparisons on them."""

import json

import numpy as np
import polars as pl
import pytest
from pytest import approx

from ordfit.analysis.comparison.ranking import Candidate
from ordfit.analysis.scoring import folds
from ordfit.analysis.scoring.ranking import compare_on
from ordfit.errors import InvalidInput
from tests.support.data import TESTS, columns, frame
from tests.support.fits import design_of
from tests.support.runs import job_run, stored_fit

REFERENCE = json.loads((TESTS / "reference" / "scores.json").read_text())["wine"]
WINE = {"formula": "rating ~ temperature + contact", "data": columns("wine"), "cross_validation": {}}
HOUSING = {
    "formula": "satisfaction ~ influence * type * contact",
    "levels": {"satisfaction": ["Low", "Medium", "High"]},
    "cross_validation": {"folds": 20},
}


@pytest.fixture
def fit(tmp_path):
    return lambda body: stored_fit(body, job_run(tmp_path))


def with_column(name, values):
    return {"data": WINE["data"] | {name: values}}


def ranked(*fits, criterion=None):
    return compare_on([Candidate(str(number), None, one) for number, one in enumerate(fits)], criterion)


@pytest.mark.parametrize(("plan", "case"), [({"by": "judge"}, "by_judge"), ({"folds": 72}, "by_row")])
def test_leaving_one_out_agrees_with_r(fit, plan, case):
    cv = fit(WINE | {"cross_validation": plan}).result.cv
    assert {"elpd": cv.elpd, "se": cv.se} == approx(REFERENCE[case], rel=1e-6)
    assert (cv.folds, cv.observations, cv.unscored) == (9 if case == "by_judge" else 72, 72, 0)


def test_noise_scores_no_better_than_the_shares_although_it_fits_well(fit):
    random = np.random.default_rng(3)
    data = {f"x{j}": random.normal(size=150).tolist() for j in range(25)}
    result = fit(
        WINE | {"formula": "y ~ .", "data": data | {"y": random.integers(3, size=150).tolist()}}
    ).result
    assert result.cv.elpd < result.cv.baseline.elpd < result.log_likelihood
    assert result.cv.concordance == approx(0.5, abs=0.1) and result.cv.calibration[0].slope < 0.5


def test_counts_pay_for_their_parameters_as_single_rows_do(fit):
    """By AIC's argument, each of the 23 slopes costs about 1. Folds that were copies would cost nothing."""
    housing = frame("housing")
    expanded = housing.select(pl.exclude("n").repeat_by("n").explode())
    for data in ({"weights": "n", "data": housing.to_dicts()}, {"data": expanded.to_dicts()}):
        result = fit(HOUSING | data).result
        assert result.log_likelihood - result.cv.elpd == approx(23, abs=7)
        assert result.cv.observations == 1681


def test_folds_are_even_within_each_category_and_lose_no_observation():
    y, counts = np.array([0, 0, 1, 2, 2]), np.array([7.0, 4, 2, 30, 1])
    found = folds.by_observations(y, counts, 5, np.random.default_rng(1))
    assert np.bincount(found.row, found.counts).tolist() == counts.tolist()
    sizes = np.zeros((3, 5))
    np.add.at(sizes, (y[found.row], found.fold), found.counts)
    assert np.ptp(sizes, axis=1).max() == 1 and np.ptp(sizes.sum(axis=0)) == 1


def test_vast_counts_are_divided_without_being_expanded(monkeypatch):
    monkeypatch.setattr(folds, "_MOST_DEALT", 100)
    found = folds.by_observations(np.array([0, 1]), np.array([1e11, 3.0]), 4, np.random.default_rng(1))
    assert np.bincount(found.row, found.counts).tolist() == [1e11, 3]
    assert found.counts[found.row == 0] == approx(2.5e10, abs=1e6)


@pytest.mark.parametrize("lone", ["a", "z"], ids=["the reference", "another level"])
def test_a_level_in_one_fold_costs_only_its_own_rows(fit, lone):
    sites = [lone, *["m", "m", "n"] * 24][:72]
    result = fit(WINE | {"formula": "rating ~ temperature + site"} | with_column("site", sites)).result
    assert (result.cv.observations, result.cv.unscored, result.cv.failed_folds) == (71, 1, 0)
    assert result.cv.elpd is not None and "cv_unscored" in [warning.code for warning in result.warnings]


def test_whole_groups_are_predicted_as_new_ones(fit):
    """With large effects, knowing a person helps much. That must not leak into their own fold."""
    random = np.random.default_rng(4)
    person = np.repeat(np.arange(20), 12)
    y = np.digitize(3 * random.normal(size=20)[person] + random.logistic(size=240), [-2, 2])
    body = {"formula": "y ~ (1 | person)", "data": {"y": y.tolist(), "person": person.tolist()}}
    rows, people = (
        fit(body | {"cross_validation": plan | {"folds": 4}}).result.cv for plan in ({}, {"by": "person"})
    )
    assert rows.log_score > rows.baseline.log_score + 0.25 and "known levels" in rows.notes[0]
    assert people.log_score == approx(people.baseline.log_score, abs=0.05)


def test_a_surveys_clusters_are_held_out_whole_and_its_weights_count(fit):
    weights = [1 + rating % 2 for rating in WINE["data"]["rating"]]
    data = with_column("w", weights)
    counted = fit(WINE | data | {"weights": "w", "cross_validation": {"by": "judge"}}).result.cv
    sampled = fit(WINE | data | {"survey": {"weights": "w", "cluster": "judge"}}).result.cv
    assert (sampled.by, sampled.observations) == ("judge", 72)
    assert sampled.log_score == approx(counted.log_score)
    assert sampled.se / sampled.elpd == approx(counted.se / counted.elpd)


def test_progress_never_goes_back(tmp_path):
    reports = []
    stored_fit(WINE, job_run(tmp_path, lambda *report: reports.append(report)))
    fractions = [fraction for _, fraction in reports]
    assert fractions == sorted(fractions) and reports[-1] == ("cross-validating", approx(1))
    assert not list(tmp_path.iterdir())


def test_a_comparison_ranks_on_shared_folds(fit):
    plan = {"cross_validation": {"by": "judge"}}
    larger, smaller = fit(WINE | plan), fit(WINE | plan | {"formula": "rating ~ 1"})
    comparison = ranked(smaller, larger)
    best, other = comparison.items
    assert comparison.criterion == "cv" and best.job == "1" and "enough to prefer" in comparison.summary
    assert (best.elpd, best.se) == approx((REFERENCE["by_judge"]["elpd"], REFERENCE["by_judge"]["se"]))
    assert other.elpd_diff == approx(larger.result.cv.baseline.elpd - best.elpd)
    assert ranked(smaller, larger, criterion="aic").tests


def test_a_comparison_needs_the_same_folds(fit):
    one, other, plain = (fit(WINE | {"cross_validation": plan}) for plan in ({}, {"seed": 2}, None))
    assert ranked(one, other).criterion == "aic"
    for pair, words in (((one, other), "same folds"), ((one, plain), "has no `cv`")):
        with pytest.raises(InvalidInput, match=words):
            ranked(*pair, criterion="cv")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"cross_validation": {"folds": 73}}, "72 observations"),
        ({"cross_validation": {"folds": 10, "by": "judge"}}, "9 levels"),
        ({"cross_validation": {"by": "judges"}}, 'Did you mean "judge"'),
        ({"cross_validation": {"by": "contact"}}, "a parameter for each level"),
        ({"cross_validation": {"by": "rating"}}, "is the response"),
        ({"cross_validation": {"by": "g"}} | with_column("g", [None, 1, 2] * 24), "missing in 24"),
        ({"prior_only": True}, "learns nothing"),
    ],
)
def test_plans_that_cannot_work_are_refused(change, words):
    with pytest.raises(InvalidInput, match=words):
        design_of(WINE | change)
