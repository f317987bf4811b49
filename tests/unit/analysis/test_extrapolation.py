"""Rows outside the fitted data."""

from ordfit.analysis.extrapolation import extrapolations
from tests.support.fits import design_of, table

DATA = {"y": [1, 2, 3, 2], "age": [20.1, 35, 50, 80], "arm": ["a", "b", "a", "b"], "site": [1, 1, 2, 3]}


def notes(rows, **fields):
    model = design_of({"formula": "y ~ age + arm + (1 | site)", "data": DATA, **fields}).model
    return extrapolations(model, table(rows))


def test_only_values_beyond_the_extremes_are_noted():
    found = notes({"age": [20.1, 20.099999, 80, 81, 450, 4.5], "site": [1, 2, 3, 400, 1, 1]})
    assert found == {
        3: '"age" is 81, outside the fitted 20.1 to 80. This answer is an extrapolation.',
        4: '"age" is 450, far from the fitted 20.1 to 80. This answer is an extrapolation: check the value.',
        5: '"age" is 4.5, far from the fitted 20.1 to 80. This answer is an extrapolation: check the value.',
    }


def test_a_likely_code_is_called_one_unless_the_job_said_what_it_is():
    assert "a code for a missing value" in notes({"age": [-99]})[0]
    assert "an extrapolation" in notes({"age": [-99]}, missing_values={"age": []})[0]
    assert notes({"age": [-99]}, missing_values={"age": [-99]}) == {}


def test_cells_that_cannot_be_read_are_passed_over():
    assert list(notes({"age": ["old", None, "450"]})) == [2]


def test_a_declared_level_without_rows_is_outside_the_data():
    found = notes({"arm": ["a", "c"]}, levels={"arm": ["a", "b", "c"]})
    assert found == {1: 'No fitted row has "arm" at "c", so its effect comes from the prior alone.'}
