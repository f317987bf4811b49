"""The sampler's coordinates leave the posterior as a plain Stan program has it.

At any raw point, ordfit's log density must equal the plain one at the parameters that the point stands
for, plus the log determinant of that map, up to a constant. The determinant is by finite differences.
"""

from typing import get_args

import numpy as np
import pytest

from ordfit.families.structure import FamilyName, LinkName
from ordfit.inference.nuts.program import ensure_program
from ordfit.inference.nuts.stan_data import stan_data
from ordfit.inference.posterior.density import PosteriorDensity
from ordfit.inference.posterior.modes import find_modes
from ordfit.likelihood.coordinates import unpack
from tests.support.stan import Probe, assert_gradient_matches_differences, design_of, plain_program

ROWS, CATEGORIES = 48, 4
CASES = [
    {"formula": "y ~ x"},
    {"formula": "y ~ x + cs(c)", "link": "probit", "center": False},
    {"formula": "y ~ x + cs(c) + offset(o)", "disc": "z", "thresholds": "equidistant", "link": "cauchit"},
    {"formula": "y ~ x + cs(c) + (1 | g)", "family": "sratio"},
    {"formula": "y ~ x + (1 + x | g)", "family": "cratio", "link": "cloglog", "thresholds": "symmetric"},
    {"formula": "y ~ x + (1 + x || h) + (1 | g)", "family": "acat", "link": "loglog", "disc": "z"},
    {"formula": "y ~ x + (1 | g/h)"},
    {"formula": "y ~ far + (1 + far | g)"},  # sampled on the centred column, with priors about the given one
    {"formula": "y ~ x + (1 | g) + (1 | k)"},
    {"formula": "y ~ x + (1 + x | g) + (1 + x | k) + (1 | g:h)", "family": "sratio"},
]


def sample_data():
    random, row = np.random.default_rng(5), np.arange(ROWS)
    numbers = {"x": random.normal(1, 0.7, ROWS), **{name: random.uniform(-0.4, 1, ROWS) for name in "czo"}}
    numbers["far"] = numbers["x"] + 3
    return {
        "y": random.integers(CATEGORIES, size=ROWS),
        "g": row % 3,
        "h": row // 24,
        "k": row // 3 % 4,
        **numbers,
    }


def priors_for(case):
    """Those of plain.stan."""
    priors = {"threshold": "student_t(4, 0.5, 3)", "b": "normal(0.1, 2)"}
    optional = {
        "cs(": {"b_cs": "logistic(0, 1.5)"},
        "|": {"sd": "gamma(2, 1.5)"},
        "x | ": {"cor": "lkj(2.5)"},
        "far | ": {"cor": "lkj(2.5)"},
    }
    for mark, prior in optional.items():
        priors |= prior if mark in case["formula"] else {}
    return priors | ({"b_disc": "cauchy(0, 0.5)"} if "disc" in case else {})


def plain_data(design):
    given, structure = design.cells.predictors, design.model.structure
    return {
        "family": get_args(FamilyName).index(structure.family) + 1,
        "link": get_args(LinkName).index(structure.link) + 1,
        "N": ROWS,
        "K": CATEGORIES,
        "y": design.cells.y + 1,
        "x": given.x[:, 0],
        "x_cs": given.cs.sum(axis=1),
        "x_disc": given.disc.sum(axis=1),
        "x_offset": given.offset,
        "center": int(design.model.center),
        "terms": len(given.groups),
        "levels": 6,
        "level": [group.level + 1 for group in given.groups],
        "used_levels": [group.levels for group in given.groups],
        "coefficients": [group.z.shape[1] for group in given.groups],
        "correlated": [int(group.correlated) for group in given.groups],
    }


def plain_parameters(density, variables):
    user = density.scaling.undo(unpack(density.structure, variables["theta"], density.cells.predictors))
    count = len(density.terms)
    sds, cor, r = np.ones((count, 2)), np.zeros(count), np.zeros((count, 6, 2))
    given_sds, given_cors = iter(variables.get("sds", ())), iter(variables.get("cors", ()))
    for term in density.terms:
        own = np.array([next(given_sds) for _ in range(term.random.size)])
        covariance = np.outer(own, own) * np.where(
            np.eye(term.random.size), 1, next(given_cors) if term.random.pairs else 0
        )
        covariance = term.to_user @ covariance @ term.to_user.T
        sds[term.index, : term.random.size] = np.sqrt(np.diag(covariance))
        cor[term.index] = covariance[0, 1] / sds[term.index].prod() if term.random.pairs else 0
        effects = term.to_user @ variables["effects"][term.random.effects].reshape(term.random.size, -1)
        r[term.index, : term.random.levels, : term.random.size] = effects.T
    fixed = {"threshold": user.thresholds[0], "b": user.b.sum(), "b_cs": user.b_cs[0].sum(axis=0)}
    return fixed | {"b_disc": user.b_disc.sum(), "sds": sds, "cor": cor, "r": r}


@pytest.mark.parametrize("case", CASES, ids=[case["formula"] for case in CASES])
def test_the_posterior_is_that_of_a_plain_program(cache, tmp_path, case, many_joint_directions):
    design = design_of(sample_data(), priors=priors_for(case), **case)
    density = PosteriorDensity.of(design)
    data = stan_data(density, find_modes(density)[0])
    assert data["n_joint"] > 1 or "| k" not in case["formula"]
    tuned = Probe(ensure_program(cache), data, tmp_path / "tuned")
    plain = Probe(plain_program(cache), plain_data(design), tmp_path / "plain")
    ends = np.cumsum([data["P"], data["n_sd"] + data["n_cor"], data["n_effects"]])

    def variables(raw):
        parts = np.split(raw, ends[:-1])
        return tuned.variables(dict(zip(("raw_theta", "raw_covariance", "raw_effects"), parts, strict=True)))

    def image(raw):
        found = variables(raw)
        user, parts = plain_parameters(density, found), [found["theta"]]
        for term in density.terms:
            parts += [
                user["sds"][term.index, : term.random.size],
                [user["cor"][term.index]] * term.random.pairs,
            ]
            parts.append(user["r"][term.index, : term.random.levels, : term.random.size].ravel())
        return np.concatenate(parts)

    gaps = []
    for raw in np.random.default_rng(1).normal(0, 0.8, size=(3, ends[-1])):
        here = image(raw)
        jacobian = [(image(raw + step) - here) / 1e-7 for step in 1e-7 * np.eye(len(raw))]
        expected = (
            plain.log_density_of(plain_parameters(density, variables(raw))) + np.linalg.slogdet(jacobian)[1]
        )
        gaps.append(tuned.log_density(raw)[0][0] - expected)
        assert_gradient_matches_differences(tuned, raw)
    assert np.ptp(gaps) < 1e-5
