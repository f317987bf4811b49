"""A job's `stack`."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from ordfit.data.column import Column
from ordfit.data.table import Table
from ordfit.data.value_labels import with_value_labels
from ordfit.errors import InvalidInput
from ordfit.limits import Limits
from ordfit.model.design.build import build_design
from ordfit.model.design.stacking import stack_items
from ordfit.model.request import JobRequest
from ordfit.results.storage.design_format import decode_design, encode_design
from tests.support.requests import LIMITS

ROWS = 60
QUALITY, FREQUENCY = ["Poor", "Fair", "Good"], ["Never", "Sometimes", "Often", "Always"]


def item(values, labels=None):
    column = Column.of((list(values) * ROWS)[:ROWS])
    labels = dict(enumerate(labels, 1)) if isinstance(labels, list) else labels
    return column if labels is None else with_value_labels("q", column, labels)


def stacked(q1, q2, formula="y ~ age", others=(), limits=LIMITS, **fields):
    table = Table.of({"q1": q1, "age": Column(np.arange(ROWS) + 20.0), "q2": q2, **dict(others)})
    body = {"formula": formula, "dataset": "stored", "stack": {"columns": ["q1", "q2"]}, **fields}
    return stack_items(JobRequest.model_validate(body), table, limits)


def design(*items, **fields):
    return build_design(*stacked(*items, **fields), LIMITS)


def refusal(*items, **fields):
    with pytest.raises(InvalidInput) as raised:
        design(*items, **fields)
    return str(raised.value)


def test_each_row_becomes_one_for_each_item():
    _, table = stacked(item([1, 2, None]), item([3, 1, 2]))
    assert table.take(range(6)).to_columns() == {
        "age": [20, 20, 21, 21, 22, 22],
        "respondent": [1, 1, 2, 2, 3, 3],
        "y": [1, 3, 2, 1, None, 2],
        "item": ["q1", "q2"] * 3,
    }


def test_a_missing_answer_costs_only_itself_and_is_named_by_the_callers_row():
    items = item([1, 2, 3]), Column.of([1, None, *[2] * 58])
    assert "is missing in row 2 " in refusal(*items)
    fitted = design(*items, formula="y ~ item + (1 | respondent)", missing="drop")
    assert (fitted.observations, len(fitted.model.groups[0].levels)) == (119, ROWS)


def test_titles_and_notes_are_stored_with_the_job():
    title = replace(item([1, 2, 3]), title="How was the food?")
    age = {"age": Column(np.arange(ROWS) + 20.0, title="Age in years")}
    table = decode_design(
        encode_design(design(title, item([3, 2]), formula="y ~ age + item", others=age))
    ).table
    assert table.titles() == {"age": "Age in years"}
    assert 'In column "item", "q1" is "How was the food?".' in table.all_notes()


@pytest.mark.parametrize(
    ("q1", "q2", "fields", "categories"),
    [
        (item([1, 2], QUALITY), item([2, 3], QUALITY), {}, QUALITY),
        (
            item(["2 - Fair", "3 - Good"]),
            item(["1 - Poor", "3 - Good"]),
            {},
            ["1 - Poor", "2 - Fair", "3 - Good"],
        ),
        (item(["1 (no)", 2]), item([2, 3]), {}, ["1 (no)", 2, 3]),
        (item(QUALITY), item(QUALITY[1:]), {"levels": {"y": QUALITY}}, QUALITY),
        (item(QUALITY), item(QUALITY), {"data_levels": {"q1": QUALITY, "q2": QUALITY}}, QUALITY),
        (item([1, 2, 3], QUALITY), item([1, 2, 3], QUALITY), {"levels": {"y": [3, 2, 1]}}, QUALITY[::-1]),
        (item([1, 2, 3], QUALITY), item([1, 2, 3], FREQUENCY[:3]), {"levels": {"y": [1, 2, 3]}}, [1, 2, 3]),
        (item([1, 2, 3], QUALITY), item([1, 2, 3], QUALITY[::-1]), {"levels": {"y": QUALITY}}, QUALITY),
        (item([1, 2], {1: "Low", 3: "High"}), item([1, 2, 3]), {}, [1, 2, 3]),
    ],
)
def test_items_on_one_scale_share_its_order(q1, q2, fields, categories):
    assert list(design(q1, q2, **fields).model.categories) == categories


@pytest.mark.parametrize(
    ("q1", "q2", "message"),
    [
        (item([1, 2, 3], QUALITY), item([1, 2, 3], FREQUENCY), '"thresholds_by": "item"'),
        (item([1, 2, 3], {1: "Low", 5: "High"}), item([1, 2, 3], {0: "Low", 10: "High"}), "different scales"),
        (item([1, 2, 3], QUALITY), item([1, 2, 3], QUALITY[::-1]), "order the same labels differently"),
        (item(QUALITY), item(QUALITY[1:]), '"levels": {"y": ["Poor", "Fair", "Good"]}'),
        (item(["a", "b"]), item(["b", "c"]), '"levels": {"y": […]}'),
    ],
)
def test_scales_that_differ_or_have_no_order_are_never_merged_unasked(q1, q2, message):
    assert message in refusal(q1, q2)


def test_plain_numbers_with_different_ranges_are_noted():
    notes = design(item(range(1, 4)), item(range(1, 8))).table.all_notes()
    assert '"q1" from 1 to 3, and in "q2" from 1 to 7' in notes[-1]


def test_one_list_of_missing_values_serves_every_item():
    items = item([1, 2, 3, 4, 5, 8]), item([8, 1, 2, 3, 4, 5])
    assert '"missing_values": {"y": [8]}' in refusal(*items)
    fitted = design(*items, missing_values={"y": [8]}, missing="drop")
    assert (fitted.model.categories, fitted.dropped) == ((1, 2, 3, 4, 5), 20)
    assert [note for note in fitted.table.notes if "matched" in note] == [
        'In column "y", `missing_values` matched 8 in 20 cells.'
    ]


def test_a_longer_scale_does_not_hide_a_shorter_ones_code():
    items = item([1, 2, 3, 4, 5, 8]), item(range(1, 11))
    assert '"missing_values": {"q1": [8]}' in refusal(*items)
    assert design(*items, missing_values={"q1": [8]}, missing="drop").dropped == 10


def test_the_respondent_may_be_a_column_of_ids():
    items, ids = (item([1, 2, 3]), item([3, 1])), {"respondent": item(["ann", "bo"])}
    assert "does not tell every row apart" in refusal(*items, others=ids)
    _, table = stacked(*items, others=ids, stack={"columns": ["q1", "q2"], "respondent": "respondent"})
    assert table["respondent"].to_list()[:4] == ["ann", "ann", "bo", "bo"]


def test_a_model_that_ignores_the_respondent_is_told_so():
    def is_told(**fields):
        return "answers as independent" in stacked(item([1, 2]), item([2, 3]), **fields)[1].notes[-1]

    assert is_told()
    assert not is_told(formula="y ~ age + (1 | respondent)")
    assert not is_told(survey={})


def test_a_surveys_sampling_unit_is_the_respondent():
    request, _ = stacked(item([1, 2]), item([2, 3]), survey={"weights": "age"})
    assert request.survey.cluster == "respondent"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"stack": {"columns": ["q1", "Q2"]}}, 'no column "Q2". Did you mean "q2"?'),
        ({"stack": {"columns": ["q1", "q1"]}}, "listed twice"),
        ({"stack": {"columns": ["q1", "q2"], "item": "age"}}, 'already a column "age"'),
        ({"stack": {"columns": ["q1", "q2"], "respondent": "item"}}, "has another use"),
        ({"formula": "q1 ~ age"}, "names a new response"),
        ({"formula": "y ~ q2"}, "is stacked into the response"),
        ({"formula": "cbind(q1, q2) ~ age"}, "each make the response"),
        ({"limits": Limits(rows=119)}, "there are 120 rows, above the limit `rows`"),
    ],
)
def test_a_faulty_stack_is_refused(fields, message):
    assert message in refusal(item([1, 2]), item([2, 3]), **fields)


def scales_by_item(fitted):
    model = fitted.model
    return [[model.categories[k] for k in one.categories] for one in model.structure.sets]


@pytest.mark.parametrize(
    ("q1", "q2", "fields", "scales"),
    [
        (item([1, 2, 3], QUALITY), item([1, 2, 4], FREQUENCY), {}, [QUALITY, FREQUENCY]),
        (item(QUALITY), item(FREQUENCY), {"levels": {"q1": QUALITY, "q2": FREQUENCY}}, [QUALITY, FREQUENCY]),
        (
            item(QUALITY),
            item(FREQUENCY),
            {"levels_by": {"q1": QUALITY, "q2": FREQUENCY}},
            [QUALITY, FREQUENCY],
        ),
        (
            item([1, 2], {1: "No", 3: "Yes"}),
            item([1, 2], {0: "No", 4: "Yes"}),
            {},
            [[1, 2, 3], [0, 1, 2, 3, 4]],
        ),
        (item([1, 2]), item([1, 2, 3, 4]), {"levels": {"q1": [1, 2, 3]}}, [[1, 2, 3], [1, 2, 3, 4]]),
        (item([1, 2]), item([1, 2, 3]), {}, [[1, 2, 3], [1, 2, 3]]),
        (
            item(["1 - No", "2 - Yes"]),
            item(["1 - Low", "2 - High"]),
            {},
            [["1 - No", "2 - Yes"], ["1 - Low", "2 - High"]],
        ),
    ],
)
def test_with_their_own_thresholds_items_keep_their_own_scales(q1, q2, fields, scales):
    assert scales_by_item(design(q1, q2, thresholds_by="item", **fields)) == scales
    assert scales_by_item(design(q1, q2, formula="y | thres(gr = item) ~ age", **fields)) == scales


def test_the_refusal_of_different_standard_scales_can_be_pasted():
    items = item(QUALITY), item(FREQUENCY)
    levels = json.loads(re.search(r'"levels": (\{.*\})', refusal(*items))[1])
    assert scales_by_item(design(*items, levels=levels, thresholds_by="item")) == [QUALITY, FREQUENCY]


def test_an_item_that_nobody_answered_has_no_thresholds():
    others, stack = {"q3": item([None], ["No", "Yes"])}, {"columns": ["q1", "q2", "q3"]}
    items = item([1, 2, 3], QUALITY), item([1, 2, 3, 4], FREQUENCY)
    fitted = design(*items, others=others, stack=stack, thresholds_by="item", missing="drop")
    assert scales_by_item(fitted) == [QUALITY, FREQUENCY]
