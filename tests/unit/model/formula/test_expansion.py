import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ordfit.errors import InvalidInput
from ordfit.limits import Limits
from ordfit.model.design.encoding import encode
from ordfit.model.parameters import effect_names, flatten, parameter_names, unflatten
from ordfit.results.storage.design_format import decode_design, encode_design
from tests.support.data import TESTS
from tests.support.requests import design, refusal, table

R = json.loads((TESTS / "reference" / "model_matrix.json").read_text())
DATA = {**R["data"], "y": [1, 2, 3, 3] * 9, "g": [i // 4 for i in range(36)], "h": [0, 0, 1, 1] * 9}
NO_INTERCEPT = [text for text in R["cases"] if re.search(r"^0 |^-1|- 1$", text) and not text.endswith("+ 1")]
# R's matrix for these is singular, because one term has a column for every cell. ordfit leaves out the first.
REFERENCE_CELL = {"a:b": "aa1:bb1", "a:b:c": "aa1:bb1:cc1", "(a + b):c": "aa1:cc1", "a:b + b:c": "aa1:bb1"}
REFERENCE_CELL["0 + a:b + c"] = "aa1:bb1"


def as_in_r(name):
    return re.sub(r"(?<! )=", "", name.replace("k=", "factor(k)")).replace("Intercept", "(Intercept)")


def expected_columns(text):
    return {name: values for name, values in R["cases"][text].items() if name != REFERENCE_CELL.get(text)}


@pytest.mark.parametrize("text", [t for t in R["cases"] if t not in NO_INTERCEPT])
def test_terms_expand_as_in_r_at_fitted_and_new_rows(text):
    expected = expected_columns(text)
    del expected["(Intercept)"]
    built = design(f"y ~ {text}", {**R["data"], "y": DATA["y"]})
    assert [as_in_r(column.name) for column in built.model.b] == list(expected)
    new = encode(built.model, table(R["new"]), "")
    x = np.vstack([built.cells.predictors.x[built.cell_of_row], new.x])
    np.testing.assert_allclose(x.T, list(expected.values()), rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("text", [*NO_INTERCEPT, "a + b", "x * a", "0 + x + 1"])
def test_group_coefficients_expand_as_in_r(text):
    expected = expected_columns(text)
    built = design(f"y ~ ({text} | g)", DATA)
    assert [as_in_r(column.name) for column in built.model.groups[0].columns] == list(expected)
    z = built.cells.predictors.groups[0].z[built.cell_of_row]
    np.testing.assert_allclose(z.T, [values[:36] for values in expected.values()], rtol=1e-10)


def test_every_kind_of_parameter_has_its_name_and_place():
    model = design("y ~ factor(k) + cs(log(x)) + (1 + b | g) + (1 + z || g:h)", DATA, disc="c").model
    names = parameter_names(model)
    assert names == [
        *("threshold[1]", "threshold[2]", "b[k=10]", "b[k=30]", "b_cs[log(x),1]", "b_cs[log(x),2]"),
        *("b_disc[c=c2]", "sd[g,Intercept]", "sd[g,b=b2]", "sd[g:h,Intercept]", "sd[g:h,z]"),
        "cor[g,Intercept,b=b2]",
    ]
    assert effect_names(model, 1)[:3] == ["r[g:h=0:0,Intercept]", "r[g:h=0:0,z]", "r[g:h=0:1,Intercept]"]
    matrix = np.arange(2.0 * len(names)).reshape(2, -1)
    parameters = unflatten(model, matrix)
    assert parameters.b_cs[0].tolist() == [[4, 5]]
    assert parameters.groups[0].cor[0].tolist() == [[1, 11], [11, 1]]
    assert (flatten(model, parameters) == matrix).all()


def test_nested_groups_are_the_outer_group_and_the_pairs():
    groups = design("y ~ (1 | g/h)", DATA).model.groups
    assert [(group.name, len(group.levels)) for group in groups] == [("g", 9), ("g:h", 18)]


def test_a_cs_term_counts_as_the_main_effect_of_an_interaction():
    model = design("y ~ cs(b) + c + b:c", DATA).model
    assert [column.name for column in model.b] == ["c=c2", "b=b2:c=c2"]


@pytest.mark.parametrize("disc", ["a", "0 + a", "1 + a", "~ a - 1"])
def test_the_discrimination_is_one_at_the_reference(disc):
    assert [column.name for column in design("y ~ x", DATA, disc=disc).model.b_disc] == ["a=a2", "a=a3"]


def test_odd_names_come_back_unchanged():
    data = {"pain score": [1, 2] * 4, "dose (mg)": DATA["x"][:8], "आयु.2": ["a b", "a.b", "ab", "Größe"] * 2}
    data["a`b"] = DATA["z"][:8]
    model = design(r"`pain score` ~ `dose (mg)` + आयु.2 + `a\`b`", data).model
    assert parameter_names(model)[1:] == [
        *("b[dose (mg)]", "b[आयु.2=a.b]", "b[आयु.2=ab]", "b[आयु.2=Größe]", "b[a`b]")
    ]


def test_two_things_with_one_name_are_refused():
    assert '"b[b=b2]" twice' in str(refusal("y ~ b + `b=b2`", {**DATA, "b=b2": DATA["z"]}))
    data = {"y": [1, 2, 1, 2], "g": ["a:b", "a:b", "a", "a"], "h": ["c", "c", "b:c", "b:c"]}
    assert "g:h=a:b:c" in str(refusal("y ~ (1 | g:h)", data))


@pytest.mark.parametrize(
    ("formula", "position", "hint"),
    [
        ("", 1, "y ~ a + b"),
        ("y + x", 6, "y ~ a + b"),
        ("y ~ x +", 8, "term is missing"),
        ("y ~ (1 | g", 11, "Close the parenthesis"),
        ("y ~ x^2", 5, "I(x^2)"),
        ("y ~ x/10", 7, "I(x / 10)"),
        ("y ~ 1/x", 5, "I(1 / x)"),
        ("y ~ (a + b)^x", 13, "whole number"),
        ("y ~ a * -b", 9, "each side"),
        ("y ~ I(2 * 3)", 7, "constant"),
        ("y ~ I(x:z)", 7, "Multiply with *"),
        ("y ~ I(.)", 7, "takes columns"),
        ("y ~ I(x > 3)", 9, "no comparisons"),
        ("y ~ I(x == 3)", 10, "no comparisons"),
        ("y ~ I(x * 1e999)", 11, "1e100"),
        ("y ~ I(2 * ns(x, 3))", 11, "not one number"),
        ("y ~ I(x / y)", 11, "is the response"),
        ("y ~ C(a, contr.sum)", 5, '"contrasts": {"a": "sum"}'),
        ("y ~ C(a, Sum)", 5, '"contrasts": {"a": "sum"}'),
        ("y ~ factor(a, levels = c(2, 1))", 5, "column. Give the order of the levels"),
        ("y ~ s(g, bs = 're')", 15, "(1 | g)"),
        ("y ~ s(x, k)", 5, "For a surface"),
        ("y ~ ns(x, df = 4L)", 17, "without R's L"),
        ("y ~ log10(x)", 5, "Write log(x)"),
        ("y ~ I(x - mean(x))", 11, "scale(x)"),
        ("y ~ x, data = d", 6, "options as fields"),
        ("y ~ C(a, Treatment('a2'))", 5, "reference first"),
        ("y ~ relevel(a, ref = 'a2')", 5, "reference first"),
        ("y ~ x + weights(k)", 9, "y | weights(n)"),
        ("y | thres(4) ~ x", 5, "thres(gr = g)"),
        ("y | se(n) ~ x", 5, "weights(n) + thres(gr = g)"),
        ("y | weights(n) ~ x", 13, 'no column "n"'),
        ("y | weights(k) ~ k", 18, "holds the weights"),
        ("y | weights(y) ~ x", 1, "holds the weights"),
        ("factor(y, levels = c(3, 2, 1)) ~ x", 11, "`levels`"),
        ("cbind(k) ~ x", 1, "two or more"),
        ("cbind(k, g - k) ~ x", 10, "a column of counts"),
        ("cbind(k, k) ~ x", 10, "its own name"),
        ("cbind(k, g) ~ g", 15, "holds counts"),
        ("cbind(k, g) | weights(h) ~ x", 7, "Leave out the weights"),
        ("y ~ pain score", 10, "backticks"),
        ("y ~ 0 + x", 5, "thresholds"),
        ("y ~ x - 1", 9, "thresholds"),
        ("y ~ 2 * x", 5, "not a term"),
        ("y ~ 1:x", 5, "Put a column here"),
        ("log(y) ~ x", 1, "one column"),
        ("y ~ mo(log(k))", 5, "Give it a column"),
        ("y ~ te(x, k)", 5, "s(x, by = z)"),
        ("y ~ s(x, bs = 'cr')", 15, "s(x, k = 20)"),
        ("y ~ splines::ns(x, 3)", 13, "package's name"),
        ("y ~ scale(x, center = FALSE)", 5, "takes one column"),
        ("y ~ log('x')", 9, "backticks"),
        ("y ~ (1 | p | g)", 12, "one bar"),
        ("y ~ (1 | g + h)", 12, "(1 | g) + (1 | h)"),
        ("y ~ x + 1 | g", 11, "parentheses"),
        ("y ~ (1 | gr(g))", 10, "(1 | g)"),
        ("y ~ (0 | g)", 6, "no coefficient"),
        ("y ~ (cs(1) | g)", 6, "term of its own"),
        ("y ~ cs(x):b", 5, "cs(a:b)"),
        ("y ~ x - (1 | g)", 9, "only be added"),
        ("y ~ poly(x, 2.5)", 13, "whole number"),
        ("y ~ poly(x, 2, raw = TRUE)", 22, 'no argument "raw"'),
        ("y ~ poly(k, 3)", 10, "4 distinct values"),
        ("y ~ __import__('os')", 5, "cannot be used"),
        ("y ~ x + X", 9, 'Did you mean "x"'),
        ("y ~ x + log(y)", 13, "is the response"),
        ("y ~ (1 | y)", 10, "is the response"),
    ],
)
def test_anything_else_is_refused_with_its_position_and_a_hint(formula, position, hint):
    [fault] = refusal(formula, DATA).faults
    assert fault.pointer == "/formula"
    assert fault.detail.startswith(f"At position {position}:")
    assert hint in fault.detail


@pytest.mark.parametrize(
    ("right", "limit"),
    [
        ("*".join(f"v{i}" for i in range(60)), "design_columns"),
        (":".join(["(" + "+".join(f"v{i}" for i in range(30)) + ")"] * 20), "design_columns"),
        ("(" * 5000 + "x" + ")" * 5000, "formula_depth"),
        ("log(" * 3000 + "x" + ")" * 3000, "formula_depth"),
        ("I(" + "x^" * 5000 + "x)", "formula_depth"),
        ("(" + "+".join(f"v{i}" for i in range(60)) + ")^60", "design_columns"),
        ("x + " * 6000 + "x", "formula_length"),
        ("(1 | " + "/".join(f"v{i}" for i in range(50)) + ")", "group_terms"),
    ],
    ids=lambda value: value[:14],
)
def test_a_formula_is_bounded_before_it_is_expanded(right, limit):
    assert f"`{limit}`" in str(refusal(f"y ~ {right}", DATA))


WORDS = st.sampled_from([*"abcxzkghy01", "`x`", "nope", "2", "."])
TERMS = st.recursive(
    WORDS,
    lambda inner: st.one_of(
        st.builds("{}{}{}".format, inner, st.sampled_from([" + ", " + ", " - ", ":", "*", "/", "^"]), inner),
        st.builds(
            "{}({})".format, st.sampled_from(["", "cs", "log", "scale", "factor", "offset", "I"]), inner
        ),
        st.builds(str.format, st.sampled_from(["poly({}, 2)", "ns({}, df = 2)", "rcs({}, 3)"]), inner),
        st.builds(
            "({} {} {})".format, inner, st.sampled_from(["|", "||"]), st.sampled_from(["g", "g/h", "a:k"])
        ),
    ),
    max_leaves=6,
)
SOUP = st.lists(WORDS | st.sampled_from([*"~+-*:/|(),` ^=", "cs(", "poly("]) | st.text(max_size=2)).map(
    "".join
)


@settings(max_examples=400)
@given(TERMS | SOUP, st.none() | TERMS | SOUP, st.sampled_from(["y ~ ", "y ~ ", "y ~ x + ", ""]))
def test_any_text_gives_a_model_or_a_refusal(right, disc, left):
    try:
        built = design(left + right, DATA, Limits(), disc=disc)
    except InvalidInput as error:
        assert all(
            fault.pointer.startswith(("/formula", "/disc", "/data", "/levels")) for fault in error.faults
        )
        return
    again = decode_design(encode_design(built))
    assert again.model == built.model
    assert (again.cells.predictors.x == built.cells.predictors.x).all()
    assert np.isfinite(built.cells.predictors.x).all()
