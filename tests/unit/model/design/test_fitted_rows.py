import numpy as np
import pytest
from pydantic import ValidationError

from ordfit.analysis.comparison.alignment import pair_cells
from ordfit.data.request_table import split
from ordfit.data.table import Table
from ordfit.errors import InvalidInput
from ordfit.likelihood.values import UNSEEN
from ordfit.limits import Limits
from ordfit.model.design.encoding import encode
from ordfit.model.parameters import parameter_names
from ordfit.model.request import JobRequest
from ordfit.results.storage.design_format import decode_design, encode_design
from tests.support.data import rows
from tests.support.requests import LIMITS, design, refusal, table

COUNTS = {"y": [1, 2, 3, 1, 2, 3], "x": [0, 0, 0, 1, 1, 1], "n": [20, 10, 10, 10, 10, 20]}
T = [{"y": y, "x": x} for y, x, n in zip(*COUNTS.values(), strict=True) for _ in range(n)]
WINE = rows("wine")
FULL = "rating ~ poly(judge, 2) + cs(contact) + (1 + temperature | judge)"


def arrays(built):
    cells, predictors = built.cells, built.cells.predictors
    groups = [array for group in predictors.groups for array in (group.level, group.z)]
    parts = [cells.y, cells.counts, predictors.x, predictors.cs, predictors.disc, predictors.offset, *groups]
    return [part.tolist() for part in parts]


def shuffled(data):
    return [data[index] for index in np.random.default_rng(1).permutation(len(data))]


def test_rows_collapse_to_counts_sorted_by_category():
    cells = design("y ~ x", T).cells
    assert cells.y.tolist() == [0, 0, 1, 1, 2, 2]
    assert cells.predictors.x[:, 0].tolist() == [0, 1, 0, 1, 0, 1]
    assert cells.counts.tolist() == [20, 10, 10, 10, 10, 20]


def test_the_order_of_rows_changes_no_bit():
    one, other = design(FULL, WINE), design(FULL, shuffled(WINE))
    assert one.model == other.model
    assert arrays(one) == arrays(other)


def test_counts_and_their_expanded_rows_give_the_same_cells_and_priors():
    one, other = design("y ~ scale(x)", COUNTS, weights="n"), design("y ~ scale(x)", T)
    assert arrays(one) == arrays(other)
    assert (one.model.b, one.model.priors) == (other.model.b, other.model.priors)


@pytest.mark.parametrize("row", [(1, 1e6), (9, 0), (None, None), ("what", "ever"), (1, [])])
def test_a_row_of_weight_zero_changes_nothing(row):
    data = {name: [*values, extra] for (name, values), extra in zip(COUNTS.items(), (*row, 0), strict=True)}
    one, other = design("y ~ scale(x)", data, weights="n"), design("y ~ scale(x)", COUNTS, weights="n")
    assert (one.model, arrays(one), one.fingerprint) == (other.model, arrays(other), other.fingerprint)
    assert (one.cell_of_row[-1], one.dropped) == (-1, 0)


@pytest.mark.parametrize(("weight", "words"), [(0.5, "Survey weights"), (-1, "negative"), ("a", '"a"')])
def test_weights_are_counts(weight, words):
    [fault] = refusal("y ~ x", {**COUNTS, "n": [1, 1, weight, 1, 1, 1]}, weights="n").faults
    assert fault.pointer == "/data/n/2"
    assert words in fault.detail and "row 3" in fault.detail


@pytest.mark.parametrize("codes", [(0, 1, 2), (-2, -1, 0), (9, 10, 11), (0.5, 1, 1.5), ("9", "10", "11")])
def test_a_numeric_response_is_ordered_by_value(codes):
    built = design("y ~ x", [{**row, "y": codes[row["y"] - 1]} for row in T])
    assert built.model.categories == tuple(map(float, codes))
    assert arrays(built) == arrays(design("y ~ x", T))


def test_a_text_response_needs_its_order():
    data = {**COUNTS, "y": ["low", "medium", "high"] * 2}
    [fault] = refusal("y ~ x", data).faults
    assert fault.pointer == "/levels/y"
    assert '"high", "low" and "medium"' in fault.detail
    model = design("y ~ x", data, levels={"y": ["low", "medium", "high"]}).model
    assert model.threshold_labels == ["low|medium", "medium|high"]


def test_an_empty_category_is_kept_by_nuts_and_impossible_under_ml():
    data, levels = {"y": [1, 2, 4]}, {"y": [1, 2, 3, 4]}
    assert len(parameter_names(design("y ~ 1", data, levels=levels).model)) == 3
    [thresholds] = design("y ~ 1", data, levels=levels, method="ml").model.structure.sets
    assert (thresholds.categories, thresholds.empty) == ((0, 1, 2, 3), (2,))


def test_missing_values_are_named_or_dropped_and_never_a_category():
    data = [*T, {"y": None, "x": 0}, {"y": "", "x": 1}, {"x": 1}]
    [fault] = refusal("y ~ x", data).faults
    assert (fault.pointer, "rows 81, 82 and 83" in fault.detail) == ("/data/80/y", True)
    built = design("y ~ x", data, missing="drop")
    assert (built.dropped, arrays(built)) == (3, arrays(design("y ~ x", T)))


def test_none_is_a_label_and_na_can_be_one():
    data = {"y": ["None", "Some", "None", "Some"], "x": ["NA", "NA", "EU", "EU"]}
    built = design("y ~ x", data, levels={"y": ["None", "Some"]}, missing_values={"x": []})
    assert parameter_names(built.model)[1:] == ["b[x=NA]"]


def test_values_match_levels_by_meaning():
    data = {"y": [1, 1.0, "1", "2.0", 2, 2], "x": [True, "TRUE", False, "false", 1, 0]}
    built = design("y ~ x", data, levels={"y": ["1", 2], "x": [False, True]})
    assert built.cells.y[built.cell_of_row].tolist() == [0, 0, 0, 1, 1, 1]
    assert built.cells.predictors.x[built.cell_of_row, 0].tolist() == [1, 1, 0, 0, 1, 0]
    assert parameter_names(built.model)[1] == "b[x=true]"
    assert "one level" in str(refusal("y ~ 1", data, levels={"y": [1, "1.0", 2]}))


@pytest.mark.parametrize(
    "ids", [(2**63, 2**63 + 1), (10**30, 10**30 + 1), ("007", "7"), (str(2**60), 2**60 + 1)]
)
def test_ids_that_a_float_would_merge_stay_distinct(ids):
    built = design("y ~ (1 | g)", {"y": [1, 2, 2, 1], "g": [*ids, *ids]})
    assert len(built.model.groups[0].levels) == 2
    assert arrays(decode_design(encode_design(built))) == arrays(built)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ (1 | x)"])
@pytest.mark.parametrize("twin", ["Very low", "very  low", "very low ", "very low.", "very low\u200b"])
def test_labels_that_differ_in_case_or_spacing_need_declaring(formula, twin):
    data = {"y": [1, 2] * 3, "x": ["very low", "very low", "high", twin, "high", "very low"]}
    [fault] = refusal(formula, data).faults
    assert fault.pointer == "/data/x/3"
    assert (
        design(formula, data, levels={"x": ["very low", twin, "high"]}).model.variables[0].levels[1] == twin
    )


def test_labels_that_look_the_same_are_one_level():
    data = {"y": [1, 2, 1], "x": ["caf\u00e9 noir", "cafe\u0301\u00a0noir", "tea"]}
    assert len(design("y ~ x", data).model.variables[0].levels) == 2


def test_numbers_among_text_are_a_typing_mistake_unless_declared_labels():
    data = {"y": [1, 2] * 3, "x": [1, 2, "3+", 1, 2, 1], "unused": [1, "a", [], {}, None, True]}
    [fault] = refusal("y ~ x", data).faults
    assert (fault.pointer, '"3+"' in fault.detail) == ("/data/x/2", True)
    assert parameter_names(design("y ~ factor(x)", data).model)[1:] == ["b[x=2]", "b[x=3+]"]


def test_a_transform_names_the_rows_outside_its_domain():
    assert "has no log() in rows 1, 2 and 3" in str(refusal("y ~ log(x)", COUNTS))


def test_one_answer_lists_every_fault():
    data = {"y": ["a", "b", "a"], "x": [1, "two", 3], "z": [1, {}, 2]}
    error = refusal("y ~ x + z", data, test_parallel=True, priors={"b": "normal(0)"})
    assert {f.pointer for f in error.faults} == {
        "/test_parallel",
        "/priors/b",
        "/levels/y",
        "/data/x/1",
        "/data/z/1",
    }


@pytest.mark.parametrize(
    ("data", "pointer"),
    [
        ([], "/data"),
        ("y", "/data"),
        ([[1]], "/data/0"),
        ({"y": 1}, "/data/y"),
        ({"y": [1], "a/b": []}, "/data/a~1b"),
    ],
)
def test_data_of_the_wrong_shape_is_refused(data, pointer):
    assert refusal("y ~ 1", data).faults[0].pointer == pointer


def test_an_unknown_field_is_refused_with_the_nearest_name():
    with pytest.raises(ValidationError) as raised:
        JobRequest.model_validate({"formula": "y ~ 1", "data": [], "wieghts": "n", "sampler": {"chain": 2}})
    messages = {error["loc"]: error["msg"] for error in raised.value.errors()}
    assert messages["wieghts",].endswith('Did you mean "weights"?')
    assert messages["sampler", "chain"].endswith('Did you mean "chains"?')


def test_new_rows_need_no_response_and_may_have_unseen_groups():
    model = design("rating ~ temperature + (1 | judge/contact)", WINE).model
    new = [{"temperature": "low", "judge": judge, "contact": "yes"} for judge in ("2", 99, None)]
    predictors = encode(model, table([*new, {"temperature": "high"}]), "/predict")
    assert predictors.x[:, 0].tolist() == [1, 1, 1, 0]
    assert [group.level.tolist() for group in predictors.groups] == [[1, *[UNSEEN] * 3], [3, *[UNSEEN] * 3]]
    assert encode(model, table([{"temperature": "low"}]), "").groups[0].level.tolist() == [UNSEEN]


def test_rows_to_predict_are_checked_with_the_job():
    error = refusal("rating ~ temperature + bottle", WINE, predict=[{"temperature": "warm"}])
    assert [fault.pointer for fault in error.faults] == ["/predict/0/temperature", "/predict"]


def test_a_design_survives_storage():
    built = design(FULL, WINE, disc="temperature", predict=WINE[:2])
    again = decode_design(encode_design(built))
    assert (again.model, arrays(again), again.fingerprint) == (built.model, arrays(built), built.fingerprint)
    assert again.table.to_columns() == built.table.to_columns()
    assert again.predict.to_columns()["judge"] == [1, 1]


def test_a_table_remembers_numbers_text_and_gaps():
    columns = {"a": [1, None, 3], "b": [0.5, 2.0, None], "c": ["1", None, 10**25], "d": [True, False, None]}
    assert Table.from_bytes(table(columns).to_bytes()).to_columns() == columns


def test_a_split_names_rows_by_their_place_in_the_whole():
    whole = table({"y": [1, 2, 1, None], "country": ["se", "dk", "dk", "se"]})
    parts = dict(split(whole, "country", "/data", LIMITS))
    assert {label: part.tolist() for label, part in parts.items()} == {"dk": [1, 2], "se": [0, 3]}
    assert "row 4" in str(refusal("y ~ 1", whole.take(parts["se"])))


@pytest.mark.parametrize("second", [WINE, shuffled(WINE)])
def test_two_models_of_the_same_observations_pair_cell_by_cell(second):
    one, other = (
        design("rating ~ contact", WINE),
        design("rating ~ temperature + (1 | judge)", second, keep=["contact"]),
    )
    pairing = pair_cells(one, other)
    assert (one.cells.y[pairing.cells[0]] == other.cells.y[pairing.cells[1]]).all()
    assert np.bincount(pairing.cells[0], pairing.counts).tolist() == one.cells.counts.tolist()
    assert np.bincount(pairing.cells[1], pairing.counts).tolist() == other.cells.counts.tolist()


def test_counts_pair_with_their_expanded_rows_and_a_column_with_its_rescaling():
    assert pair_cells(design("y ~ x", COUNTS, weights="n"), design("y ~ 1", T)).counts.sum() == 80
    rescaled = [{**row, "x": 10 * row["x"]} for row in T]
    assert pair_cells(design("y ~ x", T), design("y ~ x", rescaled)).counts.sum() == 80


@pytest.mark.parametrize(
    "other",
    [T[1:], [{**T[0], "y": 2}, *T[1:]], [{**row, "x": index % 2} for index, row in enumerate(T)]],
    ids=["fewer rows", "another response", "other predictors"],
)
def test_other_observations_do_not_pair(other):
    assert pair_cells(design("y ~ x", T), design("y ~ x", other)) is None


@pytest.mark.parametrize(
    ("limit", "needed"),
    [
        ("rows", 72),
        ("table_columns", 5),
        ("table_cells", 360),
        ("categories", 5),
        ("label_length", 4),
        ("design_columns", 8),
        ("coefficients", 11),
        ("design_cells", 720),
        ("group_levels", 9),
        ("group_coefficients", 2),
        ("draw_values", 4000 * (4 + 11 + 3 + 18)),
        ("prediction_rows", 3),
    ],
)
def test_each_limit_admits_its_value_and_names_itself_above_it(limit, needed):
    data = [{**row, "bottle": (row["bottle"] + row["judge"]) % 8} for row in WINE]
    formula = "rating ~ factor(bottle) + cs(contact) + (1 + temperature | judge)"
    design(formula, data, Limits(**{limit: needed}), predict=data[:3])
    with pytest.raises(InvalidInput, match=f"`{limit}`"):
        design(formula, data, Limits(**{limit: needed - 1}), predict=data[:3])


def test_crossed_group_effects_count_towards_the_size_of_the_design():
    row = np.arange(400)
    data = {"y": row % 3, "x": np.sin(row), "g": row % 40, "h": row // 10}
    data = {name: values.tolist() for name, values in data.items()}
    needed = 160 * 9 + 400 * 2 * 2  # effects × parameters, and the four pairs that meet in each row
    formula = "y ~ x + (1 + x | g) + (1 + x | h)"
    design(formula, data, Limits(design_cells=needed))
    with pytest.raises(InvalidInput, match=r"random effects need .*`design_cells`"):
        design(formula, data, Limits(design_cells=needed - 1))
