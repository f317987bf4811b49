"""Value labels, labels that begin with their rank, and the order that standard scales suggest."""

import json
import re

import numpy as np
import pytest

from ordfit.data.column import Column
from ordfit.data.ranks import in_rank_order
from ordfit.data.scales import suggest_order
from ordfit.data.table import Table
from ordfit.data.value_labels import with_value_labels
from ordfit.model.design.encoding import encode_new_rows
from ordfit.results.storage.design_format import decode_design, encode_design
from tests.support.requests import design, refusal

QUALITY = {1: "Poor", 2: "Fair", 3: "Good"}
X = Column(np.arange(60.0) % 7)


def labelled(codes, labels):
    return with_value_labels("y", Column(np.resize(np.array(codes, float), 60)), labels)


def survey(codes, labels, name="y"):
    return Table.of({"y": Column(np.arange(60.0) % 4), "x": X, name: labelled(codes, labels)})


@pytest.mark.parametrize(
    ("codes", "labels", "levels"),
    [
        ([3, 1, 2], QUALITY, ("Poor", "Fair", "Good")),
        ([1, 3], QUALITY, ("Poor", "Fair", "Good")),
        ([1, 2, 3], QUALITY | {-2: "trifft nicht zu", 8: "Don't know"}, ("Poor", "Fair", "Good")),
        ([1, 2, 3, 4], QUALITY, ("Poor", "Fair", "Good", 4)),
        ([1, 2, 3], {1: "Low", 2: "Low", 3: "High"}, ("Low (1)", "Low (2)", "High")),
        ([1, 2, 3], {1: "0", 2: "1", 3: "2"}, ("0", "1", "2")),
        ([-1, 0, 1], {-1: "Worse", 0: "Same", 1: "Better"}, ("Worse", "Same", "Better")),
        ([1, 2, 99], {1: "Bus", 2: "Car", 99: "Other"}, ("Bus", "Car", "Other")),
    ],
)
def test_labels_that_name_categories_give_the_levels_and_their_order(codes, labels, levels):
    column = labelled(codes, labels)
    assert (column.ordered, column.levels()) == (True, levels)


@pytest.mark.parametrize(
    ("codes", "labels"),
    [
        (range(1, 6), {1: "Not at all", 5: "Very much"}),
        (range(1, 8), {1: "Left", 4: "Centre", 7: "Right"}),
        (range(11), {0: "No trust", **{n: str(n) for n in range(1, 10)}, 10: "Full trust", 88: "Don't know"}),
        (range(1, 6), {1: "Not at all", 2: "..", 3: "..", 4: " ", 5: "Very much"}),
        ([*range(1, 6), 8], {1: "Gar nicht", 5: "Sehr", 8: "Kann ich nicht sagen"}),
        ([*range(18, 60), -99], {-99: "Refused"}),
        ([-2, -1, 0, 1, 2, 3], {-2: "trifft nicht zu", -1: "Filter"}),
        (range(60, 91), {90: "90 or over"}),
    ],
)
def test_labels_on_anchors_or_on_missing_codes_leave_every_number(codes, labels):
    column = labelled(codes, labels)
    assert (column.type, column.levels()) == ("number", tuple(sorted(codes)))


@pytest.mark.parametrize(
    ("name", "codes", "labels", "named"),
    [
        ("y", [1, 2, 3, 4], QUALITY | {4: "Don't know"}, """has "Don't know" (4) in rows"""),
        ("y", [1, 2, 3, 9], QUALITY | {9: "Nie wiem"}, 'has "Nie wiem" (9) in rows'),
        ("x", [0, 1, 2, 3, 4], {4: "Refused"}, 'has 4 ("Refused") in rows'),
        ("x", [-1, 0, 1, 2, 3], {-1: "Filter"}, 'has -1 ("Filter") in rows'),
        ("x", [*range(60, 99), 99], {99: "Nie wiem"}, 'has 99 ("Nie wiem") in row'),
    ],
)
def test_a_labelled_non_answer_that_is_not_declared_missing_is_refused(name, codes, labels, named):
    table, code = survey(codes, labels, name), [*labels][-1]
    assert named in str(refusal("y ~ x", table))
    dropped = int((np.resize(codes, 60) == code).sum())
    for marker in (code, labels[code]):
        assert design("y ~ x", table, missing_values={name: [marker]}, missing="drop").dropped == dropped


@pytest.mark.parametrize(
    ("codes", "labels"),
    [
        ([*range(60, 99), 99], {99: "99 or over"}),
        (range(-3, 4), {-3: "Bad", 3: "Good"}),
        ([-1, 0, 1], {-1: "Left", 1: "Right"}),
        ([1, 2, 99], {1: "Bus", 2: "Car", 99: "Other"}),
    ],
)
def test_real_answers_on_such_codes_are_fitted(codes, labels):
    assert design("y ~ x", survey(codes, labels, "x")).observations == 60


def test_levels_may_name_the_codes():
    table = survey([1, 2, 3], QUALITY)
    assert design("y ~ x", table, levels={"y": [3, 2, 1]}).model.categories == ("Good", "Fair", "Poor")
    assert "are one level" in str(refusal("y ~ x", table, levels={"y": [1, 2, 3, "Poor"]}))


def test_a_number_never_means_a_code_where_labels_are_numbers():
    table = survey([1, 2, 3], {1: "0", 2: "1", 3: "2"})
    fitted = design("y ~ x", table, missing_values={"y": [2]}, missing="drop")
    assert fitted.model.categories == ("0", "1")


def test_a_function_of_a_labelled_column_takes_its_codes_in_fitted_and_new_rows():
    table = survey([10, 20, 40], {10: "Low", 20: "Middle", 40: "High"}, "x")
    fitted = decode_design(encode_design(design("y ~ I(x)", table)))
    assert set(fitted.cells.predictors.x[:, 0]) == {10, 20, 40}
    assert encode_new_rows(fitted.model, table.take([2, 0]), "").x[:, 0].tolist() == [40, 10]


@pytest.mark.parametrize(
    "labels",
    [
        ["1 - Poor", "2 - Fair", "10 - Superb"],
        ["1 (not at all)", 2, "3", 4, "5 (very)"],
        ["-1: worse", "0: same", "+1: better"],
        ["1. none", "2. 1-2 times", "3. more"],
        ["(1) Poor", "(2) Fair"],
        ["１．不満", "２．普通", "１０．満足"],
        ["0=never", "1=sometimes"],
        ["1 Poor", "2 Fair", "3 Good"],
        ["0 Not at all", 1, 2, "3 Very much"],
        ["1 - A little", "2 - A lot"],
        ["1：不満", "2：普通", "3：満足"],
    ],
)
def test_labels_that_begin_with_their_rank_bring_their_order(labels):
    data = {"y": [*reversed(labels)] * 6, "x": [*range(6 * len(labels))]}
    assert [*map(str, design("y ~ x", data).model.categories)] == [*map(str, labels)]


@pytest.mark.parametrize(
    "labels",
    [
        ["1 year", "2 weeks", "3 days"],
        ["1 Monat", "2 Wochen", "3 Tage"],
        ["1 - 2 times", "3 - 5 times"],
        ["1 - Poor", "1 - Bad", "2 - Fair"],
        ["1 - Poor", "2 - Fair", "Good"],
        ["10 Downing Street", "221 Baker Street"],
        [31, 38, "35 (approx)"],
        [1, 2, 3, "3 x"],
        [1, 2, 3, "4,x"],
    ],
)
def test_other_labels_that_begin_with_a_number_do_not(labels):
    assert not in_rank_order(Column.of(labels)).ordered


@pytest.mark.parametrize("non_answer", ["Don't know", "9 - Don't know", "9 - Nie wiem"])
def test_a_non_answer_among_ranked_labels_is_not_the_top_rating(non_answer):
    scale = ["1 - Poor", "2 - Fair", "3 - Good"]
    data = {"y": [non_answer, *scale] * 15, "x": X.to_list()}
    assert "missing_values" in str(refusal("y ~ x", data))
    fitted = design("y ~ x", data, missing_values={"y": [non_answer]}, missing="drop")
    assert list(fitted.model.categories) == scale


@pytest.mark.parametrize(
    "scale",
    [
        ["Strongly Disagree", "Disagree", "Somewhat disagree", "Neutral", "Somewhat agree", "Agree"],
        ["Very dissatisfied", "Dissatisfied", "Neither satisfied nor dissatisfied", "Very satisfied"],
        ["Extremely unlikely", "Somewhat unlikely", "Somewhat likely", "Extremely likely"],
        ["Not at all important", "Slightly important", "Moderately important", "Very important"],
        ["never", "rarely", "sometimes", "often", "always"],
        ["Poor", "Fair", "Good", "Very good", "Excellent"],
        ["None", "Mild", "Moderate", "Severe"],
        ["Not at all", "Several days", "More than half the days", "Nearly every day"],
        ["low", "medium", "high"],
        ["Much worse", "Worse", "About the same", "Better", "Much better"],
        ["Pas du tout d’accord", "Plutôt d’accord", "Tout à fait d’accord"],
    ],
)
def test_the_refusal_of_a_standard_scale_holds_its_order_ready_to_paste(scale):
    data = {"y": sorted(scale) * 6, "x": [*range(6 * len(scale))]}
    pasted = json.loads("{" + re.search(r'"levels": \{.*\}', str(refusal("y ~ x", data)))[0] + "}")
    assert list(design("y ~ x", data, **pasted).model.categories) == scale


def test_one_refusal_settles_both_the_non_answers_and_the_order():
    message = str(refusal("y ~ x", {"y": ["Agree", "Refused", "Disagree"] * 20, "x": X.to_list()}))
    assert '"missing_values": {"y": ["Refused"]}' in message
    assert '"levels": {"y": ["Disagree", "Agree"]}' in message


@pytest.mark.parametrize(
    "labels",
    [["red", "green"], ["Agree", "Disagree", "Other"], ["Rarely", "Seldom", "Often"], ["Good", "good"]],
)
def test_no_order_is_suggested_for_other_labels(labels):
    assert suggest_order(labels) is None
