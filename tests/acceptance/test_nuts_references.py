"""NUTS through HTTP, against brms and against published analyses."""

import numpy as np
import pytest
from scipy import special

from ordfit.stats.diagnostics import summarise
from ordfit.stats.loo import leave_one_out
from tests.support.data import columns, frame, job_body, references
from tests.support.posteriors import (
    assert_loo,
    assert_mean,
    assert_sd,
    draws,
    fetch,
    parameters,
    sampled,
    warnings,
)

CASES = references("nuts")
READING_LEVELS = {"understanding": ["Nothing", "A little", "More or less", "Something", "Everything"]}


def assert_published(parameter, value):
    """A published mean has two decimals, and a Monte Carlo error taken to be that of 2,000 draws."""
    assert_mean(parameter, value, mcse=parameter["se"] / np.sqrt(2000), rounding=0.005)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_posterior_and_loo_are_those_of_brms(http, case):
    job = sampled(http, job_body(case))
    assert job["result"]["diagnostics"]["converged"]
    assert set(warnings(job)) <= {"pareto_k"}
    found = parameters(job)
    assert found.keys() == case["expected"]["parameters"].keys()
    for name, expected in case["expected"]["parameters"].items():
        assert_mean(found[name], expected["estimate"], expected["mcse"])
        assert_sd(found[name], expected["se"], ess=(expected["se"] / expected["mcse"]) ** 2)
    assert_loo(job["result"]["loo"], case["expected"]["loo"])


@pytest.fixture(scope="module")
def wine(http):
    """The rstansequential case study. Its half-normal σ is √sd, which makes sd gamma(0.5, 0.5)."""
    body = {
        "formula": "rating ~ factor(bottle) + contact + temperature + (1 | judge)",
        "data": columns("wine"),
        "levels": {"temperature": ["low", "high"]},
        "priors": {"b": "normal(0, 1)", "threshold": "student_t(3, 0, 10)", "sd": "gamma(0.5, 0.5)"},
        "center": False,
    }
    return {family: sampled(http, body | {"family": family}) for family in ("cumulative", "sratio")}


@pytest.mark.parametrize(
    ("family", "means", "sigma"),
    [
        ("cumulative", [-1.86, 1.09, 3.52, 5.30, 0.18, 1.40, 2.34], 1.05),
        # The study orders its sequential thresholds. Leaving them free lowers the fourth from 4.06 by 0.05.
        ("sratio", [-1.86, 0.87, 2.87, 4.01, 0.03, 1.27, 2.19], 0.99),
    ],
)
def test_wine_gives_the_published_results(http, wine, family, means, sigma):
    job = wine[family]
    names = [
        *(f"threshold[{k}]" for k in range(1, 5)),
        "b[bottle=2]",
        "b[contact=yes]",
        "b[temperature=high]",
    ]
    for name, mean in zip(names, means, strict=True):
        assert_published(parameters(job)[name], mean)
    root = np.sqrt(draws(http, job, parameters="sd")["sd[judge,Intercept]"])
    assert_published(summarise(root[None], 4, 0.95).row(0), sigma)
    assert job["result"]["diagnostics"]["converged"]
    assert set(warnings(job)) <= {"pareto_k"}


def test_cumulative_wine_gives_the_published_loo(wine):
    assert_loo(wine["cumulative"]["result"]["loo"], {"elpd": -87.2, "se": 4.7, "p_loo": 12.2}, rounding=0.05)


def test_sequential_wine_gives_the_published_loo_on_the_draws_whose_thresholds_are_ordered(http, wine):
    """Those draws are the study's posterior. The other 4% cost about 0.2 in elpd."""
    values, data = draws(http, wine["sratio"]), frame("wine")
    thresholds = np.array([values[f"threshold[{k}]"] for k in range(1, 5)])
    log_p = []
    for row in data.to_dicts():
        slopes = (values.get(f"b[{name}={row[name]}]", 0) for name in ("bottle", "contact", "temperature"))
        u = thresholds - sum(slopes) - values[f"r[judge={row['judge']},Intercept]"]
        y = row["rating"] - 1
        log_p.append(special.log_expit(-u[:y]).sum(axis=0) + special.log_expit(u[y : y + 1]).sum(axis=0))

    def totals(log_p):
        loo = leave_one_out(lambda rows: np.exp(log_p[rows]), lambda rows: log_p[rows], *log_p.shape)
        return {"elpd": loo.elpd.sum(), "se": np.sqrt(72) * loo.elpd.std(ddof=1), "p_loo": loo.p_loo.sum()}

    served, everything = wine["sratio"]["result"]["loo"], totals(np.array(log_p))
    assert {field: served[field] for field in everything} == pytest.approx(everything, rel=1e-6)
    ordered = totals(np.array(log_p)[:, (np.diff(thresholds, axis=0) > 0).all(axis=0)])
    assert_loo(served | ordered, {"elpd": -86.6, "se": 4.7, "p_loo": 11.8}, rounding=0.05)


def test_wine_gives_the_published_judge_effects(http, wine):
    effects = fetch(http, wine["cumulative"], "groups").json()["items"]
    assert [effect["name"] for effect in effects] == [f"r[judge={judge},Intercept]" for judge in range(1, 10)]
    for effect, mean in zip(
        effects, [1.45, -0.56, 0.87, -0.07, 0.17, 0.38, -1.71, -0.26, -0.50], strict=True
    ):
        assert_published(effect, mean)


def test_wine_is_more_bitter_when_crushed_warm(wine):
    warm = parameters(wine["cumulative"])["b[temperature=high]"]
    assert warm["odds_ratio"] == pytest.approx(
        {end: np.exp(warm[end]) for end in ("estimate", "lower", "upper")}
    )
    assert warm["odds_ratio"]["lower"] > 1
    assert f"multiplied by {warm['odds_ratio']['estimate']:.3g}" in warm["meaning"]


def test_reading_gives_the_published_results(http):
    job = sampled(
        http,
        {
            "formula": "understanding ~ read",
            "data": columns("reading"),
            "levels": READING_LEVELS,
            "priors": {"threshold": "normal(0, 3)", "b": "normal(0, 1.5)"},
            "predict": [{"read": 0}, {"read": 1}],
        },
    )
    found = parameters(job)
    for parameter, mean in zip(found.values(), [-0.50, 0.50, 2.98, 4.55, 1.50], strict=True):
        assert_published(parameter, mean)
    assert_sd(found["b[read]"], 0.09, rounding=0.005)
    assert [found["b[read]"]["lower"], found["b[read]"]["upper"]] == pytest.approx([1.32, 1.66], abs=0.025)
    assert found["threshold[1]"]["label"] == "Nothing|A little"
    nothing = [item["estimate"][0] for item in fetch(http, job, "predictions").json()["items"]]
    assert nothing == pytest.approx([0.38, 0.12], abs=0.006)
    assert not warnings(job)
