"""The marginal likelihood, its gradient and its sparse factors."""

import numpy as np
import pytest
from scipy import optimize

from ordfit.families.structure import Structure
from ordfit.inference.mixed.cholesky.bordered import BorderedPattern
from ordfit.inference.mixed.cholesky.elimination import SMALL_DENSE, StagedPattern
from ordfit.inference.mixed.distinct_levels import distinct_levels
from ordfit.inference.mixed.effect_design import EffectDesign
from ordfit.inference.mixed.marginal import MarginalLikelihood
from ordfit.inference.mixed.terms import EffectTerm
from ordfit.inference.ml.objective import Objective
from ordfit.likelihood.values import Cells, Predictors
from tests.support import oracle

ROWS = 120
RANDOM = np.random.default_rng(0)
Z = np.column_stack([np.ones(ROWS), RANDOM.normal(size=ROWS)])
G, H = RANDOM.integers(12, size=ROWS), RANDOM.integers(4, size=ROWS)
SLOPES = EffectTerm(G, 13, Z, "correlated")  # the last level has no rows
CROSSED = EffectTerm(H, 4, Z, "uncorrelated")
IN_DISC = EffectTerm(G, 13, Z[:, :1], "uncorrelated", "discrimination")
SMOOTH = EffectTerm(0 * G, 1, RANDOM.normal(size=(ROWS, 3)), "shared")


def cells_of(x, cs, disc, y, counts):
    return Cells(Predictors(x, cs, disc, np.zeros(len(y))), y, counts)


def likelihood_of(family, link, terms, columns=1):
    random = np.random.default_rng(1)
    x, cs, disc = random.normal(size=(3, ROWS, columns))
    cells = cells_of(x, cs, disc, np.sort(random.integers(4, size=ROWS)), random.integers(1, 3, ROWS) * 1.0)
    objective = Objective.of(Structure(family, link, 4), cells, map)
    likelihood = MarginalLikelihood(objective, objective.cells, terms, lambda: None)
    phi = random.normal(size=likelihood.size) / 20
    phi[1:3] += 1
    phi[likelihood.fixed_size :] *= 8
    return likelihood, phi


@pytest.mark.parametrize(
    ("family", "link", "terms", "points"),
    [
        ("cumulative", "logit", [SLOPES], 1),
        ("cumulative", "probit", [SLOPES], 3),
        ("acat", "logit", [SLOPES, IN_DISC], 2),
        ("cumulative", "cauchit", [SLOPES], 17),
        ("sratio", "cloglog", [SLOPES, CROSSED, IN_DISC, SMOOTH], 1),
        ("cratio", "cauchit", [CROSSED, SLOPES], 1),
    ],
)
def test_the_gradient_is_that_of_the_value(family, link, terms, points):
    likelihood, phi = likelihood_of(family, link, terms)
    found = likelihood.evaluate(phi, points, np.zeros(likelihood.design.size))

    def value(at):
        return likelihood.evaluate(at, points, found.effects, 1e-10).value

    differences = [(value(phi + step) - value(phi - step)) / 2e-5 for step in 1e-5 * np.eye(len(phi))]
    assert found.gradient == pytest.approx(differences, abs=1e-5)


def test_laplaces_approximation_with_crossed_terms_in_both_targets_is_that_of_its_definition():
    terms = [
        EffectTerm(H, 4, Z[:, 1:], "uncorrelated"),
        EffectTerm(G % 3, 3, Z[:, :1], "uncorrelated", "discrimination"),
    ]
    likelihood, _ = likelihood_of("sratio", "probit", terms, columns=0)
    thresholds, cells = np.array([-0.6, -0.3, 0.1]), likelihood.rows.cells

    def loss(u):
        gaps = (thresholds - (0.7 * u[H] * Z[:, 1])[:, None]) * np.exp(0.4 * u[4 + G % 3])[:, None]
        chosen = oracle.probabilities("sratio", "probit", gaps)[np.arange(ROWS), cells.y]
        return u @ u / 2 - cells.counts @ np.log(chosen)

    u, steps = optimize.minimize(loss, np.zeros(7), jac="3-point", tol=1e-9).x, 1e-3 * np.eye(7)
    hessian = [
        [loss(u + a + b) - loss(u + a - b) - loss(u - a + b) + loss(u - a - b) for a in steps] for b in steps
    ]
    expected = -loss(u) - np.linalg.slogdet(np.array(hessian) / 4e-6)[1] / 2
    found = likelihood.evaluate(np.r_[thresholds, 0.7, 0.4], 1, np.zeros(7))
    assert found.value == pytest.approx(expected, abs=1e-4)


def _terms(*levels, size=1):
    z = np.random.default_rng(2).normal(size=(len(levels[0]), size))
    return [EffectTerm(level, level.max() + 1, z, "correlated") for level in levels]


PUPIL = np.arange(1200) // 4


@pytest.mark.parametrize(
    ("terms", "pattern"),
    [
        (_terms(PUPIL, PUPIL // 2, PUPIL % 3, size=2), StagedPattern),
        (_terms(PUPIL, PUPIL // 10 * 8 + RANDOM.integers(8, size=1200)), StagedPattern),
        (_terms(PUPIL, RANDOM.integers(60, size=1200), size=2), BorderedPattern),
        (_terms(PUPIL // 10, np.arange(1200) % 7, np.arange(1200) % 2, size=3), BorderedPattern),
    ],
    ids=["nested", "partly crossed", "sparsely crossed", "fully crossed"],
)
def test_a_factor_agrees_with_dense_linear_algebra(terms, pattern):
    design, weights = EffectDesign(terms), np.random.default_rng(3).uniform(size=(1, 1, 1200))
    z = np.hstack([own.z.toarray() for own in design.own])
    matrix = np.eye(design.size) + (z.T * weights[0]) @ z
    factor = design.factor([np.eye(one.size) for one in design.groupings], design.products(weights))
    inverse, root = np.linalg.inv(matrix), factor.root_times(np.eye(design.size))

    assert isinstance(design.pattern, pattern)
    assert factor.log_determinant == pytest.approx(np.linalg.slogdet(matrix)[1])
    np.testing.assert_allclose(factor.solve(z[:5].T), inverse @ z[:5].T, atol=1e-10)
    np.testing.assert_allclose(root @ root.T, inverse, atol=1e-10)
    for meetings, block in zip(design.meetings, factor.inverse_blocks(), strict=True):
        np.testing.assert_allclose(block.ravel(), inverse[meetings.entries], atol=1e-10)


def test_nested_levels_need_no_large_dense_matrix():
    pupil = np.arange(60_000) // 2
    assert EffectDesign(_terms(pupil, pupil // 3, pupil // 9)).dense_size <= SMALL_DENSE


def test_levels_with_the_same_rows_are_kept_once():
    level, y = np.array([0, 1, 2, 3, 0, 1, 2, 3]), np.array([0, 0, 0, 0, 1, 1, 1, 1])
    x, none = np.array([[0.0, 0, 1, 0, 1, 1, 0, 1]]).T, np.zeros((8, 0))
    cells = cells_of(x, none, none, y, np.array([1.0, 1, 1, 1, 1, 1, 1, 2]))
    kept, _, kind = distinct_levels(cells, [EffectTerm(level, 4, np.ones((8, 1)), "uncorrelated")])
    assert len(kept) == 6 and kind[0] == kind[1] and len(set(kind)) == 3


def test_thousands_of_levels_fall_into_as_many_kinds_as_they_have_patterns():
    y, level, none = np.sort(np.arange(20_000) % 3), np.arange(20_000), np.zeros((20_000, 0))
    term = EffectTerm(level, 20_000, np.ones((20_000, 1)), "uncorrelated")
    kept, _, kind = distinct_levels(cells_of(none, none, none, y, np.ones(20_000)), [term])
    assert np.array_equal(kept.y, [0, 1, 2]) and len(set(zip(kind, y, strict=True))) == 3
