"""What the report says in words."""

import html
import math
import re
from itertools import product

import numpy as np
import pytest
from scipy.special import expit

from ordfit.analysis.checks.predictive import CheckOptions, check
from ordfit.report.page import ReportedJob, report
from tests.support.exact_fits import counts, exact
from tests.support.fits import LIMITS, by_ml

JOB = ReportedJob("1", None, None)


def section(fit, name):
    page = report(fit, JOB, LIMITS)
    return re.search(rf'id="{name}".*?</section>', page, re.DOTALL)[0]


def sentences(markup):
    return [
        html.unescape(re.sub("<[^>]*>", "", each)) for each in re.findall("<li.*?</li>", markup, re.DOTALL)
    ]


def points(sentence):
    return [float(each) for each in re.findall(r"(?:rises|falls) by (\d+(?:\.\d+)?)", sentence)]


def test_a_factor_leads_with_the_levels_that_differ():
    fit = exact("y ~ f", [{"f": level} for level in "abcd"], [0, 2, -1, 0])
    first = sentences(section(fit, "findings"))[0]
    assert first.startswith('As f goes from "b" to "c", the chance of y being above 2 falls')
    assert points(first) == pytest.approx([100 * (expit(1) - expit(-2))], abs=0.1)


def test_a_u_shape_is_told_as_a_fall_and_a_rise_and_never_by_its_coefficients():
    ages = np.arange(20, 81, 10)
    fit = exact("y ~ poly(age, 3)", [{"age": int(age)} for age in ages], np.square((ages - 50) / 20))
    found = section(fit, "findings")
    [only] = sentences(found)
    assert "from 20 to 50, the chance of y being above 2 falls" in only and "from 50 to 80 it rises" in only
    assert points(only) == pytest.approx([100 * (expit(1.25) - expit(-1))] * 2, abs=0.1)
    assert "by age</h3>" in found and "poly" not in only
    assert "Odds ratio" not in section(fit, "estimates")


def test_a_drug_that_works_in_one_sex_is_told_for_each():
    rows = [{"drug": drug, "sex": sex} for sex in "FM" for drug in ("no", "yes")]
    found = section(exact("y ~ drug * sex", rows, [0, 0, 0, 1.5]), "findings")
    first = sentences(found)[0]
    assert first.startswith('Where sex is "M", as drug goes from "no" to "yes"')
    assert points(first) == pytest.approx([100 * (expit(0.5) - expit(-1))], abs=0.1)
    assert 'Where sex is "F", it shows no clear change' in first and "by drug and sex</h3>" in found


def test_a_coefficient_that_holds_only_in_year_zero_is_no_finding():
    rows = [{"arm": arm, "year": year} for arm in "ab" for year in (2000, 2010, 2020)]
    found = section(exact("y ~ arm * year", rows, [0, 0, 0, 0, 1, 2]), "findings")
    assert "year is 0" not in found and sentences(found)[0].startswith("Where year is 2020, as arm goes")


@pytest.mark.parametrize(
    ("unit", "step"),
    [(1, "unit"), (10_000, "10,000 units"), (1e-4, "0.0001 units"), (1e9, "1,000,000,000 units")],
)
def test_a_step_suits_the_predictors_units(unit, step):
    fit = exact("y ~ x", [{"x": k * unit} for k in range(4)], math.log(2) * np.arange(4), size=10**6)
    meaning = fit.result.parameters[-1].meaning
    assert meaning.startswith(f"For each {step} more of x, the odds") and "multiplied by 2" in meaning
    lower, upper = re.search(r"odds ratio.*, ([\d.]+) to ([\d.]+)\.", section(fit, "findings")).groups()
    assert unit == 1 or f"{step.removesuffix(' units')}</t" in section(fit, "estimates")
    assert 1.99 < float(lower) < 2 < float(upper) < 2.01


def test_a_misfit_along_a_weak_predictor_is_named_and_plotted():
    rows = [{"strong": a, "weak": b} for a in (0, 1) for b in range(5)]
    fit = exact(
        "y ~ strong + weak", rows, [2 * row["strong"] - (row["weak"] - 2) ** 2 / 2 for row in rows], 200
    )
    trust = section(fit, "trust")
    assert "read it with care" in trust and "The effect of weak does not have the shape" in trust
    assert "does not fit the data along weak" in section(fit, "findings") and "weak = 4" in section(
        fit, "fit"
    )


def test_a_line_through_a_u_shape_is_no_finding():
    fit = exact("y ~ x", [{"x": x} for x in range(7)], [(x - 2.5) ** 2 / 4 - 1 for x in range(7)])
    assert fit.result.parameters[-1].lower > 0
    [only] = sentences(section(fit, "findings"))
    assert only.startswith("The model does not fit the data along x")


def test_one_small_p_value_among_many_terms_is_no_concern():
    """Only the first of four balanced predictors departs from parallel slopes, and only a little."""
    rows = [dict(zip("abcd", bits, strict=True)) for bits in np.ndindex(2, 2, 2, 2)]
    data = [r | {"y": y, "n": n} for r in rows for y, n in enumerate([(20, 20, 20), (18, 24, 18)][r["a"]])]
    fit = by_ml({"formula": "y ~ a + b + c + d", "weights": "n", "data": data, "test_parallel": True})
    first = fit.result.parallel_test[0]
    assert first.p_value < 0.05 and first.adjusted_p_value == pytest.approx(4 * first.p_value)
    assert "can be trusted" in section(fit, "trust")


@pytest.mark.parametrize(
    ("name", "title"),
    [("Survey", "Survey, where site = north"), ("site=north", "Ordinal regression of y, where site = north")],
)
def test_the_title_of_a_split_names_its_column_and_value(name, title):
    assert ReportedJob("1", name, None, ("site", "north")).title("Ordinal regression of y") == title


def test_a_disc_column_far_from_zero_changes_neither_the_findings_nor_the_check():
    def answers(origin):
        rows = [{"f": level, "year": origin + year} for level in "abc" for year in range(5)]
        fit = exact("y ~ f", rows, np.repeat([0, 1, -1], 5), size=40, disc="year")
        shares = check(fit, CheckOptions(by="f"), LIMITS).items[1]
        return sentences(section(fit, "findings"))[0], [*shares.estimate, *shares.se]

    near, far = answers(0), answers(2000)
    assert far[0] == near[0] and far[1] == pytest.approx(near[1], abs=0.005)


@pytest.mark.parametrize(
    ("cells", "way"), [(([20, 10, 10], [10, 10, 20]), "rises"), (([10, 10, 20], [20, 10, 10]), "falls")]
)
def test_the_report_says_what_was_found_in_probabilities(cells, way):
    page = report(counts(*cells), JOB, LIMITS)
    assert "can be trusted" in page and f"{way} by 25.0 percentage points" in page


def test_the_report_warns_of_a_model_that_the_data_contradict():
    page = report(counts([100, 400, 100], [250, 100, 250], test_parallel=True), JOB, LIMITS)
    assert "read it with care" in page and "can be trusted" not in page
    assert "differ from the real data" in page and "differ between thresholds" in page
    assert "do not settle the direction of b[x]" in page


def test_one_millionaire_does_not_set_the_step_of_income():
    incomes = np.arange(20_000, 60_001, 1000).tolist()
    rows = [{"income": x} for x in [*incomes, 50_000_000]]
    fit = exact("y ~ income", rows, [math.log(2) * (row["income"] / 10_000 - 4) for row in rows])
    meaning = sentences(section(fit, "findings"))[1]
    assert meaning.startswith("For each 10,000 units more of income") and "multiplied by 2" in meaning
    assert fit.result.parameters[-1].odds_ratio_step == 10_000
    found = section(fit, "findings")
    assert "leaves out far outliers of income" in found and ">60,000</text>" in found


def test_age_gets_no_contrast_with_its_own_square_held_fixed():
    ages = np.arange(20, 81, 5)
    rows = [{"age": age, "squared": age**2} for age in ages.tolist()]
    found = sentences(section(exact("y ~ age + squared", rows, np.square((ages - 50) / 20)), "findings"))
    assert found[0].startswith("The data hardly ever change one of age and squared")
    assert not any(map(points, found))


def test_an_interaction_is_a_ratio_of_odds_ratios():
    rows = [{"drug": drug, "sex": sex} for sex in "FM" for drug in ("no", "yes")]
    fit = exact("y ~ drug * sex", rows, [0, 0, 0, math.log(3)], size=10**8)
    assert re.search(r"as a ratio of odds ratios, 2\.99\d* to 3\.00", section(fit, "findings"))


def test_a_weak_effect_among_many_is_said_to_be_within_chance():
    rows = [dict(zip("abcdef", bits, strict=True)) for bits in np.ndindex((2,) * 6)]
    fit = exact("y ~ a + b + c + d + e + f", rows, [row["a"] + 0.06 * row["b"] for row in rows], size=300)
    assert 0.05 / 5 < fit.result.parameters[3].p_value < 0.05
    assert "Among 6 predictors, chance alone could make an effect as clear as that of b." in section(
        fit, "findings"
    )


def test_a_misfit_names_a_long_column_by_the_words_that_are_its_own():
    first, second = (
        f"{'How satisfied were you ' * 5}with the {topic}{' on your visit' * 7}" for topic in ("food", "care")
    )
    rows = [{first: a, second: b} for a in (0, 1) for b in range(5)]
    fit = exact(
        f"y ~ `{first}` + `{second}`", rows, [row[first] - (row[second] - 2) ** 2 / 2 for row in rows]
    )
    assert "care" in sentences(section(fit, "findings"))[0]


def test_the_plot_of_a_three_way_interaction_is_drawn_where_the_effect_is():
    rows = [dict(zip("abc", levels, strict=True)) for levels in product(("no", "yes"), repeat=3)]
    found = section(exact("y ~ a * b * c", rows, [0] * 7 + [2]), "findings")
    assert re.findall(r"With [abc] = (\w+)\.</figcaption>", found) == ["yes"] * 3
