"""Penalised splines under a survey design."""

import numpy as np
import pytest

from ordfit.results.summaries.mixed import fit_by_ml
from tests.support.ml import design

RANDOM = np.random.default_rng(1)
X = RANDOM.uniform(-2, 2, 3000)
CURVED = {"x": X, "y": np.searchsorted([-1, 0, 1], np.sin(2 * X) + RANDOM.logistic(size=len(X)))}


def errors(fit):
    return np.linalg.norm(fit.covariance_root, axis=1)


def test_independent_rows_of_equal_weight_have_the_models_own_errors():
    plain = fit_by_ml(design("y ~ s(x)", CURVED), map)
    survey = fit_by_ml(
        design("y ~ s(x)", CURVED | {"w": np.full(len(X), 250.0)}, survey={"weights": "w"}), map
    )
    assert survey.parameters.b == pytest.approx(plain.parameters.b)
    assert errors(survey) == pytest.approx(errors(plain), rel=0.1)
    assert survey.result.aic is None


def test_copies_within_a_cluster_add_no_precision():
    """Four copies of each row would halve the errors, were they independent."""
    copies = {name: values.repeat(4) for name, values in (CURVED | {"row": np.arange(len(X))}).items()}
    plain = fit_by_ml(design("y ~ s(x)", copies), map)
    survey = fit_by_ml(design("y ~ s(x)", copies, survey={"cluster": "row"}), map)
    assert errors(survey)[:3] == pytest.approx(2 * errors(plain)[:3], rel=0.05)
