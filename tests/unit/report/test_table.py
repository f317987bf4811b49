"""The table for a paper, read back by a parser of each format."""

import csv
import math
import re

import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt

from ordfit.errors import InvalidInput
from ordfit.plots.estimates import Estimate
from ordfit.plots.rounding import Rounded
from ordfit.report.estimates_table import TableOptions
from ordfit.report.table_formats import estimates_file
from tests.support.exact_fits import counts, exact
from tests.support.fits import by_ml
from tests.support.plots import titled

MARKUP = [
    "<script>alert(1)</script>",
    "a | b \\| c \\",
    "**bold** _it_ `code` ~~gone~~ a_b",
    "[link](https://example.org) www.example.org",
    "&amp; &#60; <b",
    "\\input{secret} $x^2$ 50% #1 ~ [1cm]",
    "=1+1",
]


def written(fit, format, **options):
    return estimates_file(fit, TableOptions(format=format, **options)).decode()


def page(fit, format, **options):
    text = written(fit, format, **options)
    markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    return BeautifulSoup(markdown.render(text) if format == "markdown" else text, "html.parser")


def rows(fit, format="markdown", **options):
    """Each row's cells, by its label."""
    found = ([cell.get_text() for cell in row(["th", "td"])] for row in page(fit, format, **options)("tr"))
    return {label: cells for label, *cells in found}


@pytest.fixture(scope="module")
def trial():
    """Two categories, so the odds ratio is 30 × 30 / (10 × 10), with Woolf's standard error of its log."""
    cells = [("placebo", 0, 30), ("placebo", 1, 10), ("drug", 0, 10), ("drug", 1, 30)]
    data = [dict(zip(("arm", "y", "n"), cell, strict=True)) for cell in cells]
    body = {"formula": "y ~ arm", "weights": "n", "levels": {"arm": ["placebo", "drug"]}, "data": data}
    return titled(by_ml(body), arm="Treatment", y="Relief")


@pytest.fixture(scope="module")
def odd():
    return exact("y ~ f", [{"f": level} for level in MARKUP], [0.1 * k for k in range(len(MARKUP))])


@pytest.mark.parametrize("format", ["markdown", "html"])
def test_the_table_has_the_textbook_figures_under_the_columns_titles(trial, format):
    table = rows(trial, format)
    assert list(table) == ["Term", "Treatment", "placebo", "drug", "Thresholds", "0|1"]
    assert table["Term"] == ["Estimate", "SE", "95% CI", "Odds ratio (95% CI)", "p-value"]
    assert table["placebo"][3] == "1 (reference)"
    assert table["drug"][:2] == [f"{math.log(9):.2f}", f"{(2 / 30 + 2 / 10) ** 0.5:.2f}"]
    assert table["drug"][3].startswith("9.00 (") and table["drug"][4] == "<0.0001"
    assert "Cumulative logit model of “Relief”" in page(trial, format).get_text()


def test_csv_has_the_results_own_figures(trial):
    slope, threshold = csv.DictReader(written(trial, "csv").splitlines())
    assert (slope["parameter"], slope["term"], slope["label"]) == ("b[arm=drug]", "Treatment", "drug")
    assert float(slope["odds_ratio"]) == pytest.approx(9)
    assert float(slope["lower"]) == trial.result.parameters[1].lower
    assert float(threshold["estimate"]) == pytest.approx(math.log(3)) and threshold["odds_ratio"] == ""


def test_options_choose_the_rows_the_digits_and_the_title(trial):
    table = rows(trial, parameters=("b",), digits=4)
    assert "Thresholds" not in table and table["drug"][0] == f"{math.log(9):.4f}"
    assert written(trial, "markdown", title="").startswith("| Term")
    assert r"\caption{Table 2 \& more}" in written(trial, "latex", title="Table 2 & more")
    with pytest.raises(InvalidInput, match="does not apply to CSV"):
        written(trial, "csv", digits=2)


@pytest.mark.parametrize("format", ["markdown", "html"])
def test_a_users_markup_stays_text(odd, format):
    assert set(MARKUP) <= rows(odd, format).keys()
    for title in MARKUP:
        found = page(odd, format, title=title)
        assert found.find("caption" if format == "html" else "p").get_text() == title
        assert not found(["script", "a", "em", "code", "s", "b"])


def test_a_users_text_is_no_latex_and_no_formula(odd):
    source = written(odd, "latex")
    assert r"\textbackslash{}input\{secret\} \$x\textasciicircum{}2\$ 50\% \#1" in source
    assert {len(re.findall(r"(?<!\\)&", line)) for line in source.splitlines() if r"\quad" in line} == {5}
    assert "'=1+1" in [row["label"] for row in csv.DictReader(written(odd, "csv").splitlines())]


def test_greek_symbols_become_mathematics_and_greek_words_stay(trial):
    latex = estimates_file(trial, TableOptions(format="latex", title="TNF-α ≈ 5 μg, CO₂, καλό")).decode()
    assert r"\caption{TNF-$\alpha$ $\approx$ 5 $\mu$g, CO$_2$, καλό}" in latex


def test_a_long_latex_table_can_cross_pages():
    fit = exact("y ~ f", [{"f": f"site {k}"} for k in range(40)], [0.0] * 40)
    assert r"\begin{longtable}" in written(fit, "latex")


def test_a_slope_is_given_for_a_step_that_suits_its_units():
    fit = exact("y ~ x", [{"x": k * 10_000} for k in range(4)], [math.log(2) * k for k in range(4)], 10**5)
    assert float(rows(fit)["x, per 10,000"][3].split()[0]) == pytest.approx(2, abs=0.005)


def test_a_main_effect_says_where_it_holds():
    cells = [{"a": a, "b": b} for a in ("no", "yes") for b in ("low", "top")]
    table = rows(exact("y ~ a * b", cells, [0, 0, 0, 1]))
    assert {"a, where b is “low”", "b, where a is “no”", "a × b", "yes × top"} <= table.keys()


def test_only_the_logit_link_has_odds_ratios():
    table = rows(counts([20, 10, 10], [10, 10, 20], link="probit"))
    assert table["Term"] == ["Estimate", "SE", "95% CI", "p-value"]


def test_a_category_that_nobody_chose_has_an_infinite_threshold():
    assert rows(counts([0, 20, 10], [0, 10, 20], levels={"y": [1, 2, 3]}))["1|2"][:3] == ["−∞", "–", "–"]


@pytest.mark.parametrize(
    ("figures", "is_ratio", "text"),
    [
        ((-0.004, -0.5, 0.5), False, "0.00 (−0.50 to 0.50)"),
        ((1.0123, 1.0051, 1.0196), True, "1.012 (1.005 to 1.020)"),
        ((0.07, 0.0004, 12345.6), True, "0.07 (0.0004 to 12,346)"),
        ((math.inf, 1.5, math.inf), True, "∞ (1.50 to ∞)"),
        ((2e-9, 1e-9, 3e-9), False, "2.00e−09 (1.00e−09 to 3.00e−09)"),
    ],
)
def test_rounding_keeps_an_intervals_ends_apart(figures, is_ratio, text):
    assert Rounded(Estimate(*figures), is_ratio=is_ratio).with_interval == text
