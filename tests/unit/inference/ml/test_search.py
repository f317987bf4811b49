"""Likelihoods with several peaks or with a boundary, against SciPy on the oracle's likelihood."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from ordfit.errors import FitError
from ordfit.inference.ml import maximum as ml
from ordfit.inference.ml.objective import Objective
from ordfit.inference.ml.search_starts import dispersed_starts
from ordfit.inference.ml.starts import is_log_concave
from ordfit.results.summaries import ml as results
from tests.random_models.maximum import DROP, HEIGHT_TOLERANCE, Likelihood, judge
from tests.random_models.models import RandomModel, random_model
from tests.random_models.verdicts import Outcome
from tests.support import oracle
from tests.support.data import columns
from tests.support.fits import design_of


def model_of(y, x, family="cumulative", link="cauchit", cs=None, weights=None):
    given = {"x": np.asarray(x, float)} | ({} if cs is None else {"w": np.asarray(cs, float)})
    weights = np.ones(len(y), int) if weights is None else np.asarray(weights)
    terms = ["x"], [*given][1:], []
    return RandomModel(
        0, family, link, "flexible", np.asarray(y), given, *terms, np.zeros(len(y)), weights, []
    )


def outliers(**options):
    data = columns("outliers")
    return model_of(np.array(data["y"]) - 1, data["x"], **options)


def fitted(model, **options):
    return results.fit_ml(design_of(model.request(method="ml", **options)), map).result


def structure_and_cells(model, **options):
    design = design_of(model.request(**options))
    return design.model.structure, design.cells


def highest(model):
    likelihood = Likelihood(model)
    return max(likelihood.maximise(start)[0] for start in likelihood.starts())


def assert_right(model, result):
    verdict = judge(model, {"error": None, "result": result.model_dump()})
    assert verdict.outcome is Outcome.RIGHT, verdict.reason


def test_twin_peaks_are_both_in_the_interval_and_the_other_is_named():
    # Turning x round leaves these data as they are, so each peak has a mirror image.
    model = model_of([0, 1, 0, 1, 0, 1], [0, 0, -1, -1, 1, 1], weights=[30, 1, 5, 6, 5, 6])
    result = fitted(model)
    assert_right(model, result)
    slope = result.parameters[-1]
    assert abs(slope.estimate) > 0.5
    assert slope.lower == pytest.approx(-slope.upper, rel=1e-3)
    (warning,) = result.warnings
    assert warning.code == "multimodal"
    assert f'"b[x]" is {-slope.estimate:.3g} and not {slope.estimate:.3g}' in warning.message


def test_a_profile_that_meets_a_higher_point_restarts_the_fit(monkeypatch):
    model = model_of([0, 1, 0, 1, 0, 1], [0, 0, -1, -1, 1, 1], weights=[300, 10, 50, 60, 50, 61])
    _, lesser = ml.maximise_likelihood(Objective.of(*structure_and_cells(model), map))
    monkeypatch.setattr(results, "find_maxima", lambda *_: [lesser])
    result = fitted(model, interval=1 - 1e-12)
    assert result.log_likelihood > lesser.result.value + 0.01
    assert result.log_likelihood == pytest.approx(highest(model), abs=1e-4)


def test_the_test_of_parallel_slopes_compares_the_highest_peaks():
    model = outliers(family="sratio")
    result = fitted(model, test_parallel=True)
    assert (
        result.log_likelihood + result.parallel_test[0].statistic / 2
        > highest(replace(model, x=[], cs=["x"])) - 1e-3
    )


def test_a_search_on_a_subsample_finds_the_peak_that_outliers_hide():
    random = np.random.default_rng(1)
    x = random.normal(size=6000)
    y = np.digitize(x + random.standard_cauchy(len(x)), [-1, 1])
    x[np.flatnonzero(y == 0)[:12]] = 2000
    model = model_of(y, x)
    assert ml.local_maximum(Objective.of(*structure_and_cells(model), map)).result.value < -6400
    slope = fitted(model).parameters[-1]
    assert slope.estimate == pytest.approx(1, abs=3 * slope.se)
    assert slope.se < 0.05


def test_an_interval_under_cs_keeps_the_thresholds_in_order_at_every_row():
    # The rows at w = 2 are never in the middle category, so only the constraint keeps its width above 0.
    y, w = np.tile([0, 1, 2], 4), np.repeat([0, 0, 1, 2], 3)
    x, counts = np.repeat([0, 1, 0, 2], 3), [5, 2, 6, 1, 1, 6, 4, 7, 7, 8, 0, 5]
    kept = np.flatnonzero(counts)
    model = model_of(y[kept], x[kept], link="logit", cs=w[kept], weights=np.array(counts)[kept])
    result, likelihood = fitted(model), Likelihood(model)
    assert_right(model, result)

    theta = likelihood.theta(np.array([parameter.estimate for parameter in result.parameters]))
    ends = []
    for end in (result.parameters[2].lower, result.parameters[2].upper):
        theta[2] = end * likelihood.x_scale[0]
        value, point = likelihood.maximise(theta, [2])
        assert result.log_likelihood - value == pytest.approx(DROP, abs=1e-4)
        ends.append((likelihood.widths @ point).min())
    assert min(ends) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
@pytest.mark.parametrize("far", [1e9, 1e20])
def test_a_value_far_beyond_all_others_is_not_separation(link, far):
    data = columns("outliers")
    y, x = np.array(data["y"][3:100]) - 1, np.array(data["x"][3:100])
    without = fitted(model_of(y, x, link=link)).parameters[-1]
    with_it = fitted(model_of([*y, 4], [*x, far], link=link)).parameters[-1]
    assert (with_it.estimate, with_it.se, with_it.lower, with_it.upper) == pytest.approx(
        (without.estimate, without.se, without.lower, without.upper), rel=1e-4
    )


def test_a_far_value_that_hides_the_maximum_is_named():
    data = columns("outliers")
    with pytest.raises(FitError, match='values of "x" lie so far') as caught:
        fitted(model_of([*np.array(data["y"][3:100]) - 1, 0], [*data["x"][3:100], 1e30], link="logit"))
    assert caught.value.code == "no_convergence"


@pytest.mark.parametrize(("family", "link"), list(itertools.product(oracle.FAMILIES, oracle.DISTRIBUTIONS)))
def test_what_is_called_log_concave_is_so_along_random_lines(family, link):
    model = model_of([0, 1, 2], [0, 1, 2], family, link)
    ends = np.sort(np.random.default_rng(1).uniform(-3, 2.5, (2, 5000, 2)))
    low, middle, high = (
        np.log(oracle.probabilities(family, link, u)) for u in (ends[0], ends.mean(0), ends[1])
    )
    assert (2 * middle >= low + high - 1e-6).all() or not is_log_concave(*structure_and_cells(model))


@pytest.mark.parametrize("family", oracle.FAMILIES)
@pytest.mark.parametrize("link", ["cauchit", "cloglog"])
def test_starts_are_possible_under_separation_and_with_empty_categories(family, link):
    x = np.linspace(-1, 1, 12)
    model = model_of([0] * 6 + [2] * 6, 1e6 + 1e3 * x, family, link, cs=np.cos(9 * x))
    structure, cells = structure_and_cells(model, levels={"y": [1, 2, 3, 4]}, disc="w")
    starts, given = dispersed_starts(structure, cells, map), cells.predictors
    assert len(starts) > 2
    for start in starts:
        gaps = start.thresholds - given.x @ start.b.T - given.cs @ start.b_cs[0]
        shares = oracle.probabilities(family, link, gaps * np.exp(given.disc @ start.b_disc.T))
        assert (shares >= 0).all()
        assert (shares[np.arange(len(cells)), cells.y] > 0).all()


def test_the_search_reaches_a_maximum_at_the_wall_of_an_outlying_discrimination():
    model = random_model(1214)
    top = ml.maximise_likelihood(Objective.of(*structure_and_cells(model), map))[0].result
    assert not top.converged
    assert top.value == pytest.approx(Likelihood(model).peaks()[0][0], abs=HEIGHT_TOLERANCE)


def test_an_edge_whose_curvature_overflows_does_not_stop_the_fit():
    model = random_model(2514)
    assert_right(model, fitted(model))
