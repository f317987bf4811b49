"""Running the transcripts in the manual, and holding their output to what the page shows.

A `pycon` block holds lines after `>>> `, and a `console` block `ordfit` commands after `$ `, each followed by
its output. An output whose last line is `…` is cut short there. Words must match, however they wrap. Figures
from draws must agree within Monte Carlo error, since a seed gives other draws on another processor.
"""

import contextlib
import io
import math
import re
import shlex
import traceback
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest

from ordfit.client import OrdfitError
from tests.support.posteriors import ERRORS
from tests.support.service import ordfit

ROOT = Path(__file__).parents[2]

BLOCK = re.compile(r"^```(?:pycon|console)\n(.*?)^```", re.M | re.S)
STEP = re.compile(r"^(>>>|\$) ((?:.*\\\n)*.*)\n((?:(?!>>> |\$ ).*\n)*)", re.M)
JOB_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
TOKEN = re.compile(r"-?\d+(?:\.\d+)?|\w+|[^\s─═]")  # a frame's rules grow with its figures' digits
DECIMAL = re.compile(r"-?\d+\.\d+")

LEAST_ESS = 2000  # the fits in the manual all have more
# How far two runs may differ, in posterior SDs: in a mean, and in the 2.5% quantile of a normal posterior.
MEAN_ERROR = ERRORS * math.sqrt(2 / LEAST_ESS)
QUANTILE_ERROR = 2.67 * MEAN_ERROR
# The log-likelihood's posterior variance is taken as 2 p_loo, and the largest p_loo shown is 23.
ELPD_ERROR = MEAN_ERROR * math.sqrt(2 * 23)
# For an odds ratio in a sentence, which prints no SD: that of the tutorial's least certain slope is 0.33.
LOG_ODDS_ERROR = QUANTILE_ERROR * 0.33
WEIGHT_ERROR = 0.05


@dataclass(frozen=True)
class Step:
    prompt: str
    command: str
    output: str


def steps(page):
    return [Step(*found) for block in BLOCK.findall(page) for found in STEP.findall(block)]


def run(step, namespace, url):
    """What the step prints. Python's lines share `namespace`."""
    if step.prompt == "$":
        program, *arguments = shlex.split(step.command.replace("\\\n", ""))
        assert program == "ordfit", step.command
        done = ordfit(*arguments, url=url)
        assert done.returncode == 0, done.stderr
        return done.stdout
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            exec(compile(step.command, "<manual>", "single"), namespace)
        except OrdfitError as error:
            print("Traceback (most recent call last):\n  ...")
            print(*traceback.format_exception_only(error), sep="", end="")
    return printed.getvalue()


def follow(page, directory, http):
    """Run a page's transcripts in `directory`, as its reader does in a checkout."""
    for name in ("examples", "tests"):
        (directory / name).symlink_to(ROOT / name)
    namespace = {}
    with pytest.MonkeyPatch.context() as patch, contextlib.chdir(directory):
        patch.setenv("ORDFIT_URL", str(http.base_url))
        printed = {step: run(step, namespace, http.base_url) for step in steps(page)}
    return SimpleNamespace(**namespace, printed=printed, directory=directory)


def assert_output(printed, shown):
    shown, found = JOB_ID.sub("ID", shown), TOKEN.findall(JOB_ID.sub("ID", printed))
    expected = [pair for line in shown.splitlines() for pair in _tolerances(line)]
    if shown.endswith("…\n"):
        expected.pop()
        found = found[: len(expected)]
    message = f"The manual shows\n{shown}\nbut the output is\n{printed}"
    assert len(found) == len(expected), message
    for token, (wanted, tolerance) in zip(found, expected, strict=True):
        if token != wanted:
            rounding = 10.0 ** -len(wanted.partition(".")[2])
            close = tolerance and abs(float(token) - float(wanted)) <= tolerance + rounding
            assert close, f"{token} is not {wanted}. {message}"


def _tolerances(line):
    """Each token of a line, with the Monte Carlo error that it may have: 0 if it must be the same."""
    tokens = TOKEN.findall(line)
    places = [place for place, token in enumerate(tokens) if DECIMAL.fullmatch(token)]
    figures = [float(tokens[place]) for place in places]
    if "ESS" in tokens and figures:
        # "Converged" and "0 divergences" must match. R-hat and ESS themselves are noise.
        places, errors = [places[0], tokens.index("ESS") + 1], [0.01, math.inf]
    elif re.match(r"ID ", line):
        errors = [ELPD_ERROR] * (len(figures) - 1) + [WEIGHT_ERROR]
    elif "elpd" in tokens:
        errors = [ELPD_ERROR] * len(figures)
    elif re.match(r"\w+\[|│", line) and figures:
        se = figures[1]
        errors = [MEAN_ERROR * se] * 2 + [QUANTILE_ERROR * se] * 2
        if not line.startswith("│"):
            errors += [ratio * MEAN_ERROR * se for ratio in figures[4:-1]] + [0.01, math.inf]
            places.append(len(tokens) - 1)
    else:
        errors = [abs(ratio) * LOG_ODDS_ERROR for ratio in figures]
    allowed = dict(zip(places, errors, strict=True))
    return [(token, allowed.get(place, 0)) for place, token in enumerate(tokens)]
