"""Metropolis chains are exact however poor their proposal or their lattice, and give up where they should."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from ordfit.inference.diagnostics.convergence import summarise
from ordfit.inference.metropolis.chains import run_chains
from ordfit.inference.metropolis.level_integrals import Lattice
from ordfit.inference.metropolis.pilot import Unsuited, run_pilot
from ordfit.inference.metropolis.target import LogPosterior
from ordfit.inference.posterior.density import PosteriorDensity
from ordfit.inference.posterior.draws import RunLength
from ordfit.inference.posterior.modes import find_modes
from tests.support.posteriors import ERRORS, assert_distribution
from tests.support.stan import design_of

LENGTH = RunLength(4, 2500, 0)


def pilot_of(data, **request):
    density = PosteriorDensity.of(design_of(data, **request))
    return run_pilot(density, find_modes(density), np.random.default_rng(1), map)


def sample(pilot, length=LENGTH):
    return run_chains(pilot, length, np.random.default_rng(2), map)


def assert_draws(values, cdf):
    summary = summarise(np.array([values], float), LENGTH.chains, 0.95)
    assert_distribution(values, cdf, min(summary.ess_bulk[0], summary.ess_tail[0]))


@pytest.mark.parametrize(("shift", "width"), [(0, 1), (0.6, 1.5)], ids=["fitted", "spoiled"])
def test_a_dirichlet_prior_gives_the_conjugate_posterior(shift, width):
    counts = np.array([9, 3, 14, 6])
    data = {"y": np.arange(4), "n": counts}
    pilot = pilot_of(data, formula="y ~ 1", weights="n", priors={"threshold": "dirichlet(1.5)"})
    proposal = pilot.proposal
    spoiled = replace(
        proposal, centre=proposal.centre + shift * proposal.root[:, 0], root=width * proposal.root
    )
    thresholds = sample(replace(pilot, proposal=spoiled)).parameters.thresholds
    shares = np.diff(special.expit(thresholds), prepend=0, append=1)
    for share, count in zip(shares.T, counts + 1.5, strict=True):
        assert_draws(share, stats.beta(count, counts.sum() + 6 - count).cdf)


def binary_panel(people=60, rows=4):
    random, person = np.random.default_rng(4), np.repeat(np.arange(people), rows)
    y = 1.5 * random.normal(size=people)[person] + random.logistic(size=len(person)) > 0.4
    return {"y": y.astype(int), "g": person}


def tabulated(grid, probabilities):
    return lambda values: np.interp(values, grid, np.cumsum(probabilities) - probabilities / 2)


@pytest.mark.parametrize("lattice", [None, Lattice(2, (1,), 1.1)], ids=["chosen", "two nodes"])
def test_an_sd_and_the_effects_have_the_posterior_of_numerical_integration(lattice):
    data = binary_panel()
    pilot = pilot_of(
        data, formula="y ~ 1 + (1 | g)", priors={"threshold": "normal(0, 2)", "sd": "gamma(3, 2)"}
    )
    pilot.target.lattices = (lattice,) if lattice else pilot.target.lattices
    (group,) = sample(pilot).parameters.groups

    sd, threshold, effect = np.linspace(0.2, 4, 96), np.linspace(-1.5, 2.5, 61), np.linspace(-14, 14, 561)
    high, sums = special.expit(effect - threshold[:, None]), np.bincount(data["g"], data["y"]).astype(int)
    by_sum = np.array([high**k * (1 - high) ** (4 - k) for k in range(5)])  # (sums, thresholds, effects)
    effect_prior = stats.norm.pdf(effect[:, None], 0, sd)
    integrals = by_sum @ effect_prior  # (sums, thresholds, SDs)
    log_prior = stats.norm(0, 2).logpdf(threshold)[:, None] + stats.gamma(3, scale=1 / 2).logpdf(sd)
    joint = special.softmax(np.log(integrals)[sums].sum(axis=0) + log_prior)
    assert_draws(group.sd[:, 0], tabulated(sd, joint.sum(axis=0)))
    for k in (0, 2, 4):
        marginal = (by_sum[k] * ((joint / integrals[k]) @ effect_prior.T)).sum(axis=0)
        first, second = group.effects[np.flatnonzero(sums == k)[:2], 0]
        assert_draws(first, tabulated(effect, marginal))
        assert_draws(second, tabulated(effect, marginal))
        assert abs((first > second).mean() - 0.5) < ERRORS * 0.5 / np.sqrt(1000)


@pytest.mark.parametrize("bar", ["|", "||"])
def test_the_likelihood_of_two_coefficients_is_estimated_without_bias(bar):
    random, g = np.random.default_rng(1), np.repeat(np.arange(3), 6)
    x, y = np.tile(np.linspace(-1, 1, 6), 3), random.integers(2, size=18)
    priors = {"threshold": "flat", "sd": "exponential(1)"} | ({"cor": "lkj(3)"} if bar == "|" else {})
    design = design_of({"y": y, "x": x, "g": g}, formula=f"y ~ 1 + (1 + x {bar} g)", priors=priors)
    density = PosteriorDensity.of(design)
    target = LogPosterior(density, find_modes(density)[0])
    target.lattices = (Lattice(5, (1, 3), 1.2),)

    def reported(point):
        values = target.coordinates.values(point[None])
        return np.concatenate([values.theta[0], np.exp(values.covariance[0, :2]), np.tanh(point[3:])])

    def exact(point):
        threshold, *sds, cor = [*reported(point), 0][:4]
        jacobian = [(reported(point + step) - reported(point - step)) for step in 1e-5 * np.eye(len(point))]
        nodes, weights = special.roots_hermitenorm(60)
        a, b = nodes[:, None], nodes
        effects = sds[0] * a + 0 * b, sds[1] * (cor * a + np.sqrt(1 - cor**2) * b)
        eta = effects[0][..., None] + effects[1][..., None] * x - threshold
        by_level = special.expit(np.where(y, eta, -eta)).reshape(60, 60, 3, 6).prod(axis=3)
        likelihood = np.log(np.einsum("a,b,abj->j", weights, weights, by_level)).sum()
        return likelihood - sum(sds) + 2 * np.log(1 - cor**2) + np.linalg.slogdet(jacobian)[1]

    points = np.array([[0.2, 0.5, -0.3, 0.7], [-0.5, -0.4, 0.8, -0.4]])[:, : 4 if bar == "|" else 3]
    estimates = target(points.repeat(20_000, axis=0), random, map).log_density.reshape(2, -1)
    ratios = np.exp(estimates - np.array([[exact(point)] for point in points]))
    ratios /= ratios[0].mean()
    error = np.sqrt(ratios.var(axis=1).sum() / 20_000)
    assert 1e-4 < error < 5e-3  # the lattice is coarse enough for a bias to show
    assert ratios[1].mean() == pytest.approx(1, abs=ERRORS * error)


def test_the_draws_do_not_depend_on_the_order_in_which_the_cores_work():
    def backwards(function, items):
        return [function(item) for item in reversed(items)][::-1]

    pilot = pilot_of(binary_panel(400), formula="y ~ 1 + (1 | g)")
    one, other = (
        run_chains(pilot, RunLength(2, 300, 0), np.random.default_rng(1), each).parameters.groups[0].effects
        for each in (map, backwards)
    )
    np.testing.assert_array_equal(one, other)


def test_a_proposal_that_is_too_narrow_is_caught_by_its_pareto_k():
    pilot = pilot_of({"y": np.arange(4), "n": [90, 30, 140, 60]}, formula="y ~ 1", weights="n")
    narrow = replace(pilot.proposal, root=pilot.proposal.root / 30)
    with pytest.raises(Unsuited, match="heavy tail"):
        sample(replace(pilot, proposal=narrow))


def test_a_monotonic_effect_that_may_be_small_is_left_to_nuts():
    # Its steps' density is unbounded at zero. Runs that never proposed it lost half the lower tail.
    random = np.random.default_rng(3)
    dose = random.integers(6, size=600)
    y = np.digitize(0.8 * dose / 5 + random.logistic(size=600), [-1, 0.5, 2])
    design = design_of({"y": y, "dose": dose}, formula="y ~ mo(dose)", priors={"simplex": "dirichlet(30)"})
    density = PosteriorDensity.of(design)
    modes = find_modes(density)
    for seed in range(10):
        with pytest.raises(Unsuited):
            run_pilot(density, modes, np.random.default_rng(seed), map)


def test_a_correlation_that_rounds_to_one_is_impossible_and_no_error():
    data = binary_panel(8, 60) | {"x": np.random.default_rng(1).normal(size=480)}
    density = PosteriorDensity.of(design_of(data, formula="y ~ x + (1 + x | g)"))
    target = LogPosterior(density, find_modes(density)[0])
    points = np.tile(target.coordinates.centre, (3, 1))
    points[1:, -1] = [25, -25]
    assert np.isfinite(target(points, np.random.default_rng(1), map).log_density).tolist() == [
        True,
        False,
        False,
    ]


TWO_BY_TWO = {"y": [1, 2, 1, 2], "x": [0, 0, 1, 1]}
GROUPED = binary_panel() | {"x": np.linspace(0, 1, 240), "z": np.arange(240) % 2, "h": np.arange(240) % 7}


@pytest.mark.parametrize(
    ("data", "request_", "reason"),
    [
        (TWO_BY_TWO | {"n": [70, 30, 30, 70]}, {"priors": {"b": "student_t(3, 0, 0.01)"}}, "several modes"),
        (
            TWO_BY_TWO | {"n": [50, 50, 50, 50]},
            {"priors": {"b": "cauchy(0, 0.003)"}},
            "long tail|from normal",
        ),
        (TWO_BY_TWO | {"n": [20, 0, 10, 10]}, {}, "long tail|from normal"),
        (TWO_BY_TWO | {"n": [5, 5, 5, 5]}, {"prior_only": True}, "prior alone"),
        (GROUPED, {"formula": "y ~ s(x, k = 5)"}, "a smooth"),
        (GROUPED, {"formula": "y ~ x + (1 | g) + (1 | h)"}, "more than one group term"),
        (GROUPED, {"formula": "y ~ x + (1 + x + z | h)"}, "more than 2 coefficients"),
        (GROUPED, {"disc": "(1 | h)"}, "in `disc`|several modes"),
    ],
)
def test_the_pilot_says_why_it_gives_up(data, request_, reason):
    with pytest.raises(Unsuited, match=reason):
        pilot_of(data, **{"formula": "y ~ x", "weights": "n" if "n" in data else None} | request_)
