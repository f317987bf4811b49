"""The likelihood, against its definition in high precision, and its derivatives, against differences."""

import itertools
from dataclasses import replace

import mpmath as mp
import numpy as np
import pytest

from ordfit.families.links import LINKS
from ordfit.families.structure import Structure
from ordfit.inference.ml.starts import starting_point
from ordfit.likelihood import derivatives as chain
from ordfit.likelihood import proportional_odds
from ordfit.likelihood.coordinates import Scaling, threshold_basis, unpack
from ordfit.likelihood.derivatives import relaxed_derivatives, scores, with_cell_derivatives
from ordfit.likelihood.distances import eta
from ordfit.likelihood.pointwise import likelihood, log_likelihood
from ordfit.likelihood.probabilities import category_probabilities
from ordfit.likelihood.values import UNSEEN, Cells, GroupParameters, GroupRows, Parameters, Predictors

FAMILIES = ("cumulative", "sratio", "cratio", "acat")
every_model = pytest.mark.parametrize(("family", "link"), list(itertools.product(FAMILIES, LINKS)))

# F and 1 − F, each written so that it needs no more digits in the tails than at the centre.
DEFINITIONS = {
    "logit": (lambda x: 1 / (1 + mp.exp(-x)), lambda x: 1 / (1 + mp.exp(x))),
    "probit": (mp.ncdf, lambda x: mp.ncdf(-x)),
    "cloglog": (lambda x: -mp.expm1(-mp.exp(x)), lambda x: mp.exp(-mp.exp(x))),
    "loglog": (lambda x: mp.exp(-mp.exp(-x)), lambda x: -mp.expm1(-mp.exp(-x))),
    "cauchit": (lambda x: 0.5 + mp.atan(x) / mp.pi, lambda x: 0.5 - mp.atan(x) / mp.pi),
}


@pytest.fixture(autouse=True)
def _many_digits():
    with mp.workdps(80):
        yield


def defined(family, link, u):
    """Category probabilities at the distances u = d(τ − η), straight from each family's definition."""
    cdf, survival = DEFINITIONS[link]
    u = [mp.mpf(value) for value in u]
    if family == "cumulative":
        middle = [survival(a) - survival(b) if a > 0 else cdf(b) - cdf(a) for a, b in itertools.pairwise(u)]
        return [cdf(u[0]), *middle, survival(u[-1])]
    stops = [cdf(x) if family == "sratio" else survival(-x) for x in u]
    goes_on = [survival(x) if family == "sratio" else cdf(-x) for x in u]
    if family == "acat":
        weights = [mp.fprod(goes_on[:k] + stops[k:]) for k in range(len(u) + 1)]
        return [weight / mp.fsum(weights) for weight in weights]
    return [mp.fprod(goes_on[:k] + stops[k : k + 1]) for k in range(len(u) + 1)]


def one_row(categories, offset):
    """The same row in every category."""
    none = np.zeros((categories, 0))
    predictors = Predictors(none, none, none, np.full(categories, float(offset)))
    return Cells(predictors, np.arange(categories), np.ones(categories))


def only_thresholds(*thresholds):
    none = np.zeros((1, 0))
    return Parameters(np.array([thresholds], float), none, np.zeros((1, 0, len(thresholds))), none)


def random_problem(structure, rows=30, cs=2, disc=2):
    rng = np.random.default_rng(1)
    predictors = Predictors(
        rng.normal(size=(rows, 3)),
        rng.uniform(-1, 1, (rows, cs)),
        rng.normal(size=(rows, disc)),
        rng.normal(size=rows) / 3,
    )
    y = np.sort(np.arange(rows) % structure.categories)
    cells = Cells(predictors, y, rng.integers(1, 4, rows).astype(float))
    theta = starting_point(structure, cells)
    return cells, theta + rng.uniform(-0.08, 0.08, len(theta))


@every_model
@pytest.mark.parametrize("offset", [0, 2.5, -4, 9, -9, 40, -40, 300, -300])
def test_the_likelihood_is_exact_far_into_the_tails(family, link, offset):
    structure, thresholds = Structure(family, link, 5), (-1.5, -0.25, 0.0, 2.0)
    cells, point = one_row(5, offset), only_thresholds(*thresholds)
    expected = defined(family, link, [threshold - offset for threshold in thresholds])
    logs = [float(mp.log(p)) for p in expected]
    assert log_likelihood(structure, point, cells)[:, 0] == pytest.approx(logs, rel=1e-10, abs=1e-12)
    plain = pytest.approx([float(p) for p in expected], rel=1e-9, abs=1e-300)
    assert likelihood(structure, point, cells)[:, 0] == plain
    assert category_probabilities(structure, point, cells.predictors)[0][:, 0, 0] == plain


@every_model
@pytest.mark.parametrize("offset", [0.5, 9, -9, 40, -40])
def test_derivatives_are_exact_far_into_the_tails(family, link, offset):
    structure, thresholds = Structure(family, link, 3), np.array([-1.0, 0.25])
    theta = np.linalg.solve(threshold_basis(structure), thresholds)
    _, by_eta = with_cell_derivatives(structure, theta, one_row(3, offset))
    for y in range(3):
        _, slope, curvature = mp.diffs(
            lambda at, y=y: mp.log(defined(family, link, [t - at for t in thresholds])[y]), offset, 2
        )
        assert by_eta.score[0, y] == pytest.approx(float(slope), rel=1e-9, abs=1e-12)
        assert by_eta.information[0, 0, y] == pytest.approx(-float(curvature), rel=1e-8, abs=1e-11)


@pytest.mark.parametrize("offset", [0.5, 9, -9, 40, -40, 140, -140, 400, -400])
@pytest.mark.parametrize("y", range(4))
def test_proportional_odds_in_closed_form_are_exact_far_into_the_tails(y, offset):
    """Past 150 the chain rule takes over."""
    structure, none, x = Structure("cumulative", "logit", 4), np.zeros((1, 0)), 0.7
    cells = Cells(
        Predictors(np.array([[x]]), none, none, np.array([float(offset)])), np.array([y]), np.ones(1) * 3
    )
    basis = threshold_basis(structure)
    theta = np.r_[np.linalg.solve(basis, [-1.0, 0.25, 0.26]), 0.4]

    def exact(*at):
        u = [mp.fdot(row, at[:3]) - x * at[3] - offset for row in basis.tolist()]
        return 3 * mp.log(defined("cumulative", "logit", u)[y])

    def derivative(*elements):
        return float(mp.diff(exact, theta.tolist(), tuple(np.bincount(elements, minlength=4).tolist())))

    found, (values, gradients) = (
        relaxed_derivatives(structure, theta, cells),
        scores(structure, theta[None], cells),
    )
    assert [found.value, values[0]] == pytest.approx(
        [float(exact(*theta.tolist()))] * 2, rel=1e-11, abs=1e-70
    )
    for gradient in (found.gradient, gradients[0]):
        assert gradient == pytest.approx([derivative(j) for j in range(4)], rel=1e-10, abs=1e-12)
    expected = -np.array([[derivative(j, k) for j in range(4)] for k in range(4)])
    assert found.information == pytest.approx(expected, rel=1e-9, abs=1e-9)


def test_proportional_odds_add_up_over_chunks_and_points_as_the_chain_rule_does(monkeypatch):
    structure = Structure("cumulative", "logit", 6)
    cells, theta = random_problem(structure, rows=50, cs=0, disc=0)
    monkeypatch.setattr(proportional_odds, "_CHUNK_ENTRIES", 6)
    monkeypatch.setattr(proportional_odds, "_FEWEST_CELLS", 3)
    thetas = np.array([theta, 1.3 * theta])
    for point, value, gradient in zip(thetas, *scores(structure, thetas, cells), strict=True):
        expected, found = (
            with_cell_derivatives(structure, point, cells)[0],
            relaxed_derivatives(structure, point, cells),
        )
        assert [value, found.value] == pytest.approx([expected.value] * 2, rel=1e-13)
        assert [gradient, found.gradient] == pytest.approx(np.array([expected.gradient] * 2), abs=1e-11)
        assert found.information == pytest.approx(expected.information, abs=1e-11)
    theta[1] = -0.1  # a gap
    assert relaxed_derivatives(structure, theta, cells).value == -np.inf


def test_published_tail_values():
    probit = Structure("cumulative", "probit", 3)
    found = [log_likelihood(probit, only_thresholds(-1, 0), one_row(3, at))[2, 0] for at in (-9, -40)]
    assert found == pytest.approx([-43.628, -804.608], abs=5e-4)
    sratio = Structure("sratio", "cloglog", 3)
    assert log_likelihood(sratio, only_thresholds(4, 4), one_row(3, 0))[2, 0] == pytest.approx(-2 * np.e**4)


@pytest.mark.parametrize("family", FAMILIES[1:])
@pytest.mark.parametrize(
    ("link", "thresholds"),
    [("logit", (500, 500, -500, -500)), ("logit", (-800, 0, 1, 800)), ("probit", (30, 30, -30, -30))],
)
def test_odds_that_overflow_on_the_way_do_no_harm(family, link, thresholds):
    structure, cells, point = Structure(family, link, 5), one_row(5, 0), only_thresholds(*thresholds)
    expected = defined(family, link, thresholds)
    logs = [float(mp.log(p)) for p in expected]
    assert log_likelihood(structure, point, cells)[:, 0] == pytest.approx(logs, rel=1e-10, abs=1e-12)
    assert category_probabilities(structure, point, cells.predictors)[0][:, 0, 0] == pytest.approx(
        np.exp(logs), abs=1e-12
    )


@every_model
def test_slopes_offset_cs_and_disc_enter_as_defined(family, link):
    structure = Structure(family, link, 4)
    cells, theta = random_problem(structure, rows=8)
    far = theta.copy()
    far[3:6] = 3
    given, points = cells.predictors, unpack(structure, np.array([theta, far]), cells.predictors)
    found, shares = (
        log_likelihood(structure, points, cells),
        category_probabilities(structure, points, given)[0],
    )
    for row, draw in np.ndindex(found.shape):
        location = given.x[row] @ points.b[draw] + given.cs[row] @ points.b_cs[draw] + given.offset[row]
        u = np.exp(given.disc[row] @ points.b_disc[draw]) * (points.thresholds[draw] - location)
        expected = defined(family, link, u)
        assert found[row, draw] == pytest.approx(float(mp.log(expected[cells.y[row]])), rel=1e-10, abs=1e-12)
        assert shares[:, row, draw] == pytest.approx([float(p) for p in expected], rel=1e-9, abs=1e-300)


@every_model
@pytest.mark.parametrize(
    ("categories", "thresholds", "cs", "disc"),
    [(2, "flexible", 0, 1), (5, "flexible", 2, 2), (4, "equidistant", 1, 0), (5, "symmetric", 0, 0)],
)
def test_derivatives_agree_with_finite_differences(family, link, categories, thresholds, cs, disc):
    structure = Structure(family, link, categories, thresholds)
    cells, theta = random_problem(structure, cs=cs, disc=disc)
    found, by_eta = with_cell_derivatives(structure, theta, cells)
    pointwise = log_likelihood(structure, unpack(structure, theta, cells.predictors), cells)
    assert found.value == pytest.approx(cells.counts @ pointwise[:, 0])

    steps = 1e-5 * np.eye(len(theta))
    (up, up_gradients), (down, down_gradients) = (
        scores(structure, theta + s, cells) for s in (steps, -steps)
    )
    assert found.gradient == pytest.approx((up - down) / 2e-5, rel=1e-6, abs=1e-6)
    assert found.information == pytest.approx((down_gradients - up_gradients) / 2e-5, rel=1e-6, abs=1e-6)

    def moved(step):
        offset = cells.predictors.offset + step * (np.arange(len(cells)) == 17)
        return with_cell_derivatives(
            structure, theta, replace(cells, predictors=replace(cells.predictors, offset=offset))
        )

    (up, eta_up), (down, eta_down) = moved(1e-5), moved(-1e-5)
    assert by_eta.score[0, 17] == pytest.approx((up.value - down.value) / 2e-5, abs=1e-6)
    assert by_eta.information[0, 0, 17] == pytest.approx(
        (eta_down.score - eta_up.score)[0, 17] / 2e-5, abs=1e-6
    )
    assert by_eta.cross[0, 17] == pytest.approx((down.gradient - up.gradient) / 2e-5, abs=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_chunks_add_up_to_the_whole(family, monkeypatch):
    structure = Structure(family, "cloglog", 6)
    cells, theta = random_problem(structure, rows=50, cs=1)
    whole = with_cell_derivatives(structure, theta, cells)
    monkeypatch.setattr(chain, "_CHUNK_ENTRIES", 12)
    monkeypatch.setattr(chain, "_FEWEST_ROWS", 3)
    chunked = with_cell_derivatives(structure, theta, cells)
    for found, expected in zip(chunked, whole, strict=True):
        for name, values in vars(expected).items():
            assert getattr(found, name) == pytest.approx(values)


def test_a_category_between_crossed_thresholds_is_impossible():
    structure, none = Structure("cumulative", "logit", 3), np.zeros((2, 0))
    predictors = Predictors(none, np.array([[0.0], [2.0]]), none, np.zeros(2))
    theta = np.array([-0.5, 1.0, -0.4, 0.4])  # the gap is 1 − 0.8 x
    point = unpack(structure, theta, predictors)
    shares = category_probabilities(structure, point, predictors)[0][:, :, 0]
    assert shares[:, 0].sum() == pytest.approx(1)
    assert shares[:, 1] == pytest.approx([0.5, 0, 0.5])  # −0.5 + 0.8 and 0.5 − 0.8 meet halfway, at 0
    assert log_likelihood(structure, point, Cells(predictors, np.array([1, 1]), np.ones(2)))[1, 0] == -np.inf
    assert (
        relaxed_derivatives(structure, theta, Cells(predictors, np.array([1, 1]), np.ones(2))).value
        == -np.inf
    )


def test_eta_adds_the_effects_of_known_groups_only():
    none = np.zeros((3, 0))
    rows = GroupRows(np.array([1, UNSEEN, 0]), np.array([[1.0, 2], [1, 3], [1, -1]]), 2, False)
    effects = np.array([[[0.5], [0.25]], [[-1], [2]]], np.float32)
    point = replace(only_thresholds(0), groups=(GroupParameters(np.ones((1, 2)), np.eye(2)[None], effects),))
    assert eta(point, Predictors(none, none, none, np.full(3, 10.0), (rows,)))[:, 0].tolist() == [
        13,
        10,
        10.25,
    ]


@pytest.mark.parametrize(
    ("thresholds", "categories", "alpha", "expected"),
    [
        ("flexible", 5, [1, 2, 3, 4], [-1, 1, 4, 8]),
        ("equidistant", 5, [1, 2], [-2, 0, 2, 4]),
        ("symmetric", 5, [1, 2, 3], [-3, 0, 2, 5]),
        ("symmetric", 6, [1, 2, 3], [-4, -1, 1, 3, 6]),
        ("equidistant", 2, [1], [1]),
        ("symmetric", 2, [1], [1]),
    ],
)
def test_thresholds_are_a_location_and_gaps(thresholds, categories, alpha, expected):
    basis = threshold_basis(Structure("cumulative", "logit", categories, thresholds))
    assert (basis @ alpha).tolist() == expected


@pytest.mark.parametrize("thresholds", ["flexible", "equidistant"])
def test_undoing_the_scaling_keeps_the_likelihood_and_the_threshold_structure(thresholds):
    structure = Structure("sratio", "probit", 5, thresholds)
    cells, theta = random_problem(structure)
    given = cells.predictors
    cells = replace(
        cells, predictors=replace(given, x=given.x * 50 + 900, cs=given.cs + 7, disc=given.disc * 9)
    )
    scaling, working = Scaling.of(cells, structure), unpack(structure, theta, given)
    undone = scaling.undo(working)
    expected = log_likelihood(structure, working, scaling.apply(cells))
    assert log_likelihood(structure, undone, cells) == pytest.approx(expected)
    assert np.allclose(np.diff(undone.thresholds, 2), 0) == (thresholds == "equidistant")


@every_model
def test_the_starting_point_gives_the_observed_shares(family, link):
    structure, cells = Structure(family, link, 4), replace(one_row(4, 3), counts=np.array([1.0, 4, 2, 3]))
    point = unpack(structure, starting_point(structure, cells), cells.predictors)
    assert category_probabilities(structure, point, cells.predictors)[0][:, 0, 0] == pytest.approx(
        [0.1, 0.4, 0.2, 0.3]
    )


@pytest.mark.parametrize("link", LINKS)
def test_the_density_is_the_slope_of_the_distribution_function(link):
    cdf, survival = DEFINITIONS[link]
    x = np.array([-3.0, 0.0, 0.7, 3.0])
    assert LINKS[link].log_pdf(x) == pytest.approx([float(mp.log(mp.diff(cdf, at))) for at in x])
    assert LINKS[link].log_survival(x) == pytest.approx([float(mp.log(survival(at))) for at in x])
