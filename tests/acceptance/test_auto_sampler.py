"""`sampler.algorithm` `auto` through HTTP. The reference cases and the modes are tested beside NUTS."""

import numpy as np
import pytest

from tests.support.data import columns
from tests.support.jobs import fit
from tests.support.posteriors import assert_loo, assert_posterior, draws, fetch, parameters, sampled, warnings


def simulated(people, rows_each, sd=0.0, slope_sd=0.0):
    random, person = np.random.default_rng(7), np.repeat(np.arange(people), rows_each)
    x, dose = random.normal(size=len(person)), random.integers(3, size=len(person))
    by_person = random.normal(0, [sd, slope_sd], (people, 2))[person]
    latent = by_person[:, 0] + (0.8 + by_person[:, 1]) * x + 0.7 * dose + random.logistic(size=len(x))
    data = {"y": np.digitize(latent, [-1, 0.5, 2]), "x": x + 3, "dose": dose, "person": person}
    return {name: values.tolist() for name, values in data.items()}


PLAIN = {"formula": "y ~ x", "data": simulated(600, 1)}
BODIES = {
    "monotonic, with disc": {"formula": "y ~ x + mo(dose)", "disc": "dose", "data": simulated(3000, 1)},
    "cs": {"formula": "y ~ cs(x) + dose", "family": "acat", "link": "probit", "data": simulated(500, 1)},
    "intercepts": {"formula": "y ~ x + dose + (1 | person)", "data": simulated(200, 4, 1.5)},
    "slopes": {"formula": "y ~ x + dose + (1 + x | person)", "data": simulated(60, 25, 1.5, 1)},
}


@pytest.fixture(scope="module")
def job(http):
    return sampled(http, PLAIN, algorithm="auto")


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_metropolis_chains_give_the_posterior_that_nuts_does(http, body):
    auto, nuts = (sampled(http, body, algorithm=name) for name in ("auto", "nuts"))
    assert [one["result"]["diagnostics"]["algorithm"] for one in (auto, nuts)] == ["metropolis", "nuts"]
    assert auto["result"]["diagnostics"]["converged"]
    assert_posterior(parameters(auto), parameters(nuts))
    assert_loo(auto["result"]["loo"], nuts["result"]["loo"])
    if "person" in body["formula"]:
        found, expected = (
            dict(enumerate(fetch(http, one, "groups", limit=20).json()["items"])) for one in (auto, nuts)
        )
        assert_posterior(found, expected)


def test_the_result_says_what_ran_and_how_it_fared(http, job):
    found, slope = job["result"]["diagnostics"], draws(http, job)["b[x]"]
    assert (found["algorithm"], found["fallback"], found["divergences"]) == ("metropolis", None, 0)
    assert found["acceptance_rate"] == pytest.approx(np.mean(np.diff(slope) != 0), abs=0.02)
    assert found["proposal_pareto_k"] < 0.7
    assert [(run["chains"], run["draws"], run["adapt_delta"]) for run in found["runs"]] == [(4, 1000, None)]
    assert "cmdstan" not in job["result"]["model"]["versions"]


def test_the_seed_and_the_length_are_the_callers(http, job):
    assert parameters(sampled(http, PLAIN, algorithm="auto")) == parameters(job)
    other = fit(http, PLAIN | {"sampler": {"algorithm": "auto", "chains": 3, "draws": 501}})
    assert other["result"]["diagnostics"]["algorithm"] == "metropolis"
    assert len(draws(http, other)["b[x]"]) == 1503


def test_what_follows_a_fit_works_without_trajectories(http, job):
    report = fetch(http, job, "report").text
    assert "independence Metropolis" in report and "No-U-Turn" not in report and "diverged" not in report
    assert fetch(http, job, "plots/trace").content and fetch(http, job, "draws", format="netcdf").content
    energy = http.get(f"/v1/jobs/{job['id']}/plots/energy")
    assert energy.status_code == 422 and "Only NUTS has an energy" in energy.text


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ({"formula": "y ~ s(x, k = 5)", "data": simulated(200, 1)}, "The model has a smooth."),
        (
            PLAIN | {"sampler": {"algorithm": "auto", "draws": 50, "seed": 1}},
            "A trial of Metropolis chains mixed too slowly.",
        ),
    ],
)
def test_nuts_takes_over_with_the_draws_that_it_would_have_made_anyway(http, body, reason):
    auto = sampled(http, body, algorithm="auto")
    assert (auto["result"]["diagnostics"]["algorithm"], auto["result"]["diagnostics"]["fallback"]) == (
        "nuts",
        reason,
    )
    settings = body.get("sampler", {"seed": 1}) | {"algorithm": "nuts"}
    assert parameters(auto) == parameters(fit(http, body | {"sampler": settings}))


def test_only_a_slow_fit_by_nuts_is_told_of_it(http):
    wine = {"formula": "rating ~ contact", "data": columns("wine")}
    large = {"formula": "y ~ x + dose", "data": simulated(40_000, 1)}
    assert "faster_sampler" not in warnings(sampled(http, wine))
    slow = sampled(http, large)
    assert list(warnings(slow)) == ["faster_sampler"]
    assert "can be trusted" in fetch(http, slow, "report").text
    assert not warnings(sampled(http, large, algorithm="auto"))
