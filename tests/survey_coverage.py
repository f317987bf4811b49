"""How often a survey's intervals cover, and its tests and checks reject: `python -m tests.survey_coverage`.

Each sample is stratified and clustered. Clusters share a normal part of the latent variable, so that the
population follows a cumulative probit model exactly. High responses are sampled less often, and weigh more.
"""

import argparse

import numpy as np
from scipy import stats

from ordfit.analysis.checks.misfit import misfit
from ordfit.analysis.checks.predictive import CheckOptions, check
from ordfit.analysis.effects.marginal import effects
from ordfit.analysis.effects.reference_grid import EffectsRequest
from ordfit.analysis.term_tests.table import term_tests
from ordfit.results.fit import StoredFit
from ordfit.results.summaries.mixed import fit_by_ml
from tests.support.fits import LIMITS, by_ml
from tests.support.ml import design

THRESHOLDS, X_SLOPE, ARM_SLOPE = np.array([-0.8, 0.2, 1.0]), 0.5, 0.4
CHANCES = np.array([1.0, 0.8, 0.6, 0.4])  # of being sampled, by category
INTRACLASS_CORRELATION = 0.1
SURVEY = {"weights": "w", "strata": "stratum", "cluster": "cluster"}
DESIGNS = [(8, 2), (16, 2), (30, 5), (100, 10)]  # clusters and strata


def sample(clusters, strata, random, each=30):
    """`x` varies within clusters, and `arm` only between them."""
    cluster = np.arange(clusters).repeat(each)
    x, arm = random.normal(size=len(cluster)), cluster // strata % 2
    shared = np.sqrt(INTRACLASS_CORRELATION) * random.normal(size=clusters)[cluster]
    own = np.sqrt(1 - INTRACLASS_CORRELATION) * random.normal(size=len(cluster))
    y = np.searchsorted(THRESHOLDS, X_SLOPE * x + ARM_SLOPE * arm + shared + own)
    stratum = cluster % strata
    columns = {"y": y, "x": x, "arm": arm, "stratum": stratum, "cluster": cluster}
    columns["w"] = (1 + stratum % 2) / CHANCES[y]
    kept = random.random(len(y)) < CHANCES[y]
    return {name: values[kept].tolist() for name, values in columns.items()}


def outcomes(data):
    body = {"formula": "y ~ x + arm", "link": "probit", "data": data}
    fit = by_ml(body | {"survey": SURVEY, "test_parallel": True})
    x, arm = fit.result.parameters[-2:]
    naive = by_ml(body).result.parameters[-1]
    [item] = effects(fit, EffectsRequest(along={"x": [1.0]}, at={"arm": 1.0}), LIMITS).items
    top = stats.norm.sf(THRESHOLDS[-1] - X_SLOPE - ARM_SLOPE)
    shares = check(fit, CheckOptions(by="x", bins=4, draws=200), LIMITS).items
    return {
        "b[x] covered": x.lower < X_SLOPE < x.upper,
        "b[arm] covered": arm.lower < ARM_SLOPE < arm.upper,
        "probability covered": item.lower[-1] < top < item.upper[-1],
        "b[arm] covered without survey": naive.lower < ARM_SLOPE < naive.upper,
        "test_parallel rejects": np.mean([(test.p_value or 1) < 0.05 for test in fit.result.parallel_test]),
        "misfit alarms": misfit(fit).tests[0].adjusted_p_value < 0.05,
        "shares outside check": np.mean(
            [np.less(s.observed, s.lower) | np.greater(s.observed, s.upper) for s in shares]
        ),
    }


def smooth_outcomes(random, clusters=40, each=25):
    cluster, rows = np.arange(clusters).repeat(each), clusters * each
    x, u = random.uniform(-2, 2, rows), random.uniform(-2, 2, clusters)[cluster]
    shared, own = (
        np.sqrt(0.15) * random.normal(size=clusters)[cluster],
        np.sqrt(0.85) * random.normal(size=rows),
    )
    y = np.searchsorted(THRESHOLDS, 0.7 * np.sin(1.5 * x) + shared + own)
    chances = np.array([1, 0.8, 0.5, 0.3])[y]
    kept = random.random(rows) < chances
    columns = {"y": y, "x": x, "u": u, "w": 1 / chances, "cluster": cluster}
    data = {name: values[kept] for name, values in columns.items()}
    built = design("y ~ s(x) + s(u)", data, link="probit", survey={"weights": "w", "cluster": "cluster"})
    fit, grid = StoredFit.of(fit_by_ml(built, map), built), [-1.5, -1.0, 0.0, 1.0, 1.5]
    items = effects(fit, EffectsRequest(along={"x": grid}, at={"u": 0.5}, scale="exceedance"), LIMITS).items
    truth = stats.norm.sf(THRESHOLDS[1] - 0.7 * np.sin(1.5 * np.array(grid)))
    covered = {
        f"covered at {x}": one.lower[1] < p < one.upper[1]
        for x, one, p in zip(grid, items, truth, strict=True)
    }
    return covered | {"s(u) rejected": term_tests(fit)[1].p_value < 0.05}


def report(title, found):
    rates = (f"{name} {np.mean([one[name] for one in found]):.1%}" for name in found[0])
    print(f"{title}:", "; ".join(rates), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=800)
    parser.add_argument("--smooth", action="store_true", help="Simulate penalised splines.")
    arguments = parser.parse_args()
    if arguments.smooth:
        random = np.random.default_rng(0)
        report("s(x) + s(u)", [smooth_outcomes(random) for _ in range(arguments.replicates)])
    for clusters, strata in () if arguments.smooth else DESIGNS:
        random = np.random.default_rng(clusters)
        found = [outcomes(sample(clusters, strata, random)) for _ in range(arguments.replicates)]
        report(f"{clusters} clusters in {strata} strata", found)
