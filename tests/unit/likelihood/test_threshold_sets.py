"""The likelihood with threshold sets, and with random effects in the discrimination."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from ordfit.families.structure import Structure, ThresholdSet
from ordfit.likelihood.coordinates import Layout, pack, unpack
from ordfit.likelihood.derivatives import cell_scores, relaxed_derivatives, scores, with_cell_derivatives
from ordfit.likelihood.pointwise import log_likelihood
from ordfit.likelihood.probabilities import category_probabilities, predict
from ordfit.likelihood.values import UNSEEN, Cells, GroupParameters, GroupRows, Parameters, Predictors
from tests.support import oracle

SETS = (ThresholdSet((0, 1, 2, 3), empty=(1,)), ThresholdSet((2,)), ThresholdSet((1, 2, 3)))
POSSIBLE, FITTED = [[0, 2, 3], [2], [1, 2, 3]], [[0, 2], [], [3, 4]]
POINT = Parameters(
    np.array([[-1.0, -1.0, 0.8, -0.3, 1.1]]),
    np.array([[0.4]]),
    np.array([[[0.1, -0.2, 0.15]]]),
    np.array([[0.3]]),
)


def rows_of(sets):
    x, cs, disc = np.random.default_rng(0).uniform(-1, 1, (3, len(sets), 1))
    return Predictors(x, cs, disc, np.zeros(len(sets)), threshold_set=np.array(sets))


@pytest.mark.parametrize("family", oracle.FAMILIES)
def test_each_row_has_the_distribution_of_its_own_set(family):
    structure, rows = Structure(family, "cloglog", 4, sets=SETS), rows_of([2, 0, 1, 2, 0])
    expected = np.zeros((len(rows), 4))
    for row, own in enumerate(rows.threshold_set):
        eta = 0.4 * rows.x[row] + rows.cs[row] * POINT.b_cs[0, 0, POSSIBLE[own][:-1]]
        gaps = np.exp(0.3 * rows.disc[row]) * (POINT.thresholds[0, FITTED[own]] - eta)
        expected[row, POSSIBLE[own]] = oracle.probabilities(family, "cloglog", gaps)
    found = category_probabilities(structure, POINT, rows)[0][..., 0].T
    assert found == pytest.approx(expected, abs=1e-12)
    for y in range(4):
        cells = Cells(rows, np.full(len(rows), y), np.ones(len(rows)))
        assert np.exp(log_likelihood(structure, POINT, cells)[:, 0]) == pytest.approx(
            expected[:, y], abs=1e-12
        )
    assert np.isfinite(predict(structure, POINT, rows, "conditional").value).all()


@pytest.mark.parametrize("family", oracle.FAMILIES)
def test_derivatives_agree_with_finite_differences(family):
    structure = Structure(family, "probit", 4, sets=SETS)
    rows = rows_of(np.repeat([0, 1, 2], [6, 2, 6]))
    cells = Cells(rows, np.repeat(np.concatenate(POSSIBLE), 2), np.arange(1.0, 15))
    theta = pack(structure, POINT)
    assert len(theta) == Layout.of(structure, rows).size == 4 + 1 + 3 + 1

    def by_cell(at, moved=rows):
        return (
            cells.counts
            * log_likelihood(structure, unpack(structure, at, rows), replace(cells, predictors=moved)).T
        )

    steps = 1e-5 * np.eye(len(theta))
    each = (by_cell(theta + steps) - by_cell(theta - steps)).T / 2e-5
    found = relaxed_derivatives(structure, theta, cells)
    assert found.value == pytest.approx(by_cell(theta).sum())
    assert found.gradient == pytest.approx(each.sum(axis=0), abs=1e-6)
    assert cell_scores(structure, theta, cells) == pytest.approx(each, abs=1e-6)
    up, down = (scores(structure, theta + s, cells)[1] for s in (steps, -steps))
    assert found.information == pytest.approx((down - up) / 2e-5, abs=1e-6)

    _, own = with_cell_derivatives(structure, theta, cells, ("location", "discrimination"))
    for score, (name, step) in zip(own.score, [("offset", 1e-5), ("disc", 1e-5 / 0.3)], strict=True):
        up, down = (
            by_cell(theta, replace(rows, **{name: getattr(rows, name) + s}))[0] for s in (step, -step)
        )
        assert score == pytest.approx((up - down) / 2e-5, abs=1e-6)


@pytest.mark.parametrize(
    ("family", "link"), [("cumulative", "probit"), ("acat", "logit"), ("sratio", "loglog")]
)
@pytest.mark.parametrize(("sd", "log_d_sd"), [(0, 0.3), (1.2, 0.3), (0.7, 1.5)])
def test_an_unseen_level_is_averaged_over_its_discrimination(family, link, sd, log_d_sd):
    thresholds, none = np.array([-1.5, 0.2, 1.0]), np.zeros((1, 0))
    terms = [
        GroupRows(np.array([UNSEEN]), np.ones((1, 1)), 1, False, t) for t in ("location", "discrimination")
    ]
    groups = [
        GroupParameters(np.array([[s]]), np.ones((1, 1, 1)), np.zeros((1, 1, 1))) for s in (sd, log_d_sd)
    ]
    point = Parameters(thresholds[None], none, np.zeros((1, 0, 3)), none, tuple(groups))
    rows = Predictors(none, none, none, np.zeros(1), tuple(terms))
    z = np.linspace(-6, 6, 121)
    d = np.exp(log_d_sd * z)
    each = oracle.over_normal(family, link, np.outer(d, thresholds), d * sd, nodes=4001)
    found = category_probabilities(Structure(family, link, 4), point, rows)[0].ravel()
    assert found == pytest.approx(np.average(each, axis=0, weights=stats.norm.pdf(z)), abs=1e-5)
