"""Telling separation from a strong effect, and naming its terms."""

import numpy as np
import pytest
from scipy import optimize

from ordfit.errors import FitError
from ordfit.likelihood.coordinates import Layout, unpack
from ordfit.results.summaries.ml import fit_ml, separated
from tests.support.ml import design, every_model, fitted, simulated


def gains_of(given):
    """(gains, theta): a direction lowers no row's probability if it lowers none of these."""
    structure, cells, last = given.model.structure, given.cells, given.model.structure.categories - 1
    unit = unpack(structure, np.eye(Layout.of(structure, cells.predictors).size), cells.predictors)
    gains = []
    for y, x, cs in zip(cells.y, cells.predictors.x, cells.predictors.cs, strict=True):
        u = unit.thresholds - (unit.b @ x)[:, None] - cs @ unit.b_cs
        if structure.family == "acat":
            gains += [-u[:, k:y].sum(1) for k in range(y)] + [u[:, y : k + 1].sum(1) for k in range(y, last)]
        else:
            first = max(y - 1, 0) if structure.family == "cumulative" else 0
            gains += [-u[:, k] for k in range(first, y)] + [u[:, k] for k in range(y, min(y + 1, last))]
    return np.array(gains), np.hstack([unit.thresholds, unit.b, unit.b_cs.reshape(len(unit), -1)]).T


def limits(given):
    """Of each parameter, by two linear programmes: "finite", "+", "-", or None if it can go either way."""
    gains, parameters = gains_of(given)

    def can_rise(row):
        return optimize.linprog(-row, -gains, np.zeros(len(gains)), bounds=(-1, 1)).fun < -1e-7

    words = {(False, False): "finite", (True, False): "+", (False, True): "-", (True, True): None}
    return [words[can_rise(row), can_rise(-row)] for row in parameters]


def with_a_far_value(far):
    data = simulated(300)
    data["x"][0], data["y"][0] = far, 3
    return data


@pytest.mark.parametrize(("term", "far"), [("poly(x, 2)", 1e8), ("ns(x, 4)", 1e6)])
def test_a_curve_out_to_a_far_value_is_not_taken_for_separation(term, far):
    """The other rows alone have a finite estimate, and more rows never bring separation."""
    with pytest.raises(FitError, match="a few values of") as raised:
        fitted(f"y ~ w + {term}", with_a_far_value(far))
    assert raised.value.code == "no_convergence" and term in raised.value.message


def test_a_far_value_in_a_curve_hides_no_other_term_that_separates():
    data = with_a_far_value(1e4)
    data["y"][0], data["rare"] = 1, (data["y"] == 3) & (np.arange(300) > 280)
    parameters = fitted("y ~ ns(x, 4) + rare", data).parameters
    assert [one.name for one in parameters if one.infinite] == ["b[rare=true]"]


@every_model
def test_a_fit_keeps_exactly_the_finite_parameters_and_fails_without_a_finite_slope(family, link):
    verdicts = set()
    for seed in range(8):
        formula = "y ~ x + cs(w)" if seed % 2 and family != "cumulative" else "y ~ x * w"
        given = design(formula, simulated(16, seed, 3, strength=1 + seed), family=family, link=link)
        expected = limits(given)
        try:
            parameters = fit_ml(given, map).result.parameters
        except FitError as error:
            assert error.code == "separation"
            # Only logits add up, so under another link `acat` has no limit where a level skips a category.
            skips = family == "acat" and link != "logit" and {"+", "-"} <= set(expected[-2:])
            assert skips or "finite" not in expected[2:], seed
            verdicts.add("failed")
        else:
            assert [one.infinite if one.estimate is None else "finite" for one in parameters] == expected, (
                seed
            )
            verdicts.add("finite" if set(expected) == {"finite"} else "partly")
    assert verdicts >= {"partly", "finite"}


def test_a_flat_direction_does_not_hide_behind_the_convergence_of_the_others():
    # A lone row in the first category is fitted to twelve digits by one cloglog step.
    for seed in range(30):
        data = simulated(14, seed)
        data["lone"] = (np.arange(14) == np.argmin(data["y"])).astype(int)
        assert "lone" in separated(design("y ~ z + lone", data, family="sratio", link="cloglog"))


@pytest.mark.parametrize(
    ("formula", "response", "blamed"),
    [
        ("y ~ z + x + w", lambda d: np.digitize(d["x"], [-0.5, 0.5]), {"x"}),
        ("y ~ z + x + w", lambda d: np.digitize(d["x"] + 3 * d["z"], [1, 2]), {"x", "z"}),
        ("y ~ z + x + w", lambda d: np.where(d["w"], 3, d["y"]), {"w"}),
        ("y ~ x + w + v", lambda d: np.where(d["w"] | d["v"], 3, d["y"]), {"w", "v"}),
        ("y ~ x + w * v", lambda d: np.where(d["w"] & d["v"], 3, d["y"]), {"w:v"}),
        ("y ~ x + cs(w)", lambda d: np.where(d["w"], np.maximum(d["y"], 1), d["y"]), {"w"}),
        ("y ~ w + cs(x)", lambda d: np.digitize(d["x"], [-0.5, 0.5]), {"x"}),
        ("y ~ z + x + w", lambda d: d["y"], set()),
    ],
)
def test_only_the_terms_that_separate_are_blamed(formula, response, blamed):
    data = simulated(200)
    data["v"] = (data["z"] > 0.7).astype(int)
    assert set(separated(design(formula, data | {"y": response(data)}))) == blamed


def test_separation_is_judged_without_groups_and_empty_categories():
    data = simulated(60) | {"g": np.arange(60) % 6}
    options = {"method": "nuts", "levels": {"y": [-1, 0, 1, 2, 3, 4]}}
    assert separated(design("y ~ x + w + (1 | g)", data, **options)) == []
    data["y"] = np.where(data["w"], 3, data["y"])
    assert separated(design("y ~ x + w + (1 | g)", data, **options)) == ["w"]


def test_a_distant_cs_column_under_structured_thresholds_is_not_called_separation():
    data = simulated(300, categories=5)
    with pytest.raises(FitError, match=r'"x" are too far from 0') as caught:
        fitted("y ~ cs(x) + w", data | {"x": data["x"] + 1e8}, family="acat", thresholds="equidistant")
    assert caught.value.code == "cs_origin"
