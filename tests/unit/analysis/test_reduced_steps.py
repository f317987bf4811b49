"""The delta method's errors of rows and of averages, which take fewer steps than there are parameters."""

import numpy as np
import pytest
from scipy import special, stats

from ordfit.analysis.effects.marginal import effects
from ordfit.analysis.effects.reference_grid import EffectsRequest
from ordfit.analysis.predictions.evaluation import evaluate
from ordfit.analysis.predictions.new_rows import PredictionOptions, predict
from ordfit.analysis.uncertainty import uncertainty_of
from ordfit.likelihood.probabilities import with_groups
from ordfit.model.design.encoding import encode_new_rows
from tests.support import oracle
from tests.support.fits import LIMITS, by_ml, table
from tests.support.mixed import graded, grouped, stored


def errors(function, fit):
    """By central differences along each column of the covariance's root."""
    [estimate], step = fit.draws, 1e-4
    slopes = [
        function(estimate + step * one) - function(estimate - step * one) for one in fit.covariance_root.T
    ]
    return np.linalg.norm(slopes, axis=0) / (2 * step)


@pytest.mark.parametrize("disc", ["w", "v"])  # rows share two curves, or each has its own
@pytest.mark.parametrize(
    ("family", "link"), [("cumulative", "cloglog"), ("sratio", "probit"), ("acat", "logit")]
)
def test_rows_and_their_average_have_the_errors_of_the_definition(family, link, disc):
    random, rows = np.random.default_rng(1), 4000
    x, z, v = random.uniform(-1, 1, (3, rows))
    data = {"x": x, "z": z, "v": v, "w": random.integers(2, size=rows)}
    columns = {name: values.tolist() for name, values in data.items()}
    y = graded(random, x - z + data["w"]).tolist()
    body = {"formula": "y ~ x + z + cs(w)", "disc": disc, "family": family, "link": link}
    fit = by_ml(body | {"data": columns | {"y": y}})

    def probabilities(parameters):
        thresholds, (b_x, b_z), b_cs, [b_disc] = np.split(parameters, [3, 5, 8])
        distances = thresholds - (b_x * x + b_z * z)[:, None] - np.outer(data["w"], b_cs)
        return oracle.probabilities(family, link, distances * np.exp(b_disc * data[disc])[:, None])

    items = predict(fit, table({name: values[:50] for name, values in columns.items()})).items
    assert np.array([item.se for item in items]) == pytest.approx(errors(probabilities, fit)[:50], rel=1e-6)
    [average] = effects(fit, EffectsRequest(average=True), LIMITS).items
    assert average.estimate == pytest.approx(probabilities(fit.draws[0]).mean(axis=0), rel=1e-12)
    assert average.se == pytest.approx(errors(lambda p: probabilities(p).mean(axis=0), fit), rel=1e-6)


def test_each_threshold_set_has_its_own_thresholds_errors():
    data = grouped(3, 80)
    data["y"][data["g"] == 1] = data["y"][data["g"] == 1].clip(1)  # this set has an empty category
    fit = stored("y ~ x", data, thresholds_by="g")
    rows = table({name: data[name][::-1].tolist() for name in "xg"})
    uncertainty = uncertainty_of(fit)
    every = evaluate(uncertainty, encode_new_rows(fit.model, rows, ""), "probability").value
    found = np.array([item.se for item in predict(fit, rows).items]).T
    assert found == pytest.approx(uncertainty.estimates(every).se, rel=1e-6)
    [average] = effects(fit, EffectsRequest(average=True), LIMITS).items
    assert average.se == pytest.approx(uncertainty.estimates(every.mean(axis=1)).se, rel=1e-6)


@pytest.fixture(scope="module")
def mixed():
    data = grouped(40, 8)
    return stored("y ~ x + w + (1 + x | g) + (1 | h)", data), {k: v.tolist() for k, v in data.items()}


@pytest.mark.parametrize("groups", ["conditional", "marginal", "zero"])
def test_random_effects_count_as_they_do_at_a_step_for_every_parameter(mixed, groups):
    fit, data = mixed
    uncertainty, rows = uncertainty_of(fit), with_groups(encode_new_rows(fit.model, table(data), ""), groups)
    every = evaluate(uncertainty, rows, "conditional").value
    items = predict(fit, table(data), PredictionOptions(scale="conditional", groups=groups)).items
    assert pytest.approx(uncertainty.estimates(every).se, rel=1e-5) == np.array([item.se for item in items]).T
    [average] = effects(fit, EffectsRequest(scale="conditional", groups=groups, average=True), LIMITS).items
    assert average.se == pytest.approx(uncertainty.estimates(every.mean(axis=1)).se, rel=1e-5)


def test_many_rows_of_new_groups_keep_their_intervals_on_the_logit_scale():
    fit = stored("y ~ x + (1 | g)", grouped(12, 6))
    items = predict(fit, table({"x": np.linspace(-4, 4, 600).tolist()})).items
    p, se, lower = (np.array([getattr(item, name) for item in items]) for name in ("estimate", "se", "lower"))
    assert lower == pytest.approx(special.expit(special.logit(p) - special.ndtri(0.975) * se / (p * (1 - p))))


def with_a_far_value(far):
    random, rows = np.random.default_rng(1), 300
    x, f, g = random.normal(size=rows), random.integers(2, size=rows), np.arange(rows) % 2
    y = np.digitize(x + 0.8 * f + random.logistic(size=rows), [-1, 1])
    x[0], y[0] = far, 2
    return x, f, g, {"x": x.tolist(), "f": f.tolist(), "g": g.tolist(), "y": y.tolist()}


@pytest.mark.parametrize("far", [1e4, 1e7, 1e9])
@pytest.mark.parametrize(
    ("model", "columns"),  # the columns are those of the parameters in the distance to the first threshold
    [
        ({"formula": "y ~ f + x"}, lambda x, f, g: [1, 0, -f, -x]),
        ({"formula": "y ~ f + cs(x)", "family": "sratio"}, lambda x, f, g: [1, 0, -f, -x, 0]),
        ({"formula": "y ~ f + x", "thresholds_by": "g"}, lambda x, f, g: [1 - g, 0, g, 0, -f, -x]),
    ],
)
def test_a_far_value_leaves_an_average_contrast_its_error_in_closed_form(model, columns, far):
    x, _, g, data = with_a_far_value(far)
    fit = by_ml(model | {"data": data})

    def gradient(f):
        design = np.column_stack(np.broadcast_arrays(*columns(x, f, g)))
        return stats.logistic.pdf(design @ fit.draws[0]) @ design / len(x)

    [contrast] = effects(fit, EffectsRequest(average=True, contrast={"f": [0, 1]}), LIMITS).items
    expected = np.linalg.norm((gradient(1) - gradient(0)) @ fit.covariance_root)
    assert contrast.se[0] == pytest.approx(expected, rel=1e-4)


def test_a_far_value_leaves_a_latent_contrast_the_error_of_its_slope():
    fit = by_ml({"formula": "y ~ f + x", "disc": "f", "data": with_a_far_value(1e8)[-1]})
    request = EffectsRequest(scale="latent", average=True, contrast={"f": [0, 1]})
    [contrast] = effects(fit, request, LIMITS).items
    assert contrast.se[0] == pytest.approx(fit.result.parameters[2].se, rel=1e-4)
