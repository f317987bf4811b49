"""The worked examples show what their commands print.

Their figures are by maximum likelihood, or from seeded simulations, so must agree to the digits shown.
"""

import re
from pathlib import Path

import pytest

from tests.support import transcripts

PAGES = sorted((Path(__file__).parents[2] / "docs/examples").glob("*.md"))
TOKEN = re.compile(r"-?\d+(?:\.\d+)?(?:e-?\d+)?|\w+|[^\s─═]")
RELATIVE = 1e-4  # a frame prints more digits than an optimiser settles


def assert_same(printed, shown):
    found, expected = (TOKEN.findall(transcripts.JOB_ID.sub("ID", text)) for text in (printed, shown))
    if shown.endswith("…\n"):
        expected.pop()
        found = found[: len(expected)]
    message = f"The manual shows\n{shown}\nbut the output is\n{printed}"
    assert len(found) == len(expected), message
    for token, wanted in zip(found, expected, strict=True):
        if token != wanted:
            assert transcripts.DECIMAL.match(wanted), message
            last_digit = 1.01 * 10.0 ** -len(wanted.partition(".")[2])
            assert float(token) == pytest.approx(float(wanted), rel=RELATIVE, abs=last_digit), message


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_worked_example_shows_what_it_prints(page, http, tmp_path):
    text = page.read_text("utf-8")
    printed = transcripts.follow(text, tmp_path, http).printed
    assert len(printed) == len(re.findall(r"^(?:>>>|\$) ", text, re.M)) > 0
    for step, output in printed.items():
        assert_same(output, step.output)
    for name in re.findall(r"\w+\.(?:svg|pdf)", text):
        assert (tmp_path / name).stat().st_size
