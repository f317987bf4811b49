"""Survey designs: errors by linearisation, what leaves them unchanged, and the designs that are refused."""

import numpy as np
import pytest
from scipy import stats

from ordfit.analysis.checks.misfit import misfit
from ordfit.analysis.checks.predictive import CheckOptions, check
from ordfit.inference.linearisation import SamplingUnits
from ordfit.likelihood.pointwise import log_likelihood
from ordfit.model.parameters import unflatten
from ordfit.results.storage.design_format import decode_design, encode_design
from tests.support import requests
from tests.support.data import columns
from tests.support.fits import LIMITS, by_ml
from tests.support.ml import every_model
from tests.survey_coverage import SURVEY, sample

DATA = sample(24, 3, np.random.default_rng(1))
ROWS = len(DATA["y"])


def fitted(formula="y ~ x + arm", data=DATA, survey=SURVEY, **fields):
    return by_ml({"formula": formula, "data": data, "survey": survey, **fields})


def figures(fit):
    return np.array([[p.estimate, p.se, p.lower, p.upper, p.p_value] for p in fit.result.parameters])


def codes(fit):
    return [warning.code for warning in fit.result.warnings]


def with_entry(name, value, row=4):
    return DATA | {name: [*DATA[name][:row], value, *DATA[name][row + 1 :]]}


def textbook_variance(weighted):
    """Of the total of (rows, values): in each stratum, n times the covariance of its clusters' totals."""
    stratum, cluster = np.array(DATA["stratum"]), np.array(DATA["cluster"])
    totals = [[weighted[cluster == c].sum(axis=0) for c in set(cluster[stratum == h])] for h in set(stratum)]
    return sum(len(own) * np.cov(np.transpose(own)) for own in totals)


@pytest.mark.parametrize("vast", [1e6, 1e12])
def test_one_vast_weight_is_not_taken_for_separation(vast):
    """With a slope for each of two arms and two categories, the estimates are logits of weighted shares."""
    y, arm, weight = [1, 0, 0, 1] * 10, [0] * 20 + [1] * 20, [vast] + [1] * 39
    fit = fitted("y ~ arm", {"y": y, "arm": arm, "w": weight}, {"weights": "w"}, missing_values={"w": []})
    log_odds = np.log((vast + 9) / 10)  # in the first arm, and 0 in the second
    assert figures(fit)[:, 0] == pytest.approx([-log_odds, -log_odds], rel=1e-6)


@every_model
def test_the_covariance_is_the_sandwich_of_numerical_derivatives(family, link):
    fit = fitted("y ~ x + cs(arm)", family=family, link=link, disc="x")
    design, [estimate], weights = fit.design, fit.draws, np.array(DATA["w"])
    steps = 1e-4 * np.eye(len(estimate))

    def scores(point):
        points = unflatten(fit.model, np.vstack([point + steps, point - steps]))
        up, down = np.hsplit(
            log_likelihood(fit.model.structure, points, design.cells)[design.cell_of_kept], 2
        )
        return weights[:, None] * (up - down) / 2e-4

    hessian = [(scores(estimate + step) - scores(estimate - step)).sum(axis=0) / 2e-4 for step in steps]
    bread, root = np.linalg.inv(hessian), fit.covariance_root
    assert scores(estimate).sum(axis=0) == pytest.approx(0, abs=1e-3)
    expected = bread @ textbook_variance(scores(estimate)) @ bread
    scale = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    assert root @ root.T / scale == pytest.approx(expected / scale, abs=1e-4)


def test_a_domains_variance_keeps_the_clusters_that_it_lacks():
    design, x = fitted().design, np.array(DATA["x"])
    domain = (np.array(DATA["cluster"]) < 7).astype(np.int64)
    expected = [textbook_variance(design.row_counts * x * (domain == d)) for d in (0, 1)]
    assert SamplingUnits(design).variances(x[None], domain, 2)[0] == pytest.approx(expected)


@pytest.mark.parametrize("factor", [1e-200, 0.003, 7e11])
def test_the_scale_of_the_weights_changes_nothing(factor):
    formula = "y ~ ns(x, 3) + scale(arm) + poly(stratum, 2)"
    one = fitted(formula, test_parallel=True)
    other = fitted(formula, DATA | {"w": [w * factor for w in DATA["w"]]}, test_parallel=True)
    assert other.result == one.result
    assert misfit(other) == misfit(one)
    options = CheckOptions(by="x", draws=50)
    assert check(other, options, LIMITS) == check(one, options, LIMITS)


def test_equal_weights_give_the_unweighted_knots_and_estimates():
    formula, data = "y ~ ns(x, 3) + scale(arm)", DATA | {"w": [44.21] * ROWS}
    assert figures(fitted(formula, data))[:, 0] == pytest.approx(figures(fitted(formula, survey=None))[:, 0])


def test_a_far_origin_costs_no_digits():
    far = fitted(data=DATA | {"x": [x + 1e8 for x in DATA["x"]]})
    assert figures(far)[-2:] == pytest.approx(figures(fitted())[-2:], rel=1e-5)


@pytest.mark.parametrize("survey", [SURVEY, {"weights": "w", "strata": "stratum"}])
def test_counts_are_repeated_rows(survey):
    counts = np.arange(ROWS) % 3
    repeated = {name: np.repeat(values, counts).tolist() for name, values in DATA.items()}
    expected = figures(fitted(data=repeated, survey=survey))
    assert figures(fitted(data=DATA | {"n": counts.tolist()}, survey=survey, weights="n")) == pytest.approx(
        expected
    )
    wide = DATA | {f"n{k}": (counts * (np.array(DATA["y"]) == k)).tolist() for k in range(4)}
    assert figures(fitted("cbind(n0, n1, n2, n3) ~ x + arm", wide, survey)) == pytest.approx(expected)


def test_a_weight_of_zero_is_a_domain_as_a_dropped_row_is():
    outside = np.array(DATA["cluster"]) < 5
    without_x = DATA | {"x": np.where(outside, None, DATA["x"]).tolist()}
    dropped = fitted(data=without_x, missing="drop")
    zero = fitted(data=without_x | {"w": np.where(outside, 0, DATA["w"]).tolist()})
    removed = fitted(data={name: np.array(values)[~outside].tolist() for name, values in DATA.items()})
    assert figures(zero) == pytest.approx(figures(dropped))
    assert (zero.result.model.dropped_rows, zero.result.model.survey.df) == (0, 16)
    assert figures(zero)[:, 1] != pytest.approx(figures(removed)[:, 1], rel=1e-3)


def test_a_row_that_separation_sets_apart_is_as_one_of_weight_zero():
    row = DATA["y"].index(3)
    apart = fitted("y ~ x + alone", DATA | {"alone": [index == row for index in range(ROWS)]})
    without = fitted("y ~ x", with_entry("w", 0, row))
    assert apart.result.parameters[-1].infinite == "+"
    assert figures(apart)[:-1].astype(float) == pytest.approx(figures(without))


def test_labels_may_be_text_and_repeat_across_strata():
    labelled = DATA | {"stratum": ["abc"[h] for h in DATA["stratum"]]}
    labelled["cluster"] = [f"PSU {c // 3}" for c in DATA["cluster"]]
    fit = fitted(data=labelled)
    assert figures(fit) == pytest.approx(figures(fitted()))
    stored = decode_design(encode_design(fit.design))
    assert stored.model.survey == fit.model.survey
    assert stored.cells.counts == pytest.approx(fit.design.cells.counts)


def test_an_fpc_is_a_population_or_a_fraction():
    errors = figures(fitted())[:, 1] * np.sqrt(1 - 8 / 32)
    for value in (32, 0.25):
        fit = fitted(data=DATA | {"n": [value] * ROWS}, survey=SURVEY | {"fpc": "n"})
        assert figures(fit)[:, 1] == pytest.approx(errors)


def test_a_cluster_that_was_certain_may_be_alone_in_its_stratum():
    alone = np.array(DATA["cluster"]) == 0
    data = DATA | {
        "stratum": np.where(alone, 9, DATA["stratum"]).tolist(),
        "n": np.where(alone, 1, 99).tolist(),
    }
    assert fitted(data=data, survey=SURVEY | {"fpc": "n"}).result.model.survey.df == 24 - 4


def test_a_dot_leaves_out_the_designs_columns():
    assert [column.name for column in fitted("y ~ .").model.b] == ["x", "arm"]


def test_parallel_slopes_get_the_wald_test_of_r():
    """regTermTest of k:product, in svyglm's logistic regression of going on past each category k."""
    fit = fitted(
        "sureness ~ product", columns("soup"), {"cluster": "respondent"}, family="sratio", test_parallel=True
    )
    [test] = fit.result.parallel_test
    assert (test.statistic, test.df) == (pytest.approx(8.002210274), 4)
    assert test.p_value == pytest.approx(stats.f.sf(8.002210274 * 181 / (184 * 4), 4, 181))


def test_few_clusters_get_a_warning_and_no_test_wider_than_the_design():
    data = DATA | {"cluster": [c % 2 for c in DATA["cluster"]]}
    fit = fitted("y ~ x", data, {"cluster": "cluster"}, test_parallel=True)
    assert codes(fit) == ["few_clusters"]
    assert "too few clusters" in fit.result.parallel_test[0].reason


def test_a_level_within_one_cluster_gets_a_warning():
    data = DATA | {"site": ["odd" if c == 3 else "main" for c in DATA["cluster"]]}
    assert codes(fitted("y ~ x + site", data)) == ["level_in_one_cluster"]


def test_without_clusters_a_level_of_one_observation_gets_that_warning():
    alone = list(DATA["y"]).index(sorted(set(DATA["y"]))[1])
    data = DATA | {"site": ["odd" if row == alone else "main" for row in range(ROWS)]}
    assert codes(fitted("y ~ x + site", data, {})) == ["level_in_one_cluster"]
    assert codes(fitted("y ~ x + site", data | {"n": [2] * ROWS}, {}, weights="n")) == []


def test_checks_do_not_take_clustering_for_misfit():
    """Twenty copies of each row are no more evidence than one, if they are one cluster."""
    once = DATA | {"row": list(range(ROWS))}
    copies = {name: np.repeat(values, 20).tolist() for name, values in once.items()}
    one, many = (fitted(data=data, survey={"weights": "w", "cluster": "row"}) for data in (once, copies))
    assert misfit(fitted(data=copies, survey=None)).tests[0].adjusted_p_value < 1e-6
    assert misfit(many).tests[0].adjusted_p_value > 0.05
    first, second = (check(fit, CheckOptions(by="arm", draws=400), LIMITS) for fit in (one, many))
    assert second.overall.se == pytest.approx(first.overall.se, rel=0.15)
    assert second.items[0].se == pytest.approx(first.items[0].se, rel=0.15)
    assert second.items[0].observations == 20 * DATA["arm"].count(0)


def test_checks_find_a_real_misfit():
    fit = fitted(
        data=DATA | {"x": [x if y < 2 else 3 * x for x, y in zip(DATA["x"], DATA["y"], strict=True)]}
    )
    worst = misfit(fit).tests[0]
    assert worst.adjusted_p_value < 0.001 and worst.subjects == ("x",)


FPC = {"survey": SURVEY | {"fpc": "n"}}


@pytest.mark.parametrize(
    ("data", "fields", "pointer", "words"),
    [
        (DATA, {"method": "nuts"}, "/survey", '"method": "ml"'),
        (DATA, {"survey": {"cluster": "clustre"}}, "/survey/cluster", 'Did you mean "cluster"'),
        (with_entry("w", -1.0), {}, "/data/w/4", "is negative in row 5"),
        (with_entry("w", None), {"missing": "drop"}, "/data/w/4", "the weight 0"),
        (with_entry("w", -9), {"missing_values": {"w": [-9]}}, "/data/w/4", "is missing in row 5"),
        (with_entry("w", "heavy"), {}, "/data/w/4", "are numbers"),
        (DATA | {"w": [0] * ROWS}, {}, "/data", "has weight 0"),
        (with_entry("cluster", None), {"missing": "drop"}, "/data/cluster/4", "fill it in"),
        (with_entry("stratum", None), {}, "/data/stratum/4", "fill it in"),
        (with_entry("stratum", 7), {}, "/survey/strata", "only one cluster in stratum 7"),
        (
            with_entry("stratum", 7),
            {"survey": {"strata": "stratum"}},
            "/survey/strata",
            "only one observation",
        ),
        (DATA | {"cluster": [1] * ROWS}, {"survey": {"cluster": "cluster"}}, "/survey", "lie in one cluster"),
        (DATA | {"n": [5] * ROWS}, FPC, "/data/n/0", "below the number of clusters"),
        (DATA | {"n": [0] * ROWS}, FPC, "/data/n/0", "not positive"),
        (DATA | {"n": [50] + [60] * (ROWS - 1)}, FPC, "/data/n/0", "one value for each stratum"),
        (DATA | {"n": [8] * ROWS}, FPC, "/survey/fpc", "whole population"),
        (DATA, {"weights": "w"}, "/weights", "`survey.weights` alone"),
        (DATA, {"survey": {"cluster": "y"}}, "/survey", "is the response"),
        (DATA, {"formula": "y ~ x + (1 | cluster)"}, "/survey", "`survey.cluster`"),
    ],
)
def test_a_faulty_design_is_refused_with_advice(data, fields, pointer, words):
    body = {"formula": "y ~ x", "method": "ml", "survey": SURVEY} | fields
    faults = requests.refusal(data=data, **body).faults
    assert any(fault.pointer == pointer and words in fault.detail for fault in faults), faults
