"""The README and the tutorial show what their commands print, and say what the results bear out."""

import math
import re
import shlex
from pathlib import Path

import pytest
from bs4 import BeautifulSoup

from tests.support import transcripts

ROOT = Path(__file__).parents[2]
README, TUTORIAL = ((ROOT / name).read_text("utf-8") for name in ("README.md", "docs/tutorial.md"))
PROSE = " ".join(TUTORIAL.replace("\n> ", "\n").replace("−", "-").split())


@pytest.fixture(scope="module")
def tutorial(http, tmp_path_factory):
    return transcripts.follow(TUTORIAL, tmp_path_factory.mktemp("tutorial"), http)


def stated(sentence):
    """The figures that the tutorial has in place of each # of a sentence."""
    pattern = re.escape(sentence).replace(r"\#", r"(-?\d+(?:\.\d+)?)")
    return [float(figure) for figure in re.search(pattern, PROSE).groups()]


def test_the_readme_shows_what_its_command_prints(http, tmp_path):
    ((step, printed),) = transcripts.follow(README, tmp_path, http).printed.items()
    transcripts.assert_output(printed, step.output)
    assert (tmp_path / shlex.split(step.command)[-1]).exists()


def test_the_tutorial_shows_what_its_commands_print(tutorial):
    assert len(tutorial.printed) == len(re.findall(r"^(?:>>>|\$) ", TUTORIAL, re.M))
    for step, printed in tutorial.printed.items():
        transcripts.assert_output(printed, step.output)
    saved = {file.name for file in tutorial.directory.glob("*.svg")}
    assert saved == set(re.findall(r"\(images/(.+\.svg)\)", TUTORIAL))


def test_the_tutorials_command_line_fits_the_same_model(tutorial):
    (printed,) = (printed for step, printed in tutorial.printed.items() if step.prompt == "$")
    (shown,) = (step.output for step in tutorial.printed if step.command == "mixed")
    transcripts.assert_output(printed, shown)


@pytest.mark.parametrize(
    "wrong", [(" 1.1", " 1.3"), ("-0.03", "0.03"), ("-811", "-813"), ("570", "571"), ("Converged", "Failed")]
)
def test_an_outdated_transcript_is_noticed(wrong):
    (shown,) = (step.output for step in transcripts.steps(TUTORIAL) if step.command == "simple")
    with pytest.raises(AssertionError):
        transcripts.assert_output(shown.replace(*wrong), shown)


def test_the_tutorials_reading_of_the_fits(tutorial):
    simple, mixed = tutorial.simple, tutorial.mixed
    assert mixed["b[texts=yes]"].se / simple["b[texts=yes]"].se == pytest.approx(2, abs=0.3)
    assert mixed["b[wait]"].se / simple["b[wait]"].se == pytest.approx(1, abs=0.15)
    clinics = mixed.groups("clinic")
    assert sorted(clinics.filter(clinics["lower"] > 0)["level"]) == ["C03", "C17"]
    truth = stated("`b[texts=yes]` is #, `b[wait]` is # and the clinics' standard deviation is #")
    for name, value in zip(["b[texts=yes]", "b[wait]", "sd[clinic,Intercept]"], truth, strict=True):
        assert mixed[name].lower < value < mixed[name].upper
    for page in (tutorial.page, simple.report()):
        text = " ".join(BeautifulSoup(page, "html.parser").get_text().split())
        assert "The fit converged, but read it with care" in text and "no clear misfit" in text
    assert [warning.code for warning in mixed.warnings] == ["dropped_rows"]


def test_the_tutorials_paragraph_for_the_paper(tutorial):
    used, dropped = stated("ratings of # patients at 24 clinics, after excluding #")
    assert (used, used + dropped) == (tutorial.mixed.model.observations, tutorial.survey.rows)

    slope = tutorial.mixed["b[texts=yes]"]
    ratios = stated("odds ratio #, 95% credible interval # to #")
    for ratio, found in zip(ratios, (slope.estimate, slope.lower, slope.upper), strict=True):
        allowed = transcripts.QUANTILE_ERROR * slope.se + 0.05 / ratio
        assert math.log(ratio) == pytest.approx(found, abs=allowed)

    fair = tutorial.change.filter(category="Fair").row(0, named=True)
    points = [-100 * fair[figure] for figure in ("estimate", "upper", "lower")]
    allowed = 100 * transcripts.QUANTILE_ERROR * fair["se"] + 0.5
    assert stated("or better by # percentage points (# to #)") == pytest.approx(points, abs=allowed)
