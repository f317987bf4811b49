"""With thousands in each cell, the sampler's coordinates for the effects are still near standard normal.

Their precision is the negative Hessian of Stan's log density, here by differences of its gradient. Taken a
level at a time, crossed terms would leave it with eigenvalues of about 0.001.
"""

import numpy as np
import pytest
from scipy import special

from ordfit.inference.nuts import joint_directions
from ordfit.inference.nuts.program import ensure_program
from ordfit.inference.nuts.stan_data import stan_data
from ordfit.inference.posterior.density import PosteriorDensity
from ordfit.inference.posterior.modes import find_modes
from tests.support.stan import Probe, design_of

A, B, C, X = np.indices((9, 6, 4, 2)).reshape(4, -1)
TWO, THREE = "y ~ x + (1 | a) + (1 | b)", "y ~ x + (1 | a) + (1 | b) + (1 | c)"
DESIGNS = {
    "balanced": (TWO, A, B, C),
    "half the cells empty": (TWO, A, (A + B // 2) % 6, C),
    "crossed within each of four sites": (TWO, A + 9 * C, B + 6 * C, C),
    "three terms": (THREE, A, B, C),
    "age, period and cohort": (THREE, A, B, A - B + 5),
    "with their interaction": (TWO + " + (1 | a:b)", A, B, C),
    "nested and crossed": (THREE, A, B, C + 4 * A),
    "slopes": ("y ~ x + (1 + x | a) + (1 + x | b)", A, B, C),
    "a trend in the other term": ("y ~ x + (1 + t | a) + (1 | b)", A, B, C),
}


def counted(formula, a, b, c):
    """The posterior of counts in cells of very unequal sizes."""
    random, eta = np.random.default_rng(1), X / 2
    columns = {"a": a, "b": b, "c": c, "x": X, "t": b / 3 - 1}
    parts = {"| a)": (a, 1), "| b)": (b, 1), "| c)": (c, 1), "a:b": (a * 6 + b, 0.3), "t | a": (a, b / 3 - 1)}
    for mark, (level, z) in (parts | {"x | a": (a, X), "x | b": (b, X)}).items():
        eta = eta + (mark in formula) * z * random.normal(0, 0.6, level.max() + 1)[level]
    shares = np.diff(special.expit([-np.inf, -1, 1, np.inf] - eta[:, None]))
    counts = random.multinomial(random.lognormal(7, 1, len(eta)).astype(int), shares)
    data = {name: values.repeat(3) for name, values in columns.items()}
    data |= {"y": np.tile([1, 2, 3], len(eta)), "n": counts.ravel()}
    return PosteriorDensity.of(design_of(data, formula=formula, weights="n"))


def assert_near_standard_normal(density, probe_of, spread=3.5):
    data = stan_data(density, find_modes(density)[0])
    probe, size, covariances = probe_of(data), density.effects, data["n_sd"] + data["n_cor"]
    # Away from the mode, with the SDs going opposite ways.
    point = np.r_[np.ones(data["P"]), np.resize([0.7, -0.7], covariances), np.zeros(size)]
    steps = 0.01 * np.eye(len(point))[-size:]
    gradients = probe.log_density(np.vstack([point, point + steps]))[1][:, -size:]
    precision = (gradients[0] - gradients[1:]) / 0.01
    eigenvalues = np.linalg.eigvalsh((precision + precision.T) / 2)
    assert 1 / 6 < eigenvalues.min() < eigenvalues.max() < spread
    assert np.abs(np.linalg.solve(precision, gradients[0])).max() < 1  # their mean


@pytest.fixture
def probe_of(cache, tmp_path):
    return lambda data: Probe(ensure_program(cache), data, tmp_path)


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_crossed_terms_leave_no_direction_far_too_narrow_or_wide(probe_of, design):
    assert_near_standard_normal(counted(*design), probe_of)


def test_lanczos_finds_a_direction_for_each_of_many_sites(probe_of, monkeypatch):
    monkeypatch.setattr(joint_directions, "_MOST_DENSE", 0)
    site = A + 9 * X
    assert_near_standard_normal(counted(TWO, B + 6 * site, C + 4 * site, C), probe_of)


def test_nested_terms_with_slopes_need_no_joint_direction(probe_of, many_joint_directions):
    density = counted("y ~ x + (1 + x | a) + (1 + x | b)", A, B + 6 * A, C)
    assert stan_data(density, find_modes(density)[0])["n_joint"] == 0
    assert_near_standard_normal(density, probe_of, spread=2)
