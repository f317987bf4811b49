"""The grammar of hypotheses, and their answers against closed forms."""

import numpy as np
import pytest
from scipy import stats

from ordfit.analysis.covariance import covariance
from ordfit.analysis.hypotheses.answers import HypothesesRequest, hypotheses
from ordfit.analysis.hypotheses.parsing import parse_hypothesis
from ordfit.errors import InvalidInput
from ordfit.limits import Limits
from ordfit.model.parameters import parameter_names
from tests.support.data import columns
from tests.support.exact_fits import counts
from tests.support.fits import LIMITS, by_ml, invented

VALUES = {
    "b[x]": 2.0,
    "b[age=<18]": 3.0,
    "b[bin=(0, 5]]": 5.0,
    "b[f=a]": 7.0,
    "b[f=a] + b[x]": 11.0,
    "b[f=`日本`\n= 1]": 13.0,
}
WINE = {"formula": "rating ~ temperature + contact", "data": columns("wine")}


def parsed(text):
    return parse_hypothesis(text, VALUES, "/hypotheses/0", LIMITS)


def ask(fit, *texts, joint=False):
    return hypotheses(fit, HypothesesRequest(hypotheses=list(texts), joint=joint), LIMITS)


@pytest.mark.parametrize(
    ("text", "relation", "value"),
    [
        ("b[x]=1", "=", 1),
        ("-b[x]^2 == 2^-1", "=", -4.5),
        ("b[x] ^ 3 ** 2 >= 12 / 2 / 3", ">", 510),
        ("1 - b[x] - 3 <= -(1 + b[x]) * 2", "<", 2),
        ("log(exp(b[x])) > sqrt (abs(-9)) + logit(inv_logit(.5e1))", ">", -6),
        ("b[age=<18]<b[bin=(0, 5]]", "<", -2),
        ("b[f=a] + b[x] = 0", "=", 11),
        ("`b[f=a]` + b[x] = 0", "=", 9),
        ("b[f=`日本`\n= 1] = 1", "=", 12),
        (" + ".join(["b[x]"] * 2000) + " = 0", "=", 4000),
    ],
    ids=lambda value: str(value)[:30],
)
def test_arithmetic_has_its_usual_meaning_and_names_hold_any_text(text, relation, value):
    hypothesis = parsed(text)
    assert (hypothesis.relation, *hypothesis.difference(VALUES)) == (relation, pytest.approx(value))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "position 1: the text ends too early"),
        ("b[x]", "Write two sides"),
        ("b[y] = 0", 'no parameter "b[y]". Did you mean "b[x]"?'),
        ("x > 0", 'no parameter "x". Did you mean "b[x]"?'),
        ("b[x = 0", 'no parameter "b[x = 0"'),
        ("2 b[x] = 0", 'position 3: "b[x]" is not expected here. An operator is missing'),
        ("b[x] = b[x] = 0", "with `joint`"),
        ("exp(b[x] > 1", "Close the parenthesis"),
        ("b[x] != 0", '"!" is not expected'),
        ("__import__('os') = b[x]", 'no function "__import__"'),
        ("b[x].real = 0", 'no parameter ".real"'),
        ("1 = 2", "names no parameter"),
        ("b[x] = 1e999", "beyond ±1e100"),
        ("1+(" * 30 + "b[x]" + ")" * 30 + "=0", "`formula_depth`"),
        ("b[x] = 0" + " " * 20_000, "`formula_length`"),
    ],
    ids=lambda value: value[:30],
)
def test_a_faulty_hypothesis_is_refused_with_its_cause(text, words):
    with pytest.raises(InvalidInput) as refusal:
        parsed(text)
    assert words in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "is_linear"),
    [("exp(1) * (b[x] - b[f=a]) / 2^2 = 1", True), ("1 / b[x] = 1", False), ("b[x] * b[x] = abs(1)", False)],
)
def test_linear_hypotheses_are_told_from_others(text, is_linear):
    assert parsed(text).is_linear is is_linear


def test_a_two_by_two_table_has_woolfs_test_on_either_side():
    log_odds, se = np.log(30 * 25 / (20 * 15)), np.sqrt(1 / 30 + 1 / 20 + 1 / 15 + 1 / 25)
    equal, greater, less = ask(counts([30, 20], [15, 25]), "b[x] = 0.2", "b[x] > 0.2", "b[x] < 0.2").items
    tail = stats.norm.sf(log_odds, 0.2, se)
    assert (equal.p_value, greater.p_value, less.p_value) == pytest.approx((2 * tail, tail, 1 - tail))
    assert (less.lower, less.upper) == pytest.approx(stats.norm.interval(0.95, log_odds - 0.2, se))
    assert equal.probability is None


def test_under_a_prior_the_answers_are_those_of_the_draws():
    fit = invented(WINE | {"formula": "rating ~ temperature + contact + (1 | judge)"}, draws=400, spread=10)
    draws = dict(zip(parameter_names(fit.model), fit.draws.T, strict=True))
    low, yes, judges = draws["b[temperature=low]"], draws["b[contact=yes]"], fit.effects(0, np.arange(2))
    texts = "exp(b[contact=yes]) > 1.2", "b[contact=yes] = 0", "r[judge=1,Intercept] < r[judge=2,Intercept]"
    greater, equal, effects = ask(fit, *texts).items
    assert greater.estimate == pytest.approx(np.exp(yes).mean() - 1.2)
    assert [greater.lower, greater.upper] == pytest.approx(np.quantile(np.exp(yes) - 1.2, [0.025, 0.975]))
    assert (greater.probability, greater.p_value) == (np.mean(np.exp(yes) > 1.2), None)
    assert equal.probability == 2 * min(np.mean(yes > 0), np.mean(yes < 0))
    assert effects.probability == np.mean(judges[0] < judges[1])

    mean, spread = np.mean([low, yes], axis=1), np.cov(low, yes)
    joint = ask(fit, "b[temperature=low] = 0", "b[contact=yes] = 0", joint=True).joint
    assert (joint.statistic, joint.df) == pytest.approx((mean @ np.linalg.solve(spread, mean), 2))
    np.testing.assert_allclose(covariance(fit, ["b"], "", LIMITS).covariance, spread)
    [boundary] = ask(fit, "sd[judge,Intercept] > 0").items
    assert boundary.probability is None and "cannot be below zero" in boundary.note


def test_a_joint_test_counts_independent_hypotheses_and_notices_contradictions():
    fit, pair = by_ml(WINE), ["b[temperature=low] = 0", "b[contact=yes] = 0"]
    plain, repeated = (
        ask(fit, *texts, joint=True).joint for texts in (pair, [*pair, "b[temperature=low] = b[contact=yes]"])
    )
    assert (repeated.statistic, repeated.df) == (pytest.approx(plain.statistic), 2)
    contradictory = ask(fit, *pair, "b[contact=yes] = 1", joint=True).joint
    assert contradictory.p_value is None and "contradict" in contradictory.note


def test_what_the_model_fixes_gets_no_test():
    fit = by_ml(WINE | {"thresholds": "equidistant"})
    [item] = ask(fit, "threshold[2] - threshold[1] = threshold[4] - threshold[3]").items
    assert (item.estimate, item.se, item.p_value) == (0, 0, None)


@pytest.mark.parametrize(
    ("text", "joint", "words"),
    [("log(b[temperature=low]) = 0", False, "no finite value"), ("b[contact=yes] > 0", True, "with `=`")],
)
def test_a_hypothesis_that_cannot_be_tested_is_refused(text, joint, words):
    with pytest.raises(InvalidInput, match=words):
        ask(by_ml(WINE), text, joint=joint)


def test_a_covariance_beyond_the_limit_is_refused():
    with pytest.raises(InvalidInput, match="export_values"):
        covariance(by_ml(WINE), [], "", Limits(export_values=35))
