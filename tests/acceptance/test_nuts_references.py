"""Bayesian fits through HTTP, against brms and against published analyses."""

import functools
import math

import numpy as np
import pytest
from scipy import special

from ordfit.inference.diagnostics.convergence import summarise
from ordfit.inference.diagnostics.loo import leave_one_out
from tests.support import published
from tests.support.data import frame, job_body, references
from tests.support.posteriors import (
    assert_loo,
    assert_pointwise_loo,
    assert_posterior,
    draws,
    error_of_difference,
    fetch,
    parameters,
    sampled,
    warnings,
)

CASES = references("nuts")
EITHER_ALGORITHM = pytest.mark.parametrize("algorithm", ["nuts", "auto"])


@pytest.fixture(scope="module")
def jobs(http):
    """Takes a case's id and an algorithm, and samples it once."""
    cached = functools.cache(
        lambda name, algorithm: sampled(http, job_body(CASES[name]), algorithm=algorithm)
    )
    return lambda name, algorithm="nuts": cached(name, algorithm)


def draw_count(job):
    run = job["result"]["diagnostics"]["runs"][-1]
    return run["chains"] * run["draws"]


def assert_published_loo(loo, family, count):
    """The study's draws are taken to be worth as much as those of brms, whose error is known."""
    brms = CASES[f"wine-study-{family}"]["expected"]["loo"]
    mcse = brms["mcse"] * math.sqrt(brms["draws"] / published.WINE_DRAWS + brms["draws"] / count)
    assert_loo(loo, published.WINE_LOO[family] | {"mcse": mcse}, published.ONE_DECIMAL)


@pytest.mark.parametrize("name", CASES)
def test_a_case_states_every_prior_so_that_no_default_enters(jobs, name):
    classes = {parameter.partition("[")[0] for parameter in parameters(jobs(name))}
    assert classes == CASES[name]["request"]["priors"].keys()


@EITHER_ALGORITHM
@pytest.mark.parametrize("name", CASES)
def test_the_posterior_is_that_of_brms(jobs, name, algorithm):
    job, expected = jobs(name, algorithm), CASES[name]["expected"]["parameters"]
    assert job["result"]["diagnostics"]["converged"]
    # The priors that brms had pull wine's slope of temperature by most of a standard error.
    assert set(warnings(job)) <= {"pareto_k", *(["prior_sensitivity"] if "wine" in name else [])}
    assert parameters(job).keys() == expected.keys()
    assert_posterior(parameters(job), expected)


@EITHER_ALGORITHM
@pytest.mark.parametrize("name", CASES)
def test_loo_is_that_of_brms(http, jobs, name, algorithm):
    job, expected = jobs(name, algorithm), CASES[name]["expected"]
    totals, rows = job["result"]["loo"], fetch(http, job, "loo", limit=2000).json()["items"]
    assert_pointwise_loo(rows, expected["reliable_rows"], draw_count(job))

    observations = [row for row in rows for _ in range(row["weight"])]
    elpd, p_loo = (np.array([row[field] for row in observations]) for field in ("elpd", "p_loo"))
    assert [totals["elpd"], totals["se"], totals["p_loo"]] == pytest.approx(
        [elpd.sum(), math.sqrt(len(elpd)) * elpd.std(ddof=1), p_loo.sum()]
    )
    # With a high Pareto k, as some twenty rows of the inhaler data have, neither total has a known error.
    if all(row["reliable"] for row in observations):
        mcse = error_of_difference(expected["loo"], "mcse", draw_count(job))
        assert_loo(totals, expected["loo"] | {"mcse": mcse})


def ordered_draws(values):
    """The study orders its thresholds in both families, so these draws are its posterior."""
    ordered = (np.diff([values[f"threshold[{k}]"] for k in range(1, 5)], axis=0) > 0).all(axis=0)
    return {name: each[ordered] for name, each in values.items()}


@pytest.mark.parametrize("family", ["cumulative", "sratio"])
def test_wine_gives_the_published_posterior(http, jobs, family):
    """The study's half-normal σ is √sd, which makes sd gamma(0.5, 0.5)."""
    values = ordered_draws(draws(http, jobs(f"wine-study-{family}")))
    values["sigma"] = np.sqrt(values["sd[judge,Intercept]"])
    found = {name: summarise(each[None], 1, 0.95).row(0) for name, each in values.items()}
    assert_posterior(found, published.wine_posterior(family))


def test_cumulative_wine_gives_the_published_loo(jobs):
    job = jobs("wine-study-cumulative")
    assert_published_loo(job["result"]["loo"], "cumulative", draw_count(job))


def test_sequential_wine_gives_the_published_loo_on_the_draws_whose_thresholds_are_ordered(http, jobs):
    def totals(values):
        thresholds = np.array([values[f"threshold[{k}]"] for k in range(1, 5)])
        log_p = []
        for row in frame("wine").to_dicts():
            slopes = (
                values.get(f"b[{name}={row[name]}]", 0) for name in ("bottle", "contact", "temperature")
            )
            u = thresholds - sum(slopes) - values[f"r[judge={row['judge']},Intercept]"]
            y = row["rating"] - 1
            log_p.append(special.log_expit(-u[:y]).sum(axis=0) + special.log_expit(u[y : y + 1]).sum(axis=0))
        log_p = np.array(log_p)
        loo = leave_one_out(lambda rows: np.exp(log_p[rows]), lambda rows: log_p[rows], *log_p.shape)
        return {"elpd": loo.elpd.sum(), "se": np.sqrt(72) * loo.elpd.std(ddof=1), "p_loo": loo.p_loo.sum()}

    job = jobs("wine-study-sratio")
    values = draws(http, job)
    everything, ordered = totals(values), ordered_draws(values)
    assert {field: job["result"]["loo"][field] for field in everything} == pytest.approx(everything, rel=1e-6)
    assert_published_loo(totals(ordered), "sratio", len(ordered["threshold[1]"]))


def test_wine_is_more_bitter_when_crushed_warm(jobs):
    warm = parameters(jobs("wine-study-cumulative"))["b[temperature=high]"]
    assert warm["odds_ratio"] == pytest.approx(
        {end: np.exp(warm[end]) for end in ("estimate", "lower", "upper")}
    )
    assert warm["odds_ratio"]["lower"] > 1
    assert f"multiplied by {warm['odds_ratio']['estimate']:.3g}" in warm["meaning"]
