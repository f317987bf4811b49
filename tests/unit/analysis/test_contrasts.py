"""Contrasts and their measures, against the closed forms of saturated models and against raw draws."""

import numpy as np
import pytest
from pydantic import ValidationError
from scipy import stats
from scipy.special import expit

from ordfit.analysis.effects import marginal
from ordfit.analysis.effects.reference_grid import EffectsRequest
from ordfit.errors import InvalidInput
from tests.support.data import columns
from tests.support.exact_fits import counts, exact
from tests.support.fits import LIMITS, by_ml, invented

ARMS = {"x": [0, 1]}
HOUSING = {
    "formula": "satisfaction ~ influence + type + contact",
    "data": columns("housing"),
    "weights": "n",
    "levels": {"satisfaction": ["Low", "Medium", "High"], "influence": ["Low", "Medium", "High"]},
}


def effects(fit, **body):
    return marginal.effects(fit, EffectsRequest(**body), LIMITS)


@pytest.fixture(scope="module")
def housing():
    return by_ml(HOUSING)


def test_a_two_by_two_table_has_the_textbooks_risk_measures():
    fit, z = counts([30, 20], [15, 35]), stats.norm.isf(0.025)
    risk, ratio, odds = (
        effects(fit, contrast=ARMS, scale="exceedance", measure=measure).items[0]
        for measure in ("difference", "ratio", "odds_ratio")
    )
    se = np.sqrt(0.4 * 0.6 / 50 + 0.7 * 0.3 / 50)
    assert risk.p_value == pytest.approx([2 * stats.norm.sf(0.3 / se)])
    needed = (
        risk.number_needed_to_treat_lower + risk.number_needed_to_treat + risk.number_needed_to_treat_upper
    )
    assert needed == pytest.approx(1 / (0.3 + z * se * np.array([1, 0, -1])))
    for item, value, variance in (
        (ratio, 0.7 / 0.4, 1 / 20 + 1 / 35 - 2 / 50),
        (odds, 30 * 35 / (20 * 15), 1 / 30 + 1 / 20 + 1 / 15 + 1 / 35),
    ):
        ends = value * np.exp(z * np.sqrt(variance) * np.array([-1, 0, 1]))
        assert item.lower + item.estimate + item.upper == pytest.approx(ends)
        assert item.se == pytest.approx([value * np.sqrt(variance)])
        assert item.number_needed_to_treat is item.probability_positive is None


def test_the_number_needed_to_treat_is_unbounded_where_there_may_be_no_effect():
    [item] = effects(counts([30, 20], [25, 25]), contrast=ARMS).items
    assert item.number_needed_to_treat == pytest.approx([-10, 10])
    assert item.number_needed_to_treat_lower == [None, pytest.approx(1 / item.upper[1])]
    assert item.number_needed_to_treat_upper == [pytest.approx(1 / item.lower[0]), None]


def test_the_superiority_of_a_saturated_model_is_mann_and_whitneys():
    first, second = [9, 2, 2, 1], [1, 1, 2, 14]
    fit = counts(first, second, formula="y ~ cs(x)")
    share = stats.mannwhitneyu(*(np.repeat(range(4), n) for n in (second, first))).statistic / (14 * 18)
    answer = effects(fit, contrast=ARMS, measure="superiority")
    [item], [odds] = answer.items, effects(fit, contrast=ARMS, measure="win_odds").items
    assert answer.labels == ["probability of superiority"]
    assert item.estimate + odds.estimate == pytest.approx([share, share / (1 - share)])
    assert item.upper[0] < 1 < item.estimate[0] + 1.96 * item.se[0]


def test_under_a_prior_each_measure_summarises_its_draws():
    fit = invented({"formula": "y ~ x", "data": {"y": [1, 2, 3, 1], "x": [0, 0, 1, 1]}}, draws=400, spread=5)
    thresholds, slope = fit.draws[:, :2].T, fit.draws[:, 2]
    before, after = expit(-thresholds), expit(slope - thresholds)
    for measure, draws in {"difference": after - before, "ratio": after / before}.items():
        answer = effects(fit, contrast=ARMS, scale="exceedance", measure=measure)
        [item] = answer.items
        assert item.estimate + item.se == pytest.approx([*draws.mean(axis=1), *draws.std(axis=1, ddof=1)])
        assert item.upper == pytest.approx(np.quantile(draws, 0.975, axis=1), rel=1e-5)
        assert item.probability_positive == [np.mean(slope > 0)] * 2
        assert item.p_value is answer.adjust is None
    with pytest.raises(InvalidInput, match="no p-value to adjust"):
        effects(fit, contrast=ARMS, adjust="holm")


def test_each_item_says_what_it_contrasts(housing):
    answer = effects(housing, contrast={"influence": "pairwise"}, along={"contact": None})
    assert (answer.adjust, answer.contrast) == ("tukey", {"influence": "pairwise"})
    assert [(item.at["contact"], item.description) for item in answer.items[:4]] == [
        ("High", 'influence "Medium" minus influence "Low"'),
        ("High", 'influence "High" minus influence "Low"'),
        ("High", 'influence "High" minus influence "Medium"'),
        ("Low", 'influence "Medium" minus influence "Low"'),
    ]
    crossed = {"influence": "reference", "contact": ["Low", "High"], "interaction": True}
    item = effects(housing, contrast=crossed, measure="ratio").items[1]
    assert item.contrast == {"influence": ["Low", "High"], "contact": ["Low", "High"]}
    assert item.description == (
        '(influence "High" divided by influence "Low") at contact "High", divided by that at contact "Low"'
    )


def test_what_the_model_fixes_gets_no_p_value(housing):
    both = {"contrast": {"influence": "pairwise", "type": "pairwise"}, "interaction": True}
    for item in effects(housing, **both, scale="latent", average="balanced").items:
        assert (item.estimate, item.se, item.p_value) == ([0], [0], [None])
    for item in effects(housing, **both, scale="cumulative", measure="odds_ratio").items:
        assert (item.estimate, item.p_value) == ([1, 1, None], [None] * 3)


def test_an_interaction_of_probabilities_can_exceed_one():
    cells = [{"a": a, "b": b} for a in "pq" for b in "uv"]
    fit = exact("y ~ a * b", cells, [3, -3, -3, 3], size=20_000)
    [item] = effects(
        fit, contrast={"a": ["p", "q"], "b": ["u", "v"]}, interaction=True, scale="exceedance"
    ).items
    assert item.estimate == pytest.approx([2 * (expit(4) - expit(-2))] * 2, abs=1e-3)
    assert item.estimate[0] < item.upper[0] <= 2


def test_an_empty_cell_leaves_the_other_contrasts_a_smaller_family():
    cells = [{"a": a, "b": b} for a in "pqr" for b in "uv"][:-1]
    fit = exact("y ~ a * b", cells, [0, 0, 0.3, 0.3, 0.6], size=100)
    plain, adjusted = (
        effects(fit, contrast={"a": "pairwise"}, at={"b": "v"}, scale="mean", adjust=adjust).items
        for adjust in ("none", "holm")
    )
    assert [item.p_value for item in adjusted] == [plain[0].p_value, [None], [None]]
    assert "cannot determine" in effects(fit, along={"a": ["r"]}, average="balanced").items[0].note


def test_holm_allows_for_the_points_where_each_has_one_contrast(housing):
    body = {"contrast": {"contact": ["Low", "High"]}, "along": {"type": None}, "scale": "latent"}
    plain, adjusted = (effects(housing, **body, **more).items[0].p_value for more in ({}, {"adjust": "holm"}))
    assert adjusted == pytest.approx([4 * plain[0]])


def test_contrasts_are_the_same_when_memory_holds_few_predictions(housing, monkeypatch):
    body = {"contrast": {"type": "pairwise"}, "along": {"contact": None}, "scale": "mean"}
    whole = effects(housing, **body).items
    monkeypatch.setattr(marginal, "_HELD_VALUES", 1)
    for one, other in zip(whole, effects(housing, **body).items, strict=True):
        assert one.estimate + one.p_value == pytest.approx(other.estimate + other.p_value)


def test_a_quantiles_contrast_is_tested_by_its_simulated_signs():
    clear, none = (
        counts([300, 100, 100], second, formula="y ~ cs(x)") for second in ([100, 100, 300], [300, 99, 101])
    )
    assert effects(clear, contrast=ARMS, scale="quantile", measure="ratio").items[
        0
    ].estimate == pytest.approx([3])
    assert effects(clear, contrast=ARMS, scale="quantile").items[0].p_value[0] < 0.001
    assert effects(none, contrast=ARMS, scale="quantile").items[0].p_value == [1]


def test_a_side_outside_the_fitted_range_is_flagged():
    fit = counts([30, 20], [15, 35])
    assert [item.extrapolated for item in effects(fit, along={"x": [0.5, 10]}).items] == [False, True]
    [item] = effects(fit, contrast={"x": [10, 1]}).items
    assert item.extrapolated and item.note.startswith('"x" is 10, far from the fitted 0 to 1.')


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"measure": "ratio"}, "applies to a contrast"),
        ({"contrast": {"type": "pairwise"}, "interaction": True}, "two predictors"),
        ({"contrast": {"type": "pairwise", "contact": ["Low", "High"]}}, "Put one in `along`"),
        ({"contrast": {"type": "reference"}, "adjust": "tukey"}, "Use `holm`"),
        ({"contrast": {"type": "reference"}, "measure": "ratio", "scale": "latent"}, "no true zero"),
        ({"contrast": {"type": "reference"}, "measure": "odds_ratio", "scale": "mean"}, "no odds"),
        ({"contrast": {"type": "reference"}, "measure": "win_odds", "scale": "mean"}, "whole distributions"),
        ({"contrast": {"type": "pairs"}}, '"pairwise" or "reference"'),
        ({"average": "equal"}, 'true, false or "balanced"'),
    ],
)
def test_a_question_without_meaning_is_refused(housing, body, words):
    with pytest.raises((InvalidInput, ValidationError), match=words):
        effects(housing, **body)


def test_a_number_has_no_pairs_of_levels():
    with pytest.raises(InvalidInput, match=r"Give two values, as \[0, 1\]"):
        effects(counts([30, 20], [15, 35]), contrast={"x": "pairwise"})
