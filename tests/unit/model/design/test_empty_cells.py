"""Interactions with empty cells. A saturated model gives each other cell its observed shares."""

from itertools import product

import numpy as np
import pytest

from ordfit.analysis.effects.key_contrasts import key_contrast
from ordfit.analysis.effects.marginal import effects
from ordfit.analysis.effects.reference_grid import EffectsRequest
from ordfit.analysis.predictions.new_rows import PredictionOptions, predict
from ordfit.analysis.simulation import SimulationRequest, simulate
from ordfit.errors import InvalidInput
from ordfit.model.design.split_by import SharedModel
from ordfit.model.parameters import left_out_names
from ordfit.model.request import JobRequest
from ordfit.plots.kinds import plot
from ordfit.plots.options import PlotOptions
from ordfit.results.storage.model_format import decode_model, encode_model
from tests.support.fits import LIMITS, by_ml, design_of, invented, table

GRID = [dict(zip("ab", cell, strict=True)) for cell in product("pqr", "uvw")]


def body(formula, *empty, grid=GRID, categories=3, **options):
    random = np.random.default_rng(0)
    data = [
        cell | {"y": y, "n": int(random.integers(5, 40)), "x": random.normal(), "g": g}
        for cell in grid
        if "".join(cell.values()) not in empty
        for y, g in product(range(categories), range(3))
    ]
    return {"formula": formula, "data": data, "weights": "n", **options}


def assert_saturated(request, grid=GRID):
    fit = by_ml(request)
    assert decode_model(encode_model(fit.model)) == fit.model
    for cell, item in zip(grid, predict(fit, table(grid)).items, strict=True):
        own = [row for row in request["data"] if cell.items() <= row.items()]
        if own:
            counts = np.bincount([row["y"] for row in own], [row["n"] for row in own])
            assert item.estimate == pytest.approx(counts / counts.sum(), abs=1e-6)
        else:
            assert set(item.estimate + item.se) == {None} and item.most_likely is None and item.note


@pytest.mark.parametrize("empty", [["rw"], ["pu"], ["qu"], ["pv", "qu", "rw"]])
@pytest.mark.parametrize("contrasts", [{}, {"a": "sum", "b": "sum"}])
@pytest.mark.parametrize(
    "model",
    [
        {"formula": "y ~ a * b", "categories": 2},
        {"formula": "y ~ a:b", "categories": 2},
        {"formula": "y ~ a + a:b", "categories": 2, "family": "acat"},
        {"formula": "y ~ cs(a * b)", "family": "sratio"},
        {"formula": "y ~ a * b", "disc": "a * b"},
    ],
)
def test_exactly_the_empty_cells_are_null(model, contrasts, empty):
    options = {name: value for name, value in model.items() if name != "formula"}
    assert_saturated(body(model["formula"], *empty, contrasts=contrasts, **options))


def test_empty_cells_of_three_factors_may_cost_a_two_way_coefficient():
    grid = [dict(zip("abc", cell, strict=True)) for cell in product("pq", "uv", "kl")]
    assert_saturated(body("y ~ a * b * c", "puk", "qvl", grid=grid, categories=2), grid)


@pytest.mark.parametrize("codes", [(0, 1), (1, 2), (-0.5, 0.5)])
@pytest.mark.parametrize("empty", [(0, "u"), (0, "w"), (1, "u"), (1, "w")])
def test_a_number_with_two_codes_has_empty_cells_as_a_factor_does(codes, empty):
    request = body("y ~ a * b", "pq"[empty[0]] + empty[1], grid=GRID[:6], categories=2)
    coded = [[row | {"a": codes[row["a"] == "q"]} for row in rows] for rows in (request["data"], GRID[:6])]
    assert_saturated(request | {"data": coded[0]}, coded[1])


def test_plots_hold_a_number_with_two_codes_where_the_data_show_it():
    request = body("y ~ a * b + x", "pu", grid=GRID[:6])
    fit = by_ml(request | {"data": [row | {"a": int(row["a"] == "q")} for row in request["data"]]})
    assert '"a" at 0 and "b" at "u"' in fit.result.warnings[-1].message
    assert key_contrast(fit, "x").held["a"] in (0, 1)
    assert "mean" not in plot(fit, "effects", PlotOptions(along="x"), LIMITS).caption


def test_a_parameter_that_takes_up_a_left_out_effect_is_not_given_its_usual_meaning():
    result = by_ml(body("y ~ a * b", "ru")).result
    assert result.model.left_out == ["b[a=r:b=w]"]  # the one that R's lm gives as NA
    lost = [p for p in result.parameters if "no meaning alone" in p.meaning]
    assert [p.name for p in lost] == ["b[a=r]", "b[a=r:b=v]"]
    assert {p.odds_ratio_step for p in lost} == {None}
    square = [cell for cell in GRID if cell["a"] != "r" and cell["b"] != "w"]
    slope = by_ml(body("y ~ a * b", "qv", grid=square)).result.parameters[2]
    assert 'where b is "u"' in slope.meaning


@pytest.mark.parametrize(
    ("asked", "nulls"),
    [
        ({"along": {"b": None}, "at": {"a": "r"}}, [False, False, True]),
        ({"along": {"b": None}, "contrast": {"a": ["p", "r"]}}, [False, False, True]),
        ({"along": {"b": None}, "average": True}, [False, False, True]),
        ({"contrast": {"a": ["p", "q"]}, "average": True}, [False]),
        ({"contrast": {"x": [0, 1]}, "average": True}, [False]),
        ({"contrast": {"x": [0, 1]}, "at": {"a": "r", "b": "w"}}, [True]),
        ({"contrast": {"x": [0, 1]}, "at": {"a": "r", "b": "w"}, "scale": "latent"}, [False]),
        ({"contrast": {"a": ["p", "r"]}, "at": {"b": "w"}, "scale": "latent"}, [True]),
    ],
)
def test_only_the_effects_that_rest_on_an_empty_cell_are_null(asked, nulls):
    items = effects(by_ml(body("y ~ a * b + x", "rw")), EffectsRequest(**asked), LIMITS).items
    assert [item.estimate[0] is None for item in items] == nulls


def test_an_empty_cells_slope_is_not_needed_at_zero():
    items = predict(by_ml(body("y ~ a:b:x", "rw")), table([GRID[-1] | {"x": x} for x in (0, 1e-12)])).items
    assert [item.estimate[0] is None for item in items] == [False, True]


def test_a_group_terms_empty_cell_does_not_concern_a_typical_group():
    fit = invented(body("y ~ a + b + (a * b || g)", "rw"))
    assert left_out_names(fit.model) == ["sd[g,a=r:b=w]"]
    for groups, is_null in (("conditional", True), ("zero", False)):
        [item] = predict(fit, table(GRID[-1:]), PredictionOptions(groups=groups)).items
        assert (item.estimate[0] is None) == is_null


@pytest.mark.parametrize(
    "formula", ["y ~ a * b + z", "y ~ a * same", "y ~ a + a:same", "y ~ a * b + same", "y ~ a * b + cs(a:b)"]
)
def test_collinear_predictors_are_still_refused(formula):
    request = body(formula, "rw")
    for row in request["data"]:
        row |= {"same": row["a"], "z": 2.5 * (row["a"] + row["b"] == "qv")}
    with pytest.raises(InvalidInput, match=r"linearly dependent|is constant"):
        design_of(request)


def test_plots_and_findings_move_off_an_empty_reference_cell():
    fit = by_ml(body("y ~ a * b + x", "pu"))
    assert key_contrast(fit, "x").held
    assert "a = p and b = u" not in plot(fit, "effects", PlotOptions(along="x"), LIMITS).caption
    with pytest.raises(InvalidInput, match="no row shows"):
        plot(fit, "effects", PlotOptions(along="x", at=("a=p", "b=u")), LIMITS)


def test_a_split_fits_unless_its_empty_cell_changes_a_meaning():
    request = body("y ~ a * b")
    shared = SharedModel(JobRequest(**request), table(request["data"]), LIMITS)
    cells = np.array([row["a"] + row["b"] for row in request["data"]])
    assert left_out_names(shared.design(np.flatnonzero(cells != "rw")).model) == ["b[a=r:b=w]"]
    with pytest.raises(InvalidInput, match="would not mean"):
        shared.design(np.flatnonzero(cells != "ru"))


@pytest.mark.parametrize("more", [{}, {"b[a=q:b=v]": 7}])
def test_a_simulation_takes_a_fits_parameters_or_all_of_them(more):
    data, values = (
        {"a": list("ppq"), "b": list("uvu")},
        {"threshold[1]": 50, "b[a=q]": 100, "b[b=v]": 0} | more,
    )
    request = SimulationRequest(formula="y ~ a * b", levels={"y": [0, 1]}, data=data, parameters=values)
    assert simulate(request, table(data), LIMITS).data["y"] == [0, 0, 1]
