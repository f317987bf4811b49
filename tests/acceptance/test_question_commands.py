"""The commands and client methods that the worked examples do not reach."""

import json
import re
import uuid

import numpy as np
import polars as pl
import pytest

from ordfit.cli.advice import in_cli_terms
from ordfit.client import Client
from tests.support import data
from tests.support.service import ordfit

APPLY = ["unlikely", "somewhat likely", "very likely"]


@pytest.fixture(scope="module")
def client(http):
    with Client(str(http.base_url)) as client:
        yield client


@pytest.fixture(scope="module")
def school(client):
    options = {"method": "ml", "levels": {"apply": APPLY}, "name": uuid.uuid4().hex}
    return client.fit("apply ~ pared + private + gpa", data.frame("gradschool"), **options)


@pytest.fixture
def run(http):
    def run(*arguments, code=0):
        done = ordfit(*arguments, url=http.base_url)
        assert done.returncode == code and "Traceback" not in done.stderr, done.stderr
        return done

    return run


def test_a_fits_questions_agree_with_its_estimates(school, tmp_path):
    private, tests = school["b[private]"], school.term_tests()
    assert tests.filter(term="private")["p_value"].item() == pytest.approx(0.8438, abs=5e-5)
    assert school.covariance("b").filter(parameter="b[private]")["b[private]"].item() == pytest.approx(
        private.se**2
    )
    found = school.hypotheses(["b[private] = 0"], "b[gpa] = 0", joint=True)
    assert (found.table()["p_value"][0], found.joint.df) == (pytest.approx(private.p_value), 2)
    odds = school.effects(contrast={"pared": "pairwise"}, scale="exceedance", measure="odds_ratio")
    assert odds["description"][0].count("pared") == 2
    assert odds["estimate"].to_list() == pytest.approx([school["b[pared=nograd]"].odds_ratio.estimate] * 2)
    assert school.table(tmp_path / "t.tex") == (tmp_path / "t.tex").read_text("utf-8")
    assert "tabular" in (tmp_path / "t.tex").read_text("utf-8")


def test_score_writes_a_row_for_each_row_or_evaluates_them(run, school, tmp_path):
    rows = data.frame("gradschool").with_row_index("student")
    rows.with_columns(pl.when(pl.col("student") != 2).then(pl.col("gpa"))).write_csv(tmp_path / "new.csv")
    done = run(
        "score", school.document["name"], tmp_path / "new.csv", "--id", "student", "-o", tmp_path / "out.csv"
    )
    scored = pl.read_csv(tmp_path / "out.csv")
    assert "Scored 399 of 400 rows" in done.stdout
    assert scored.filter(pl.col("error").is_not_null())["row_number", "student"].row(0) == (3, 2)
    assert scored["P(apply = unlikely)"][0] == pytest.approx(school.predict(rows[:1])["estimate"][0])
    evaluated = json.loads(run("score", school.id, data.path("gradschool"), "--evaluate", "--json").stdout)
    assert evaluated["elpd"] == pytest.approx(school.result.log_likelihood)


def test_power_from_a_file_agrees_with_whiteheads_formula(run, tmp_path):
    """With three equal categories and a log odds ratio of 0.8, it gives 80% for 166 people."""
    (tmp_path / "arms.csv").write_text("arm\n0\n1\n")
    truth = [f"--parameter={one}" for one in ("threshold[1]=-0.293", "threshold[2]=1.093", "b[arm]=0.8")]
    study = ["--hypothesis", "b[arm] = 0", "--sizes", "166", "--replicates", 200, "--seed", 1, *truth]
    files = ["-o", tmp_path / "power.csv", "--plot", tmp_path / "power.svg"]
    done = run("power", tmp_path / "arms.csv", "y ~ arm", "--levels", "1,2,3", *study, *files)
    [found] = pl.read_csv(tmp_path / "power.csv").to_dicts()
    assert found["power"] == pytest.approx(0.8, abs=3 * found["mcse"])
    assert (tmp_path / "power.svg").read_text("utf-8").startswith("<svg")
    assert "needs a fit" in run("check", re.search(r"Job (\S+)", done.stdout)[1], code=2).stderr


def test_a_surveys_refusal_names_the_commands_options():
    assert in_cli_terms("Name it in `survey.cluster`, and see `survey.weights`.") == (
        "Name it in --cluster, and see --survey-weights."
    )
    assert in_cli_terms('set "levels": {"y": ["low", "very high"]}.') == "set --levels 'y=low,very high'."


def test_items_are_stacked_with_thresholds_of_their_own(run, tmp_path):
    random = np.random.default_rng(1)
    answers = {"x": random.normal(size=80), "q1": random.integers(1, 4, 80), "q2": random.integers(1, 5, 80)}
    pl.DataFrame(answers).write_csv(tmp_path / "items.csv")
    stacking = [
        "--stack",
        "q1,q2",
        "--thresholds-by",
        "item",
        "--levels-by",
        "q1=1,2,3",
        "--cluster",
        "respondent",
    ]
    printed = run("fit", tmp_path / "items.csv", "answer ~ x", "--method", "ml", *stacking).stdout
    assert re.findall(r"^threshold\[item=(\w+),", printed, re.M) == ["q1"] * 2 + ["q2"] * 3
    assert "80 clusters of respondent" in printed


def test_summaries_print_infinite_estimates_and_label_each_slope(client):
    rows = data.frame("gradschool").with_columns(alone=pl.int_range(pl.len()) == 0)
    assert rows["apply"][0] == "very likely"
    printed = repr(client.fit("apply ~ cs(gpa) + alone", rows, method="ml", levels={"apply": APPLY}))
    assert re.search(r"b\[alone=true\] +\+inf +- +-?\d\.\d+ +\+inf", printed)
    assert re.search(r"b_cs\[gpa,2\] +somewhat likely\|very likely", printed)


def test_summaries_of_many_values_stay_short(client):
    many = client.fit("y ~ x", data.frame("many_categories"), method="ml")
    assert repr(many).count("threshold[") == 6 and "100 categories: " in repr(many)
    continuous = client.fit("height ~ age", data.frame("boys"), method="ml")
    values = data.frame("boys")["height"].n_unique()
    assert f"with {values} values" in repr(continuous)
    assert len(continuous.thresholds()) == values - 1
