"""The methods paragraph says what was fitted, and nothing else."""

import re

import pytest

from ordfit.report.methods import methods
from tests.support.data import columns
from tests.support.fits import by_ml

WINE = {"formula": "rating ~ temperature + contact", "data": columns("wine")}
EMPTY = {"levels": {"rating": [0, 1, 2, 3, 4, 5]}}


@pytest.mark.parametrize(
    ("body", "said", "unsaid"),
    [
        (
            {},
            [
                "5 ordered categories",
                "proportional-odds",
                "72 observations",
                "profile likelihood",
                "McCullagh",
            ],
            ["Stan", "prior", "random", "weighted", "separation"],
        ),
        (
            {"family": "acat", "link": "probit", "thresholds": "equidistant", "interval": 0.9},
            ["an adjacent-category probit model", "constrained to be equidistant", "90% confidence"],
            ["proportional-odds", "McCullagh", "95%"],
        ),
        (
            {"formula": "rating ~ temperature + cs(contact)", "contrasts": {"temperature": "sum"}},
            ["partial proportional-odds", "its own slope for contact", "in sum coding"],
            [],
        ),
        ({"disc": "contact"}, ["discrimination"], ["proportional-odds"]),
        (
            {"formula": "rating ~ ns(judge, 2)"},
            ["judge (a natural cubic spline with 3 knots)"],
            ["penalised"],
        ),
        (
            {"survey": {"cluster": "judge"}},
            ["linearisation (Binder, 1983)", "9 clusters (judge)", "8 degrees of freedom"],
            ["profile", "weighted"],
        ),
        (
            {"formula": "rating ~ temperature", "thresholds_by": "contact"},
            ["Each of the 2 levels of contact had its own thresholds."],
            [],
        ),
        (EMPTY, ["nobody chose was given probability zero"], ["separation"]),
    ],
)
def test_the_paragraph_follows_the_model(body, said, unsaid):
    written = methods(by_ml(WINE | body))
    assert [words for words in said if words not in written.paragraph] == []
    assert [words for words in unsaid if words in written.paragraph] == []
    cited = set(re.findall(r"[(;] ?(\w+)[^();]*, (\d{4})\)", written.paragraph))
    assert cited == {re.match(r"(\w+),.*?\((\d{4})\)", entry).groups() for entry in written.references}


def test_dropped_rows_are_counted():
    data = columns("wine")
    data = data | {"contact": [None, None, *data["contact"][2:]]}
    paragraph = methods(by_ml(WINE | {"data": data, "missing": "drop"})).paragraph
    assert "70 observations. Another 2 rows had a missing value" in paragraph
