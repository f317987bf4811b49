"""Small inputs on which ordinal tools go wrong, and what must never change a fit, by maximum likelihood."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats

from tests.support.data import columns
from tests.support.jobs import finished, fit, submit
from tests.support.posteriors import parameters

FAMILIES = ("cumulative", "sratio", "cratio", "acat")
MIRRORS = {
    "logit": "logit",
    "probit": "probit",
    "cloglog": "loglog",
    "loglog": "cloglog",
    "cauchit": "cauchit",
}
every_family = pytest.mark.parametrize("family", FAMILIES)
every_model = pytest.mark.parametrize(("family", "link"), list(itertools.product(FAMILIES, MIRRORS)))
T = ([20, 10, 10], [10, 10, 20])
LN2, LN3 = math.log(2), math.log(3)


def table(counts=T, x=(0, 1), codes=(1, 2, 3, 4), **options):
    """A job on a table with a row of counts for each x."""
    data = [
        {"y": code, "x": value, "n": n}
        for value, row in zip(x, counts, strict=True)
        for code, n in zip(codes, row, strict=False)
    ]
    return {"formula": "y ~ x", "data": data, "weights": "n", "method": "ml"} | options


def school(formula="apply ~ pared + gpa", change=None, **options):
    data = columns("gradschool")
    levels = {"apply": ["unlikely", "somewhat likely", "very likely"]}
    return {
        "formula": formula,
        "data": data | (change(data) if change else {}),
        "levels": levels,
        "method": "ml",
    } | options


def field(job, name="estimate"):
    return np.array([parameter[name] for parameter in job["result"]["parameters"]])


def assert_same(job, other):
    for name in ("estimate", "se", "lower", "upper", "p_value"):
        assert field(job, name) == pytest.approx(field(other, name), abs=1e-7)
    assert job["result"]["bic"] == pytest.approx(other["result"]["bic"])


def predicted(http, job, rows):
    return (
        http.post(f"/v1/jobs/{job['id']}/predictions", json={"data": rows}).raise_for_status().json()["items"]
    )


def refusal(http, body):
    response = http.post("/v1/jobs", json=body)
    assert response.status_code == 422, response.text
    return " ".join(error["detail"] for error in response.json()["errors"])


def failure(http, body):
    job = finished(http, submit(http, body))
    assert (job["status"], job["result"], job["attempt"]) == ("failed", None, 1)
    return job["error"]


@pytest.mark.parametrize(("family", "expected"), [("cumulative", [0, LN3, LN3]), ("acat", [LN2, 0, LN2])])
@pytest.mark.parametrize("codes", [(1, 2, 3), (0, 1, 2), (-2, -1, 0), (9, 10, 11)])
def test_response_codes_change_only_the_labels(http, family, expected, codes):
    job = fit(http, table(codes=codes, family=family))
    assert field(job) == pytest.approx(expected, abs=1e-9)
    assert job["result"]["log_likelihood"] == pytest.approx(-120 * LN2)
    assert job["result"]["model"]["categories"] == list(codes)
    assert parameters(job)["threshold[1]"]["label"] == f"{codes[0]}|{codes[1]}"


def test_a_text_response_needs_its_order_and_none_can_be_a_label(http):
    body = table(codes=("None", "medium", "high"))
    assert all(word in refusal(http, body) for word in ("None", "medium", "high", "levels"))
    assert field(fit(http, body | {"levels": {"y": ["None", "medium", "high"]}})) == pytest.approx(
        [0, LN3, LN3], abs=1e-9
    )


@every_family
@pytest.mark.parametrize("empty", [1, 3, 4])
def test_an_empty_category_gets_no_probability_and_is_named(http, family, empty):
    counts = [[0 if code == empty else 10 for code in (1, 2, 3, 4)]] * 2
    job = fit(http, table(counts, family=family, levels={"y": [1, 2, 3, 4]}))
    assert predicted(http, job, [{"x": 1}])[0]["estimate"] == pytest.approx(np.array(counts[0]) / 30)
    [warning] = job["result"]["warnings"]
    assert f"category {empty}" in warning["message"]


@every_family
def test_counts_order_missing_values_and_zero_weights_change_nothing(http, family):
    body = table(family=family)
    plain = fit(http, body)
    expanded = [{"y": row["y"], "x": row["x"]} for row in body["data"] for _ in range(row["n"])]
    np.random.default_rng(1).shuffle(expanded)
    assert_same(fit(http, body | {"data": expanded, "weights": None}), plain)
    assert_same(fit(http, body | {"data": [*body["data"], {"y": 1, "x": 1e6, "n": 0}]}), plain)

    holed = body | {"data": [*body["data"], *({"y": y, "x": 1, "n": 1} for y in (None, "", None))]}
    assert "missing" in refusal(http, holed)
    dropped = fit(http, holed | {"missing": "drop"})
    assert_same(dropped, plain)
    assert dropped["result"]["model"]["dropped_rows"] == 3


def test_large_units_and_a_distant_origin_give_the_exact_answer(http):
    assert field(fit(http, table(x=(2e6, 3e6)))) == pytest.approx([2 * LN3, 3 * LN3, 1.098612e-6], rel=1e-6)
    job = fit(http, table(x=(10, 11), family="acat"))
    assert field(job)[:2] == pytest.approx([7.624619, 6.931472], abs=1e-6)
    assert predicted(http, job, [{"x": 10}])[0]["estimate"] == pytest.approx([0.5, 0.25, 0.25])


@every_model
def test_units_change_no_probability_and_scale_the_slope(http, family, link):
    plain = fit(http, table(family=family, link=link))
    moved = fit(http, table(x=(1e12, 1e12 + 1e6), family=family, link=link))
    for name in ("estimate", "se", "lower", "upper"):
        assert field(moved, name)[-1] * 1e6 == pytest.approx(field(plain, name)[-1])
    (one,), (other,) = predicted(http, plain, [{"x": 0}]), predicted(http, moved, [{"x": 1e12}])
    assert sum(one["estimate"]) == pytest.approx(1, abs=1e-12)
    assert other["estimate"] == pytest.approx(one["estimate"], abs=1e-8)
    assert other["se"] == pytest.approx(one["se"], rel=1e-4)


@every_family
def test_the_origin_of_a_cs_or_disc_column_changes_no_probability(http, family):
    def at(origin):
        def change(data):
            return {name: [value + origin for value in data[name]] for name in ("gpa", "private")}

        job = fit(http, school("apply ~ pared + gpa + cs(private)", change, family=family, disc="gpa"))
        return job, predicted(http, job, [{"pared": "grad", "gpa": origin + 3.6, "private": origin}])[0]

    (near, one), (far, other) = at(0), at(100)
    assert far["result"]["log_likelihood"] == pytest.approx(near["result"]["log_likelihood"], abs=1e-8)
    assert (field(far)[-1], field(far, "se")[-1]) == pytest.approx((field(near)[-1], field(near, "se")[-1]))
    assert other["estimate"] == pytest.approx(one["estimate"], abs=1e-8)
    assert other["se"] == pytest.approx(one["se"], rel=1e-4)


def test_a_disc_column_too_distant_to_state_the_estimates_is_named(http):
    body = school(change=lambda data: {"day": [value + 1e7 for value in data["gpa"]]}, disc="day")
    error = failure(http, body)
    assert '"day"' in error["message"]
    assert "scale()" in error["message"]


@every_model
@pytest.mark.parametrize(
    ("counts", "formula"),
    [
        (([5, 5, 0], [0, 0, 10]), "y ~ x"),
        (([5, 5, 5], [0, 0, 10]), "y ~ x"),
        (([5, 5, 5], [0, 0, 10]), "y ~ cs(x)"),
    ],
)
def test_separation_with_no_finite_slope_fails_and_names_the_term(http, family, link, counts, formula):
    error = failure(http, table(counts, family=family, link=link, formula=formula))
    assert error["code"] == "separation"
    assert '"x"' in error["message"]


@pytest.mark.parametrize("link", MIRRORS)
@pytest.mark.parametrize("counts", [[0, 10, 0], [6, 0, 9], [0, 6, 9]])
def test_a_discrimination_that_runs_off_fails_and_names_the_term(http, link, counts):
    error = failure(http, table(([10, 10, 10], counts), link=link, disc="x"))
    assert error["code"] == "separation"
    assert '"x" in `disc`' in error["message"]


@pytest.mark.parametrize(
    ("formula", "names"), [("y ~ x + z", '"x" and "z"'), ("y ~ x + one", "one"), ("y ~ x + cs(x)", "cs(x)")]
)
def test_dependent_columns_are_refused_by_name(http, formula, names):
    data = [row | {"z": 1 - row["x"], "one": "same"} for row in table()["data"]]
    assert names in refusal(http, table(formula=formula, data=data))


@pytest.mark.parametrize("link", MIRRORS)
def test_a_new_row_at_which_the_curves_cross_is_flagged(http, link):
    job = fit(http, table(([10, 20, 10], [18, 4, 18]), formula="y ~ cs(x)", link=link))
    seen, beyond = predicted(http, job, [{"x": 1}, {"x": 2}])
    assert seen["estimate"] == pytest.approx([0.45, 0.1, 0.45])
    assert (seen["crossing"], beyond["crossing"]) == (False, True)
    assert min(beyond["estimate"] + beyond["lower"]) >= 0


@pytest.mark.parametrize(
    ("counts", "x"),
    [(([10, 20, 10], [18, 0, 18]), (0, 1)), (([10, 20, 10], [18, 4, 18], [1, 0, 1]), (0, 1, 2))],
)
def test_a_maximum_where_the_thresholds_meet_fails_and_suggests_a_sequential_family(http, counts, x):
    error = failure(http, table(counts, x, formula="y ~ cs(x)"))
    assert error["code"] == "cs_boundary"
    assert all(word in error["message"] for word in ('"x"', "category 2", "sratio"))


def test_the_discrimination_is_one_at_the_reference(http):
    job = fit(http, table(disc="x"))
    assert field(job) == pytest.approx([0, LN3, LN3, 0], abs=1e-9)
    assert predicted(http, job, [{"x": 0}])[0]["se"][0] == pytest.approx(0.079057, abs=1e-6)
    assert parameters(job)["b[x]"]["odds_ratio"] is None
    data = [row | {"z": 1 - row["x"], "one": 1} for row in table()["data"]]
    assert "constant" in refusal(http, table(data=data, disc="one"))
    assert "dependent" in refusal(http, table(data=data, disc="x + z"))


@every_family
def test_two_categories_are_logistic_regression(http, family):
    job = fit(http, table(([30, 10], [10, 30]), family=family, interval=0.9, test_parallel=True))
    threshold, slope = job["result"]["parameters"]
    assert (threshold["estimate"], slope["estimate"], slope["se"]) == pytest.approx(
        (LN3, 2.197225, 0.516398), abs=1e-6
    )
    assert threshold["upper"] == pytest.approx(LN3 + stats.norm.ppf(0.95) * math.sqrt(1 / 30 + 1 / 10))
    assert "two categories" in job["result"]["parallel_test"][0]["reason"]
    assert predicted(http, job, [{"x": 1}])[0]["estimate"] == pytest.approx([0.25, 0.75])


def test_odd_names_come_back_unchanged_and_distinct(http):
    levels = ["a b", "a.b", "ab", "Größe"]
    data = [
        {"pain score": y, "dose (mg)": level, "n": 5 + y * shift}
        for shift, level in enumerate(levels)
        for y in (1, 2, 3)
    ]
    job = fit(http, table(formula="`pain score` ~ `dose (mg)`", data=data, levels={"dose (mg)": levels}))
    assert list(parameters(job))[2:] == [f"b[dose (mg)={level}]" for level in levels[1:]]
    assert 'dose (mg) "Größe" rather than "a b"' in job["result"]["parameters"][-1]["meaning"]


def test_one_new_row_is_predicted_as_in_a_larger_call_and_an_unseen_level_is_refused(http):
    job = fit(http, table(formula="y ~ factor(x)"))
    (alone,) = predicted(http, job, [{"x": 1}])
    assert alone["estimate"] == pytest.approx([0.25, 0.25, 0.5])
    assert predicted(http, job, [{"x": 0}, {"x": 1}])[1]["se"] == pytest.approx(alone["se"])
    assert http.post(f"/v1/jobs/{job['id']}/predictions", json={"data": [{"x": 2}]}).status_code == 422


@pytest.mark.parametrize("family", ["cumulative", "acat"])
@pytest.mark.parametrize("link", MIRRORS)
def test_reversing_the_levels_and_mirroring_the_link_mirrors_the_fit(http, family, link):
    body = school(family=family, link=link, disc="private")
    job = fit(http, body)
    mirrored = fit(http, body | {"link": MIRRORS[link], "levels": {"apply": body["levels"]["apply"][::-1]}})
    order, signs = [1, 0, 2, 3, 4], [-1, -1, -1, -1, 1]
    assert field(mirrored)[order] * signs == pytest.approx(field(job))
    assert field(mirrored, "se")[order] == pytest.approx(field(job, "se"), rel=1e-5)
    assert -field(mirrored, "upper")[2:4] == pytest.approx(field(job, "lower")[2:4])


@pytest.mark.parametrize("link", MIRRORS)
def test_cratio_is_sratio_with_the_link_mirrored(http, link):
    assert_same(
        fit(http, school(family="cratio", link=link)), fit(http, school(family="sratio", link=MIRRORS[link]))
    )


def test_three_outlying_values_do_not_hold_a_cauchit_slope_at_zero(http):
    body = {"formula": "y ~ x", "data": columns("outliers"), "link": "cauchit", "method": "ml"}
    job = fit(http, body | {"missing_values": {"x": []}})
    assert parameters(job)["b[x]"]["estimate"] == pytest.approx(1.7253, abs=1e-4)
    assert job["result"]["log_likelihood"] == pytest.approx(-544.039, abs=1e-3)
    assert job["result"]["warnings"] == []
