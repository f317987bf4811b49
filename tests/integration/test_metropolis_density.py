"""The posterior is in Stan for NUTS, and in NumPy for Metropolis chains. These hold the two equal."""

import numpy as np
import pytest

from ordfit.inference.metropolis.target import LogPosterior
from ordfit.inference.nuts.program import ensure_program
from ordfit.inference.nuts.stan_data import stan_data
from ordfit.inference.posterior.density import PosteriorDensity
from ordfit.inference.posterior.modes import find_modes
from tests.support.stan import Probe, design_of

ROWS = 240
RANDOM = np.random.default_rng(5)
DATA = {name: RANDOM.uniform(-1, 2, ROWS) for name in "xzo"}
DATA |= {"k": RANDOM.integers(4, size=ROWS), "f": RANDOM.choice(["u", "v"], ROWS)}
DATA |= {"y": np.digitize(DATA["x"] + DATA["k"] / 2 + RANDOM.logistic(size=ROWS), [0, 1, 2, 3])}
DATA |= {"n": RANDOM.integers(1, 4, ROWS)}
DIRICHLET = {"priors": {"threshold": "dirichlet(2.5)"}}
CASES = {
    "defaults": {"formula": "y ~ x + f"},
    "counts and an offset": {"formula": "y ~ x + offset(o)", "weights": "n", "link": "cloglog"},
    "stated": {"formula": "y ~ x", "priors": {"threshold": "logistic(1, 2)", "b": "cauchy(0, 1)"}},
    "symmetric": {"formula": "y ~ x", "thresholds": "symmetric", "link": "probit"},
    "cs": {"formula": "y ~ x + cs(f)"},
    "sequential cs": {"formula": "y ~ cs(x)", "family": "cratio", "link": "loglog"},
    "dirichlet": {"formula": "y ~ x", "link": "cauchit", **DIRICHLET},
    "dirichlet in sratio": {"formula": "y ~ x", "family": "sratio", "link": "cloglog", **DIRICHLET},
    "dirichlet in cratio": {"formula": "y ~ x", "family": "cratio", "link": "cloglog", **DIRICHLET},
    "dirichlet in acat": {"formula": "y ~ x", "family": "acat", "link": "loglog", **DIRICHLET},
    "dirichlet by set": {"formula": "y ~ x", "thresholds_by": "f", "disc": "z", **DIRICHLET},
    "monotonic": {"formula": "y ~ f * mo(k)", "priors": {"simplex": "dirichlet(2.5)"}},
    "sets and disc": {"formula": "y ~ x", "thresholds_by": "f", "disc": "z"},
    "an empty category": {"formula": "y ~ x", "levels": {"y": [0, 1, 2, 2.5, 3, 4]}},
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_density_is_that_of_the_stan_program(cache, tmp_path, case):
    density = PosteriorDensity.of(design_of(DATA, **case))
    mode = find_modes(density)[0]
    target, size, random = LogPosterior(density, mode), density.layout.size, np.random.default_rng(1)
    points = target.coordinates.centre + 0.1 * random.normal(size=(8, size)) @ target.coordinates.root.T

    # With the identity as its change of variables, Stan moves in theta, and a monotonic effect's free form.
    data = stan_data(density, mode)
    data |= {"theta_centre": np.zeros(size), "theta_factor": np.eye(size), "gap_bend": 0 * data["gap_bend"]}
    data |= {"n_scaled_sets": 0, "log_d_by_theta": [], "log_d_by_effect": [], "log_d_at_mode": []}
    thetas = target.coordinates.values(points).theta
    expected = np.log(np.where(thetas == points, 1, 3 * points**2)).sum(axis=1)  # the cubes' Jacobian
    for steps in density.monotonic:
        expected += [np.linalg.slogdet(steps.free_jacobian(theta))[1] for theta in thetas]
        thetas[:, steps.at] = [steps.free(theta) for theta in thetas]
    expected += Probe(ensure_program(cache), data, tmp_path).log_density(thetas)[0]

    found = target(points, random, map).log_density
    assert np.ptp(expected) > 0.01
    assert found - found[0] == pytest.approx(expected - expected[0], abs=1e-7)
