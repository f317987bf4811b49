"""The methods paragraph says what was fitted, and nothing else."""

import re

import pytest

from ordfit.report.methods import _convergence, methods
from ordfit.report.references import Bibliography
from ordfit.results.schema import Diagnostics, SamplerRun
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
        ({"formula": "rating ~ cs(contact)"}, ["generalised ordered logit"], ["proportional-odds"]),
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


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        ({"max_effect_rhat": 1.2, "min_effect_ess": 12}, "random effects, the largest R-hat was 1.200"),
        ({"multimodal": True}, "did not converge: they did not move freely"),
    ],
)
def test_chains_that_did_not_converge_are_not_described_by_their_good_figures_alone(cause, words):
    good = {"max_rhat": 1.001, "min_ess_bulk": 900, "min_ess_tail": 900, "divergences": 0, "converged": False}
    settings = {"chains": 4, "draws": 1000, "warmup": 1000, "adapt_delta": 0.8, "max_treedepth": 10}
    found = Diagnostics(**good, runs=[SamplerRun(**good, **settings, **cause, seconds=1)])
    assert words in " ".join(_convergence(found, Bibliography()))
