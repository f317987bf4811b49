"""The likelihood is written twice, in Stan and in NumPy. These hold the two equal."""

import subprocess
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest

from ordfit.families.structure import FamilyName, LinkName
from ordfit.inference.nuts.program import STANC_FLAGS, ensure_program
from ordfit.inference.nuts.source import program_text
from ordfit.inference.nuts.stan_data import stan_data
from ordfit.inference.posterior.density import PosteriorDensity
from ordfit.inference.posterior.modes import find_modes
from ordfit.likelihood.coordinates import unpack
from ordfit.likelihood.derivatives import relaxed_derivatives
from ordfit.likelihood.pointwise import log_likelihood
from ordfit.local.toolchain import ensure_toolchain
from tests.support import oracle
from tests.support.stan import Probe, design_of

OPTIONS = {
    "plain": {"formula": "y ~ x"},
    "no predictors": {"formula": "y ~ 1", "thresholds": "equidistant"},
    "everything": {"formula": "y ~ x + cs(c) + offset(o)", "disc": "z", "thresholds": "symmetric"},
}


@pytest.fixture
def likelihood_probe(cache, tmp_path):
    """The program with flat priors and no change of variables: it gives the log likelihood at theta."""

    def probe(density, mode):
        data = stan_data(density, mode)
        size = density.layout.size
        data |= {"theta_centre": np.zeros(size), "theta_factor": np.eye(size)}
        data |= {"gap_bend": 0 * data["gap_bend"], "prior_kind": [0] * data["n_priors"]}
        data |= {"n_spaced": 0, "gap_map": [], "n_spaced_sets": 0, "spaced_edge": [0]}
        return Probe(ensure_program(cache), data, tmp_path)

    return probe


def sample_data(rows, categories):
    random = np.random.default_rng(rows)
    numbers = {name: random.uniform(-1, 1, rows) for name in "xczo"}
    return {"y": np.arange(rows) % categories, "n": random.integers(1, 4, rows), **numbers}


def assert_agreement(probe, density, thetas):
    values, gradients = probe.log_density(thetas)
    parameters = unpack(density.structure, thetas, density.cells.predictors)
    expected = density.cells.counts @ log_likelihood(density.structure, parameters, density.cells)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(values, expected, rtol=1e-9)
    for theta, gradient in zip(thetas, gradients, strict=True):
        exact = relaxed_derivatives(density.structure, theta, density.cells).gradient
        np.testing.assert_allclose(gradient, exact, rtol=1e-6, atol=1e-7 * max(1, np.abs(exact).max()))


@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("link", get_args(LinkName))
@pytest.mark.parametrize("family", get_args(FamilyName))
def test_stan_and_numpy_agree_near_the_mode_and_far_into_the_tails(likelihood_probe, family, link, option):
    design = design_of(sample_data(60, 6), family=family, link=link, weights="n", **OPTIONS[option])
    density = PosteriorDensity.of(design)
    mode = find_modes(density)[0]
    thetas = np.tile(mode.theta, (7, 1))
    thetas[1:, density.layout.b] = 0.4
    thetas[2:, density.layout.b] = -6
    # The double exponential links overflow a double soon after 700.
    farthest = 150 if "loglog" in link else 1000
    location = slice(0, 1 if family == "cumulative" or option != "plain" else 5)
    thetas[3:, location] += np.array([[40], [-40], [farthest], [-farthest]])
    assert_agreement(likelihood_probe(density, mode), density, thetas)


@pytest.mark.parametrize("categories", [2, 3, 4, 41])
@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize("family", ["cumulative", "sratio", "acat"])
def test_they_agree_over_several_chunks_and_with_an_empty_category(
    likelihood_probe, family, link, categories
):
    data = sample_data(2500, categories)
    if categories > 3:
        data["y"][data["y"] == 2] = 1
    levels = {"y": list(range(categories))}
    density = PosteriorDensity.of(
        design_of(data, formula="y ~ x", family=family, link=link, weights="n", levels=levels)
    )
    mode = find_modes(density)[0]
    thetas = np.tile(mode.theta, (2, 1))
    thetas[:, density.layout.b] = [[0.7], [-25]]
    assert_agreement(likelihood_probe(density, mode), density, thetas)


@pytest.mark.parametrize(
    ("family", "link", "theta", "expected"),
    [
        ("cumulative", "probit", [8, 1], -43.628),  # thresholds (−1, 0) at eta = −9
        ("cumulative", "probit", [39, 1], -804.608),
        ("sratio", "cloglog", [4, 4], -2 * np.exp(4)),
    ],
)
def test_the_top_category_keeps_its_closed_form_in_the_tail(likelihood_probe, family, link, theta, expected):
    density = PosteriorDensity.of(design_of({"y": [1, 2, 3]}, formula="y ~ 1", family=family, link=link))
    values, gradients = likelihood_probe(
        replace(density, cells=density.cells[2:]), find_modes(density)[0]
    ).log_density(np.array(theta, float))
    assert values[0] == pytest.approx(expected, abs=5e-4)
    assert np.isfinite(gradients).all()


@pytest.mark.parametrize(("link", "offsets"), [("cloglog", [0, 0, 45]), ("loglog", [-45, 0, 0])])
def test_a_certain_row_adds_nothing_however_vast_its_odds(likelihood_probe, link, offsets):
    # Its log odds are e⁴⁵, beside which the other rows' log-likelihood is lost in rounding.
    data = {"y": [1, 2, 3], "o": offsets}
    density = PosteriorDensity.of(design_of(data, formula="y ~ offset(o)", family="acat", link=link))
    thresholds = np.array([[-0.3, 0.4], [0.21, 0.77]])
    values, _ = likelihood_probe(density, find_modes(density)[0]).log_density(thresholds)
    uncertain = np.flatnonzero(np.equal(offsets, 0))
    expected = np.log(oracle.probabilities("acat", link, thresholds)[:, uncertain]).sum(axis=1)
    assert values == pytest.approx(expected, rel=1e-9)


def test_only_short_vectors_are_arrays_of_structs(cache, tmp_path):
    (tmp_path / "ordinal.stan").write_text(program_text())
    stanc = ensure_toolchain(cache).cmdstan / "bin" / "stanc"
    command = [stanc, STANC_FLAGS, "--debug-mem-patterns", "ordinal.stan"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    slow = {line.split()[-2].rstrip(":") for line in report.splitlines() if line.endswith(": AoS")}
    slow = {name for name in slow if not name.startswith(("joint_prior", "inline_joint_distances"))}
    assert slow == {"raw_covariance", "unconstrained", "root", "L", "theta", "value", "log_factors"}
