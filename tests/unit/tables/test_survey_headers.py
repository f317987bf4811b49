import io

import pytest
import xlsxwriter

from ordfit.data.readers.formats import read_file
from ordfit.data.readers.options import ReadOptions
from tests.support.requests import LIMITS

QUALTRICS = [
    "StartDate,Q1,Q2",
    'Start Date,"How good\nwas it?",Your age',
    '"{""ImportId"":""startDate""}","{""ImportId"":""QID1""}","{""ImportId"":""QID2_TEXT""}"',
    "2026-03-01,good,55",
    "2026-03-02,poor,71",
]
ANSWERS = "1,good,poor,55\n2,poor,good,71\n3,good,good,29\n"


def read(content, **options):
    content = "\n".join(content) if isinstance(content, list) else content
    return read_file(
        content.encode() if isinstance(content, str) else content, ReadOptions(**options), LIMITS
    )


def workbook(rows):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        for index, row in enumerate(rows):
            sheet.write_row(index, 0, row)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (QUALTRICS, {}),
        (QUALTRICS, {"first_row": 4}),
        (QUALTRICS, {"header_row": 1}),
        (["Wave 2", "", *QUALTRICS], {}),
        ([f"{line}\r\r" for line in QUALTRICS], {}),
        ([*QUALTRICS[:2], *QUALTRICS[3:]], {}),
        ([line.replace("Start Date", "Startdatum") for line in QUALTRICS], {}),
        (
            workbook(
                [
                    ["StartDate", "Q1", "Q2"],
                    ["Start Date", "How good was it?", "Your age"],
                    ["2026-03-01", "good", 55],
                    ["2026-03-02", "poor", 71],
                ]
            ),
            {},
        ),
    ],
    ids=["plain", "first_row", "header_row", "title", "blank lines", "no import ids", "German", "xlsx"],
)
def test_a_qualtrics_export_has_its_questions_as_titles(content, options):
    table = read(content, **options)
    assert (table["Q1"].to_list(), table["Q2"].to_list()) == (["good", "poor"], [55, 71])
    assert (table["Q1"].title, table["Q2"].title) == ("How good was it?", "Your age")


@pytest.mark.parametrize(
    ("header", "names"),
    [
        (
            "Respondent ID,Rate it,,age\n,Food,Service,Open-Ended Response",
            ("Respondent ID", "Rate it - Food", "Rate it - Service", "age"),
        ),
        (
            "Respondent ID,food,service,age\n,Response,Response,Response",
            ("Respondent ID", "food", "service", "age"),
        ),
        ("person,Rating,,age\n,food,service,", ("person", "Rating - food", "Rating - service", "age")),
        (
            "Wave 2,,,\nperson,Rating,,age\n,food,service,",
            ("person", "Rating - food", "Rating - service", "age"),
        ),
        ("id,a,b,age\n \n,RESPONSE,RESPONSE,Open-Ended\u00a0Response", ("id", "a", "b", "age")),
        ("Before,,After,\nx,y,x,y", ("Before - x", "Before - y", "After - x", "After - y")),
    ],
)
def test_two_header_rows_are_joined(header, names):
    table = read(f"{header}\n{ANSWERS}")
    assert table.names == names
    assert table[names[3]].to_list() == [55, 71, 29]


def test_a_check_box_whose_answers_repeat_its_heading_is_no_row_of_data():
    table = read("Respondent ID,Rate it,Contact by,\n,Response,Mail,Phone\n1,good,Mail,\n2,poor,Mail,Phone\n")
    assert table.names == ("Respondent ID", "Rate it", "Contact by - Mail", "Contact by - Phone")
    assert len(table) == 2


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        (f"Study:,Diners,,\nid,Response,b,age\n{ANSWERS}", ("id", "Response", "b", "age"), 3),
        (f"Study:,Diners,,\n,Response,b,age\n{ANSWERS}", ("Response", "b", "age"), 3),
        (f"Study ID,Diners,,\n,a,b,age\n{ANSWERS}", ("a", "b", "age"), 3),
        (f",Ratings,,Other\nid,a,b,age\n{ANSWERS}", ("id", "a", "b", "age"), 3),
        (f"id,a,b,age\n,fair,fair,\n{ANSWERS}", ("id", "a", "b", "age"), 4),
        ("id,a,b\n,Response,Response\n2,Response,None\n3,None,Response\n", ("id", "a", "b"), 3),
    ],
)
def test_a_title_or_an_incomplete_row_of_data_is_no_second_header(text, names, rows):
    table = read(text)
    assert (table.names, len(table)) == (names, rows)


def test_header_row_names_the_columns_by_that_row_alone():
    table = read(f"person,Rating,,age\n,food,service,\n{ANSWERS}", header_row=1, first_row=3)
    assert table.names == ("person", "Rating", "column_C", "age")
