"""The scripts in examples/ reproduce their published analyses."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import root
from scipy.special import expit

from tests.support import data

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(http, monkeypatch):
    monkeypatch.setenv("ORDFIT_URL", str(http.base_url))
    return lambda name: SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))


def assert_means(table, published, lowered=0.0):
    """Within four Monte Carlo errors and the rounding. A published run has about 2,000 effective draws."""
    allowed = 4 * np.hypot(table["mcse"].to_numpy(), table["se"].to_numpy() / np.sqrt(2000)) + 0.005
    assert (np.abs(table["estimate"].to_numpy() - published + lowered) <= allowed).all(), table


def logistic_regression(x, events, trials):
    design = np.column_stack([np.ones(len(x)), x])
    return root(lambda beta: design.T @ (events - trials * expit(design @ beta)), [0, 0], tol=1e-12).x


def test_wine(run):
    wine = run("wine")
    cumulative, sratio = wine.fits["cumulative"], wine.fits["sratio"]
    assert_means(cumulative.summary()[:7], [-1.86, 1.09, 3.52, 5.30, 0.18, 1.40, 2.34])
    # The study orders its sratio thresholds, which raises the fourth by about 0.05.
    assert_means(sratio.summary()[:7], [-1.86, 0.87, 2.87, 4.06, 0.03, 1.27, 2.19], np.eye(7)[3] * 0.05)
    assert_means(wine.judges, [1.45, -0.56, 0.87, -0.07, 0.17, 0.38, -1.71, -0.26, -0.50])
    assert wine.sigma == pytest.approx({"cumulative": 1.05, "sratio": 0.99}, abs=0.04)
    for fit, published in ((cumulative, [-87.2, 4.7, 12.2]), (sratio, [-86.6, 4.7, 11.8])):
        assert [fit.loo.elpd, fit.loo.se, fit.loo.p_loo] == pytest.approx(published, abs=0.5)
    # The published difference, 0.6, carries the Monte Carlo error of two elpds, so it is held to its SE.
    assert sratio.loo.elpd - cumulative.loo.elpd == pytest.approx(0.6, abs=0.7)
    assert wine.comparison.table()["se_diff"].max() == pytest.approx(0.7, abs=0.1)
    assert "too small" in wine.comparison.summary


def test_graduate_school(run):
    school = run("gradschool")
    thresholds, private = school.fit.summary()["estimate"][:2], school.fit["b[private]"]
    assert thresholds.to_list() == pytest.approx([2.2033, 4.2988], abs=5e-5)
    assert (round(100 * (1 - private.odds_ratio.estimate), 1), round(private.p_value, 4)) == (5.7, 0.8438)
    assert school.links.table()["link"][0] == "logit"
    eta = school.fit["b[pared=grad]"].estimate + 3.5 * school.fit["b[gpa]"].estimate
    at_most = [*expit(np.array([2.2033, 4.2988]) - eta), 1]
    assert school.cumulative["estimate"].to_list() == pytest.approx(at_most, abs=5e-5)
    assert school.probabilities["estimate"].to_list() == pytest.approx(np.diff([0, *at_most]), abs=5e-5)
    nearest = min(school.fit.result.parallel_test, key=lambda test: test.p_value)
    assert nearest.term == "private"
    assert school.relaxed.tests()["p_value"].item() == pytest.approx(nearest.p_value)


def test_miners(run):
    miners = run("miners")
    counts = data.frame("miners").pivot("severity", index="exposure", values="n")
    years, normal, mild, severe = counts["exposure", "normal", "mild", "severe"].to_numpy().T
    steps = [
        logistic_regression(years, mild + severe, normal + mild + severe),
        logistic_regression(years, severe, mild + severe),
    ]
    expected = [-steps[0][0], -steps[1][0], steps[0][1], steps[1][1]]
    assert miners.fit.summary()["estimate"].to_list() == pytest.approx(expected, abs=1e-6)
    ill, worse = (expit(step @ [1, 42]) for step in steps)
    assert miners.ratios["estimate"].to_list() == pytest.approx([ill, worse], abs=1e-6)
    shares = [1 - ill, ill * (1 - worse), ill * worse]
    assert miners.probabilities["estimate"].to_list() == pytest.approx(shares, abs=1e-6)
    assert steps[1][1] < miners.common["b[exposure]"].estimate < steps[0][1]


def test_reading(run):
    reading = run("reading")
    shares = {prior: check["estimate"].to_numpy() for prior, check in reading.prior_checks.items()}
    assert shares["normal(0, 0.5)"][[0, 4]].sum() > 0.7
    assert np.ptp(shares["normal(0, 3)"]) < 0.2
    assert shares["normal(1, 3)"][:2].sum() > shares["normal(1, 3)"][3:].sum() + 0.1
    assert reading.prior_checks["normal(0, 10)"]["lower"].max() == 0
    assert_means(reading.fit.summary(), [-0.50, 0.50, 2.98, 4.55, 1.50])
    read = reading.fit["b[read]"]
    assert [read.se, read.lower, read.upper] == pytest.approx([0.09, 1.32, 1.66], abs=0.02)
    assert reading.effects.filter(category="Nothing")["estimate"].to_list() == pytest.approx(
        [0.38, 0.12], abs=0.006
    )
    check = reading.check
    assert ((check["lower"] <= check["observed"]) & (check["observed"] <= check["upper"])).all()
    for name, value in reading.truth.items():
        assert abs(reading.recovered[name].estimate - value) < 3.5 * reading.recovered[name].se
    assert reading.spread["b_disc[read]"].lower < 0 < reading.spread["b_disc[read]"].upper
