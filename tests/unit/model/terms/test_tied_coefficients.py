"""s(), mo(), `thresholds_by` and group terms in `disc`, from a request to its design."""

import numpy as np
import pytest

from ordfit.analysis.effects.key_contrasts import key_contrast
from ordfit.analysis.effects.reference_grid import typical_values
from ordfit.analysis.extrapolation import extrapolations
from ordfit.model.design.encoding import encode
from ordfit.model.design.split_by import SharedModel
from ordfit.model.empty_categories import unfitted_parameters
from ordfit.model.parameters import flatten, parameter_names, unflatten
from ordfit.model.request import JobRequest
from ordfit.results.storage.design_format import decode_design, encode_design
from ordfit.results.summaries.warnings import data_warnings
from tests.support.fits import by_ml
from tests.support.requests import LIMITS, design, refusal, table

ROWS = 120
RANDOM = np.random.default_rng(0)
DATA = {
    "y": np.resize([1, 2, 3, 4], ROWS).tolist(),
    "x": RANDOM.gamma(4, 5, ROWS).tolist(),
    "k": RANDOM.choice([0, 10, 50], ROWS).tolist(),
    "band": RANDOM.choice(["low", "mid", "high"], ROWS).tolist(),
    "f": RANDOM.choice(["a", "b", "c"], ROWS).tolist(),
    "g": RANDOM.integers(8, size=ROWS).tolist(),
    "two": RANDOM.integers(2, size=ROWS).tolist(),
    "far": [*range(ROWS - 1), 1e6],
}


def names(formula, **fields):
    return [
        name for name in parameter_names(design(formula, DATA, **fields).model) if "threshold" not in name
    ]


def curves(model, x, **others):
    return encode(
        model, table({"x": list(x), **{name: [value] * len(x) for name, value in others.items()}}), ""
    ).x


def test_the_penalty_of_a_smooth_is_its_integrated_squared_curvature():
    model = design("y ~ s(x)", DATA).model
    x = np.linspace(min(DATA["x"]), max(DATA["x"]), 9001)
    curvature = np.diff(curves(model, x), 2, axis=0)
    products = curvature.T @ curvature
    assert products / products[1, 1] == pytest.approx(np.diag([0] + [1] * 8), abs=1e-4)


def test_a_smooth_is_straight_beyond_the_data_and_blind_to_origin_and_units():
    model = design("y ~ s(x)", DATA).model
    assert np.diff(curves(model, [100, 200, 300]), 2, axis=0) == pytest.approx(0, abs=1e-9)
    moved = design("y ~ s(x)", DATA | {"x": [1e9 + 1000 * x for x in DATA["x"]]}).model
    x = np.array([5.0, 20, 35])
    assert curves(moved, 1e9 + 1000 * x) == pytest.approx(curves(model, x), abs=1e-6)


@pytest.mark.parametrize("formula", ["y ~ s(x)", "y ~ s(even)", "y ~ s(x, by = k)", "y ~ s(x, by = rare)"])
def test_a_smooths_columns_do_not_depend_on_the_order_of_the_rows_or_on_the_response(formula):
    """A simulation builds them again, and takes a fit's coefficients."""
    data = DATA | {"even": list(np.resize(np.arange(12.0), ROWS)), "rare": ["a"] * (ROWS - 3) + ["b"] * 3}
    expected = encode(design(formula, data).model, table(data), "").x
    for seed in range(4):
        random = np.random.default_rng(seed)
        order = random.permutation(ROWS)
        other = {name: [own[i] for i in order] for name, own in data.items()}
        model = design(formula, other | {"y": random.integers(3, size=ROWS).tolist()}).model
        assert encode(model, table(data), "").x == pytest.approx(expected, abs=1e-6)


def test_a_term_that_repeats_a_spline_is_named_as_the_cause():
    for formula in ("y ~ x + s(x)", "y ~ f + s(x) + s(x, by = f)", "y ~ x + ns(x, 3)"):
        assert "includes the straight line" in str(refusal(formula, DATA))


def test_cells_of_a_monotonic_interaction_beyond_a_levels_rows_are_flagged():
    absent = {("a", 0), ("b", 10), ("c", 50)}  # the order bounds the middle one
    rows = [i for i in range(ROWS) if (DATA["f"][i], DATA["k"][i]) not in absent]
    fitted = design("y ~ f * mo(k)", {name: [own[i] for i in rows] for name, own in DATA.items()})
    model = decode_design(encode_design(fitted)).model
    assert [warning.code for warning in data_warnings(fitted)] == ["empty_cells"]
    notes = extrapolations(model, table({"f": list("aaabbbccc"), "k": [0, 10, 50] * 3}))
    assert list(notes) == [0, 8] and '"f" at "c" and "k" at 50' in notes[8]
    assert not design("y ~ f * mo(k)", DATA).model.unseen_steps


def test_effects_are_not_read_at_a_threshold_set_with_one_category():
    y = [4 if f == "a" else y for f, y in zip(DATA["f"], DATA["y"], strict=True)]
    fit = by_ml({"formula": "y ~ x", "data": DATA | {"y": y}, "thresholds_by": "f"})
    assert key_contrast(fit, "x").held == {"f": "b"}
    assert typical_values(fit.model)["f"] == "b"


def split(formula, keeps, **fields):
    request = JobRequest(formula=formula, data=DATA, **fields)
    return SharedModel(request, table(DATA), LIMITS).design(np.flatnonzero(keeps)).model


@pytest.mark.parametrize("absent", [0, 10, 50])
def test_a_split_keeps_every_step_of_a_monotonic_effect(absent):
    model = split("y ~ mo(k)", np.array(DATA["k"]) != absent)
    assert (model.variable("k").levels, model.variable("k").empty) == ((0, 10, 50), (absent,))


@pytest.mark.parametrize("shown", ["bc", "ac", "c"])
def test_a_split_may_lack_any_threshold_set(shown):
    fields = {"thresholds_by": "f", "levels_by": {"b": [1, 2, 3, 4]}, "method": "ml"}
    model = split("y ~ 1", np.isin(DATA["f"], list(shown)), **fields)
    assert parameter_names(model) == [f"threshold[f={f},{k}]" for f in shown for k in (1, 2, 3)]


def test_a_smooths_columns_do_not_depend_on_the_responses():
    """So a fit's coefficients mean the same in a simulation."""
    x, expected = [5.0, 20, 35], design("y ~ s(x)", DATA).model
    for seed in range(5):
        shuffled = DATA | {"y": np.random.default_rng(seed).permutation(DATA["y"]).tolist()}
        assert curves(design("y ~ s(x)", shuffled).model, x) == pytest.approx(curves(expected, x))


def test_every_level_of_a_smooth_is_centred_over_all_the_rows():
    """Otherwise the factor's own effect would compare its levels at different values of x."""
    data = DATA | {
        "f": ["young" if x < 20 else "old" for x in DATA["x"]],
        "x": np.argsort(np.argsort(DATA["x"])).tolist(),
    }
    model = design("y ~ f + s(x, by = f)", data).model
    for level in ("young", "old"):
        assert curves(model, data["x"], f=level)[:, 1:].mean(axis=0) == pytest.approx(0, abs=1e-9)


def test_parameters_have_their_documented_names():
    assert names("y ~ mo(k) + mo(two)") == ["b[mo(k)]", "b[mo(two)]", "simplex[mo(k),1]", "simplex[mo(k),2]"]
    assert {"b[mo(k):f=c]", "simplex[mo(k):f=c,2]"} < set(names("y ~ mo(k) * f"))
    assert names("y ~ s(x, k = 4)") == [*(f"b[s(x, k = 4){j}]" for j in (1, 2, 3)), "sd_smooth[s(x, k = 4)]"]
    assert names("y ~ s(x, by = f)")[-1] == "sd_smooth[s(x):f=c]"
    assert names("y ~ x + (1 | g)", disc="(1 + two | g)")[1:] == [
        *("sd[g,Intercept]", "sd_disc[g,Intercept]", "sd_disc[g,two]", "cor_disc[g,Intercept,two]")
    ]
    for fields in ({"formula": "y | thres(gr = two) ~ 1"}, {"formula": "y ~ 1", "thresholds_by": "two"}):
        assert parameter_names(design(data=DATA, **fields).model)[2:4] == [
            "threshold[two=0,3]",
            "threshold[two=1,1]",
        ]


def test_a_monotonic_effect_is_that_of_brms():
    """b times the number of steps times the sum of the shares passed."""
    model = design("y ~ f * mo(band)", DATA, levels={"band": ["low", "mid", "high"]}).model
    values = dict.fromkeys(parameter_names(model), 0.5) | {"b[mo(band)]": 2, "b[f=c:mo(band)]": -1}
    values |= {"simplex[mo(band),1]": 0.9, "simplex[mo(band),2]": 0.1}
    point = unflatten(model, np.array([list(values.values())]))
    rows = encode(model, table({"band": ["low", "mid", "high"], "f": ["a", "a", "c"]}), "")
    assert rows.x @ point.b[0] == pytest.approx([0, 2 * 2 * 0.9, 0.5 + 2 * 2 - 1 * 2])
    assert flatten(model, point)[0] == pytest.approx(list(values.values()))


def test_a_design_with_them_all_is_stored_whole():
    fields = {"thresholds_by": "two", "disc": "s(x, k = 4) + (1 | g)"}
    built = design("y ~ mo(k) + f + s(x, by = f)", DATA, **fields)
    stored = decode_design(encode_design(built))
    assert stored.model == built.model
    assert stored.cells.predictors.x == pytest.approx(built.cells.predictors.x)
    assert (stored.cells.predictors.threshold_set == built.cells.predictors.threshold_set).all()


@pytest.mark.parametrize(
    ("family", "expected"),
    [
        ("cumulative", {1: -np.inf, 5: np.inf, 6: np.inf}),
        ("sratio", {1: -np.inf, 3: -np.inf, 5: np.inf, 6: np.nan}),
        ("acat", {1: -np.inf, 3: np.nan, 5: np.inf, 6: np.nan}),
    ],
)
def test_the_thresholds_beside_empty_categories_have_their_limits(family, expected):
    fields = {"levels": {"y": [1, 2, 3, 4, 5, 6, 7]}, "family": family, "method": "ml"}
    found = unfitted_parameters(design("y ~ 1", {"y": [2, 4, 5]}, **fields).model)
    assert found == pytest.approx({f"threshold[{k}]": limit for k, limit in expected.items()}, nan_ok=True)


@pytest.mark.parametrize(
    ("formula", "fields", "words"),
    [
        ("y ~ mo(band)", {}, '"mo(band)" needs an ordered column'),
        ("y ~ mo(k)", {"method": "ml"}, "factor(k)"),
        ("y ~ cs(mo(k))", {}, "cannot stand in cs()"),
        ("y ~ (mo(k) | g)", {}, "cannot stand in a group term"),
        ("y ~ mo(k):mo(two)", {}, "another mo()"),
        ("y ~ mo(k) + factor(k)", {}, "linearly dependent"),
        ("y ~ s(k)", {}, '"s(k)" needs 4 distinct values'),
        ("y ~ s(g, k = 9)", {}, "needs 9 distinct values"),
        ("y ~ s(f)", {}, "as a number"),
        ("y ~ s(x) * f", {}, "f + s(x, by = f)"),
        ("y ~ cs(s(x))", {}, "Use ns() there"),
        ("y ~ x + s(x)", {}, "linearly dependent"),
        ("y ~ s(far)", {"missing_values": {"far": []}}, "s(log(x))"),
        ("y ~ s(x)", {"priors": {"b[s(x)2]": "normal(0, 1)"}}, '"sd_smooth"'),
        ("y ~ f * x", {"thresholds_by": "f"}, "x + x:g"),
        ("y ~ x + (1 | f)", {"thresholds_by": "f"}, "nothing left to estimate"),
        ("y ~ 1", {"thresholds_by": "f", "disc": "f"}, "not identified"),
        ("y ~ x", {"thresholds_by": "h"}, 'no column "h"'),
        ("y ~ x", {"thresholds_by": "y"}, "is the response"),
        ("y | thres(gr = g) ~ x", {"thresholds_by": "f"}, "Leave out `thresholds_by`"),
        ("y ~ x", {"levels_by": {"a": [1, 2]}}, "Name that in `thresholds_by`"),
        ("y ~ x", {"thresholds_by": "f", "levels_by": {"z": [1, 2]}}, 'no level "z"'),
        ("y ~ x", {"thresholds_by": "f", "levels_by": {"a": [1, 9]}}, "9 is not among"),
        ("y ~ x", {"thresholds_by": "f", "levels_by": {"a": [2, 1, 3, 4]}}, "in the order of"),
        ("y ~ x", {"thresholds_by": "f", "levels_by": {"a": [1, 2, 3]}}, 'does not list for "f" "a"'),
        (
            "y ~ 1",
            {"thresholds_by": "two", "levels": {"y": [*range(6)]}, "priors": {"threshold": "flat"}},
            "unbounded",
        ),
        ("y ~ x", {"disc": "factor(g) + (1 | g)"}, "nothing left to estimate"),
        ("y ~ x", {"disc": "cs(x)"}, "in `formula`"),
    ],
)
def test_what_has_no_meaning_is_refused_with_the_cause(formula, fields, words):
    assert words in str(refusal(formula, DATA, **fields))
