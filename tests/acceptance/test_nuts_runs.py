"""Seeds, careful reruns, and what a run that has not converged says."""

from itertools import pairwise

import numpy as np
import pytest

from tests.support.data import columns
from tests.support.jobs import fit
from tests.support.posteriors import draws, parameters, sampled, warnings

WINE = {"formula": "rating ~ temperature + (1 | judge)", "data": columns("wine")}
# Separated data under vague priors: a wide plain that ends at a cliff, where all but tiny steps diverge.
CLIFF = {
    "formula": "y ~ x",
    "link": "cloglog",
    "data": {"y": [1, 2], "x": [0, 1], "n": [30, 30]},
    "weights": "n",
    "priors": {"b": "normal(0, 100)", "threshold": "normal(0, 100)"},
}


def test_a_seed_fixes_every_number_and_another_changes_them(http):
    first = fit(http, WINE)
    seed = first["result"]["model"]["seed"]
    again, other = sampled(http, WINE, seed), sampled(http, WINE, seed ^ 1)
    for part in ("parameters", "loo", "warnings"):
        assert first["result"][part] == again["result"][part]
    np.testing.assert_equal(draws(http, first), draws(http, again))
    assert parameters(first) != parameters(other)


def test_a_healthy_fit_runs_once_and_accounts_for_itself(http):
    result = sampled(http, WINE, seed=0)["result"]
    diagnostics = result["diagnostics"]
    assert result["model"]["seed"] == 0
    assert diagnostics["converged"]
    assert [(run["chains"], run["draws"]) for run in diagnostics["runs"]] == [(4, 1000)]
    assert diagnostics["max_rhat"] == max(each["rhat"] for each in result["parameters"])
    assert diagnostics["min_ess_tail"] == min(each["ess_tail"] for each in result["parameters"])
    assert len(diagnostics["ebfmi"]) == 4
    assert not result["warnings"]
    assert 0 < result["timings"]["sampling"] + result["timings"]["loo"] <= result["timings"]["total"]
    assert {"ordfit", "cmdstan"} <= result["model"]["versions"].keys()


def test_a_run_that_does_not_converge_is_repeated_with_more_care(http):
    job = sampled(http, CLIFF)
    diagnostics = job["result"]["diagnostics"]
    *earlier, last = runs = diagnostics["runs"]
    assert len(earlier) in (1, 2)
    assert not any(run["converged"] for run in earlier)
    assert all(one["adapt_delta"] < other["adapt_delta"] for one, other in pairwise(runs))
    assert last["divergences"] < earlier[0]["divergences"] / 10
    for field in ("converged", "max_rhat", "divergences"):
        assert diagnostics[field] == last[field]
    assert {len(values) for values in draws(http, job).values()} == {last["chains"] * last["draws"]}


def test_the_callers_settings_are_kept_and_never_retried(http):
    job = fit(http, WINE | {"sampler": {"seed": 1, "chains": 3, "draws": 41, "max_treedepth": 1}})
    diagnostics = job["result"]["diagnostics"]
    assert [(run["chains"], run["draws"], run["max_treedepth"]) for run in diagnostics["runs"]] == [
        (3, 41, 1)
    ]
    assert not diagnostics["converged"]
    assert diagnostics["treedepth_hits"] > 100
    assert {"high_rhat", "low_ess", "treedepth", "group_rhat"} <= warnings(job).keys()


def test_the_shortest_run_gives_nulls_and_says_why(http):
    job = fit(http, WINE | {"sampler": {"seed": 1, "chains": 1, "draws": 10}})
    assert not job["result"]["diagnostics"]["converged"]
    assert job["result"]["diagnostics"]["max_rhat"] is None
    assert all(each["rhat"] is None and each["se"] > 0 for each in parameters(job).values())
    assert "`sampler.draws`" in warnings(job)["undiagnosed"]


@pytest.mark.parametrize("interval", [0.5, 0.99])
def test_intervals_are_quantiles_of_the_stored_draws(http, interval):
    job = sampled(http, WINE | {"interval": interval})
    values = draws(http, job)
    for name, each in parameters(job).items():
        quantiles = np.quantile(values[name], [0.5 - interval / 2, 0.5, 0.5 + interval / 2])
        assert [each["lower"], each["median"], each["upper"]] == pytest.approx(quantiles)
