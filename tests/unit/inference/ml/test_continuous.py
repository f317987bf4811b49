"""A continuous response, against the same model fitted with a dense information matrix."""

from functools import cache

import numpy as np
import pytest
from scipy import special

from ordfit.analysis.effects.marginal import effects
from ordfit.analysis.effects.reference_grid import EffectsRequest
from ordfit.analysis.predictions.new_rows import PredictionOptions, predict
from ordfit.data.labels import meaning
from ordfit.errors import FitError, InvalidInput
from ordfit.families.links import LINKS
from ordfit.model.design import continuous
from ordfit.results.export.listings import value_thresholds
from tests.support.fits import LIMITS, by_ml, design_of, table
from tests.support.ml import named

MODELS = {
    "logit": {},
    "probit with disc": {"link": "probit", "disc": "z + w"},
    "cloglog with an offset": {"link": "cloglog", "formula": "y ~ x + w + offset(z)"},
    "loglog with weights": {"link": "loglog", "weights": "n"},
    "cauchit": {"link": "cauchit"},
    "spline": {"formula": "y ~ ns(x, 3) + w"},
}
ROWS = {"x": [-1.0, 0.3, 2.0], "w": ["a", "b", "b"], "z": [0.1, 0.5, 0.9]}
FIGURES = ("estimate", "se", "lower", "upper")


@pytest.fixture(autouse=True)
def _few_values_are_continuous(monkeypatch):
    monkeypatch.setattr(continuous, "MOST_LISTED", 30)


def sample(rows=150, strength=1.0, digits=1):
    random = np.random.default_rng(3)
    x, w, z = random.normal(size=rows), random.integers(2, size=rows), random.uniform(size=rows)
    y = (3 * np.exp((strength * (x + w) + random.logistic(size=rows)) / 3 / strength)).round(digits)
    columns = {"y": y, "x": x, "w": np.array(["a", "b"])[w], "z": z, "n": random.integers(1, 4, rows)}
    return {name: values.tolist() for name, values in columns.items()}


@cache
def both(name):
    """Naming the levels keeps a response ordinal."""
    body = {"formula": "y ~ x + w", "data": sample()} | MODELS[name]
    return by_ml(body), by_ml(body | {"levels": {"y": sorted(map(meaning, set(body["data"]["y"])))}})


def figures(answer):
    return np.array([[getattr(item, name) for name in FIGURES] for item in answer.items], float)


@pytest.mark.parametrize("name", MODELS)
def test_the_fit_is_that_of_the_dense_model(name):
    fit, dense = both(name)
    assert fit.model.is_continuous and not dense.model.is_continuous
    assert fit.result.model.distinct_values == len(dense.model.categories)
    for criterion in ("log_likelihood", "aic", "bic"):
        assert getattr(fit.result, criterion) == pytest.approx(getattr(dense.result, criterion), abs=1e-7)
    places = np.searchsorted(dense.model.categories, fit.model.cuts, side="right")
    twins = {f"threshold[{k}]": f"threshold[{place}]" for k, place in enumerate(places, 1)}
    for own in fit.result.parameters:
        other = named(dense.result)[twins.get(own.name, own.name)]
        for figure in FIGURES:
            assert getattr(own, figure) == pytest.approx(getattr(other, figure), abs=2e-5 * other.se)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    "options", [{"scale": "mean"}, {"scale": "exceedance"}, {"scale": "exceedance", "cuts": [2, 4.55]}]
)
def test_predictions_and_averaged_contrasts_are_those_of_the_dense_model(name, options):
    contrast = EffectsRequest(contrast={"w": ["a", "b"]}, average=True, **options)
    for ask in (
        lambda fit: predict(fit, table(ROWS), PredictionOptions(**options)),
        lambda fit: effects(fit, contrast, LIMITS),
    ):
        own, other = map(ask, both(name))
        assert own.labels == other.labels
        # Each fit takes its information just before its last step, and Cauchy's outer thresholds feel that.
        np.testing.assert_allclose(
            figures(own), figures(other), rtol=2e-4 if name == "cauchit" else 2e-5, atol=1e-7
        )


@pytest.mark.parametrize("name", ["logit", "probit with disc", "cauchit"])
def test_many_rows_get_the_means_that_each_gets_alone(name):
    fit, dense = both(name)
    rows = table({column: values * 2 for column, values in sample(400).items() if column != "y"})
    own, other = (predict(one, rows, PredictionOptions(scale="mean")) for one in (fit, dense))
    np.testing.assert_allclose(figures(own), figures(other), rtol=2e-5)


@pytest.mark.parametrize("name", ["logit", "probit with disc"])
@pytest.mark.parametrize(
    "asked", [{"along": {"x": [0, 1]}}, {"contrast": {"w": ["a", "b"]}, "average": True}]
)
def test_quantiles_have_the_errors_that_simulating_every_threshold_gives(name, asked):
    request = EffectsRequest(scale="quantile", probs=[0.25, 0.5], **asked)
    own, other = (figures(effects(fit, request, LIMITS)) for fit in both(name))
    np.testing.assert_array_equal(own[:, 0], other[:, 0])
    np.testing.assert_allclose(own[:, 1], other[:, 1], rtol=0.1)
    np.testing.assert_allclose(own[:, 2:], other[:, 2:], atol=0.21)  # two of the response's steps


def test_a_row_has_one_quantile_interval_in_predictions_and_in_effects():
    fit, _ = both("logit")
    alone = predict(fit, table({"x": [1], "w": ["a"]}), PredictionOptions(scale="quantile"))
    along = effects(fit, EffectsRequest(scale="quantile", along={"x": [1]}), LIMITS)
    np.testing.assert_allclose(figures(alone), figures(along))


def test_without_predictors_the_mean_and_thresholds_are_those_of_the_sample():
    y = np.array(sample(20_000, digits=6)["y"])
    fit = by_ml({"formula": "y ~ 1", "data": {"y": y.tolist()}})
    shares = np.array([np.mean(y <= cut) for cut in fit.model.cuts])
    thresholds = np.array([[one.estimate, one.se] for one in fit.result.parameters]).T
    expected = special.logit(shares), (len(y) * shares * (1 - shares)) ** -0.5
    np.testing.assert_allclose(thresholds, expected, rtol=1e-6, atol=1e-9)
    [mean] = effects(fit, EffectsRequest(scale="mean"), LIMITS).items
    assert [*mean.estimate, *mean.se] == pytest.approx([y.mean(), y.std() / len(y) ** 0.5], rel=1e-6)


def test_the_intervals_are_few_and_have_round_ends():
    y = np.r_[np.zeros(9000), np.random.default_rng(0).exponential(100, 1000)]
    model = design_of({"formula": "y ~ 1", "method": "ml", "data": {"y": y.tolist()}}).model
    assert model.categories[:2] == ("≤ 0", f"(0, {model.cuts[1]:g}]")
    assert 4 < len(model.categories) <= 10
    assert all(cut == float(f"{cut:.2g}") for cut in model.cuts)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"method": "nuts"}, '"method": "ml"'),
        ({"family": "acat"}, "`cumulative`"),
        ({"formula": "y ~ cs(x)"}, "cs()"),
        ({"formula": "y ~ x + (1 | w)"}, "group terms"),
        ({"thresholds": "equidistant"}, "flexible"),
    ],
)
def test_what_cannot_scale_is_refused_by_its_limit(options, remedy):
    body = {"formula": "y ~ x", "method": "ml", "data": sample(700, digits=6)} | options
    with pytest.raises(InvalidInput) as refusal:
        design_of(body)
    assert "limit `categories`" in str(refusal.value) and remedy in str(refusal.value)


@pytest.mark.parametrize("options", [{"scale": "exceedance", "cuts": [1e6]}, {"scale": "mean", "cuts": [2]}])
def test_cuts_outside_the_data_or_on_another_scale_are_refused(options):
    with pytest.raises(InvalidInput) as refusal:
        predict(both("logit")[0], table(ROWS), PredictionOptions(**options))
    assert refusal.value.faults[0].pointer == "/cuts"


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("asked", [{"measure": "superiority"}, {"measure": "ratio", "scale": "mean"}])
def test_measures_read_the_values_and_not_the_intervals(asked, average):
    request = EffectsRequest(contrast={"w": ["a", "b"]}, average=average, **asked)
    own, other = (figures(effects(fit, request, LIMITS)) for fit in both("loglog with weights"))
    np.testing.assert_allclose(own, other, rtol=2e-5)


def test_every_threshold_is_listed_as_the_dense_model_states_it():
    fit, dense = both("probit with disc")
    listed = value_thresholds(fit, 0, 1000)
    assert [*(item.value for item in listed.items), listed.highest] == list(dense.model.categories)
    for own, other in zip(listed.items, dense.result.parameters, strict=False):
        assert (own.estimate, own.se) == pytest.approx((other.estimate, other.se), abs=2e-5 * other.se)


@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize("values", [[1000], [0, 0, 0], [900, 1000, 1100]])
def test_a_level_beyond_all_other_values_is_infinite_and_leaves_the_rest_alone(link, values):
    data, count = sample(), len(values)
    added = {"y": values, "x": [0.0] * count, "w": ["c"] * count}
    body = {"formula": "y ~ x + w", "link": link, "data": {name: data[name] + added[name] for name in added}}
    found, plain = named(by_ml(body).result), named(by_ml(body | {"data": data}).result)
    assert (found["b[w=c]"].estimate, found["b[w=c]"].infinite) == (None, "+" if values[0] else "-")
    assert found["b[w=c]"].lower > 0 if values[0] else found["b[w=c]"].upper < 0
    for figure in FIGURES:
        assert getattr(found["b[x]"], figure) == pytest.approx(getattr(plain["b[x]"], figure), abs=1e-5)


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_a_relation_with_almost_no_noise_converges(link):
    random = np.random.default_rng(0)
    x = random.normal(size=600)
    y = 200 * x + LINKS[link].quantile(random.random(600))
    slope = by_ml(
        {"formula": "y ~ x", "link": link, "data": {"x": x.tolist(), "y": y.tolist()}}
    ).result.parameters[-1]
    assert slope.estimate == pytest.approx(200, rel=0.3) and slope.lower < slope.estimate < slope.upper


def test_a_predictor_that_is_the_response_in_other_units_fails_by_name():
    data = sample()
    with pytest.raises(FitError, match='"leak", because of separation'):
        by_ml({"formula": "y ~ x + leak", "data": data | {"leak": [-2 * y for y in data["y"]]}})
