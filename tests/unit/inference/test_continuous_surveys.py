"""A continuous response under a survey design, against the same fit with every value as a category."""

import numpy as np
import pytest

from ordfit.analysis.effects.marginal import effects
from ordfit.analysis.effects.reference_grid import EffectsRequest
from tests.support.fits import LIMITS, by_ml


def test_errors_are_those_of_the_whole_sandwich():
    random, rows = np.random.default_rng(1), 1000
    x, cluster = random.normal(size=rows), np.arange(rows) % 50
    latent = x + 0.5 * random.normal(size=50)[cluster] + random.logistic(size=rows)
    y = np.exp(latent.argsort().argsort() // 4 / 100)
    data = {
        "y": y.tolist(),
        "x": x.tolist(),
        "w": np.exp(random.normal(size=rows)).tolist(),
        "c": cluster.tolist(),
    }
    body = {"formula": "y ~ x", "data": data, "survey": {"weights": "w", "cluster": "c"}}
    continuous, listed = by_ml(body), by_ml(body | {"levels": {"y": sorted(set(data["y"]))}})
    assert continuous.model.distinct_values == len(listed.model.categories) == 250
    assert continuous.result.parameters[-1].se == pytest.approx(listed.result.parameters[-1].se, rel=1e-5)
    # One design effect serves all the thresholds between the intervals. The manual states these bounds.
    for scale, bound in (
        ({"scale": "mean"}, 0.01),
        ({"scale": "exceedance", "cuts": [2.35, 4.0]}, 0.03),
        ({"scale": "exceedance", "cuts": [1.1, 11.5]}, 0.25),  # with 4% and 2% of the rows beyond them
    ):
        request = EffectsRequest(along={"x": [0.0]}, **scale)
        [found], [exact] = (effects(fit, request, LIMITS).items for fit in (continuous, listed))
        assert found.estimate == pytest.approx(exact.estimate, rel=1e-5)
        assert found.se == pytest.approx(exact.se, rel=bound)
